//! A2A 0.3 on JSON-RPC, converted to and from the one model.
//!
//! What 0.3 cannot say is lost on the way out: a text or data part's media type and file name.

mod card;
mod content;
mod payload;
mod push;
mod request;

pub use card::card_for_both;
pub(crate) use card::read_card;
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
