//! The engine's store traits on SQLite. Changes go to the writer thread, and queries to a reader.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use async_trait::async_trait;
use duta_engine::store::{
    AdminQueries, AuditPosition, AuditTable, Bounded, CommitError, Cutoff, DeliveryProgress,
    DiskSpace, DocumentQuery, DocumentTable, Eviction, Fence, IdempotencyKey, IdempotencyTable,
    ScopeChange, SearchPage, Segment, StoreCounts, StoreError, StoreUsage, StoredDocument,
    StoredTask, TaskHead, TaskLog, TaskPage, TaskQuery, TaskSearch, TaskUpkeep, TaskWrite,
    UsageTable, Webhook, WebhookRegistration, WebhookTable,
};
use duta_engine::{Owner, Scopes, Store, TaskId};
use duta_trust::audit::AuditLink;
use duta_trust::{KeyFile, Keyring, KeyringSource};
use duta_types::Timestamp;
use parking_lot::Mutex;

use super::batch::WriterCommand;
use super::idempotency_keys::UnindexedKeys;
use super::large_writes::OpenObjects;
use super::objects::PIECE;
use super::readers::Readers;
use super::writer::SqliteWriter;
use super::{
    admin_queries, documents, expiry, links, list, open, read, scopes, start, usage, webhooks,
};
use crate::change::{Change, ChangeResult, NewWebhook, never_refused, was_applied};
use crate::{AcceptedLoss, OpenError};

/// One server's tasks in a SQLite database, which is a file or is in memory.
pub struct Sqlite {
    // The readers are dropped first, so that the writer can fold the write-ahead log into the file.
    pub(super) readers: Readers,
    pub(super) writer: SqliteWriter,
    pub(super) objects: OpenObjects,
    keys: Arc<dyn KeyringSource>,
    unindexed: Arc<UnindexedKeys>,
    /// The group at which the next batch of a purge starts to look.
    purged_upto: AtomicI64,
}

impl Sqlite {
    /// Opens the store and the keys in `directory`, making them at a first start. A store that is
    /// gone, cut short or behind its last commit is refused. This blocks.
    pub fn open(directory: &Path) -> Result<Self, OpenError> {
        let opened = start::start(directory)?;
        let readers = Readers::of_file(opened.files.path.clone());
        let keys: Arc<dyn KeyringSource> = Arc::new(KeyFile::open(directory)?);
        let connection = Arc::new(opened.connection.into());
        let unindexed = Arc::new(opened.unindexed);
        let writer =
            SqliteWriter::start(connection, Some(opened.files), keys.clone(), unindexed.clone())
                .map_err(OpenError::of_directory(directory))?;
        let objects = OpenObjects::starting_at(opened.next_object);
        Ok(Self { readers, writer, objects, keys, unindexed, purged_upto: AtomicI64::new(0) })
    }

    /// Makes an empty store with new keys, which writes no file. Its tasks and keys are lost when
    /// it is dropped. It follows the same rules as a store in a file.
    pub fn in_memory() -> Result<Self, OpenError> {
        let failed = |error: &dyn fmt::Display| OpenError::database("the store in memory", error);
        let connection = Arc::new(Mutex::new(open::in_memory().map_err(|error| failed(&error))?));
        let readers = Readers::sharing(Arc::clone(&connection));
        let keys: Arc<dyn KeyringSource> = Arc::new(FixedKeys(Keyring::generate().into()));
        let unindexed = Arc::new(UnindexedKeys::default());
        let writer = SqliteWriter::start(connection, None, keys.clone(), unindexed.clone())
            .map_err(|error| failed(&error))?;
        let objects = OpenObjects::starting_at(1);
        Ok(Self { readers, writer, objects, keys, unindexed, purged_upto: AtomicI64::new(0) })
    }

    /// Lets a server start on the store in `directory` as that now is, even if it is gone or has
    /// lost commits. The loss is recorded in the audit trail. This blocks.
    pub fn accept_loss(directory: &Path) -> Result<AcceptedLoss, OpenError> {
        start::accept_loss(directory)
    }

    /// The keys that this server signs with.
    pub fn keys(&self) -> Arc<dyn KeyringSource> {
        Arc::clone(&self.keys)
    }

    pub(super) async fn disk_space(&self) -> Result<Option<DiskSpace>, StoreError> {
        self.readers.query(usage::disk_space).await
    }

    async fn submit(&self, change: Change) -> ChangeResult {
        self.writer.submit(WriterCommand::Change(change)).await
    }
}

#[async_trait]
impl TaskLog for Sqlite {
    async fn commit(&self, write: Box<TaskWrite>) -> Result<Vec<Webhook>, CommitError> {
        match write.log_size() > PIECE {
            // It is boxed, so that the future of a small write stays small.
            true => Box::pin(self.commit_large(write)).await,
            false => self.submit(Change::Write(write)).await,
        }
    }

