//! JSON-RPC 2.0, in each version of A2A.

use duta_engine::Caller;
use duta_types::jsonrpc::{self, RequestEnvelope, RequestId};
use duta_types::{Error, ErrorKind, ErrorKindExt, Operation, Request, Version, VersionExt};

use super::sse::{self, SseFraming};
use super::{Encoding, Exchange, RequestBody, Upload, needs_version_header};
use crate::Body;
use crate::dispatch::{CallOutput, dispatch};
use crate::reply::{self, JSON, Reply};

const ENCODING: Encoding = Encoding {
    name: "JSON-RPC",
    write: |response, version| Ok(jsonrpc::write_result(response, version)),
};

pub(crate) async fn serve(exchange: Exchange<'_>, upload: Upload<impl RequestBody>) -> Reply {
    let refuse = |id: &RequestId, error: &Error| {
        exchange.refused(error);
        refusal(id, error)
    };
    let (caller, body) = match exchange.receive(upload).await {
        Ok(received) => received,
        Err(error) => return refuse(&RequestId::default(), &error),
    };
    let (id, decoded) = match RequestEnvelope::read(&body) {
        Ok(call) => (call.id.clone(), decode(exchange, &call)),
        Err((id, error)) => (id, Err(error)),
    };
    // A large body is not kept for as long as its call takes.
    drop(body);
    let answered = match decoded {
        Ok((request, version)) => answer(exchange, caller, &id, request, version).await,
        Err(error) => Err(error),
    };
    answered.unwrap_or_else(|error| refuse(&id, &error))
}

fn decode(
    exchange: Exchange<'_>,
    call: &RequestEnvelope<'_>,
) -> Result<(Box<Request>, Version), Error> {
    let version = exchange.version()?;
    Ok((call.request(operation(call, version)?, version)?.into(), version))
}

async fn answer(
    exchange: Exchange<'_>,
    caller: Caller,
    id: &RequestId,
    request: Box<Request>,
    version: Version,
) -> Result<Reply, Error> {
    let streams =
        matches!(*request, Request::SendStreamingMessage(_) | Request::SubscribeToTask(_));
    let framing = || SseFraming::JsonRpc(id.clone(), version);
    let answer = dispatch(exchange.with_encoding(ENCODING), caller, request, version);
    match answer.await {
        Ok(CallOutput::Whole(response)) => {
            let mut body = Vec::with_capacity(1024);
            jsonrpc::write_response(&mut body, id, response, version);
            Ok(reply::whole(JSON, body))
        }
        Ok(CallOutput::Encoded(result)) => {
            let (start, end) = jsonrpc::around_result(id);
            Ok(reply::typed(JSON, Body::joined([start.into(), result, end.into()])))
        }
        Ok(CallOutput::Stream(stream)) => Ok(sse::reply(stream, framing())),
        // A 0.3 client that has asked for a stream reads nothing else, so the error is sent as a
        // stream.
        Err(error)
            if version == Version::V0_3
                && streams
                && !error.kind().is_http_error()
                && exchange.accepts(sse::EVENT_STREAM) =>
        {
            Ok(sse::error_reply(&error, &framing()))
        }
        Err(error) => Err(error),
    }
}

fn operation(call: &RequestEnvelope<'_>, version: Version) -> Result<Operation, Error> {
    match call.operation()? {
        (operation, its_version) if its_version == version.base() => Ok(operation),
        (operation, Version::V1_0) => Err(needs_version_header(operation.name())),
        (operation, _) => Err(Error::new(
            ErrorKind::MethodNotFound,
            format!("that method belongs to A2A 0.3; in {version} it is {}", operation.name()),
        )),
    }
}

/// An error of the protocol is sent with status 200. A refusal that proxies and retry logic act on
/// keeps its HTTP status.
fn refusal(id: &RequestId, error: &Error) -> Reply {
    let mut body = Vec::new();
    jsonrpc::write_error(&mut body, id, error);
    let reply = reply::whole(JSON, body);
    if error.kind().is_http_error() { reply::refusing(reply, error) } else { reply }
}
