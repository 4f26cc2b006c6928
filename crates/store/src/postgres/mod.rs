//! The store that replicas share: one writer in each that commits in groups, a pool of readers, and
//! a lease. Nothing is kept in a session, so it works through a pooler in transaction mode.

mod admission;
mod amend;
mod batch;
mod cluster;
mod columns;
mod copy;
mod database;
mod entries;
mod erase;
mod expiry;
mod history;
mod hosts;
mod journal;
mod lease;
mod links;
mod loss;
mod pool;
mod primary;
mod read;
mod repair;
mod scopes;
mod sighting;
mod sql;
mod survey;
mod tls;
mod url;
mod writer;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use duta_engine::store::{
    Census, Claim, Cluster, CommitError, Cutoff, Entry, Fence, Found, Head, Leaf, Page, Place,
    Progress, Query, Registration, Rescope, Search, Segment, StoreError, Stored, Webhook, Write,
};
use duta_engine::{Owner, Scopes, Store, TaskId};
use duta_trust::audit::AuditLink;
use duta_trust::gitignore::{DATA_FILES, create_folder};
use duta_trust::{KeyFile, Keyring, KeyringSource};
use duta_types::Timestamp;
use parking_lot::Mutex;
use tokio_postgres::Row;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use admission::accept_loss;
pub use database::Database;
pub use url::{DatabaseUrl, DatabaseUrlError};

use crate::OpenError;
use crate::change::{Change, Outcome, unrefused, was_taken};
use history::History;
use journal::Journal;
use lease::Member;
use pool::{Fault, Pool};
use sql::{Sql, sql};
use writer::Writer;

const READERS: usize = 8;
/// For one connection that hangs. If the whole database does, the lease finds out sooner.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long the last commits get, when the store closes.
const CLOSING_TIME: Duration = Duration::from_secs(3);

/// One replica's hold on a PostgreSQL database. Dropped without a close, it is as if killed.
pub struct Postgres {
    url: DatabaseUrl,
    readers: Arc<Pool>,
    writer: Arc<Writer>,
    member: Arc<Member>,
    /// The writer's, the lease's, and the one that saves the history.
    tasks: Mutex<Option<[AbortOnDropHandle<()>; 3]>>,
}

impl Postgres {
    /// Joins the replicas of a database. If that has no keys yet, it gets `keys`, or else new ones.
    pub async fn open(url: &DatabaseUrl, keys: Option<Keyring>) -> Result<Self, OpenError> {
        Self::join(url, keys, History::new(url, None)).await
    }

    /// The same, with the keys in a data directory. The replica remembers there what it has seen,
    /// so that it knows an old primary, an emptied database and lost commits after a restart too.
    pub async fn open_with(url: &DatabaseUrl, directory: &Path) -> Result<Self, OpenError> {
        if KeyFile::exists(directory) {
            // It exists, so making it cannot fail, and all that is left to do is to mark it.
            let _ = create_folder(directory, &DATA_FILES);
        }
        // Partners may have pinned the keys that this server had on its own.
        Self::join(url, KeyFile::read(directory)?, History::new(url, Some(directory))).await
    }

    async fn join(
        url: &DatabaseUrl,
        keys: Option<Keyring>,
        history: Arc<History>,
    ) -> Result<Self, OpenError> {
        let keys = Database::admitted(url, &history).await?.keys(keys, |_| {}).await?;
        let failed = |fault| OpenError::of(url, fault);
        let member = Arc::new(Member::join(url, keys, history.clone()).await.map_err(failed)?);
        let pool = |size| {
            Pool::new(url, size, PATIENCE, Some(&history))
                .map(|it| it.giving_up_when(member.away.subscribe()))
        };
        let readers = Arc::new(pool(READERS).map_err(failed)?);
        let writer = Arc::new(Writer::new(pool(1).map_err(failed)?, Arc::clone(&member)));
        let mut journal = Journal::default();
        writer.account_for_losses(&mut journal).await.map_err(failed)?;
        history.save().await;
        let tasks = [
            tokio::spawn({
                let writer = Arc::clone(&writer);
                async move { writer.run(journal).await }
            }),
            tokio::spawn({
                let (member, readers, writer) = (member.clone(), readers.clone(), writer.clone());
                async move { member.keep([&readers, &writer.pool]).await }
            }),
            tokio::spawn(history.keep_saving()),
        ];
        let tasks = Mutex::new(Some(tasks.map(AbortOnDropHandle::new)));
        Ok(Self { url: url.clone(), readers, writer, member, tasks })
    }

