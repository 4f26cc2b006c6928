//! Tasks, events and the other responses of 0.3's proto.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::content::{Artifact, Message};
use super::message;
use super::push::NamedConfig;
use crate::proto_json::EnumNames;
use crate::v03::later_event_as_message;
use crate::v03::{card_for_both, convert};
use crate::{
    self as model, AgentCard, Error, ErrorKind, Metadata, Operation, Response, SendMessageResponse,
    StreamResponse, Timestamp, decode_reply as decode,
};

/// The names of the states, which have the same numbers as in 1.0.
pub(crate) const STATE_NAMES: &[&str] = &[
    "TASK_STATE_UNSPECIFIED",
    "TASK_STATE_SUBMITTED",
    "TASK_STATE_WORKING",
    "TASK_STATE_COMPLETED",
    "TASK_STATE_FAILED",
    "TASK_STATE_CANCELLED",
    "TASK_STATE_INPUT_REQUIRED",
    "TASK_STATE_REJECTED",
    "TASK_STATE_AUTH_REQUIRED",
];

/// A response, in the shape that its operation has in 0.3's proto.
#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum ProtoPayload {
    Sent(StreamEvent),
    Task(Task),
    Tasks(Vec<Task>),
    Config(NamedConfig),
    Configs(ConfigPage),
    #[serde(serialize_with = "serialize_card")]
    Card(Box<AgentCard>),
    Empty {},
}

/// Over HTTP, Python's SDK reads an extended card only in the shape of the public card.
fn serialize_card<S: Serializer>(card: &AgentCard, serializer: S) -> Result<S::Ok, S::Error> {
    card_for_both(card).serialize(serializer)
}

pub(crate) fn read_response(operation: Operation, json: &[u8]) -> Result<Response, Error> {
    let payload = match operation {
        Operation::SendMessage | Operation::SendStreamingMessage => {
            ProtoPayload::Sent(decode(json)?)
        }
        Operation::GetTask | Operation::CancelTask | Operation::SubscribeToTask => {
            ProtoPayload::Task(decode(json)?)
        }
        Operation::ListTasks => ProtoPayload::Tasks(decode(json)?),
        Operation::CreatePushConfig | Operation::GetPushConfig => {
            ProtoPayload::Config(decode(json)?)
        }
        Operation::ListPushConfigs => ProtoPayload::Configs(decode(json)?),
        Operation::DeletePushConfig | Operation::GetExtendedAgentCard => {
            return Response::decode(operation, json);
        }
    };
    payload.try_into()
}

impl TryFrom<ProtoPayload> for Response {
    type Error = Error;

    fn try_from(payload: ProtoPayload) -> Result<Self, Error> {
        Ok(match payload {
            ProtoPayload::Sent(StreamEvent::Task(task)) => {
                Self::Sent(SendMessageResponse::Task(task.into()))
            }
            ProtoPayload::Sent(StreamEvent::Message(message)) => {
                Self::Sent(SendMessageResponse::Message(message.into()))
            }
            ProtoPayload::Sent(_) => {
                return Err(Error::new(ErrorKind::InvalidParams, "needs `task` or `message`"));
            }
            ProtoPayload::Task(task) => Self::Task(task.into()),
            ProtoPayload::Tasks(tasks) => {
                let size = tasks.len().try_into().unwrap_or(i32::MAX);
                Self::Tasks(model::ListTasksResponse {
                    tasks: convert(tasks),
                    next_page_token: String::new(),
                    page_size: size,
                    total_size: size,
                })
            }
            ProtoPayload::Config(config) => Self::PushConfig(config.into_config()?),
            ProtoPayload::Configs(ConfigPage { configs, next_page_token }) => {
                let configs =
                    configs.into_iter().map(NamedConfig::into_config).collect::<Result<_, _>>()?;
                Self::PushConfigs(model::ListTaskPushNotificationConfigsResponse {
                    configs,
                    next_page_token,
                })
            }
            ProtoPayload::Card(card) => Self::Card(card),
            ProtoPayload::Empty {} => Self::Empty {},
        })
    }
}

