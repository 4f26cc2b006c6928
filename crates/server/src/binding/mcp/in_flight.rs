//! The calls that are being answered, for clients that cancel one by a request of its own.

use std::collections::HashMap;
use std::sync::Arc;

use duta_engine::{Caller, Scopes};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

type Key = [u8; 32];

#[derive(Clone, Default)]
pub(crate) struct InFlight(Arc<Mutex<HashMap<Key, CancellationToken>>>);

/// One call's entry, which goes when this does.
pub(super) struct Flight {
    all: InFlight,
    key: Key,
    cancelled: CancellationToken,
}

impl InFlight {
    pub(super) fn enter(&self, caller: &Caller, session: &str, request: &str) -> Flight {
        let (key, cancelled) = (key(caller, session, request), CancellationToken::new());
        self.0.lock().insert(key, cancelled.clone());
        Flight { all: self.clone(), key, cancelled }
    }

    /// Returns whether that call is being answered here, and so will cancel its task.
    pub(super) fn cancel(&self, caller: &Caller, session: &str, request: &str) -> bool {
        self.0.lock().get(&key(caller, session, request)).inspect(|call| call.cancel()).is_some()
    }
}

impl Flight {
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

impl Drop for Flight {
    fn drop(&mut self) {
        self.all.0.lock().remove(&self.key);
    }
}

/// A digest, since a request's id may be as long as its body. A credential with other scopes gets
/// another key, so its cancel goes through the store, which checks what the task needs.
fn key(caller: &Caller, session: &str, request: &str) -> Key {
    let mut hash = Sha256::new();
    for field in [caller.owner().as_str(), Scopes::of(caller.scopes()).as_str(), session, request] {
        hash.update(field.len().to_be_bytes());
        hash.update(field);
    }
    hash.finalize().into()
}
