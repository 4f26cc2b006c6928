//! Writing tasks, and reading them for their owners.

use std::sync::Arc;

use async_trait::async_trait;
use duta_types::{TaskState, Timestamp};

use super::error::{CommitError, StoreError};
use super::idempotency::IdempotencyKey;
use super::task::{Fence, Segment, StoredTask, TaskHead};
use super::webhooks::{Webhook, WebhookRegistration};
use crate::{Owner, Scopes, TaskId};

/// A durable log of tasks.
#[async_trait]
pub trait TaskLog: Send + Sync {
    /// Applies `write` whole or not at all, and returns once it would survive a power cut. The
    /// result lists the webhooks that have become due. A change of owner deletes a task's webhooks.
    ///
    /// An error means that the write was not applied. While that is in doubt, the call waits.
    async fn commit(&self, write: Box<TaskWrite>) -> Result<Vec<Webhook>, CommitError>;

    /// A task's head and whole log, as of one moment, if that log takes at most `room` bytes.
    async fn load_within(
        &self,
        id: TaskId,
        room: usize,
    ) -> Result<Bounded<Option<StoredTask>>, StoreError>;

    /// The head of the task with this key.
    async fn head(&self, key: u64) -> Result<Option<TaskHead>, StoreError>;

    /// A task's segments, from the one that holds event `after + 1`. Reading stops at the segment
    /// that reaches `budget` bytes, so at least one is returned if there is any.
    async fn read_within(
        &self,
        key: u64,
        after: u64,
        budget: usize,
        room: usize,
    ) -> Result<Bounded<Vec<Segment>>, StoreError>;

    /// A page of one owner's tasks, by status time and then key, newest first.
    async fn list_within(
        &self,
        query: TaskQuery,
        room: usize,
    ) -> Result<Bounded<TaskPage>, StoreError>;

    /// Each set of scopes that some task of `owner`'s in a context needs. The empty set may be left
    /// out. `opener` is as in [`TaskQuery::context`].
    async fn context_scopes(
        &self,
        agent: Arc<str>,
        owner: Owner,
        context: String,
        opener: Option<u64>,
    ) -> Result<Vec<Scopes>, StoreError>;

    /// The highest task key in use, or zero.
    async fn last_key(&self) -> Result<u64, StoreError>;

    /// Does what [`Self::load_within`] does, whatever the size.
    async fn load(&self, id: TaskId) -> Result<Option<StoredTask>, StoreError> {
        Ok(self.load_within(id, usize::MAX).await?.unbounded())
    }

    /// Does what [`Self::read_within`] does, whatever the size.
    async fn read(&self, key: u64, after: u64, budget: usize) -> Result<Vec<Segment>, StoreError> {
        Ok(self.read_within(key, after, budget, usize::MAX).await?.unbounded())
    }

    /// Does what [`Self::list_within`] does, whatever the size.
    async fn list(&self, query: TaskQuery) -> Result<TaskPage, StoreError> {
        Ok(self.list_within(query, usize::MAX).await?.unbounded())
    }
}

/// The answer to a read that may bring only so many bytes of logs into memory.
#[derive(Debug, PartialEq)]
pub enum Bounded<T> {
    /// All that was asked for.
    Fits(T),
    /// The read needs room for this many bytes, and has not read them.
    Needs(usize),
}

impl<T> Bounded<T> {
    fn unbounded(self) -> T {
        match self {
            Self::Fits(value) => value,
            Self::Needs(_) => unreachable!("no size is above `usize::MAX`"),
        }
    }
}

/// One change to one task.
#[derive(Clone, Debug)]
pub struct TaskWrite {
    /// The new head.
    pub head: TaskHead,
    /// The version that the stored head must still have, or `None` for a new task.
    pub fence: Option<Fence>,
    /// The new events, which end at `head.last`.
    pub segment: Option<Segment>,
    /// The replica that is to run the turn, if not this one. It will find the task unattended.
    pub runner: Option<u16>,
    /// An idempotency key to take for this task. The write is refused if the key is held.
    pub idempotency_key: Option<IdempotencyKey>,
    /// The digest of an idempotency key to release, if this task still holds that key.
    pub released_key: Option<[u8; 32]>,
    /// The write is refused if the owner already has this many tasks waiting on the agent.
    pub max_waiting: Option<usize>,
    /// What to take from the quota of the task's owner, which all agents share.
    pub charge: Option<QuotaCharge>,
    /// A webhook to add, whose first events are the new ones.
    pub webhook: Option<Box<WebhookRegistration>>,
    /// The audit records of this change.
    pub audit: Vec<u8>,
}

impl TaskWrite {
    /// The bytes of the new events.
    pub fn log_size(&self) -> usize {
        self.segment.as_ref().map_or(0, |segment| segment.bytes.len())
    }
}

/// An amount that counts against a day's quota.
#[derive(Clone, Copy, Debug)]
pub struct QuotaCharge {
    /// The day, counted from 1970. A store may forget what was spent on earlier days.
    pub day: i64,
    /// The amount to add.
    pub amount: u64,
    /// The write is refused if the day's total would pass this limit.
    pub limit: u64,
}

/// Which of one owner's tasks to list.
#[derive(Clone, Debug)]
pub struct TaskQuery {
    /// The agent that the tasks belong to.
    pub agent: Arc<str>,
    /// The caller that the tasks belong to.
    pub owner: Owner,
    /// Only tasks that need no other scopes than these.
    pub granted: Option<Scopes>,
    /// Only tasks in this context. If the context's id contains the key of the task that opened it,
    /// that key comes second.
    pub context: Option<(String, Option<u64>)>,
    /// Only tasks in this state.
    pub state: Option<TaskState>,
    /// Only tasks whose status was set at this time or later.
    pub since: Option<Timestamp>,
    /// Only tasks that sort after the one with this status time and key.
    pub after: Option<(Timestamp, u64)>,
    /// At most this many tasks.
    pub limit: usize,
    /// The page ends once its tasks' logs reach this many bytes.
    pub budget: usize,
    /// If this is false, the store may leave the artifacts' events out of the logs. The other
    /// events keep their numbers, so the segments may have gaps between them. What is left out
    /// counts against neither the budget nor the room.
    pub with_artifacts: bool,
}

/// The answer to a [`TaskQuery`].
#[derive(Debug, Default)]
pub struct TaskPage {
    /// The tasks on this page.
    pub tasks: Vec<StoredTask>,
    /// Whether another page follows.
    pub more: bool,
    /// How many tasks match, on all pages.
    pub total: u64,
}
