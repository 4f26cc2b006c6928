//! Tasks, their states, and how an update changes one.

use serde::{Deserialize, Serialize};

use crate::proto_json::OrUnset;
use crate::{
    Artifact, Generation, Message, Metadata, Role, StreamResponse, TaskArtifactUpdateEvent,
    TimelineEntry, Timestamp,
};

/// Where a task is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TaskState {
    /// Not known.
    #[default]
    Unspecified,
    /// Accepted, and not yet started.
    Submitted,
    /// Being worked on.
    Working,
    /// Done. Terminal.
    Completed,
    /// Ended by an error. Terminal.
    Failed,
    /// Ended by its caller. Terminal.
    Canceled,
    /// Waiting for another message.
    InputRequired,
    /// Declined by the agent. Terminal.
    Rejected,
    /// Waiting for a credential or an approval.
    AuthRequired,
}

proto_enum!(TaskState {
    Unspecified: "TASK_STATE_UNSPECIFIED",
    Submitted: "TASK_STATE_SUBMITTED",
    Working: "TASK_STATE_WORKING",
    Completed: "TASK_STATE_COMPLETED",
    Failed: "TASK_STATE_FAILED",
    Canceled: "TASK_STATE_CANCELED",
    InputRequired: "TASK_STATE_INPUT_REQUIRED",
    Rejected: "TASK_STATE_REJECTED",
    AuthRequired: "TASK_STATE_AUTH_REQUIRED",
});

impl TaskState {
    /// Whether the task has ended for good.
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Canceled | Self::Rejected)
    }

    /// Whether the task waits for its caller.
    pub fn is_interrupted(self) -> bool {
        matches!(self, Self::InputRequired | Self::AuthRequired)
    }

    /// Whether a blocking call returns in this state: it is terminal or interrupted.
    pub fn is_settled(self) -> bool {
        self.is_terminal() || self.is_interrupted()
    }
}

/// A task's state, with what the agent said on entering it.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TaskStatus {
    /// The state.
    pub state: TaskState,
    /// A question, a reason or a note on progress.
    pub message: Option<Message>,
    /// When the state was entered.
    pub timestamp: Option<Timestamp>,
}

proto_message!(frequent TaskStatus {
    state: "state"[required],
    message: "message",
    timestamp: "timestamp",
});

impl TaskStatus {
    /// A status of these fields.
    pub fn new(state: TaskState, message: Option<Message>, timestamp: Option<Timestamp>) -> Self {
        Self { state, message, timestamp }
    }
}

/// The key of the metadata that marks the status message of a task which waits for a person's approval.
pub const AWAITS_APPROVAL: &str = "duta/awaitsApproval";

/// The key of the metadata that holds the [`ConnectLink`] of a task which waits for an account.
pub const CONNECT_LINK: &str = "duta/connect";

/// The page at which a person gives a caller the use of their account at an API.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConnectLink {
    /// The page's address.
    pub url: String,
    /// When the link stops working.
    pub expires: Timestamp,
}

/// What Duta's own crates need of a [`TaskStatus`], beyond its public methods.
pub trait TaskStatusExt {
    /// Whether a Duta agent says that the task waits for a person, who is to approve the call or to
    /// connect an account. Such a task goes on by itself.
    fn awaits_approval(&self) -> bool;

    /// The link, if a Duta agent says that the task waits for an account to be connected.
    fn connect_link(&self) -> Option<ConnectLink>;
}

impl TaskStatusExt for TaskStatus {
    fn awaits_approval(&self) -> bool {
        self.state == TaskState::AuthRequired
            && self.message.as_ref().is_some_and(|it| it.metadata.contains_key(AWAITS_APPROVAL))
    }

    fn connect_link(&self) -> Option<ConnectLink> {
        let message = self.message.as_ref().filter(|_| self.state == TaskState::AuthRequired)?;
        message.metadata.get(CONNECT_LINK)?.to().ok()
    }
}

/// A unit of work, as it stands.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Task {
    /// Made by the server.
    pub id: String,
    /// The conversation that it belongs to.
    pub context_id: String,
    /// Its state.
    pub status: TaskStatus,
    /// What it has produced.
    pub artifacts: Vec<Artifact>,
    /// Its messages, oldest first. The one in `status` joins them when the status changes.
    pub history: Vec<Message>,
    /// Free-form fields.
    pub metadata: Metadata,
    /// In A2A 1.1, how many changes it has had.
    pub generation: Generation,
    /// In A2A 1.1, the caller's messages and the agent's statuses, oldest first.
    pub timeline: Vec<TimelineEntry>,
    /// In A2A 1.1, when it last changed.
    pub updated_at: Option<Timestamp>,
    /// In A2A 1.1, when it was made.
    pub created_at: Option<Timestamp>,
}

proto_message!(frequent Task {
    id: "id"[required],
    context_id: "contextId",
    status: "status"[required],
    artifacts: "artifacts",
    history: "history",
    metadata: "metadata",
    generation: "generation" as OrUnset<Generation>,
    timeline: "timeline" as OrUnset<Vec<TimelineEntry>>,
    updated_at: "updatedAt" as OrUnset<Option<Timestamp>>,
    created_at: "createdAt" as OrUnset<Option<Timestamp>>,
});

