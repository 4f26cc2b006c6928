//! What the engine needs from a database.
//!
//! A store keeps, for each task, a head and a log of segments. It reads the head's columns, to
//! index and count by. Segments and notes are the engine's, and opaque to it. So are audit records:
//! those that come with a change are added to this writer's chain if it is applied, in its commit.

mod cluster;
mod entry;
mod place;
mod survey;
mod webhook;

use std::sync::Arc;

use async_trait::async_trait;
use duta_trust::audit::AuditLink;
use duta_types::{TaskState, Timestamp};

pub use cluster::{Cluster, Lease, Losses, MAX_REPLICAS, Signal};
pub use entry::{Entry, Leaf};
pub use place::Place;
pub use survey::{Census, Found, Glimpse, Mark, Search};
pub use webhook::{Progress, Registration, Webhook, WebhookState};

pub use crate::log::is_readable;
use crate::{Owner, Scopes, TaskId};

/// The digest of a claim that is held for as long as the store may have claims from format 1.
pub const FORMAT_1_CLAIMS: [u8; 32] = [0; 32];

/// A durable log of tasks.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Applies `write` whole or not at all, and returns once it would survive a power cut.
    ///
    /// An error means that it was not applied: while that is in doubt, this does not return.
    /// A change of owner deletes the task's webhooks. Those that become due are returned.
    async fn commit(&self, write: Box<Write>) -> Result<Vec<Webhook>, CommitError>;

    /// A task's head and whole log, as of one moment.
    async fn load(&self, id: TaskId) -> Result<Option<Stored>, StoreError>;

    /// The head of the task with this key.
    async fn head(&self, key: u64) -> Result<Option<Head>, StoreError>;

    /// The segments from the one that holds event `after + 1`: at least one if there is any, and no
    /// more once they reach `budget` bytes.
    async fn read(&self, key: u64, after: u64, budget: usize) -> Result<Vec<Segment>, StoreError>;

    /// A page of one owner's tasks, by status time and then key, newest first.
    async fn list(&self, query: Query) -> Result<Page, StoreError>;

    /// Each set of scopes that some task of `owner`'s in a context needs, though it may leave out the
    /// empty one. `opener` is as in [`Query::context`].
    async fn context_scopes(
        &self,
        agent: Arc<str>,
        owner: Owner,
        context: String,
        opener: Option<u64>,
    ) -> Result<Vec<Scopes>, StoreError>;

    /// The tasks that have a [mark](Scopes::UNLISTED) of format 1, by falling key from below `before`:
    /// up to `limit`, and no more once their logs reach `budget` bytes. Those of anonymous callers and
    /// of callers with every scope are left out, since scopes play no part for them.
    async fn unscoped(
        &self,
        before: u64,
        limit: usize,
        budget: usize,
    ) -> Result<Vec<Stored>, StoreError>;

    /// Changes the scopes of tasks, in one commit.
    async fn rescope(&self, changes: Vec<Rescope>) -> Result<(), StoreError>;

    /// Takes a claim that is no task's, durably. False if it is held already.
    async fn claim(&self, claim: Claim) -> Result<bool, StoreError>;

    /// The task that holds this claim at `now`. The task itself may have been purged.
    async fn claimed(&self, digest: [u8; 32], now: Timestamp)
    -> Result<Option<TaskId>, StoreError>;

    /// The tasks whose heads say that a turn is running, but for those of other live replicas.
    async fn unattended(&self) -> Result<Vec<(TaskId, Fence)>, StoreError>;

    /// The heads of the oldest tasks that wait for an operator: up to `limit`, and no more once
    /// their notes reach `budget` bytes.
    async fn awaiting_approval(&self, limit: usize, budget: usize)
    -> Result<Vec<Head>, StoreError>;

    /// Up to `limit` tasks that have waited, with no turn running, since before `cutoff`.
    async fn overdue(&self, cutoff: Cutoff, limit: usize) -> Result<Vec<TaskId>, StoreError>;

    /// Deletes a small batch of tasks that ended before `cutoff` and of claims and entries that
    /// expired before `now`. A task is kept while a webhook of its is due. Returns whether there may be more.
    async fn purge(&self, cutoff: Cutoff, now: Timestamp) -> Result<bool, StoreError>;

    /// [Places](Registration::place) a webhook on the task with this key, if it is still `owner`'s.
    async fn register(
        &self,
        task: u64,
        owner: Owner,
        registration: Registration,
        audit: Vec<u8>,
    ) -> Result<Webhook, CommitError>;

    /// Deletes a webhook, if it is there.
    async fn unregister(&self, serial: u64, audit: Vec<u8>) -> Result<(), StoreError>;

    /// A task's webhooks, by serial.
    async fn webhooks(&self, task: u64) -> Result<Vec<Webhook>, StoreError>;

    /// A webhook and its task's head, as of one moment, if it is due and this replica's to send.
    async fn webhook(&self, serial: u64) -> Result<Option<(Webhook, Head)>, StoreError>;

    /// [Advances](Webhook::advance) a webhook durably and returns it, on the same condition.
    async fn advance(&self, serial: u64, progress: Progress)
    -> Result<Option<Webhook>, StoreError>;

    /// Takes the due webhooks that no other live replica sends, and returns each with its task's
    /// owner, but for those with the serials in `sending`.
    async fn due_webhooks(&self, sending: &[u64]) -> Result<Vec<(Webhook, Owner)>, StoreError>;

    /// Stores all of `entries` or none, as [`Self::commit`] would. False if any is not the next
    /// version of its key.
    async fn post(&self, entries: Vec<Entry>, audit: Vec<u8>) -> Result<bool, StoreError>;

    /// The entry with this key.
    async fn entry(&self, key: &str) -> Result<Option<Entry>, StoreError>;

    /// A page of entries.
    async fn entries(&self, leaf: Leaf) -> Result<Vec<Entry>, StoreError>;

    /// Adds audit records that go with no change, durably. After an error they may yet be there.
    async fn record(&self, audit: Vec<u8>) -> Result<(), StoreError>;

    /// The last links before a place, newest first: at least one if there is any, and no more once
    /// they reach `budget` bytes.
    async fn links(
        &self,
        before: Place,
        budget: usize,
    ) -> Result<Vec<(Place, AuditLink)>, StoreError>;

    /// The time of the oldest link that has records.
    async fn oldest_link(&self) -> Result<Option<Timestamp>, StoreError>;

    /// Deletes a small batch of links from before `cutoff`. The last that goes from each chain leaves
    /// its checkpoint. Returns whether there may be more.
    async fn purge_links(&self, cutoff: Timestamp) -> Result<bool, StoreError>;

    /// What it holds, in figures. Tasks are not counted one by one.
    async fn census(&self) -> Result<Census, StoreError>;

    /// A page of any owners' tasks, in a time that does not grow with their number.
    async fn search(&self, search: Search) -> Result<Found, StoreError>;

    /// Up to `limit` webhooks whose last try failed, by falling serial from below `before`. Each
    /// comes with its task's head, less the notes.
    async fn failing_webhooks(
        &self,
        before: u64,
        limit: usize,
    ) -> Result<Vec<(Webhook, Head)>, StoreError>;

    /// The highest key in use, or zero.
    async fn last_key(&self) -> Result<u64, StoreError>;

    /// False from a failed commit until writing works again.
    fn is_healthy(&self) -> bool;

    /// The other replicas, if there can be any.
    fn cluster(&self) -> Option<&dyn Cluster> {
        None
    }

    /// Finishes the queued commits and lets go of the database. Later commits fail.
    async fn close(&self);
}