    async fn load_within(
        &self,
        id: TaskId,
        room: usize,
    ) -> Result<Bounded<Option<StoredTask>>, StoreError> {
        self.readers.query_within(room, move |db, room| read::task(db, id, room)).await
    }

    async fn head(&self, key: u64) -> Result<Option<TaskHead>, StoreError> {
        self.readers.query(move |db| Ok(read::row(db, key)?.map(|stored| stored.head))).await
    }

    async fn read_within(
        &self,
        key: u64,
        after: u64,
        budget: usize,
        room: usize,
    ) -> Result<Bounded<Vec<Segment>>, StoreError> {
        self.readers
            .query_within(room, move |db, room| read::segments(db, key, after, budget, room))
            .await
    }

    async fn list_within(
        &self,
        query: TaskQuery,
        room: usize,
    ) -> Result<Bounded<TaskPage>, StoreError> {
        self.readers.query_within(room, move |db, room| list::page(db, &query, room)).await
    }

    async fn context_scopes(
        &self,
        agent: Arc<str>,
        owner: Owner,
        context: String,
        opener: Option<u64>,
    ) -> Result<Vec<Scopes>, StoreError> {
        self.readers.query(move |db| scopes::in_context(db, &agent, &owner, &context, opener)).await
    }

    async fn last_key(&self) -> Result<u64, StoreError> {
        self.readers.query(read::last_key).await
    }
}

#[async_trait]
impl TaskUpkeep for Sqlite {
    async fn unattended(&self) -> Result<Vec<(TaskId, Fence)>, StoreError> {
        self.readers.query(read::running).await
    }

    async fn overdue(&self, cutoff: Cutoff, limit: usize) -> Result<Vec<TaskId>, StoreError> {
        self.readers.query(move |db| expiry::overdue(db, cutoff, limit)).await
    }

    async fn purge(&self, cutoff: Cutoff, now: Timestamp) -> Result<bool, StoreError> {
        // A reader does the looking, so that the writer is held up only for the deleting.
        let from = self.purged_upto.swap(0, Ordering::Relaxed);
        let load = self.writer.load();
        let purge =
            self.readers.query(move |db| expiry::expired(db, from, cutoff, now, load)).await?;
        let resume_at = purge.resume_at;
        if !purge.is_empty() {
            never_refused(self.writer.submit(WriterCommand::Purge(purge.into())).await)?;
        }
        self.delete_leftovers().await?;
        self.purged_upto.store(resume_at.unwrap_or(0), Ordering::Relaxed);
        Ok(resume_at.is_some())
    }

    async fn unscoped(
        &self,
        before: u64,
        limit: usize,
        budget: usize,
    ) -> Result<Vec<StoredTask>, StoreError> {
        self.readers.query(move |db| scopes::unscoped(db, before, limit, budget)).await
    }

    async fn rescope(&self, changes: Vec<ScopeChange>) -> Result<(), StoreError> {
        never_refused(self.writer.submit(WriterCommand::Rescope(changes)).await).map(drop)
    }
}

#[async_trait]
impl UsageTable for Sqlite {
    async fn usage(&self, owners: Vec<Owner>) -> Result<StoreUsage, StoreError> {
        self.readers.query(move |db| usage::of_owners(db, &owners)).await
    }

    async fn owners_above(&self, bytes: u64) -> Result<Vec<(Owner, u64)>, StoreError> {
        self.readers.query(move |db| usage::owners_above(db, bytes)).await
    }

    async fn evictable(
        &self,
        eviction: Eviction,
        limit: usize,
    ) -> Result<Vec<(TaskId, u64)>, StoreError> {
        self.readers.query(move |db| usage::evictable(db, eviction, limit)).await
    }

    async fn evict(&self, keys: Vec<u64>) -> Result<(), StoreError> {
        let tasks = keys.into_iter().map(u64::cast_signed).collect();
        never_refused(self.writer.submit(WriterCommand::DeleteTasks(tasks)).await)?;
        self.delete_leftovers().await
    }
}

#[async_trait]
impl IdempotencyTable for Sqlite {
    async fn take_idempotency_key(&self, key: IdempotencyKey) -> Result<bool, StoreError> {
        was_applied(self.submit(Change::TakeKey(key)).await)
    }

    async fn idempotency_key_holder(
        &self,
        digest: [u8; 32],
        now: Timestamp,
    ) -> Result<Option<TaskId>, StoreError> {
        let unindexed = Arc::clone(&self.unindexed);
        self.readers.query(move |db| unindexed.key_holder(db, &digest, now)).await
    }
}

