//! A request's body: which fields of the input make it up, and how they are written.

use std::borrow::Cow;
use std::collections::HashMap;

use duta_types::ExactJson;
use http::HeaderValue;
use serde_json::{Map, Value};

use super::charset::Charset;
use super::multipart;
use super::style::{Escape, FieldEncoding, Style, StyleWriter, members};
use super::upload::FileUpload;
use crate::error::Reason;

/// The field that holds the whole body, where its fields are not top-level ones.
pub(crate) const BODY: &str = "body";

/// Writes the body of one operation from its input.
pub(crate) struct BodyEncoder {
    pub(crate) format: BodyFormat,
    /// The `Content-Type`. For an upload it may be a range, such as `image/*`.
    pub(crate) media_type: String,
    /// Whether the body is every field that is not a parameter, rather than the field [`BODY`].
    pub(crate) is_flat: bool,
    /// Whether it is sent even when it has no fields.
    pub(crate) is_required: bool,
    /// How each field of a form is written, by the field's name.
    pub(crate) encodings: HashMap<String, FieldEncoding>,
}

/// How a body is written. The variants are in order of preference.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum BodyFormat {
    Json,
    Form,
    Multipart,
    /// One JSON value on each line, as in JSON Lines and RFC 7464.
    Sequence,
    Text,
    Upload,
}

impl BodyEncoder {
    /// The content type and the bytes, unless the input has no body.
    pub(super) fn write(
        &self,
        input: &ExactJson,
        fields: &Map<String, Value>,
        is_parameter: impl Fn(&str) -> bool,
        configured_type: Option<&str>,
    ) -> Result<Option<(HeaderValue, Vec<u8>)>, Reason> {
        let Some(value) = self.select(fields, is_parameter) else { return Ok(None) };
        // A configured type may name a flavour of JSON, but would only break a form or a file.
        let configured_type = configured_type.filter(|_| self.format == BodyFormat::Json);
        let mut media_type = configured_type.unwrap_or(&self.media_type).to_owned();
        let encode = |text: &str| Charset::of(&media_type)?.encode(text);
        let bytes = match self.format {
            BodyFormat::Json => encode(&input.render(&value))?,
            BodyFormat::Sequence => encode(&self.sequence(input, &value))?,
            BodyFormat::Text => encode(&StyleWriter::new(input, Escape::Nothing).scalar(&value))?,
            BodyFormat::Form => {
                let pairs = form_pairs(input, BODY, &value, &self.encodings)?;
                let pairs: Vec<_> = pairs.iter().map(|(name, it)| format!("{name}={it}")).collect();
                Charset::of(&media_type)?.encode_escapes(&pairs.join("&"))?.into()
            }
            BodyFormat::Multipart => {
                let mut form = multipart::MultipartForm::new(Charset::of(&media_type)?);
                for (name, value, encoding) in form_fields(BODY, &value, &self.encodings)? {
                    form.field(input, name, value, &encoding)?;
                }
                media_type = form.media_type();
                form.finish()
            }
            BodyFormat::Upload => {
                let upload = FileUpload::read(BODY, &value, Some(&self.media_type))?;
                media_type = upload.media_type;
                upload.bytes
            }
        };
        let media_type =
            HeaderValue::try_from(media_type).map_err(|_| "the media type is not valid")?;
        Ok(Some((media_type, bytes)))
    }

    /// Whether a server reads the body as named fields, as it reads the query.
    pub(super) fn is_form(&self) -> bool {
        self.format == BodyFormat::Multipart || self.media_type.contains("x-www-form-urlencoded")
    }

    pub(super) fn select<'a>(
        &self,
        fields: &'a Map<String, Value>,
        is_parameter: impl Fn(&str) -> bool,
    ) -> Option<Cow<'a, Value>> {
        let is_sent = |value: &Value| self.format == BodyFormat::Json || !value.is_null();
        if !self.is_flat {
            return fields.get(BODY).filter(|body| is_sent(body)).map(Cow::Borrowed);
        }
        let rest = fields.iter().filter(|(name, value)| !is_parameter(name) && is_sent(value));
        let rest: Map<_, _> = rest.map(|(name, value)| (name.clone(), value.clone())).collect();
        (self.is_required || !rest.is_empty()).then(|| Cow::Owned(rest.into()))
    }

    fn sequence(&self, input: &ExactJson, value: &Value) -> String {
        let separator = if self.media_type.contains("json-seq") { "\x1e" } else { "" };
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        items.iter().flat_map(|it| [separator.into(), input.render(it), "\n".into()]).collect()
    }
}

/// The escaped names and values of the URL-encoded `form`, which is the input's `field`.
pub(super) fn form_pairs(
    input: &ExactJson,
    field: &str,
    form: &Value,
    encodings: &HashMap<String, FieldEncoding>,
) -> Result<Vec<(String, String)>, Reason> {
    let writer = StyleWriter::new(input, Escape::All);
    let pairs = form_fields(field, form, encodings)?.flat_map(|(name, value, encoding)| {
        let usual = if value.is_object() { Style::Json } else { Style::Exploded };
        writer.pairs(name, value, encoding.style.unwrap_or(usual))
    });
    Ok(pairs.collect())
}

fn form_fields<'a>(
    field: &str,
    form: &'a Value,
    encodings: &HashMap<String, FieldEncoding>,
) -> Result<impl Iterator<Item = (&'a str, &'a Value, FieldEncoding)>, Reason> {
    if !form.is_object() {
        return Err(format!("`{field}` is sent as a form, so it must be an object"));
    }
    Ok(members(form).map(|(name, value)| {
        (name.as_str(), value, encodings.get(name).cloned().unwrap_or_default())
    }))
}
