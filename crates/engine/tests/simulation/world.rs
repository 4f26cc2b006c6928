//! The database, the replicas, and what befalls them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use duta_engine::store::{CommitError, Signal, Stored, Write};
use duta_engine::{AnyAgent, Engine, TaskId, TaskLimits};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::{Instant, sleep};

use crate::callers::Clerk;
use crate::history::History;
use crate::node::{Link, Node};

/// A way to break the store, which the history must show.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Flaw {
    NoFence,
    NoClaim,
    AnswersEarly,
}

/// What the replicas share.
pub(crate) struct Shared {
    pub(crate) flaw: Option<Flaw>,
    pub(crate) tables: Mutex<Tables>,
    pub(crate) history: Mutex<History>,
    dice: Mutex<StdRng>,
}

#[derive(Default)]
pub(crate) struct Tables {
    /// Each with the replica that last wrote it.
    pub(crate) tasks: BTreeMap<u64, (Stored, u16)>,
    pub(crate) claims: BTreeMap<[u8; 32], TaskId>,
    pub(crate) leases: BTreeMap<u16, Instant>,
    pub(crate) inbox: Vec<(u16, u64, Signal)>,
}

impl Shared {
    pub(crate) fn roll(&self, range: Range<u64>) -> u64 {
        self.dice.lock().random_range(range)
    }

    /// Mostly a moment, and now and then long enough for a race to turn out the other way.
    pub(crate) async fn delay(&self) {
        let longest = [3, 3, 3, 3, 3, 30, 30, 300][self.roll(0..8) as usize];
        sleep(Duration::from_millis(self.roll(0..longest))).await;
    }

    pub(crate) fn apply(&self, write: Write, replica: u16) -> Result<(), CommitError> {
        let Tables { tasks, claims, .. } = &mut *self.tables.lock();
        let Write { head, fence, segment, claim, .. } = write;
        let claim = claim.filter(|_| self.flaw != Some(Flaw::NoClaim));
        if let Some(holder) = claim.and_then(|claim| claims.get(&claim.digest)) {
            self.history.lock().count("repeated");
            return Err(CommitError::Claimed(*holder));
        }
        let before = tasks.get(&head.id.key).map(|(stored, _)| stored);
        if before.map(|stored| stored.head.fence()) != fence && self.flaw != Some(Flaw::NoFence) {
            self.history.lock().count("fenced");
            return Err(CommitError::Fenced);
        }
        let mut segments = before.map(|stored| stored.segments.clone()).unwrap_or_default();
        segments.retain(|kept| kept.first <= fence.map_or(0, |fence| fence.last));
        segments.extend(segment);
        claims.extend(claim.map(|claim| (claim.digest, head.id)));
        tasks.insert(head.id.key, (Stored { head, segments }, replica));
        Ok(())
    }
}

pub(crate) struct World {
    pub(crate) shared: Arc<Shared>,
    replicas: Mutex<Vec<(Engine, Arc<Node>)>>,
}

impl World {
    pub(crate) async fn new(seed: u64, flaw: Option<Flaw>) -> Self {
        let (tables, history) = Default::default();
        let dice = Mutex::new(StdRng::seed_from_u64(seed));
        let shared = Arc::new(Shared { flaw, tables, history, dice });
        let world = Self { shared, replicas: Mutex::default() };
        world.calm().await;
        world
    }

    /// Any replica, as a load balancer would pick.
    pub(crate) fn pick(&self) -> (Engine, Arc<Node>) {
        let replicas = self.replicas.lock();
        replicas[self.shared.roll(0..replicas.len() as u64) as usize].clone()
    }

    pub(crate) async fn rage(&self) {
        loop {
            sleep(Duration::from_millis(self.shared.roll(0..4000))).await;
            let (engine, node) = self.pick();
            let spell = Duration::from_millis(self.shared.roll(100..16_000));
            match self.shared.roll(0..5) {
                0 => node.suffer(Link::Cut, spell),
                1 | 2 => node.suffer(Link::Stalled, spell),
                dies => {
                    self.start().await;
                    self.replicas.lock().retain(|(_, other)| !Arc::ptr_eq(other, &node));
                    tokio::spawn(async move {
                        if dies == 3 {
                            engine.drain(sleep(spell / 8)).await;
                            engine.close().await;
                        }
                        node.die();
                    });
                }
            }
        }
    }

    /// Leaves three replicas that are well.
    pub(crate) async fn calm(&self) {
        self.replicas.lock().iter().for_each(|(_, node)| node.recover());
        while self.replicas.lock().len() < 3 {
            self.start().await;
        }
    }

    async fn start(&self) {
        let node = Node::join(&self.shared);
        let agents = [("clerk".into(), AnyAgent::new(Clerk(Arc::clone(&node))))];
        let engine = Engine::start(node.clone(), agents, TaskLimits::default(), None).await;
        self.replicas.lock().push((engine.unwrap(), node));
    }
}
