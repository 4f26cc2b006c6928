//! The engine's store traits on PostgreSQL. Changes go to the writer, and queries to a pool.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use duta_engine::store::{
    AuditPosition, AuditTable, Bounded, Cluster, CommitError, Cutoff, DeliveryProgress,
    DocumentQuery, DocumentTable, Eviction, Fence, IdempotencyKey, IdempotencyTable, ScopeChange,
    Segment, StoreError, StoreUsage, StoredDocument, StoredTask, TaskHead, TaskLog, TaskPage,
    TaskQuery, TaskUpkeep, TaskWrite, UsageTable, Webhook, WebhookRegistration, WebhookTable,
};
use duta_engine::{Owner, Scopes, Store, TaskId};
use duta_trust::audit::AuditLink;
use duta_trust::gitignore::{DATA_FILES, create_folder};
use duta_trust::{KeyFile, Keyring, KeyringSource};
use duta_types::Timestamp;
use parking_lot::Mutex;
use tokio_postgres::Row;
use tokio_util::task::AbortOnDropHandle;

use super::database::Database;
use super::error::{PgError, Result};
use super::history::DatabaseHistory;
use super::journal::Journal;
use super::lease::Membership;
use super::pool::PgPool;
use super::sql::{Sql, sql};
use super::url::DatabaseUrl;
use super::writer::{self, PostgresWriter};
use super::{columns, documents, expiry, links, logs, read, scopes, usage};
use crate::OpenError;
use crate::change::{Change, ChangeResult, NewWebhook, never_refused, was_applied};
use crate::usage::of_tallies;

const READERS: usize = 8;
/// The limit for one connection that hangs. The lease notices sooner if the whole database hangs.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long the last commits get, when the store closes.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

/// One replica's store in a shared PostgreSQL database. Dropping it without closing it has the
/// effect of killing the replica.
pub struct Postgres {
    url: DatabaseUrl,
    readers: Arc<PgPool>,
    pub(super) writer: Arc<PostgresWriter>,
    pub(super) membership: Arc<Membership>,
    /// The background tasks that write, renew the lease, and save the history.
    tasks: Mutex<Option<[AbortOnDropHandle<()>; 3]>>,
}

impl Postgres {
    /// Joins the replicas of a database. If it has no keys yet, it gets `keys` or else new ones.
    pub async fn open(url: &DatabaseUrl, keys: Option<Keyring>) -> Result<Self, OpenError> {
        Self::join(url, keys, DatabaseHistory::new(url, None)).await
    }

    /// As [`Self::open`], with the keys in a data directory. The replica saves there what it has
    /// seen, so that it recognises an old primary, an emptied database and lost commits after a
    /// restart too.
    pub async fn open_with(url: &DatabaseUrl, directory: &Path) -> Result<Self, OpenError> {
        if KeyFile::exists(directory) {
            // The directory exists already, so this only adds its `.gitignore`.
            let _ = create_folder(directory, &DATA_FILES);
        }
        // Partners may have pinned the keys that this server had on its own.
        Self::join(url, KeyFile::read(directory)?, DatabaseHistory::new(url, Some(directory))).await
    }

    async fn join(
        url: &DatabaseUrl,
        keys: Option<Keyring>,
        history: Arc<DatabaseHistory>,
    ) -> Result<Self, OpenError> {
        let keys = Database::open_checked(url, &history).await?.keys(keys, |_| {}).await?;
        let failed = |error| OpenError::database(url, error);
        let membership =
            Arc::new(Membership::join(url, keys, history.clone()).await.map_err(failed)?);
        let pool = |size| {
            PgPool::new(url, size, STATEMENT_TIMEOUT, Some(&history))
                .map(|it| it.failing_fast_when(membership.unreachable.subscribe()))
        };
        let readers = Arc::new(pool(READERS).map_err(failed)?);
        let writer =
            Arc::new(PostgresWriter::new(pool(1).map_err(failed)?, Arc::clone(&membership)));
        let mut journal = Journal::default();
        writer.check_for_losses(&mut journal).await.map_err(failed)?;
        history.save().await;
        let tasks = [
            tokio::spawn({
                let writer = Arc::clone(&writer);
                async move { writer.run(journal).await }
            }),
            tokio::spawn({
                let (membership, readers, writer) =
                    (membership.clone(), readers.clone(), writer.clone());
                async move { membership.keep_renewing([&readers, &writer.pool]).await }
            }),
            tokio::spawn(history.keep_saving()),
        ];
        let tasks = Mutex::new(Some(tasks.map(AbortOnDropHandle::new)));
        Ok(Self { url: url.clone(), readers, writer, membership, tasks })
    }

    /// The keys that all replicas sign with, as of the last second.
    pub fn keys(&self) -> Arc<dyn KeyringSource> {
        self.membership.clone()
    }

