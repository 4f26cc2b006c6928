//! What a send answers with, at once or as a stream.

use crate::proto_json::OrUnset;
use crate::{
    Artifact, Generation, Message, Metadata, Task, TaskExt, TaskState, TaskStatus, Timestamp,
    Version,
};

/// The answer to `SendMessage`.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "programs match on the variants as they are")]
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
    /// In A2A 1.1, a message that a caller has added to the task.
    MessageUpdate(TaskMessageUpdateEvent),
    /// In A2A 1.1, the refusal of one request, after which the stream goes on.
    Error(StreamError),
}

proto_oneof!(frequent StreamResponse {
    Task: "task",
    Message: "message",
    StatusUpdate: "statusUpdate" | "status_update",
    ArtifactUpdate: "artifactUpdate" | "artifact_update",
    MessageUpdate: "messageUpdate" | "message_update",
    Error: "error",
});

impl StreamResponse {
    /// The state that the event reports, if it reports one.
    pub fn state(&self) -> Option<TaskState> {
        match self {
            Self::Task(task) => Some(task.status.state),
            Self::StatusUpdate(update) => Some(update.status.state),
            _ => None,
        }
    }

    /// The task that the event is about, unless it is a direct reply.
    pub fn task_id(&self) -> Option<&str> {
        self.ids().map(|(task, _)| task)
    }

    /// In A2A 1.1, the task's generation as of this event.
    pub fn generation(&self) -> Option<Generation> {
        match self {
            Self::Task(task) => task.generation.known(),
            Self::StatusUpdate(update) => update.generation.known(),
            Self::ArtifactUpdate(update) => update.generation.known(),
            Self::MessageUpdate(update) => update.generation.known(),
            Self::Message(_) | Self::Error(_) => None,
        }
    }

    /// Whether `version` has such an event. An `error` with no code is a binding's own, which ends
    /// the stream.
    pub(crate) fn belongs_to(&self, version: Version) -> bool {
        match self {
            Self::Error(error) if error.code.is_empty() => false,
            Self::MessageUpdate(_) | Self::Error(_) => version >= Version::V1_1,
            _ => true,
        }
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
            Self::MessageUpdate(update) => Some((&update.task_id, &update.context_id)),
            Self::Message(_) | Self::Error(_) => None,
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
    /// In A2A 1.1, the task's generation after the change.
    pub generation: Generation,
    /// In A2A 1.1, when it changed.
    pub timestamp: Option<Timestamp>,
}

proto_message!(frequent TaskStatusUpdateEvent {
    task_id: "taskId"[required],
    context_id: "contextId"[required],
    status: "status"[required],
    metadata: "metadata",
    generation: "generation" as OrUnset<Generation>,
    timestamp: "timestamp" as OrUnset<Option<Timestamp>>,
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
    /// In A2A 1.1, the task's generation after the change.
    pub generation: Generation,
}

proto_message!(frequent TaskArtifactUpdateEvent {
    task_id: "taskId"[required],
    context_id: "contextId"[required],
    artifact: "artifact"[required],
    append: "append",
    last_chunk: "lastChunk",
    metadata: "metadata",
    generation: "generation" as OrUnset<Generation>,
});

impl TaskArtifactUpdateEvent {
    /// An update that neither appends nor ends the artifact.
    pub fn new(task_id: String, context_id: String, artifact: Artifact) -> Self {
        Self { task_id, context_id, artifact, ..Self::default() }
    }
}

/// A caller added a message to a task.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TaskMessageUpdateEvent {
    /// The task.
    pub task_id: String,
    /// The task's context.
    pub context_id: String,
    /// The message.
    pub message: Message,
    /// Free-form fields.
    pub metadata: Metadata,
    /// The task's generation after the change.
    pub generation: Generation,
    /// When it was added.
    pub timestamp: Option<Timestamp>,
}

proto_message!(frequent TaskMessageUpdateEvent {
    task_id: "taskId"[required],
    context_id: "contextId"[required],
    message: "message"[required],
    metadata: "metadata",
    generation: "generation",
    timestamp: "timestamp",
});

impl TaskMessageUpdateEvent {
    /// An update of these fields.
    pub fn new(task_id: String, context_id: String, message: Message) -> Self {
        Self { task_id, context_id, message, ..Self::default() }
    }
}

/// An agent refused one request. That changes nothing in the task.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct StreamError {
    /// The task, if the agent knows it.
    pub task_id: String,
    /// Why, for programs, such as `INVALID_ARGUMENT`.
    pub code: String,
    /// Why, for people.
    pub message: String,
    /// The id of the message or the artifact that was refused.
    pub reference_id: String,
    /// Free-form fields.
    pub metadata: Metadata,
}

proto_message!(frequent StreamError {
    task_id: "taskId",
    code: "code"[required],
    message: "message",
    reference_id: "referenceId",
    metadata: "metadata",
});
