//! A document that is served with the headers for HTTP caching.

use std::sync::OnceLock;
use std::time::SystemTime;

use bytes::Bytes;
use flate2::Compression;
use http::header::{
    CACHE_CONTROL, CONTENT_ENCODING, ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED, VARY,
};
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use sha2::{Digest, Sha256};

use crate::Body;
use crate::compression::{self, GZIP};
use crate::reply::{self, Reply};

pub(super) struct CachedDocument {
    bytes: Bytes,
    etag: HeaderValue,
    modified: HeaderValue,
    /// The compressed bytes and their own tag, which are made when they are first asked for.
    compressed: OnceLock<(Bytes, HeaderValue)>,
}

impl CachedDocument {
    pub(super) fn new(text: String) -> Self {
        let etag = etag(text.as_bytes());
        let modified = ascii(httpdate::fmt_http_date(SystemTime::now()));
        Self { bytes: text.into(), etag, modified, compressed: OnceLock::new() }
    }

    /// The document, or 304 if the request says that its sender has it already.
    pub(super) fn reply(&self, head: &Parts, media_type: &'static str) -> Reply {
        let is_compressed = compression::applies(head, self.bytes.len());
        let (bytes, etag) =
            if is_compressed { self.compressed() } else { (&self.bytes, &self.etag) };
        let unchanged = match head.headers.get(IF_NONE_MATCH) {
            Some(tags) => {
                tags.as_bytes().split(|byte| *byte == b',').map(<[u8]>::trim_ascii).any(|tag| {
                    tag == b"*" || tag.strip_prefix(b"W/").unwrap_or(tag) == etag.as_bytes()
                })
            }
            None => head.headers.get(IF_MODIFIED_SINCE) == Some(&self.modified),
        };
        let body = Body::cached(if unchanged { Bytes::new() } else { bytes.clone() });
        let mut reply = reply::typed(media_type, body);
        if unchanged {
            *reply.status_mut() = StatusCode::NOT_MODIFIED;
        } else if is_compressed {
            reply.headers_mut().insert(CONTENT_ENCODING, GZIP);
        }
        reply.headers_mut().extend([
            (CACHE_CONTROL, HeaderValue::from_static("public, max-age=300")),
            (ETAG, etag.clone()),
            (LAST_MODIFIED, self.modified.clone()),
            (VARY, HeaderValue::from_static("Accept-Encoding")),
        ]);
        reply
    }

    fn compressed(&self) -> (&Bytes, &HeaderValue) {
        let (bytes, etag) = self.compressed.get_or_init(|| {
            let bytes = compression::gzip(&self.bytes, Compression::default());
            (bytes.clone(), etag(&bytes))
        });
        (bytes, etag)
    }
}

fn etag(bytes: &[u8]) -> HeaderValue {
    ascii(format!("\"{}\"", hex::encode(&Sha256::digest(bytes)[..16])))
}

fn ascii(text: String) -> HeaderValue {
    text.try_into().expect("dates and hex digits are valid in a header")
}
