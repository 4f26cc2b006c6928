//! From ProtoJSON, as Duta writes it, to a message's bytes, in one pass.

use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::messages::well_known::{ListValue, Struct, Timestamp, Value};
use super::record::Writer;
use super::schema::{Field, Kind, Label, Type};
use crate::proto_json::{Base64, EnumNames, Key};
use crate::{Error, ErrorKind, Json};

impl Type {
    /// Appends the message that `json` stands for.
    pub(crate) fn write(&'static self, out: &mut Vec<u8>, json: &[u8]) -> Result<(), Error> {
        let mut writer = Writer::with_capacity(json.len());
        convert(&mut writer, self, json).map(|()| writer.finish(out))
    }
}

/// Writes the fields of a `google.protobuf.Value`.
pub(super) fn value(out: &mut Writer, json: &Json) -> Result<(), Error> {
    convert(out, &Value, json.as_str().as_bytes())
}

/// JSON has values that protobuf lacks: numbers beyond a double's range, and halves of characters.
fn convert(out: &mut Writer, of: &Type, json: &[u8]) -> Result<(), Error> {
    let mut reader = serde_json::Deserializer::from_slice(json);
    // Data was within the limit when it came in, but a reply wraps it in more levels.
    reader.disable_recursion_limit();
    body(out, of, &mut reader).map_err(|why| {
        let message = format!("protobuf cannot carry this ({why}); use a JSON binding");
        Error::new(ErrorKind::ContentTypeNotSupported, message)
    })
}

fn body<'de, D: Deserializer<'de>>(out: &mut Writer, of: &Type, json: D) -> Result<(), D::Error> {
    if of.is(&Value) {
        json.deserialize_any(Dynamic(out))
    } else if of.is(&Struct) {
        json.deserialize_map(Whole(out, &of.fields()[0]))
    } else if of.is(&Timestamp) {
        crate::Timestamp::deserialize(json).map(|time| out.timestamp(time))
    } else {
        json.deserialize_map(Object(out, of.fields()))
    }
}

/// An ordinary message.
struct Object<'a>(&'a mut Writer, &'static [Field]);

impl<'de> Visitor<'de> for Object<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(Key(key)) = map.next_key()? {
            match self.1.iter().find(|field| field.json_name().eq(key.bytes())) {
                Some(field) => map.next_value_seed(Whole(self.0, field))?,
                None => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

/// All of a field: its one value, its list or its map.
struct Whole<'a>(&'a mut Writer, &'static Field);

impl<'de> DeserializeSeed<'de> for Whole<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        match self.1.label {
            Label::Repeated => json.deserialize_seq(self),
            Label::Map => json.deserialize_map(self),
            _ => One(self.0, self.1.number, self.1).deserialize(json),
        }
    }
}

impl<'de> Visitor<'de> for Whole<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the values of `{}`", self.1.name)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(One(self.0, self.1.number, self.1))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(Key(key)) = map.next_key()? {
            self.0.nested(self.1.number, |entry| {
                entry.bytes(1, key.as_bytes());
                map.next_value_seed(One(entry, 2, self.1))
            })?;
        }
        Ok(())
    }
}

/// One value of a field, and the number of the record that is to hold it.
struct One<'a>(&'a mut Writer, u32, &'static Field);

impl<'de> DeserializeSeed<'de> for One<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        let Self(out, number, field) = self;
        let always = field.label != Label::Plain;
        let mut delimited = |bytes: &[u8]| {
            if always || !bytes.is_empty() {
                out.bytes(number, bytes);
            }
        };
        let varint = match field.of.kind {
            Kind::String => return Key::deserialize(json).map(|text| delimited(text.0.as_bytes())),
            Kind::Bytes => return Base64::deserialize(json).map(|bytes| delimited(&bytes.0)),
            Kind::Message(_) => return out.nested(number, |out| body(out, field.of, json)),
            Kind::Double => return f64::deserialize(json).map(|value| out.double(number, value)),
            Kind::Int32 | Kind::Int64 => i64::deserialize(json)? as u64,
            Kind::Bool => bool::deserialize(json)?.into(),
            Kind::Enum(names) => json.deserialize_any(EnumNames(names))? as u64,
        };
        if always || varint != 0 {
            out.varint(number, varint);
        }
        Ok(())
    }
}

/// A `google.protobuf.Value`, whose field is chosen by the kind of JSON.
struct Dynamic<'a>(&'a mut Writer);

impl<'de> Visitor<'de> for Dynamic<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.0.varint(1, 0);
        Ok(())
    }

    fn visit_f64<E>(self, number: f64) -> Result<(), E> {
        self.0.double(2, number);
        Ok(())
    }

    fn visit_i64<E: serde::de::Error>(self, number: i64) -> Result<(), E> {
        self.visit_f64(number as f64)
    }

    fn visit_u64<E: serde::de::Error>(self, number: u64) -> Result<(), E> {
        self.visit_f64(number as f64)
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.0.bytes(3, text.as_bytes());
        Ok(())
    }

    fn visit_bool<E>(self, truth: bool) -> Result<(), E> {
        self.0.varint(4, truth.into());
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<(), A::Error> {
        self.0.nested(5, |out| Whole(out, &Struct.fields()[0]).visit_map(map))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<(), A::Error> {
        self.0.nested(6, |out| Whole(out, &ListValue.fields()[0]).visit_seq(items))
    }
}
