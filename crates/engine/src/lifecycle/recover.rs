//! Recovers the turns and the webhook deliveries of a process that has died.

use std::time::Duration;

use duta_types::Timestamp;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Engine;
use super::drive::{PreparedTurn, TurnStart};
use super::driver_state::ReplyAt;
use crate::TaskId;
use crate::audit::AuditCause;
use crate::overload::{Reservation, weight_of};
use crate::store::{Bounded, Fence, StoreError};

/// How often a replica looks for work whose own replica has died.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// The longest interval, for a replica with so many turns or webhooks that looking is costly.
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(2);
/// After an outage of the database, every lease has lapsed. This pause lets the other replicas
/// renew their leases and record the results that they hold.
const OUTAGE_GRACE: Duration = Duration::from_secs(2);

/// The keys of tasks that cannot be read. Each has been logged, and is skipped from then on.
pub(super) type DamagedTasks = Mutex<Vec<u64>>;

/// Why a task has not been taken over yet.
#[derive(Debug, thiserror::Error)]
enum TakeoverError {
    #[error("there is no memory for the task")]
    NoRoom,
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Engine {
    /// Takes over the deliveries and turns that no live process has, and says whether that was all
    /// of them. A turn that there is no memory for is left for a later round, so that a restart does
    /// not start at once all the work that may have caused it.
    pub(super) async fn recover(&self) -> Result<bool, StoreError> {
        self.resume_webhooks().await?;
        let (mut first_commits, mut is_complete) = (Vec::new(), true);
        for (id, fence) in self.0.store.unattended().await? {
            match self.take_over(id, fence).await {
                Ok(first_commit) => first_commits.extend(first_commit),
                Err(TakeoverError::NoRoom) => is_complete = false,
                Err(TakeoverError::Store(error)) => return Err(error),
            }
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
        Ok(is_complete)
    }

    /// Recovers again and again. A lone server stops once nothing is left, since only it can die.
    pub(super) fn start_recovery_loop(&self) {
        self.run_periodically(self.0.draining.clone(), async |engine| {
            if !engine.0.store.is_healthy() {
                while !engine.0.store.is_healthy() {
                    tokio::time::sleep(POLL_INTERVAL).await;
                }
                return OUTAGE_GRACE;
            }
            let start = Instant::now();
            match engine.recover().await {
                Ok(true) if engine.cluster().is_none() => return Duration::MAX,
                Ok(_) => {}
                Err(error) => tracing::debug!(%error, "recovery is put off"),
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
    ) -> Result<Option<impl Future<Output = Option<bool>> + use<>>, TakeoverError> {
        let writer = self.0.live_tasks.get(id.key).try_writer();
        let Some(writer) = writer.filter(|_| !self.0.damaged.lock().contains(&id.key)) else {
            return Ok(None);
        };
        // If the task has changed since it was listed, another writer has it.
        let Some(head) = self.head_of(id).await?.filter(|head| head.fence() == fence) else {
            return Ok(None);
        };
        let memory = self.0.memory.reservation(&head.owner);
        let stored = loop {
            match self.0.store.load_within(id, memory.room()).await? {
                Bounded::Fits(Some(stored)) if stored.head.fence() == fence => break stored,
                Bounded::Fits(_) => return Ok(None),
                Bounded::Needs(bytes) => cover(&memory, bytes)?,
            }
        };
        let Ok(mut machine) = self.restore(stored) else {
            self.0.damaged.lock().push(id.key);
            return Ok(None);
        };
        cover(
            &memory,
            machine.size().max(weight_of(machine.message(), machine.message().parts.len())),
        )?;
        let mut replanned = self.replan_for_recovery(&machine);
        let cause = AuditCause::internal("RecoverTask", &machine);
        let runs_again = replanned.is_some();
        let was_interrupted = machine.rerunnable().is_none_or(|run| !run.handed_over);
        let reservations =
            replanned.as_mut().map(|it| self.readmit(it, memory)).unwrap_or_default();
        match machine.run().filter(|_| runs_again) {
            // A job's polls take their own slots, and an upstream's task goes on with or without one.
            Some(run) => {
                let is_queued = run.queued
                    || (run.job.is_none() && reservations.must_queue() && !run.bookmarked);
                machine.rerun(is_queued, Timestamp::now());
            }
            None => machine.abandon(Timestamp::now()),
        }
        let recorded = self.drive(PreparedTurn {
            writer,
            machine: machine.into(),
            cause,
            reservations,
            work: replanned.map(|replanned| replanned.work),
            start: TurnStart::Recovered,
            reply_at: ReplyAt::first_commit(),
        });
        Ok(Some(async move { (recorded.await.is_ok() && was_interrupted).then_some(runs_again) }))
    }
}

fn cover(memory: &Reservation, bytes: usize) -> Result<(), TakeoverError> {
    if memory.cover_if_free(bytes) { Ok(()) } else { Err(TakeoverError::NoRoom) }
}
