//! An agent that can be exchanged for another while it is served.

use std::any::Any;
use std::sync::Arc;

use parking_lot::RwLock;

use super::{Agent, AnyAgent, Failure, Incoming, Outcome, Plan, Profile, Released, Turn};

/// Forwards to whichever agent it was last given. Clones share that agent.
///
/// A turn is run by the agent that planned it, even if another has taken its place since.
#[derive(Clone)]
pub struct ReplaceableAgent(Arc<RwLock<CurrentAgent>>);

struct CurrentAgent {
    agent: AnyAgent,
    /// Added to the agent's revision, so that the sum is above every revision of the earlier
    /// agents.
    base: u64,
}

struct PlannedTurn {
    agent: AnyAgent,
    carried: Option<Box<dyn Any + Send + Sync>>,
}

impl ReplaceableAgent {
    /// Forwards to `agent` until it is replaced.
    pub fn new(agent: impl Agent) -> Self {
        Self(Arc::new(RwLock::new(CurrentAgent { agent: AnyAgent::new(agent), base: 0 })))
    }

    /// Gives the card and all later messages to `agent`.
    pub fn replace(&self, agent: impl Agent) {
        let mut current = self.0.write();
        let base = current.base.wrapping_add(current.agent.revision()).wrapping_add(1);
        *current = CurrentAgent { agent: AnyAgent::new(agent), base };
    }

    fn current(&self) -> AnyAgent {
        self.0.read().agent.clone()
    }
}

impl Agent for ReplaceableAgent {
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
        plan.carrying(PlannedTurn { agent, carried })
    }

    async fn run(&self, mut turn: Turn) -> Result<Outcome, Failure> {
        let PlannedTurn { agent, carried } =
            turn.take_carried().ok_or("The turn was not planned by this agent.")?;
        turn.carried = carried;
        agent.run(turn).await
    }

    async fn release(&self, task: Released) {
        self.current().release(task).await;
    }
}
