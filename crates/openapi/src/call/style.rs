//! OpenAPI's styles: how a JSON value is spelled in a path, a query, a header, a cookie or a form.

use duta_types::ExactJson;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode, utf8_percent_encode};
use serde_json::Value;

const ALL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Keeps the reserved characters that cannot end a value in a query, or change its meaning.
const DELIMITERS: &AsciiSet = &IN_SEGMENT.remove(b'/').remove(b'?');

/// Keeps those of them that cannot end a segment of a path either.
const IN_SEGMENT: &AsciiSet = &ALL
    .remove(b':')
    .remove(b'@')
    .remove(b'!')
    .remove(b'$')
    .remove(b'(')
    .remove(b')')
    .remove(b'*')
    .remove(b',');

/// A `style` with its `explode`, or a `collectionFormat`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    /// Items, or keys and values, with this between them: `a,b`.
    Joined(char),
    /// Each item under the name, and each value under its key: `id=a&id=b`.
    Exploded,
    /// `.a,b`, or `.a.b` when exploded.
    Label { explode: bool },
    /// `;id=a,b`, or `;id=a;id=b` when exploded.
    Matrix { explode: bool },
    /// `id[key][0]=a`, to any depth.
    Deep,
    /// The whole value as JSON.
    Json,
    /// As `Exploded` or `Joined` with commas, but with nothing percent-encoded.
    Cookie { explode: bool },
}

/// How one field of a form is written.
#[derive(Clone, Default)]
pub(crate) struct FieldEncoding {
    /// With no style, an array is repeated and an object is written as JSON.
    pub(crate) style: Option<Style>,
    pub(crate) media_type: Option<String>,
    pub(crate) is_upload: bool,
    /// See [`Parameter::members`](super::Parameter::members).
    pub(crate) members: Vec<String>,
}

/// Which characters of names and values are percent-encoded.
#[derive(Clone, Copy)]
pub(super) enum Escape {
    All,
    Delimiters,
    /// For a value in one segment of a path, whose reserved characters are allowed.
    InSegment,
    /// For a value that is several segments of a path.
    AllButSlashes,
    Nothing,
}

impl Escape {
    pub(super) fn apply(self, text: &str) -> String {
        match self {
            Self::All => utf8_percent_encode(text, ALL).to_string(),
            Self::Delimiters => utf8_percent_encode(text, DELIMITERS).to_string(),
            Self::InSegment => utf8_percent_encode(text, IN_SEGMENT).to_string(),
            Self::AllButSlashes => {
                text.split('/').map(|it| Self::All.apply(it)).collect::<Vec<_>>().join("/")
            }
            Self::Nothing => text.to_owned(),
        }
    }
}

/// Percent-encodes `bytes`, which need not be UTF-8.
pub(super) fn escape_bytes(bytes: &[u8]) -> String {
    percent_encode(bytes, ALL).to_string()
}

/// The items of an array. Nulls are left out, since only JSON can spell one.
pub(super) fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten().filter(|item| !item.is_null())
}

/// The members of an object, likewise without nulls.
pub(super) fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten().filter(|(_, member)| !member.is_null())
}

/// Writes the values of one input as text, with its numbers exactly as they were given.
#[derive(Clone, Copy)]
pub(super) struct StyleWriter<'a> {
    input: &'a ExactJson,
    escape: Escape,
}

impl<'a> StyleWriter<'a> {
    pub(super) fn new(input: &'a ExactJson, escape: Escape) -> Self {
        Self { input, escape }
    }

    /// `value` as one piece of text, for a path or a header.
    pub(super) fn text(self, name: &str, value: &Value, style: Style) -> String {
        match style {
            Style::Joined(delimiter) => self.joined(value, delimiter),
            Style::Cookie { .. } => self.joined(value, ','),
            Style::Exploded | Style::Deep => self.assigned(value).join(","),
            Style::Label { explode: false } => format!(".{}", self.joined(value, ',')),
            Style::Label { explode: true } => format!(".{}", self.assigned(value).join(".")),
            Style::Matrix { explode } => {
                let style = if explode { Style::Exploded } else { Style::Joined(',') };
                let spell = |(name, text): (String, String)| match text.as_str() {
                    "" => format!(";{name}"),
                    _ => format!(";{name}={text}"),
                };
                self.pairs(name, value, style).into_iter().map(spell).collect()
            }
            Style::Json => self.escape.apply(&self.input.render(value)),
        }
    }

    /// `value` as names and values, for a query, cookies or a form. An empty collection has none.
    pub(super) fn pairs(self, name: &str, value: &Value, style: Style) -> Vec<(String, String)> {
        let pair = |name: &str, value| (self.escape.apply(name), self.scalar(value));
        let deeper = |key: &str, value| self.pairs(&format!("{name}[{key}]"), value, style);
        match (style, value) {
            (Style::Cookie { explode: true }, _) => self.pairs(name, value, Style::Exploded),
            (Style::Cookie { explode: false }, _) => self.pairs(name, value, Style::Joined(',')),
            (Style::Exploded, Value::Array(_)) => items(value).map(|it| pair(name, it)).collect(),
            (Style::Exploded, Value::Object(_)) => {
                members(value).map(|(key, v)| pair(key, v)).collect()
            }
            (Style::Deep, Value::Array(_)) => items(value)
                .enumerate()
                .flat_map(|(at, item)| deeper(&at.to_string(), item))
                .collect(),
            (Style::Deep, Value::Object(_)) => {
                members(value).flat_map(|(key, v)| deeper(key, v)).collect()
            }
            (Style::Joined(_), Value::Array(_)) if items(value).next().is_none() => Vec::new(),
            (Style::Joined(_), Value::Object(_)) if members(value).next().is_none() => Vec::new(),
            _ => vec![(self.escape.apply(name), self.text(name, value, style))],
        }
    }

    fn joined(self, value: &Value, delimiter: char) -> String {
        let pieces: Vec<_> = match value {
            Value::Array(_) => items(value).map(|item| self.scalar(item)).collect(),
            Value::Object(_) => members(value)
                .flat_map(|(key, v)| [self.escape.apply(key), self.scalar(v)])
                .collect(),
            _ => return self.scalar(value),
        };
        match delimiter {
            ',' => pieces.join(","),
            _ => pieces.join(&self.escape.apply(&delimiter.to_string())),
        }
    }

    /// The items of `value`, or its members as `key=value`.
    fn assigned(self, value: &Value) -> Vec<String> {
        let assign =
            |(key, v): (&String, _)| format!("{}={}", self.escape.apply(key), self.scalar(v));
        match value {
            Value::Array(_) => items(value).map(|item| self.scalar(item)).collect(),
            Value::Object(_) => members(value).map(assign).collect(),
            _ => vec![self.scalar(value)],
        }
    }

    /// No style but the deep one says how collections nest, so an inner one is written as JSON.
    pub(super) fn scalar(self, value: &Value) -> String {
        match value {
            Value::Null => String::new(),
            Value::String(text) => self.escape.apply(text),
            _ => self.escape.apply(&self.input.render(value)),
        }
    }
}
