//! One replica's way to the database, on which each step takes its time.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use duta_engine::store::{
    Census, Claim, Cluster, CommitError, Cutoff, Entry, Fence, Found, Head, Leaf, Lease, Page,
    Place, Progress, Query, Registration, Rescope, Search, Segment, Signal, StoreError, Stored,
    Webhook, Write,
};
use duta_engine::{Owner, Scopes, Store, TaskId};
use duta_trust::audit;
use duta_types::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::world::{Flaw, Shared, Tables};

const TERM: Duration = Duration::from_secs(10);
const HELD: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Link {
    Up,
    /// New calls fail at once.
    Cut,
    /// Calls hang, and arrive late, as those of a paused process do.
    Stalled,
    Dead,
}

pub(crate) struct Node {
    pub(crate) shared: Arc<Shared>,
    number: u16,
    link: watch::Sender<Link>,
    lease: Mutex<Lease>,
}

impl Node {
    pub(crate) fn join(shared: &Arc<Shared>) -> Arc<Self> {
        let leases = &mut shared.tables.lock().leases;
        let number = leases.len() as u16 + 1;
        leases.insert(number, Instant::now() + TERM);
        let (link, lease) = (watch::Sender::new(Link::Up), Lease::until(Instant::now() + HELD));
        let node = Arc::new(Self { shared: Arc::clone(shared), number, link, lease: lease.into() });
        tokio::spawn(Arc::clone(&node).renew());
        node
    }

    async fn renew(self: Arc<Self>) {
        loop {
            sleep(Duration::from_secs(1)).await;
            let asked = Instant::now();
            let renewing = self.ask(|tables| tables.leases.insert(self.number, asked + TERM));
            if renewing.await.is_ok() {
                self.lease.lock().renew(asked + HELD);
            }
        }
    }

    pub(crate) fn suffer(self: Arc<Self>, fault: Link, spell: Duration) {
        self.link.send_replace(fault);
        tokio::spawn(async move {
            sleep(spell).await;
            self.recover();
        });
    }

    pub(crate) fn recover(&self) {
        if !self.is_dead() {
            self.link.send_replace(Link::Up);
        }
    }

    pub(crate) fn die(&self) {
        self.link.send_replace(Link::Dead);
    }

    pub(crate) fn is_dead(&self) -> bool {
        *self.link.borrow() == Link::Dead
    }

    pub(crate) async fn until(&self, state: Link) {
        drop(self.link.subscribe().wait_for(|link| *link == state).await);
    }

    /// The way there, the step itself, and the way back. Faults can strike between any two.
    async fn travel<T>(&self, step: impl FnOnce() -> T) -> Result<T, StoreError> {
        self.shared.delay().await;
        if *self.link.borrow() == Link::Cut {
            return Err(StoreError("cut".to_owned()));
        }
        self.until(Link::Up).await;
        let answer = step();
        self.shared.delay().await;
        self.until(Link::Up).await;
        Ok(answer)
    }

    async fn ask<T>(&self, query: impl FnOnce(&mut Tables) -> T) -> Result<T, StoreError> {
        self.travel(|| query(&mut self.shared.tables.lock())).await
    }

    async fn task(&self, key: u64) -> Result<Option<Stored>, StoreError> {
        self.ask(|tables| tables.tasks.get(&key).map(|(stored, _)| stored.clone())).await
    }
}

#[async_trait]
impl Cluster for Node {
    fn number(&self) -> u16 {
        self.number
    }

    fn lease(&self) -> Lease {
        self.lease.lock().clone()
    }

    async fn away(&self) {
        self.until(Link::Cut).await;
    }

    async fn lasts(&self, keys: &[u64]) -> Result<Vec<(u64, u64)>, StoreError> {
        let last = |tables: &Tables, key| Some((key, tables.tasks.get(&key)?.0.head.last));
        self.ask(|tables| keys.iter().filter_map(|key| last(tables, *key)).collect()).await
    }

    async fn post(&self, key: u64, signal: &Signal) -> Result<(), StoreError> {
        self.ask(|tables| tables.inbox.push((tables.tasks[&key].1, key, signal.clone()))).await
    }

    async fn collect(&self) -> Result<Vec<(u64, Signal)>, StoreError> {
        self.ask(|tables| {
            let mine = tables.inbox.extract_if(.., |(replica, ..)| *replica == self.number);
            mine.map(|(_, key, signal)| (key, signal)).collect()
        })
        .await
    }
}

#[async_trait]
impl Store for Node {
    async fn commit(&self, write: Box<Write>) -> Result<Vec<Webhook>, CommitError> {
        let write = *write;
        // It is acknowledged, and waits in a buffer that dies with the process.
        if self.shared.flaw == Some(Flaw::AnswersEarly) && !write.head.running {
            let (shared, mut link, number) =
                (self.shared.clone(), self.link.subscribe(), self.number);
            tokio::spawn(async move {
                shared.delay().await;
                let is_up = link.wait_for(|link| *link == Link::Up).await.is_ok();
                is_up.then(|| shared.apply(write, number))
            });
            return Ok(Vec::new());
        }
        self.travel(|| self.shared.apply(write, self.number)).await?.map(|()| Vec::new())
    }

