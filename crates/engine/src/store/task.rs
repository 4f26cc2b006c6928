//! A task as a store keeps it: a head, and a log of segments.

use std::sync::Arc;

use bytes::Bytes;
use duta_types::{TaskState, Timestamp};

use crate::{Owner, Scopes, TaskId};

/// A task with its log.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredTask {
    /// The task's head.
    pub head: TaskHead,
    /// The task's log, in order.
    pub segments: Vec<Segment>,
}

/// What is known about a task without reading its log.
#[derive(Clone, Debug, PartialEq)]
pub struct TaskHead {
    /// The task's id.
    pub id: TaskId,
    /// The agent that the task belongs to.
    pub agent: Arc<str>,
    /// The caller that the task belongs to.
    pub owner: Owner,
    /// The scopes that the owner's credential must grant for the owner to see the task.
    pub scopes: Scopes,
    /// The id of the task's context.
    pub context: String,
    /// Whether the context was made for this task. The context's id then contains this task's key,
    /// so a store can find the task by context with no index entry.
    pub opens_context: bool,
    /// The task's state.
    pub state: TaskState,
    /// When the task's status was set.
    pub time: Timestamp,
    /// The number of the last event. Events that the store has lost count too.
    pub last: u64,
    /// Rises each time that the task is taken over from a writer that was lost, and with each
    /// commit that changes its notes and adds no event.
    pub epoch: u32,
    /// Whether a turn is running.
    pub running: bool,
    /// Whether the task waits for an operator's decision.
    pub awaits_approval: bool,
    /// What the engine remembers between turns and across a crash.
    pub notes: Vec<u8>,
}

impl TaskHead {
    /// About what a task's row, its index entries and its idempotency key take beside their contents.
    pub const OVERHEAD: usize = 384;

    /// The bytes that the task counts for as stored, apart from its log.
    pub fn size(&self) -> usize {
        Self::OVERHEAD + self.context.len() + self.notes.len()
    }

    /// What a write that is built on this head expects to find.
    pub fn fence(&self) -> Fence {
        Fence { epoch: self.epoch, last: self.last }
    }
}

/// The version of a head. A write is refused unless the head still has the version it was built on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fence {
    /// See [`TaskHead::epoch`].
    pub epoch: u32,
    /// See [`TaskHead::last`].
    pub last: u64,
}

/// Consecutive events of one commit. A store may keep a commit as [several](super::split_artifacts).
#[derive(Clone, Debug, PartialEq)]
pub struct Segment {
    /// The number of the first event.
    pub first: u64,
    /// The encoded events.
    pub bytes: Bytes,
}

impl StoredTask {
    /// The bytes of its log.
    pub fn size(&self) -> usize {
        self.segments.iter().map(|segment| segment.bytes.len()).sum()
    }
}
