//! A2A 0.3, converted to and from the one model. JSON-RPC has the shapes of this module, and
//! the other two bindings have those of `proto`.
//!
//! 0.3 has no media type or file name for a text or data part, so those are lost on the way out.

/// Converts both ways between a shape of 0.3 and the model, field by field.
///
/// The fields after `lists` are converted item by item. One after `extra` is not in the model, and
/// starts at its default, as do the fields that only the model has.
macro_rules! same_as_model {
    ($shape:ident = $model:path { $($field:ident),* } $(lists { $($list:ident),* })? $(extra { $extra:ident })?) => {
        impl From<$model> for $shape {
            fn from(model: $model) -> Self {
                Self {
                    $($field: model.$field.into(),)*
                    $($($list: crate::v03::convert(model.$list),)*)?
                    $($extra: Default::default(),)?
                }
            }
        }

        impl From<$shape> for $model {
            fn from(shape: $shape) -> Self {
                let mut model = Self::default();
                $(model.$field = shape.$field.into();)*
                $($(model.$list = crate::v03::convert(shape.$list);)*)?
                model
            }
        }
    };
}

mod card;
mod content;
mod error;
mod payload;
pub(crate) mod proto;
mod push;
mod request;

pub use card::card_for_both;
pub(crate) use card::{proto_card, read_card};
pub(crate) use content::{unwrap_data, wrap_data};
pub use error::read_http_error;
pub(crate) use error::write_http_error;
pub(crate) use payload::JsonRpcPayload;
pub use payload::{read_response, read_result, write_task};
pub(crate) use request::{JsonRpcParams, read_request};

/// The nearest that 0.3 has to an event of 1.1, which only an extension could put in its stream.
fn later_event_as_message(event: crate::StreamResponse) -> crate::Message {
    match event {
        crate::StreamResponse::MessageUpdate(update) => update.message,
        crate::StreamResponse::Error(error) => crate::Message::agent([error.message]),
        _ => crate::Message::default(),
    }
}

fn convert<A, B: From<A>>(items: Vec<A>) -> Vec<B> {
    items.into_iter().map(Into::into).collect()
}

/// Reads `null` as unset: Python's SDK writes it for fields that have no value.
fn nullable<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: serde::Deserialize<'de> + Default,
{
    serde::Deserialize::deserialize(deserializer).map(Option::unwrap_or_default)
}
