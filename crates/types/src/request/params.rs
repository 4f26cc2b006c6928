//! The parameters of the operations on messages, tasks and cards, and the page that lists tasks.

use crate::proto_json::{Int32, UnreadItem};
use crate::{
    Generation, Message, Metadata, Task, TaskPushNotificationConfig, TaskState, Timestamp,
};

/// Starts or continues a task.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct SendMessageRequest {
    /// The agent, where one address serves several.
    pub tenant: String,
    /// What the client says.
    pub message: Message,
    /// How it wants the answer.
    pub configuration: SendMessageConfiguration,
    /// Free-form fields.
    pub metadata: Metadata,
    /// The artifacts that a caller of A2A 1.1 has sent, which are refused.
    pub(crate) artifact_updates: Vec<UnreadItem>,
}

proto_message!(SendMessageRequest {
    tenant: "tenant",
    message: "message"[required],
    configuration: "configuration",
    metadata: "metadata",
    artifact_updates: "artifactUpdates",
});

impl From<Message> for SendMessageRequest {
    fn from(message: Message) -> Self {
        Self { message, ..Self::default() }
    }
}

impl From<&str> for SendMessageRequest {
    fn from(text: &str) -> Self {
        Message::user([text]).into()
    }
}

impl From<String> for SendMessageRequest {
    fn from(text: String) -> Self {
        Message::user([text]).into()
    }
}

/// How a client wants a send to be answered.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct SendMessageConfiguration {
    /// The media types that it can read.
    pub accepted_output_modes: Vec<String>,
    /// A webhook for the task's events.
    pub task_push_notification_config: Option<TaskPushNotificationConfig>,
    /// At most this many messages of history.
    pub history_length: Option<i32>,
    /// Answer once the task exists, not once it has ended or paused.
    pub return_immediately: bool,
    /// In A2A 1.1, the generation that the task must still have, or else the follow-up is refused.
    pub if_generation_match: Option<Generation>,
    /// In A2A 1.1, at most this many entries of the timeline.
    pub timeline_length: Option<i32>,
}

proto_message!(SendMessageConfiguration {
    accepted_output_modes: "acceptedOutputModes",
    task_push_notification_config: "taskPushNotificationConfig",
    history_length: "historyLength" as Int32,
    return_immediately: "returnImmediately",
    if_generation_match: "ifGenerationMatch",
    timeline_length: "timelineLength" as Int32,
});

/// Reads a task.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct GetTaskRequest {
    /// The agent, where one address serves several.
    pub tenant: String,
    /// The task.
    pub id: String,
    /// At most this many messages of history.
    pub history_length: Option<i32>,
    /// In A2A 1.1, the agent waits a while for the task's generation to pass this one.
    pub current_generation: Option<Generation>,
    /// In A2A 1.1, at most this many entries of the timeline.
    pub timeline_length: Option<i32>,
}

proto_message!(GetTaskRequest {
    tenant: "tenant",
    id: "id"[required],
    history_length: "historyLength" as Int32,
    current_generation: "currentGeneration",
    timeline_length: "timelineLength" as Int32,
});

/// Lists the caller's tasks, most recently changed first.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ListTasksRequest {
    /// The agent, where one address serves several.
    pub tenant: String,
    /// Only tasks of this context.
    pub context_id: String,
    /// Only tasks in this state.
    pub status: TaskState,
    /// From 1 to 100; 50 if unset.
    pub page_size: Option<i32>,
    /// The `next_page_token` of the page before.
    pub page_token: String,
    /// At most this many messages of each task's history.
    pub history_length: Option<i32>,
    /// Only tasks whose status was set at this time or later.
    pub status_timestamp_after: Option<Timestamp>,
    /// Whether the tasks come with their artifacts.
    pub include_artifacts: Option<bool>,
    /// In A2A 1.1, at most this many entries of each task's timeline.
    pub timeline_length: Option<i32>,
}

proto_message!(ListTasksRequest {
    tenant: "tenant",
    context_id: "contextId",
    status: "status",
    page_size: "pageSize" as Int32,
    page_token: "pageToken",
    history_length: "historyLength" as Int32,
    status_timestamp_after: "statusTimestampAfter",
    include_artifacts: "includeArtifacts",
    timeline_length: "timelineLength" as Int32,
});

/// A page of tasks.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ListTasksResponse {
    /// The tasks.
    pub tasks: Vec<Task>,
    /// Empty on the last page.
    pub next_page_token: String,
    /// The page size that was applied.
    pub page_size: i32,
    /// How many tasks match, on all pages.
    pub total_size: i32,
}

proto_message!(frequent ListTasksResponse {
    tasks: "tasks"[required],
    next_page_token: "nextPageToken"[required],
    page_size: "pageSize"[required] as Int32,
    total_size: "totalSize"[required] as Int32,
});

/// Cancels a task.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct CancelTaskRequest {
    /// The agent, where one address serves several.
    pub tenant: String,
    /// The task.
    pub id: String,
    /// Free-form fields.
    pub metadata: Metadata,
}

proto_message!(CancelTaskRequest { tenant: "tenant", id: "id"[required], metadata: "metadata" });

/// Follows a task that has not ended.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct SubscribeToTaskRequest {
    /// The agent, where one address serves several.
    pub tenant: String,
    /// The task.
    pub id: String,
    /// In A2A 1.1, the agent may start after this generation, and not with the whole task.
    pub last_seen_generation: Option<Generation>,
}

proto_message!(SubscribeToTaskRequest {
    tenant: "tenant",
    id: "id"[required],
    last_seen_generation: "lastSeenGeneration",
});

/// Lets a task's id stand for a request about it.
macro_rules! from_task_id {
    ($($request:ident),*) => {$(
        impl From<&str> for $request {
            fn from(id: &str) -> Self {
                Self { id: id.to_owned(), ..Self::default() }
            }
        }
    )*};
}

from_task_id!(GetTaskRequest, CancelTaskRequest, SubscribeToTaskRequest);

/// Reads the card that an authenticated caller sees.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct GetExtendedAgentCardRequest {
    /// The agent, where one address serves several.
    pub tenant: String,
}

proto_message!(GetExtendedAgentCardRequest { tenant: "tenant" });
