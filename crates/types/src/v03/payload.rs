//! What a 0.3 agent answers with: tasks, messages and updates, told apart by `kind`.

use serde::{Deserialize, Serialize};

use super::content::{Artifact, Message};
use super::push::TaskPushConfig;
use super::{card_for_both, convert, later_event_as_message, nullable};
use crate::{
    self as model, BySerde, Error, ErrorKind, Metadata, ObjectWriter, Operation, Response,
    SendMessageResponse, StreamResponse, TaskState, Timestamp, WriteJson, decode_reply as decode,
};

/// Reads the `result` of a 0.3 reply to an operation that does not stream.
pub fn read_response(operation: Operation, json: &[u8]) -> Result<Response, Error> {
    match operation {
        Operation::CreatePushConfig | Operation::GetPushConfig => {
            Ok(Response::PushConfig(decode::<TaskPushConfig>(json)?.into()))
        }
        Operation::ListPushConfigs => {
            let configs = convert(decode::<Vec<TaskPushConfig>>(json)?);
            Ok(Response::PushConfigs(model::ListTaskPushNotificationConfigsResponse {
                configs,
                ..Default::default()
            }))
        }
        Operation::DeletePushConfig | Operation::GetExtendedAgentCard => {
            Response::decode(operation, json)
        }
        _ => match (operation, read_result(json)?) {
            (Operation::SendMessage, StreamResponse::Message(message)) => {
                Ok(Response::Sent(SendMessageResponse::Message(message)))
            }
            (Operation::SendMessage, StreamResponse::Task(task)) => {
                Ok(Response::Sent(SendMessageResponse::Task(task)))
            }
            (_, StreamResponse::Task(task)) => Ok(Response::Task(task)),
            _ => Err(Error::new(ErrorKind::InvalidParams, "the result is not a task")),
        },
    }
}

/// Writes a task by itself, as a 0.3 webhook carries it.
pub fn write_task(task: model::Task) -> Vec<u8> {
    let mut out = Vec::new();
    Task::from(task).write_json(&mut out);
    out
}

/// Reads a task, a message or an update, as a stream or a webhook carries them.
pub fn read_result(json: &[u8]) -> Result<StreamResponse, Error> {
    #[derive(Deserialize)]
    struct Tag {
        kind: String,
    }
    Ok(match decode::<Tag>(json)?.kind.as_str() {
        "task" => StreamResponse::Task(decode::<Task>(json)?.into()),
        "message" => StreamResponse::Message(decode::<Message>(json)?.into()),
        "status-update" => StreamResponse::StatusUpdate(decode::<StatusUpdate>(json)?.into()),
        "artifact-update" => StreamResponse::ArtifactUpdate(decode::<ArtifactUpdate>(json)?.into()),
        other => {
            return Err(Error::new(ErrorKind::InvalidParams, format!("unknown kind {other:?}")));
        }
    })
}

pub(crate) enum JsonRpcPayload {
    Task(Task),
    Tasks(Vec<Task>),
    Message(Message),
    StatusUpdate(StatusUpdate),
    ArtifactUpdate(ArtifactUpdate),
    PushConfig(TaskPushConfig),
    PushConfigs(Vec<TaskPushConfig>),
    Other(serde_json::Value),
}

