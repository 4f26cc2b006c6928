//! The bounds on what callers have stored, and the floor of free space.
//!
//! The store has the exact tallies. A new turn is checked against a copy in memory, which is read
//! again twice a second, and to which this process adds its own commits in between.

use std::sync::Arc;
use std::time::Duration;

use duta_types::{Error, ErrorKind};
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Engine;
use crate::store::{DiskSpace, StoreError, TaskWrite};
use crate::{Caller, HumanDuration, HumanSize, Owner, TaskLimits};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// The pause between two rounds of a job, however often it is woken.
const MIN_INTERVAL: Duration = Duration::from_millis(20);
/// How far anonymous callers may pass their bound while room is being made for them.
const EVICTION_SLACK: u64 = 32 << 20;
/// An owner with less than this fraction of its bound is forgotten between its writes. So the memory
/// and the readings do not grow with the number of callers.
const REMEMBERED_DIVISOR: u64 = 8;
/// Room comes back with a purge, which runs at least this often.
const RETRY_AFTER: Duration = Duration::from_secs(60);
const ANONYMOUS_RETRY_AFTER: Duration = Duration::from_secs(5);

/// What is known of the room on the disk.
#[derive(Default)]
pub(super) struct DiskUsage {
    view: Mutex<UsageView>,
    /// Has the tallies read again without waiting for the next poll.
    pub(super) outdated: Arc<Notify>,
    /// Notified when anonymous callers are over their bound.
    pub(super) anonymous_excess: Arc<Notify>,
}

#[derive(Default)]
struct UsageView {
    named: Estimate,
    anonymous: Estimate,
    /// The owners that have written since the last reading, or have stored much.
    owners: HashMap<Owner, Estimate>,
    /// Whether the owners that had stored much by the start have been read.
    has_large_owners: bool,
    disk: Option<DiskSpace>,
    /// Whether the free space was below the floor at the last reading.
    was_below_floor: bool,
    /// Whether the last eviction ended with anonymous callers still over their bound.
    is_eviction_stuck: bool,
}

/// A tally as it was last read, and what this process has added since that reading began.
#[derive(Clone, Copy, Default)]
struct Estimate {
    read: u64,
    added: u64,
}

/// What the store holds, and how its upkeep fares.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StorageMetrics {
    /// The bytes of all callers' tasks.
    pub stored_bytes: u64,
    /// The part of those that anonymous callers have.
    pub anonymous_bytes: u64,
    /// The bytes that the store could still use. It is `None` on PostgreSQL and in memory.
    pub free_bytes: Option<u64>,
    /// How often a job of the upkeep has failed since the start.
    pub upkeep_failures: u64,
}

impl Engine {
    /// Refuses a new turn or webhook of `owner`'s if there is no room on the disk for it.
    pub(crate) fn check_disk(&self, owner: &Owner) -> Result<(), Error> {
        let (view, limits) = (self.0.disk.view.lock(), &self.limits());
        let stored = view.owners.get(owner).map_or(0, Estimate::bytes);
        let slack = if view.is_eviction_stuck { 0 } else { EVICTION_SLACK };
        let refusal = if view.is_below_floor(limits) {
            below_floor()
        } else if let Some(limit) = view.max_stored(limits).filter(|limit| stored >= *limit) {
            over_bound(limit, self.retention(&Caller::without_scopes(owner.clone())))
        } else if owner.is_anonymous()
            && view.anonymous.bytes().saturating_sub(slack) > limits.max_anonymous_stored as u64
        {
            anonymous_over_bound(limits.max_anonymous_stored)
        } else {
            return Ok(());
        };
        self.0.disk.outdated.notify_one();
        Err(refusal)
    }

    /// Counts a commit that has added `bytes` to a task of `owner`'s.
    pub(super) fn count_stored(&self, owner: &Owner, bytes: u64) {
        let (disk, limits) = (&self.0.disk, &self.limits());
        let view = &mut *disk.view.lock();
        if let Some(limit) = view.max_stored(limits) {
            let estimate = view.owners.entry(owner.clone()).or_default();
            estimate.added += bytes;
            // Other replicas may have stored more for this owner.
            if estimate.added > limit / REMEMBERED_DIVISOR {
                disk.outdated.notify_one();
            }
        }
        if !owner.is_anonymous() {
            view.named.added += bytes;
            return;
        }
        view.anonymous.added += bytes;
        if view.anonymous.bytes() > limits.max_anonymous_stored as u64 {
            disk.anonymous_excess.notify_one();
        }
    }

    /// What the store holds, as of the last half second, and how its upkeep fares.
    pub fn storage_metrics(&self) -> StorageMetrics {
        let view = self.0.disk.view.lock();
        StorageMetrics {
            stored_bytes: view.named.bytes() + view.anonymous.bytes(),
            anonymous_bytes: view.anonymous.bytes(),
            free_bytes: view.free(),
            upkeep_failures: self.0.upkeep.count(),
        }
    }

    pub(super) fn set_eviction_stuck(&self, is_stuck: bool) {
        self.0.disk.view.lock().is_eviction_stuck = is_stuck;
    }

    /// Reads the tallies once, so that the bounds hold from the first call, and then keeps them fresh.
    pub(super) async fn start_measuring_disk(&self) {
        let measure = async |engine: Self| {
            let measured = engine.measure_disk().await;
            engine.0.upkeep.report("measuring what is stored", measured);
        };
        measure(self.clone()).await;
        self.run_when_woken(&self.0.disk.outdated, measure);
        self.start_evicting();
    }

