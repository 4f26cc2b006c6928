//! The services and messages of each version of A2A, under their names in the protos.

/// Declares a service's methods, each as `Name: Operation(Request) -> Response`.
macro_rules! methods {
    ($($name:ident: $operation:ident($request:ty) -> $response:ty),* $(,)?) => {
        &[$(RpcMethod {
            name: stringify!($name),
            operation: crate::Operation::$operation,
            request: MessageType::of::<$request>(),
            response: MessageType::of::<$response>(),
        }),*]
    };
}

/// Declares an enum from the names of its values. A field holds the number, which may be unknown.
macro_rules! enumeration {
    ($name:ident = $values:expr) => {
        pub(super) struct $name;

        impl $name {
            pub(super) fn serialize<S: Serializer>(
                number: &i32,
                out: S,
            ) -> Result<S::Ok, S::Error> {
                match $values.get(*number as usize) {
                    Some(name) => out.serialize_str(name),
                    None => out.serialize_i32(*number),
                }
            }

            pub(super) fn deserialize<'de, D: Deserializer<'de>>(json: D) -> Result<i32, D::Error> {
                json.deserialize_any(EnumNames($values)).map(|number| number as i32)
            }
        }

        impl Describe for $name {
            fn describe(file: &mut FileDescriptorProto) -> FieldType {
                describe_enum(file, stringify!($name), $values)
            }
        }
    };
}

mod shared;
pub(crate) mod v03;
pub(crate) mod v1;
pub(super) mod well_known;

// The macros expand to these names.
use std::collections::BTreeMap;

use bytes::Bytes;
use prost_types::FileDescriptorProto;
use serde::{Deserializer, Serializer};

use super::descriptor::{
    DeclaredField, Describe, FieldLabel, FieldType, describe_enum, describe_message,
};
use super::{MessageType, RpcMethod, RpcService};
use crate::proto_json::{EnumNames, base64_field, int64_field};
use well_known::{Empty, Struct, Timestamp, Value};
