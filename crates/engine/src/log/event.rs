//! The stored form of events. A change here is a change of the stored format.
//!
//! A segment is JSON Lines, an event to a line. Task and context ids are left out of the messages
//! in it, since the head has them.

use std::sync::Arc;

use duta_types::{
    Artifact, Message, Metadata, ObjectWriter, Part, StreamResponse, Task, TaskArtifactUpdateEvent,
    TaskExt, TaskState, TaskStatus, TaskStatusUpdateEvent, Timestamp,
};
use serde::Deserialize;

use super::repeat::Repeat;
use crate::agent::StatusContent;
use crate::store::{Segment, StoreError};

/// A task's id and its context's.
type Ids<'a> = [&'a str; 2];

/// The events of one commit with their numbers, for the readers of a task.
pub(crate) type SharedEvents = Arc<[(u64, LogEvent)]>;

/// One numbered change to a task.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LogEvent {
    /// The caller's message. The first one also submits the task.
    Message { at: i64, message: Message },
    Status {
        at: i64,
        state: u8,
        #[serde(default)]
        parts: Vec<Part>,
        #[serde(default)]
        metadata: Metadata,
        /// The fields that the event adds to the task's own metadata.
        #[serde(default)]
        report: Metadata,
        /// The state is an interrupted one, but the turn goes on.
        #[serde(default)]
        held: bool,
    },
    Artifact {
        /// Format 1 did not keep this time.
        #[serde(default)]
        at: Option<i64>,
        artifact: Artifact,
        #[serde(default)]
        append: bool,
        /// More chunks are to come.
        #[serde(default)]
        open: bool,
        /// What the stored text lacks. It is put back as the event is read.
        #[serde(default)]
        repeat: Option<Repeat>,
    },
}

impl LogEvent {
    pub(crate) fn status(state: TaskState, note: impl Into<StatusContent>, at: Timestamp) -> Self {
        let StatusContent { parts, metadata } = note.into();
        Self::Status {
            at: at.millis(),
            state: state.number(),
            parts,
            metadata,
            report: Metadata::new(),
            held: false,
        }
    }

    pub(crate) fn artifact(artifact: Artifact, append: bool, open: bool, at: Timestamp) -> Self {
        Self::Artifact { at: Some(at.millis()), artifact, append, open, repeat: None }
    }

    /// `AUTH_REQUIRED`, in the middle of a turn.
    pub(crate) fn held(note: StatusContent, at: Timestamp) -> Self {
        let mut event = Self::status(TaskState::AuthRequired, note, at);
        if let Self::Status { held, .. } = &mut event {
            *held = true;
        }
        event
    }

    pub(crate) fn reporting(mut self, fields: Metadata) -> Self {
        if let Self::Status { report, .. } = &mut self {
            *report = fields;
        }
        self
    }

    /// The state in which this event leaves its task with no turn running, if it does.
    pub(crate) fn ends_turn(&self) -> Option<TaskState> {
        match self {
            Self::Status { state, held: false, .. } => {
                TaskState::from_number(*state).filter(|state| state.is_settled())
            }
            _ => None,
        }
    }

    pub(crate) fn encode(&mut self, out: &mut Vec<u8>) {
        ObjectWriter::write(out, |line| match self {
            Self::Message { at, message } => line.nest("message", |fields| {
                fields.add("at", at);
                fields.add("message", message);
            }),
            Self::Status { at, state, parts, metadata, report, held } => {
                line.nest("status", |fields| {
                    fields.add("at", at);
                    fields.add("state", state);
                    fields.add_if_set("parts", parts);
                    fields.add_if_set("metadata", metadata);
                    fields.add_if_set("report", report);
                    fields.add_if_set("held", held);
                });
            }
            Self::Artifact { at, artifact, append, open, .. } => line.nest("artifact", |fields| {
                fields.add_if_set("at", at);
                Repeat::without(artifact, |artifact, repeat| {
                    fields.add("artifact", artifact);
                    fields.add_if_set("repeat", &repeat);
                });
                fields.add_if_set("append", append);
                fields.add_if_set("open", open);
            }),
        });
        out.push(b'\n');
    }

    fn restored(mut self) -> serde_json::Result<Self> {
        if let Self::Artifact { artifact, repeat, .. } = &mut self
            && repeat.take().is_some_and(|repeat| repeat.restore(artifact).is_none())
        {
            return Err(serde::de::Error::custom("its repeat is not in its text"));
        }
        Ok(self)
    }

