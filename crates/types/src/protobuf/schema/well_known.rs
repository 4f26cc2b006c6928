//! The types of `google.protobuf` that A2A uses. Each has a form of its own in ProtoJSON.

use prost_types::FileDescriptorProto;
use serde::{Deserialize, Serialize, Serializer, ser};

use crate::Error;
use crate::protobuf::descriptor::{Describe, FieldType, import};
use crate::protobuf::malformed;
pub(super) use crate::protobuf::value::{Struct, Value};

#[derive(Clone, PartialEq, prost::Message, Serialize, Deserialize)]
pub(crate) struct Empty {}

#[derive(Clone, Copy, PartialEq, prost::Message, Deserialize)]
#[serde(from = "crate::Timestamp")]
pub(crate) struct Timestamp {
    #[prost(int64, tag = 1)]
    seconds: i64,
    #[prost(int32, tag = 2)]
    nanos: i32,
}

impl From<crate::Timestamp> for Timestamp {
    fn from(time: crate::Timestamp) -> Self {
        let [seconds, nanos] = time.parts();
        Self { seconds, nanos: nanos as i32 }
    }
}

impl TryFrom<Timestamp> for crate::Timestamp {
    type Error = Error;

    fn try_from(time: Timestamp) -> Result<Self, Error> {
        Self::from_parts(time.seconds, time.nanos.into())
            .ok_or_else(|| malformed("a timestamp is out of range"))
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        crate::Timestamp::try_from(*self).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

macro_rules! imported {
    ($($name:ident from $stem:literal),*) => {$(
        impl Describe for $name {
            fn describe(file: &mut FileDescriptorProto) -> FieldType {
                import(file, $stem, stringify!($name))
            }
        }
    )*};
}

imported!(Empty from "empty", Timestamp from "timestamp", Struct from "struct", Value from "struct");
