//! A store's rows, in a form that both databases read and write.

use std::time::Duration;

use bytes::Bytes;
use duta_engine::TaskId;
use duta_engine::store::{
    AuditPosition, FORMAT_1_MARKER, IdempotencyKey, Segment, SegmentPart, StoredDocument, TaskHead,
    TaskWrite, Webhook, split_artifacts,
};
use duta_trust::audit::AuditLink;
use duta_types::Timestamp;

/// A first segment up to this size is packed into its task's row. A larger one is not, because
/// every later commit rewrites that row.
const MAX_PACKED: usize = 2048;

/// The holder of an idempotency key that belongs to no task.
pub(crate) const NO_TASK: TaskId = TaskId { key: 0, secret: [0; 16] };

/// Rows to insert. A task's row comes no later than its webhooks.
#[derive(Default)]
pub(crate) struct RowSet {
    /// Each task's head, with its first segment if that is packed.
    pub(crate) tasks: Vec<(TaskHead, Option<Bytes>)>,
    pub(crate) segments: Vec<SegmentRow>,
    pub(crate) idempotency_keys: Vec<(IdempotencyKey, TaskId)>,
    pub(crate) webhooks: Vec<Webhook>,
    pub(crate) spending: Vec<SpendingRow>,
    pub(crate) links: Vec<(AuditPosition, AuditLink)>,
    pub(crate) documents: Vec<StoredDocument>,
}

pub(crate) struct SegmentRow {
    pub(crate) task: u64,
    pub(crate) last: u64,
    pub(crate) segment: Segment,
    /// Whether it has only artifacts' events, which a list may leave out.
    pub(crate) is_artifacts: bool,
}

impl SegmentRow {
    /// The rows for a segment of the task with the key `task`, which ends at the event `last`.
    pub(crate) fn split(task: u64, last: u64, segment: Segment) -> Vec<Self> {
        let row = |SegmentPart { segment, last, is_artifacts }| Self {
            task,
            last,
            segment,
            is_artifacts,
        };
        split_artifacts(segment, last).into_iter().map(row).collect()
    }
}

pub(crate) struct SpendingRow {
    pub(crate) day: i64,
    pub(crate) caller: String,
    pub(crate) amount: u64,
}

/// The events of `write`, if they go in its task's row.
pub(crate) fn packed(write: &TaskWrite) -> Option<&Bytes> {
    let bytes = write.segment.as_ref().map(|segment| &segment.bytes);
    bytes.filter(|bytes| write.fence.is_none() && bytes.len() <= MAX_PACKED)
}

/// The rows for the events of `write`, unless those are packed.
pub(crate) fn unpacked(write: &TaskWrite) -> Vec<SegmentRow> {
    let segment = write.segment.as_ref().filter(|_| packed(write).is_none());
    segment.map_or_else(Vec::new, |it| {
        SegmentRow::split(write.head.id.key, write.head.last, it.clone())
    })
}

/// Gathers the rows of a whole store into chunks of a bounded size, for a copy.
#[derive(Default)]
pub(crate) struct RowChunker {
    rows: RowSet,
    bytes: usize,
}

pub(crate) enum StoreRow {
    Task(TaskHead, Option<Bytes>),
    Segments(Vec<SegmentRow>),
    IdempotencyKey(IdempotencyKey, TaskId),
    Webhook(Webhook),
    Spending(SpendingRow),
    Link((AuditPosition, AuditLink)),
    Document(StoredDocument),
}

impl RowChunker {
    const BYTES: usize = 4 << 20;
    /// About what a row takes beside its contents.
    const ROW_BYTES: usize = 512;

    /// Adds a row, and returns the chunk if it is now full.
    pub(crate) fn add(&mut self, stored: StoreRow) -> Option<RowSet> {
        self.bytes += Self::ROW_BYTES;
        match stored {
            StoreRow::Task(head, packed) => {
                self.bytes += head.notes.len() + packed.as_ref().map_or(0, |bytes| bytes.len());
                self.rows.tasks.push((head, packed));
            }
            StoreRow::Segments(rows) => {
                self.bytes += rows.iter().map(|row| row.segment.bytes.len()).sum::<usize>();
                self.rows.segments.extend(rows);
            }
            StoreRow::IdempotencyKey(key, holder) => self.rows.idempotency_keys.push((key, holder)),
            StoreRow::Webhook(webhook) => self.rows.webhooks.push(webhook),
            StoreRow::Spending(spent) => self.rows.spending.push(spent),
            StoreRow::Document(document) => {
                self.bytes += self.rows.documents.push_mut(document).json.len()
            }
            StoreRow::Link(link) => self.bytes += self.rows.links.push_mut(link).1.records.len(),
        }
        (self.bytes >= Self::BYTES).then(|| std::mem::take(self).rows)
    }

    /// Adds the marker that a migration from format 1 would leave, since a copy is always in the
    /// current format. It outlasts every key from format 1 by an hour.
    pub(crate) fn add_format_1_marker(&mut self) {
        let expires = Timestamp::now().after(Duration::from_secs(25 * 60 * 60));
        let marker = IdempotencyKey { digest: FORMAT_1_MARKER, expires };
        self.rows.idempotency_keys.push((marker, NO_TASK));
    }

    pub(crate) fn rest(self) -> RowSet {
        self.rows
    }
}
