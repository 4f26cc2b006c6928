//! Where a task's writer and its readers meet. A cell lasts only while one of them holds it.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};

use super::latest::Latest;
use crate::audit::Cause;
use crate::store::{CommitError, TaskWrite};
use crate::{Engine, Owner, Scopes};

/// A turn lets go of its task within a commit or two, unless the store is failing or it is protected.
const CANCEL_PATIENCE: Duration = Duration::from_secs(10);

/// Stands for the last event of a task that is gone. Its readers then look, and find that.
const GONE: u64 = u64::MAX;

type Map = Arc<Mutex<HashMap<u64, Weak<Cell>>>>;

/// The cells in use, by task key.
#[derive(Default)]
pub(super) struct Cells(Map);

pub(super) struct Cell {
    map: Map,
    key: u64,
    /// Its one permit is the [`Writer`]'s.
    pen: Semaphore,
    feed: Mutex<Feed>,
    fed: Notify,
    /// The owner that the task had when somebody was allowed to cancel it, and who that was.
    cancel: Mutex<Option<Box<(Owner, Cause)>>>,
    cancel_requested: Notify,
    /// A message has come for the task while a turn was running.
    knock: Notify,
}

/// What has been committed since the cell was made.
#[derive(Default)]
pub(super) struct Feed {
    /// The number of the last event, or zero.
    pub(super) last: u64,
    /// The last commit, if it was made here, for readers that keep up. The others go to the store.
    pub(super) latest: Option<Latest>,
    /// Whether that commit left the task anonymous.
    pub(super) anonymous: bool,
    /// The scopes that the task needed as of that commit.
    pub(super) scopes: Scopes,
    followers: usize,
}

/// The sole right, in this process, to write to a task. Among replicas, the fence decides.
pub(super) struct Writer(Arc<Cell>);

/// A reader's hold on a task's commits.
pub(super) struct Follower(Arc<Cell>);

impl Cells {
    pub(super) fn get(&self, key: u64) -> Arc<Cell> {
        let mut map = self.0.lock();
        let slot = map.entry(key).or_default();
        slot.upgrade().unwrap_or_else(|| {
            let cell = Arc::new(Cell {
                map: Arc::clone(&self.0),
                key,
                pen: Semaphore::new(1),
                feed: Mutex::default(),
                fed: Notify::new(),
                cancel: Mutex::default(),
                cancel_requested: Notify::new(),
                knock: Notify::new(),
            });
            *slot = Arc::downgrade(&cell);
            cell
        })
    }

    pub(super) fn find(&self, key: u64) -> Option<Arc<Cell>> {
        self.0.lock().get(&key).and_then(Weak::upgrade)
    }

    /// The keys of the tasks that have a reader here, and no writer.
    pub(super) fn watched_from_afar(&self) -> Vec<u64> {
        // Gathered first, since a cell that is dropped takes the map's lock.
        let cells: Vec<_> = self.0.lock().values().filter_map(Weak::upgrade).collect();
        let is_afar =
            |cell: &&Arc<Cell>| cell.feed.lock().followers > 0 && cell.pen.available_permits() > 0;
        cells.iter().filter(is_afar).map(|cell| cell.key).collect()
    }

    pub(super) fn len(&self) -> usize {
        self.0.lock().len()
    }
}

impl Cell {
    pub(super) async fn writer(self: Arc<Self>) -> Writer {
        self.pen.acquire().await.expect("it is never closed").forget();
        Writer(self)
    }

    pub(super) fn try_writer(self: Arc<Self>) -> Option<Writer> {
        self.pen.try_acquire().ok()?.forget();
        Some(Writer(self))
    }

    /// Stops the turn that runs here, or is about to, if the task is `owner`'s, and waits a while
    /// for it to let go.
    pub(super) async fn writer_after_cancel(
        self: Arc<Self>,
        owner: Owner,
        cause: Cause,
    ) -> Option<Writer> {
        *self.cancel.lock() = Some(Box::new((owner, cause)));
        self.cancel_requested.notify_waiters();
        let writer = tokio::time::timeout(CANCEL_PATIENCE, Arc::clone(&self).writer()).await;
        // The cancel may yet be refused, and must not stop a later turn.
        *self.cancel.lock() = None;
        writer.ok()
    }