    /// When it happened, if that was kept.
    pub(super) fn time(&self) -> Option<Timestamp> {
        match *self {
            Self::Message { at, .. } | Self::Status { at, .. } => Some(at),
            Self::Artifact { at, .. } => at,
        }
        .map(Timestamp::from_millis)
    }

    /// The status that a task starts in, if this is its first event.
    pub(super) fn submits(&self, number: u64) -> Option<TaskStatus> {
        (number == 1).then(|| TaskStatus::new(TaskState::Submitted, None, self.time()))
    }

    /// Folds the event numbered `number` into `task`.
    pub(crate) fn apply(self, number: u64, task: &mut Task) {
        if let Some(status) = self.submits(number) {
            task.status = status;
        }
        match self {
            Self::Message { mut message, .. } => {
                message.task_id.clone_from(&task.id);
                message.context_id.clone_from(&task.context_id);
                task.add_message(message);
            }
            Self::Status { at, state, parts, metadata, report, .. } => {
                task.metadata.extend(report);
                let note = StatusContent { parts, metadata };
                task.set_status(status(number, ids(task), at, state, note));
            }
            Self::Artifact { artifact, append, .. } => task.put_artifact(artifact, append),
        }
    }

    /// The event as a stream of A2A 1.0 shows it. That has no place for the caller's own messages.
    pub(crate) fn into_update(self, number: u64, ids: Ids<'_>) -> Option<StreamResponse> {
        let [id, context] = ids.map(str::to_owned);
        match self {
            Self::Message { .. } => None,
            Self::Status { at, state, parts, metadata, report, .. } => {
                let status = status(number, ids, at, state, StatusContent { parts, metadata });
                let mut update = TaskStatusUpdateEvent::new(id, context, status);
                update.metadata = report;
                Some(StreamResponse::StatusUpdate(update))
            }
            Self::Artifact { artifact, append, open, .. } => {
                let mut update = TaskArtifactUpdateEvent::new(id, context, artifact);
                (update.append, update.last_chunk) = (append, !open);
                Some(StreamResponse::ArtifactUpdate(update))
            }
        }
    }
}

fn ids(task: &Task) -> Ids<'_> {
    [&task.id, &task.context_id]
}

fn status(number: u64, ids: Ids<'_>, at: i64, state: u8, note: StatusContent) -> TaskStatus {
    let [task, context] = ids;
    let message = (!note.parts.is_empty()).then(|| {
        let mut message = Message::agent(note.parts);
        message.metadata = note.metadata;
        // Only the key is used, since the rest of a task's id is a secret and message ids get
        // logged.
        message.message_id = format!("{task:.16}-{number}");
        (message.task_id, message.context_id) = (task.to_owned(), context.to_owned());
        message
    });
    let state = TaskState::from_number(state).unwrap_or_default();
    TaskStatus::new(state, message, Some(Timestamp::from_millis(at)))
}

/// Decodes a segment's events, with their numbers.
pub(crate) struct LogEvents {
    segment: Segment,
    offset: usize,
}

impl LogEvents {
    /// Whether `segment` starts a later turn. A caller's message is the first event of its commit.
    pub(crate) fn is_follow_up(segment: &Segment) -> bool {
        segment.first > 1 && segment.bytes.starts_with(br#"{"message":"#)
    }

    /// The events of `segment` that come after the one numbered `after`.
    pub(crate) fn new(mut segment: Segment, after: u64) -> Self {
        let skipped = (after + 1).saturating_sub(segment.first);
        let lines = segment.bytes.split_inclusive(|byte| *byte == b'\n');
        let offset = lines.take(skipped as usize).map(<[u8]>::len).sum();
        segment.first += skipped;
        Self { segment, offset }
    }
}

impl Iterator for LogEvents {
    type Item = Result<(u64, LogEvent), StoreError>;

    fn next(&mut self) -> Option<Self::Item> {
        let rest = &self.segment.bytes[self.offset..];
        let mut reader = serde_json::Deserializer::from_slice(rest).into_iter();
        let number = self.segment.first;
        let event = reader.next()?.and_then(LogEvent::restored);
        let event = event.map_err(|error| corrupt(&format!("event {number}"), &error));
        self.offset += if event.is_ok() { reader.byte_offset() } else { rest.len() };
        self.segment.first += 1;
        Some(event.map(|event| (number, event)))
    }
}

pub(super) fn corrupt(what: &str, error: &serde_json::Error) -> StoreError {
    tracing::error!("the store is damaged: cannot read {what}: {error}");
    StoreError(format!("cannot read {what}: {error}"))
}
