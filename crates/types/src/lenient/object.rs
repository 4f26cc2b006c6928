//! The members of a peer's object, found under any spelling of their names. A null counts as absent.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::proto_json::Int32;
use crate::{Error, Timestamp, decode_reply};

/// The members are kept under their [`folded`] names.
pub(super) struct PeerObject<'a>(BTreeMap<String, &'a RawValue>);

/// `name` in lower case and with no separators, so that `input-required` is `INPUT_REQUIRED`.
pub(super) fn folded(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|it| it.to_ascii_lowercase()).collect()
}

impl<'a> PeerObject<'a> {
    pub(super) fn parse(json: &'a [u8]) -> Result<Self, Error> {
        let members: BTreeMap<String, &RawValue> = decode_reply(json)?;
        Ok(Self(members.into_iter().map(|(name, value)| (folded(&name), value)).collect()))
    }

    pub(super) fn raw(&self, name: &str) -> Option<&'a str> {
        self.0.get(&folded(name)).map(|value| value.get()).filter(|json| *json != "null")
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.raw(name).is_some()
    }

    pub(super) fn has_object(&self, name: &str) -> bool {
        self.raw(name).is_some_and(|json| json.starts_with('{'))
    }

    pub(super) fn is_null(&self, name: &str) -> bool {
        self.0.contains_key(&folded(name)) && !self.has(name)
    }

    pub(super) fn get<T: Deserialize<'a>>(&self, name: &str) -> Result<Option<T>, Error> {
        self.read(name, decode_reply)
    }

    pub(super) fn or_default<T: Deserialize<'a> + Default>(&self, name: &str) -> Result<T, Error> {
        self.get(name).map(Option::unwrap_or_default)
    }

    /// A member that A2A 1.1 adds, whose name an agent of 1.0 may use for something of its own.
    pub(super) fn or_unset<T: Deserialize<'a> + Default>(&self, name: &str) -> T {
        self.or_default(name).unwrap_or_default()
    }

    /// A time in any of the forms that agents write, or none if it is in no such form.
    pub(super) fn time(&self, name: &str) -> Option<Timestamp> {
        self.raw(name).and_then(Timestamp::from_peer)
    }

    /// An id, which may be missing or a number.
    pub(super) fn id(&self, name: &str) -> Result<String, Error> {
        match self.raw(name) {
            Some(number) if number.bytes().all(|it| it.is_ascii_digit()) => Ok(number.to_owned()),
            _ => self.or_default(name),
        }
    }

    pub(super) fn count(&self, name: &str) -> Result<i32, Error> {
        Ok(self.get::<Int32>(name)?.map_or(0, Into::into))
    }

    /// The folded name of an enum's value, without the `prefix` that the proto gives it.
    pub(super) fn enum_name(&self, name: &str, prefix: &str) -> Option<String> {
        let word = folded(&self.get::<String>(name).ok()??);
        Some(word.strip_prefix(prefix).unwrap_or(&word).to_owned())
    }

    pub(super) fn object<T>(
        &self,
        name: &str,
        read: impl FnOnce(&Self) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        self.read(name, |json| read(&Self::parse(json)?))
    }

    pub(super) fn required<T>(
        &self,
        name: &str,
        read: impl FnOnce(&Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.object(name, read)?.ok_or_else(|| Error::field(name, "is missing"))
    }

    /// The objects of a list, without its nulls.
    pub(super) fn list<T>(
        &self,
        name: &str,
        read: impl Fn(&Self) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let items: Vec<Option<&RawValue>> = self.or_default(name)?;
        let read = |(index, item): (usize, Option<&'a RawValue>)| {
            let item = Self::parse(item?.get().as_bytes()).and_then(|item| read(&item));
            Some(item.map_err(|error| error.within(&format!("{name}[{index}]"))))
        };
        items.into_iter().enumerate().filter_map(read).collect()
    }

    fn read<T>(
        &self,
        name: &str,
        read: impl FnOnce(&'a [u8]) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        let value = self.raw(name).map(|json| read(json.as_bytes()));
        value.transpose().map_err(|error| error.within(name))
    }
}
