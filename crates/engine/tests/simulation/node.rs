//! One replica's store: a slow and unreliable connection to the simulated database.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use duta_engine::store::{
    AdminQueries, AuditPosition, AuditTable, Bounded, Cluster, CommitError, Cutoff,
    DeliveryProgress, DocumentQuery, DocumentTable, Eviction, Fence, IdempotencyKey,
    IdempotencyTable, ReplicaLease, ReplicaSignal, ScopeChange, SearchPage, Segment, StoreCounts,
    StoreError, StoreUsage, StoredDocument, StoredTask, TaskHead, TaskLog, TaskPage, TaskQuery,
    TaskSearch, TaskUpkeep, TaskWrite, UsageTable, Webhook, WebhookRegistration, WebhookTable,
};
use duta_engine::{Owner, Scopes, Store, TaskId};
use duta_trust::audit;
use duta_types::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::world::{SharedState, StoreDefect, Tables};

const LEASE_TERM: Duration = Duration::from_secs(10);
const TRUSTED_TERM: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Connectivity {
    Up,
    /// New calls fail at once.
    Cut,
    /// Calls hang, and arrive late, as those of a paused process do.
    Stalled,
    Dead,
}

pub(crate) struct Node {
    pub(crate) shared: Arc<SharedState>,
    number: u16,
    connectivity: watch::Sender<Connectivity>,
    lease: Mutex<ReplicaLease>,
}

impl Node {
    pub(crate) fn join(shared: &Arc<SharedState>) -> Arc<Self> {
        let leases = &mut shared.tables.lock().leases;
        let number = leases.len() as u16 + 1;
        leases.insert(number, Instant::now() + LEASE_TERM);
        let (connectivity, lease) = (
            watch::Sender::new(Connectivity::Up),
            ReplicaLease::until(Instant::now() + TRUSTED_TERM),
        );
        let node = Arc::new(Self {
            shared: Arc::clone(shared),
            number,
            connectivity,
            lease: lease.into(),
        });
        tokio::spawn(Arc::clone(&node).renew());
        node
    }

    async fn renew(self: Arc<Self>) {
        loop {
            sleep(Duration::from_secs(1)).await;
            let asked = Instant::now();
            let renewing =
                self.query_tables(|tables| tables.leases.insert(self.number, asked + LEASE_TERM));
            if renewing.await.is_ok() {
                self.lease.lock().renew(asked + TRUSTED_TERM);
            }
        }
    }

    pub(crate) fn inject(self: Arc<Self>, fault: Connectivity, duration: Duration) {
        self.connectivity.send_replace(fault);
        tokio::spawn(async move {
            sleep(duration).await;
            self.recover();
        });
    }

    pub(crate) fn recover(&self) {
        if !self.is_dead() {
            self.connectivity.send_replace(Connectivity::Up);
        }
    }

    pub(crate) fn die(&self) {
        self.connectivity.send_replace(Connectivity::Dead);
    }

    pub(crate) fn is_dead(&self) -> bool {
        *self.connectivity.borrow() == Connectivity::Dead
    }

    pub(crate) async fn until(&self, state: Connectivity) {
        drop(self.connectivity.subscribe().wait_for(|connectivity| *connectivity == state).await);
    }

    /// Runs `step` between two network delays. A fault can strike before or after the step.
    async fn round_trip<T>(&self, step: impl FnOnce() -> T) -> Result<T, StoreError> {
        self.shared.delay().await;
        if *self.connectivity.borrow() == Connectivity::Cut {
            return Err(StoreError("cut".to_owned()));
        }
        self.until(Connectivity::Up).await;
        let answer = step();
        self.shared.delay().await;
        self.until(Connectivity::Up).await;
        Ok(answer)
    }

    async fn query_tables<T>(&self, query: impl FnOnce(&mut Tables) -> T) -> Result<T, StoreError> {
        self.round_trip(|| query(&mut self.shared.tables.lock())).await
    }

    async fn task(&self, key: u64) -> Result<Option<StoredTask>, StoreError> {
        self.query_tables(|tables| tables.tasks.get(&key).map(|(stored, _)| stored.clone())).await
    }
}

#[async_trait]
impl Cluster for Node {
    fn number(&self) -> u16 {
        self.number
    }

    fn lease(&self) -> ReplicaLease {
        self.lease.lock().clone()
    }

