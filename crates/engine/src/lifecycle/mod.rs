//! The engine: the protocol's operations on tasks, a file for each step of a task's life.

mod approve;
mod authorize;
mod cancel;
mod concurrency;
mod daily_quota;
mod decide;
mod disk;
mod drive;
mod driver_state;
mod erasure;
mod eviction;
mod format_1_scopes;
mod idempotency;
mod idle_tasks;
mod live_task;
mod lock_task;
mod pending_reply;
mod query;
mod queue;
mod recover;
mod replan;
mod replicas;
mod send;
mod settings;
mod shared_read;
mod subscribe;
mod supervise;
mod upkeep;
mod visibility;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::{ArcSwap, ArcSwapOption};
use duta_types::{Error, ErrorKind, Timestamp};
use foldhash::HashMap;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use approve::Approval;
pub use disk::StorageMetrics;
pub use erasure::{ERASED, ErasedTask};
pub use idempotency::REPEAT;
pub use send::StreamReply;
pub use settings::EngineSettings;
pub use shared_read::TaskRead;
pub use subscribe::{StreamEnd, Subscription, SubscriptionEvent};

use crate::admin::WrongTries;
use crate::audit::RefusalLimiter;
use crate::ext::*;
use crate::id::KeyGenerator;
use crate::log::TaskStateMachine;
use crate::metrics::EngineMetrics;
use crate::overload::{
    Bulkheads, MemoryBudget, QueueLoad, Reservation, SourceCall, SourceLoad, SourceName,
    SourceRoute,
};
use crate::store::{Cluster, CommitError, IdempotencyKey, StoreError, StoredTask, TaskHead};
use crate::webhook::{DeliveryLimits, SenderRegistry};
use crate::{AgentCall, AnyAgent, Caller, Store, TaskId, TaskLimits, WebhookClient};
use concurrency::{ConcurrencyLimit, exceeded};
use live_task::LiveTasks;

/// How long a drain waits for a turn that the next process could go on with. Most reads end sooner,
/// so their callers notice nothing.
const HAND_OVER_AFTER: Duration = Duration::from_secs(1);
/// How long stopped turns get to record their end and clean up, when the engine closes.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

/// Runs the tasks of a set of agents on one store. Clones share it.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<EngineInner>);

pub(crate) struct EngineInner {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) agents: ArcSwap<HashMap<Arc<str>, AnyAgent>>,
    limits: ArcSwap<TaskLimits>,
    keys: KeyGenerator,
    /// See [`crate::store::FORMAT_1_MARKER`].
    format_1_keys_end: Option<Timestamp>,
    format_1_scopes: format_1_scopes::Format1Scopes,
    live_tasks: LiveTasks,
    idle_tasks: idle_tasks::IdleTasks,
    shared_reads: shared_read::SharedReads,
    pub(crate) memory: MemoryBudget,
    bulkheads: Bulkheads,
    disk: disk::DiskUsage,
    upkeep: upkeep::UpkeepFailures,
    damaged: recover::DamagedTasks,
    pub(crate) refusals: Mutex<RefusalLimiter>,
    pub(crate) metrics: EngineMetrics,
    pub(crate) wrong_tries: WrongTries,
    running: ConcurrencyLimit,
    streams: ConcurrencyLimit,
    pub(crate) has_valid_credential: Box<dyn Fn(&Caller) -> bool + Send + Sync>,
    /// `None` where webhooks are off.
    pub(crate) webhook_client: ArcSwapOption<WebhookClient>,
    pub(crate) delivery_limits: DeliveryLimits,
    pub(crate) senders: SenderRegistry,
    /// Counts the webhooks that have events to deliver.
    pub(crate) backlog: ConcurrencyLimit,
    /// Every Tokio task that writes.
    writers: TaskTracker,
    /// Once this is cancelled, no new turn starts.
    pub(crate) draining: CancellationToken,
    /// Once this is cancelled, turns that the next process can go on with are stopped.
    handing_over: CancellationToken,
    /// Once this is cancelled, turns that still run are stopped.
    halted: CancellationToken,
    /// Once this is cancelled, open streams end, and webhooks are left for the next start.
    pub(crate) closed: CancellationToken,
}

/// What the engine holds in memory just now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gauges {
    /// Tasks that are being run or watched.
    pub live_tasks: usize,
    /// Turns that are running.
    pub running: usize,
    /// Streams that are open.
    pub streams: usize,
    /// Webhooks that have events yet to be delivered.
    pub webhook_backlog: usize,
}

