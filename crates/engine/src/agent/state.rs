//! State that outlasts a task: what to name it, and a source's own entries in the store.

use std::time::Duration;

use sha2::{Digest, Sha256};

use super::Turn;
use crate::TaskId;
use crate::store::{Entry, StoreError};

/// The SHA-256 of `names` with a NUL between each two, in lower-case hexadecimal. That is safe as a
/// file name on any system. Only the first name may itself hold a NUL.
pub fn state_key(names: &[&str]) -> String {
    hex::encode(Sha256::digest(names.join("\0")))
}

/// How each id starts that stands for a context and a set of scopes. A context that a caller names
/// like this is given a substitute too, so no caller can name another credential's.
pub const CONTEXT_ALIAS_PREFIX: &str = "scoped-";

impl Turn {
    /// The name to keep this conversation's state under: 64 lower-case hexadecimal digits, which are
    /// safe as a file name and differ for each caller, [context](Self::context_id) and agent.
    pub fn state_key(&self) -> String {
        state_key(&[self.caller().name(), self.context_id(), self.agent_name()])
    }
}

/// For a source that must know something of a context after a restart, or on another replica.
#[doc(hidden)]
impl Turn {
    /// The name of the task's agent.
    pub fn agent_name(&self) -> &str {
        &self.call.agent
    }

    /// Whether the caller named no context, so that one was made for this task.
    pub fn opens_context(&self) -> bool {
        TaskId::parse(&self.message().context_id).is_some_and(|id| id.key == self.briefing.id.key)
    }

    /// How long the caller's finished tasks are kept.
    pub fn retention(&self) -> Duration {
        self.engine.retention(self.caller())
    }

    /// The entry with this key.
    pub async fn entry(&self, key: &str) -> Result<Option<Entry>, StoreError> {
        self.engine.0.store.entry(key).await
    }

    /// Stores `entry`, with no audit record. False if it is not the next version of its key.
    pub async fn post(&self, entry: Entry) -> Result<bool, StoreError> {
        self.engine.0.store.post(vec![entry], Vec::new()).await
    }
}
