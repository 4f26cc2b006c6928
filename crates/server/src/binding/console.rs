//! Sends the console's messages. The operator has already signed in at the admin listener, so
//! authentication is skipped. The rest is the same as for any other call.

use duta_engine::Caller;
use duta_engine::ext::*;
use duta_types::{Error, Request, Response, SendMessageRequest, Version};

use super::Exchange;
use crate::dispatch::{CallOutput, dispatch};

pub(crate) async fn send(
    exchange: Exchange<'_>,
    request: SendMessageRequest,
) -> Result<Option<Response>, Error> {
    let caller = Caller::console();
    exchange.report.lock().caller = Some(caller.clone());
    let answer = dispatch(exchange, caller, Request::SendMessage(request), Version::V1_0).await;
    exchange.state.calls.count(&exchange.report.lock());
    if let Some(refusal) = exchange.refusal() {
        exchange.engine.record_refusal(refusal).await;
    }
    Ok(match answer? {
        CallOutput::Whole(response) => Some(response),
        CallOutput::Stream(_) => None,
    })
}
