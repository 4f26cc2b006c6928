//! The one request type and the one response type that every binding decodes to.

mod params;

pub use params::{
    CancelTaskRequest, GetExtendedAgentCardRequest, GetTaskRequest, ListTasksRequest,
    ListTasksResponse, SendMessageConfiguration, SendMessageRequest, SubscribeToTaskRequest,
};

use crate::{
    AgentCard, BySerde, Error, ErrorKind, ListTaskPushNotificationConfigsRequest,
    ListTaskPushNotificationConfigsResponse, Message, Operation, Role, SendMessageResponse, Task,
    TaskPushNotificationConfig, TaskPushNotificationConfigRequest, Version, WriteJson,
};

const MAX_ITEMS: usize = 100_000;
/// Ids are stored and indexed, so an id that a caller chooses has a bound.
const MAX_ID_BYTES: usize = 1024;

/// A call, whichever binding and version carried it.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[serde(untagged)]
#[expect(missing_docs, reason = "each variant is the operation of its name")]
pub enum Request {
    SendMessage(SendMessageRequest),
    SendStreamingMessage(SendMessageRequest),
    GetTask(GetTaskRequest),
    ListTasks(ListTasksRequest),
    CancelTask(CancelTaskRequest),
    SubscribeToTask(SubscribeToTaskRequest),
    CreatePushConfig(TaskPushNotificationConfig),
    GetPushConfig(TaskPushNotificationConfigRequest),
    ListPushConfigs(ListTaskPushNotificationConfigsRequest),
    DeletePushConfig(TaskPushNotificationConfigRequest),
    GetExtendedAgentCard(GetExtendedAgentCardRequest),
}

/// The answer to a [`Request`] that does not stream.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[serde(untagged)]
pub enum Response {
    /// The answer to `SendMessage`.
    Sent(SendMessageResponse),
    /// The answer to `GetTask` and `CancelTask`.
    Task(Task),
    /// The answer to `ListTasks`.
    Tasks(ListTasksResponse),
    /// The answer to creating and reading a webhook.
    PushConfig(TaskPushNotificationConfig),
    /// The answer to listing webhooks.
    PushConfigs(ListTaskPushNotificationConfigsResponse),
    /// The answer to deleting a webhook.
    Empty {},
    /// The answer to `GetExtendedAgentCard`.
    Card(Box<AgentCard>),
}

impl Response {
    /// Reads the 1.0 JSON of the answer to an operation that does not stream.
    pub fn decode(operation: Operation, json: &[u8]) -> Result<Self, Error> {
        use crate::decode_reply as decode;
        match operation {
            Operation::SendMessage | Operation::SendStreamingMessage => {
                decode(json).map(Self::Sent)
            }
            Operation::GetTask | Operation::CancelTask | Operation::SubscribeToTask => {
                decode(json).map(Self::Task)
            }
            Operation::ListTasks => decode(json).map(Self::Tasks),
            Operation::CreatePushConfig | Operation::GetPushConfig => {
                decode(json).map(Self::PushConfig)
            }
            Operation::ListPushConfigs => decode(json).map(Self::PushConfigs),
            // What confirms a deletion is left to each server (§3.1.10).
            Operation::DeletePushConfig => Ok(Self::Empty {}),
            Operation::GetExtendedAgentCard => {
                AgentCard::from_json(json).map(|card| Self::Card(card.into()))
            }
        }
    }
}

impl WriteJson for Response {
    fn write_json(&self, out: &mut Vec<u8>) {
        match self {
            Self::Sent(sent) => sent.write_json(out),
            Self::Task(task) => task.write_json(out),
            Self::Tasks(page) => page.write_json(out),
            other => BySerde(other).write_json(out),
        }
    }
}

