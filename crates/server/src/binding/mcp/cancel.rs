//! `notifications/cancelled`, with which a client that has a session cancels a call.
//!
//! The call's connection may have closed by then, or be to another replica. So its message's id
//! tells which request it came from, and its task can be found in the store.

use std::sync::Arc;

use duta_engine::{Call, Caller};
use duta_types::{CancelTaskRequest, Error, ErrorKind};
use sha2::{Digest, Sha256};

use crate::binding::Exchange;

/// How the id of the message starts that `request` of `session` is made into.
pub(super) fn message_prefix(session: &str, request: &str) -> String {
    hex::encode(&Sha256::new().chain_update(session).chain_update(request).finalize()[..8])
}

/// Cancels the call that was `request` of `session`. One that is unknown or has ended is no error.
pub(super) async fn cancel(
    exchange: Exchange<'_>,
    agent: &Arc<str>,
    caller: Caller,
    session: &str,
    request: &str,
) -> Result<(), Error> {
    if exchange.site.tool_calls.cancel(&caller, session, request) {
        return Ok(());
    }
    let (call, prefix) = (Call::new(Arc::clone(agent), caller), message_prefix(session, request));
    let Some(id) = exchange.engine.task_of_message(&call, session, &prefix).await? else {
        return Ok(());
    };
    let mut request = CancelTaskRequest::default();
    request.id = id;
    match exchange.engine.cancel(&call, request).await {
        Err(error) if error.kind() != ErrorKind::TaskNotCancelable => Err(error),
        _ => Ok(()),
    }
}
