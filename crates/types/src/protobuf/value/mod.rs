//! `google.protobuf.Value` and `Struct`, which carry data parts and metadata.
//!
//! `prost_types` has both, but they would lose data that every other binding carries. `prost`
//! decodes 100 nested messages and an object takes three, so data could nest 33 levels and not 128.
//! The feature that lifts the limit would lift it for all of a user's program. Those types are also
//! trees, which take many times the memory of the JSON text that the model holds. So a message
//! keeps these two encoded, and they are converted straight from and to JSON text.

mod decode;
mod encode;

use std::marker::PhantomData;

use bytes::{Buf, BufMut, Bytes};
use prost::DecodeError;
use prost::encoding::{DecodeContext, WireType, encode_key, skip_field};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};

use super::convert::Convert;
use super::{trusted_json, undecodable, unencodable};
use crate::json::MAX_REPLY_DEPTH;
use crate::{Error, Json, Metadata};
use decode::{Level, StructLevel, ValueLevel};
use encode::ValueEncoder;

pub(crate) type Value = Encoded<ValueLevel>;
pub(crate) type Struct = Encoded<StructLevel>;

/// The fields of a message, still encoded. `L` decodes their outermost level.
#[derive(Default, PartialEq)]
pub(crate) struct Encoded<L>(Vec<u8>, PhantomData<L>);

impl<L: Level> prost::Message for Encoded<L> {
    fn encode_raw(&self, out: &mut impl BufMut) {
        out.put_slice(&self.0);
    }

    /// Appends the field, so that a message which is sent twice is merged, as protobuf requires.
    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        input: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        // Messages are decoded from slices, so one chunk is all of the input.
        let mut rest = input.chunk();
        skip_field(wire_type, tag, &mut rest, context)?;
        let length = input.chunk().len() - rest.len();
        encode_key(tag, wire_type, &mut self.0);
        self.0.put(input.take(length));
        Ok(())
    }

    fn encoded_len(&self) -> usize {
        self.0.len()
    }

    fn clear(&mut self) {
        self.0.clear();
    }
}

impl<L: Level> Convert<Json> for Encoded<L>
where
    Self: for<'de> Deserialize<'de>,
{
    fn from_model(json: Json) -> Result<Self, Error> {
        Self::deserialize(&mut trusted_json(json.as_str().as_bytes())).map_err(unencodable)
    }

    fn into_model(self, levels: usize) -> Result<Json, Error> {
        decode::to_json::<L>(self.0.into(), levels)
    }
}

impl Convert<Metadata> for Struct {
    fn from_model(metadata: Metadata) -> Result<Self, Error> {
        let mut encoder = ValueEncoder::default();
        for (key, value) in &metadata {
            let mut json = trusted_json(value.as_str().as_bytes());
            encoder.entry(key, |value| json.deserialize_any(value)).map_err(unencodable)?;
        }
        Ok(Self(encoder.finish(), PhantomData))
    }

    fn into_model(self, levels: usize) -> Result<Metadata, Error> {
        let level: StructLevel =
            prost::Message::decode(Bytes::from(self.0)).map_err(undecodable)?;
        let entries = level.fields.into_iter();
        entries
            .map(|(key, value)| Ok((key, decode::to_json::<ValueLevel>(value, levels - 1)?)))
            .collect()
    }
}

impl<L: Level> Serialize for Encoded<L> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let json = decode::to_json::<L>(self.0.clone().into(), MAX_REPLY_DEPTH);
        json.map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let mut encoder = ValueEncoder::default();
        json.deserialize_any(&mut encoder)?;
        Ok(Self(encoder.finish(), PhantomData))
    }
}

impl<'de> Deserialize<'de> for Struct {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let mut encoder = ValueEncoder::default();
        json.deserialize_map(encode::StructEncoder(&mut encoder))?;
        Ok(Self(encoder.finish(), PhantomData))
    }
}