impl Request {
    /// Reads the 1.0 JSON of an operation's request.
    pub fn decode(operation: Operation, json: &[u8]) -> Result<Self, Error> {
        use crate::decode;
        match operation {
            Operation::SendMessage => decode(json).map(Self::SendMessage),
            Operation::SendStreamingMessage => decode(json).map(Self::SendStreamingMessage),
            Operation::GetTask => decode(json).map(Self::GetTask),
            Operation::ListTasks => decode(json).map(Self::ListTasks),
            Operation::CancelTask => decode(json).map(Self::CancelTask),
            Operation::SubscribeToTask => decode(json).map(Self::SubscribeToTask),
            Operation::CreatePushConfig => decode(json).map(Self::CreatePushConfig),
            Operation::GetPushConfig => decode(json).map(Self::GetPushConfig),
            Operation::ListPushConfigs => decode(json).map(Self::ListPushConfigs),
            Operation::DeletePushConfig => decode(json).map(Self::DeletePushConfig),
            Operation::GetExtendedAgentCard => decode(json).map(Self::GetExtendedAgentCard),
        }
    }

    /// The operation that it calls.
    pub fn operation(&self) -> Operation {
        match self {
            Self::SendMessage(_) => Operation::SendMessage,
            Self::SendStreamingMessage(_) => Operation::SendStreamingMessage,
            Self::GetTask(_) => Operation::GetTask,
            Self::ListTasks(_) => Operation::ListTasks,
            Self::CancelTask(_) => Operation::CancelTask,
            Self::SubscribeToTask(_) => Operation::SubscribeToTask,
            Self::CreatePushConfig(_) => Operation::CreatePushConfig,
            Self::GetPushConfig(_) => Operation::GetPushConfig,
            Self::ListPushConfigs(_) => Operation::ListPushConfigs,
            Self::DeletePushConfig(_) => Operation::DeletePushConfig,
            Self::GetExtendedAgentCard(_) => Operation::GetExtendedAgentCard,
        }
    }

    /// Its field that names a task, if it has one.
    pub fn task_id(&self) -> Option<&str> {
        Some(match self {
            Self::SendMessage(send) | Self::SendStreamingMessage(send) => &send.message.task_id,
            Self::GetTask(request) => &request.id,
            Self::CancelTask(request) => &request.id,
            Self::SubscribeToTask(request) => &request.id,
            Self::CreatePushConfig(request) => &request.task_id,
            Self::GetPushConfig(request) | Self::DeletePushConfig(request) => &request.task_id,
            Self::ListPushConfigs(request) => &request.task_id,
            Self::ListTasks(_) | Self::GetExtendedAgentCard(_) => return None,
        })
    }

    /// Its `tenant` field.
    pub fn tenant_mut(&mut self) -> &mut String {
        match self {
            Self::SendMessage(request) | Self::SendStreamingMessage(request) => &mut request.tenant,
            Self::GetTask(request) => &mut request.tenant,
            Self::ListTasks(request) => &mut request.tenant,
            Self::CancelTask(request) => &mut request.tenant,
            Self::SubscribeToTask(request) => &mut request.tenant,
            Self::CreatePushConfig(request) => &mut request.tenant,
            Self::GetPushConfig(request) | Self::DeletePushConfig(request) => &mut request.tenant,
            Self::ListPushConfigs(request) => &mut request.tenant,
            Self::GetExtendedAgentCard(request) => &mut request.tenant,
        }
    }

    /// Unsets the fields that `version` does not have.
    pub fn restrict_to(&mut self, version: Version) {
        match self {
            _ if version >= Version::V1_1 => {}
            Self::SendMessage(send) | Self::SendStreamingMessage(send) => {
                let config = &mut send.configuration;
                (config.if_generation_match, config.timeline_length) = (None, None);
                let webhook = config.task_push_notification_config.iter_mut();
                webhook.for_each(|webhook| webhook.protocol_version.clear());
                send.artifact_updates.clear();
            }
            Self::GetTask(get) => (get.current_generation, get.timeline_length) = (None, None),
            Self::ListTasks(list) => list.timeline_length = None,
            Self::SubscribeToTask(subscribe) => subscribe.last_seen_generation = None,
            Self::CreatePushConfig(webhook) => webhook.protocol_version.clear(),
            _ => {}
        }
    }

