//! Reading what an API answered.

use std::borrow::Cow;

use bytes::Bytes;
use duta_net::{NetErrorKind, Response};
use duta_types::{Json, clip};
use encoding_rs::{Encoding, UTF_8};
use futures_util::StreamExt;
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE, HeaderMap};
use mime::Mime;
use percent_encoding::percent_decode_str;

use crate::CallError;
use crate::text::one_line;

/// How many characters of a failure's body are shown, and how many bytes are read to find them.
const EXCERPT: usize = 2000;
const EXCERPT_SOURCE: usize = 64 << 10;

/// The body of a successful reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// There was none.
    Empty,
    /// Text, decoded from its charset.
    Text(String),
    /// JSON, with its numbers as the API wrote them.
    Json(Json),
    /// Anything else.
    File {
        /// The content, decompressed.
        bytes: Bytes,
        /// Its media type, without parameters.
        media_type: String,
        /// The name that the API suggested, without any directory.
        filename: Option<String>,
    },
}

pub(super) async fn read(response: Response, limit: usize) -> Result<Reply, CallError> {
    let (media_type, filename) = (media_type(response.headers()), filename(response.headers()));
    let bytes = response.bytes(limit).await.map_err(|error| match error.kind() {
        NetErrorKind::TooLarge => CallError::TooLarge(limit),
        _ => error.into(),
    })?;
    if bytes.is_empty() {
        return Ok(Reply::Empty);
    }
    if media_type.as_ref().is_none_or(is_text)
        && let (text, false) = decode(&bytes, media_type.as_ref())
    {
        let json = media_type.as_ref().is_none_or(is_json).then(|| Json::parse(&text));
        return Ok(json.and_then(Result::ok).map_or_else(|| Reply::Text(text.into()), Reply::Json));
    }
    let media_type = media_type.unwrap_or(mime::APPLICATION_OCTET_STREAM).essence_str().to_owned();
    Ok(Reply::File { bytes, media_type, filename })
}

/// The start of a failure's body, on one line. The status says enough if the body breaks off.
pub(super) async fn excerpt(response: Response, redact: impl Fn(&str) -> String) -> String {
    let media_type = media_type(response.headers());
    if !media_type.as_ref().is_none_or(is_text) {
        return String::new();
    }
    let mut bytes = Vec::new();
    let mut chunks = response.stream();
    while bytes.len() < EXCERPT_SOURCE
        && let Some(Ok(chunk)) = chunks.next().await
    {
        bytes.extend_from_slice(&chunk);
    }
    // Clipping comes last, since half a credential would not be recognised.
    clip(&one_line(&redact(&decode(&bytes, media_type.as_ref()).0)), EXCERPT)
}

pub(crate) fn is_json(media_type: &Mime) -> bool {
    media_type.subtype() == mime::JSON || media_type.suffix() == Some(mime::JSON)
}

fn is_text(media_type: &Mime) -> bool {
    let syntax = media_type.suffix().unwrap_or(media_type.subtype());
    let syntax = syntax.as_str().trim_start_matches("x-");
    let is_textual = matches!(
        syntax,
        "json" | "ndjson" | "jsonl" | "xml" | "yaml" | "csv" | "javascript" | "www-form-urlencoded"
    );
    media_type.type_() == mime::TEXT || (media_type.type_() == mime::APPLICATION && is_textual)
}

/// The text, and whether any of it was malformed.
fn decode<'a>(bytes: &'a [u8], media_type: Option<&Mime>) -> (Cow<'a, str>, bool) {
    let charset = media_type.and_then(|media_type| media_type.get_param(mime::CHARSET));
    let encoding = charset.and_then(|charset| Encoding::for_label(charset.as_str().as_bytes()));
    let (text, _, malformed) = encoding.unwrap_or(UTF_8).decode(bytes);
    (text, malformed)
}

fn media_type(headers: &HeaderMap) -> Option<Mime> {
    headers.get(CONTENT_TYPE)?.to_str().ok()?.parse().ok()
}

/// The name in `Content-Disposition` (RFC 6266), whose parameters are written like a media type's.
fn filename(headers: &HeaderMap) -> Option<String> {
    let disposition = str::from_utf8(headers.get(CONTENT_DISPOSITION)?.as_bytes()).ok()?;
    let parameters: Mime = format!("x/x;{}", disposition.split_once(';')?.1).parse().ok()?;
    let name = match parameters.get_param("filename*") {
        Some(name) => percent_decode_str(name.as_str().splitn(3, '\'').last()?).decode_utf8_lossy(),
        None => parameters.get_param("filename")?.as_str().into(),
    };
    let name = one_line(name.rsplit(['/', '\\']).next()?);
    (!name.trim_matches('.').is_empty()).then(|| clip(&name, 255))
}
