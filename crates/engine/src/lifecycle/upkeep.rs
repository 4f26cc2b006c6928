//! Periodic upkeep: fails the tasks that have waited too long, and purges old tasks and audit
//! records. No failure of one job or one task stops the others.

use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use duta_types::{Error, ErrorKind, Timestamp};
use foldhash::{HashMap, HashSet};
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Engine;
use crate::audit::AuditCause;
use crate::log::TurnEnd;
use crate::store::{Bounded, Cutoff, StoreError, TaskHead};
use crate::telemetry::LoggedTaskId;
use crate::{HumanDuration, TaskId, TaskLimits};

/// How many waiting tasks are ended together, so that they share a commit.
const BATCH: usize = 32;
/// A task with a larger log is ended alone, so that one such log is in memory at a time.
const SMALL_LOG: usize = 64 << 10;
/// One round of expiry stops once it has had to leave this many tasks.
const MAX_LEFT: usize = 1024;
/// How often a job that keeps failing is logged.
const LOG_INTERVAL: Duration = Duration::from_secs(10 * 60);

/// Says why a task that waits is to be failed, or that it is not.
pub(super) type StopReason = fn(&TaskLimits, &TaskHead) -> Option<String>;

/// What has gone wrong in the upkeep.
#[derive(Default)]
pub(super) struct UpkeepFailures {
    count: AtomicU64,
    /// When a failure of each job was last logged.
    logged: Mutex<HashMap<&'static str, Instant>>,
    /// The keys of waiting tasks that cannot be read. Each is logged once, and is left from then on.
    unreadable: Mutex<HashSet<u64>>,
}

/// What came of trying to end a task that waits.
enum StopOutcome {
    Ended,
    Left,
    TooLarge,
}

impl Engine {
    pub(super) fn start_upkeep(&self) {
        self.run_periodically(self.0.draining.clone(), |engine| async move {
            let (failures, now) = (&engine.0.upkeep, Timestamp::now());
            engine.0.wrong_tries.forget_old(now);
            // Purging comes first, since it is what makes room when the disk is full.
            failures.report("purging old tasks", engine.purge_tasks(now).await);
            failures.report("purging old audit records", engine.purge_audit(now).await);
            failures.report("finding overdue tasks", engine.expire_tasks(now).await);
            engine.upkeep_period()
        });
    }

    fn upkeep_period(&self) -> Duration {
        let TaskLimits { input_timeout, retention, anonymous_retention, audit_retention, .. } =
            **self.limits();
        let shortest = input_timeout.min(retention).min(anonymous_retention).min(audit_retention);
        (shortest / 4).clamp(Duration::from_millis(50), Duration::from_secs(60))
    }

    fn cutoff(&self, age: Duration, now: Timestamp) -> Cutoff {
        let anonymous = now.before(age.min(self.limits().anonymous_retention));
        Cutoff { named: now.before(age), anonymous }
    }

    async fn purge_tasks(&self, now: Timestamp) -> Result<(), StoreError> {
        while self.0.store.purge(self.cutoff(self.limits().retention, now), now).await? {}
        Ok(())
    }

    async fn expire_tasks(&self, now: Timestamp) -> Result<(), StoreError> {
        let cutoff = self.cutoff(self.limits().input_timeout, now);
        // The tasks that are left stay overdue, so each search must reach past them.
        let mut left = self.0.upkeep.unreadable.lock().clone();
        let max_left = left.len() + MAX_LEFT;
        while left.len() < max_left {
            let mut overdue = self.0.store.overdue(cutoff, left.len() + BATCH).await?;
            overdue.retain(|id| !left.contains(&id.key));
            if overdue.is_empty() {
                break;
            }
            let ended = self.stop_waiting(&overdue, reason_to_expire).await;
            left.extend(overdue.iter().filter(|id| !ended.contains(id)).map(|id| id.key));
            if ended.is_empty() && !self.0.store.is_healthy() {
                break;
            }
        }
        Ok(())
    }

