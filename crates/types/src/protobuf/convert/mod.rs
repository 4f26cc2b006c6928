//! Converts between protobuf messages and the model. Fields are moved, and never cloned.
//!
//! A message has the same limit on depth as its ProtoJSON, and an error names a field as it would there.

/// Converts a message whose fields have the same names as its model's. A last `..` says that the
/// model has more fields, and `as` gives a JSON name that is not the camel case of the field's.
macro_rules! same_fields {
    ($($message:ident = $model:path { $($field:ident $(as $json:literal)?),* $(; ..$rest:expr)? })*) => {$(
        impl Convert<$model> for proto::$message {
            fn from_model(model: $model) -> Result<Self, Error> {
                Ok(Self { $($field: Convert::from_model(model.$field)?),* })
            }

            fn into_model(self, levels: usize) -> Result<$model, Error> {
                type Model = $model;
                Ok(Model {
                    $($field: field(self.$field, [$($json,)? stringify!($field)][0], levels)?,)*
                    $(..$rest)?
                })
            }
        }
    )*};
}

/// Converts a message that is one oneof, `payload`, whose variants have the names of its model's.
macro_rules! same_variants {
    ($message:ident($oneof:ident) = $model:path { $($variant:ident: $json:literal),* $(,)? }) => {
        impl Convert<$model> for proto::$message {
            fn from_model(model: $model) -> Result<Self, Error> {
                type Model = $model;
                let payload = match model {
                    $(Model::$variant(inner) => proto::$oneof::$variant(Convert::from_model(inner)?),)*
                };
                Ok(Self { payload: Some(payload) })
            }

            fn into_model(self, levels: usize) -> Result<$model, Error> {
                match self.payload {
                    $(Some(proto::$oneof::$variant(inner)) => {
                        field(inner, $json, levels).map(<$model>::$variant)
                    })*
                    None => Err(invalid(concat!("needs exactly one of:", $(" `", $json, "`"),*))),
                }
            }
        }
    };
}

pub(crate) mod v03;
pub(crate) mod v1;

use heck::ToLowerCamelCase;
use prost::Message;
use serde::de::DeserializeOwned;

use super::schema::well_known;
use super::undecodable;
use crate::grpc::framing::write_frame;
use crate::json::{MAX_DEPTH, MAX_REPLY_DEPTH};
use crate::proto_json::UnreadItem;
use crate::{Error, ErrorKind, Generation, Metadata, Role, TaskState, Timestamp};

/// A protobuf type that stands for `M` of the model.
pub(super) trait Convert<M>: Sized {
    fn from_model(model: M) -> Result<Self, Error>;

    /// `levels` is how deeply the value's ProtoJSON may nest. Only free-form data can use them up.
    fn into_model(self, levels: usize) -> Result<M, Error>;
}

fn decode_request<P: Message + Default + Convert<M>, M>(message: &[u8]) -> Result<M, Error> {
    P::decode(message).map_err(undecodable)?.into_model(MAX_DEPTH)
}

fn decode_reply<P: Message + Default + Convert<M>, M>(message: &[u8]) -> Result<M, Error> {
    P::decode(message).map_err(undecodable)?.into_model(MAX_REPLY_DEPTH)
}

/// Appends the gRPC frame of `model`, as a message of the type `P`.
fn encode<P: Message + Convert<M>, M>(out: &mut Vec<u8>, model: M) -> Result<(), Error> {
    write_frame(out, &P::from_model(model)?)
}

/// Converts the field `name` of a message that may nest `levels` deep.
fn field<M>(value: impl Convert<M>, name: &str, levels: usize) -> Result<M, Error> {
    value.into_model(levels - 1).map_err(|error| error.within(&name.to_lower_camel_case()))
}

fn invalid(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidParams, why)
}

macro_rules! unchanged {
    ($($scalar:ty),*) => {$(
        impl Convert<Self> for $scalar {
            fn from_model(scalar: Self) -> Result<Self, Error> {
                Ok(scalar)
            }

            fn into_model(self, _: usize) -> Result<Self, Error> {
                Ok(self)
            }
        }
    )*};
}

unchanged!(String, bool, i32);

impl<P: Convert<M>, M> Convert<Vec<M>> for Vec<P> {
    fn from_model(items: Vec<M>) -> Result<Self, Error> {
        items.into_iter().map(P::from_model).collect()
    }

    fn into_model(self, levels: usize) -> Result<Vec<M>, Error> {
        let convert = |(index, item): (usize, P)| {
            item.into_model(levels - 1).map_err(|error| error.within(&format!("[{index}]")))
        };
        self.into_iter().enumerate().map(convert).collect()
    }
}

impl<P: Convert<M>, M> Convert<Option<M>> for Option<P> {
    fn from_model(model: Option<M>) -> Result<Self, Error> {
        model.map(P::from_model).transpose()
    }

    fn into_model(self, levels: usize) -> Result<Option<M>, Error> {
        self.map(|value| value.into_model(levels)).transpose()
    }
}

/// A message that the model holds with no `Option`, so that its default stands for an absent one.
pub(super) trait DefaultIfAbsent: Default {
    /// Whether this value is left out when its parent is encoded.
    fn is_omitted(&self) -> bool {
        false
    }
}

impl DefaultIfAbsent for Metadata {
    fn is_omitted(&self) -> bool {
        self.is_empty()
    }
}

impl<P: Convert<M>, M: DefaultIfAbsent> Convert<M> for Option<P> {
    fn from_model(model: M) -> Result<Self, Error> {
        if model.is_omitted() { Ok(None) } else { P::from_model(model).map(Some) }
    }

    fn into_model(self, levels: usize) -> Result<M, Error> {
        self.map_or_else(|| Ok(M::default()), |value| value.into_model(levels))
    }
}

impl Convert<Timestamp> for well_known::Timestamp {
    fn from_model(time: Timestamp) -> Result<Self, Error> {
        Ok(time.into())
    }

    fn into_model(self, _: usize) -> Result<Timestamp, Error> {
        self.try_into()
    }
}

impl Convert<Generation> for i64 {
    fn from_model(generation: Generation) -> Result<Self, Error> {
        Ok(generation.to_int64())
    }

    fn into_model(self, _: usize) -> Result<Generation, Error> {
        Generation::from_int64(self).map_err(invalid)
    }
}

impl Convert<UnreadItem> for well_known::Empty {
    fn from_model(_: UnreadItem) -> Result<Self, Error> {
        Ok(Self {})
    }

    fn into_model(self, _: usize) -> Result<UnreadItem, Error> {
        Ok(UnreadItem {})
    }
}

macro_rules! by_number {
    ($($model:ty),*) => {$(
        impl Convert<$model> for i32 {
            fn from_model(value: $model) -> Result<Self, Error> {
                Ok(value.number().into())
            }

            fn into_model(self, _: usize) -> Result<$model, Error> {
                enum_value(self)
            }
        }
    )*};
}

by_number!(Role, TaskState);

/// ProtoJSON takes an enum's number too, so its reader is used, and the error has the same words.
fn enum_value<M: DeserializeOwned>(number: i32) -> Result<M, Error> {
    serde_json::from_value(number.into()).map_err(|why| invalid(why.to_string()))
}
