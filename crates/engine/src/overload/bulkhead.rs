//! What keeps one source's trouble from spreading: its slots, its queue, its timeout and its health.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::health::SourceHealth;
use super::{FairQueue, QueueLoad, Share};
use crate::Owner;

const DEFAULT_MAX_CALLS: usize = 256;

/// The bounds on the calls of one source, as it has been loaded.
#[derive(Debug)]
pub struct Bulkhead {
    /// What tells its source from the agent's others, such as `openapi`.
    name: Arc<str>,
    /// Where the source is, in words for the operator that hold no secret.
    address: String,
    max_calls: usize,
    /// For a command: the slots that all commands share.
    pub(super) commands: Option<FairQueue<Owner>>,
    /// A reload may have mended what was wrong, so this starts afresh with each.
    pub(super) health: Mutex<SourceHealth>,
    /// They are found at the first call, when the source's agent is known.
    queues: OnceLock<Arc<SourceQueues>>,
}

/// The queues of a source. They outlast a reload, so that its earlier calls still count.
#[derive(Debug)]
pub(super) struct SourceQueues {
    /// Tells the source from every other in the process.
    pub(super) number: u64,
    /// Names the source in the log.
    pub(super) description: String,
    pub(super) calls: FairQueue<Owner>,
    /// Counts each caller's tasks here, whether they run, are queued or follow a job.
    pub(super) tasks: FairQueue<Owner>,
    /// How many tasks have yet to start.
    pub(super) queued: AtomicUsize,
    /// How many of its replies have had each HTTP status.
    pub(super) responses: Mutex<BTreeMap<u16, u64>>,
}

/// The source that a plan's work calls.
#[derive(Clone, Debug)]
pub struct SourceRoute {
    /// The bounds of that source.
    pub bulkhead: Arc<Bulkhead>,
    /// How long the source may be silent, if the operator has said so.
    pub timeout: Option<Duration>,
    /// Whether the turn is a wrapper's, which only holds the slot until it runs the call.
    pub is_reserved: bool,
}

/// How busy a source is.
#[derive(Clone, Debug, Default)]
pub struct SourceLoad {
    /// Its slots. `waiting` counts every task that is queued for it.
    pub calls: QueueLoad,
    /// Whether the calls of some caller fail fast.
    pub is_down: bool,
    /// How many of its replies have had each HTTP status.
    pub responses: BTreeMap<u16, u64>,
}

/// A source's agent, and its name there.
pub type SourceName = (Arc<str>, Arc<str>);

impl Bulkhead {
    /// The bulkhead of the source with this `name`. A command also needs one of the `commands`.
    pub fn new(
        name: Arc<str>,
        address: String,
        max_calls: Option<usize>,
        commands: Option<FairQueue<Owner>>,
    ) -> Self {
        let (max_calls, health) = (max_calls.unwrap_or(DEFAULT_MAX_CALLS), Mutex::default());
        Self { name, address, max_calls, commands, health, queues: OnceLock::new() }
    }

    /// What tells its source from the agent's others.
    pub fn name(&self) -> &Arc<str> {
        &self.name
    }

    /// Where its source is.
    pub fn address(&self) -> &str {
        &self.address
    }
}

/// The sources that an engine has called.
#[derive(Default)]
pub(crate) struct Bulkheads(Mutex<BTreeMap<SourceName, KnownSource>>);

struct KnownSource {
    queues: Arc<SourceQueues>,
    /// The bulkhead of its latest form.
    latest: Weak<Bulkhead>,
}

impl Bulkheads {
    /// The queues of the source that `agent` calls through `bulkhead`. The first call of a source
    /// that has been loaded anew puts its `max_calls` in force.
    pub(super) fn queues(&self, agent: &Arc<str>, bulkhead: &Arc<Bulkhead>) -> Arc<SourceQueues> {
        let find = || {
            let Bulkhead { name, max_calls, .. } = &**bulkhead;
            let mut all = self.0.lock();
            all.retain(|(of, known_as), known| {
                known.is_in_use() || (of, known_as) == (agent, name)
            });
            let known =
                all.entry((Arc::clone(agent), name.clone())).or_insert_with(|| KnownSource {
                    queues: SourceQueues::new(format!("the {name} source of `{agent}`")).into(),
                    latest: Weak::new(),
                });
            known.latest = Arc::downgrade(bulkhead);
            known.queues.calls.resize(*max_calls);
            Arc::clone(&known.queues)
        };
        Arc::clone(bulkhead.queues.get_or_init(find))
    }

    pub(crate) fn loads(&self) -> Vec<(SourceName, SourceLoad)> {
        let load = |KnownSource { queues, latest }: &KnownSource| SourceLoad {
            calls: QueueLoad { waiting: queues.queued.load(Relaxed), ..queues.calls.load() },
            is_down: latest.upgrade().is_some_and(|latest| latest.health.lock().is_down()),
            responses: queues.responses.lock().clone(),
        };
        let all = self.0.lock();
        let in_use = all.iter().filter(|(_, known)| known.is_in_use());
        in_use.map(|(name, known)| (name.clone(), load(known))).collect()
    }

    /// The load of the slots that commands share, once one has run.
    pub(crate) fn command_load(&self) -> Option<QueueLoad> {
        self.0.lock().values().find_map(|it| Some(it.latest.upgrade()?.commands.as_ref()?.load()))
    }
}

impl KnownSource {
    /// Whether some form of the source is still served, or still has a call.
    fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.queues) > 1
    }
}

impl SourceQueues {
    fn new(description: String) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self {
            number: NEXT.fetch_add(1, Relaxed),
            description,
            calls: FairQueue::new(0, Share::AllIfAlone),
            tasks: FairQueue::new(usize::MAX, Share::Most),
            queued: AtomicUsize::new(0),
            responses: Mutex::default(),
        }
    }
}