    /// Fails those of `ids` that still wait and that have a `reason`, and returns them.
    pub(super) async fn stop_waiting(&self, ids: &[TaskId], reason: StopReason) -> Vec<TaskId> {
        let stop = async |id, room| {
            let engine = self.clone();
            let stopped = self.detached(async move { engine.stop_one(id, room, reason).await });
            stopped.await.unwrap_or_else(|error| {
                self.0.upkeep.report("ending a task that waits", Err(error));
                StopOutcome::Left
            })
        };
        let mut ended = Vec::new();
        for batch in ids.chunks(BATCH) {
            let outcomes = join_all(Vec::from_iter(batch.iter().map(|id| stop(*id, SMALL_LOG))));
            for (id, mut outcome) in batch.iter().zip(outcomes.await) {
                if let StopOutcome::TooLarge = outcome {
                    outcome = stop(*id, usize::MAX).await;
                }
                ended.extend(matches!(outcome, StopOutcome::Ended).then_some(*id));
            }
        }
        ended
    }

    async fn stop_one(
        &self,
        id: TaskId,
        room: usize,
        reason: StopReason,
    ) -> Result<StopOutcome, Error> {
        let writer = self.0.live_tasks.get(id.key).try_writer();
        let Some(writer) = writer.filter(|_| !self.0.upkeep.unreadable.lock().contains(&id.key))
        else {
            return Ok(StopOutcome::Left);
        };
        let stored = match self.0.store.load_within(id, room).await? {
            Bounded::Fits(Some(stored)) => stored,
            Bounded::Fits(None) => return Ok(StopOutcome::Left),
            Bounded::Needs(_) => return Ok(StopOutcome::TooLarge),
        };
        // Its answer may have come since it was listed.
        let head = &stored.head;
        let waits = !head.running && head.state.is_interrupted();
        let Some(reason) = reason(&self.limits(), head).filter(|_| waits) else {
            return Ok(StopOutcome::Left);
        };
        let name = LoggedTaskId::new(id, head.owner.is_shared());
        let mut machine = match self.restore(stored) {
            Ok(machine) => machine,
            Err(error) => {
                tracing::warn!("task {name} cannot be read, so it is left waiting: {error}");
                self.0.upkeep.add_unreadable(id.key);
                return Ok(StopOutcome::Left);
            }
        };
        let cause = AuditCause::internal("ExpireTask", &machine);
        match self.end_idle(&writer, &mut machine, TurnEnd::Stopped(reason), cause).await {
            // Another replica has changed the task first, which is no failure.
            Err(error) if error.kind() == ErrorKind::UnsupportedOperation => Ok(StopOutcome::Left),
            ended => ended.map(|()| StopOutcome::Ended),
        }
    }
}

fn reason_to_expire(limits: &TaskLimits, head: &TaskHead) -> Option<String> {
    let TaskLimits { input_timeout, anonymous_retention, .. } = *limits;
    let (limit, key) = match head.owner.is_anonymous() && anonymous_retention < input_timeout {
        true => (anonymous_retention, "anonymous_retention"),
        false => (input_timeout, "input_timeout"),
    };
    (head.time.after(limit) <= Timestamp::now())
        .then(|| format!("No answer came within {} (limits.{key}).", HumanDuration(limit)))
}

impl UpkeepFailures {
    pub(super) fn count(&self) -> u64 {
        self.count.load(Ordering::Relaxed)
    }

    /// Counts a failure of `job`, and logs it unless an earlier one was logged lately.
    pub(super) fn report(&self, job: &'static str, outcome: Result<(), impl Display>) {
        let Err(error) = outcome else { return };
        self.count.fetch_add(1, Ordering::Relaxed);
        let mut logged = self.logged.lock();
        if logged.get(job).is_none_or(|last| last.elapsed() >= LOG_INTERVAL) {
            logged.insert(job, Instant::now());
            tracing::warn!("{job} has failed, and will be tried again: {error}");
        }
    }

    fn add_unreadable(&self, key: u64) {
        self.count.fetch_add(1, Ordering::Relaxed);
        self.unreadable.lock().insert(key);
    }
}
