//! Plans and authorises a stored turn again, since its agent and rules may have changed meanwhile.

use super::Engine;
use super::authorize::{Authorization, plan_and_authorize};
use super::drive::{TurnReservations, TurnWork};
use crate::agent::PlanStep;
use crate::ext::*;
use crate::log::{TaskStateMachine, TurnNotes};
use crate::overload::{Reservation, SourceCall};
use crate::{AgentCall, Caller, Incoming, Plan};

/// A stored turn that its agent would still run.
pub(super) struct Replanned {
    pub(super) plan: Plan,
    pub(super) authorization: Authorization,
    pub(super) work: TurnWork,
}

impl Engine {
    /// A turn that was cut off, if it is still authorised and is safe to run or resume.
    pub(super) fn replan_for_recovery(&self, machine: &TaskStateMachine) -> Option<Replanned> {
        let run = machine.rerunnable()?;
        if run.handed_over || run.queued {
            return self.replan_unstarted(machine);
        }
        let replanned = self.replan(machine, run)?;
        let Replanned { plan, authorization, .. } = &replanned;
        let is_safe = match (run.bookmarked, &run.job) {
            (true, _) => plan.resumes,
            (false, Some(_)) => plan.follows_jobs,
            (false, None) => plan.policy.is_read_only(),
        };
        let may_start =
            run.approved || run.is_resumable() || matches!(authorization, Authorization::Granted);
        (is_safe && may_start).then_some(replanned)
    }

    /// A turn whose work has not begun, if it is still authorised.
    pub(super) fn replan_unstarted(&self, machine: &TaskStateMachine) -> Option<Replanned> {
        let run = machine.run()?;
        let is_granted = |it: &Replanned| matches!(it.authorization, Authorization::Granted);
        self.replan(machine, run).filter(|replanned| run.approved || is_granted(replanned))
    }

    /// Takes the places of a turn that was accepted earlier, which no limit refuses now.
    pub(super) fn readmit(
        &self,
        Replanned { plan, work, .. }: &mut Replanned,
        memory: Reservation,
    ) -> TurnReservations {
        work.call.reservation = Some(memory);
        let permit = self.0.running.acquire_unchecked(work.call.caller.owner());
        let (skill, is_read_only) = (plan.skill.clone(), plan.policy.is_read_only());
        let source =
            plan.route.take().map(|it| self.source_call(it, &work.call, skill, is_read_only));
        let source_task = source.as_ref().map(SourceCall::count);
        TurnReservations { source, source_task, ..TurnReservations::with_permit(permit) }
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
        let (mut plan, authorization) = plan_and_authorize(&agent, &incoming).ok()?;
        let is_same_call =
            matches!(plan.step, PlanStep::Run) && (plan.skill == run.skill || run.bookmarked);
        if !is_same_call || matches!(authorization, Authorization::NeedsSignIn) {
            return None;
        }
        let call = AgentCall {
            extensions: run.extensions.clone(),
            ..AgentCall::new(head.agent.clone(), caller)
        };
        let work = TurnWork { agent, call: call.into(), carried: plan.carried.take() };
        Some(Replanned { plan, authorization, work })
    }
}
