//! A document that is served with the headers for HTTP caching.

use std::time::SystemTime;

use bytes::Bytes;
use http::header::{CACHE_CONTROL, ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use sha2::{Digest, Sha256};

use crate::reply::{self, Reply};

pub(super) struct CachedDocument {
    bytes: Bytes,
    etag: HeaderValue,
    modified: HeaderValue,
}

impl CachedDocument {
    pub(super) fn new(text: String) -> Self {
        let etag = ascii(format!("\"{}\"", hex::encode(&Sha256::digest(&text)[..16])));
        let modified = ascii(httpdate::fmt_http_date(SystemTime::now()));
        Self { bytes: text.into(), etag, modified }
    }

    /// The document, or 304 if the request says that its sender has it already.
    pub(super) fn reply(&self, head: &Parts, media_type: &'static str) -> Reply {
        let unchanged = match head.headers.get(IF_NONE_MATCH) {
            Some(tags) => {
                tags.as_bytes().split(|byte| *byte == b',').map(<[u8]>::trim_ascii).any(|tag| {
                    tag == b"*" || tag.strip_prefix(b"W/").unwrap_or(tag) == self.etag.as_bytes()
                })
            }
            None => head.headers.get(IF_MODIFIED_SINCE) == Some(&self.modified),
        };
        let mut reply =
            reply::whole(media_type, if unchanged { Bytes::new() } else { self.bytes.clone() });
        if unchanged {
            *reply.status_mut() = StatusCode::NOT_MODIFIED;
        }
        reply.headers_mut().extend([
            (CACHE_CONTROL, HeaderValue::from_static("public, max-age=300")),
            (ETAG, self.etag.clone()),
            (LAST_MODIFIED, self.modified.clone()),
        ]);
        reply
    }
}

fn ascii(text: String) -> HeaderValue {
    text.try_into().expect("dates and hex digits are valid in a header")
}
