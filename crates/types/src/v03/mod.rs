//! A2A 0.3, converted to and from the one model. JSON-RPC has these shapes, and the other two
//! bindings those of `proto`.
//!
//! What 0.3 cannot say is lost on the way out: a text or data part's media type and file name.

mod card;
mod content;
mod error;
mod payload;
pub(crate) mod proto;
mod push;
mod request;

pub use card::card_for_both;
pub(crate) use card::{proto_card, read_card};
pub(crate) use content::unwrap_data;
pub use error::read_http_error;
pub(crate) use error::write_http_error;
pub(crate) use payload::Payload;
pub use payload::{read_response, read_result, write_task};
pub(crate) use request::{Params, read_request};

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