    /// Checks the fields that the specification requires or bounds.
    pub fn validate(&self) -> Result<(), Error> {
        match self {
            Self::SendMessage(request) | Self::SendStreamingMessage(request) => {
                if count_items(request) > MAX_ITEMS {
                    let message = format!(
                        "a message may have at most {MAX_ITEMS} parts, fields of metadata and other listed items together"
                    );
                    return Err(Error::new(ErrorKind::TooLarge, message));
                }
                if !request.artifact_updates.is_empty() {
                    let message =
                        "this agent takes no artifactUpdates; send files as parts of the message";
                    return Err(Error::new(ErrorKind::UnsupportedOperation, message));
                }
                check_message(&request.message)?;
                let config = &request.configuration;
                check_not_negative("configuration.timelineLength", config.timeline_length)?;
                check_not_negative("configuration.historyLength", config.history_length)
            }
            Self::GetTask(request) => {
                check_id("id", &request.id)?;
                check_not_negative("timelineLength", request.timeline_length)?;
                check_not_negative("historyLength", request.history_length)
            }
            Self::ListTasks(request) => {
                if request.page_size.is_some_and(|size| !(1..=100).contains(&size)) {
                    return Err(Error::field("pageSize", "must be from 1 to 100"));
                }
                check_not_negative("timelineLength", request.timeline_length)?;
                check_not_negative("historyLength", request.history_length)
            }
            Self::CancelTask(CancelTaskRequest { id, .. })
            | Self::SubscribeToTask(SubscribeToTaskRequest { id, .. }) => check_id("id", id),
            Self::CreatePushConfig(TaskPushNotificationConfig { task_id, .. })
            | Self::GetPushConfig(TaskPushNotificationConfigRequest { task_id, .. }) => {
                check_id("taskId", task_id)
            }
            Self::DeletePushConfig(request) => {
                check_id("taskId", &request.task_id).and(check_id("id", &request.id))
            }
            Self::ListPushConfigs(request) => check_id("taskId", &request.task_id)
                .and(check_not_negative("pageSize", Some(request.page_size))),
            Self::GetExtendedAgentCard(_) => Ok(()),
        }
    }
}

/// How many things `request` lists. Each takes far more memory than its text, whatever it holds.
pub fn count_items(request: &SendMessageRequest) -> usize {
    let Message { parts, metadata, extensions, reference_task_ids, .. } = &request.message;
    let lists = [extensions, reference_task_ids, &request.configuration.accepted_output_modes];
    let fields = parts.iter().map(|part| &part.metadata).chain([metadata, &request.metadata]);
    parts.len()
        + lists.map(Vec::len).iter().sum::<usize>()
        + fields.map(|all| all.len()).sum::<usize>()
}

fn check_message(message: &Message) -> Result<(), Error> {
    if *message == Message::default() {
        return Err(Error::field("message", "is required"));
    }
    check_id("message.messageId", &message.message_id)?;
    if !message.context_id.is_empty() {
        check_id("message.contextId", &message.context_id)?;
    }
    if message.role != Role::User {
        return Err(Error::field("message.role", "must be ROLE_USER (in 0.3, \"user\")"));
    }
    if message.parts.is_empty() {
        return Err(Error::field("message.parts", "needs at least one part"));
    }
    Ok(())
}

fn check_id(field: &str, id: &str) -> Result<(), Error> {
    if id.is_empty() {
        return Err(Error::field(field, "is required"));
    }
    if id.len() > MAX_ID_BYTES || id.contains('\0') {
        return Err(Error::field(
            field,
            format!("must be at most {MAX_ID_BYTES} bytes, with no NUL"),
        ));
    }
    Ok(())
}

fn check_not_negative(field: &str, length: Option<i32>) -> Result<(), Error> {
    match length {
        Some(..0) => Err(Error::field(field, "must not be negative")),
        _ => Ok(()),
    }
}
