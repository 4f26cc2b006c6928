//! `notifications/cancelled`, with which a client that has a session cancels a call.
//!
//! The call's connection may have closed by then, or may lead to another replica. The id of the
//! call's message is therefore derived from the request's id, so that its task can be found in the
//! store.

use std::collections::HashMap;
use std::sync::Arc;

use duta_engine::ext::CallerExt;
use duta_engine::{AgentCall, Caller, Scopes};
use duta_types::{Error, ErrorKind};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use crate::binding::Exchange;

/// The prefix of the id of the message that is made from `request` of `session`.
pub(super) fn message_prefix(session: &str, request: &str) -> String {
    hex::encode(&Sha256::new().chain_update(session).chain_update(request).finalize()[..8])
}

/// Cancels the call that was `request` of `session`. A call that is unknown or has ended is not an
/// error.
pub(super) async fn cancel(
    exchange: Exchange<'_>,
    agent: &Arc<str>,
    caller: Caller,
    session: &str,
    request: &str,
) -> Result<(), Error> {
    if exchange.state.shared.tool_calls.cancel(&caller, session, request) {
        return Ok(());
    }
    let call = AgentCall::new(Arc::clone(agent), caller);
    let prefix = message_prefix(session, request);
    let Some(id) = exchange.engine.find_by_message_id(&call, session, &prefix).await? else {
        return Ok(());
    };
    match exchange.engine.cancel(&call, id.as_str().into()).await {
        Err(error) if error.kind() != ErrorKind::TaskNotCancelable => Err(error),
        _ => Ok(()),
    }
}

type CallKey = [u8; 32];

/// The tool calls that this process is answering.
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
    fn cancel(&self, caller: &Caller, session: &str, request: &str) -> bool {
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

/// The key is a digest, since a request's id may be as long as its body. A credential with other
/// scopes gets another key, so its cancel goes through the store, which checks what the task needs.
fn key(caller: &Caller, session: &str, request: &str) -> CallKey {
    let mut hash = Sha256::new();
    for field in [caller.owner().as_str(), Scopes::of(caller.scopes()).as_str(), session, request] {
        hash.update(field.len().to_be_bytes());
        hash.update(field);
    }
    hash.finalize().into()
}
