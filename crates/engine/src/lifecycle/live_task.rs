//! A task's state in memory, where its writer and its readers meet. It lasts only while one of them
//! holds it.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};

use super::subscribe::READ_BYTES;
use crate::audit::AuditCause;
use crate::log::{LogEvent, LogEvents, SharedEvents};
use crate::store::{CommitError, Segment, StoreError, TaskWrite};
use crate::{Engine, Owner, Scopes};

/// How long a cancel waits for the write lock. A turn releases the lock within a commit or two,
/// unless the store is failing or the turn is protected.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);

/// The number of the last event of an erased task. It makes the readers ask the store, where they
/// find that the task is gone.
const ERASED_MARK: u64 = u64::MAX;

type LiveTaskMap = Arc<Mutex<HashMap<u64, Weak<LiveTask>>>>;

/// The live tasks of this process, by key.
#[derive(Default)]
pub(super) struct LiveTasks(LiveTaskMap);

pub(super) struct LiveTask {
    map: LiveTaskMap,
    key: u64,
    /// The [`TaskWriter`] holds its one permit.
    write_lock: Semaphore,
    feed: Mutex<CommitFeed>,
    feed_changed: Notify,
    /// A pending cancel: the owner that the task had when the cancel was authorised, and who asked
    /// for it.
    cancel: Mutex<Option<Box<(Owner, AuditCause)>>>,
    cancel_requested: Notify,
    /// Notified when a message comes for the task while a turn may be running.
    follow_up_arrived: Notify,
}

/// What has been committed since the task became live.
#[derive(Default)]
pub(super) struct CommitFeed {
    /// The number of the last event, or zero.
    pub(super) last: u64,
    /// The last commit, if this process made it, for readers that keep up. Other readers ask the
    /// store.
    pub(super) latest: Option<LatestCommit>,
    /// Whether that commit left the task anonymous.
    pub(super) anonymous: bool,
    /// The scopes that the task needed as of that commit.
    pub(super) scopes: Scopes,
    subscribers: usize,
}

/// Events that a reader has yet to pass on, with their numbers.
pub(super) type UnreadEvents =
    Box<dyn Iterator<Item = Result<(u64, LogEvent), StoreError>> + Send + Sync>;

/// A task's last commit, as it is kept for the readers that keep up.
pub(super) struct LatestCommit {
    segment: Segment,
    /// Its events, if the writer had copies or there are several readers. A copy costs far less than
    /// decoding.
    decoded: Option<SharedEvents>,
}

impl LatestCommit {
    fn new(segment: Segment, copies: Option<SharedEvents>, readers: usize) -> Self {
        let decode = || LogEvents::new(segment.clone(), 0).collect::<Result<_, _>>().ok();
        Self { decoded: copies.or_else(|| (readers > 1).then(decode).flatten()), segment }
    }

    /// The bytes of its events.
    pub(super) fn size(&self) -> usize {
        self.segment.bytes.len()
    }

    /// The commit's events after the one numbered `position`, or `None` if an earlier commit lies
    /// between.
    pub(super) fn after(&self, position: u64) -> Option<UnreadEvents> {
        let seen = (position + 1).checked_sub(self.segment.first)? as usize;
        Some(match self.decoded.clone() {
            Some(all) => Box::new((seen..all.len()).map(move |at| Ok(all[at].clone()))),
            None => Box::new(LogEvents::new(self.segment.clone(), position)),
        })
    }
}

/// The sole right, in this process, to write to a task. Among replicas, the fence decides.
pub(super) struct TaskWriter(Arc<LiveTask>);

/// A reader's subscription to a task's commits.
pub(super) struct FeedSubscriber(Arc<LiveTask>);

impl LiveTasks {
    pub(super) fn get(&self, key: u64) -> Arc<LiveTask> {
        let mut map = self.0.lock();
        let slot = map.entry(key).or_default();
        slot.upgrade().unwrap_or_else(|| {
            let live = Arc::new(LiveTask {
                map: Arc::clone(&self.0),
                key,
                write_lock: Semaphore::new(1),
                feed: Mutex::default(),
                feed_changed: Notify::new(),
                cancel: Mutex::default(),
                cancel_requested: Notify::new(),
                follow_up_arrived: Notify::new(),
            });
            *slot = Arc::downgrade(&live);
            live
        })
    }

    pub(super) fn find(&self, key: u64) -> Option<Arc<LiveTask>> {
        self.0.lock().get(&key).and_then(Weak::upgrade)
    }

    /// The keys of the tasks that have a reader here, and no writer.
    pub(super) fn watched_without_writer(&self) -> Vec<u64> {
        // The tasks are collected first, since dropping one takes the map's lock.
        let live_tasks: Vec<_> = self.0.lock().values().filter_map(Weak::upgrade).collect();
        let is_remote = |live: &&Arc<LiveTask>| {
            live.feed.lock().subscribers > 0 && live.write_lock.available_permits() > 0
        };
        live_tasks.iter().filter(is_remote).map(|live| live.key).collect()
    }

    pub(super) fn len(&self) -> usize {
        self.0.lock().len()
    }
}

impl LiveTask {
    pub(super) async fn writer(self: Arc<Self>) -> TaskWriter {
        self.write_lock.acquire().await.expect("it is never closed").forget();
        TaskWriter(self)
    }

    pub(super) fn try_writer(self: Arc<Self>) -> Option<TaskWriter> {
        self.write_lock.try_acquire().ok()?.forget();
        Some(TaskWriter(self))
    }