    /// The keys that all replicas sign with, as of the last second.
    pub fn keys(&self) -> Arc<dyn KeyringSource> {
        self.member.clone()
    }

    async fn query(&self, statement: Sql<'_>) -> Result<Vec<Row>, StoreError> {
        self.readers.query(statement).await.map_err(|fault| self.failure(fault))
    }

    async fn all<T>(
        &self,
        statement: Sql<'_>,
        read: fn(&Row) -> pool::Result<T>,
    ) -> Result<Vec<T>, StoreError> {
        Ok(self.query(statement).await?.iter().map(read).collect::<Result<_, _>>()?)
    }

    fn failure(&self, fault: Fault) -> StoreError {
        self.member.alarm.notify_one();
        fault.into()
    }

    /// For a change that leaves nothing for this replica to do, so that its outcome can stay unknown.
    async fn submit_briefly(&self, change: Change) -> Outcome {
        tokio::select! {
            biased;
            outcome = self.writer.submit(change) => outcome,
            () = self.away() => Err(writer::away().into()),
        }
    }
}

#[async_trait]
impl Store for Postgres {
    async fn commit(&self, write: Box<Write>) -> Result<Vec<Webhook>, CommitError> {
        self.writer.submit(Change::Write(write)).await
    }

    async fn load(&self, id: TaskId) -> Result<Option<Stored>, StoreError> {
        Ok(self.all(read::task(&id), columns::stored).await?.pop())
    }

    async fn head(&self, key: u64) -> Result<Option<Head>, StoreError> {
        Ok(self.all(read::head(key), columns::head).await?.pop())
    }

    async fn read(&self, key: u64, after: u64, budget: usize) -> Result<Vec<Segment>, StoreError> {
        self.all(read::segments(key, after, budget), columns::segment).await
    }

    async fn list(&self, query: Query) -> Result<Page, StoreError> {
        Ok(read::into_page(&self.query(read::page(&query)).await?)?)
    }

    async fn context_scopes(
        &self,
        agent: Arc<str>,
        owner: Owner,
        context: String,
        opener: Option<u64>,
    ) -> Result<Vec<Scopes>, StoreError> {
        self.all(scopes::in_context(&agent, &owner, &context, opener), scopes::scopes).await
    }

    async fn unscoped(
        &self,
        before: u64,
        limit: usize,
        budget: usize,
    ) -> Result<Vec<Stored>, StoreError> {
        self.all(scopes::unscoped(before, limit, budget), columns::stored).await
    }

    async fn rescope(&self, changes: Vec<Rescope>) -> Result<(), StoreError> {
        self.query(scopes::rescope(&changes)).await.map(drop)
    }

    async fn claim(&self, claim: Claim) -> Result<bool, StoreError> {
        was_taken(self.submit_briefly(Change::Claim(claim)).await)
    }

    async fn claimed(
        &self,
        digest: [u8; 32],
        now: Timestamp,
    ) -> Result<Option<TaskId>, StoreError> {
        Ok(self.all(read::claimant(&digest, now), |row| columns::id(row, "task")).await?.pop())
    }

    async fn unattended(&self) -> Result<Vec<(TaskId, Fence)>, StoreError> {
        let select = read::unattended(self.member.number());
        self.all(select, |row| Ok((columns::id(row, "key")?, columns::fence(row)?))).await
    }

    async fn awaiting_approval(
        &self,
        limit: usize,
        budget: usize,
    ) -> Result<Vec<Head>, StoreError> {
        self.all(read::frozen(limit, budget), columns::head).await
    }

    async fn overdue(&self, cutoff: Cutoff, limit: usize) -> Result<Vec<TaskId>, StoreError> {
        self.all(expiry::overdue(cutoff, limit), |row| columns::id(row, "key")).await
    }

    async fn purge(&self, cutoff: Cutoff, now: Timestamp) -> Result<bool, StoreError> {
        expiry::purge(&self.readers, cutoff, now).await.map_err(|fault| self.failure(fault))
    }

