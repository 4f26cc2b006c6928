//! Writes calls and reads responses of JSON-RPC, in each version.

use duta_types::jsonrpc::{ResponseEnvelope, write_call};
use duta_types::{Error, ErrorJson, Operation, Request, Response, Version, decode_reply as decode};
use http::Method;
use http::header::{CONTENT_TYPE, HeaderValue};
use url::Url;

use super::Wire;
use crate::ClientError;

pub(super) fn encode(
    url: &Url,
    id: u64,
    request: &Request,
    version: Version,
) -> Result<duta_net::Request, ClientError> {
    Ok(duta_net::Request::new(Method::POST, url.clone())
        .header(CONTENT_TYPE, HeaderValue::from_static("application/json"))
        .body(write_call(id, request, version)?))
}

pub(super) fn read_response(
    body: &[u8],
    operation: Operation,
    wire: Wire,
) -> Result<Response, ClientError> {
    // The Python SDK for 0.3 leaves out a `result` that is null.
    if operation == Operation::DeletePushConfig
        && matches!(decode(body), Ok(ResponseEnvelope { error: None, .. }))
    {
        return Ok(Response::Empty {});
    }
    wire.reader().read_response(operation, result(body)?).map_err(ClientError::invalid_reply)
}

fn result(body: &[u8]) -> Result<&[u8], ClientError> {
    match decode(body).map_err(ClientError::invalid_reply)? {
        ResponseEnvelope { error: Some(error), .. } => Err(Error::from_peer(&error, 200).into()),
        ResponseEnvelope { result: Some(result), .. } => Ok(result.get().as_bytes()),
        ResponseEnvelope { .. } => {
            Err(ClientError::invalid_reply("it has neither `result` nor `error`"))
        }
    }
}
