//! ProtoJSON's rules for messages, oneofs, enums, integers and bytes.
//!
//! A reader takes a field under its JSON name or its proto name, takes `null` as unset, skips unknown
//! fields and refuses a repeated one. A writer uses the JSON name and leaves out default values.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, Deserialize, DeserializeOwned, Deserializer, Unexpected, Visitor};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use crate::{Generation, Role, TimelineEntry, Timestamp, file_base64};

/// Implements serde for a message, from its fields and their JSON names.
///
/// `[required]` writes a field even at its default, and `as T` reads it through `T`. A message that
/// is `frequent` gets [`crate::WriteJson`] as well.
macro_rules! proto_message {
    (frequent $name:ident { $($field:ident: $json:literal $([$required:ident])? $(as $via:ty)?),* $(,)? }) => {
        proto_message!($name { $($field: $json $([$required])? $(as $via)?),* });

        impl $crate::WriteJson for $name {
            fn write_json(&self, out: &mut Vec<u8>) {
                let Self { $($field),* } = self;
                $crate::ObjectWriter::write(out, |members| {
                    $(if proto_message!(@written $field $($required)?) {
                        members.add($json, $field);
                    })*
                });
            }
        }
    };
    ($name:ident { $($field:ident: $json:literal $([$required:ident])? $(as $via:ty)?),* $(,)? }) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                use serde::ser::SerializeMap;
                let Self { $($field),* } = self;
                let mut map = serializer.serialize_map(None)?;
                $(if proto_message!(@written $field $($required)?) {
                    map.serialize_entry($json, $field)?;
                })*
                map.end()
            }
        }

        proto_message!(@object $name, |map| {
            $(let mut $field = None;)*
            while let Some(key) = map.next_key::<$crate::proto_json::JsonStr>()? {
                match &*key.0 {
                    $(key if key == $json || key == stringify!($field) => {
                        let value = proto_message!(@read map $($via)?);
                        $crate::proto_json::set_once(&mut $field, value, $json)?;
                    })*
                    _ => drop(map.next_value::<serde::de::IgnoredAny>()?),
                }
            }
            Ok($name { $($field: $field.flatten().unwrap_or_default()),* })
        });
    };
    (@written $field:ident required) => { true };
    (@written $field:ident) => { !$crate::proto_json::is_default($field) };
    (@read $map:ident $via:ty) => { $map.next_value::<Option<$via>>()?.map(Into::into) };
    (@read $map:ident) => { $map.next_value::<Option<_>>()? };
    (@object $name:ident, |$map:ident| $body:block) => {
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct MessageVisitor;
                impl<'de> serde::de::Visitor<'de> for MessageVisitor {
                    type Value = $name;
                    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                        f.write_str(concat!("an object (", stringify!($name), ")"))
                    }
                    fn visit_map<A>(self, mut $map: A) -> Result<$name, A::Error>
                    where
                        A: serde::de::MapAccess<'de>,
                    $body
                }
                deserializer.deserialize_map(MessageVisitor)
            }
        }
    };
}

/// Implements serde for a message that is one oneof, from each variant's JSON and proto names.
macro_rules! proto_oneof {
    (frequent $name:ident { $($variant:ident: $json:literal $(| $proto:literal)?),* $(,)? }) => {
        proto_oneof!($name { $($variant: $json $(| $proto)?),* });

        impl $crate::WriteJson for $name {
            fn write_json(&self, out: &mut Vec<u8>) {
                $crate::ObjectWriter::write(out, |members| match self {
                    $(Self::$variant(value) => members.add($json, value),)*
                });
            }
        }
    };
    ($name:ident { $($variant:ident: $json:literal $(| $proto:literal)?),* $(,)? }) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                match self {
                    $(Self::$variant(value) => serializer.collect_map([($json, value)]),)*
                }
            }
        }

        proto_message!(@object $name, |map| {
            let wrong = || serde::de::Error::custom(concat!("needs exactly one of:", $(" `", $json, "`"),*));
            let mut chosen = None;
            while let Some(key) = map.next_key::<$crate::proto_json::JsonStr>()? {
                let value = match &*key.0 {
                    $($json $(| $proto)? => map.next_value::<Option<_>>()?.map($name::$variant),)*
                    _ => map.next_value::<serde::de::IgnoredAny>().map(|_| None)?,
                };
                if value.is_some_and(|value| chosen.replace(value).is_some()) {
                    return Err(wrong());
                }
            }
            chosen.ok_or_else(wrong)
        });
    };
}

/// Implements serde, names and numbers for an enum, from its variants in the proto's order.
macro_rules! proto_enum {
    ($name:ident { $($variant:ident: $json:literal),* $(,)? }) => {
        impl $name {
            const VALUES: &[Self] = &[$(Self::$variant),*];
            pub(crate) const NAMES: &[&str] = &[$($json),*];

            /// The value's name in the proto and in 1.0 JSON.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $json,)*
                }
            }

            /// The value's number in the proto.
            pub fn number(self) -> u8 {
                self as u8
            }

            /// The value with this number in the proto.
            pub fn from_number(number: u8) -> Option<Self> {
                Self::VALUES.get(usize::from(number)).copied()
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.name())
            }
        }

        impl $crate::WriteJson for $name {
            fn write_json(&self, out: &mut Vec<u8>) {
                $crate::json::quote(out, self.name().as_bytes());
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let names = $crate::proto_json::EnumNames(Self::NAMES);
                deserializer.deserialize_any(names).map(|index| Self::VALUES[index])
            }
        }
    };
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub(crate) fn set_once<T, E: de::Error>(
    slot: &mut Option<T>,
    value: T,
    name: &'static str,
) -> Result<(), E> {
    slot.replace(value).map_or(Ok(()), |_| Err(E::duplicate_field(name)))
}

