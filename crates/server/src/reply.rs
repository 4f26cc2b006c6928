//! HTTP responses.

use bytes::Bytes;
use duta_types::{Error, ErrorJson, ErrorKind};
use futures_util::stream::BoxStream;
use http::header::{CONTENT_TYPE, RETRY_AFTER, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, StatusCode};
use http_body::Frame;

use crate::Body;

pub(crate) const JSON: &str = "application/json";

pub(crate) type Reply = http::Response<Body>;

pub(crate) fn whole(media_type: &'static str, bytes: impl Into<Bytes>) -> Reply {
    typed(media_type, Body::whole(bytes.into()))
}

pub(crate) fn json(status: StatusCode, bytes: impl Into<Bytes>) -> Reply {
    let mut reply = whole(JSON, bytes);
    *reply.status_mut() = status;
    reply
}

/// Chunks of data, and perhaps trailers after them.
pub(crate) fn framed(media_type: &'static str, frames: BoxStream<'static, Frame<Bytes>>) -> Reply {
    typed(media_type, Body::streamed(frames))
}

pub(crate) fn typed(media_type: &'static str, body: Body) -> Reply {
    let mut reply = Reply::new(body);
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    reply.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    reply
}

/// An error in the shape of HTTP+JSON, which also serves where a request has no binding.
pub(crate) fn error(media_type: &'static str, error: &Error) -> Reply {
    refusing(whole(media_type, error.to_http_json().to_string()), error)
}

/// Gives `reply` the status and headers that HTTP has for `error`.
pub(crate) fn refusing(mut reply: Reply, error: &Error) -> Reply {
    let status = StatusCode::from_u16(error.kind().http_status());
    *reply.status_mut() = status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    if let Some(wait) = error.retry_after() {
        reply.headers_mut().insert(RETRY_AFTER, (wait.as_secs_f64().ceil() as u64).max(1).into());
    }
    // The challenge depends on the request, so the service adds it.
    if matches!(error.kind(), ErrorKind::Unauthenticated | ErrorKind::PermissionDenied) {
        reply.extensions_mut().insert(error.clone());
    }
    reply
}