    async fn until_unreachable(&self) {
        self.until(Connectivity::Cut).await;
    }

    async fn last_events(&self, keys: &[u64]) -> Result<Vec<(u64, u64)>, StoreError> {
        let last = |tables: &Tables, key| Some((key, tables.tasks.get(&key)?.0.head.last));
        self.query_tables(|tables| keys.iter().filter_map(|key| last(tables, *key)).collect()).await
    }

    async fn send_signal(&self, key: u64, signal: &ReplicaSignal) -> Result<(), StoreError> {
        self.query_tables(|tables| tables.inbox.push((tables.tasks[&key].1, key, signal.clone())))
            .await
    }

    async fn take_signals(&self) -> Result<Vec<(u64, ReplicaSignal)>, StoreError> {
        self.query_tables(|tables| {
            let mine = tables.inbox.extract_if(.., |(replica, ..)| *replica == self.number);
            mine.map(|(_, key, signal)| (key, signal)).collect()
        })
        .await
    }
}

// Nothing grows old in a simulation, and it has no lists, approvals or webhooks.

#[async_trait]
impl TaskLog for Node {
    async fn commit(&self, write: Box<TaskWrite>) -> Result<Vec<Webhook>, CommitError> {
        let write = *write;
        // It is acknowledged, and waits in a buffer that dies with the process.
        if self.shared.defect == Some(StoreDefect::AnswersEarly) && !write.head.running {
            let (shared, mut connectivity, number) =
                (self.shared.clone(), self.connectivity.subscribe(), self.number);
            tokio::spawn(async move {
                shared.delay().await;
                let is_up = connectivity
                    .wait_for(|connectivity| *connectivity == Connectivity::Up)
                    .await
                    .is_ok();
                is_up.then(|| shared.apply(write, number))
            });
            return Ok(Vec::new());
        }
        self.round_trip(|| self.shared.apply(write, self.number)).await?.map(|()| Vec::new())
    }

    async fn load_within(
        &self,
        id: TaskId,
        _: usize,
    ) -> Result<Bounded<Option<StoredTask>>, StoreError> {
        Ok(Bounded::Fits(self.task(id.key).await?.filter(|stored| stored.head.id == id)))
    }

    async fn head(&self, key: u64) -> Result<Option<TaskHead>, StoreError> {
        Ok(self.task(key).await?.map(|stored| stored.head))
    }

    async fn read_within(
        &self,
        key: u64,
        after: u64,
        _: usize,
        _: usize,
    ) -> Result<Bounded<Vec<Segment>>, StoreError> {
        let mut segments = self.task(key).await?.map(|task| task.segments).unwrap_or_default();
        let begun = segments.iter().filter(|segment| segment.first <= after + 1).count();
        Ok(Bounded::Fits(segments.split_off(begun.saturating_sub(1))))
    }

    async fn list_within(&self, _: TaskQuery, _: usize) -> Result<Bounded<TaskPage>, StoreError> {
        unreachable!()
    }

    async fn context_scopes(
        &self,
        _: Arc<str>,
        _: Owner,
        _: String,
        _: Option<u64>,
    ) -> Result<Vec<Scopes>, StoreError> {
        Ok(Vec::new())
    }

    async fn last_key(&self) -> Result<u64, StoreError> {
        self.query_tables(|tables| tables.tasks.keys().max().copied().unwrap_or(0)).await
    }
}

#[async_trait]
impl TaskUpkeep for Node {
    async fn unattended(&self) -> Result<Vec<(TaskId, Fence)>, StoreError> {
        self.query_tables(|Tables { tasks, leases, .. }| {
            let is_away = |runner| runner == self.number || leases[&runner] < Instant::now();
            let found = tasks.values().filter(|(task, by)| task.head.running && is_away(*by));
            found.map(|(task, _)| (task.head.id, task.head.fence())).collect()
        })
        .await
    }

    async fn overdue(&self, _: Cutoff, _: usize) -> Result<Vec<TaskId>, StoreError> {
        Ok(Vec::new())
    }

    async fn purge(&self, _: Cutoff, _: Timestamp) -> Result<bool, StoreError> {
        Ok(false)
    }

    async fn unscoped(&self, _: u64, _: usize, _: usize) -> Result<Vec<StoredTask>, StoreError> {
        Ok(Vec::new())
    }

