//! What keeps one source's trouble from spreading: its slots, its queue, its timeout and its health.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::health::SourceHealth;
use super::{FairQueue, QueueLoad, Share};
use crate::Owner;

const DEFAULT_MAX_CALLS: usize = 256;

/// The bounds on the calls of one source.
#[derive(Debug)]
pub struct Bulkhead {
    /// Tells it from every other in the process.
    pub(super) number: u64,
    /// What tells its source from the agent's others, such as `openapi`.
    name: String,
    /// The agent that it was first used for.
    pub(super) agent: OnceLock<Arc<str>>,
    pub(super) calls: FairQueue<Owner>,
    /// For a command: the slots that all commands share.
    pub(super) commands: Option<FairQueue<Owner>>,
    /// Counts each caller's tasks here, whether they run, are queued or follow a job.
    pub(super) tasks: FairQueue<Owner>,
    pub(super) health: Mutex<SourceHealth>,
    /// How many tasks have yet to start.
    pub(super) queued: AtomicU64,
}

/// The source that a plan's work calls.
#[derive(Clone, Debug)]
pub struct SourceRoute {
    /// The bounds of that source.
    pub bulkhead: Arc<Bulkhead>,
    /// How long the source may be silent, if the operator has said so.
    pub timeout: Option<Duration>,
}

/// How busy a source is.
#[derive(Clone, Copy, Debug, Default)]
pub struct SourceLoad {
    /// Its slots. `waiting` counts every task that is queued for it.
    pub calls: QueueLoad,
    /// Whether the calls of some caller fail fast.
    pub is_down: bool,
}

impl Bulkhead {
    /// The bulkhead of the source with this `name`. A command also needs one of the `commands`.
    pub fn new(name: String, max_calls: Option<usize>, commands: Option<FairQueue<Owner>>) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self {
            number: NEXT.fetch_add(1, Relaxed),
            name,
            agent: OnceLock::new(),
            calls: FairQueue::new(max_calls.unwrap_or(DEFAULT_MAX_CALLS), Share::AllIfAlone),
            commands,
            tasks: FairQueue::new(usize::MAX, Share::Most),
            health: Mutex::default(),
            queued: AtomicU64::new(0),
        }
    }

    /// Names it in the log.
    pub(super) fn describe(&self) -> String {
        format!("the {} source of `{}`", self.name, self.agent.get().map_or("", |name| name))
    }
}

/// The bulkheads that an engine has used, for its metrics.
#[derive(Default)]
pub(crate) struct Bulkheads(Mutex<Vec<Weak<Bulkhead>>>);

impl Bulkheads {
    pub(crate) fn add(&self, agent: &Arc<str>, bulkhead: &Arc<Bulkhead>) {
        bulkhead.agent.get_or_init(|| {
            let mut all = self.0.lock();
            all.retain(|known| known.strong_count() > 0);
            all.push(Arc::downgrade(bulkhead));
            Arc::clone(agent)
        });
    }

    fn live(&self) -> Vec<Arc<Bulkhead>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// The load of each source, by its agent and its name. After a reload, the calls that the earlier
    /// form of a source still has count with the later one's.
    pub(crate) fn loads(&self) -> BTreeMap<(Arc<str>, String), SourceLoad> {
        let mut loads = BTreeMap::<_, SourceLoad>::new();
        for bulkhead in self.live() {
            let Some(agent) = bulkhead.agent.get() else { continue };
            let load = loads.entry((Arc::clone(agent), bulkhead.name.clone())).or_default();
            let QueueLoad { capacity, used, .. } = bulkhead.calls.load();
            load.calls.capacity = capacity;
            load.calls.used += used;
            load.calls.waiting += bulkhead.queued.load(Relaxed) as usize;
            load.is_down = bulkhead.health.lock().is_down();
        }
        loads
    }

    /// The load of the slots that commands share, once one has run.
    pub(crate) fn command_load(&self) -> Option<QueueLoad> {
        self.live().iter().rev().find_map(|it| Some(it.commands.as_ref()?.load()))
    }
}