    pub(super) fn follow(self: Arc<Self>) -> Follower {
        self.feed.lock().followers += 1;
        Follower(self)
    }

    /// Notes that the store has events up to `last`.
    pub(super) fn hear(&self, last: u64) {
        let mut feed = self.feed.lock();
        if last > feed.last {
            (feed.last, feed.latest) = (last, None);
            drop(feed);
            self.fed.notify_waiters();
        }
    }

    pub(super) fn hear_of_erasure(&self) {
        self.hear(GONE);
    }

    /// Resolves once the task is known to be gone from the store.
    pub(super) async fn erased(&self) {
        loop {
            let fed = self.fed.notified();
            if self.feed.lock().last == GONE {
                return;
            }
            fed.await;
        }
    }

    pub(super) fn knock(&self) {
        self.knock.notify_waiters();
    }

    /// Resolves at the first knock that comes when `answers` holds.
    pub(super) async fn knocked_while(&self, answers: impl Fn() -> bool) {
        loop {
            self.knock.notified().await;
            if answers() {
                return;
            }
        }
    }

    /// Who has asked to cancel the task as `owner`'s.
    pub(super) fn canceler(&self, owner: &Owner) -> Option<Cause> {
        self.cancel.lock().as_ref().filter(|asked| asked.0 == *owner).map(|asked| asked.1.clone())
    }

    /// Resolves once somebody has.
    pub(super) async fn canceled(&self, owner: &Owner) -> Cause {
        loop {
            let requested = self.cancel_requested.notified();
            if let Some(cause) = self.canceler(owner) {
                return cause;
            }
            requested.await;
        }
    }
}

impl Drop for Cell {
    fn drop(&mut self) {
        let mut map = self.map.lock();
        // The slot may already hold this task's next cell.
        if map.get(&self.key).is_some_and(|slot| slot.strong_count() == 0) {
            map.remove(&self.key);
        }
        if map.capacity() > 4096 && map.len() < map.capacity() / 8 {
            map.shrink_to_fit();
        }
    }
}

impl Writer {
    pub(super) fn cell(&self) -> &Arc<Cell> {
        &self.0
    }

    /// Commits `write`, and only then tells the readers and the webhooks.
    pub(super) async fn commit(
        &self,
        engine: &Engine,
        write: Box<TaskWrite>,
    ) -> Result<(), CommitError> {
        let (last, segment) = (write.head.last, write.segment.clone());
        let (owner, scopes) = (write.head.owner.clone(), write.head.scopes.clone());
        let (start, end) = (Instant::now(), (!write.head.running).then_some(write.head.state));
        for webhook in engine.0.store.commit(write).await? {
            engine.start_sender(&webhook, &owner);
        }
        engine.0.meters.committed(start.elapsed(), end);
        let readers = self.0.feed.lock().followers;
        let latest = segment.filter(|_| readers > 0).map(|segment| Latest::new(segment, readers));
        let mut feed = self.0.feed.lock();
        // A reader that is not yet counted will look at the feed before it waits.
        let is_followed = feed.followers > 0;
        if last >= feed.last {
            (feed.last, feed.latest, feed.anonymous) = (last, latest, owner.is_anonymous());
            feed.scopes = scopes;
        }
        drop(feed);
        if is_followed {
            self.0.fed.notify_waiters();
        }
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.0.pen.add_permits(1);
    }
}

impl Follower {
    /// Waits until `find` finds something in the feed.
    pub(super) async fn wait_for<T>(&self, find: impl Fn(&Feed) -> Option<T>) -> T {
        loop {
            let fed = self.0.fed.notified();
            if let Some(found) = find(&self.0.feed.lock()) {
                return found;
            }
            fed.await;
        }
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.0.feed.lock().followers -= 1;
    }
}
