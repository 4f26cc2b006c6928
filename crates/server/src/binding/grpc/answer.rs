//! The shapes of a gRPC reply. Its status is always 200, and how it ended is in its trailers.

use bytes::Bytes;
use duta_types::grpc::MEDIA_TYPE;
use duta_types::{Error, Version};
use futures_util::stream::{self, Stream, StreamExt};
use http::{HeaderMap, HeaderName, HeaderValue};
use http_body::Frame;

use crate::reply::{self, Reply};

pub(super) const NOT_FOUND: u16 = 5;

/// A reply of headers alone, which clients know to be safe to retry.
pub(super) fn refusal(error: &Error, version: Version) -> Reply {
    let mut reply = reply::refusing(reply::whole(MEDIA_TYPE, Bytes::new()), error);
    *reply.status_mut() = http::StatusCode::OK;
    reply.headers_mut().extend(trailers(Err(error), version));
    accepting_gzip(reply)
}

/// `NOT_FOUND`, for something that is no part of A2A and so has no kind of error.
pub(super) fn unknown(message: &'static str) -> Reply {
    let mut reply = reply::whole(MEDIA_TYPE, Bytes::new());
    reply.headers_mut().insert("grpc-status", NOT_FOUND.into());
    reply.headers_mut().insert("grpc-message", HeaderValue::from_static(message));
    reply
}

/// One message, already framed.
pub(super) fn whole(frame: Vec<u8>) -> Reply {
    let frames = [Frame::data(frame.into()), Frame::trailers(trailers(Ok(()), Version::V1_0))];
    accepting_gzip(reply::framed(MEDIA_TYPE, stream::iter(frames).boxed()))
}

/// Framed messages, up to their end or their first error.
pub(super) fn streamed(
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
    error.to_grpc(version).into_iter().map(field).collect()
}

fn accepting_gzip(mut reply: Reply) -> Reply {
    reply.headers_mut().insert("grpc-accept-encoding", HeaderValue::from_static("identity,gzip"));
    reply
}
