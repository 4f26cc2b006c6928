//! Writes `multipart/form-data` (RFC 7578).

use duta_types::ExactJson;
use serde_json::Value;

use super::charset::Charset;
use super::style::{Escape, FieldEncoding, Style, StyleWriter, items};
use super::upload::{FileUpload, concrete};
use crate::error::Reason;

pub(super) struct MultipartForm {
    /// The boundary is random, so that no input can contain it.
    boundary: String,
    /// The charset of the text parts whose own media type names none.
    charset: Charset,
    bytes: Vec<u8>,
}

impl MultipartForm {
    pub(super) fn new(charset: Charset) -> Self {
        Self { boundary: format!("{:032x}", rand::random::<u128>()), charset, bytes: Vec::new() }
    }

    pub(super) fn media_type(&self) -> String {
        format!("multipart/form-data; boundary={}{}", self.boundary, self.charset.parameter())
    }

    /// Adds the parts for one field. An array has a part for each item.
    pub(super) fn field(
        &mut self,
        input: &ExactJson,
        name: &str,
        value: &Value,
        encoding: &FieldEncoding,
    ) -> Result<(), Reason> {
        let writer = StyleWriter::new(input, Escape::Nothing);
        let declared = encoding.media_type.as_deref();
        let items = items(value).chain(Some(value).filter(|value| !value.is_array()));
        if encoding.is_upload {
            for item in items {
                let upload = FileUpload::read(name, item, declared)?;
                let filename = upload.filename.unwrap_or(name);
                self.part(name, Some(filename), Some(&upload.media_type), &upload.bytes);
            }
        } else if let Some(style) = encoding.style {
            let media_type = declared.and_then(concrete).filter(|_| style == Style::Json);
            for (name, text) in writer.pairs(name, value, style) {
                self.text(&name, media_type.as_deref(), &text)?;
            }
        } else {
            for item in items {
                let json = (item.is_object() || item.is_array()).then(|| "application/json".into());
                let media_type = declared.and_then(concrete).or(json);
                self.text(name, media_type.as_deref(), &writer.scalar(item))?;
            }
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        self.bytes.extend(format!("--{}--\r\n", self.boundary).bytes());
        self.bytes
    }

    fn text(&mut self, name: &str, media_type: Option<&str>, text: &str) -> Result<(), Reason> {
        // A part that is not in UTF-8 says so itself, as RFC 7578 has it in section 4.5.
        let media_type = match (media_type, self.charset.parameter()) {
            (Some(own), _) if Charset::is_named_by(own) => Some(own.to_owned()),
            (own, inherited) if inherited.is_empty() => own.map(str::to_owned),
            (own, inherited) => Some(format!("{}{inherited}", own.unwrap_or("text/plain"))),
        };
        let bytes = Charset::of(media_type.as_deref().unwrap_or_default())?.encode(text)?;
        self.part(name, None, media_type.as_deref(), &bytes);
        Ok(())
    }

    fn part(&mut self, name: &str, filename: Option<&str>, media_type: Option<&str>, bytes: &[u8]) {
        let (boundary, name) = (&self.boundary, quote(name));
        let mut head = format!("--{boundary}\r\nContent-Disposition: form-data; name={name}");
        head.extend(filename.map(|filename| format!("; filename={}", quote(filename))));
        head.extend(media_type.map(|media_type| format!("\r\nContent-Type: {media_type}")));
        for piece in [head.as_bytes(), b"\r\n\r\n", bytes, b"\r\n"] {
            self.bytes.extend_from_slice(piece);
        }
    }
}

/// Quotes a name as browsers do, and leaves no backslash that a parser could take for an escape.
fn quote(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' | '\0'..' ' => format!("%{:02X}", u32::from(c)),
        _ => c.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
