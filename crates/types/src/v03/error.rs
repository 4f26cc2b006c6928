//! Errors on HTTP+JSON. 0.3 gives them no shape, so this follows what its SDKs do.

use serde_json::Value;

use crate::{Error, ErrorJson, ErrorKind, ErrorKindExt, Operation};

/// Writes JSON-RPC's error object. JavaScript's SDK goes by its `code`, and Python's by a `type`.
pub(crate) fn write_http_error(error: &Error) -> Value {
    let mut body = error.to_jsonrpc();
    body["type"] = error.kind().name().into();
    body
}

/// Reads the error in a reply to `operation`, if `body` is one. Python's SDK gives only a message.
pub fn read_http_error(operation: Operation, body: &Value, http_status: u16) -> Option<Error> {
    let message = body.get("message")?.as_str()?;
    let by_status = || match (http_status, operation) {
        (404, Operation::GetExtendedAgentCard) => ErrorKind::ExtendedAgentCardNotConfigured,
        (404, _) => ErrorKind::TaskNotFound,
        (409, _) => ErrorKind::TaskNotCancelable,
        (415, _) => ErrorKind::ContentTypeNotSupported,
        (422, _) => ErrorKind::InvalidParams,
        (501, _) => operation.unsupported().kind(),
        _ => ErrorKind::from_http_status(http_status),
    };
    let named = body["type"].as_str().and_then(ErrorKind::from_name);
    let error = Error::new(
        named.or_else(|| ErrorKind::from_error_object(body)).unwrap_or_else(by_status),
        message,
    );
    Some(body["data"].as_array().into_iter().flatten().fold(error, Error::with_info))
}
