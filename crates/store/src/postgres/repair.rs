//! What a replica does about lost commits. It puts back what keeps effects from being repeated,
//! makes the tasks that were rolled back fail, and reports the loss in the audit trail and the log.

use duta_engine::ANONYMOUS;
use duta_engine::telemetry::LoggedTaskId;
use duta_trust::audit::AuditRecord;
use duta_types::Timestamp;

use super::documents;
use super::journal::TaskVersion;
use super::loss::LostCommits;
use super::sql::{Sql, sql};

/// The log names at most this many tasks. The audit trail names them all.
const MAX_LOGGED: usize = 100;

impl LostCommits {
    /// The statements that repair the loss. They take their locks in the same order as a batch.
    pub(super) fn repairs(&self, replica: i16) -> Vec<Sql<'_>> {
        // A task that counts as running takes no message or approval. The engine then takes it
        // over, sees that its head is ahead of its log, and fails it.
        let fence = "
            UPDATE duta_tasks AS t
            SET last = greatest(lost.last, t.last + 1), epoch = greatest(lost.epoch, t.epoch) + 1,
                runner = $4, frozen = false
            FROM unnest($1, $2, $3) AS lost (key, last, epoch)
            WHERE t.key = lost.key AND t.last <= lost.last AND t.state NOT IN (3, 4, 5, 7)";
        let fence = (sql(fence).column(&self.rolled_back, |task| task.id.key.cast_signed()))
            .column(&self.rolled_back, |task| task.last.cast_signed())
            .column(&self.rolled_back, |task| task.epoch.cast_signed())
            .bind(replica);
        let delete = sql("DELETE FROM duta_webhooks WHERE serial = ANY($1)")
            .column(&self.deleted_webhooks, |serial| serial.cast_signed());
        let retake = "
            INSERT INTO duta_claims (task, expires, digest, secret) SELECT * FROM unnest($1, $2, $3, $4)
            ON CONFLICT (digest) DO UPDATE
            SET (task, expires, secret) = (excluded.task, excluded.expires, excluded.secret)
            WHERE duta_claims.expires <= $5";
        let retake = (sql(retake)
            .column(self.taken_keys.values(), |(_, task)| task.key.cast_signed()))
        .column(self.taken_keys.values(), |(key, _)| key.expires.millis())
        .column(self.taken_keys.keys(), |digest| &digest[..])
        .column(self.taken_keys.values(), |(_, task)| &task.secret[..])
        .bind(Timestamp::now().millis());
        vec![fence, delete, documents::put_back(&self.documents), retake]
    }

    pub(super) fn records(&self) -> Vec<u8> {
        let gaps = self.gaps.iter().map(|gap| gap.record(self.reason));
        let tasks = self.tasks().filter(|_| self.is_audited).map(|(task, is_gone)| {
            let record = AuditRecord {
                time: Timestamp::now(),
                caller: if task.owner.is_anonymous() { ANONYMOUS } else { task.owner.as_str() },
                agent: &task.agent,
                operation: "LoseTask",
                task_id: &task.id.to_string(),
                outcome: if is_gone { "lost" } else { "rolled_back" },
                reason: self.reason.name(),
                ..AuditRecord::default()
            };
            record.line()
        });
        gaps.chain(tasks).flatten().collect()
    }

    pub(super) fn log(&self) {
        let lost = format!("the database has lost commits {}", self.reason);
        if let Some((first, last)) = self.commits.first().zip(self.commits.last()) {
            let (count, gone, rolled_back) =
                (self.commits.len(), self.gone.len(), self.rolled_back.len());
            tracing::error!(
                "{lost}: {count} of this replica's, made from {first} to {last}. Tasks gone: \
                 {gone}. Tasks rolled back, which now fail: {rolled_back}"
            );
        }
        if self.is_partial {
            tracing::error!("{lost}: earlier ones too, whose tasks this replica no longer knows");
        }
        self.gaps.iter().for_each(|gap| tracing::error!("{lost}: audit {gap}"));
        for (task, is_gone) in self.tasks().take(MAX_LOGGED) {
            let name = LoggedTaskId::new(task.id, task.owner.is_shared());
            tracing::error!("task {name} is {}", if is_gone { "gone" } else { "rolled back" });
        }
    }

    /// The affected tasks, each with whether it is gone and not just rolled back.
    pub(super) fn tasks(&self) -> impl Iterator<Item = (&TaskVersion, bool)> {
        let gone = self.gone.iter().map(|task| (task, true));
        gone.chain(self.rolled_back.iter().map(|task| (task, false)))
    }
}
