//! An outline of a replica's latest commits, kept in memory for the case that the database loses
//! them. It has no task's content.

use std::collections::VecDeque;
use std::sync::Arc;

use duta_engine::store::{IdempotencyKey, StoredDocument};
use duta_engine::{Owner, TaskId};
use duta_trust::audit::Hash;
use duta_types::Timestamp;

use crate::change::Change;
use crate::rows::NO_TASK;

/// Room for about 100,000 changes to tasks.
const MAX_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(super) struct Journal {
    commits: VecDeque<JournalCommit>,
    bytes: usize,
    /// The mark of the last transaction that was tried.
    pub(super) tried: i64,
    /// The number that the replica had at its last commit.
    pub(super) replica: i16,
    /// The mark of the latest commit that there was no more room for.
    pub(super) forgotten: i64,
    /// The commits after this mark are lost, and that loss has not been recorded yet.
    pub(super) lost_after: Option<i64>,
    /// Whether changes to tasks come with audit records.
    pub(super) is_audited: bool,
}

pub(super) struct JournalCommit {
    pub(super) mark: i64,
    pub(super) time: Timestamp,
    /// The hash of the checkpoint of the commit's audit link.
    pub(super) link: Option<Hash>,
    pub(super) entries: Vec<JournalEntry>,
}

#[derive(Clone)]
pub(super) enum JournalEntry {
    Task(TaskVersion),
    KeyTaken(IdempotencyKey, TaskId),
    KeyReleased([u8; 32]),
    DocumentPut(Box<StoredDocument>),
    /// The webhook with this serial was deleted.
    WebhookDeleted(u64),
}

/// A task had reached the event numbered `last`, in this epoch.
#[derive(Clone)]
pub(super) struct TaskVersion {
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
        let mut entries = Vec::new();
        for change in applied {
            match change {
                Change::Write(write) => {
                    let (id, last, epoch) = (write.head.id, write.head.last, write.head.epoch);
                    let (agent, owner) = (write.head.agent.clone(), write.head.owner.clone());
                    entries.push(JournalEntry::Task(TaskVersion { id, last, epoch, agent, owner }));
                    entries
                        .extend(write.idempotency_key.map(|key| JournalEntry::KeyTaken(key, id)));
                    entries.extend(write.released_key.map(JournalEntry::KeyReleased));
                    self.is_audited |= !write.audit.is_empty();
                }
                Change::TakeKey(key) => entries.push(JournalEntry::KeyTaken(*key, NO_TASK)),
                Change::PutDocuments { documents, .. } => {
                    let put = documents.iter().cloned().map(Box::new);
                    entries.extend(put.map(JournalEntry::DocumentPut));
                }
                Change::DeleteWebhook { serial, .. } => {
                    entries.push(JournalEntry::WebhookDeleted(*serial))
                }
                Change::RegisterWebhook(..) | Change::AdvanceWebhook { .. } | Change::Audit(_) => {}
            }
        }
        entries.shrink_to_fit();
        let commit = JournalCommit { mark: self.tried, time: Timestamp::now(), link, entries };
        self.bytes += self.commits.push_back_mut(commit).bytes();
        while self.bytes > MAX_BYTES
            && let Some(oldest) = self.commits.pop_front()
        {
            (self.bytes, self.forgotten) = (self.bytes - oldest.bytes(), oldest.mark);
        }
    }

    /// The commits that are lost and still known, oldest first.
    pub(super) fn lost(&self) -> impl Iterator<Item = &JournalCommit> + Clone {
        let after = self.lost_after.unwrap_or(i64::MAX);
        self.commits.iter().filter(move |commit| commit.mark > after)
    }

    /// Merges the lost commits into the latest commit, which has recorded their loss. If that
    /// commit is lost in its turn, their loss is then recorded again.
    pub(super) fn absorb_lost(&mut self) {
        let Some(after) = self.lost_after.take() else { return };
        let lost = self.commits.split_off(self.commits.partition_point(|it| it.mark <= after));
        let merged = lost.into_iter().reduce(|mut earlier, later| {
            earlier.entries.extend(later.entries);
            JournalCommit { entries: earlier.entries, ..later }
        });
        self.commits.extend(merged);
        self.bytes = self.commits.iter().map(JournalCommit::bytes).sum();
        self.forgotten = self.forgotten.min(after);
    }

    /// Forgets all commits, for when the marks start again under another replica number.
    pub(super) fn clear(&mut self) {
        (self.commits, self.bytes, self.forgotten) = (VecDeque::new(), 0, 0);
    }
}

impl JournalCommit {
    fn bytes(&self) -> usize {
        let document = |entry: &JournalEntry| match entry {
            JournalEntry::DocumentPut(put) => {
                size_of::<StoredDocument>() + put.key.len() + put.json.len()
            }
            _ => 0,
        };
        let entries = self.entries.iter().map(|entry| size_of::<JournalEntry>() + document(entry));
        size_of::<Self>() + entries.sum::<usize>()
    }
}