/// What is known about a task without reading its log.
#[derive(Clone, Debug, PartialEq)]
pub struct Head {
    /// The task.
    pub id: TaskId,
    /// The agent that it belongs to.
    pub agent: Arc<str>,
    /// The caller that it belongs to.
    pub owner: Owner,
    /// What that caller's credential must grant for it to see the task.
    pub scopes: Scopes,
    /// Its context.
    pub context: String,
    /// Whether the context was made for this task. Its id then has this task's key, so a store can
    /// find the task by context with no index entry.
    pub opens_context: bool,
    /// Its state.
    pub state: TaskState,
    /// When its status was set.
    pub time: Timestamp,
    /// The number of its last event. If the store has lost events of it, they count too.
    pub last: u64,
    /// Rises each time that the task is taken over from a writer that was lost, and with each
    /// commit that changes its notes and adds no event.
    pub epoch: u32,
    /// Whether a turn is running.
    pub running: bool,
    /// Whether it waits for an operator.
    pub awaits_approval: bool,
    /// What the engine remembers between turns and across a crash. Usually empty.
    pub notes: Vec<u8>,
}

impl Head {
    /// What a write that is built on this head expects to find.
    pub fn fence(&self) -> Fence {
        Fence { epoch: self.epoch, last: self.last }
    }
}

/// The events of one commit.
#[derive(Clone, Debug, PartialEq)]
pub struct Segment {
    /// The number of the first.
    pub first: u64,
    /// All of them, encoded.
    pub bytes: Arc<[u8]>,
}

/// A task, as stored.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    /// Its head.
    pub head: Head,
    /// Its log, in order.
    pub segments: Vec<Segment>,
}

