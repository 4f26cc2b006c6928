//! What becomes of the turns and deliveries of a process that has died.

use std::time::Duration;

use duta_types::Timestamp;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Engine;
use super::drive::{Answer, Driver};
use crate::TaskId;
use crate::audit::Cause;
use crate::log::Ledger;
use crate::store::{Fence, StoreError};

/// How often a replica looks for work that has lost its own.
const WATCH: Duration = Duration::from_millis(500);
/// For a replica with so many turns or webhooks that looking is costly.
const SLOWEST_WATCH: Duration = Duration::from_secs(2);
/// After the database was away, every lease has lapsed. This lets the others renew theirs, and
/// record the results that they hold.
const GRACE: Duration = Duration::from_secs(2);

/// The keys of tasks that cannot be read. Each has been logged, and must not hold up the rest.
pub(super) type Damaged = Mutex<Vec<u64>>;

impl Engine {
    /// Takes up the deliveries and turns that no live process has.
    pub(super) async fn recover(&self) -> Result<(), StoreError> {
        self.resume_webhooks().await?;
        let mut first_commits = Vec::new();
        for (id, fence) in self.0.store.unattended().await? {
            first_commits.extend(self.take_over(id, fence).await?);
        }
        // All are spawned by now, so they share commits. One that fails goes on trying by itself.
        let taken: Vec<bool> = join_all(first_commits).await.into_iter().flatten().collect();
        if !taken.is_empty() {
            let reruns = taken.iter().filter(|runs_again| **runs_again).count();
            let failed = taken.len() - reruns;
            tracing::info!(
                "of the tasks that were running, {reruns} go on or run again, and {failed} failed"
            );
        }
        Ok(())
    }

    pub(super) fn watch_for_deaths(&self) {
        self.repeat(self.0.draining.clone(), async |engine| {
            if !engine.0.store.is_healthy() {
                while !engine.0.store.is_healthy() {
                    tokio::time::sleep(WATCH).await;
                }
                return GRACE;
            }
            let start = Instant::now();
            if let Err(error) = engine.recover().await {
                tracing::debug!(%error, "recovery is put off");
            }
            (start.elapsed() * 8).clamp(WATCH, SLOWEST_WATCH)
        });
    }

    /// Resumes a turn or runs it again if that is safe, and fails it otherwise. The future says
    /// whether a turn that was cut off runs again, once that is recorded.
    async fn take_over(
        &self,
        id: TaskId,
        fence: Fence,
    ) -> Result<Option<impl Future<Output = Option<bool>> + use<>>, StoreError> {
        let writer = self.0.cells.get(id.key).try_writer();
        let Some(writer) = writer.filter(|_| !self.0.damaged.lock().contains(&id.key)) else {
            return Ok(None);
        };
        // If it has changed since it was listed, somebody is attending to it.
        let stored = self.0.store.load(id).await?;
        let Some(stored) = stored.filter(|stored| stored.head.fence() == fence) else {
            return Ok(None);
        };
        let Ok(mut ledger) = Ledger::restore(stored, self.0.limits.max_task_size) else {
            self.0.damaged.lock().push(id.key);
            return Ok(None);
        };
        let (work, cause) = (self.plan_again(&ledger), Cause::own("RecoverTask", &ledger));
        let runs_again = work.is_some();
        let is_news = ledger.rerunnable().is_none_or(|run| !run.handed_over);
        match runs_again {
            true => ledger.rerun(Timestamp::now()),
            false => ledger.abandon(Timestamp::now()),
        }
        let permit = Some(self.0.running.readmit(&ledger.head().owner));
        let driver = Driver::new(self, writer, ledger.into(), cause, permit).recovered();
        let recorded = driver.spawn(work, Answer::Opening(Box::default(), 0));
        Ok(Some(async move { (recorded.await.is_ok() && is_news).then_some(runs_again) }))
    }
}
