//! The simulated database, the replicas, and the faults that strike them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use duta_engine::store::{CommitError, ReplicaSignal, StoredTask, TaskWrite};
use duta_engine::{AnyAgent, Engine, EngineSettings, TaskId};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::{Instant, sleep};

use crate::callers::SimulatedAgent;
use crate::history::Observations;
use crate::node::{Connectivity, Node};

/// A deliberate bug in the store, which the final check must catch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum StoreDefect {
    NoFence,
    NoIdempotency,
    AnswersEarly,
}

/// What the replicas share.
pub(crate) struct SharedState {
    pub(crate) defect: Option<StoreDefect>,
    pub(crate) tables: Mutex<Tables>,
    pub(crate) history: Mutex<Observations>,
    rng: Mutex<StdRng>,
}

#[derive(Default)]
pub(crate) struct Tables {
    /// Each with the replica that last wrote it.
    pub(crate) tasks: BTreeMap<u64, (StoredTask, u16)>,
    pub(crate) idempotency_keys: BTreeMap<[u8; 32], TaskId>,
    pub(crate) leases: BTreeMap<u16, Instant>,
    pub(crate) inbox: Vec<(u16, u64, ReplicaSignal)>,
}

impl SharedState {
    pub(crate) fn random(&self, range: Range<u64>) -> u64 {
        self.rng.lock().random_range(range)
    }

    /// Mostly a moment, and now and then long enough for a race to turn out the other way.
    pub(crate) async fn delay(&self) {
        let longest = [3, 3, 3, 3, 3, 30, 30, 300][self.random(0..8) as usize];
        sleep(Duration::from_millis(self.random(0..longest))).await;
    }

    pub(crate) fn apply(&self, write: TaskWrite, replica: u16) -> Result<(), CommitError> {
        let Tables { tasks, idempotency_keys, .. } = &mut *self.tables.lock();
        let TaskWrite { head, fence, segment, .. } = write;
        let key = write.idempotency_key.filter(|_| self.defect != Some(StoreDefect::NoIdempotency));
        if let Some(holder) = key.and_then(|key| idempotency_keys.get(&key.digest)) {
            self.history.lock().count("repeated");
            return Err(CommitError::KeyHeld(*holder));
        }
        let before = tasks.get(&head.id.key).map(|(stored, _)| stored);
        if before.map(|stored| stored.head.fence()) != fence
            && self.defect != Some(StoreDefect::NoFence)
        {
            self.history.lock().count("fenced");
            return Err(CommitError::Fenced);
        }
        let mut segments = before.map(|stored| stored.segments.clone()).unwrap_or_default();
        segments.retain(|kept| kept.first <= fence.map_or(0, |fence| fence.last));
        segments.extend(segment);
        idempotency_keys.extend(key.map(|key| (key.digest, head.id)));
        tasks.insert(head.id.key, (StoredTask { head, segments }, replica));
        Ok(())
    }
}

pub(crate) struct World {
    pub(crate) shared: Arc<SharedState>,
    replicas: Mutex<Vec<(Engine, Arc<Node>)>>,
}

impl World {
    pub(crate) async fn new(seed: u64, defect: Option<StoreDefect>) -> Self {
        let rng = Mutex::new(StdRng::seed_from_u64(seed));
        let shared = Arc::new(SharedState {
            defect,
            tables: Mutex::default(),
            history: Mutex::default(),
            rng,
        });
        let world = Self { shared, replicas: Mutex::default() };
        world.heal().await;
        world
    }

    /// Any replica, as a load balancer would pick.
    pub(crate) fn pick(&self) -> (Engine, Arc<Node>) {
        let replicas = self.replicas.lock();
        replicas[self.shared.random(0..replicas.len() as u64) as usize].clone()
    }

    pub(crate) async fn inject_faults(&self) {
        loop {
            sleep(Duration::from_millis(self.shared.random(0..4000))).await;
            let (engine, node) = self.pick();
            let duration = Duration::from_millis(self.shared.random(100..16_000));
            match self.shared.random(0..5) {
                0 => node.inject(Connectivity::Cut, duration),
                1 | 2 => node.inject(Connectivity::Stalled, duration),
                dies => {
                    self.start().await;
                    self.replicas.lock().retain(|(_, other)| !Arc::ptr_eq(other, &node));
                    tokio::spawn(async move {
                        if dies == 3 {
                            engine.drain(sleep(duration / 8)).await;
                            engine.close().await;
                        }
                        node.die();
                    });
                }
            }
        }
    }

    /// Ends all faults, and leaves three healthy replicas.
    pub(crate) async fn heal(&self) {
        self.replicas.lock().iter().for_each(|(_, node)| node.recover());
        while self.replicas.lock().len() < 3 {
            self.start().await;
        }
    }

    async fn start(&self) {
        let node = Node::join(&self.shared);
        let agents = [("clerk".into(), AnyAgent::new(SimulatedAgent(Arc::clone(&node))))];
        let engine = Engine::start(
            node.clone(),
            EngineSettings { agents: agents.into(), ..EngineSettings::default() },
            |_| true,
        )
        .await;
        self.replicas.lock().push((engine.unwrap(), node));
    }
}