impl JsonRpcPayload {
    pub(crate) fn event(event: StreamResponse, last: bool) -> Self {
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

/// What may hold a result is written without serde, which is slow at large texts.
impl WriteJson for JsonRpcPayload {
    fn write_json(&self, out: &mut Vec<u8>) {
        match self {
            Self::Task(task) => task.write_json(out),
            Self::Tasks(tasks) => tasks.write_json(out),
            Self::ArtifactUpdate(update) => update.write_json(out),
            Self::Message(message) => BySerde(message).write_json(out),
            Self::StatusUpdate(update) => BySerde(update).write_json(out),
            Self::PushConfig(config) => BySerde(config).write_json(out),
            Self::PushConfigs(configs) => BySerde(configs).write_json(out),
            Self::Other(value) => BySerde(value).write_json(out),
        }
    }
}

impl From<Response> for JsonRpcPayload {
    fn from(response: Response) -> Self {
        match response {
            Response::Sent(sent) => Self::event(sent.into(), true),
            Response::Task(task) => Self::Task(task.into()),
            Response::Tasks(page) => Self::Tasks(convert(page.tasks)),
            Response::PushConfig(config) => Self::PushConfig(config.into()),
            Response::PushConfigs(page) => Self::PushConfigs(convert(page.configs)),
            Response::Empty {} => Self::Other(serde_json::Value::Null),
            Response::Card(card) => Self::Other(card_for_both(&card)),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "TaskState", rename_all = "kebab-case")]
enum StateName {
    Submitted,
    Working,
    Completed,
    Failed,
    Canceled,
    InputRequired,
    Rejected,
    AuthRequired,
    #[serde(rename = "unknown")]
    Unspecified,
}

#[derive(Serialize, Deserialize)]
struct TaskStatus {
    #[serde(with = "StateName")]
    state: TaskState,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<Message>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timestamp: Option<String>,
}

impl From<model::TaskStatus> for TaskStatus {
    fn from(status: model::TaskStatus) -> Self {
        let timestamp = status.timestamp.map(|time| time.to_string());
        Self { state: status.state, message: status.message.map(Into::into), timestamp }
    }
}

impl From<TaskStatus> for model::TaskStatus {
    fn from(status: TaskStatus) -> Self {
        // 0.3 asks only for ISO 8601, which allows a time with no zone.
        let timestamp = status.timestamp.as_deref().and_then(Timestamp::parse_leniently);
        Self { state: status.state, message: status.message.map(Into::into), timestamp }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Task {
    id: String,
    #[serde(default, deserialize_with = "nullable", alias = "context_id")]
    context_id: String,
    status: TaskStatus,
    #[serde(default, deserialize_with = "nullable")]
    artifacts: Vec<Artifact>,
    #[serde(default, deserialize_with = "nullable")]
    history: Vec<Message>,
    #[serde(default, deserialize_with = "nullable")]
    metadata: Metadata,
}

same_as_model!(Task = model::Task { id, context_id, status, metadata } lists { artifacts, history });

impl WriteJson for Task {
    fn write_json(&self, out: &mut Vec<u8>) {
        ObjectWriter::write(out, |fields| {
            fields.add("kind", "task");
            fields.add("id", &self.id);
            fields.add("contextId", &self.context_id);
            fields.add("status", &BySerde(&self.status));
            if !self.artifacts.is_empty() {
                fields.add("artifacts", &self.artifacts);
            }
            if !self.history.is_empty() {
                fields.add("history", &BySerde(&self.history));
            }
            fields.add_if_set("metadata", &self.metadata);
        });
    }
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename = "status-update", rename_all = "camelCase")]
pub(crate) struct StatusUpdate {
    task_id: String,
    context_id: String,
    status: TaskStatus,
    #[serde(default)]
    r#final: bool,
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "Metadata::is_empty")]
    metadata: Metadata,
}

same_as_model!(StatusUpdate = model::TaskStatusUpdateEvent { task_id, context_id, status, metadata } extra { r#final });

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ArtifactUpdate {
    task_id: String,
    context_id: String,
    artifact: Artifact,
    #[serde(default, deserialize_with = "nullable")]
    append: bool,
    #[serde(default, deserialize_with = "nullable")]
    last_chunk: bool,
    #[serde(default, deserialize_with = "nullable")]
    metadata: Metadata,
}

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

impl WriteJson for ArtifactUpdate {
    fn write_json(&self, out: &mut Vec<u8>) {
        ObjectWriter::write(out, |fields| {
            fields.add("kind", "artifact-update");
            fields.add("taskId", &self.task_id);
            fields.add("contextId", &self.context_id);
            fields.add("artifact", &self.artifact);
            fields.add("append", &self.append);
            fields.add("lastChunk", &self.last_chunk);
            fields.add_if_set("metadata", &self.metadata);
        });
    }
}
