//! What a send answers with, at once or as a stream.

use crate::{Artifact, Message, Metadata, Task, TaskExt, TaskState, TaskStatus};

/// The answer to `SendMessage`.
#[derive(Clone, Debug, PartialEq)]
pub enum SendMessageResponse {
    /// The task that the message started or continued.
    Task(Task),
    /// A direct reply, with no task.
    Message(Message),
}

proto_oneof!(frequent SendMessageResponse { Task: "task", Message: "message" });

impl SendMessageResponse {
    /// The text of the reply: a message's, or a task's artifacts', or else its status message's,
    /// or else that of the agent's last message in its history.
    pub fn text(&self) -> String {
        match self {
            Self::Message(message) => message.text(),
            Self::Task(task) => match task.answer_in_history().or(task.status.message.as_ref()) {
                Some(message) if task.artifacts.iter().all(|it| it.parts.is_empty()) => {
                    message.text()
                }
                _ => task.text(),
            },
        }
    }
}

/// One event of a stream.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum StreamResponse {
    /// The whole task, as it stands.
    Task(Task),
    /// A direct reply, with no task.
    Message(Message),
    /// A new status.
    StatusUpdate(TaskStatusUpdateEvent),
    /// A new artifact, or a chunk of one.
    ArtifactUpdate(TaskArtifactUpdateEvent),
}

proto_oneof!(frequent StreamResponse {
    Task: "task",
    Message: "message",
    StatusUpdate: "statusUpdate" | "status_update",
    ArtifactUpdate: "artifactUpdate" | "artifact_update",
});

impl StreamResponse {
    /// The state that the event reports, if it reports one.
    pub fn state(&self) -> Option<TaskState> {
        match self {
            Self::Task(task) => Some(task.status.state),
            Self::StatusUpdate(update) => Some(update.status.state),
            Self::Message(_) | Self::ArtifactUpdate(_) => None,
        }
    }

    /// The task that the event is about, unless it is a direct reply.
    pub fn task_id(&self) -> Option<&str> {
        self.ids().map(|(task, _)| task)
    }
}

/// What Duta's own crates need of a [`StreamResponse`], beyond its public methods.
pub trait StreamResponseExt {
    /// The ids of the event's task and context, unless the event is a direct reply.
    fn ids(&self) -> Option<(&str, &str)>;
}

impl StreamResponseExt for StreamResponse {
    fn ids(&self) -> Option<(&str, &str)> {
        match self {
            Self::Task(task) => Some((&task.id, &task.context_id)),
            Self::StatusUpdate(update) => Some((&update.task_id, &update.context_id)),
            Self::ArtifactUpdate(update) => Some((&update.task_id, &update.context_id)),
            Self::Message(_) => None,
        }
    }
}

impl From<SendMessageResponse> for StreamResponse {
    fn from(response: SendMessageResponse) -> Self {
        match response {
            SendMessageResponse::Task(task) => Self::Task(task),
            SendMessageResponse::Message(message) => Self::Message(message),
        }
    }
}

/// A task's status changed.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TaskStatusUpdateEvent {
    /// The task.
    pub task_id: String,
    /// The task's context.
    pub context_id: String,
    /// The new status.
    pub status: TaskStatus,
    /// Free-form fields.
    pub metadata: Metadata,
}

proto_message!(frequent TaskStatusUpdateEvent {
    task_id: "taskId"[required],
    context_id: "contextId"[required],
    status: "status"[required],
    metadata: "metadata",
});

impl TaskStatusUpdateEvent {
    /// An update of these fields.
    pub fn new(task_id: String, context_id: String, status: TaskStatus) -> Self {
        Self { task_id, context_id, status, ..Self::default() }
    }
}

/// A task produced an artifact, or a chunk of one.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TaskArtifactUpdateEvent {
    /// The task.
    pub task_id: String,
    /// The task's context.
    pub context_id: String,
    /// The artifact or chunk.
    pub artifact: Artifact,
    /// Whether its parts are added to those of the artifact with the same id.
    pub append: bool,
    /// Whether the artifact is now whole.
    pub last_chunk: bool,
    /// Free-form fields.
    pub metadata: Metadata,
}

proto_message!(frequent TaskArtifactUpdateEvent {
    task_id: "taskId"[required],
    context_id: "contextId"[required],
    artifact: "artifact"[required],
    append: "append",
    last_chunk: "lastChunk",
    metadata: "metadata",
});

impl TaskArtifactUpdateEvent {
    /// An update that neither appends nor ends the artifact.
    pub fn new(task_id: String, context_id: String, artifact: Artifact) -> Self {
        Self { task_id, context_id, artifact, ..Self::default() }
    }
}
