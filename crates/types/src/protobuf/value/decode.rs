//! Decodes a `Value` or a `Struct` to JSON text, one level at a time, and counts the levels itself.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;

use crate::protobuf::{malformed, undecodable};
use crate::{BySerde, Error, ErrorKind, Json, JsonError, WriteJson};

/// JavaScript and ProtoJSON's other writers give this number, and any larger one, an exponent.
const LEAST_WITH_EXPONENT: f64 = 1e21;

/// The outermost level of a message, in which the values of objects and lists are still encoded.
pub(crate) trait Level: Message + Default {
    /// Appends its JSON, which may nest `levels` deep.
    fn write(self, out: &mut Vec<u8>, levels: usize) -> Result<(), Error>;
}

#[derive(PartialEq, Message)]
pub(crate) struct ValueLevel {
    #[prost(oneof = "ValueKind", tags = "1, 2, 3, 4, 5, 6")]
    kind: Option<ValueKind>,
}

#[derive(PartialEq, prost::Oneof)]
enum ValueKind {
    #[prost(int32, tag = 1)]
    Null(i32),
    #[prost(double, tag = 2)]
    Number(f64),
    #[prost(string, tag = 3)]
    String(String),
    #[prost(bool, tag = 4)]
    Bool(bool),
    #[prost(message, tag = 5)]
    Struct(StructLevel),
    #[prost(message, tag = 6)]
    List(ListLevel),
}

#[derive(PartialEq, Message)]
pub(crate) struct StructLevel {
    /// The keys are sorted, so that one map has one text in whatever order it was sent.
    #[prost(btree_map = "string, bytes", tag = 1)]
    pub(super) fields: BTreeMap<String, Bytes>,
}

#[derive(PartialEq, Message)]
struct ListLevel {
    #[prost(bytes = "bytes", repeated, tag = 1)]
    values: Vec<Bytes>,
}

/// `serde_json` cannot read back an object that starts with this key.
const RESERVED_KEY: &str = "$serde_json::private::RawValue";

pub(super) fn to_json<L: Level>(message: Bytes, levels: usize) -> Result<Json, Error> {
    let mut text = Vec::with_capacity(message.len());
    write::<L>(message, &mut text, levels)?;
    Ok(Json::from_compact(text))
}

fn write<L: Level>(message: Bytes, out: &mut Vec<u8>, levels: usize) -> Result<(), Error> {
    L::decode(message).map_err(undecodable)?.write(out, levels)
}

impl Level for ValueLevel {
    fn write(self, out: &mut Vec<u8>, levels: usize) -> Result<(), Error> {
        match self.kind {
            None | Some(ValueKind::Null(_)) => out.extend(b"null"),
            Some(ValueKind::Number(number)) => write_number(number, out)?,
            Some(ValueKind::String(text)) => text.write_json(out),
            Some(ValueKind::Bool(truth)) => truth.write_json(out),
            Some(ValueKind::Struct(object)) => object.write(out, levels)?,
            Some(ValueKind::List(list)) => list.write(out, levels)?,
        }
        Ok(())
    }
}

impl Level for StructLevel {
    fn write(self, out: &mut Vec<u8>, levels: usize) -> Result<(), Error> {
        let levels = descend(levels)?;
        if self.fields.contains_key(RESERVED_KEY) {
            return Err(Error::field(RESERVED_KEY, "no object may have this key"));
        }
        out.push(b'{');
        for (index, (key, value)) in self.fields.into_iter().enumerate() {
            out.extend((index > 0).then_some(b','));
            key.write_json(out);
            out.push(b':');
            write::<ValueLevel>(value, out, levels)?;
        }
        out.push(b'}');
        Ok(())
    }
}

impl Level for ListLevel {
    fn write(self, out: &mut Vec<u8>, levels: usize) -> Result<(), Error> {
        let levels = descend(levels)?;
        out.push(b'[');
        for (index, value) in self.values.into_iter().enumerate() {
            out.extend((index > 0).then_some(b','));
            write::<ValueLevel>(value, out, levels)?;
        }
        out.push(b']');
        Ok(())
    }
}

fn descend(levels: usize) -> Result<usize, Error> {
    levels
        .checked_sub(1)
        .ok_or_else(|| Error::new(ErrorKind::Parse, JsonError::TooDeep.to_string()))
}

fn write_number(number: f64, out: &mut Vec<u8>) -> Result<(), Error> {
    if !number.is_finite() {
        return Err(malformed("a number is infinite or NaN, which JSON cannot hold"));
    }
    // Protobuf has only doubles here, and a schema that wants an integer would refuse `2.0`.
    if number.fract() == 0.0 && number.abs() < LEAST_WITH_EXPONENT {
        BySerde(number as i128).write_json(out);
    } else {
        BySerde(number).write_json(out);
    }
    Ok(())
}
