//! The embedded store: one writer thread that commits in groups, and a few readers beside it.

mod amend;
mod batch;
mod checkpoint;
mod claims;
mod copy;
mod entries;
mod erase;
mod examine;
mod expiry;
mod last_commit;
mod links;
mod list;
mod open;
mod orphans;
mod presence;
mod prune;
mod read;
mod salvage;
mod scan;
mod scopes;
mod start;
mod survey;
mod webhooks;
mod writer;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use async_trait::async_trait;
use duta_engine::store::{
    Census, Claim, CommitError, Cutoff, Entry, Fence, Found, Head, Leaf, Page, Place, Progress,
    Query, Registration, Rescope, Search, Segment, StoreError, Stored, Webhook, Write,
};
use duta_engine::{Owner, Scopes, Store, TaskId};
use duta_trust::audit::Link;
use duta_trust::{KeyFile, Keys};
use duta_types::Timestamp;
use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::Semaphore;

pub(crate) use amend::{amend, erase_name};
pub(crate) use copy::{Draft, Snapshot, restore};
pub(crate) use erase::{erase, scrub};
pub use open::awaits_migration;
pub(crate) use open::{retire, was_migrated};
pub use salvage::Salvage;
pub(crate) use salvage::salvage;
pub(crate) use start::accept_loss;

use crate::OpenError;
use crate::change::{Change, Outcome, closed, unrefused, was_taken};
use batch::Step;
use claims::Unfiled;
use writer::Writer;

const READERS: u32 = 4;

/// Tasks in a SQLite file.
pub struct Sqlite {
    // Before the writer, so that they close first and the writer can fold its log into the file.
    readers: Arc<Readers>,
    writer: Writer,
    keys: Arc<KeyFile>,
    unfiled: Arc<Unfiled>,
    /// The owner at which the next batch of a purge starts to look.
    purged_upto: AtomicI64,
}

struct Readers {
    path: PathBuf,
    idle: Mutex<Vec<Connection>>,
    slots: Arc<Semaphore>,
}

impl Sqlite {
    /// Opens the store and the keys in `directory`, making them at a first start. A store that is
    /// gone, cut short or behind its last commit is refused. This blocks.
    pub fn open(directory: &Path) -> Result<Self, OpenError> {
        let opened = start::start(directory)?;
        let readers = Readers {
            path: opened.path.clone(),
            idle: Mutex::default(),
            slots: Arc::new(Semaphore::new(READERS as usize)),
        };
        let keys = Arc::new(KeyFile::open(directory)?);
        let unfiled = Arc::clone(&opened.unfiled);
        let writer = Writer::start(opened, Arc::clone(&keys))
            .map_err(|error| OpenError::Directory { path: directory.to_owned(), error })?;
        Ok(Self { readers: readers.into(), writer, keys, unfiled, purged_upto: AtomicI64::new(0) })
    }

    /// The keys that this server signs with.
    pub fn keys(&self) -> Arc<dyn Keys> {
        self.keys.clone()
    }

    async fn submit(&self, change: Change) -> Outcome {
        self.writer.submit(Step::Change(change)).await
    }

    /// Runs `query` on a blocking thread, against the database as it is at one moment.
    async fn query<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let readers = Arc::clone(&self.readers);
        let slot = Arc::clone(&readers.slots).acquire_owned().await.map_err(|_| closed())?;
        let answer = tokio::task::spawn_blocking(move || {
            let _slot = slot;
            let idle = readers.idle.lock().pop();
            let mut connection = idle.map_or_else(|| open::open_reader(&readers.path), Ok)?;
            let answer = connection.transaction().and_then(|snapshot| query(&snapshot))?;
            readers.idle.lock().push(connection);
            Ok(answer)
        });
        answer.await.map_err(|_| closed())?.map_err(|error: rusqlite::Error| {
            let reason = error.to_string();
            tracing::error!("{}", examine::explain(&self.readers.path, error));
            StoreError(reason)
        })
    }
}

#[async_trait]
impl Store for Sqlite {
    async fn commit(&self, write: Box<Write>) -> Result<Vec<Webhook>, CommitError> {
        self.submit(Change::Write(write)).await
    }

    async fn load(&self, id: TaskId) -> Result<Option<Stored>, StoreError> {
        self.query(move |db| read::task(db, id)).await
    }

    async fn head(&self, key: u64) -> Result<Option<Head>, StoreError> {
        self.query(move |db| Ok(read::row(db, key)?.map(|stored| stored.head))).await
    }

    async fn read(&self, key: u64, after: u64, budget: usize) -> Result<Vec<Segment>, StoreError> {
        self.query(move |db| read::segments(db, key, after, budget)).await
    }

    async fn list(&self, query: Query) -> Result<Page, StoreError> {
        self.query(move |db| list::page(db, &query)).await
    }

    async fn context_scopes(
        &self,
        agent: Arc<str>,
        owner: Owner,
        context: String,
        opener: Option<u64>,
    ) -> Result<Vec<Scopes>, StoreError> {
        self.query(move |db| scopes::in_context(db, &agent, &owner, &context, opener)).await
    }

    async fn unscoped(
        &self,
        before: u64,
        limit: usize,
        budget: usize,
    ) -> Result<Vec<Stored>, StoreError> {
        self.query(move |db| scopes::unscoped(db, before, limit, budget)).await
    }

    async fn rescope(&self, changes: Vec<Rescope>) -> Result<(), StoreError> {
        unrefused(self.writer.submit(Step::Rescope(changes)).await).map(drop)
    }