    /// Runs `job` whenever `wake` is notified, and otherwise at each poll.
    pub(super) fn run_when_woken<F>(
        &self,
        wake: &Arc<Notify>,
        job: impl Fn(Self) -> F + Send + 'static,
    ) where
        F: Future<Output = ()> + Send,
    {
        let wake = Arc::clone(wake);
        self.run_periodically(self.0.draining.clone(), move |engine| {
            // The job takes the engine with it, so that the wait does not keep the engine alive.
            let (round, wake) = (job(engine), Arc::clone(&wake));
            async move {
                round.await;
                tokio::time::sleep(MIN_INTERVAL).await;
                let _ = tokio::time::timeout(POLL_INTERVAL, wake.notified()).await;
                Duration::ZERO
            }
        });
    }

    async fn measure_disk(&self) -> Result<(), StoreError> {
        let (view, store, limits) = (&self.0.disk.view, &self.0.store, &self.limits());
        let (named, anonymous, asked) = {
            let view = view.lock();
            (view.named, view.anonymous, view.owners.clone())
        };
        let usage = store.usage(asked.keys().cloned().collect()).await?;
        let stored = HashMap::from_iter(usage.owners);
        let unread_from = {
            let view = &mut *view.lock();
            view.named.update(usage.named, named);
            view.anonymous.update(usage.anonymous, anonymous);
            view.disk = usage.disk;
            let is_below = view.is_below_floor(limits);
            let was_below = std::mem::replace(&mut view.was_below_floor, is_below);
            log_floor(was_below, is_below, view.floor(limits));
            let much = view.max_stored(limits).map(|limit| limit / REMEMBERED_DIVISOR);
            view.owners.retain(|owner, estimate| {
                let Some(before) = asked.get(owner) else { return true };
                estimate.update(stored.get(owner).copied().unwrap_or(0), *before);
                estimate.added > 0 || much.is_some_and(|much| estimate.read > much)
            });
            much.filter(|_| !view.has_large_owners)
        };
        if let Some(much) = unread_from {
            let large = store.owners_above(much).await?;
            let view = &mut *view.lock();
            for (owner, bytes) in large {
                view.owners.entry(owner).or_default().read = bytes;
            }
            view.has_large_owners = true;
        }
        Ok(())
    }

    /// Whether anonymous callers seem to be over their bound.
    pub(super) fn has_anonymous_excess(&self) -> bool {
        self.0.disk.view.lock().anonymous.bytes() > self.limits().max_anonymous_stored as u64
    }
}

/// About how many bytes `write` adds to its task. Later notes and webhooks show at the next reading.
pub(super) fn growth(write: &TaskWrite) -> u64 {
    (write.log_size() + if write.fence.is_none() { write.head.size() } else { 0 }) as u64
}

impl UsageView {
    fn max_stored(&self, limits: &TaskLimits) -> Option<u64> {
        let half_of_disk = || self.disk.map(|disk| (disk.capacity / 2) >> 20 << 20);
        limits.max_stored.map(|limit| limit as u64).or_else(half_of_disk)
    }

    fn free(&self) -> Option<u64> {
        self.disk.map(|disk| disk.free.saturating_sub(self.named.added + self.anonymous.added))
    }

    /// A disk that is smaller than the default floor could never be used, so it keeps a quarter free.
    fn floor(&self, limits: &TaskLimits) -> usize {
        let is_default = limits.min_free_space == TaskLimits::default().min_free_space;
        let small =
            self.disk.filter(|disk| is_default && disk.capacity <= limits.min_free_space as u64);
        small.map_or(limits.min_free_space, |disk| disk.capacity as usize / 4)
    }

    fn is_below_floor(&self, limits: &TaskLimits) -> bool {
        self.free().is_some_and(|free| free < self.floor(limits) as u64)
    }
}

impl Estimate {
    fn bytes(&self) -> u64 {
        self.read + self.added
    }

    /// Takes in a reading that began when the estimate was `before`. A commit that was made during
    /// the reading may count twice until the next one.
    fn update(&mut self, read: u64, before: Self) {
        *self = Self { read, added: self.added.saturating_sub(before.added) };
    }
}

fn log_floor(was_below: bool, is_below: bool, floor: usize) {
    match (was_below, is_below) {
        (false, true) => tracing::warn!(
            "the store's disk has less than {} free (limits.min_free_space), so new messages are \
             refused; free some space, or shorten limits.retention",
            HumanSize(floor)
        ),
        (true, false) => tracing::info!("the store's disk has room again"),
        _ => {}
    }
}

fn below_floor() -> Error {
    let message = "the server's disk is nearly full (limits.min_free_space); try again later, once \
                   its operator has freed some space or shortened limits.retention";
    Error::new(ErrorKind::Unavailable, message).with_retry_after(RETRY_AFTER)
}

fn over_bound(limit: u64, retention: Duration) -> Error {
    let message = format!(
        "a caller may have at most {} of tasks stored (limits.max_stored); wait until your finished \
         tasks are deleted, {} after they end, or ask the operator to raise the limit or to erase them",
        HumanSize(usize::try_from(limit).unwrap_or(usize::MAX)),
        HumanDuration(retention)
    );
    Error::new(ErrorKind::LimitExceeded, message).with_retry_after(RETRY_AFTER)
}

fn anonymous_over_bound(limit: usize) -> Error {
    let message = format!(
        "anonymous callers together may have at most {} of tasks stored \
         (limits.max_anonymous_stored); sign in, try again shortly, or ask the operator to raise the limit",
        HumanSize(limit)
    );
    Error::new(ErrorKind::LimitExceeded, message).with_retry_after(ANONYMOUS_RETRY_AFTER)
}
