//! The ways in which a call to a store can fail.

use crate::TaskId;

/// The database failed. The text is for the operator, not for callers.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

/// Why a write was not applied.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CommitError {
    /// This task already holds the write's idempotency key.
    #[error("the idempotency key is held by task {0}")]
    KeyHeld(TaskId),
    /// The head has changed or gone since the write was built.
    #[error("another writer has changed the task")]
    Fenced,
    /// The owner has as many tasks waiting as the write allows.
    #[error("the owner has too many tasks waiting")]
    TooManyWaiting,
    /// The write's charge would take the owner past its daily quota.
    #[error("the owner is over its quota")]
    OverQuota,
    /// The task has as many webhooks as the registration allows.
    #[error("the task has too many webhooks")]
    TooManyWebhooks,
    /// The database failed. The same write may succeed later.
    #[error(transparent)]
    Failed(#[from] StoreError),
}

impl From<StoreError> for duta_types::Error {
    fn from(error: StoreError) -> Self {
        tracing::debug!(%error, "the store failed");
        Self::new(duta_types::ErrorKind::Unavailable, "the task store is failing; try again later")
            .with_retry_after(std::time::Duration::from_secs(5))
    }
}