impl Engine {
    /// Takes over the tasks that were left running by a process that died, and starts the upkeep.
    ///
    /// `has_valid_credential` says whether a caller could still sign in with its scopes.
    pub async fn start(
        store: Arc<dyn Store>,
        settings: EngineSettings,
        has_valid_credential: impl Fn(&Caller) -> bool + Send + Sync + 'static,
    ) -> Result<Self, StoreError> {
        let backlog = "webhooks with undelivered events";
        let engine = Self(Arc::new(EngineInner {
            keys: KeyGenerator::after(store.last_key().await?),
            format_1_keys_end: idempotency::format_1_keys_end(&*store).await?,
            store,
            agents: ArcSwap::default(),
            format_1_scopes: Default::default(),
            live_tasks: LiveTasks::default(),
            idle_tasks: Default::default(),
            shared_reads: Default::default(),
            memory: MemoryBudget::new(None),
            bulkheads: Bulkheads::default(),
            disk: Default::default(),
            upkeep: Default::default(),
            damaged: Default::default(),
            refusals: Mutex::default(),
            metrics: EngineMetrics::default(),
            wrong_tries: WrongTries::default(),
            running: ConcurrencyLimit::new("running tasks", "max_running"),
            streams: ConcurrencyLimit::new("open streams", "max_streams"),
            has_valid_credential: Box::new(has_valid_credential),
            webhook_client: ArcSwapOption::empty(),
            senders: SenderRegistry::default(),
            delivery_limits: DeliveryLimits::default(),
            backlog: ConcurrencyLimit::new(backlog, "max_webhook_backlog"),
            limits: ArcSwap::default(),
            writers: TaskTracker::new(),
            draining: CancellationToken::new(),
            handing_over: CancellationToken::new(),
            halted: CancellationToken::new(),
            closed: CancellationToken::new(),
        }));
        engine.apply(settings);
        engine.record_audit_disabled().await?;
        engine.start_finding_scopes().await;
        let is_recovered = engine.recover().await?;
        engine.start_measuring_disk().await;
        engine.start_upkeep();
        engine.start_polling_erasures();
        engine.start_flushing_refusal_counts();
        if engine.cluster().is_some() {
            engine.start_polling_replicas();
        }
        if engine.cluster().is_some() || !is_recovered {
            engine.start_recovery_loop();
        }
        Ok(engine)
    }

