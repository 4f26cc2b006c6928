//! A parameter whose value is the whole query, which OpenAPI 3.2 calls `in: querystring`.

use std::collections::HashMap;

use duta_types::ExactJson;
use serde_json::Value;

use super::body::form_pairs;
use super::charset::Charset;
use super::style::{Escape, FieldEncoding, StyleWriter};
use crate::error::Reason;

/// How the value is written, which its media type decides.
pub(crate) enum QueryString {
    /// An object, as a URL-encoded form.
    Form(HashMap<String, FieldEncoding>, Charset),
    /// Any value, as percent-encoded JSON.
    Json,
    /// Plain text, in which `&` and `=` keep the meaning that they have in a query.
    Pairs,
    /// Text in another syntax, such as JSONPath, percent-encoded as a whole.
    Text,
}

impl QueryString {
    /// The pieces of the query between its `&`s, for this value of `field`.
    pub(super) fn write(
        &self,
        input: &ExactJson,
        field: &str,
        value: &Value,
    ) -> Result<Vec<String>, Reason> {
        let mut pieces = match self {
            Self::Form(encodings, charset) => {
                let pairs = form_pairs(input, field, value, encodings)?.into_iter();
                let pairs = pairs.map(|(name, it)| charset.encode_escapes(&format!("{name}={it}")));
                pairs.collect::<Result<_, _>>()?
            }
            Self::Json => vec![Escape::All.apply(&input.render(value))],
            Self::Pairs => {
                let escape = |pair: &str| {
                    let sides = pair.splitn(2, '=').map(|side| Escape::All.apply(side));
                    sides.collect::<Vec<_>>().join("=")
                };
                StyleWriter::new(input, Escape::Nothing)
                    .scalar(value)
                    .split('&')
                    .map(escape)
                    .collect()
            }
            Self::Text => vec![StyleWriter::new(input, Escape::All).scalar(value)],
        };
        pieces.retain(|piece| !piece.is_empty());
        Ok(pieces)
    }
}
