//! The shapes of a gRPC reply. Its HTTP status is always 200, and the call's own is in its trailers.

use bytes::Bytes;
use duta_types::grpc::{MEDIA_TYPE, NOT_FOUND, error_trailers};
use duta_types::{Error, Version};
use futures_util::stream::{self, Stream, StreamExt};
use http::{HeaderMap, HeaderName, HeaderValue};
use http_body::Frame;

use crate::reply::{self, Reply};

/// An error in a reply of headers alone, which clients know is safe to retry.
pub(super) fn trailers_only(error: &Error, version: Version) -> Reply {
    let mut reply = reply::refusing(reply::whole(MEDIA_TYPE, Bytes::new()), error);
    *reply.status_mut() = http::StatusCode::OK;
    reply.headers_mut().extend(trailers(Err(error), version));
    accepting_gzip(reply)
}

/// A reply of `NOT_FOUND`, for something that is no part of A2A and so has no kind of error.
pub(super) fn not_found(message: &'static str) -> Reply {
    let mut reply = reply::whole(MEDIA_TYPE, Bytes::new());
    reply.headers_mut().insert("grpc-status", NOT_FOUND.into());
    reply.headers_mut().insert("grpc-message", HeaderValue::from_static(message));
    reply
}

/// A reply of one message, which is already framed.
pub(super) fn unary(frame: impl Into<Bytes>) -> Reply {
    let frames = [Frame::data(frame.into()), Frame::trailers(trailers(Ok(()), Version::V1_0))];
    accepting_gzip(reply::framed(MEDIA_TYPE, stream::iter(frames).boxed()))
}

/// A reply of framed messages, up to their end or their first error.
pub(super) fn streaming(
    chunks: impl Stream<Item = Result<Vec<u8>, Error>> + Send + 'static,
    version: Version,
) -> Reply {
    let frames = stream::unfold(Some(chunks.boxed()), move |chunks| async move {
        let mut chunks = chunks?;
        Some(match chunks.next().await {
            Some(Ok(chunk)) => (Frame::data(chunk.into()), Some(chunks)),
            Some(Err(error)) => (Frame::trailers(trailers(Err(&error), version)), None),
            None => (Frame::trailers(trailers(Ok(()), version)), None),
        })
    });
    accepting_gzip(reply::framed(MEDIA_TYPE, frames.fuse().boxed()))
}

fn trailers(outcome: Result<(), &Error>, version: Version) -> HeaderMap {
    let Err(error) = outcome else {
        return HeaderMap::from_iter([(HeaderName::from_static("grpc-status"), 0.into())]);
    };
    let field = |(name, value): (_, String)| {
        (HeaderName::from_static(name), value.try_into().expect("a status is printable ASCII"))
    };
    error_trailers(error, version).into_iter().map(field).collect()
}

fn accepting_gzip(mut reply: Reply) -> Reply {
    reply.headers_mut().insert("grpc-accept-encoding", HeaderValue::from_static("identity,gzip"));
    reply
}
