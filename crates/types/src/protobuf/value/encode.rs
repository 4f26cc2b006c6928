//! Encodes JSON as a `Value` or a `Struct` in one pass, with no tree in between.

use std::fmt;

use prost::encoding::{self, WireType, encode_key, encode_varint, encoded_len_varint};
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::proto_json::JsonStr;

/// Visits JSON, and writes the fields of the `Value` that it stands for.
///
/// The length of a nested message is known only at its end, so it gets one byte at first. Lengths
/// that need more are all inserted at the finish, or each level would move all that is inside it.
#[derive(Default)]
pub(super) struct ValueEncoder {
    bytes: Vec<u8>,
    /// The offset and the value of each length that needs more than one byte.
    long_lengths: Vec<(usize, u64)>,
    /// How many bytes those lengths will add.
    extra_bytes: usize,
}

impl ValueEncoder {
    /// Writes one entry of a `Struct`.
    pub(super) fn entry<T>(&mut self, key: &str, value: impl FnOnce(&mut Self) -> T) -> T {
        self.nested(1, |entry| {
            entry.string(1, key);
            entry.nested(2, value)
        })
    }

    pub(super) fn finish(self) -> Vec<u8> {
        let Self { mut bytes, mut long_lengths, mut extra_bytes } = self;
        let mut end = bytes.len();
        bytes.resize(end + extra_bytes, 0);
        long_lengths.sort_unstable();
        for (offset, length) in long_lengths.into_iter().rev() {
            bytes.copy_within(offset + 1..end, offset + 1 + extra_bytes);
            extra_bytes -= encoded_len_varint(length) - 1;
            encode_varint(length, &mut &mut bytes[offset + extra_bytes..]);
            end = offset;
        }
        bytes
    }

    fn string(&mut self, tag: u32, text: &str) {
        self.nested(tag, |string| string.bytes.extend_from_slice(text.as_bytes()));
    }

    fn nested<T>(&mut self, tag: u32, write: impl FnOnce(&mut Self) -> T) -> T {
        encode_key(tag, WireType::LengthDelimited, &mut self.bytes);
        let (offset, extra_before) = (self.bytes.len(), self.extra_bytes);
        self.bytes.push(0);
        let outcome = write(self);
        match self.bytes.len() - offset - 1 + self.extra_bytes - extra_before {
            length @ ..0x80 => self.bytes[offset] = length as u8,
            length => {
                self.long_lengths.push((offset, length as u64));
                self.extra_bytes += encoded_len_varint(length as u64) - 1;
            }
        }
        outcome
    }
}

impl<'de> Visitor<'de> for &mut ValueEncoder {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        encoding::int32::encode(1, &0, &mut self.bytes);
        Ok(())
    }

    fn visit_f64<E>(self, number: f64) -> Result<(), E> {
        encoding::double::encode(2, &number, &mut self.bytes);
        Ok(())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<(), E> {
        self.visit_f64(number as f64)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<(), E> {
        self.visit_f64(number as f64)
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.string(3, text);
        Ok(())
    }

    fn visit_bool<E>(self, truth: bool) -> Result<(), E> {
        encoding::bool::encode(4, &truth, &mut self.bytes);
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<(), A::Error> {
        self.nested(5, |object| StructEncoder(object).visit_map(members))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.nested(6, |list| {
            while items.next_element_seed(ItemEncoder(list))?.is_some() {}
            Ok(())
        })
    }
}

impl<'de> DeserializeSeed<'de> for &mut ValueEncoder {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

/// Writes one item of a `ListValue`.
struct ItemEncoder<'a>(&'a mut ValueEncoder);

impl<'de> DeserializeSeed<'de> for ItemEncoder<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        self.0.nested(1, |item| json.deserialize_any(item))
    }
}

/// Visits an object, and writes the entries of a `Struct`.
pub(super) struct StructEncoder<'a>(pub(super) &'a mut ValueEncoder);

impl<'de> Visitor<'de> for StructEncoder<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(JsonStr(key)) = members.next_key()? {
            self.0.entry(&key, |value| members.next_value_seed(value))?;
        }
        Ok(())
    }
}
