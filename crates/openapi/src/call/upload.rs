//! A file in an input, which is JSON: its text, or an object with its bytes in base64.

use duta_types::file_base64;
use mime::Mime;
use serde_json::{Value, json};

use super::charset::Charset;
use crate::error::Reason;

/// The schema of what [`FileUpload::read`] reads.
pub(crate) fn upload_schema() -> Value {
    json!({
        "type": ["string", "object"],
        "description": "A file: its text, or an object with its `text`, its bytes in `base64` or its `url`.",
        "properties": {
            "text": { "type": "string" },
            "base64": { "type": "string", "contentEncoding": "base64" },
            "url": { "type": "string" },
            "filename": { "type": "string" },
            "mediaType": { "type": "string" },
        },
        "additionalProperties": false,
        "examples": ["The text of the file"],
    })
}

pub(super) struct FileUpload<'a> {
    pub(super) bytes: Vec<u8>,
    pub(super) filename: Option<&'a str>,
    pub(super) media_type: String,
}

impl<'a> FileUpload<'a> {
    /// Reads the value of `field`, whose media type the document may have `declared`.
    pub(super) fn read(
        field: &str,
        value: &'a Value,
        declared: Option<&str>,
    ) -> Result<Self, Reason> {
        let member = |key| value.get(key).and_then(Value::as_str);
        let filename = member("filename");
        let media_type = match member("mediaType") {
            Some(given) => concrete(given).ok_or_else(|| {
                format!("`{field}.mediaType` must be a media type, such as image/png")
            })?,
            None => declared.and_then(concrete).unwrap_or_else(|| {
                mime_guess::from_path(filename.unwrap_or_default())
                    .first_or_octet_stream()
                    .to_string()
            }),
        };
        let bytes = match (value.as_str().or(member("text")), member("base64")) {
            // Documents write `charset=binary` for a file, which names no charset.
            (Some(text), None) => Charset::of(&media_type).unwrap_or_default().encode(text)?,
            (None, Some(encoded)) => file_base64::decode(encoded.trim_end_matches('='))
                .map_err(|error| format!("`{field}.base64` is not base64: {error}"))?,
            _ => return Err(format!("`{field}` is a file, and needs either `text` or `base64`")),
        };
        Ok(Self { bytes, filename, media_type })
    }
}

/// `text` if it is one media type, rather than a list or a range, and safe in a header.
pub(super) fn concrete(text: &str) -> Option<String> {
    let is_one =
        !text.contains(|c: char| c == '*' || c.is_control()) && text.parse::<Mime>().is_ok();
    is_one.then(|| text.to_owned())
}
