//! A store's records, in a form that is no one database's.

use std::sync::Arc;
use std::time::Duration;

use duta_engine::TaskId;
use duta_engine::store::{Claim, Entry, FORMAT_1_CLAIMS, Head, Place, Segment, Webhook, Write};
use duta_trust::audit::AuditLink;
use duta_types::Timestamp;

/// A first segment up to this size goes in its task's row, which every later commit rewrites.
const MAX_PACKED: usize = 2048;

/// The holder of a claim that is no task's.
pub(crate) const NO_TASK: TaskId = TaskId { key: 0, secret: [0; 16] };

/// Records to add. A task comes before its webhooks.
#[derive(Default)]
pub(crate) struct Rows {
    /// Each with its first segment, if that is packed.
    pub(crate) tasks: Vec<(Head, Option<Arc<[u8]>>)>,
    pub(crate) segments: Vec<Unpacked>,
    pub(crate) claims: Vec<(Claim, TaskId)>,
    pub(crate) webhooks: Vec<Webhook>,
    pub(crate) spending: Vec<Spent>,
    pub(crate) links: Vec<(Place, AuditLink)>,
    pub(crate) entries: Vec<Entry>,
}

pub(crate) struct Unpacked {
    pub(crate) task: u64,
    pub(crate) last: u64,
    pub(crate) segment: Segment,
}

pub(crate) struct Spent {
    pub(crate) day: i64,
    pub(crate) caller: String,
    pub(crate) amount: u64,
}

/// The events of `write`, if they go in its task's row.
pub(crate) fn packed(write: &Write) -> Option<&Arc<[u8]>> {
    let bytes = write.segment.as_ref().map(|segment| &segment.bytes);
    bytes.filter(|bytes| write.fence.is_none() && bytes.len() <= MAX_PACKED)
}

/// The events of `write`, if they get a row of their own.
pub(crate) fn unpacked(write: &Write) -> Option<Unpacked> {
    let segment = write.segment.clone().filter(|_| packed(write).is_none())?;
    Some(Unpacked { task: write.head.id.key, last: write.head.last, segment })
}

/// Gathers a whole store's records into portions of a bounded size.
#[derive(Default)]
pub(crate) struct Portions {
    rows: Rows,
    bytes: usize,
}

pub(crate) enum Record {
    Task(Head, Option<Arc<[u8]>>),
    Segment(Unpacked),
    Claim(Claim, TaskId),
    Webhook(Webhook),
    Spent(Spent),
    Link((Place, AuditLink)),
    Entry(Entry),
}

impl Portions {
    const BYTES: usize = 4 << 20;
    /// About what a row takes beside its contents.
    const ROW_BYTES: usize = 512;

    /// Returns a portion, if one is full.
    pub(crate) fn add(&mut self, record: Record) -> Option<Rows> {
        self.bytes += Self::ROW_BYTES;
        match record {
            Record::Task(head, packed) => {
                self.bytes += head.notes.len() + packed.as_ref().map_or(0, |bytes| bytes.len());
                self.rows.tasks.push((head, packed));
            }
            Record::Segment(row) => {
                self.bytes += row.segment.bytes.len();
                self.rows.segments.push(row);
            }
            Record::Claim(claim, holder) => self.rows.claims.push((claim, holder)),
            Record::Webhook(webhook) => self.rows.webhooks.push(webhook),
            Record::Spent(spent) => self.rows.spending.push(spent),
            Record::Entry(entry) => self.bytes += self.rows.entries.push_mut(entry).document.len(),
            Record::Link(link) => self.bytes += self.rows.links.push_mut(link).1.records.len(),
        }
        (self.bytes >= Self::BYTES).then(|| std::mem::take(self).rows)
    }

    /// Adds the claim that a migration from format 1 leaves, since a copy is in the current format.
    pub(crate) fn mark_format_1_claims(&mut self) {
        let expires = Timestamp::now().after(Duration::from_secs(25 * 60 * 60));
        self.rows.claims.push((Claim { digest: FORMAT_1_CLAIMS, expires }, NO_TASK));
    }

    pub(crate) fn rest(self) -> Rows {
        self.rows
    }
}
