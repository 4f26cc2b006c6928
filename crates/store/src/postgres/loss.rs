//! Finding what the database has lost, by comparing it with what this replica has seen.

use std::collections::{BTreeMap, HashMap};

use duta_engine::TaskId;
use duta_engine::store::{IdempotencyKey, StoredDocument};
use duta_trust::audit::{Gap, LossReason};
use duta_types::Timestamp;

use super::columns::number;
use super::error::{PgError, Result};
use super::journal::{Journal, JournalEntry, TaskVersion};
use super::lease::Membership;
use super::links;
use super::pool::PgPool;
use super::sql::sql;
use crate::audit_chain::ChainEnd;

/// A gap's record names at most so many of its checkpoints, the latest.
const MAX_HASHES: usize = 1000;

pub(super) struct LostCommits {
    pub(super) reason: LossReason,
    /// The gaps in any replica's audit chain.
    pub(super) gaps: Vec<Gap>,
    /// Where those chains had ended.
    pub(super) ends: Vec<ChainEnd>,
    /// The times of this replica's own lost commits. The fields below are what those commits held.
    pub(super) commits: Vec<Timestamp>,
    /// Whether earlier ones are lost too, which the journal had no room for.
    pub(super) is_partial: bool,
    pub(super) is_audited: bool,
    pub(super) gone: Vec<TaskVersion>,
    pub(super) rolled_back: Vec<TaskVersion>,
    pub(super) taken_keys: BTreeMap<[u8; 32], (IdempotencyKey, TaskId)>,
    pub(super) documents: Vec<StoredDocument>,
    pub(super) deleted_webhooks: Vec<u64>,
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
        let (stored, (expected_ends, has_moved)): (i64, _) =
            (row.try_get(0)?, history.expected_ends());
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
}
