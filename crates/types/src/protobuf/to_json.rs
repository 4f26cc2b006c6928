//! From a message's bytes to its ProtoJSON.
//!
//! As protobuf requires, unknown fields are skipped, the last of a scalar or of a oneof wins, and a
//! message that is stated twice is merged.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::messages::well_known::{ListValue, NullValue, Struct, Timestamp, Value};
use super::record::{Flaw, Raw, records};
use super::schema::{Field, Kind, Label, Type};
use crate::json::MAX_REPLY_DEPTH;
use crate::proto_json::Base64;
use crate::{BySerde, Error, ErrorKind, JsonError, WriteJson};

const WRONG_TYPE: Flaw = "a field has the wrong wire type";
/// From here on, JavaScript and ProtoJSON's other writers use an exponent.
const LARGEST_WRITTEN_OUT: f64 = 1e21;

enum Fault {
    Malformed(Flaw),
    TooDeep,
}

impl From<Flaw> for Fault {
    fn from(flaw: Flaw) -> Self {
        Self::Malformed(flaw)
    }
}

type Written = Result<(), Fault>;

impl Type {
    /// The ProtoJSON of a message of this type.
    pub fn to_json(&'static self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let mut printer = Printer { out: Vec::with_capacity(message.len() + 256), depth: 0 };
        let why = match printer.message(self, &[message]) {
            Ok(()) => return Ok(printer.out),
            Err(Fault::TooDeep) => JsonError::TooDeep.to_string(),
            Err(Fault::Malformed(flaw)) => format!("this is no protobuf {}: {flaw}", self.name),
        };
        Err(Error::new(ErrorKind::Parse, why))
    }
}

/// The records of one field that count: all from the one at `first` to `last`.
#[derive(Clone, Copy)]
struct Stated<'a> {
    first: usize,
    again: bool,
    last: Raw<'a>,
}

struct Printer {
    out: Vec<u8>,
    depth: usize,
}

impl Printer {
    fn message(&mut self, of: &Type, pieces: &[&[u8]]) -> Written {
        let fields = of.fields();
        let stated = survey(fields, pieces)?;
        if of.is(&Timestamp) {
            return self.timestamp(stated[0], stated[1]);
        }
        if of.is(&Struct) {
            return self.map(&fields[0], pieces);
        }
        if of.is(&ListValue) {
            return self.list(&fields[0], pieces);
        }
        let mut present = fields.iter().zip(stated).filter_map(|(field, it)| Some((field, it?)));
        if of.is(&Value) {
            return match present.next() {
                Some((field, stated)) => self.field(field, stated, pieces),
                None => self.put(&BySerde(())),
            };
        }
        self.enclose(*b"{}", present, |printer, (field, stated)| {
            printer.out.push(b'"');
            printer.out.extend(field.json_name());
            printer.out.extend(b"\":");
            printer.field(field, stated, pieces)
        })
    }

    fn field(&mut self, field: &Field, stated: Stated<'_>, pieces: &[&[u8]]) -> Written {
        match (field.label, field.of.kind) {
            (Label::Repeated, _) => self.list(field, pieces),
            (Label::Map, _) => self.map(field, pieces),
            (_, Kind::Message(_)) if stated.again => {
                self.message(field.of, &parts(field.number, pieces, stated.first)?)
            }
            _ => self.value(field.of, stated.last),
        }
    }

    fn list(&mut self, field: &Field, pieces: &[&[u8]]) -> Written {
        let items = values(field.number, pieces, 0);
        self.enclose(*b"[]", items, |printer, item| printer.value(field.of, item))
    }

    /// In the order of the keys, so that the same map is the same text however it was sent.
    fn map(&mut self, field: &Field, pieces: &[&[u8]]) -> Written {
        let mut entries = BTreeMap::new();
        for entry in values(field.number, pieces, 0) {
            let entry = [delimited(entry)?];
            records(&entry).try_for_each(|record| record.map(drop))?;
            entries.insert(values(1, &entry, 0).last().map_or(Ok(""), text)?, entry);
        }
        self.enclose(*b"{}", entries.into_iter(), |printer, (key, entry)| {
            printer.put(key)?;
            printer.out.push(b':');
            match (field.of.kind, values(2, &entry, 0).last()) {
                (Kind::Message(_), _) => printer.message(field.of, &parts(2, &entry, 0)?),
                (_, value) => printer.value(field.of, value.unwrap_or(Raw::Delimited(&[]))),
            }
        })
    }

