//! Idempotency keys, which keep a repeated message or signature from taking effect twice.

use async_trait::async_trait;
use duta_types::Timestamp;

use super::error::StoreError;
use crate::TaskId;

/// Format 1 computed digests differently. A store holds a key with this digest for as long as it
/// may have keys from that format.
pub const FORMAT_1_MARKER: [u8; 32] = [0; 32];

/// The idempotency keys that are held. A task takes its key in its own commit, and not here.
#[async_trait]
pub trait IdempotencyTable: Send + Sync {
    /// Durably takes a key that belongs to no task. Returns false if the key is already held.
    async fn take_idempotency_key(&self, key: IdempotencyKey) -> Result<bool, StoreError>;

    /// The task that holds the key with this digest at `now`. That task may have been purged.
    async fn idempotency_key_holder(
        &self,
        digest: [u8; 32],
        now: Timestamp,
    ) -> Result<Option<TaskId>, StoreError>;
}

/// The sole right to act on something, such as a message, for a time.
#[derive(Clone, Copy, Debug)]
pub struct IdempotencyKey {
    /// The digest of the thing that is acted on.
    pub digest: [u8; 32],
    /// When the key may be taken again.
    pub expires: Timestamp,
}
