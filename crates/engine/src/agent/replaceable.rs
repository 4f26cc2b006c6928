//! An agent that can be exchanged for another while it is served.

use std::any::Any;
use std::sync::Arc;

use parking_lot::RwLock;

use super::{Agent, AnyAgent, Failure, Incoming, Outcome, Plan, Profile, Released, Turn};

/// Stands for whichever agent it was last given. Clones stand for the same one.
///
/// A turn is run by the agent that planned it, whatever has taken its place since.
#[derive(Clone)]
pub struct Replaceable(Arc<RwLock<Current>>);

struct Current {
    agent: AnyAgent,
    /// Above every revision of the agents before it.
    base: u64,
}

struct Planned {
    agent: AnyAgent,
    carried: Option<Box<dyn Any + Send + Sync>>,
}

impl Replaceable {
    /// Stands for `agent` at first.
    pub fn new(agent: impl Agent) -> Self {
        Self(Arc::new(RwLock::new(Current { agent: AnyAgent::new(agent), base: 0 })))
    }

    /// Gives the card and all later messages to `agent`.
    pub fn replace(&self, agent: impl Agent) {
        let mut current = self.0.write();
        let base = current.base.wrapping_add(current.agent.revision()).wrapping_add(1);
        *current = Current { agent: AnyAgent::new(agent), base };
    }

    fn current(&self) -> AnyAgent {
        self.0.read().agent.clone()
    }
}

impl Agent for Replaceable {
    fn profile(&self) -> Profile {
        self.current().profile()
    }

    fn revision(&self) -> u64 {
        let current = self.0.read();
        current.base.wrapping_add(current.agent.revision())
    }

    fn plan(&self, incoming: &Incoming<'_>) -> Plan {
        let agent = self.current();
        let mut plan = agent.plan(incoming);
        let carried = plan.carried.take();
        plan.carrying(Planned { agent, carried })
    }

    async fn run(&self, mut turn: Turn) -> Result<Outcome, Failure> {
        let Planned { agent, carried } =
            turn.take_carried().ok_or("The turn was not planned by this agent.")?;
        turn.carried = carried;
        agent.run(turn).await
    }

    async fn release(&self, task: Released) {
        self.current().release(task).await;
    }
}
