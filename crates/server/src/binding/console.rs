//! The console's way to an agent. Its operator has signed in at the admin listener, so nobody is
//! admitted here, but from there on it is a call like any other.

use duta_engine::Caller;
use duta_types::{Error, Request, Response, SendMessageRequest, Version};

use super::Exchange;
use crate::dispatch::{Answer, dispatch};

pub(crate) async fn send(
    exchange: Exchange<'_>,
    request: SendMessageRequest,
) -> Result<Option<Response>, Error> {
    let caller = Caller::console();
    exchange.report.lock().caller = Some(caller.clone());
    let answer = dispatch(exchange, caller, Request::SendMessage(request), Version::V1_0).await;
    exchange.site.calls.count(&exchange.report.lock());
    if let Some(refusal) = exchange.refusal() {
        exchange.engine.refused(refusal).await;
    }
    Ok(match answer? {
        Answer::Whole(response) => Some(response),
        Answer::Stream(_) => None,
    })
}
