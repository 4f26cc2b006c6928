//! The tool calls that are being answered, so that a client can cancel one with a separate request.

use std::collections::HashMap;
use std::sync::Arc;

use duta_engine::ext::CallerExt;
use duta_engine::{Caller, Scopes};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

type CallKey = [u8; 32];

#[derive(Clone, Default)]
pub(crate) struct InFlightCalls(Arc<Mutex<HashMap<CallKey, CancellationToken>>>);

/// The entry of one call, which is removed when this value is dropped.
pub(super) struct InFlightCall {
    all: InFlightCalls,
    key: CallKey,
    cancelled: CancellationToken,
}

impl InFlightCalls {
    pub(super) fn enter(&self, caller: &Caller, session: &str, request: &str) -> InFlightCall {
        let (key, cancelled) = (key(caller, session, request), CancellationToken::new());
        self.0.lock().insert(key, cancelled.clone());
        InFlightCall { all: self.clone(), key, cancelled }
    }

    /// Cancels a call, and returns whether it is being answered here. If so, it will cancel its own
    /// task.
    pub(super) fn cancel(&self, caller: &Caller, session: &str, request: &str) -> bool {
        self.0.lock().get(&key(caller, session, request)).inspect(|call| call.cancel()).is_some()
    }
}

impl InFlightCall {
    pub(super) async fn cancelled(&self) {
        self.cancelled.cancelled().await;
    }

    /// Removes the entry, and returns whether it was canceled before that.
    pub(super) fn leave(self) -> bool {
        let cancelled = self.cancelled.clone();
        drop(self);
        cancelled.is_cancelled()
    }
}

impl Drop for InFlightCall {
    fn drop(&mut self) {
        self.all.0.lock().remove(&self.key);
    }
}

/// The key is a digest, since a request's id may be as long as its body. A credential with other scopes gets
/// another key, so its cancel goes through the store, which checks what the task needs.
fn key(caller: &Caller, session: &str, request: &str) -> CallKey {
    let mut hash = Sha256::new();
    for field in [caller.owner().as_str(), Scopes::of(caller.scopes()).as_str(), session, request] {
        hash.update(field.len().to_be_bytes());
        hash.update(field);
    }
    hash.finalize().into()
}