    async fn register(
        &self,
        task: u64,
        owner: Owner,
        registration: Registration,
        audit: Vec<u8>,
    ) -> Result<Webhook, CommitError> {
        let mut placed =
            self.writer.submit(Change::Register(task, owner, registration.into(), audit)).await?;
        placed.pop().ok_or(CommitError::Fenced)
    }

    async fn unregister(&self, serial: u64, audit: Vec<u8>) -> Result<(), StoreError> {
        unrefused(self.submit_briefly(Change::Unregister(serial, audit)).await).map(drop)
    }

    async fn webhooks(&self, task: u64) -> Result<Vec<Webhook>, StoreError> {
        self.all(read::webhooks(task), columns::webhook).await
    }

    async fn webhook(&self, serial: u64) -> Result<Option<(Webhook, Head)>, StoreError> {
        let select = read::webhook(serial, self.member.number());
        Ok(self.all(select, |row| Ok((columns::webhook(row)?, columns::head(row)?))).await?.pop())
    }

    async fn advance(
        &self,
        serial: u64,
        progress: Progress,
    ) -> Result<Option<Webhook>, StoreError> {
        Ok(unrefused(self.writer.submit(Change::Advance(serial, progress)).await)?.pop())
    }

    async fn due_webhooks(&self, sending: &[u64]) -> Result<Vec<(Webhook, Owner)>, StoreError> {
        let replica = self.member.number();
        self.query(cluster::adopt_webhooks(replica)).await?;
        let select = read::due_webhooks(replica, sending);
        self.all(select, |row| Ok((columns::webhook(row)?, columns::owner(row)?))).await
    }

    async fn post(&self, entries: Vec<Entry>, audit: Vec<u8>) -> Result<bool, StoreError> {
        was_taken(self.writer.submit(Change::Post(entries, audit)).await)
    }

    async fn entry(&self, key: &str) -> Result<Option<Entry>, StoreError> {
        Ok(self.all(entries::one(key), entries::entry).await?.pop())
    }

    async fn entries(&self, leaf: Leaf) -> Result<Vec<Entry>, StoreError> {
        self.all(entries::page(&leaf), entries::entry).await
    }

    async fn record(&self, audit: Vec<u8>) -> Result<(), StoreError> {
        unrefused(self.submit_briefly(Change::Record(audit)).await).map(drop)
    }

    async fn links(
        &self,
        before: Place,
        budget: usize,
    ) -> Result<Vec<(Place, AuditLink)>, StoreError> {
        self.all(links::newest(before, budget), links::link).await
    }

    async fn oldest_link(&self) -> Result<Option<Timestamp>, StoreError> {
        let oldest = self.all(links::oldest(), |row| columns::number(row, "place")).await?.pop();
        Ok(oldest.map(|place| Place(place).time()))
    }

    async fn purge_links(&self, cutoff: Timestamp) -> Result<bool, StoreError> {
        Ok(!self.query(links::purge(Place::at(cutoff))).await?.is_empty())
    }

    async fn census(&self) -> Result<Census, StoreError> {
        self.count_all().await
    }

    async fn search(&self, search: Search) -> Result<Found, StoreError> {
        self.find_tasks(&search).await
    }

    async fn failing_webhooks(
        &self,
        before: u64,
        limit: usize,
    ) -> Result<Vec<(Webhook, Head)>, StoreError> {
        self.find_failing(before, limit).await
    }

    async fn last_key(&self) -> Result<u64, StoreError> {
        let select = sql("SELECT key FROM duta_tasks ORDER BY key DESC LIMIT 1");
        Ok(self.all(select, |row| columns::number(row, "key")).await?.pop().unwrap_or(0))
    }

    fn is_healthy(&self) -> bool {
        !*self.member.away.borrow()
            && self.lease().is_held()
            && !self.writer.is_distressed()
            && self.member.history.suspicions() == 0
    }

    fn cluster(&self) -> Option<&dyn Cluster> {
        Some(self)
    }

    async fn close(&self) {
        let Some([writing, keeping, saving]) = self.tasks.lock().take() else { return };
        self.writer.close();
        let _ = tokio::time::timeout(CLOSING_TIME, writing).await;
        drop((keeping, saving));
        self.member.history.save().await;
        self.member.leave().await;
        self.readers.close();
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Postgres({})", self.url)
    }
}