    async fn load(&self, id: TaskId) -> Result<Option<Stored>, StoreError> {
        Ok(self.task(id.key).await?.filter(|stored| stored.head.id == id))
    }

    async fn head(&self, key: u64) -> Result<Option<Head>, StoreError> {
        Ok(self.task(key).await?.map(|stored| stored.head))
    }

    async fn read(&self, key: u64, after: u64, _: usize) -> Result<Vec<Segment>, StoreError> {
        let mut segments = self.task(key).await?.map(|task| task.segments).unwrap_or_default();
        let begun = segments.iter().filter(|segment| segment.first <= after + 1).count();
        Ok(segments.split_off(begun.saturating_sub(1)))
    }

    async fn claimed(&self, digest: [u8; 32], _: Timestamp) -> Result<Option<TaskId>, StoreError> {
        self.ask(|tables| tables.claims.get(&digest).copied()).await
    }

    async fn unattended(&self) -> Result<Vec<(TaskId, Fence)>, StoreError> {
        self.ask(|Tables { tasks, leases, .. }| {
            let is_away = |runner| runner == self.number || leases[&runner] < Instant::now();
            let found = tasks.values().filter(|(task, by)| task.head.running && is_away(*by));
            found.map(|(task, _)| (task.head.id, task.head.fence())).collect()
        })
        .await
    }

    async fn record(&self, _: Vec<u8>) -> Result<(), StoreError> {
        Ok(())
    }

    async fn links(
        &self,
        _: Place,
        _: usize,
    ) -> Result<Vec<(Place, audit::AuditLink)>, StoreError> {
        Ok(Vec::new())
    }

    async fn oldest_link(&self) -> Result<Option<Timestamp>, StoreError> {
        Ok(None)
    }

    async fn purge_links(&self, _: Timestamp) -> Result<bool, StoreError> {
        Ok(false)
    }

    async fn post(&self, _: Vec<Entry>, _: Vec<u8>) -> Result<bool, StoreError> {
        unreachable!()
    }
    async fn entry(&self, _: &str) -> Result<Option<Entry>, StoreError> {
        unreachable!()
    }
    async fn entries(&self, _: Leaf) -> Result<Vec<Entry>, StoreError> {
        Ok(Vec::new())
    }
    async fn census(&self) -> Result<Census, StoreError> {
        unreachable!()
    }

    async fn search(&self, _: Search) -> Result<Found, StoreError> {
        unreachable!()
    }

    async fn failing_webhooks(&self, _: u64, _: usize) -> Result<Vec<(Webhook, Head)>, StoreError> {
        unreachable!()
    }

    async fn last_key(&self) -> Result<u64, StoreError> {
        self.ask(|tables| tables.tasks.keys().max().copied().unwrap_or(0)).await
    }

    fn is_healthy(&self) -> bool {
        *self.link.borrow() != Link::Cut && self.lease().is_held()
    }

    fn cluster(&self) -> Option<&dyn Cluster> {
        Some(self)
    }

    async fn close(&self) {
        let _ = self.ask(|tables| tables.leases.insert(self.number, Instant::now())).await;
    }

    // Nothing grows old in a simulation, and it has no lists, approvals or webhooks.

    async fn purge(&self, _: Cutoff, _: Timestamp) -> Result<bool, StoreError> {
        Ok(false)
    }

    async fn overdue(&self, _: Cutoff, _: usize) -> Result<Vec<TaskId>, StoreError> {
        Ok(Vec::new())
    }

    async fn list(&self, _: Query) -> Result<Page, StoreError> {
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

    async fn unscoped(&self, _: u64, _: usize, _: usize) -> Result<Vec<Stored>, StoreError> {
        Ok(Vec::new())
    }

    async fn rescope(&self, _: Vec<Rescope>) -> Result<(), StoreError> {
        Ok(())
    }

    async fn claim(&self, _: Claim) -> Result<bool, StoreError> {
        unreachable!()
    }

    async fn awaiting_approval(&self, _: usize, _: usize) -> Result<Vec<Head>, StoreError> {
        unreachable!()
    }

    async fn register(
        &self,
        _: u64,
        _: Owner,
        _: Registration,
        _: Vec<u8>,
    ) -> Result<Webhook, CommitError> {
        unreachable!()
    }

    async fn unregister(&self, _: u64, _: Vec<u8>) -> Result<(), StoreError> {
        unreachable!()
    }

    async fn webhooks(&self, _: u64) -> Result<Vec<Webhook>, StoreError> {
        unreachable!()
    }

    async fn webhook(&self, _: u64) -> Result<Option<(Webhook, Head)>, StoreError> {
        unreachable!()
    }

    async fn advance(&self, _: u64, _: Progress) -> Result<Option<Webhook>, StoreError> {
        unreachable!()
    }

    async fn due_webhooks(&self, _: &[u64]) -> Result<Vec<(Webhook, Owner)>, StoreError> {
        unreachable!()
    }
}