    /// The store that it runs on.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.0.store
    }

    /// Whether it keeps an audit trail.
    pub fn has_audit_trail(&self) -> bool {
        self.limits().audit
    }

    /// Whether a message sent now could be stored and run.
    pub fn is_ready(&self) -> bool {
        self.0.store.is_healthy() && !self.0.draining.is_cancelled()
    }

    /// How long `caller`'s finished tasks are kept.
    pub fn retention(&self, caller: &Caller) -> Duration {
        let TaskLimits { retention, anonymous_retention, .. } = **self.limits();
        if caller.is_anonymous() { anonymous_retention.min(retention) } else { retention }
    }

    /// What the engine holds in memory just now.
    pub fn gauges(&self) -> Gauges {
        let EngineInner { live_tasks, running, streams, backlog, .. } = &*self.0;
        Gauges {
            live_tasks: live_tasks.len(),
            running: running.total(),
            streams: streams.total(),
            webhook_backlog: backlog.total(),
        }
    }

    /// The budget of bytes in memory.
    pub fn memory(&self) -> &MemoryBudget {
        &self.0.memory
    }

    /// The load of each source that has been called, by its agent and its name.
    pub fn source_loads(&self) -> Vec<(SourceName, SourceLoad)> {
        self.0.bulkheads.loads()
    }

    /// The load of the slots that all commands share, once a command has been called.
    pub fn command_load(&self) -> Option<QueueLoad> {
        self.0.bulkheads.command_load()
    }

    /// What the engine has done since it started.
    pub fn metrics(&self) -> &EngineMetrics {
        &self.0.metrics
    }

    /// Refuses new messages, lets running turns finish, and ends the streams. Reading still works.
    ///
    /// Reads and followed jobs are soon left for the next process. Other turns that outlast
    /// `drain_timeout` or `hurry` are stopped, and treated as after a crash.
    pub async fn drain(&self, hurry: impl Future<Output = ()>) {
        let EngineInner { store, writers, draining, handing_over, halted, closed, .. } = &*self.0;
        draining.cancel();
        writers.close();
        let finished = async {
            let _ = tokio::time::timeout(HAND_OVER_AFTER, writers.wait()).await;
            if store.is_durable() {
                handing_over.cancel();
            }
            writers.wait().await;
        };
        tokio::select! {
            _ = tokio::time::timeout(self.limits().drain_timeout, finished) => {}
            () = hurry => {}
        }
        halted.cancel();
        if tokio::time::timeout(CLOSE_TIMEOUT, writers.wait()).await.is_err() {
            tracing::warn!("some turns did not stop in time, and are left as after a crash");
        }
        closed.cancel();
    }

    /// Whether this is the first use of the value that `names` identify, such as a nonce. The use
    /// is remembered until `expires`.
    pub async fn is_first_use(&self, names: &[&str], expires: Timestamp) -> Result<bool, Error> {
        let digest = Sha256::digest(serde_json::json!(names).to_string()).into();
        Ok(self.0.store.take_idempotency_key(IdempotencyKey { digest, expires }).await?)
    }

    /// Runs `work` until the engine has drained.
    pub fn until_closed<F: Future>(
        &self,
        work: F,
    ) -> impl Future<Output = Option<F::Output>> + use<F> {
        self.0.closed.clone().run_until_cancelled_owned(work)
    }

    /// Closes the store. Call it after [`Self::drain`].
    pub async fn close(&self) {
        self.flush_refusal_counts().await;
        self.0.store.close().await;
    }

    pub(crate) fn new_key(&self) -> u64 {
        self.0.keys.next(self.cluster().map_or(0, Cluster::number))
    }

    /// Runs `job` over and over until `stop`. Each run returns the pause before the next.
    pub(crate) fn run_periodically<F>(
        &self,
        stop: CancellationToken,
        job: impl Fn(Self) -> F + Send + 'static,
    ) where
        F: Future<Output = Duration> + Send,
    {
        // The reference is weak, so that an engine which is dropped without a drain still closes
        // its store.
        let inner = Arc::downgrade(&self.0);
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            while let Some(inner) = inner.upgrade() {
                let round = job(Self(inner));
                tokio::time::sleep(round.await).await;
            }
        }));
    }

    fn restore(&self, stored: StoredTask) -> Result<TaskStateMachine, StoreError> {
        TaskStateMachine::restore(stored, self.limits().max_task_size)
    }

    /// The memory of the request that `call` came in, or else a new reservation of its caller's.
    fn reservation(&self, call: &AgentCall) -> Reservation {
        call.reservation.clone().unwrap_or_else(|| self.0.memory.reservation(call.caller.owner()))
    }

    pub(crate) fn source_call(
        &self,
        route: SourceRoute,
        call: &AgentCall,
        skill: Option<Arc<str>>,
        is_read_only: bool,
    ) -> SourceCall {
        SourceCall::new(route, call, skill, is_read_only, &self.0.bulkheads)
    }

    /// Loads a task that the caller may see. Any other task is reported as not found.
    async fn find(&self, call: &AgentCall, id: &str) -> Result<StoredTask, Error> {
        let id = parse_id(id)?;
        let stored =
            self.reservation(call).try_read(|room| self.0.store.load_within(id, room)).await?;
        stored.filter(|stored| self.may_see(call, &stored.head)).ok_or_else(not_found)
    }

    /// Does what [`Self::find`] does, without the cost of reading the log.
    pub(crate) async fn find_head(&self, call: &AgentCall, id: &str) -> Result<TaskHead, Error> {
        let head = self.head_of(parse_id(id)?).await?;
        head.filter(|head| self.may_see(call, head)).ok_or_else(not_found)
    }

    /// The head of the task with this id. The store looks up the key alone, so the secret is
    /// compared here.
    pub(crate) async fn head_of(&self, id: TaskId) -> Result<Option<TaskHead>, StoreError> {
        Ok(self.0.store.head(id.key).await?.filter(|head| head.id == id))
    }

    /// What to tell the caller whose write was not applied.
    pub(crate) fn commit_error(&self, error: CommitError) -> Error {
        let TaskLimits { max_waiting, max_webhooks, .. } = **self.limits();
        match error {
            CommitError::TooManyWaiting => exceeded(max_waiting, "waiting tasks", "max_waiting"),
            CommitError::TooManyWebhooks => Error::new(
                ErrorKind::LimitExceeded,
                format!("a task may have at most {max_webhooks} webhooks (limits.max_webhooks)"),
            ),
            CommitError::OverQuota => self.over_quota(),
            CommitError::Fenced | CommitError::KeyHeld(_) => Error::new(
                ErrorKind::UnsupportedOperation,
                "another call has just changed the task, and this one did not; read it anew",
            ),
            CommitError::Failed(error) => error.into(),
        }
    }

    /// Runs a write on a Tokio task of its own, so that a caller who hangs up cannot cut it short.
    pub(crate) async fn detached<T: Send + 'static>(
        &self,
        write: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        tokio::select! {
            biased;
            written = self.0.writers.spawn(write) => written.unwrap_or_else(|_| Err(stopping())),
            () = self.store_unreachable() => Err(in_doubt()),
        }
    }

    /// Resolves while a commit could be in doubt for longer than a caller should wait.
    async fn store_unreachable(&self) {
        match self.cluster() {
            Some(cluster) => cluster.until_unreachable().await,
            None => std::future::pending().await,
        }
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("gauges", &self.gauges()).finish_non_exhaustive()
    }
}

pub(crate) fn parse_id(id: &str) -> Result<TaskId, Error> {
    TaskId::parse(id).ok_or_else(not_found)
}

pub(crate) fn not_found() -> Error {
    Error::new(ErrorKind::TaskNotFound, "task not found")
}

fn stopping() -> Error {
    Error::new(ErrorKind::Unavailable, "the server is stopping; try again shortly")
        .with_retry_after(Duration::from_secs(1))
}

fn in_doubt() -> Error {
    let message = "the task store is failing, and may or may not have recorded this call; \
                   send the very same call again later";
    Error::new(ErrorKind::Unavailable, message).with_retry_after(Duration::from_secs(5))
}

fn state_name(state: duta_types::TaskState) -> &'static str {
    state.name().trim_start_matches("TASK_STATE_")
}
