//! What becomes, at start, of the turns that were running when the process died.

use duta_types::Timestamp;

use super::drive::{Answer, Driver, Work};
use super::rules::{Clearance, clear};
use super::verdict::plan;
use super::{Call, Engine};
use crate::agent::Step;
use crate::log::{Ledger, Run};
use crate::store::StoreError;
use crate::{Caller, Incoming, Plan};

impl Engine {
    /// Resumes each such turn or runs it again if that is safe, and fails it otherwise.
    pub(super) async fn recover(&self) -> Result<(), StoreError> {
        let mut recorded = Vec::new();
        let mut reruns = 0;
        for id in self.0.store.running().await? {
            let Some(stored) = self.0.store.load(id).await? else { continue };
            // One damaged task has been logged, and must not keep the rest from being served.
            let Ok(mut ledger) = Ledger::restore(stored, self.0.limits.max_task_size) else {
                continue;
            };
            let work = self.plan_again(&ledger);
            match work {
                Some(_) => ledger.rerun(Timestamp::now()),
                None => ledger.abandon(Timestamp::now()),
            }
            reruns += usize::from(work.is_some());
            let permit = self.0.running.readmit(&ledger.head().owner);
            let driver = Driver::new(self, self.0.cells.get(id.key).writer().await, ledger, permit);
            recorded.push(driver.recovered().spawn(work, Answer::Opening(Box::default(), 0)));
        }
        if !recorded.is_empty() {
            let failed = recorded.len() - reruns;
            tracing::info!(
                "of the tasks that were running, {reruns} run again and {failed} failed"
            );
        }
        // All are spawned by now, so they share commits. One that fails goes on trying by itself.
        for first_commit in recorded {
            let _ = first_commit.await;
        }
        Ok(())
    }

    /// The turn's work, if the agent, which may have changed, still reads it as the same safe call.
    fn plan_again(&self, ledger: &Ledger) -> Option<Work> {
        let run = ledger.rerunnable()?;
        let (plan, work, clearance) = self.plan_anew(ledger, run)?;
        let is_safe = if run.bookmarked { plan.resumes } else { plan.policy.is_read_only() };
        let is_cleared = run.approved || run.bookmarked || matches!(clearance, Clearance::Clear);
        (is_safe && is_cleared).then_some(work)
    }

    /// Plans a turn from what is stored of it, if that is still a call of the same skill that its
    /// caller may make.
    pub(super) fn plan_anew(&self, ledger: &Ledger, run: &Run) -> Option<(Plan, Work, Clearance)> {
        let (head, message) = (ledger.head(), ledger.message());
        let agent = self.agent(&head.agent).ok()?;
        let caller = Caller::restored(head.owner.clone(), run.grants.clone());
        let Run { metadata, extensions, .. } = run;
        let incoming =
            Incoming { message, metadata, caller: &caller, memo: ledger.memo(), extensions };
        let mut plan = plan(agent, &incoming).ok()?;
        if !matches!(plan.step, Step::Run)
            || plan.skill != run.skill
            || !plan.policy.admits(&caller)
        {
            return None;
        }
        let clearance = clear(&plan, &caller, message).ok()?;
        let work = Work {
            agent: agent.clone(),
            call: Call { extensions: extensions.clone(), ..Call::new(head.agent.clone(), caller) },
            carried: plan.carried.take(),
            // A grant, or a count of reruns, must be on disk before the work can crash.
            may_defer: false,
        };
        Some((plan, work, clearance))
    }
}
