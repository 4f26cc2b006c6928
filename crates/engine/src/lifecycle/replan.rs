//! Planning a stored turn anew, since its agent and rules may have changed while it lay.

use super::drive::Work;
use super::rules::{Clearance, clear};
use super::verdict::plan;
use super::{Call, Engine};
use crate::agent::Step;
use crate::log::{Ledger, Run};
use crate::{Caller, Incoming, Plan};

impl Engine {
    /// The turn's work, if the agent, which may have changed, still reads it as the same safe call.
    pub(super) fn plan_again(&self, ledger: &Ledger) -> Option<Work> {
        let run = ledger.rerunnable()?;
        let (plan, work, clearance) = self.plan_anew(ledger, run)?;
        let is_safe = match (run.bookmarked, &run.job) {
            (true, _) => plan.resumes,
            (false, Some(_)) => plan.follows_jobs,
            (false, None) => plan.policy.is_read_only(),
        };
        let is_cleared =
            run.approved || run.is_resumable() || matches!(clearance, Clearance::Clear);
        ((is_safe || run.handed_over) && is_cleared).then_some(work)
    }

    /// Plans a turn from what is stored of it, if that is still a call of the same skill that its
    /// caller may make.
    pub(super) fn plan_anew(&self, ledger: &Ledger, run: &Run) -> Option<(Plan, Work, Clearance)> {
        let (head, message) = (ledger.head(), ledger.message());
        let agent = self.agent(&head.agent).ok()?;
        let caller = Caller::restored(head.owner.clone(), run.grants.clone());
        let Run { metadata, extensions, .. } = run;
        let (memo, bookmark, resumed) = (ledger.memo(), ledger.bookmark(), run.bookmarked);
        let incoming = Incoming {
            message,
            metadata,
            caller: &caller,
            memo,
            extensions,
            bookmark,
            resumed,
            has_job: run.job.is_some(),
            wants_input: false,
        };
        let mut plan = plan(agent, &incoming).ok()?;
        if !matches!(plan.step, Step::Run)
            || (plan.skill != run.skill && !resumed)
            || !plan.policy.admits(&caller)
        {
            return None;
        }
        let clearance = clear(&plan, &caller, message).ok()?;
        let work = Work {
            agent: agent.clone(),
            call: Box::new(Call {
                extensions: extensions.clone(),
                ..Call::new(head.agent.clone(), caller)
            }),
            carried: plan.carried.take(),
            // A grant, or a count of reruns, must be on disk before the work can crash.
            may_defer: false,
        };
        Some((plan, work, clearance))
    }
}
