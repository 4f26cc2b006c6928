//! The engine: the protocol's operations on tasks, a file for each step of a task's life.

mod approve;
mod cancel;
mod cell;
mod drive;
mod erasure;
mod format_1_scopes;
mod hang_up;
mod hold;
mod latest;
mod query;
mod quota;
mod recover;
mod repeat;
mod replan;
mod replicas;
mod riding;
mod rules;
mod send;
mod spending;
mod subscribe;
mod supervise;
mod upkeep;
mod verdict;
mod visibility;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use duta_types::{Error, ErrorKind, Timestamp, Trace, Version};
use foldhash::HashMap;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use approve::Approval;
pub use erasure::{ERASED, ErasedTask};
pub use send::Streamed;
pub use subscribe::{Delivery, Subscription, Until};

use crate::audit::Refusals;
use crate::id::Keys;
use crate::oversight::Meters;
use crate::store::{Cluster, CommitError, IdempotencyKey, StoreError, StoredTask, TaskHead};
use crate::telemetry::Arrival;
use crate::webhook::{Lanes, Senders};
use crate::{AnyAgent, Caller, Courier, Store, TaskId, TaskLimits};
use cell::Cells;
use quota::{Quota, exceeded};

/// How long stopped turns get to record their end and clean up, when the engine closes.
const CLOSING_TIME: Duration = Duration::from_secs(3);

/// Runs the tasks of a set of agents on one store. Clones share it.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Core>);

pub(crate) struct Core {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) agents: HashMap<Arc<str>, AnyAgent>,
    pub(crate) limits: TaskLimits,
    keys: Keys,
    /// See [`crate::store::FORMAT_1_MARKER`].
    format_1_claims_end: Option<Timestamp>,
    format_1_scopes: format_1_scopes::Format1Scopes,
    cells: Cells,
    damaged: recover::Damaged,
    pub(crate) refusals: Mutex<Refusals>,
    meters: Meters,
    running: Quota,
    streams: Quota,
    /// `None` where webhooks are off.
    pub(crate) courier: Option<Courier>,
    pub(crate) lanes: Lanes,
    pub(crate) senders: Senders,
    /// Webhooks that are due.
    pub(crate) backlog: Quota,
    /// Every Tokio task that writes.
    writers: TaskTracker,
    /// No new turn starts.
    draining: CancellationToken,
    /// Turns that still run are stopped.
    halted: CancellationToken,
    /// Streams that are still open end, and webhooks are left for the next start.
    pub(crate) closed: CancellationToken,
}

/// Who calls which agent. Admission has verified both.
#[derive(Clone, Debug)]
pub struct Call {
    /// The agent's name.
    pub agent: Arc<str>,
    /// The caller.
    pub caller: Caller,
    /// The version of the protocol that the caller speaks.
    pub version: Version,
    /// The agent's extensions that the caller has activated.
    pub extensions: Vec<Arc<str>>,
    /// The trace that the caller is in, if it has said.
    pub trace: Option<Trace>,
    /// The call's own place in a trace, if it is being watched.
    pub arrival: Option<Arc<Arrival>>,
    /// What a repeat of this call is known by, in place of its message's id and context.
    pub idempotency_key: Option<Arc<str>>,
}

impl Call {
    /// A call in 1.0, with no extensions.
    pub fn new(agent: Arc<str>, caller: Caller) -> Self {
        Self {
            agent,
            caller,
            version: Version::V1_0,
            extensions: Vec::new(),
            trace: None,
            arrival: None,
            idempotency_key: None,
        }
    }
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
    pub async fn start(
        store: Arc<dyn Store>,
        agents: impl IntoIterator<Item = (Arc<str>, AnyAgent)>,
        limits: TaskLimits,
        courier: Option<Courier>,
    ) -> Result<Self, StoreError> {
        let agents = agents.into_iter().collect();
        let engine = Self(Arc::new(Core {
            keys: Keys::after(store.last_key().await?),
            format_1_claims_end: repeat::format_1_claims_end(&*store).await?,
            store,
            agents,
            format_1_scopes: Default::default(),
            cells: Cells::default(),
            damaged: Default::default(),
            refusals: Mutex::default(),
            meters: Meters::default(),
            running: Quota::new("running tasks", "max_running", limits.max_running)
                .in_all("max_total_running", limits.max_total_running.max(limits.max_running)),
            streams: Quota::new("open streams", "max_streams", limits.max_streams),
            courier,
            senders: Senders::default(),
            lanes: Lanes::new(limits.max_deliveries_per_host),
            backlog: Quota::new(
                "webhooks with undelivered events",
                "max_webhook_backlog",
                limits.max_webhook_backlog,
            ),
            limits,
            writers: TaskTracker::new(),
            draining: CancellationToken::new(),
            halted: CancellationToken::new(),
            closed: CancellationToken::new(),
        }));
        engine.admit_to_no_audit().await?;
        engine.start_finding_scopes().await;
        engine.recover().await?;
        engine.start_upkeep();
        engine.watch_for_erasures();
        engine.start_counting_refusals();
        if engine.cluster().is_some() {
            engine.listen_to_replicas();
            engine.watch_for_deaths();
        }
        Ok(engine)
    }

