//! Reading a stream's events on the JSON bindings: an update, an error, or something to skip.

use duta_types::jsonrpc::ResponseEnvelope;
use duta_types::{Binding, Error, ErrorJson, Operation, StreamResponse, clip, decode_reply};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Wire, rest};
use crate::ClientError;
use crate::channel::RawEvent;

const MAX_ERROR_CHARS: usize = 2000;

/// Reads one event. `None` stands for an event of a kind that A2A does not have.
pub(super) fn read(
    raw: &RawEvent,
    wire: Wire,
    operation: Operation,
) -> Result<Option<StreamResponse>, ClientError> {
    let (name, data) = (raw.name.as_deref(), &raw.data[..]);
    let payload = match (wire.binding, decode_reply(data)) {
        (Binding::JsonRpc, Ok(ResponseEnvelope { result: Some(result), error: None })) => {
            result.get().as_bytes()
        }
        _ => data,
    };
    let event = wire.reader().read_event(payload);
    if !matches!(event, Ok(Some(_)))
        && let Some(error) = error_in(raw, wire, operation)
    {
        return Err(ClientError::from(error).in_stream());
    }
    // A stream's own notices, such as `[DONE]`, need not be JSON.
    let is_notice = |name| match name {
        "message" => data == b"[DONE]",
        _ => !data.starts_with(b"{") && decode_reply::<IgnoredAny>(data).is_err(),
    };
    match event {
        Ok(None) if name.is_none() => Err(ClientError::invalid_reply("it is no event of A2A")),
        Err(_) if name.is_some_and(is_notice) => Ok(None),
        event => event.map_err(ClientError::invalid_reply),
    }
}

/// The error that an event holds. An event that is named `error` is an error whatever it holds.
fn error_in(raw: &RawEvent, wire: Wire, operation: Operation) -> Option<Error> {
    let text = || clip(&String::from_utf8_lossy(&raw.data), MAX_ERROR_CHARS);
    let body: Value = decode_reply(&raw.data).unwrap_or_else(|_| text().into());
    let result = body.get("result").unwrap_or(&body);
    let status = body["error"]["code"].as_u64().and_then(|code| code.try_into().ok());
    let status = status.filter(|_| wire.binding == Binding::HttpJson).unwrap_or(500);
    if let Some(error) = [&body["error"], &result["error"]].into_iter().find(|it| !it.is_null()) {
        return Some(Error::from_peer(error, status));
    }
    let is_named = raw.name.as_deref() == Some("error") || result["kind"] == "error";
    // With a `kind`, a `message` is some event's own member, and no error of 0.3.
    let may_be_v03 = wire.binding == Binding::HttpJson && body.get("kind").is_none();
    let v03_error = rest::read_error(&body, status, operation, wire.version).filter(|_| may_be_v03);
    let has_text = ["message", "detail"].iter().any(|name| result[name].is_string());
    let description = if has_text || result.is_string() { result } else { &text().into() };
    v03_error.or_else(|| is_named.then(|| Error::from_peer(description, status)))
}
