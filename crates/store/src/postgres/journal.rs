//! An outline of a replica's latest commits, kept in memory for the case that the database loses
//! them. It has no task's content.

use std::collections::VecDeque;
use std::sync::Arc;

use duta_engine::store::{Claim, Entry};
use duta_engine::{Owner, TaskId};
use duta_trust::audit::Hash;
use duta_types::Timestamp;

use crate::change::Change;
use crate::rows::NO_TASK;

/// Room for about 100,000 changes to tasks.
const MAX_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(super) struct Journal {
    commits: VecDeque<Commit>,
    bytes: usize,
    /// The mark of the last transaction that was tried.
    pub(super) tried: i64,
    /// The number that the replica had at its last commit.
    pub(super) replica: i16,
    /// The mark of the latest commit that there was no more room for.
    pub(super) forgotten: i64,
    /// The commits after this mark are lost, which is yet to be recorded.
    pub(super) lost_after: Option<i64>,
    /// Whether changes to tasks come with audit records.
    pub(super) is_audited: bool,
}

pub(super) struct Commit {
    pub(super) mark: i64,
    pub(super) time: Timestamp,
    /// The hash of its link's checkpoint.
    pub(super) link: Option<Hash>,
    pub(super) facts: Vec<Fact>,
}

#[derive(Clone)]
pub(super) enum Fact {
    Task(TaskWrite),
    Claimed(Claim, TaskId),
    Unclaimed([u8; 32]),
    Posted(Box<Entry>),
    /// The webhook with this serial was deleted.
    Unregistered(u64),
}

/// A task had reached the event numbered `last`, in this epoch.
#[derive(Clone)]
pub(super) struct TaskWrite {
    pub(super) id: TaskId,
    pub(super) last: u64,
    pub(super) epoch: u32,
    pub(super) agent: Arc<str>,
    pub(super) owner: Owner,
}

impl Journal {
    /// Adds the commit that was last tried, in which these changes were applied.
    pub(super) fn add<'a>(
        &mut self,
        link: Option<Hash>,
        applied: impl Iterator<Item = &'a Change>,
    ) {
        let mut facts = Vec::new();
        for change in applied {
            match change {
                Change::Write(write) => {
                    let (id, last, epoch) = (write.head.id, write.head.last, write.head.epoch);
                    let (agent, owner) = (write.head.agent.clone(), write.head.owner.clone());
                    facts.push(Fact::Task(TaskWrite { id, last, epoch, agent, owner }));
                    facts.extend(write.claim.map(|claim| Fact::Claimed(claim, id)));
                    facts.extend(write.unclaim.map(Fact::Unclaimed));
                    self.is_audited |= !write.audit.is_empty();
                }
                Change::Claim(claim) => facts.push(Fact::Claimed(*claim, NO_TASK)),
                Change::Post(entries, ..) => {
                    facts.extend(entries.iter().map(|entry| Fact::Posted(entry.clone().into())));
                }
                Change::Unregister(serial, _) => facts.push(Fact::Unregistered(*serial)),
                Change::Register(..) | Change::Advance(..) | Change::Record(_) => {}
            }
        }
        facts.shrink_to_fit();
        let commit = Commit { mark: self.tried, time: Timestamp::now(), link, facts };
        self.bytes += self.commits.push_back_mut(commit).bytes();
        while self.bytes > MAX_BYTES
            && let Some(oldest) = self.commits.pop_front()
        {
            (self.bytes, self.forgotten) = (self.bytes - oldest.bytes(), oldest.mark);
        }
    }

    /// The commits that are lost and still known, oldest first.
    pub(super) fn lost(&self) -> impl Iterator<Item = &Commit> + Clone {
        let after = self.lost_after.unwrap_or(i64::MAX);
        self.commits.iter().filter(move |commit| commit.mark > after)
    }

    /// Makes the lost commits part of the latest, which has recorded their loss. If that one is
    /// lost in its turn, they are then recorded again.
    pub(super) fn absorb_lost(&mut self) {
        let Some(after) = self.lost_after.take() else { return };
        let lost = self.commits.split_off(self.commits.partition_point(|it| it.mark <= after));
        let merged = lost.into_iter().reduce(|mut earlier, later| {
            earlier.facts.extend(later.facts);
            Commit { facts: earlier.facts, ..later }
        });
        self.commits.extend(merged);
        self.bytes = self.commits.iter().map(Commit::bytes).sum();
        self.forgotten = self.forgotten.min(after);
    }

    /// For when the marks start anew, under another number.
    pub(super) fn clear(&mut self) {
        (self.commits, self.bytes, self.forgotten) = (VecDeque::new(), 0, 0);
    }
}

impl Commit {
    fn bytes(&self) -> usize {
        let document = |fact: &Fact| match fact {
            Fact::Posted(entry) => size_of::<Entry>() + entry.key.len() + entry.document.len(),
            _ => 0,
        };
        let facts = self.facts.iter().map(|fact| size_of::<Fact>() + document(fact));
        size_of::<Self>() + facts.sum::<usize>()
    }
}