    /// Whether a message sent now could be stored and run.
    pub fn is_ready(&self) -> bool {
        self.0.store.is_healthy() && !self.0.draining.is_cancelled()
    }

    /// How long `caller`'s finished tasks are kept.
    pub fn retention(&self, caller: &Caller) -> Duration {
        let TaskLimits { retention, anonymous_retention, .. } = self.0.limits;
        if caller.is_anonymous() { anonymous_retention.min(retention) } else { retention }
    }

    /// What the engine holds in memory just now.
    pub fn gauges(&self) -> Gauges {
        let Core { cells, running, streams, backlog, .. } = &*self.0;
        Gauges {
            live_tasks: cells.len(),
            running: running.total(),
            streams: streams.total(),
            webhook_backlog: backlog.total(),
        }
    }

    /// What the engine has done since it started.
    #[doc(hidden)]
    pub fn meters(&self) -> &Meters {
        &self.0.meters
    }

    /// Refuses new messages, lets running turns finish, and ends the streams. Reading still works.
    ///
    /// Turns that outlast `drain_timeout` or `hurry` are stopped, and treated as after a crash.
    pub async fn drain(&self, hurry: impl Future<Output = ()>) {
        let Core { writers, limits, draining, halted, closed, .. } = &*self.0;
        draining.cancel();
        writers.close();
        tokio::select! {
            _ = tokio::time::timeout(limits.drain_timeout, writers.wait()) => {}
            () = hurry => {}
        }
        halted.cancel();
        if tokio::time::timeout(CLOSING_TIME, writers.wait()).await.is_err() {
            tracing::warn!("some turns did not stop in time, and are left as after a crash");
        }
        closed.cancel();
    }

    /// Whether this is the first use of what `names` name, which is remembered until `expires`.
    pub async fn claim_once(&self, names: &[&str], expires: Timestamp) -> Result<bool, Error> {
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

    /// Lets go of the store, after [`Self::drain`].
    pub async fn close(&self) {
        self.store_counts().await;
        self.0.store.close().await;
    }

    pub(crate) fn new_key(&self) -> u64 {
        self.0.keys.next(self.cluster().map_or(0, Cluster::number))
    }

    /// Does `chore` over and over until `stop`, with the pause between that it asks for.
    pub(crate) fn repeat<F>(
        &self,
        stop: CancellationToken,
        chore: impl Fn(Self) -> F + Send + 'static,
    ) where
        F: Future<Output = Duration> + Send,
    {
        // Weak, so that an engine which is dropped without a drain still lets go of its store.
        let core = Arc::downgrade(&self.0);
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            while let Some(core) = core.upgrade() {
                let round = chore(Self(core));
                tokio::time::sleep(round.await).await;
            }
        }));
    }

    fn agent(&self, name: &str) -> Result<&AnyAgent, Error> {
        let missing =
            || Error::new(ErrorKind::InvalidParams, format!("there is no agent {name:?}"));
        self.0.agents.get(name).ok_or_else(missing)
    }

    /// Loads a task that the caller may see. Any other is exactly as if it did not exist.
    async fn find(&self, call: &Call, id: &str) -> Result<StoredTask, Error> {
        let stored = self.0.store.load(parse_id(id)?).await?;
        stored.filter(|stored| self.may_see(call, &stored.head)).ok_or_else(not_found)
    }

    /// The same, without the cost of its log.
    pub(crate) async fn find_head(&self, call: &Call, id: &str) -> Result<TaskHead, Error> {
        self.head_of(parse_id(id)?)
            .await?
            .filter(|head| self.may_see(call, head))
            .ok_or_else(not_found)
    }

    /// The store looks up the key alone, and the rest of an id is what cannot be guessed.
    pub(crate) async fn head_of(&self, id: TaskId) -> Result<Option<TaskHead>, Error> {
        Ok(self.0.store.head(id.key).await?.filter(|head| head.id == id))
    }

    /// What to tell the caller whose write was not applied.
    pub(crate) fn refusal(&self, error: CommitError) -> Error {
        let TaskLimits { max_waiting, max_webhooks, .. } = self.0.limits;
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
            () = self.store_away() => Err(in_doubt()),
        }
    }

    /// Resolves while a commit could be in doubt for longer than a caller should wait.
    async fn store_away(&self) {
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

fn parse_id(id: &str) -> Result<TaskId, Error> {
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
