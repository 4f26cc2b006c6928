//! Compresses cards and lists of tools, which are large and repetitive, for clients that accept gzip.

use std::io::Write;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use http::HeaderValue;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING};
use http::request::Parts;

use crate::reply::Reply;

/// A smaller body fits in one packet as it is.
const MIN_BYTES: usize = 1_024;

pub(crate) const GZIP: HeaderValue = HeaderValue::from_static("gzip");

/// Whether a body of `length` bytes is to be compressed for the sender of `head`.
pub(crate) fn applies(head: &Parts, length: usize) -> bool {
    let is_accepted = |wanted: &str| {
        let values = head.headers.get_all(ACCEPT_ENCODING).iter().filter_map(|it| it.to_str().ok());
        values.flat_map(|value| value.split(',')).find_map(|entry| {
            let (coding, weight) = entry.split_once(';').unwrap_or((entry, ""));
            let weight = weight.split_once('=').and_then(|(_, it)| it.trim().parse::<f32>().ok());
            coding.trim().eq_ignore_ascii_case(wanted).then_some(weight.is_none_or(|it| it > 0.0))
        })
    };
    length >= MIN_BYTES && is_accepted("gzip").or_else(|| is_accepted("*")).unwrap_or(false)
}

pub(crate) fn gzip(bytes: &[u8], level: Compression) -> Bytes {
    let mut encoder = GzEncoder::new(Vec::new(), level);
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("memory takes any write").into()
}

/// Compresses a reply that was made for one request, and so at the quickest level.
pub(crate) fn compress(head: &Parts, reply: &mut Reply) {
    if let Some(body) = reply.body_mut().whole_mut().filter(|body| applies(head, body.len())) {
        *body = gzip(body, Compression::fast());
        reply.headers_mut().insert(CONTENT_ENCODING, GZIP);
    }
}
