//! Recovers the turns and the webhook deliveries of a process that has died.

use std::time::Duration;

use duta_types::Timestamp;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Engine;
use super::drive::{PreparedTurn, TurnReservations, TurnStart};
use super::driver_state::ReplyAt;
use crate::TaskId;
use crate::audit::AuditCause;
use crate::store::{Fence, StoreError};

/// How often a replica looks for work whose own replica has died.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// The longest interval, for a replica with so many turns or webhooks that looking is costly.
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(2);
/// After an outage of the database, every lease has lapsed. This pause lets the other replicas
/// renew their leases and record the results that they hold.
const OUTAGE_GRACE: Duration = Duration::from_secs(2);

/// The keys of tasks that cannot be read. Each has been logged, and is skipped from then on.
pub(super) type DamagedTasks = Mutex<Vec<u64>>;

impl Engine {
    /// Takes over the deliveries and turns that no live process has.
    pub(super) async fn recover(&self) -> Result<(), StoreError> {
        self.resume_webhooks().await?;
        let mut first_commits = Vec::new();
        for (id, fence) in self.0.store.unattended().await? {
            first_commits.extend(self.take_over(id, fence).await?);
        }
        // Every driver is spawned by now, so they share commits. A driver whose commit fails
        // retries by itself.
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

    pub(super) fn start_recovery_loop(&self) {
        self.run_periodically(self.0.draining.clone(), async |engine| {
            if !engine.0.store.is_healthy() {
                while !engine.0.store.is_healthy() {
                    tokio::time::sleep(POLL_INTERVAL).await;
                }
                return OUTAGE_GRACE;
            }
            let start = Instant::now();
            if let Err(error) = engine.recover().await {
                tracing::debug!(%error, "recovery is put off");
            }
            (start.elapsed() * 8).clamp(POLL_INTERVAL, MAX_POLL_INTERVAL)
        });
    }

    /// Resumes a turn or runs it again if that is safe, and fails it otherwise. Once that is
    /// committed, the returned future says whether an interrupted turn runs again.
    async fn take_over(
        &self,
        id: TaskId,
        fence: Fence,
    ) -> Result<Option<impl Future<Output = Option<bool>> + use<>>, StoreError> {
        let writer = self.0.live_tasks.get(id.key).try_writer();
        let Some(writer) = writer.filter(|_| !self.0.damaged.lock().contains(&id.key)) else {
            return Ok(None);
        };
        // If the task has changed since it was listed, another writer has it.
        let stored = self.0.store.load(id).await?;
        let Some(stored) = stored.filter(|stored| stored.head.fence() == fence) else {
            return Ok(None);
        };
        let Ok(mut machine) = self.restore(stored) else {
            self.0.damaged.lock().push(id.key);
            return Ok(None);
        };
        let work = self.replan_for_recovery(&machine);
        let cause = AuditCause::internal("RecoverTask", &machine);
        let runs_again = work.is_some();
        let was_interrupted = machine.rerunnable().is_none_or(|run| !run.handed_over);
        match runs_again {
            true => machine.rerun(Timestamp::now()),
            false => machine.abandon(Timestamp::now()),
        }
        let permit = Some(self.0.running.acquire_unchecked(&machine.head().owner));
        let recorded = self.drive(PreparedTurn {
            writer,
            machine: machine.into(),
            cause,
            reservations: TurnReservations { permit, ..TurnReservations::default() },
            work,
            start: TurnStart::Recovered,
            reply_at: ReplyAt::first_commit(),
        });
        Ok(Some(async move { (recorded.await.is_ok() && was_interrupted).then_some(runs_again) }))
    }
}
