//! The body of a reply, as JSON, text, a file or a stream.

use std::borrow::Cow;

use bytes::Bytes;
use duta_net::{NetErrorKind, Response};
use duta_types::{Json, JsonError, clip};
use encoding_rs::{Encoding, UTF_8};
use futures_util::StreamExt;
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE, HeaderMap};
use mime::Mime;
use percent_encoding::percent_decode_str;

use super::events::{EventFraming, ReplyEvents};
use super::{header_syntax, headers};
use crate::CallError;
use crate::text::one_line;

/// How many characters of a failure's body are shown, and how many bytes are read to find them.
const EXCERPT: usize = 2000;
const EXCERPT_SOURCE: usize = 64 << 10;

/// The body of a reply.
#[derive(Debug)]
pub enum ReplyContent {
    /// The reply had no body.
    Empty,
    /// Text, decoded from its charset.
    Text(String),
    /// JSON, with its numbers as the API wrote them.
    Json(Json),
    /// Bytes that are not text, or any content to which the API has given a file name.
    File(ReplyFile),
    /// Events that are still arriving.
    Events(ReplyEvents),
}

/// A file that an API has sent.
#[derive(Debug)]
pub struct ReplyFile {
    /// The content, decompressed.
    pub bytes: Bytes,
    /// Its media type, without parameters.
    pub media_type: String,
    /// Its name, without any directory.
    pub name: Option<String>,
    /// The same content as text or JSON, if it is either.
    pub readable: Option<Box<ReplyContent>>,
}

pub(crate) async fn read(response: Response, limit: usize) -> Result<ReplyContent, CallError> {
    let media_type = media_type(response.headers());
    let disposition = response.headers().get(CONTENT_DISPOSITION).map(headers::text_of);
    let disposition = disposition.unwrap_or_default();
    let is_attachment = disposition.to_ascii_lowercase().starts_with("attachment");
    if let Some(framing) = media_type.as_ref().and_then(EventFraming::of).filter(|_| !is_attachment)
    {
        return Ok(ReplyContent::Events(ReplyEvents::new(response, framing, limit)));
    }
    let last_segment = response.url().path().rsplit('/').next().unwrap_or_default().to_owned();
    let bytes = response.bytes(limit).await.map_err(|error| match error.kind() {
        NetErrorKind::TooLarge => CallError::TooLarge(limit),
        _ => error.into(),
    })?;
    let stated_name = header_syntax::filename(&disposition).as_deref().and_then(bare_name);
    let readable = match readable(&bytes, media_type.as_ref()) {
        // Spring names a JSON reply `f.txt`, inline, to keep browsers from running it.
        Some(json @ ReplyContent::Json(_)) if !is_attachment => return Ok(json),
        Some(ReplyContent::Text(text))
            if media_type.as_ref().is_some_and(is_json) && is_cut_off(&text) =>
        {
            return Err(CallError::CutOff);
        }
        Some(content) if stated_name.is_none() && !is_attachment => return Ok(content),
        readable => readable.map(Box::new),
    };
    let media_type = media_type.unwrap_or(mime::APPLICATION_OCTET_STREAM).essence_str().to_owned();
    let name = stated_name.or_else(|| {
        let name = bare_name(&percent_decode_str(&last_segment).decode_utf8_lossy());
        name.filter(|name| mime_guess::from_path(name).first().is_some())
    });
    Ok(ReplyContent::File(ReplyFile { bytes, media_type, name, readable }))
}

/// `bytes` as JSON or text, if they are either.
fn readable(bytes: &[u8], media_type: Option<&Mime>) -> Option<ReplyContent> {
    if bytes.is_empty() {
        return Some(ReplyContent::Empty);
    }
    let (text, false) = media_type.is_none_or(is_text).then(|| decode(bytes, media_type))? else {
        return None;
    };
    // PHP labels whatever it prints as HTML by default.
    let is_mislabelled = |it: &Mime| it.subtype() == mime::HTML && text.starts_with(['{', '[']);
    let json =
        media_type.is_none_or(|it| is_json(it) || is_mislabelled(it)).then(|| Json::parse(&text));
    Some(
        json.and_then(Result::ok)
            .map_or_else(|| ReplyContent::Text(text.into()), ReplyContent::Json),
    )
}

/// Only this shows that a connection has closed early, if the reply has no stated length.
fn is_cut_off(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
        && matches!(Json::parse(text), Err(JsonError::Invalid(error)) if error.is_eof())
}

/// The start of a failure's body, on one line. The status says enough if the body breaks off.
pub(crate) async fn excerpt(response: Response, redact: impl Fn(&str) -> String) -> String {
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

pub(crate) fn media_type(headers: &HeaderMap) -> Option<Mime> {
    headers.get(CONTENT_TYPE)?.to_str().ok()?.parse().ok()
}

fn bare_name(name: &str) -> Option<String> {
    let name = one_line(name.rsplit(['/', '\\']).next()?);
    (!name.trim_matches('.').is_empty()).then(|| clip(&name, 255))
}
