//! What a store's writer is asked to do, in one batch with others.

use duta_engine::Owner;
use duta_engine::store::{
    Claim, CommitError, Entry, Progress, Registration, StoreError, Webhook, Write,
};

/// Bytes are audit records.
pub(crate) enum Change {
    Write(Box<Write>),
    Claim(Claim),
    Register(u64, Owner, Box<Registration>, Vec<u8>),
    Unregister(u64, Vec<u8>),
    Advance(u64, Progress),
    Record(Vec<u8>),
    Post(Vec<Entry>, Vec<u8>),
}

impl Change {
    pub(crate) fn audit(&self) -> &[u8] {
        match self {
            Self::Write(write) => &write.audit,
            Self::Register(.., audit)
            | Self::Unregister(_, audit)
            | Self::Post(_, audit)
            | Self::Record(audit) => audit,
            Self::Claim(_) | Self::Advance(..) => &[],
        }
    }
}

/// With the webhooks that the change has written.
pub(crate) type Outcome = Result<Vec<Webhook>, CommitError>;

/// Whether a [`Change::Claim`] or a [`Change::Post`] was applied.
pub(crate) fn was_taken(outcome: Outcome) -> Result<bool, StoreError> {
    match outcome {
        Err(CommitError::Failed(error)) => Err(error),
        taken => Ok(taken.is_ok()),
    }
}

/// For a change that cannot be refused.
pub(crate) fn unrefused(outcome: Outcome) -> Result<Vec<Webhook>, StoreError> {
    outcome.map_err(|error| StoreError(error.to_string()))
}

pub(crate) fn closed() -> StoreError {
    StoreError("the store is closed".to_owned())
}
