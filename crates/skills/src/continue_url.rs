//! `continue_url`: a link with fields of the input in it.

use duta_schema::pointer_token;
use duta_types::ExactJson;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::did_you_mean;
use crate::schema::Schema;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Why a text cannot be a skill's `continue_url`.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct LinkError(String);

/// A link with placeholders for fields of the input.
#[derive(Clone)]
pub struct ContinueUrl {
    start: String,
    fields: Vec<UrlPlaceholder>,
}

#[derive(Clone)]
struct UrlPlaceholder {
    pointer: String,
    /// The value to use when the input lacks the field.
    default: Value,
    /// The text up to the next placeholder.
    then: String,
}

impl ContinueUrl {
    pub(crate) fn new(template: &str, schema: Option<&Schema>) -> Result<Self, LinkError> {
        let mut pieces = template.split('{');
        let start = pieces.next().unwrap_or_default().to_owned();
        if !start.contains("://") || template.contains(char::is_whitespace) {
            return Err(LinkError(
                "it must be a URL like \"https://example.com/book?kg={weight_kg}\"".to_owned(),
            ));
        }
        let fields = pieces.map(|piece| {
            let (name, then) = piece
                .split_once('}')
                .ok_or_else(|| LinkError("a `{` is never closed".to_owned()))?;
            UrlPlaceholder::new(name, then, schema)
        });
        Ok(Self { start, fields: fields.collect::<Result<_, _>>()? })
    }

    /// The link, in which a value can add no segment or parameter of its own.
    pub(crate) fn fill(&self, input: &ExactJson) -> String {
        let mut url = self.start.clone();
        for (count, UrlPlaceholder { pointer, default, then }) in (1..).zip(&self.fields) {
            let adjoins_next = then.is_empty() && count < self.fields.len();
            let text = match input.value.pointer(pointer).unwrap_or(default) {
                Value::Null if !adjoins_next && let Some((start, rest)) = parameter(&url, then) => {
                    url.replace_range(start.., rest);
                    continue;
                }
                Value::Null => String::new(),
                Value::String(text) => text.clone(),
                other => input.render(other),
            };
            url.extend(utf8_percent_encode(&text, RESERVED));
            url.push_str(then);
        }
        url
    }
}

/// If an empty value between `before` and `after` would be all of a query parameter's: where that
/// parameter starts, and what is left of `after` without it.
fn parameter<'a>(before: &str, after: &'a str) -> Option<(usize, &'a str)> {
    let separator = before.strip_suffix('=').filter(|url| url.contains('?'))?.rfind(['?', '&'])?;
    match after.strip_prefix('&') {
        Some(rest) => Some((separator + 1, rest)),
        None => (after.is_empty() || after.starts_with('#')).then_some((separator, after)),
    }
}

impl UrlPlaceholder {
    /// A dot in `name` goes down into an object, unless a field has that very name.
    fn new(name: &str, then: &str, schema: Option<&Schema>) -> Result<Self, LinkError> {
        let field = |name: &str| schema.and_then(|schema| schema.field(name));
        let path: Vec<_> =
            if field(name).is_some() { vec![name] } else { name.split('.').collect() };
        if let Some(schema) = schema.filter(|_| field(path[0]).is_none()) {
            let hint = did_you_mean(name, schema.field_names());
            return Err(LinkError(format!("the skill has no field `{name}`{hint}")));
        }
        Ok(Self {
            pointer: path.iter().map(|key| format!("/{}", pointer_token(key))).collect(),
            default: field(name).map(|field| field["default"].clone()).unwrap_or_default(),
            then: then.to_owned(),
        })
    }
}
