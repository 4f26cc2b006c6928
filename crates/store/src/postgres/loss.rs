//! Finding what the database has lost, by comparing it with what this replica has seen.
//!
//! The replica then puts back what keeps effects from being repeated, makes the tasks that were rolled
//! back fail, and reports the loss in the audit trail and the log.

use std::collections::{BTreeMap, HashMap};

use duta_engine::TaskId;
use duta_engine::store::{IdempotencyKey, StoredDocument};
use duta_engine::telemetry::LoggedTaskId;
use duta_trust::audit::{AuditRecord, Gap, LossReason};
use duta_types::Timestamp;

use super::columns::number;
use super::error::{PgError, Result};
use super::journal::{Journal, JournalEntry, TaskVersion};
use super::lease::Membership;
use super::pool::PgPool;
use super::sql::{Sql, sql};
use super::{documents, links, usage};
use crate::audit_chain::ChainEnd;

/// A gap's record names at most so many of its checkpoints, the latest.
const MAX_HASHES: usize = 1000;
/// The log names at most this many tasks. The audit trail names them all.
const MAX_LOGGED: usize = 100;

pub(super) struct LostCommits {
    reason: LossReason,
    /// The gaps in any replica's audit chain.
    gaps: Vec<Gap>,
    /// Where those chains had ended.
    pub(super) ends: Vec<ChainEnd>,
    /// The times of this replica's own lost commits. The fields below are what those commits held.
    pub(super) commits: Vec<Timestamp>,
    /// Whether earlier ones are lost too, which the journal had no room for.
    is_partial: bool,
    is_audited: bool,
    gone: Vec<TaskVersion>,
    rolled_back: Vec<TaskVersion>,
    taken_keys: BTreeMap<[u8; 32], (IdempotencyKey, TaskId)>,
    documents: Vec<StoredDocument>,
    deleted_webhooks: Vec<u64>,
}

impl LostCommits {
    /// Looks for lost commits. If the stored mark is lower than the writer expects, the writer is
    /// told to expect that one.
    pub(super) async fn find(
        pool: &PgPool,
        membership: &Membership,
        journal: &mut Journal,
    ) -> Result<Self> {
        let (replica, history) = (membership.number(), &membership.history);
        let select = sql("SELECT mark FROM duta_marks WHERE replica = $1 AND process = $2");
        let Some(row) = pool.query(select.bind(replica).bind(membership.process)).await?.pop()
        else {
            membership.renew_now.notify_one();
            return Err(PgError::Unreachable("this replica has lost its number".to_owned()));
        };
        let stored: i64 = row.try_get(0)?;
        let (expected_ends, has_moved) = history.expected_ends();
        let (mut gaps, mut ends) = (Vec::new(), Vec::new());
        for end in expected_ends {
            if let Some(gap) = end.gap_after(links::nearest(pool, &end).await?) {
                gaps.push(gap);
                ends.push(end);
            }
        }
        let own_gap = gaps.iter_mut().find(|gap| gap.chain == journal.replica.cast_unsigned());
        if stored < history.mark() {
            // After a long absence, another replica may have the number, with nothing lost.
            match replica != journal.replica && !has_moved && own_gap.is_none() {
                true => journal.clear(),
                false => {
                    journal.lost_after = Some(stored.min(journal.lost_after.unwrap_or(stored)))
                }
            }
            history.set_mark(stored);
        }
        let hashes = Vec::from_iter(journal.lost().filter_map(|commit| commit.link));
        if let Some(gap) = own_gap.filter(|_| !hashes.is_empty()) {
            gap.hashes = hashes[hashes.len().saturating_sub(MAX_HASHES)..].to_vec();
        }
        let mut loss = Self {
            reason: if has_moved { LossReason::Failover } else { LossReason::Rollback },
            gaps,
            ends,
            commits: journal.lost().map(|commit| commit.time).collect(),
            is_partial: journal.lost_after.is_some_and(|after| after < journal.forgotten),
            is_audited: journal.is_audited,
            gone: Vec::new(),
            rolled_back: Vec::new(),
            taken_keys: BTreeMap::new(),
            documents: Vec::new(),
            deleted_webhooks: Vec::new(),
        };
        let tasks = loss.collect_latest(journal);
        loss.classify_tasks(pool, tasks).await.map(|()| loss)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.gaps.is_empty() && self.commits.is_empty() && !self.is_partial
    }

    /// Collects the latest lost version of each key and document, and returns those of the tasks.
    fn collect_latest(&mut self, journal: &Journal) -> BTreeMap<u64, TaskVersion> {
        let (mut tasks, mut documents) = (BTreeMap::new(), BTreeMap::new());
        for entry in journal.lost().flat_map(|commit| &commit.entries).cloned() {
            match entry {
                JournalEntry::Task(task) => _ = tasks.insert(task.id.key, task),
                JournalEntry::KeyTaken(key, task) => {
                    _ = self.taken_keys.insert(key.digest, (key, task))
                }
                JournalEntry::KeyReleased(digest) => _ = self.taken_keys.remove(&digest),
                JournalEntry::DocumentPut(put) => _ = documents.insert(put.key.clone(), *put),
                JournalEntry::WebhookDeleted(serial) => self.deleted_webhooks.push(serial),
            }
        }
        self.documents = documents.into_values().collect();
        tasks
    }

    async fn classify_tasks(
        &mut self,
        pool: &PgPool,
        tasks: BTreeMap<u64, TaskVersion>,
    ) -> Result<()> {
        if tasks.is_empty() {
            return Ok(());
        }
        let select = sql("SELECT key, last FROM duta_tasks WHERE key = ANY($1)");
        let rows = pool.query(select.column(tasks.keys(), |key| key.cast_signed())).await?;
        let lasts = rows.iter().map(|row| Ok((number(row, "key")?, number(row, "last")?)));
        let lasts = lasts.collect::<Result<HashMap<_, _>>>()?;
        for (key, task) in tasks {
            match lasts.get(&key) {
                None => self.gone.push(task),
                Some(last) if *last <= task.last => self.rolled_back.push(task),
                // Another replica has taken it further on the new primary.
                Some(_) => {}
            }
        }
        Ok(())
    }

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
        let delete = format!(
            "WITH deleted AS (DELETE FROM duta_webhooks AS w WHERE serial = ANY($1)
                              RETURNING task, {} AS size) {}",
            usage::WEBHOOK_SIZE,
            usage::count(
                "SELECT owner, anonymous, -size FROM deleted JOIN duta_tasks ON key = task"
            )
        );
        let delete = sql(delete).column(&self.deleted_webhooks, |serial| serial.cast_signed());
        let retake = "
            INSERT INTO duta_claims (task, expires, digest, secret) SELECT * FROM unnest($1, $2, $3, $4)
            ON CONFLICT (digest) DO UPDATE
            SET (task, expires, secret) = (excluded.task, excluded.expires, excluded.secret)
            WHERE duta_claims.expires <= $5";
        let retake = sql(retake)
            .column(self.taken_keys.values(), |(_, task)| task.key.cast_signed())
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
                caller: task.owner.name(),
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