/// One change to one task.
#[derive(Clone, Debug)]
pub struct Write {
    /// The head as it is to be.
    pub head: Head,
    /// What the stored head must still say, or `None` for a new task.
    pub fence: Option<Fence>,
    /// The new events, which end at `head.last`.
    pub segment: Option<Segment>,
    /// The replica that is to run the turn, if not this one. It finds the task unattended.
    pub runner: Option<u16>,
    /// A claim to take for this task.
    pub claim: Option<Claim>,
    /// The digest of a claim to give up, if this task still holds it.
    pub unclaim: Option<[u8; 32]>,
    /// Refuse the write if the owner has this many tasks waiting on the agent.
    pub max_waiting: Option<usize>,
    /// What to take from the quota of the task's owner, over all agents.
    pub charge: Option<Charge>,
    /// A webhook to add, whose first events are the new ones.
    pub webhook: Option<Box<Registration>>,
    /// The audit records of this change.
    pub audit: Vec<u8>,
}

impl Write {
    /// The webhooks to store with this write, where the task has `others` that are still its
    /// owner's. Each has just become due.
    pub fn wake(&self, mut others: Vec<Webhook>) -> Result<Vec<Webhook>, CommitError> {
        let (key, before) = (self.head.id.key, self.fence.map_or(0, |fence| fence.last));
        if let Some(registration) = &self.webhook {
            let placed = registration.place(key, before, &others)?;
            if placed.serial == registration.serial {
                others.retain(|other| other.id != placed.id);
                others.push(Webhook { state: WebhookState::Idle, ..placed });
            }
        }
        others.retain(|other| other.state == WebhookState::Idle && other.cursor < self.head.last);
        others.iter_mut().for_each(|woken| woken.state = WebhookState::Due);
        Ok(others)
    }
}

/// A change of the scopes that a task needs, and of nothing else.
#[derive(Clone, Debug)]
pub struct Rescope {
    /// The task's key.
    pub key: u64,
    /// The change is left out unless the task still needs just these.
    pub from: Scopes,
    /// What it is to need.
    pub to: Scopes,
}

/// The version of a head that a write was built on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fence {
    /// See [`Head::epoch`].
    pub epoch: u32,
    /// See [`Head::last`].
    pub last: u64,
}

/// The sole right to act on something, such as a message, for a time.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    /// Names the thing.
    pub digest: [u8; 32],
    /// When the right ends.
    pub expires: Timestamp,
}

/// A sum that counts against a day's quota.
#[derive(Clone, Copy, Debug)]
pub struct Charge {
    /// Days since 1970. What was spent on earlier ones may be forgotten.
    pub day: i64,
    /// The sum.
    pub amount: u64,
    /// Refuse the write if the day's sums would pass this.
    pub limit: u64,
}

/// Which tasks to list.
#[derive(Clone, Debug)]
pub struct Query {
    /// The agent.
    pub agent: Arc<str>,
    /// The owner.
    pub owner: Owner,
    /// Only tasks that need no other scopes than these.
    pub granted: Option<Scopes>,
    /// Only this context; with the key of the task that would have opened it, if it has one.
    pub context: Option<(String, Option<u64>)>,
    /// Only this state.
    pub state: Option<TaskState>,
    /// Only statuses set at this time or later.
    pub since: Option<Timestamp>,
    /// Only tasks that sort after the one with this status time and key.
    pub after: Option<(Timestamp, u64)>,
    /// At most this many tasks.
    pub limit: usize,
    /// No further task once their logs reach this many bytes.
    pub budget: usize,
}

/// The answer to a [`Query`].
#[derive(Debug, Default)]
pub struct Page {
    /// The tasks.
    pub tasks: Vec<Stored>,
    /// Whether others follow.
    pub more: bool,
    /// How many match, `after` aside.
    pub total: u64,
}

/// A moment in the past, which may differ for anonymous owners.
#[derive(Clone, Copy, Debug)]
pub struct Cutoff {
    /// For owners that are signed in or local.
    pub named: Timestamp,
    /// For anonymous owners.
    pub anonymous: Timestamp,
}

/// The database failed. The text is for the operator, not for callers.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

/// Why a write was not applied.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CommitError {
    /// This task already holds the claim.
    #[error("the claim is held by task {0}")]
    Claimed(TaskId),
    /// The head has changed or gone since the write was built.
    #[error("another writer has changed the task")]
    Fenced,
    /// See [`Write::max_waiting`].
    #[error("the owner has too many tasks waiting")]
    TooManyWaiting,
    /// See [`Charge::limit`].
    #[error("the owner is over its quota")]
    OverQuota,
    /// See [`Registration::limit`].
    #[error("the task has too many webhooks")]
    TooManyWebhooks,
    /// The database failed. The same write may succeed later.
    #[error(transparent)]
    Failed(#[from] StoreError),
}

impl From<StoreError> for duta_types::Error {
    fn from(error: StoreError) -> Self {
        tracing::debug!(%error, "the store failed");
        Self::new(duta_types::ErrorKind::Unavailable, "the task store is failing; try again later")
            .with_retry_after(std::time::Duration::from_secs(5))
    }
}
