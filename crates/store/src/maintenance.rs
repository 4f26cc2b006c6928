//! What an operator's commands ask of either kind of store, and what they get back.

use std::time::Duration;

use duta_engine::ANONYMOUS;
use duta_engine::store::StoredDocument;
use duta_trust::audit::AuditRecord;
use duta_types::Timestamp;

/// How many rows one commit of an erasure changes, since a server's own commits may wait for it.
pub(crate) const ERASE_BATCH: u32 = 2000;

/// How long a command waits for other transactions to get out of its way.
pub(crate) const LOCK_TIMEOUT: Duration = Duration::from_secs(60);

/// An operator's change to documents, which is applied whole or not at all.
#[derive(Debug, Default)]
pub struct Amendment {
    /// The new documents. Each must be the next version of one that is stored.
    pub replaced: Vec<StoredDocument>,
    /// The keys of the documents to delete.
    pub deleted: Vec<String>,
    /// The audit records of this change.
    pub audit: Vec<u8>,
}

/// The loss that an operator has accepted, for which a server no longer refuses to start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AcceptedLoss {
    /// The store was gone, and there is now an empty one.
    EmptyStore,
    /// The store lacks commits that were once acknowledged.
    LostCommits,
    /// The keys were gone, and there are now new ones.
    NewKeys,
    /// Nothing was lost, and nothing is changed.
    Nothing,
}

/// The name of the caller whose tasks are being erased.
pub(crate) struct CallerErasure(pub(crate) String);

impl CallerErasure {
    pub(crate) fn is_anonymous(&self) -> bool {
        self.0 == ANONYMOUS
    }

    /// The audit record of a commit that deletes this many tasks.
    pub(crate) fn record(&self, tasks: u64) -> Vec<u8> {
        let record = AuditRecord {
            time: Timestamp::now(),
            caller: &self.0,
            operation: "EraseCaller",
            outcome: "erased",
            count: Some(tasks),
            ..AuditRecord::default()
        };
        record.line()
    }
}
