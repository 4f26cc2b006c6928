//! A request's body: which fields of the input make it up, and how they are written.

use std::borrow::Cow;
use std::collections::HashMap;

use duta_types::Exact;
use http::HeaderValue;
use serde_json::{Map, Value};

use super::multipart;
use super::style::{Escape, Style, Writer};
use super::upload::Upload;
use crate::error::Reason;

/// The field that holds the whole body, where its fields are not top-level ones.
pub(crate) const BODY: &str = "body";

pub(crate) struct Body {
    pub(crate) format: Format,
    /// The `Content-Type`. That of an upload may be a range, such as `image/*`.
    pub(crate) media_type: String,
    /// Whether it is every field that is no parameter, rather than the field [`BODY`].
    pub(crate) is_flat: bool,
    /// Whether it is sent even when it has no fields.
    pub(crate) is_required: bool,
    /// For the fields of a form, by name.
    pub(crate) encodings: HashMap<String, Encoding>,
}

/// In the order in which they are preferred.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Format {
    Json,
    Form,
    Multipart,
    Text,
    Upload,
}

/// How one field of a form is written.
#[derive(Clone, Default)]
pub(crate) struct Encoding {
    /// Without one, an array is repeated and an object is JSON.
    pub(crate) style: Option<Style>,
    pub(crate) media_type: Option<String>,
    pub(crate) is_upload: bool,
}

impl Body {
    /// The content type and the bytes, unless the input has no body.
    pub(super) fn write(
        &self,
        input: &Exact,
        fields: &Map<String, Value>,
        is_parameter: impl Fn(&str) -> bool,
    ) -> Result<Option<(HeaderValue, Vec<u8>)>, Reason> {
        let Some(value) = self.select(fields, is_parameter) else { return Ok(None) };
        let mut media_type = self.media_type.clone();
        let bytes = match self.format {
            Format::Json => input.render(&value).into(),
            Format::Text => Writer::new(input, Escape::Nothing).scalar(&value).into(),
            Format::Form => self.form(input, &value)?.into(),
            Format::Multipart => {
                let mut form = multipart::Form::new();
                for (name, value, encoding) in self.members(&value)? {
                    form.field(input, name, value, &encoding)?;
                }
                media_type = form.media_type();
                form.finish()
            }
            Format::Upload => {
                let upload = Upload::read(BODY, &value, Some(&self.media_type))?;
                media_type = upload.media_type;
                upload.bytes
            }
        };
        let media_type =
            HeaderValue::try_from(media_type).map_err(|_| "the media type is not valid")?;
        Ok(Some((media_type, bytes)))
    }

    fn select<'a>(
        &self,
        fields: &'a Map<String, Value>,
        is_parameter: impl Fn(&str) -> bool,
    ) -> Option<Cow<'a, Value>> {
        if !self.is_flat {
            let is_sent = |body: &&Value| self.format == Format::Json || !body.is_null();
            return fields.get(BODY).filter(is_sent).map(Cow::Borrowed);
        }
        let rest = fields.iter().filter(|(name, _)| !is_parameter(name));
        let rest: Map<_, _> = rest.map(|(name, value)| (name.clone(), value.clone())).collect();
        (self.is_required || !rest.is_empty()).then(|| Cow::Owned(rest.into()))
    }

    fn form(&self, input: &Exact, value: &Value) -> Result<String, Reason> {
        let writer = Writer::new(input, Escape::All);
        let mut pairs = Vec::new();
        for (name, value, encoding) in self.members(value)? {
            let usual = if value.is_object() { Style::Json } else { Style::Exploded };
            let written = writer.pairs(name, value, encoding.style.unwrap_or(usual));
            pairs.extend(written.into_iter().map(|(name, text)| format!("{name}={text}")));
        }
        Ok(pairs.join("&"))
    }

    fn members<'a>(
        &self,
        form: &'a Value,
    ) -> Result<impl Iterator<Item = (&'a str, &'a Value, Encoding)>, Reason> {
        let members =
            form.as_object().ok_or("`body` is sent as a form, so it must be an object")?;
        Ok(members.iter().filter(|(_, value)| !value.is_null()).map(|(name, value)| {
            (name.as_str(), value, self.encodings.get(name).cloned().unwrap_or_default())
        }))
    }
}
