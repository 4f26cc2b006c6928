//! Tasks, events and the other answers.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::content::{Artifact, Message};
use super::message;
use super::push::NamedConfig;
use crate::proto_json::EnumNames;
use crate::protobuf::messages::a2a_v03::STATES;
use crate::v03::{card_for_both, convert};
use crate::{
    self as model, Error, ErrorKind, Metadata, Operation, Response, SendMessageResponse,
    StreamResponse, TaskState, Timestamp, decode_reply as decode,
};

pub(crate) fn read_response(operation: Operation, json: &[u8]) -> Result<Response, Error> {
    Ok(match operation {
        Operation::SendMessage | Operation::SendStreamingMessage => match decode(json)? {
            Event::Task(task) => Response::Sent(SendMessageResponse::Task(task.into())),
            Event::Message(said) => Response::Sent(SendMessageResponse::Message(said.into())),
            _ => return Err(Error::new(ErrorKind::InvalidParams, "needs `task` or `message`")),
        },
        Operation::GetTask | Operation::CancelTask | Operation::SubscribeToTask => {
            Response::Task(decode::<Task>(json)?.into())
        }
        Operation::ListTasks => {
            let tasks: Vec<_> = convert(decode::<Vec<Task>>(json)?);
            let size = tasks.len().try_into().unwrap_or(i32::MAX);
            let (page_size, total_size, next_page_token) = (size, size, String::new());
            Response::Tasks(model::ListTasksResponse {
                tasks,
                next_page_token,
                page_size,
                total_size,
            })
        }
        Operation::CreatePushConfig | Operation::GetPushConfig => {
            Response::PushConfig(decode::<NamedConfig>(json)?.read()?)
        }
        Operation::ListPushConfigs => {
            let Configs { configs, next_page_token } = decode(json)?;
            let configs = configs.into_iter().map(NamedConfig::read).collect::<Result<_, _>>()?;
            Response::PushConfigs(model::ListTaskPushNotificationConfigsResponse {
                configs,
                next_page_token,
            })
        }
        Operation::DeletePushConfig | Operation::GetExtendedAgentCard => {
            Response::decode(operation, json)?
        }
    })
}

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Payload {
    Sent(Event),
    Task(Task),
    Tasks(Vec<Task>),
    Config(NamedConfig),
    Configs(Configs),
    Card(serde_json::Value),
    Empty {},
}

impl From<Response> for Payload {
    fn from(response: Response) -> Self {
        match response {
            Response::Sent(sent) => Self::Sent(Event::new(sent.into(), true)),
            Response::Task(task) => Self::Task(task.into()),
            Response::Tasks(page) => Self::Tasks(convert(page.tasks)),
            Response::PushConfig(config) => Self::Config(config.into()),
            Response::PushConfigs(page) => Self::Configs(Configs {
                configs: convert(page.configs),
                next_page_token: page.next_page_token,
            }),
            // Over HTTP, Python's SDK reads a card only in the shape of the public one.
            Response::Card(card) => Self::Card(card_for_both(&card)),
            Response::Empty {} => Self::Empty {},
        }
    }
}

message!(pub(crate) Configs {
    configs: Vec<NamedConfig> = "configs",
    next_page_token: String = "nextPageToken",
});

pub(crate) enum Event {
    Task(Task),
    Message(Message),
    StatusUpdate(StatusUpdate),
    ArtifactUpdate(ArtifactUpdate),
}

proto_oneof!(Event {
    Task: "task",
    Message: "message" | "msg",
    StatusUpdate: "statusUpdate" | "status_update",
    ArtifactUpdate: "artifactUpdate" | "artifact_update",
});

message!(pub(crate) StatusUpdate {
    task_id: String = "taskId",
    context_id: String = "contextId",
    status: Status = "status"[required],
    r#final: bool = "final",
    metadata: Metadata = "metadata",
});

message!(pub(crate) ArtifactUpdate {
    task_id: String = "taskId",
    context_id: String = "contextId",
    artifact: Artifact = "artifact"[required],
    append: bool = "append",
    last_chunk: bool = "lastChunk",
    metadata: Metadata = "metadata",
});

impl Event {
    pub(crate) fn new(event: StreamResponse, last: bool) -> Self {
        match event {
            StreamResponse::Task(task) => Self::Task(task.into()),
            StreamResponse::Message(message) => Self::Message(message.into()),
            StreamResponse::StatusUpdate(update) => Self::StatusUpdate(StatusUpdate {
                task_id: update.task_id,
                context_id: update.context_id,
                status: update.status.into(),
                r#final: last,
                metadata: update.metadata,
            }),
            StreamResponse::ArtifactUpdate(update) => Self::ArtifactUpdate(ArtifactUpdate {
                task_id: update.task_id,
                context_id: update.context_id,
                artifact: update.artifact.into(),
                append: update.append,
                last_chunk: update.last_chunk,
                metadata: update.metadata,
            }),
        }
    }
}

impl From<Event> for StreamResponse {
    fn from(event: Event) -> Self {
        match event {
            Event::Task(task) => Self::Task(task.into()),
            Event::Message(message) => Self::Message(message.into()),
            Event::StatusUpdate(update) => Self::StatusUpdate(model::TaskStatusUpdateEvent {
                task_id: update.task_id,
                context_id: update.context_id,
                status: update.status.into(),
                metadata: update.metadata,
            }),
            Event::ArtifactUpdate(update) => Self::ArtifactUpdate(model::TaskArtifactUpdateEvent {
                task_id: update.task_id,
                context_id: update.context_id,
                artifact: update.artifact.into(),
                append: update.append,
                last_chunk: update.last_chunk,
                metadata: update.metadata,
            }),
        }
    }
}

message!(pub(crate) Task {
    id: String = "id",
    context_id: String = "contextId",
    status: Status = "status"[required],
    artifacts: Vec<Artifact> = "artifacts",
    history: Vec<Message> = "history",
    metadata: Metadata = "metadata",
});

impl From<model::Task> for Task {
    fn from(task: model::Task) -> Self {
        let model::Task { id, context_id, status, artifacts, history, metadata } = task;
        let (status, artifacts, history) = (status.into(), convert(artifacts), convert(history));
        Self { id, context_id, status, artifacts, history, metadata }
    }
}

impl From<Task> for model::Task {
    fn from(task: Task) -> Self {
        let Task { id, context_id, status, artifacts, history, metadata } = task;
        let (status, artifacts, history) = (status.into(), convert(artifacts), convert(history));
        Self { id, context_id, status, artifacts, history, metadata }
    }
}

message!(pub(super) Status {
    state: State = "state",
    update: Option<Message> = "message",
    timestamp: Option<Timestamp> = "timestamp",
});

impl From<model::TaskStatus> for Status {
    fn from(model::TaskStatus { state, message, timestamp }: model::TaskStatus) -> Self {
        Self { state: State(state), update: message.map(Into::into), timestamp }
    }
}

impl From<Status> for model::TaskStatus {
    fn from(Status { state, update, timestamp }: Status) -> Self {
        Self { state: state.0, message: update.map(Into::into), timestamp }
    }
}

#[derive(Default, PartialEq)]
pub(super) struct State(TaskState);

impl Serialize for State {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(STATES[usize::from(self.0.number())])
    }
}

impl<'de> Deserialize<'de> for State {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = deserializer.deserialize_any(EnumNames(&STATES))?;
        Ok(Self(TaskState::from_number(number as u8).unwrap_or_default()))
    }
}
