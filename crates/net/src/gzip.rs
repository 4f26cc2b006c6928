//! Decodes gzip. `tower-http` decodes the other encodings, but of gzip only the first member, and
//! drops the rest without an error. A server that joins compressed pieces sends several.

use std::io;

use async_compression::tokio::bufread::GzipDecoder;
use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use http::{HeaderMap, HeaderValue};
use http_body::Frame;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, StreamBody};
use tokio::io::AsyncBufReadExt;
use tokio_util::io::{ReaderStream, StreamReader};
use tower_http::BoxError;

pub(crate) const ACCEPTED_ENCODINGS: HeaderValue = HeaderValue::from_static("zstd,gzip,deflate,br");

pub(crate) type ReplyBody = BoxBody<Bytes, BoxError>;

/// Decodes `body` if its `headers` say that it is gzip, and then takes out those that are no longer true.
pub(crate) fn decode(headers: &mut HeaderMap, body: ReplyBody) -> ReplyBody {
    if !headers.get(CONTENT_ENCODING).is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"gzip"))
    {
        return body;
    }
    headers.remove(CONTENT_ENCODING);
    headers.remove(CONTENT_LENGTH);
    let mut encoded = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
    let decoded = async move {
        // A reply with no body may still name an encoding.
        let is_empty = encoded.fill_buf().await?.is_empty();
        let mut decoder = GzipDecoder::new(encoded);
        decoder.multiple_members(true);
        io::Result::Ok(futures_util::StreamExt::flatten(stream::iter(
            (!is_empty).then(|| ReaderStream::new(decoder)),
        )))
    };
    let frames = stream::once(decoded).try_flatten().map_ok(Frame::data);
    StreamBody::new(frames.map_err(BoxError::from)).boxed()
}