    pub(super) async fn query(&self, statement: Sql<'_>) -> Result<Vec<Row>, StoreError> {
        self.readers.query(statement).await.map_err(|error| self.failure(error))
    }

    /// Runs a query, and reads each of its rows with `read`.
    pub(super) async fn all<T>(
        &self,
        statement: Sql<'_>,
        read: fn(&Row) -> Result<T>,
    ) -> Result<Vec<T>, StoreError> {
        Ok(self.query(statement).await?.iter().map(read).collect::<Result<_, _>>()?)
    }

    fn failure(&self, error: PgError) -> StoreError {
        self.membership.renew_now.notify_one();
        error.into()
    }

    /// Submits a change, and fails as soon as the database is unreachable. The change may then
    /// still be applied, so this is only for changes that leave this replica nothing to do.
    async fn submit_or_fail_fast(&self, change: Change) -> ChangeResult {
        tokio::select! {
            biased;
            outcome = self.writer.submit(change) => outcome,
            () = self.until_unreachable() => Err(writer::unreachable().into()),
        }
    }
}

#[async_trait]
impl TaskLog for Postgres {
    async fn commit(&self, write: Box<TaskWrite>) -> Result<Vec<Webhook>, CommitError> {
        self.writer.submit(Change::Write(write)).await
    }

    async fn load_within(
        &self,
        id: TaskId,
        room: usize,
    ) -> Result<Bounded<Option<StoredTask>>, StoreError> {
        let rows = self.query(read::task(&id, room)).await?;
        Ok(logs::within(&rows, room, |rows| rows.first().map(logs::stored).transpose())?)
    }

    async fn head(&self, key: u64) -> Result<Option<TaskHead>, StoreError> {
        Ok(self.all(read::head(key), columns::head).await?.pop())
    }

    async fn read_within(
        &self,
        key: u64,
        after: u64,
        budget: usize,
        room: usize,
    ) -> Result<Bounded<Vec<Segment>>, StoreError> {
        let rows = self.query(read::segments(key, after, budget, room)).await?;
        Ok(logs::within(&rows, room, |rows| rows.iter().map(logs::segment).collect())?)
    }

    async fn list_within(
        &self,
        query: TaskQuery,
        room: usize,
    ) -> Result<Bounded<TaskPage>, StoreError> {
        Ok(logs::within(&self.query(read::page(&query, room)).await?, room, read::into_page)?)
    }

    async fn context_scopes(
        &self,
        agent: Arc<str>,
        owner: Owner,
        context: String,
        opener: Option<u64>,
    ) -> Result<Vec<Scopes>, StoreError> {
        self.all(scopes::in_context(&agent, &owner, &context, opener), columns::scopes).await
    }

    async fn last_key(&self) -> Result<u64, StoreError> {
        let select = sql("SELECT key FROM duta_tasks ORDER BY key DESC LIMIT 1");
        Ok(self.all(select, |row| columns::number(row, "key")).await?.pop().unwrap_or(0))
    }
}

#[async_trait]
impl TaskUpkeep for Postgres {
    async fn unattended(&self) -> Result<Vec<(TaskId, Fence)>, StoreError> {
        let select = read::unattended(self.membership.number());
        self.all(select, |row| Ok((columns::id(row, "key")?, columns::fence(row)?))).await
    }

    async fn overdue(&self, cutoff: Cutoff, limit: usize) -> Result<Vec<TaskId>, StoreError> {
        self.all(expiry::overdue(cutoff, limit), |row| columns::id(row, "key")).await
    }

    async fn purge(&self, cutoff: Cutoff, now: Timestamp) -> Result<bool, StoreError> {
        expiry::purge(&self.readers, cutoff, now).await.map_err(|error| self.failure(error))
    }

    async fn unscoped(
        &self,
        before: u64,
        limit: usize,
        budget: usize,
    ) -> Result<Vec<StoredTask>, StoreError> {
        self.all(scopes::unscoped(before, limit, budget), logs::stored).await
    }

    async fn rescope(&self, changes: Vec<ScopeChange>) -> Result<(), StoreError> {
        self.query(scopes::rescope(&changes)).await.map(drop)
    }
}

#[async_trait]
impl UsageTable for Postgres {
    async fn usage(&self, owners: Vec<Owner>) -> Result<StoreUsage, StoreError> {
        self.all(usage::of_owners(&owners), usage::tally).await.map(of_tallies)
    }

    async fn owners_above(&self, bytes: u64) -> Result<Vec<(Owner, u64)>, StoreError> {
        Ok(of_tallies(self.all(usage::owners_above(bytes), usage::tally).await?).owners)
    }

    async fn evictable(
        &self,
        eviction: Eviction,
        limit: usize,
    ) -> Result<Vec<(TaskId, u64)>, StoreError> {
        let sized = |row: &Row| Ok((columns::id(row, "key")?, columns::number(row, "size")?));
        self.all(usage::evictable(eviction, limit), sized).await
    }

