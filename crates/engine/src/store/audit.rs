//! The audit trail as a store keeps it: a chain of signed links for each writer.

use async_trait::async_trait;
use duta_trust::audit::AuditLink;
use duta_types::Timestamp;

use super::error::StoreError;
use crate::id::{KeyGenerator, STEP, time_of_key};

/// The links of the audit trail. Each link holds the records of one commit.
#[async_trait]
pub trait AuditTable: Send + Sync {
    /// Durably adds records that go with no other change. They may be stored in spite of an error.
    async fn append_audit(&self, audit: Vec<u8>) -> Result<(), StoreError>;

    /// The links before a position, newest first. Reading stops at the link that reaches `budget`
    /// bytes, so at least one is returned if there is any.
    async fn audit_links(
        &self,
        before: AuditPosition,
        budget: usize,
    ) -> Result<Vec<(AuditPosition, AuditLink)>, StoreError>;

    /// The time of the oldest link that has records.
    async fn oldest_audit_link(&self) -> Result<Option<Timestamp>, StoreError>;

    /// Deletes a small batch of links from before `cutoff`. The last link that goes from each chain
    /// leaves its checkpoint behind. Returns whether there may be more to delete.
    async fn purge_audit_links(&self, cutoff: Timestamp) -> Result<bool, StoreError>;
}

/// Where a link lies in the trail. Like a task's key, it has a time in its high bits, so it rises
/// along a chain. Its low bits are the number of the chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AuditPosition(pub u64);

impl AuditPosition {
    /// A position after every link.
    pub const END: Self = Self(i64::MAX as u64);

    /// The position of a link that is made now, in a chain whose last link is at `last`.
    pub fn next(last: Option<Self>, chain: u16) -> Self {
        Self(KeyGenerator::after(last.map_or(0, |last| last.0)).next(chain))
    }

    /// The first position that is not before `time`.
    pub fn at(time: Timestamp) -> Self {
        Self(time.millis().max(0).saturating_mul(1000 * STEP.cast_signed()).cast_unsigned())
    }

    /// When the link at this position was made.
    pub fn time(self) -> Timestamp {
        time_of_key(self.0)
    }

    /// The number of the link's chain.
    pub fn chain(self) -> u16 {
        (self.0 % STEP) as u16
    }
}
