//! `notifications/cancelled`, with which a client that has a session cancels a call.
//!
//! The call's connection may have closed by then, or may lead to another replica. The id of the
//! call's message is therefore derived from the request's id, so that its task can be found in the
//! store.

use std::sync::Arc;

use duta_engine::{AgentCall, Caller};
use duta_types::{CancelTaskRequest, Error, ErrorKind};
use sha2::{Digest, Sha256};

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
    if exchange.state.tool_calls.cancel(&caller, session, request) {
        return Ok(());
    }
    let (call, prefix) =
        (AgentCall::new(Arc::clone(agent), caller), message_prefix(session, request));
    let Some(id) = exchange.engine.find_by_message_id(&call, session, &prefix).await? else {
        return Ok(());
    };
    let mut request = CancelTaskRequest::default();
    request.id = id;
    match exchange.engine.cancel(&call, request).await {
        Err(error) if error.kind() != ErrorKind::TaskNotCancelable => Err(error),
        _ => Ok(()),
    }
}
