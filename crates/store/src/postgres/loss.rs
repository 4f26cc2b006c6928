//! Finding what the database has lost, by holding it against what this replica has seen.

use std::collections::{BTreeMap, HashMap};

use duta_engine::TaskId;
use duta_engine::store::{Claim, Entry};
use duta_trust::audit::{Gap, LossReason};
use duta_types::Timestamp;

use super::columns::number;
use super::journal::{Fact, Journal, TaskWrite};
use super::lease::Member;
use super::links;
use super::pool::{Fault, Pool, Result};
use super::sql::sql;
use crate::chain::ChainEnd;

/// A gap's record names at most so many of its checkpoints, the latest.
const MAX_HASHES: usize = 1000;

pub(super) struct Loss {
    pub(super) reason: LossReason,
    /// The gaps in any replica's audit chain.
    pub(super) gaps: Vec<Gap>,
    /// Where those chains had ended.
    pub(super) ends: Vec<ChainEnd>,
    /// The times of this replica's own lost commits. The rest is what they held.
    pub(super) commits: Vec<Timestamp>,
    /// Whether earlier ones are lost too, which the journal had no room for.
    pub(super) is_partial: bool,
    pub(super) is_audited: bool,
    pub(super) gone: Vec<TaskWrite>,
    pub(super) rolled_back: Vec<TaskWrite>,
    pub(super) claims: BTreeMap<[u8; 32], (Claim, TaskId)>,
    pub(super) entries: Vec<Entry>,
    pub(super) deleted_webhooks: Vec<u64>,
}

impl Loss {
    /// Also lowers the mark that the writer expects to the one that is stored.
    pub(super) async fn find(pool: &Pool, member: &Member, journal: &mut Journal) -> Result<Self> {
        let (replica, history) = (member.number(), &member.history);
        let select = sql("SELECT mark FROM duta_marks WHERE replica = $1 AND process = $2");
        let Some(row) = pool.query(select.bind(replica).bind(member.process)).await?.pop() else {
            member.alarm.notify_one();
            return Err(Fault::Unreachable("this replica has lost its number".to_owned()));
        };
        let (stored, (expected, has_moved)): (i64, _) = (row.try_get(0)?, history.expected());
        let (mut gaps, mut ends) = (Vec::new(), Vec::new());
        for end in expected {
            if let Some(gap) = end.gap_after(links::nearest(pool, &end).await?) {
                gaps.push(gap);
                ends.push(end);
            }
        }
        let own_gap = gaps.iter_mut().find(|gap| gap.chain == journal.replica.cast_unsigned());
        if stored < history.mark() {
            // After a long absence its number may have gone to another, with nothing lost.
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
            claims: BTreeMap::new(),
            entries: Vec::new(),
            deleted_webhooks: Vec::new(),
        };
        let tasks = loss.gather(journal);
        loss.sort_tasks(pool, tasks).await.map(|()| loss)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.gaps.is_empty() && self.commits.is_empty() && !self.is_partial
    }

    /// Takes the last word of the lost commits on each thing, and returns the tasks, by key.
    fn gather(&mut self, journal: &Journal) -> BTreeMap<u64, TaskWrite> {
        let (mut tasks, mut entries) = (BTreeMap::new(), BTreeMap::new());
        for fact in journal.lost().flat_map(|commit| &commit.facts).cloned() {
            match fact {
                Fact::Task(task) => drop(tasks.insert(task.id.key, task)),
                Fact::Claimed(claim, task) => drop(self.claims.insert(claim.digest, (claim, task))),
                Fact::Unclaimed(digest) => drop(self.claims.remove(&digest)),
                Fact::Posted(entry) => drop(entries.insert(entry.key.clone(), *entry)),
                Fact::Unregistered(serial) => self.deleted_webhooks.push(serial),
            }
        }
        self.entries = entries.into_values().collect();
        tasks
    }

    async fn sort_tasks(&mut self, pool: &Pool, tasks: BTreeMap<u64, TaskWrite>) -> Result<()> {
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