#[async_trait]
impl WebhookTable for Sqlite {
    async fn register_webhook(
        &self,
        task: u64,
        owner: Owner,
        registration: WebhookRegistration,
        audit: Vec<u8>,
    ) -> Result<Webhook, CommitError> {
        let new = NewWebhook { task, owner, registration, audit }.into();
        self.submit(Change::RegisterWebhook(new)).await?.pop().ok_or(CommitError::Fenced)
    }

    async fn delete_webhook(&self, serial: u64, audit: Vec<u8>) -> Result<(), StoreError> {
        never_refused(self.submit(Change::DeleteWebhook { serial, audit }).await).map(drop)
    }

    async fn webhooks(&self, task: u64) -> Result<Vec<Webhook>, StoreError> {
        self.readers.query(move |db| webhooks::of_task(db, task)).await
    }

    async fn webhook(&self, serial: u64) -> Result<Option<(Webhook, TaskHead)>, StoreError> {
        self.readers.query(move |db| webhooks::with_head(db, serial)).await
    }

    async fn advance_webhook(
        &self,
        serial: u64,
        progress: DeliveryProgress,
    ) -> Result<Option<Webhook>, StoreError> {
        Ok(never_refused(self.submit(Change::AdvanceWebhook { serial, progress }).await)?.pop())
    }

    async fn due_webhooks(&self, sending: &[u64]) -> Result<Vec<(Webhook, Owner)>, StoreError> {
        let mut due = self.readers.query(webhooks::due).await?;
        due.retain(|(webhook, _)| !sending.contains(&webhook.serial));
        Ok(due)
    }
}

#[async_trait]
impl DocumentTable for Sqlite {
    async fn put_documents(
        &self,
        documents: Vec<StoredDocument>,
        audit: Vec<u8>,
    ) -> Result<bool, StoreError> {
        was_applied(self.submit(Change::PutDocuments { documents, audit }).await)
    }

    async fn document(&self, key: &str) -> Result<Option<StoredDocument>, StoreError> {
        let key = key.to_owned();
        self.readers.query(move |db| documents::one(db, &key)).await
    }

    async fn documents(&self, query: DocumentQuery) -> Result<Vec<StoredDocument>, StoreError> {
        self.readers.query(move |db| documents::page(db, &query)).await
    }
}

#[async_trait]
impl AuditTable for Sqlite {
    async fn append_audit(&self, audit: Vec<u8>) -> Result<(), StoreError> {
        never_refused(self.submit(Change::Audit(audit)).await).map(drop)
    }

    async fn audit_links(
        &self,
        before: AuditPosition,
        budget: usize,
    ) -> Result<Vec<(AuditPosition, AuditLink)>, StoreError> {
        self.readers.query(move |db| links::newest(db, before, budget)).await
    }

    async fn oldest_audit_link(&self) -> Result<Option<Timestamp>, StoreError> {
        self.readers.query(links::oldest).await
    }

    async fn purge_audit_links(&self, cutoff: Timestamp) -> Result<bool, StoreError> {
        let purge = WriterCommand::PurgeLinks(AuditPosition::at(cutoff));
        never_refused(self.writer.submit(purge).await)?;
        Ok(self.oldest_audit_link().await?.is_some_and(|oldest| oldest < cutoff))
    }
}

#[async_trait]
impl AdminQueries for Sqlite {
    async fn counts(&self) -> Result<StoreCounts, StoreError> {
        self.readers.query(admin_queries::counts).await
    }

    async fn search(&self, search: TaskSearch) -> Result<SearchPage, StoreError> {
        self.readers.query(move |db| admin_queries::search(db, &search)).await
    }

    async fn awaiting_approval(
        &self,
        limit: usize,
        budget: usize,
    ) -> Result<Vec<TaskHead>, StoreError> {
        self.readers.query(move |db| read::awaiting_approval(db, limit, budget)).await
    }

    async fn failing_webhooks(
        &self,
        before: u64,
        limit: usize,
    ) -> Result<Vec<(Webhook, TaskHead)>, StoreError> {
        self.readers.query(move |db| admin_queries::failing_webhooks(db, before, limit)).await
    }
}

#[async_trait]
impl Store for Sqlite {
    fn is_healthy(&self) -> bool {
        self.writer.is_healthy()
    }

    fn is_durable(&self) -> bool {
        self.readers.read_a_file()
    }

    async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }
}

impl fmt::Debug for Sqlite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Sqlite({})", self.readers)
    }
}

/// The keys of a store in memory, which nothing can rotate.
#[derive(Debug)]
struct FixedKeys(Arc<Keyring>);

impl KeyringSource for FixedKeys {
    fn keyring(&self) -> Arc<Keyring> {
        Arc::clone(&self.0)
    }
}