impl Task {
    /// A task with nothing in it yet.
    pub fn new(id: impl Into<String>, context_id: impl Into<String>) -> Self {
        Self { id: id.into(), context_id: context_id.into(), ..Self::default() }
    }

    /// Brings the task up to date with an event of its stream.
    pub fn apply(&mut self, event: StreamResponse) {
        match event {
            StreamResponse::Task(task) => *self = task,
            StreamResponse::Message(message) => self.add_message(message),
            StreamResponse::StatusUpdate(update) => {
                self.record(update.generation, update.timestamp, |entry| {
                    entry.status = Some(update.status.clone());
                });
                self.metadata.extend(update.metadata);
                self.set_status(update.status);
            }
            StreamResponse::MessageUpdate(update) => {
                self.record(update.generation, update.timestamp, |entry| {
                    entry.message = Some(update.message.clone());
                });
                self.add_message(update.message);
            }
            StreamResponse::ArtifactUpdate(update) => self.apply_artifact(update),
            StreamResponse::Error(_) => {}
        }
    }

    /// Adds an entry to the timeline, for an event that has a generation.
    fn record(
        &mut self,
        generation: Generation,
        timestamp: Option<Timestamp>,
        fill: impl FnOnce(&mut TimelineEntry),
    ) {
        if generation.known().is_some() {
            self.advance(generation, timestamp);
            fill(self.timeline.push_mut(TimelineEntry {
                generation,
                timestamp,
                ..Default::default()
            }));
        }
    }

    fn advance(&mut self, generation: Generation, timestamp: Option<Timestamp>) {
        self.generation = generation;
        self.updated_at = self.updated_at.max(timestamp);
    }

    fn apply_artifact(&mut self, update: TaskArtifactUpdateEvent) {
        let TaskArtifactUpdateEvent { mut artifact, append, last_chunk, generation, .. } = update;
        if generation.known().is_some() {
            self.advance(generation, artifact.updated_at);
            artifact.start_generation = artifact.start_generation.known().unwrap_or(generation);
            artifact.end_generation = if last_chunk { generation } else { Generation::default() };
        }
        self.put_artifact(artifact, append);
    }

    /// The text of its artifacts, a line apart.
    pub fn text(&self) -> String {
        self.artifacts.iter().map(Artifact::text).collect::<Vec<_>>().join("\n")
    }
}

/// What Duta's own crates need of a [`Task`], beyond its public methods.
pub trait TaskExt {
    /// Adds `message` to the history, after the status message that it may answer.
    fn add_message(&mut self, message: Message);

    /// Replaces the status, keeping the old one's message in the history.
    fn set_status(&mut self, status: TaskStatus);

    /// Adds an artifact, or replaces or appends to the one with its id.
    ///
    /// A chunk that appends to an unknown artifact creates it: some agents mark every chunk.
    fn put_artifact(&mut self, artifact: Artifact, append: bool);

    /// Keeps only the last `length` messages of the history, if a length is given.
    fn limit_history(&mut self, length: Option<i32>);

    /// Keeps only the last `length` entries of the timeline, if a length is given.
    fn limit_timeline(&mut self, length: Option<i32>);

    /// The agent's last message, if the history is the only place where the agent has answered:
    /// the status says nothing, and no artifact holds a result.
    fn answer_in_history(&self) -> Option<&Message>;
}

impl TaskExt for Task {
    fn add_message(&mut self, message: Message) {
        self.history.extend(self.status.message.take());
        push(&mut self.history, message);
    }

    fn set_status(&mut self, status: TaskStatus) {
        self.history.extend(std::mem::replace(&mut self.status, status).message);
    }

    fn put_artifact(&mut self, artifact: Artifact, append: bool) {
        let id = &artifact.artifact_id;
        match self.artifacts.iter_mut().rev().find(|known| known.artifact_id == *id) {
            None => push(&mut self.artifacts, artifact),
            Some(known) if append => {
                known.parts.extend(artifact.parts);
                known.metadata.extend(artifact.metadata);
                known.end_generation = artifact.end_generation;
                known.updated_at = artifact.updated_at;
            }
            Some(known) => {
                *known = Artifact { start_generation: known.start_generation, ..artifact }
            }
        }
    }

    fn limit_history(&mut self, length: Option<i32>) {
        keep_last(&mut self.history, length);
    }

    fn limit_timeline(&mut self, length: Option<i32>) {
        keep_last(&mut self.timeline, length);
    }

    fn answer_in_history(&self) -> Option<&Message> {
        let has_status_message =
            self.status.message.as_ref().is_some_and(|message| !message.parts.is_empty());
        // The artifacts of a waiting task are not its answer, since its answer is a question.
        let has_result = !self.status.state.is_interrupted()
            && self.artifacts.iter().any(|artifact| !artifact.parts.is_empty());
        let last = self.history.iter().rfind(|message| !message.parts.is_empty())?;
        Some(last).filter(|last| last.role == Role::Agent && !has_status_message && !has_result)
    }
}

fn keep_last<T>(items: &mut Vec<T>, length: Option<i32>) {
    if let Some(length) = length {
        items.drain(..items.len().saturating_sub(length.try_into().unwrap_or_default()));
    }
}

/// Most tasks have one message and one artifact, where `Vec` would make room for four.
fn push<T>(items: &mut Vec<T>, item: T) {
    if items.is_empty() {
        items.reserve_exact(1);
    }
    items.push(item);
}