    async fn evict(&self, keys: Vec<u64>) -> Result<(), StoreError> {
        self.query(expiry::evict(&keys)).await.map(drop)
    }
}

#[async_trait]
impl IdempotencyTable for Postgres {
    async fn take_idempotency_key(&self, key: IdempotencyKey) -> Result<bool, StoreError> {
        was_applied(self.submit_or_fail_fast(Change::TakeKey(key)).await)
    }

    async fn idempotency_key_holder(
        &self,
        digest: [u8; 32],
        now: Timestamp,
    ) -> Result<Option<TaskId>, StoreError> {
        Ok(self.all(read::key_holder(&digest, now), |row| columns::id(row, "task")).await?.pop())
    }
}

#[async_trait]
impl WebhookTable for Postgres {
    async fn register_webhook(
        &self,
        task: u64,
        owner: Owner,
        registration: WebhookRegistration,
        audit: Vec<u8>,
    ) -> Result<Webhook, CommitError> {
        let new = NewWebhook { task, owner, registration, audit }.into();
        self.writer.submit(Change::RegisterWebhook(new)).await?.pop().ok_or(CommitError::Fenced)
    }

    async fn delete_webhook(&self, serial: u64, audit: Vec<u8>) -> Result<(), StoreError> {
        let change = Change::DeleteWebhook { serial, audit };
        never_refused(self.submit_or_fail_fast(change).await).map(drop)
    }

    async fn webhooks(&self, task: u64) -> Result<Vec<Webhook>, StoreError> {
        self.all(read::webhooks(task), columns::webhook).await
    }

    async fn webhook(&self, serial: u64) -> Result<Option<(Webhook, TaskHead)>, StoreError> {
        let select = read::webhook(serial, self.membership.number());
        Ok(self.all(select, |row| Ok((columns::webhook(row)?, columns::head(row)?))).await?.pop())
    }

    async fn advance_webhook(
        &self,
        serial: u64,
        progress: DeliveryProgress,
    ) -> Result<Option<Webhook>, StoreError> {
        let change = Change::AdvanceWebhook { serial, progress };
        Ok(never_refused(self.writer.submit(change).await)?.pop())
    }

    async fn due_webhooks(&self, sending: &[u64]) -> Result<Vec<(Webhook, Owner)>, StoreError> {
        let replica = self.membership.number();
        self.query(read::adopt_webhooks(replica)).await?;
        let select = read::due_webhooks(replica, sending);
        self.all(select, |row| Ok((columns::webhook(row)?, columns::owner(row)?))).await
    }
}

#[async_trait]
impl DocumentTable for Postgres {
    async fn put_documents(
        &self,
        documents: Vec<StoredDocument>,
        audit: Vec<u8>,
    ) -> Result<bool, StoreError> {
        was_applied(self.writer.submit(Change::PutDocuments { documents, audit }).await)
    }

    async fn document(&self, key: &str) -> Result<Option<StoredDocument>, StoreError> {
        Ok(self.all(documents::one(key), documents::document).await?.pop())
    }

    async fn documents(&self, query: DocumentQuery) -> Result<Vec<StoredDocument>, StoreError> {
        self.all(documents::page(&query), documents::document).await
    }
}

#[async_trait]
impl AuditTable for Postgres {
    async fn append_audit(&self, audit: Vec<u8>) -> Result<(), StoreError> {
        never_refused(self.submit_or_fail_fast(Change::Audit(audit)).await).map(drop)
    }

    async fn audit_links(
        &self,
        before: AuditPosition,
        budget: usize,
    ) -> Result<Vec<(AuditPosition, AuditLink)>, StoreError> {
        self.all(links::newest(before, budget), links::link).await
    }

    async fn oldest_audit_link(&self) -> Result<Option<Timestamp>, StoreError> {
        let oldest = self.all(links::oldest(), |row| columns::number(row, "place")).await?.pop();
        Ok(oldest.map(|position| AuditPosition(position).time()))
    }

    async fn purge_audit_links(&self, cutoff: Timestamp) -> Result<bool, StoreError> {
        Ok(!self.query(links::purge(AuditPosition::at(cutoff))).await?.is_empty())
    }
}

#[async_trait]
impl Store for Postgres {
    fn is_healthy(&self) -> bool {
        !*self.membership.unreachable.borrow()
            && self.lease().is_held()
            && !self.writer.is_unwell()
            && self.membership.history.pending_loss_checks() == 0
    }

    fn cluster(&self) -> Option<&dyn Cluster> {
        Some(self)
    }

    async fn close(&self) {
        let Some([writing, keeping, saving]) = self.tasks.lock().take() else { return };
        self.writer.close();
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, writing).await;
        drop((keeping, saving));
        self.membership.history.save().await;
        self.membership.leave().await;
        self.readers.close();
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Postgres({})", self.url)
    }
}
