//! What becomes, at start, of the turns that were running when the process died.

use duta_types::Timestamp;

use super::Engine;
use super::drive::{Answer, Driver};
use crate::log::Ledger;
use crate::store::StoreError;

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
}
