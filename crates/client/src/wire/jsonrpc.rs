//! JSON-RPC, in 1.0 and 0.3.

use duta_types::jsonrpc::{Reply, write_call};
use duta_types::{
    Error, Operation, Request, Response, StreamResponse, Version, decode_reply as decode, v03,
};
use http::Method;
use http::header::{CONTENT_TYPE, HeaderValue};
use url::Url;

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
    version: Version,
) -> Result<Response, ClientError> {
    // The Python SDK for 0.3 leaves out a `result` that is null.
    if operation == Operation::DeletePushConfig
        && matches!(decode(body), Ok(Reply { error: None, .. }))
    {
        return Ok(Response::Empty {});
    }
    let read = if version == Version::V0_3 { v03::read_response } else { Response::decode };
    read(operation, result(body)?).map_err(ClientError::invalid_reply)
}

pub(super) fn read_event(body: &[u8], version: Version) -> Result<StreamResponse, ClientError> {
    let json = result(body)?;
    let event = if version == Version::V0_3 { v03::read_result(json) } else { decode(json) };
    event.map_err(ClientError::invalid_reply)
}

fn result(body: &[u8]) -> Result<&[u8], ClientError> {
    match decode(body).map_err(ClientError::invalid_reply)? {
        Reply { error: Some(error), .. } => Err(Error::from_peer(&error, 200).into()),
        Reply { result: Some(result), .. } => Ok(result.get().as_bytes()),
        Reply { .. } => Err(ClientError::invalid_reply("it has neither `result` nor `error`")),
    }
}
