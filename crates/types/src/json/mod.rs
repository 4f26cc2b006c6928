//! JSON that is carried as text, so that no number is ever rounded.
//!
//! `serde_json`'s `arbitrary_precision` would do the same, but Cargo would switch it on for the whole
//! of a user's program, where it breaks untagged and flattened types.

mod exact;
mod literals;
mod scan;
mod surrogates;
mod write;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::de::{IoRead, Read, StrRead};
use serde_json::value::RawValue;

pub use exact::Exact;
pub use surrogates::replace_lone_surrogates;
pub(crate) use write::quote;
pub use write::{BySerde, Members, WriteJson};

use crate::{Error, ErrorKind};

/// How deeply a JSON document may nest.
pub const MAX_DEPTH: usize = 128;

/// Data in a reply may use all those levels, so the task, page and envelope get some of their own.
pub(crate) const MAX_REPLY_DEPTH: usize = MAX_DEPTH + 16;

/// How many values JSON may have where it is read as a tree, in which one takes up to 300 bytes.
pub const MAX_VALUES: usize = 1_000_000;

/// The free-form fields of a message, part, artifact or task.
pub type Metadata = BTreeMap<String, Json>;

/// Any JSON value, kept as it was written but for the white space between tokens.
///
/// The escape of half a surrogate pair, which is no character, becomes that of U+FFFD.
#[derive(Clone, Serialize)]
#[serde(transparent)]
pub struct Json(Box<RawValue>);

/// Why a text is not the JSON that was wanted.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JsonError {
    /// It is not JSON, or has the wrong shape.
    #[error(transparent)]
    Invalid(#[from] serde_json::Error),
    /// It nests deeper than [`MAX_DEPTH`].
    #[error("JSON is nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    /// It has more values than Duta reads into memory at once.
    #[error("JSON has more values than the limit of {MAX_VALUES}")]
    TooMany,
    /// Two of its numbers both round to the very largest of doubles.
    #[error("the numbers {0} and {1} are too close to tell apart; send them as strings")]
    Indistinct(String, String),
}

impl Json {
    /// Checks that `text` is one JSON value.
    pub fn parse(text: &str) -> Result<Self, JsonError> {
        scan::check_depth(text.as_bytes())?;
        Ok(serde_json::from_str(text)?)
    }

    /// Serialises `value`.
    pub fn of(value: &impl Serialize) -> Result<Self, JsonError> {
        Self::parse(&serde_json::to_string(value)?)
    }

    /// Deserialises the value.
    pub fn to<T: DeserializeOwned>(&self) -> Result<T, JsonError> {
        Ok(serde_json::from_str(self.as_str())?)
    }

    /// The value as a tree, unless it has more than [`MAX_VALUES`].
    #[doc(hidden)]
    pub fn tree(&self) -> Result<serde_json::Value, JsonError> {
        check_values(&[self.as_str()])?;
        self.to()
    }

    /// The value as compact JSON text.
    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    /// The value as indented JSON text.
    pub fn pretty(&self) -> String {
        scan::indent(self.as_str())
    }

    /// Whether the value is an object.
    pub fn is_object(&self) -> bool {
        self.as_str().starts_with('{')
    }

    /// Whether any object in it has one key twice. Readers differ on which of the two counts.
    #[doc(hidden)]
    pub fn repeats_a_key(&self) -> bool {
        scan::repeats_a_key(self.as_str())
    }

    /// An object with this value as its one member.
    pub(crate) fn in_object(&self, key: &str) -> Self {
        let object = BTreeMap::from([(key, self)]);
        Self(serde_json::value::to_raw_value(&object).expect("JSON in a map always serialises"))
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        let text = replace_lone_surrogates(raw.get());
        // A line break inside would split an SSE event or a line of JSON Lines.
        match scan::compact(&text).map_or(text, Cow::Owned) {
            Cow::Owned(text) => {
                RawValue::from_string(text).map(Self).map_err(serde::de::Error::custom)
            }
            Cow::Borrowed(_) => Ok(Self(raw)),
        }
    }
}

impl From<serde_json::Value> for Json {
    fn from(value: serde_json::Value) -> Self {
        Self::from(&value)
    }
}

impl From<&serde_json::Value> for Json {
    fn from(value: &serde_json::Value) -> Self {
        Self(serde_json::value::to_raw_value(value).expect("a JSON value always serialises"))
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Json {}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Refuses `texts` if the JSON in them has more than [`MAX_VALUES`] together.
pub fn check_values(texts: &[&str]) -> Result<(), JsonError> {
    let sum = |measure: fn(&str) -> usize| texts.iter().copied().map(measure).sum::<usize>();
    match sum(str::len) > MAX_VALUES && sum(scan::items) > MAX_VALUES {
        true => Err(JsonError::TooMany),
        false => Ok(()),
    }
}

/// Reads a document that came from outside.
///
/// Text that is not JSON, or nests too deeply, is [`ErrorKind::Parse`]. JSON of the wrong shape is
/// [`ErrorKind::InvalidParams`], and names the field. Half a surrogate pair is read as U+FFFD.
pub fn decode<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Error> {
    decode_within(body, MAX_DEPTH)
}

/// Reads a peer's reply, as [`decode`] does, but with room for what is around its data.
pub fn decode_reply<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Error> {
    decode_within(body, MAX_REPLY_DEPTH)
}

fn decode_within<'a, T: Deserialize<'a>>(body: &'a [u8], depth: usize) -> Result<T, Error> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    scan::check_depth_within(body, depth)
        .map_err(|error| Error::new(ErrorKind::Parse, error.to_string()))?;
    let text = str::from_utf8(body).map_err(not_json)?;
    serde_json::from_str(text).or_else(|error| decode_again(text, &error))
}

/// A string cannot hold half a surrogate pair, so only a text that has failed is searched for one.
#[cold]
fn decode_again<'a, T: Deserialize<'a>>(
    text: &'a str,
    error: &serde_json::Error,
) -> Result<T, Error> {
    if let Err(error) = serde_json::from_str::<&RawValue>(text) {
        return Err(not_json(error));
    }
    let Cow::Owned(replaced) = replace_lone_surrogates(text) else {
        return Err(explain::<T>(StrRead::new(text), error));
    };
    // A reader lends nothing out, so what it gives may outlive the replaced text.
    let reader = || IoRead::new(replaced.as_bytes());
    T::deserialize(&mut serde_json::Deserializer::new(reader()))
        .map_err(|error| explain::<T>(reader(), &error))
}

/// Reads `body` again to find where it is wrong. Tracking the path costs too much to do every time.
fn explain<'a, T: Deserialize<'a>>(body: impl Read<'a>, error: &serde_json::Error) -> Error {
    let cause = error.to_string();
    let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
    match serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::new(body)) {
        Err(found) if found.path().iter().len() > 0 => {
            Error::field(found.path().to_string(), cause)
        }
        _ => Error::new(ErrorKind::InvalidParams, cause),
    }
}

fn not_json(why: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Parse, format!("the body is not valid JSON: {why}"))
}
