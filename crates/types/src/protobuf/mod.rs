//! A2A's protobuf messages, which `prost` encodes and decodes, and their conversion to the model.
//!
//! The messages are declared here, in `schema`. The official `a2a-pb` crate is not used, because
//! its build runs `protoc`, it lacks A2A 0.3, and it has the limit on depth that `value` describes.

#[macro_use]
mod declare;

pub(crate) mod convert;
mod descriptor;
mod empty_parts;
pub(crate) mod schema;
mod value;

use std::fmt::Display;

use prost::{DecodeError, Message};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use descriptor::{RpcMethod, RpcService};

use crate::{Error, ErrorKind};
use descriptor::{Describe, DescribeFn};

/// A message type that is chosen at run time, and its conversion to and from ProtoJSON.
///
/// Unlike the model, ProtoJSON can show a message that breaks the protocol's rules.
#[derive(Clone, Copy)]
pub struct MessageType {
    to_json: fn(&[u8]) -> Result<Vec<u8>, Error>,
    from_json: fn(&[u8]) -> Result<Vec<u8>, Error>,
    describe: DescribeFn,
}

impl MessageType {
    const fn of<T: Message + Default + Serialize + DeserializeOwned + Describe>() -> Self {
        Self {
            to_json: |message| {
                let message = T::decode(message).map_err(undecodable)?;
                serde_json::to_vec(&message)
                    .map_err(|why| Error::new(ErrorKind::Parse, why.to_string()))
            },
            from_json: |json| {
                let message = T::deserialize(&mut trusted_json(json)).map_err(unencodable)?;
                Ok(message.encode_to_vec())
            },
            describe: T::describe,
        }
    }

    /// Returns the ProtoJSON of an encoded message.
    pub fn to_json(self, message: &[u8]) -> Result<Vec<u8>, Error> {
        (self.to_json)(message)
    }

    /// Encodes a message from its canonical ProtoJSON, and leaves out fields that the type lacks.
    pub fn encode(self, value: &impl Serialize) -> Result<Vec<u8>, Error> {
        (self.from_json)(&serde_json::to_vec(value).map_err(unencodable)?)
    }
}

/// Reads JSON from the model. Its data was within the limit on depth when it arrived, but a reply
/// wraps that data in more levels, so `serde_json`'s own limit is off.
fn trusted_json(json: &[u8]) -> serde_json::Deserializer<serde_json::de::SliceRead<'_>> {
    let mut reader = serde_json::Deserializer::from_slice(json);
    reader.disable_recursion_limit();
    reader
}

/// Rewords `prost`'s error for a caller, who knows nothing of its buffers.
pub(crate) fn undecodable(error: DecodeError) -> Error {
    let text = error.to_string();
    let why = text.trim_start_matches("failed to decode Protobuf message: ");
    malformed(
        why.replace("buffer underflow", "it ends inside a field")
            .replace("invalid wire type", "wrong wire type"),
    )
}

fn malformed(why: impl Display) -> Error {
    Error::new(ErrorKind::Parse, format!("the message is not valid protobuf: {why}"))
}

/// JSON has values that protobuf lacks, such as numbers beyond a double's range.
fn unencodable(why: serde_json::Error) -> Error {
    let message = format!("protobuf cannot carry this ({why}); use a JSON binding");
    Error::new(ErrorKind::ContentTypeNotSupported, message)
}
