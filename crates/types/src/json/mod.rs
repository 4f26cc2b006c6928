//! JSON that is carried as text, so that no number is ever rounded.
//!
//! `serde_json`'s `arbitrary_precision` would do the same, but Cargo would switch it on for the whole
//! of a user's program, where it breaks untagged and flattened types.

mod decode;
mod exact;
mod literals;
mod scan;
mod shown;
mod structure;
mod surrogates;
pub mod walk;
mod write;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

pub use decode::{decode, decode_reply};
pub use exact::ExactJson;
pub use shown::{EXCERPT_NOTICE, has_lines, shows_data, text_around, wrapped_text};
pub use surrogates::replace_lone_surrogates;
pub use write::{BySerde, ObjectWriter, WriteJson};
pub(crate) use write::{make_room, quote};

/// How deeply a JSON document may nest.
pub const MAX_DEPTH: usize = 128;

/// How deeply a reply may nest. Its data may use all of [`MAX_DEPTH`], so the task, page and envelope
/// around the data get levels of their own.
pub(crate) const MAX_REPLY_DEPTH: usize = MAX_DEPTH + 16;

/// How many values JSON may have where it is read as a tree, in which each takes up to 300 bytes.
pub const MAX_VALUES: usize = 1_000_000;

/// The free-form fields of a message, part, artifact or task.
pub type Metadata = BTreeMap<String, Json>;

/// Any JSON value, kept as it was written but for the white space between tokens.
///
/// The escape of half a surrogate pair, which is no character, becomes that of U+FFFD. Clones
/// share the text.
#[derive(Clone)]
pub struct Json(Arc<JsonText>);

/// `serde_json` reads a text twice to make a `RawValue`, and only its own serialiser needs one. So a
/// text that comes from elsewhere is read once, and is made into one only if it goes that way.
enum JsonText {
    Raw(Box<RawValue>),
    Checked(String),
}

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
        let held = normalized(text);
        // Stored JSON is read back as a raw value, so what that would refuse is refused here.
        let check = |text: &str| serde_json::from_str::<&RawValue>(text).map(drop);
        // The error is that of the text as it was written, so that its line and column are right.
        check(&held).or_else(|error| check(text).and(Err(error)))?;
        Ok(Self::checked(held.into_owned()))
    }

    /// Serialises `value`.
    pub fn of(value: &impl Serialize) -> Result<Self, JsonError> {
        Self::parse(&serde_json::to_string(value)?)
    }

    /// Deserialises the value.
    pub fn to<T: DeserializeOwned>(&self) -> Result<T, JsonError> {
        Ok(serde_json::from_str(self.as_str())?)
    }

    /// The value as compact JSON text.
    pub fn as_str(&self) -> &str {
        match &*self.0 {
            JsonText::Raw(raw) => raw.get(),
            JsonText::Checked(text) => text,
        }
    }

    /// The value as indented JSON text.
    pub fn pretty(&self) -> String {
        scan::indent(self.as_str())
    }

    /// Whether the value is an object.
    pub fn is_object(&self) -> bool {
        self.as_str().starts_with('{')
    }

    /// Takes text that this crate wrote, which is valid and has no white space between its tokens.
    pub(crate) fn from_compact(text: Vec<u8>) -> Self {
        Self::checked(String::from_utf8(text).expect("JSON is UTF-8"))
    }

    /// An object with this value as its one member.
    pub(crate) fn in_object(&self, key: &'static str) -> Self {
        let mut text = Vec::new();
        ObjectWriter::write(&mut text, |object| object.add(key, self));
        Self::from_compact(text)
    }

    fn checked(text: String) -> Self {
        Self(JsonText::Checked(text).into())
    }
}

/// What Duta's own crates need of a [`Json`], beyond its public methods.
pub trait JsonExt {
    /// The value as a tree, unless it has more than [`MAX_VALUES`].
    fn to_tree(&self) -> Result<serde_json::Value, JsonError>;

    /// Whether any object in it has one key twice. Readers differ on which of the two counts.
    fn repeats_a_key(&self) -> bool;
}

impl JsonExt for Json {
    fn to_tree(&self) -> Result<serde_json::Value, JsonError> {
        check_values(&[self.as_str()])?;
        self.to()
    }

    fn repeats_a_key(&self) -> bool {
        scan::repeats_a_key(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        Ok(match normalized(raw.get()) {
            Cow::Owned(text) => Self::checked(text),
            Cow::Borrowed(_) => Self(JsonText::Raw(raw).into()),
        })
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let raw: &RawValue = match &*self.0 {
            JsonText::Raw(raw) => raw,
            JsonText::Checked(text) => serde_json::from_str(text).map_err(S::Error::custom)?,
        };
        raw.serialize(serializer)
    }
}

/// `text` as a [`Json`] holds it. A line break inside would split an SSE event or a line of JSON Lines.
fn normalized(text: &str) -> Cow<'_, str> {
    let text = replace_lone_surrogates(text);
    scan::compact(&text).map_or(text, Cow::Owned)
}

impl From<serde_json::Value> for Json {
    fn from(value: serde_json::Value) -> Self {
        Self::from(&value)
    }
}

impl From<&serde_json::Value> for Json {
    fn from(value: &serde_json::Value) -> Self {
        Self::checked(serde_json::to_string(value).expect("a JSON value always serialises"))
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