    /// Stops the turn that runs or is about to run here, if the task is still `owner`'s, and waits
    /// a while for the write lock.
    pub(super) async fn writer_after_cancel(
        self: Arc<Self>,
        owner: Owner,
        cause: AuditCause,
    ) -> Option<TaskWriter> {
        *self.cancel.lock() = Some(Box::new((owner, cause)));
        self.cancel_requested.notify_waiters();
        let writer = tokio::time::timeout(CANCEL_TIMEOUT, Arc::clone(&self).writer()).await;
        // The cancel may yet be refused, and must not stop a later turn.
        *self.cancel.lock() = None;
        writer.ok()
    }

    pub(super) fn follow(self: Arc<Self>) -> FeedSubscriber {
        self.feed.lock().subscribers += 1;
        FeedSubscriber(self)
    }

    /// Notes that the store has events up to `last`, which this process did not write.
    pub(super) fn note_remote_commit(&self, last: u64) {
        let mut feed = self.feed.lock();
        if last > feed.last {
            (feed.last, feed.latest) = (last, None);
            drop(feed);
            self.feed_changed.notify_waiters();
        }
    }

    pub(super) fn note_erasure(&self) {
        self.note_remote_commit(ERASED_MARK);
    }

    /// Resolves once the task is known to be gone from the store.
    pub(super) async fn erased(&self) {
        self.wait_for(|feed| (feed.last == ERASED_MARK).then_some(())).await;
    }

    async fn wait_for<T>(&self, find: impl Fn(&CommitFeed) -> Option<T>) -> T {
        loop {
            let feed_changed = self.feed_changed.notified();
            if let Some(found) = find(&self.feed.lock()) {
                return found;
            }
            feed_changed.await;
        }
    }

    pub(super) fn notify_follow_up(&self) {
        self.follow_up_arrived.notify_waiters();
    }

    /// Resolves at the first follow-up that arrives while `is_wanted` is true.
    pub(super) async fn follow_up_while(&self, is_wanted: impl Fn() -> bool) {
        loop {
            self.follow_up_arrived.notified().await;
            if is_wanted() {
                return;
            }
        }
    }

    /// Who has asked to cancel the task, provided that it was `owner`'s then.
    pub(super) fn canceler(&self, owner: &Owner) -> Option<AuditCause> {
        let request = self.cancel.lock();
        let (its_owner, cause) = request.as_deref()?;
        (its_owner == owner).then(|| cause.clone())
    }

    /// Resolves once somebody has asked to cancel the task while it was `owner`'s.
    pub(super) async fn canceled(&self, owner: &Owner) -> AuditCause {
        loop {
            let requested = self.cancel_requested.notified();
            if let Some(cause) = self.canceler(owner) {
                return cause;
            }
            requested.await;
        }
    }
}

impl Drop for LiveTask {
    fn drop(&mut self) {
        let mut map = self.map.lock();
        // The slot may already hold a newer `LiveTask` for the same key.
        if map.get(&self.key).is_some_and(|slot| slot.strong_count() == 0) {
            map.remove(&self.key);
        }
        if map.capacity() > 4096 && map.len() < map.capacity() / 8 {
            map.shrink_to_fit();
        }
    }
}

impl TaskWriter {
    pub(super) fn live_task(&self) -> &Arc<LiveTask> {
        &self.0
    }

    /// Commits `write`, and only then tells the readers and the webhooks.
    pub(super) async fn commit(
        &self,
        engine: &Engine,
        write: Box<TaskWrite>,
        copies: Option<SharedEvents>,
    ) -> Result<(), CommitError> {
        let (last, segment) = (write.head.last, write.segment.clone());
        let (owner, scopes) = (write.head.owner.clone(), write.head.scopes.clone());
        let (start, end) = (Instant::now(), (!write.head.running).then_some(write.head.state));
        let growth = super::disk::growth(&write);
        for webhook in engine.0.store.commit(write).await? {
            engine.start_sender(&webhook, &owner);
        }
        engine.count_stored(&owner, growth);
        engine.0.metrics.committed(start.elapsed(), end);
        let readers = self.0.feed.lock().subscribers;
        // Once the turn is over, nothing counts a large commit against the budget of memory.
        let is_kept = |it: &Segment| readers > 0 && (end.is_none() || it.bytes.len() <= READ_BYTES);
        let latest =
            segment.filter(is_kept).map(|segment| LatestCommit::new(segment, copies, readers));
        let mut feed = self.0.feed.lock();
        // A reader that is not yet counted will look at the feed before it waits.
        let has_subscribers = feed.subscribers > 0;
        if last >= feed.last {
            (feed.last, feed.latest, feed.anonymous) = (last, latest, owner.is_anonymous());
            feed.scopes = scopes;
        }
        drop(feed);
        if has_subscribers {
            self.0.feed_changed.notify_waiters();
        }
        Ok(())
    }
}

impl Drop for TaskWriter {
    fn drop(&mut self) {
        self.0.write_lock.add_permits(1);
    }
}

impl FeedSubscriber {
    /// Waits until `find` finds something in the feed.
    pub(super) async fn wait_for<T>(&self, find: impl Fn(&CommitFeed) -> Option<T>) -> T {
        self.0.wait_for(find).await
    }
}

impl Drop for FeedSubscriber {
    fn drop(&mut self) {
        self.0.feed.lock().subscribers -= 1;
    }
}
