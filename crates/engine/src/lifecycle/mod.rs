//! The engine: the protocol's operations on tasks, a file for each step of a task's life.

mod cancel;
mod cell;
mod drive;
mod hold;
mod query;
mod quota;
mod recover;
mod send;
mod subscribe;
mod upkeep;
mod verdict;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use duta_types::{Error, ErrorKind};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use send::Streamed;
pub use subscribe::{Delivery, Subscription, Until};

use crate::id::Keys;
use crate::store::{Head, StoreError, Stored};
use crate::{AnyAgent, Caller, Store, TaskId, TaskLimits};
use cell::Cells;
use quota::Quota;

/// How long stopped turns get to record their end and clean up, when the engine closes.
const CLOSING_TIME: Duration = Duration::from_secs(3);

/// Runs the tasks of a set of agents on one store. Clones share it.
#[derive(Clone)]
pub struct Engine(Arc<Core>);

struct Core {
    store: Arc<dyn Store>,
    agents: HashMap<Arc<str>, AnyAgent>,
    limits: TaskLimits,
    keys: Keys,
    cells: Cells,
    running: Quota,
    streams: Quota,
    /// Every Tokio task that writes.
    writers: TaskTracker,
    /// No new turn starts.
    draining: CancellationToken,
    /// Turns that still run are stopped.
    halted: CancellationToken,
    /// Streams that are still open end.
    closed: CancellationToken,
}

/// Who calls which agent. Admission has verified both.
#[derive(Clone, Debug)]
pub struct Call {
    /// The agent's name.
    pub agent: Arc<str>,
    /// The caller.
    pub caller: Caller,
}

impl Call {
    fn may_see(&self, head: &Head) -> bool {
        head.agent == self.agent && self.caller.may_see(&head.owner)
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
}

impl Engine {
    /// Takes over the tasks that were running when the store was last used, and starts the upkeep.
    pub async fn start(
        store: Arc<dyn Store>,
        agents: impl IntoIterator<Item = (Arc<str>, AnyAgent)>,
        limits: TaskLimits,
    ) -> Result<Self, StoreError> {
        let agents = agents.into_iter().collect();
        let engine = Self(Arc::new(Core {
            keys: Keys::after(store.last_key().await?),
            store,
            agents,
            cells: Cells::default(),
            running: Quota::new("running tasks", "max_running", limits.max_running),
            streams: Quota::new("open streams", "max_streams", limits.max_streams),
            limits,
            writers: TaskTracker::new(),
            draining: CancellationToken::new(),
            halted: CancellationToken::new(),
            closed: CancellationToken::new(),
        }));
        engine.recover().await?;
        engine.start_upkeep();
        Ok(engine)
    }

    /// Whether a message sent now could be stored and run.
    pub fn is_ready(&self) -> bool {
        self.0.store.is_healthy() && !self.0.draining.is_cancelled()
    }

    /// What the engine holds in memory just now.
    pub fn gauges(&self) -> Gauges {
        let Core { cells, running, streams, .. } = &*self.0;
        Gauges { live_tasks: cells.len(), running: running.total(), streams: streams.total() }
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
            tracing::warn!("some turns did not stop in time; the next start deals with them");
        }
        closed.cancel();
    }

    /// Lets go of the store, after [`Self::drain`].
    pub async fn close(&self) {
        self.0.store.close().await;
    }

    fn agent(&self, name: &str) -> Result<&AnyAgent, Error> {
        let missing =
            || Error::new(ErrorKind::InvalidParams, format!("there is no agent {name:?}"));
        self.0.agents.get(name).ok_or_else(missing)
    }

    /// Loads a task that the caller may see. Anyone else's is exactly as if it did not exist.
    async fn find(&self, call: &Call, id: &str) -> Result<Stored, Error> {
        let stored = self.0.store.load(parse_id(id)?).await?;
        stored.filter(|stored| call.may_see(&stored.head)).ok_or_else(not_found)
    }

    /// The same, without the cost of its log.
    async fn find_head(&self, call: &Call, id: &str) -> Result<Head, Error> {
        let id = parse_id(id)?;
        let head = self.0.store.head(id.key).await?;
        head.filter(|head| head.id == id && call.may_see(head)).ok_or_else(not_found)
    }

    /// Runs a write on a Tokio task of its own, so that a caller who hangs up cannot cut it short.
    async fn detached<T: Send + 'static>(
        &self,
        write: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        self.0.writers.spawn(write).await.unwrap_or_else(|_| Err(stopping()))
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

fn not_found() -> Error {
    Error::new(ErrorKind::TaskNotFound, "task not found")
}

fn stopping() -> Error {
    Error::new(ErrorKind::Unavailable, "the server is stopping; try again shortly")
        .with_retry_after(Duration::from_secs(1))
}

fn state_name(state: duta_types::TaskState) -> &'static str {
    state.name().trim_start_matches("TASK_STATE_")
}