/// A string that is borrowed from the input unless it has escapes.
#[derive(serde::Deserialize)]
#[serde(transparent)]
pub(crate) struct JsonStr<'a>(#[serde(borrow)] pub(crate) Cow<'a, str>);

/// Reads an enum value, by name or number, as its index.
pub(crate) struct EnumNames(pub(crate) &'static [&'static str]);

impl Visitor<'_> for EnumNames {
    type Value = usize;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "one of {}", self.0[1..].join(", "))
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<usize, E> {
        let index = self.0.iter().position(|known| *known == name).or_else(|| name.parse().ok());
        index
            .filter(|index| *index < self.0.len())
            .ok_or_else(|| E::invalid_value(Unexpected::Str(name), &self))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<usize, E> {
        let index = usize::try_from(number).ok().filter(|index| *index < self.0.len());
        index.ok_or_else(|| E::invalid_value(Unexpected::Unsigned(number), &self))
    }
}

/// An `int32`: a number with no fraction, or the same in a string.
pub(crate) struct Int32(i32);

impl From<Int32> for i32 {
    fn from(int: Int32) -> Self {
        int.0
    }
}

impl From<Int32> for Option<i32> {
    fn from(int: Int32) -> Self {
        Some(int.0)
    }
}

impl<'de> Deserialize<'de> for Int32 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Int32Visitor)
    }
}

struct Int32Visitor;

impl Visitor<'_> for Int32Visitor {
    type Value = Int32;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a 32-bit integer")
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Int32, E> {
        let int = number as i32;
        if f64::from(int) == number {
            return Ok(Int32(int));
        }
        Err(E::invalid_value(Unexpected::Float(number), &self))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Int32, E> {
        number
            .try_into()
            .map(Int32)
            .map_err(|_| E::invalid_value(Unexpected::Signed(number), &self))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Int32, E> {
        self.visit_i64(number.try_into().unwrap_or(i64::MAX))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Int32, E> {
        let number = text.parse().map_err(|_| E::invalid_value(Unexpected::Str(text), &self))?;
        self.visit_f64(number)
    }
}

/// The ProtoJSON of an `int64`, optional or not, for `#[serde(with)]`. It is written as a string,
/// and read from a string or a number.
pub(crate) mod int64_field {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use serde_json::Value;

    pub(crate) fn serialize<S: Serializer>(
        number: &(impl Copy + Into<Option<i64>>),
        out: S,
    ) -> Result<S::Ok, S::Error> {
        (*number).into().map(|number| number.to_string()).serialize(out)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>, T: From<i64>>(
        json: D,
    ) -> Result<T, D::Error> {
        let value = Value::deserialize(json)?;
        let whole = |number: f64| Some(number as i64).filter(|int| *int as f64 == number);
        let number = value.as_i64().or_else(|| value.as_str()?.parse().ok());
        let number = number.or_else(|| whole(value.as_f64()?));
        number.map(T::from).ok_or_else(|| Error::custom("must be a 64-bit integer"))
    }
}

/// A field that A2A 1.1 adds to a reply. An agent of 1.0 may use that name for something of its
/// own, so a value of another type counts as unset.
pub(crate) struct OrUnset<T>(T);

impl<'de, T: DeserializeOwned + Default> Deserialize<'de> for OrUnset<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        Ok(Self(crate::decode_reply(json.get().as_bytes()).unwrap_or_default()))
    }
}

macro_rules! from_or_unset {
    ($($field:ty),*) => {$(
        impl From<OrUnset<$field>> for $field {
            fn from(field: OrUnset<$field>) -> Self {
                field.0
            }
        }
    )*};
}

from_or_unset!(Generation, Option<Timestamp>, Role, String, Vec<TimelineEntry>);

/// An item of a list that is only counted.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct UnreadItem {}

impl<'de> Deserialize<'de> for UnreadItem {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        de::IgnoredAny::deserialize(deserializer).map(|_| Self {})
    }
}

/// `bytes`: read in either base64 alphabet, padded or not, and written in the standard one.
#[derive(PartialEq)]
pub(crate) struct Base64(pub(crate) bytes::Bytes);

impl Serialize for Base64 {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&file_base64::encode(&self.0))
    }
}

impl crate::WriteJson for Base64 {
    fn write_json(&self, out: &mut Vec<u8>) {
        crate::json::make_room(out, self.0.len().div_ceil(3) * 4);
        out.push(b'"');
        file_base64::append(&self.0, out);
        out.push(b'"');
    }
}

impl<'de> Deserialize<'de> for Base64 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let JsonStr(text) = JsonStr::deserialize(deserializer)?;
        match file_base64::decode(&text) {
            Ok(bytes) => Ok(Self(bytes.into())),
            Err(error) => Err(de::Error::custom(format_args!("not base64: {error}"))),
        }
    }
}

/// The ProtoJSON of a field of plain bytes, for `#[serde(with)]`.
pub(crate) mod base64_field {
    use bytes::Bytes;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(crate) fn serialize<S: Serializer>(bytes: &Bytes, out: S) -> Result<S::Ok, S::Error> {
        super::Base64(bytes.clone()).serialize(out)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(json: D) -> Result<Bytes, D::Error> {
        super::Base64::deserialize(json).map(|bytes| bytes.0)
    }
}
