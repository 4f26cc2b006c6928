//! The changes that a store's writer commits in batches, and their results.

use duta_engine::Owner;
use duta_engine::store::{
    CommitError, DeliveryProgress, IdempotencyKey, StoreError, StoredDocument, TaskWrite, Webhook,
    WebhookRegistration,
};

pub(crate) enum Change {
    Write(Box<TaskWrite>),
    /// Takes an idempotency key that belongs to no task.
    TakeKey(IdempotencyKey),
    RegisterWebhook(Box<NewWebhook>),
    DeleteWebhook {
        serial: u64,
        audit: Vec<u8>,
    },
    AdvanceWebhook {
        serial: u64,
        progress: DeliveryProgress,
    },
    PutDocuments {
        documents: Vec<StoredDocument>,
        audit: Vec<u8>,
    },
    /// Adds audit records, and nothing else.
    Audit(Vec<u8>),
}

/// A webhook for the task with the key `task`, which must still belong to `owner`.
pub(crate) struct NewWebhook {
    pub(crate) task: u64,
    pub(crate) owner: Owner,
    pub(crate) registration: WebhookRegistration,
    pub(crate) audit: Vec<u8>,
}

impl Change {
    /// The audit records to commit if the change is applied.
    pub(crate) fn audit(&self) -> &[u8] {
        match self {
            Self::Write(write) => &write.audit,
            Self::RegisterWebhook(new) => &new.audit,
            Self::DeleteWebhook { audit, .. }
            | Self::PutDocuments { audit, .. }
            | Self::Audit(audit) => audit,
            Self::TakeKey(_) | Self::AdvanceWebhook { .. } => &[],
        }
    }

    /// About how many bytes the change writes.
    pub(crate) fn size(&self) -> usize {
        let content = match self {
            Self::Write(write) => write.head.size() + write.log_size(),
            Self::PutDocuments { documents, .. } => documents.iter().map(|it| it.json.len()).sum(),
            _ => 0,
        };
        content + self.audit().len()
    }
}

/// A change that was applied yields the webhooks that it has written.
pub(crate) type ChangeResult = Result<Vec<Webhook>, CommitError>;

/// Turns a refusal into `false`, so that only a failure of the database is an error.
pub(crate) fn was_applied(result: ChangeResult) -> Result<bool, StoreError> {
    match result {
        Err(CommitError::Failed(error)) => Err(error),
        decided => Ok(decided.is_ok()),
    }
}

/// Narrows the error of a change that no rule can refuse.
pub(crate) fn never_refused(result: ChangeResult) -> Result<Vec<Webhook>, StoreError> {
    result.map_err(|error| StoreError(error.to_string()))
}

pub(crate) fn closed() -> StoreError {
    StoreError("the store is closed".to_owned())
}