    fn value(&mut self, of: &Type, raw: Raw<'_>) -> Written {
        match (of.kind, raw) {
            (Kind::Message(_), Raw::Delimited(message)) => self.message(of, &[message]),
            (Kind::String, _) => self.put(text(raw)?),
            (Kind::Bytes, Raw::Delimited(bytes)) => {
                self.put(&Base64(Bytes::copy_from_slice(bytes)))
            }
            (Kind::Bool, Raw::Varint(number)) => self.put(&(number != 0)),
            (Kind::Int32, Raw::Varint(number)) => self.put(&(number as i32)),
            (Kind::Int64, Raw::Varint(number)) => self.put(&(number as i64)),
            (Kind::Enum(_), Raw::Varint(_)) if of.is(&NullValue) => self.put(&BySerde(())),
            (Kind::Enum(names), Raw::Varint(number)) => match names.get(number as u32 as usize) {
                Some(name) => self.put(*name),
                None => self.put(&(number as i32)),
            },
            (Kind::Double, Raw::Fixed64(bits)) => match f64::from_bits(bits) {
                odd if !odd.is_finite() => {
                    Err("a number is infinite or NaN, as JSON has none".into())
                }
                // Protobuf has only doubles here, and a schema that wants an integer refuses `2.0`.
                whole if whole.fract() == 0.0 && whole.abs() < LARGEST_WRITTEN_OUT => {
                    self.put(&BySerde(whole as i128))
                }
                number => self.put(&BySerde(number)),
            },
            _ => Err(WRONG_TYPE.into()),
        }
    }

    fn timestamp(&mut self, seconds: Option<Stated<'_>>, nanos: Option<Stated<'_>>) -> Written {
        let number = |stated: Option<Stated<'_>>| match stated.map(|stated| stated.last) {
            Some(Raw::Varint(number)) => Ok(number as i64),
            Some(_) => Err(WRONG_TYPE),
            None => Ok(0),
        };
        let time = crate::Timestamp::from_parts(number(seconds)?, number(nanos)?);
        self.put(&time.ok_or("a timestamp is out of range")?)
    }

    fn enclose<T>(
        &mut self,
        [open, close]: [u8; 2],
        items: impl Iterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> Written,
    ) -> Written {
        // A request meets its own, lower limit when the JSON is read.
        if self.depth == MAX_REPLY_DEPTH {
            return Err(Fault::TooDeep);
        }
        self.depth += 1;
        self.out.push(open);
        for (index, item) in items.enumerate() {
            self.out.extend((index > 0).then_some(b','));
            write(self, item)?;
        }
        self.out.push(close);
        self.depth -= 1;
        Ok(())
    }

    fn put(&mut self, scalar: &(impl WriteJson + ?Sized)) -> Written {
        scalar.write_json(&mut self.out);
        Ok(())
    }
}

/// Checks a message's framing, and finds what it states for each of `fields`. It keeps no list of
/// the records, which would be many times the size of the message.
fn survey<'a>(fields: &[Field], pieces: &[&'a [u8]]) -> Result<Vec<Option<Stated<'a>>>, Flaw> {
    let mut stated: Vec<Option<Stated>> = vec![None; fields.len()];
    let mut chosen = None;
    for (position, record) in records(pieces).enumerate() {
        let (number, last) = record?;
        let Some(index) = fields.iter().position(|field| field.number == number) else { continue };
        if let Label::OneOf(_) = fields[index].label
            && let Some(other) = chosen.replace(index).filter(|other| *other != index)
        {
            stated[other] = None;
        }
        let first = stated[index].map_or(position, |earlier| earlier.first);
        stated[index] = Some(Stated { first, again: first != position, last });
    }
    Ok(stated)
}

/// The values of one field, from the record at `first` on, in a message that has been checked.
fn values<'a>(number: u32, pieces: &[&'a [u8]], first: usize) -> impl Iterator<Item = Raw<'a>> {
    records(pieces).skip(first).flatten().filter(move |(of, _)| *of == number).map(|(_, raw)| raw)
}

fn parts<'a>(number: u32, pieces: &[&'a [u8]], first: usize) -> Result<Vec<&'a [u8]>, Flaw> {
    values(number, pieces, first).map(delimited).filter(|part| *part != Ok(&[])).collect()
}

fn delimited(raw: Raw<'_>) -> Result<&[u8], Flaw> {
    match raw {
        Raw::Delimited(bytes) => Ok(bytes),
        _ => Err(WRONG_TYPE),
    }
}

fn text(raw: Raw<'_>) -> Result<&str, Flaw> {
    str::from_utf8(delimited(raw)?).map_err(|_| "a string is not UTF-8")
}
