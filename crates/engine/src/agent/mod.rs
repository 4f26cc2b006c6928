//! The trait that an agent implements, and what passes across it.

mod emission;
mod failure;
mod outbox;
pub(crate) mod outcome;
pub(crate) mod plan;
pub(crate) mod policy;
pub(crate) mod profile;
mod redaction;
pub(crate) mod released;
mod replaceable;
pub(crate) mod source;
mod start_hook;
mod turn;
mod turn_context;
pub(crate) mod wrapper;

use std::sync::Arc;

use futures_util::future::BoxFuture;

use crate::ext::*;

pub use emission::Protection;
pub(crate) use emission::{Emission, StatusContent};
pub use failure::Failure;
pub(crate) use failure::INTERNAL_ERROR;
pub(crate) use outbox::Outbox;
pub use outcome::Outcome;
pub(crate) use plan::PlanStep;
pub use plan::{Incoming, Mistake, Plan};
pub use policy::Policy;
pub use profile::{BuiltInSkills, Hints, Listing, NewSkills, Profile, SkillProfile};
pub use released::Released;
pub use replaceable::ReplaceableAgent;
pub use start_hook::{StartContext, StartHook};
pub use turn::{ArtifactWriter, Turn};
pub(crate) use turn_context::TurnContext;
pub use wrapper::{CallPreview, CapturedOutput, CapturedTurn, DeferredCall};

/// Something that does work for messages.
///
/// Each message starts a turn, which ends the task or leaves it waiting for the next message. A
/// waiting task holds no future and no memory, so its next turn may come after a restart. Ids,
/// timestamps, storage, ownership and streaming are the engine's business.
pub trait Agent: Send + Sync + 'static {
    /// What the card says about the agent. It is asked at start, and when [`Self::revision`] changes.
    fn profile(&self) -> Profile;

    /// A number that changes when the profile does. It is asked on each call, so it must be cheap.
    fn revision(&self) -> u64 {
        0
    }

    /// Decides what a message asks for, before anything is stored. It must have no effects.
    ///
    /// By default every message is run as work with effects, which anonymous callers may not start.
    fn plan(&self, incoming: &Incoming<'_>) -> Plan {
        let _ = incoming;
        Plan::run(Policy::effects())
    }

    /// Does the work of one turn. A panic fails the task.
    fn run(&self, turn: Turn) -> impl Future<Output = Result<Outcome, Failure>> + Send;

    /// Frees what the agent holds for a task that has a memo, and that was canceled or has run out
    /// of time. It gets five seconds, and is not called again after a crash.
    fn release(&self, task: Released) -> impl Future<Output = ()> + Send {
        drop(task);
        async {}
    }
}

/// An [`Agent`] of any type.
#[derive(Clone)]
pub struct AnyAgent(Arc<dyn DynAgent>);

impl AnyAgent {
    /// Erases `agent`'s type.
    pub fn new(agent: impl Agent) -> Self {
        Self(Arc::new(agent))
    }

    /// See [`Agent::profile`].
    pub fn profile(&self) -> Profile {
        self.0.profile()
    }

    /// See [`Agent::revision`].
    pub fn revision(&self) -> u64 {
        self.0.revision()
    }

    /// See [`Agent::release`].
    pub fn release(&self, task: Released) -> BoxFuture<'static, ()> {
        Arc::clone(&self.0).release(task)
    }

    /// See [`Agent::plan`].
    pub fn plan(&self, incoming: &Incoming<'_>) -> Plan {
        self.0.plan(incoming)
    }

    /// See [`Agent::run`].
    pub fn run(&self, turn: Turn) -> BoxFuture<'static, Result<Outcome, Failure>> {
        Arc::clone(&self.0).run(turn)
    }
}

trait DynAgent: Send + Sync {
    fn revision(&self) -> u64;
    fn release(self: Arc<Self>, task: Released) -> BoxFuture<'static, ()>;
    fn profile(&self) -> Profile;
    fn plan(&self, incoming: &Incoming<'_>) -> Plan;
    fn run(self: Arc<Self>, turn: Turn) -> BoxFuture<'static, Result<Outcome, Failure>>;
}

impl<A: Agent> DynAgent for A {
    fn revision(&self) -> u64 {
        Agent::revision(self)
    }

    fn release(self: Arc<Self>, task: Released) -> BoxFuture<'static, ()> {
        Box::pin(async move { Agent::release(&*self, task).await })
    }

    fn profile(&self) -> Profile {
        Agent::profile(self)
    }

    fn plan(&self, incoming: &Incoming<'_>) -> Plan {
        Agent::plan(self, incoming)
    }

    fn run(self: Arc<Self>, turn: Turn) -> BoxFuture<'static, Result<Outcome, Failure>> {
        Box::pin(turn.log_context().scope(async move { Agent::run(&*self, turn).await }))
    }
}
