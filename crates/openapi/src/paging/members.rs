//! The members of a JSON object in their order, each as it was written.

use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

pub(super) struct RawMembers<'a>(pub(super) Vec<(String, &'a str)>);

impl<'a> RawMembers<'a> {
    /// `None` unless `text` is an object.
    pub(super) fn of(text: &'a str) -> Option<Self> {
        let mut reader =
            serde_json::Deserializer::from_str(Some(text).filter(|it| it.starts_with('{'))?);
        reader.deserialize_map(Self(Vec::new())).ok()
    }

    pub(super) fn get(&self, name: &str) -> Option<&'a str> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, value)| *value)
    }
}

impl<'de> Visitor<'de> for RawMembers<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = entries.next_entry::<_, &RawValue>()? {
            self.0.push((name, value.get()));
        }
        Ok(self)
    }
}