impl From<Response> for ProtoPayload {
    fn from(response: Response) -> Self {
        match response {
            Response::Sent(sent) => Self::Sent(StreamEvent::new(sent.into(), true)),
            Response::Task(task) => Self::Task(task.into()),
            Response::Tasks(page) => Self::Tasks(convert(page.tasks)),
            Response::PushConfig(config) => Self::Config(config.into()),
            Response::PushConfigs(page) => Self::Configs(ConfigPage {
                configs: convert(page.configs),
                next_page_token: page.next_page_token,
            }),
            Response::Card(card) => Self::Card(card),
            Response::Empty {} => Self::Empty {},
        }
    }
}

message!(ConfigPage {
    configs: Vec<NamedConfig> = "configs",
    next_page_token: String = "nextPageToken",
});

pub(crate) enum StreamEvent {
    Task(Task),
    Message(Message),
    StatusUpdate(StatusUpdate),
    ArtifactUpdate(ArtifactUpdate),
}

proto_oneof!(StreamEvent {
    Task: "task",
    Message: "message" | "msg",
    StatusUpdate: "statusUpdate" | "status_update",
    ArtifactUpdate: "artifactUpdate" | "artifact_update",
});

message!(StatusUpdate {
    task_id: String = "taskId",
    context_id: String = "contextId",
    status: TaskStatus = "status"[required],
    r#final: bool = "final",
    metadata: Metadata = "metadata",
});

same_as_model!(StatusUpdate = model::TaskStatusUpdateEvent { task_id, context_id, status, metadata } extra { r#final });

message!(ArtifactUpdate {
    task_id: String = "taskId",
    context_id: String = "contextId",
    artifact: Artifact = "artifact"[required],
    append: bool = "append",
    last_chunk: bool = "lastChunk",
    metadata: Metadata = "metadata",
});

same_as_model!(
    ArtifactUpdate = model::TaskArtifactUpdateEvent {
        task_id,
        context_id,
        artifact,
        append,
        last_chunk,
        metadata
    }
);

impl StreamEvent {
    pub(crate) fn new(event: StreamResponse, last: bool) -> Self {
        match event {
            StreamResponse::Task(task) => Self::Task(task.into()),
            StreamResponse::Message(message) => Self::Message(message.into()),
            StreamResponse::StatusUpdate(update) => {
                Self::StatusUpdate(StatusUpdate { r#final: last, ..update.into() })
            }
            StreamResponse::ArtifactUpdate(update) => Self::ArtifactUpdate(update.into()),
            later => Self::Message(later_event_as_message(later).into()),
        }
    }
}

impl From<StreamEvent> for StreamResponse {
    fn from(event: StreamEvent) -> Self {
        match event {
            StreamEvent::Task(task) => Self::Task(task.into()),
            StreamEvent::Message(message) => Self::Message(message.into()),
            StreamEvent::StatusUpdate(update) => Self::StatusUpdate(update.into()),
            StreamEvent::ArtifactUpdate(update) => Self::ArtifactUpdate(update.into()),
        }
    }
}

message!(Task {
    id: String = "id",
    context_id: String = "contextId",
    status: TaskStatus = "status"[required],
    artifacts: Vec<Artifact> = "artifacts",
    history: Vec<Message> = "history",
    metadata: Metadata = "metadata",
});

same_as_model!(Task = model::Task { id, context_id, status, metadata } lists { artifacts, history });

message!(TaskStatus {
    state: TaskState = "state",
    update: Option<Message> = "message",
    timestamp: Option<Timestamp> = "timestamp",
});

impl From<model::TaskStatus> for TaskStatus {
    fn from(model::TaskStatus { state, message, timestamp }: model::TaskStatus) -> Self {
        Self { state: TaskState(state), update: message.map(Into::into), timestamp }
    }
}

impl From<TaskStatus> for model::TaskStatus {
    fn from(TaskStatus { state, update, timestamp }: TaskStatus) -> Self {
        Self { state: state.0, message: update.map(Into::into), timestamp }
    }
}

#[derive(Default, PartialEq)]
pub(crate) struct TaskState(pub(crate) model::TaskState);

impl Serialize for TaskState {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(STATE_NAMES[usize::from(self.0.number())])
    }
}

impl<'de> Deserialize<'de> for TaskState {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = deserializer.deserialize_any(EnumNames(STATE_NAMES))?;
        Ok(Self(model::TaskState::from_number(number as u8).unwrap_or_default()))
    }
}