    async fn claim(&self, claim: Claim) -> Result<bool, StoreError> {
        was_taken(self.submit(Change::Claim(claim)).await)
    }

    async fn claimed(
        &self,
        digest: [u8; 32],
        now: Timestamp,
    ) -> Result<Option<TaskId>, StoreError> {
        let unfiled = Arc::clone(&self.unfiled);
        self.query(move |db| unfiled.claimant(db, &digest, now)).await
    }

    async fn unattended(&self) -> Result<Vec<(TaskId, Fence)>, StoreError> {
        self.query(read::running).await
    }

    async fn awaiting_approval(
        &self,
        limit: usize,
        budget: usize,
    ) -> Result<Vec<Head>, StoreError> {
        self.query(move |db| read::frozen(db, limit, budget)).await
    }

    async fn overdue(&self, cutoff: Cutoff, limit: usize) -> Result<Vec<TaskId>, StoreError> {
        self.query(move |db| expiry::overdue(db, cutoff, limit)).await
    }

    async fn purge(&self, cutoff: Cutoff, now: Timestamp) -> Result<bool, StoreError> {
        // A reader does the looking, so that the writer is held up only for the deleting.
        let from = self.purged_upto.swap(0, Ordering::Relaxed);
        let load = self.writer.load();
        let purge = self.query(move |db| expiry::expired(db, from, cutoff, now, load)).await?;
        let resume_at = purge.resume_at;
        if !purge.is_empty() {
            unrefused(self.writer.submit(Step::Purge(purge.into())).await)?;
        }
        self.purged_upto.store(resume_at.unwrap_or(0), Ordering::Relaxed);
        Ok(resume_at.is_some())
    }

    async fn register(
        &self,
        task: u64,
        owner: Owner,
        registration: Registration,
        audit: Vec<u8>,
    ) -> Result<Webhook, CommitError> {
        let mut placed =
            self.submit(Change::Register(task, owner, registration.into(), audit)).await?;
        placed.pop().ok_or(CommitError::Fenced)
    }

    async fn unregister(&self, serial: u64, audit: Vec<u8>) -> Result<(), StoreError> {
        unrefused(self.submit(Change::Unregister(serial, audit)).await).map(drop)
    }

    async fn webhooks(&self, task: u64) -> Result<Vec<Webhook>, StoreError> {
        self.query(move |db| webhooks::of_task(db, task)).await
    }

    async fn webhook(&self, serial: u64) -> Result<Option<(Webhook, Head)>, StoreError> {
        self.query(move |db| webhooks::with_head(db, serial)).await
    }

    async fn advance(
        &self,
        serial: u64,
        progress: Progress,
    ) -> Result<Option<Webhook>, StoreError> {
        Ok(unrefused(self.submit(Change::Advance(serial, progress)).await)?.pop())
    }

    async fn due_webhooks(&self, sending: &[u64]) -> Result<Vec<(Webhook, Owner)>, StoreError> {
        let mut due = self.query(webhooks::due).await?;
        due.retain(|(webhook, _)| !sending.contains(&webhook.serial));
        Ok(due)
    }

    async fn post(&self, entries: Vec<Entry>, audit: Vec<u8>) -> Result<bool, StoreError> {
        was_taken(self.submit(Change::Post(entries, audit)).await)
    }

    async fn entry(&self, key: &str) -> Result<Option<Entry>, StoreError> {
        let key = key.to_owned();
        self.query(move |db| entries::one(db, &key)).await
    }

    async fn entries(&self, leaf: Leaf) -> Result<Vec<Entry>, StoreError> {
        self.query(move |db| entries::page(db, &leaf)).await
    }

    async fn record(&self, audit: Vec<u8>) -> Result<(), StoreError> {
        unrefused(self.submit(Change::Record(audit)).await).map(drop)
    }

    async fn links(&self, before: Place, budget: usize) -> Result<Vec<(Place, Link)>, StoreError> {
        self.query(move |db| links::newest(db, before, budget)).await
    }

    async fn oldest_link(&self) -> Result<Option<Timestamp>, StoreError> {
        self.query(links::oldest).await
    }

    async fn purge_links(&self, cutoff: Timestamp) -> Result<bool, StoreError> {
        unrefused(self.writer.submit(Step::PurgeLinks(Place::at(cutoff))).await)?;
        Ok(self.oldest_link().await?.is_some_and(|oldest| oldest < cutoff))
    }

    async fn census(&self) -> Result<Census, StoreError> {
        self.query(survey::census).await
    }

    async fn search(&self, search: Search) -> Result<Found, StoreError> {
        self.query(move |db| survey::search(db, &search)).await
    }

    async fn failing_webhooks(
        &self,
        before: u64,
        limit: usize,
    ) -> Result<Vec<(Webhook, Head)>, StoreError> {
        self.query(move |db| survey::failing_webhooks(db, before, limit)).await
    }

    async fn last_key(&self) -> Result<u64, StoreError> {
        self.query(read::last_key).await
    }

    fn is_healthy(&self) -> bool {
        self.writer.is_healthy()
    }

    async fn close(&self) {
        let _all = self.readers.slots.acquire_many(READERS).await;
        self.readers.slots.close();
        self.readers.idle.lock().clear();
        self.writer.close().await;
    }
}

impl fmt::Debug for Sqlite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sqlite").field("path", &self.readers.path).finish_non_exhaustive()
    }
}
