//! TXT records of the form `key=value; key=value`.

use std::collections::BTreeMap;

/// The values of such a record, by their keys in lower case.
pub(crate) struct TxtFields<'a>(BTreeMap<String, &'a str>);

impl<'a> TxtFields<'a> {
    /// Readers differ on which of two values counts, so a key that comes twice is an error.
    pub(crate) fn parse(text: &'a str) -> Result<Self, String> {
        let mut fields = BTreeMap::new();
        for field in text.split(';').map(str::trim).filter(|field| !field.is_empty()) {
            let (key, value) =
                field.split_once('=').ok_or_else(|| format!("{field:?} is not KEY=VALUE"))?;
            if fields.insert(key.trim().to_ascii_lowercase(), value.trim()).is_some() {
                return Err(format!("it has {key:?} twice"));
            }
        }
        Ok(Self(fields))
    }

    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), *value))
    }

    pub(crate) fn get(&self, key: &str) -> Option<&'a str> {
        self.0.get(key).copied()
    }
}