    async fn rescope(&self, _: Vec<ScopeChange>) -> Result<(), StoreError> {
        Ok(())
    }
}

#[async_trait]
impl UsageTable for Node {
    async fn usage(&self, _: Vec<Owner>) -> Result<StoreUsage, StoreError> {
        Ok(StoreUsage::default())
    }

    async fn owners_above(&self, _: u64) -> Result<Vec<(Owner, u64)>, StoreError> {
        unreachable!()
    }

    async fn evictable(&self, _: Eviction, _: usize) -> Result<Vec<(TaskId, u64)>, StoreError> {
        unreachable!()
    }

    async fn evict(&self, _: Vec<u64>) -> Result<(), StoreError> {
        unreachable!()
    }
}

#[async_trait]
impl IdempotencyTable for Node {
    async fn take_idempotency_key(&self, _: IdempotencyKey) -> Result<bool, StoreError> {
        unreachable!()
    }

    async fn idempotency_key_holder(
        &self,
        digest: [u8; 32],
        _: Timestamp,
    ) -> Result<Option<TaskId>, StoreError> {
        self.query_tables(|tables| tables.idempotency_keys.get(&digest).copied()).await
    }
}

#[async_trait]
impl WebhookTable for Node {
    async fn register_webhook(
        &self,
        _: u64,
        _: Owner,
        _: WebhookRegistration,
        _: Vec<u8>,
    ) -> Result<Webhook, CommitError> {
        unreachable!()
    }

    async fn delete_webhook(&self, _: u64, _: Vec<u8>) -> Result<(), StoreError> {
        unreachable!()
    }

    async fn webhooks(&self, _: u64) -> Result<Vec<Webhook>, StoreError> {
        unreachable!()
    }

    async fn webhook(&self, _: u64) -> Result<Option<(Webhook, TaskHead)>, StoreError> {
        unreachable!()
    }

    async fn advance_webhook(
        &self,
        _: u64,
        _: DeliveryProgress,
    ) -> Result<Option<Webhook>, StoreError> {
        unreachable!()
    }

    async fn due_webhooks(&self, _: &[u64]) -> Result<Vec<(Webhook, Owner)>, StoreError> {
        unreachable!()
    }
}

#[async_trait]
impl DocumentTable for Node {
    async fn put_documents(&self, _: Vec<StoredDocument>, _: Vec<u8>) -> Result<bool, StoreError> {
        unreachable!()
    }

    async fn document(&self, _: &str) -> Result<Option<StoredDocument>, StoreError> {
        unreachable!()
    }

    async fn documents(&self, _: DocumentQuery) -> Result<Vec<StoredDocument>, StoreError> {
        Ok(Vec::new())
    }
}

#[async_trait]
impl AuditTable for Node {
    async fn append_audit(&self, _: Vec<u8>) -> Result<(), StoreError> {
        Ok(())
    }

    async fn audit_links(
        &self,
        _: AuditPosition,
        _: usize,
    ) -> Result<Vec<(AuditPosition, audit::AuditLink)>, StoreError> {
        Ok(Vec::new())
    }

    async fn oldest_audit_link(&self) -> Result<Option<Timestamp>, StoreError> {
        Ok(None)
    }

    async fn purge_audit_links(&self, _: Timestamp) -> Result<bool, StoreError> {
        Ok(false)
    }
}

#[async_trait]
impl AdminQueries for Node {
    async fn counts(&self) -> Result<StoreCounts, StoreError> {
        unreachable!()
    }

    async fn search(&self, _: TaskSearch) -> Result<SearchPage, StoreError> {
        unreachable!()
    }

    async fn awaiting_approval(&self, _: usize, _: usize) -> Result<Vec<TaskHead>, StoreError> {
        unreachable!()
    }

    async fn failing_webhooks(
        &self,
        _: u64,
        _: usize,
    ) -> Result<Vec<(Webhook, TaskHead)>, StoreError> {
        unreachable!()
    }
}

#[async_trait]
impl Store for Node {
    fn is_healthy(&self) -> bool {
        *self.connectivity.borrow() != Connectivity::Cut && self.lease().is_held()
    }

    fn cluster(&self) -> Option<&dyn Cluster> {
        Some(self)
    }

    async fn close(&self) {
        let _ = self.query_tables(|tables| tables.leases.insert(self.number, Instant::now())).await;
    }
}
