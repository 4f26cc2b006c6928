//! Periodic upkeep: fails the tasks that have waited too long, and purges old tasks and audit
//! records.

use std::time::Duration;

use duta_types::{Error, Timestamp};
use futures_util::future::try_join_all;

use super::Engine;
use crate::audit::AuditCause;
use crate::log::TurnEnd;
use crate::store::Cutoff;
use crate::{HumanDuration, TaskId, TaskLimits};

const BATCH: usize = 32;

impl Engine {
    pub(super) fn start_upkeep(&self) {
        let TaskLimits { input_timeout, retention, anonymous_retention, .. } = self.0.limits;
        let shortest = input_timeout.min(retention).min(anonymous_retention);
        let shortest = shortest.min(self.0.limits.audit_retention);
        let period = (shortest / 4).clamp(Duration::from_millis(50), Duration::from_secs(60));
        self.run_periodically(self.0.draining.clone(), move |engine| async move {
            if let Err(error) = engine.sweep().await {
                tracing::debug!(%error, "upkeep is put off");
            }
            period
        });
    }

    async fn sweep(&self) -> Result<(), Error> {
        let (store, limits, now) = (&self.0.store, &self.0.limits, Timestamp::now());
        let cutoff = |age: Duration| Cutoff {
            named: now.before(age),
            anonymous: now.before(age.min(limits.anonymous_retention)),
        };
        // Purging comes first, since it is what makes room when the disk is full.
        while store.purge(cutoff(limits.retention), now).await? {}
        self.purge_audit(now).await?;
        loop {
            let overdue = store.overdue(cutoff(limits.input_timeout), BATCH).await?;
            let expired = try_join_all(overdue.into_iter().map(|id| {
                let engine = self.clone();
                self.detached(async move { engine.expire(id, now).await })
            }));
            if !expired.await?.contains(&true) {
                return Ok(());
            }
        }
    }

    /// Fails a task that is overdue, unless its answer has come since it was listed.
    async fn expire(&self, id: TaskId, now: Timestamp) -> Result<bool, Error> {
        let writer = self.0.live_tasks.get(id.key).try_writer();
        let (Some(writer), Some(stored)) = (writer, self.0.store.load(id).await?) else {
            return Ok(false);
        };
        let TaskLimits { input_timeout, anonymous_retention, .. } = self.0.limits;
        let (limit, key) =
            match stored.head.owner.is_anonymous() && anonymous_retention < input_timeout {
                true => (anonymous_retention, "anonymous_retention"),
                false => (input_timeout, "input_timeout"),
            };
        let head = &stored.head;
        if head.running || !head.state.is_interrupted() || head.time.after(limit) > now {
            return Ok(false);
        }
        let reason = format!("No answer came within {} (limits.{key}).", HumanDuration(limit));
        let mut machine = self.restore(stored)?;
        let cause = AuditCause::internal("ExpireTask", &machine);
        self.end_idle(&writer, &mut machine, TurnEnd::Stopped(reason), cause).await.map(|()| true)
    }
}
