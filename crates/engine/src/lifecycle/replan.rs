//! Plans and authorises a stored turn again, since its agent and rules may have changed meanwhile.

use super::Engine;
use super::authorize::{Authorization, plan_and_authorize};
use super::drive::TurnWork;
use crate::agent::PlanStep;
use crate::log::{TaskStateMachine, TurnNotes};
use crate::{AgentCall, Caller, Incoming, Plan};

/// A stored turn that its agent would still run.
pub(super) struct Replanned {
    pub(super) plan: Plan,
    pub(super) authorization: Authorization,
    pub(super) work: TurnWork,
}

impl Engine {
    /// The work of a turn that was cut off, if it is still authorised and is safe to run or resume.
    pub(super) fn replan_for_recovery(&self, machine: &TaskStateMachine) -> Option<TurnWork> {
        let run = machine.rerunnable()?;
        let Replanned { plan, authorization, work } = self.replan(machine, run)?;
        let is_safe = match (run.bookmarked, &run.job) {
            (true, _) => plan.resumes,
            (false, Some(_)) => plan.follows_jobs,
            (false, None) => plan.policy.is_read_only(),
        };
        let may_start =
            run.approved || run.is_resumable() || matches!(authorization, Authorization::Granted);
        ((is_safe || run.handed_over) && may_start).then_some(work)
    }

    /// Plans a turn from what is stored of it. Returns `None` unless it is still a call of the same
    /// skill, and one that its caller may make.
    pub(super) fn replan(&self, machine: &TaskStateMachine, run: &TurnNotes) -> Option<Replanned> {
        let head = machine.head();
        let agent = self.agent(&head.agent).ok()?;
        let caller = Caller::restored(head.owner.clone(), run.grants.clone());
        let incoming = Incoming {
            memo: machine.memo(),
            bookmark: machine.bookmark(),
            extensions: &run.extensions,
            resumed: run.bookmarked,
            has_job: run.job.is_some(),
            ..Incoming::new(machine.message(), &run.metadata, &caller)
        };
        let (mut plan, authorization) = plan_and_authorize(agent, &incoming).ok()?;
        let is_same_call =
            matches!(plan.step, PlanStep::Run) && (plan.skill == run.skill || run.bookmarked);
        if !is_same_call || matches!(authorization, Authorization::NeedsSignIn) {
            return None;
        }
        let call = AgentCall {
            extensions: run.extensions.clone(),
            ..AgentCall::new(head.agent.clone(), caller)
        };
        let work =
            TurnWork { agent: agent.clone(), call: call.into(), carried: plan.carried.take() };
        Some(Replanned { plan, authorization, work })
    }
}
