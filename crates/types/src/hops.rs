//! The count of agents that have passed a message on, by which a loop is ended.

use crate::{Message, Metadata};

/// Its key: in the metadata of both a request and its message, since an agent in between may pass
/// on either, and in the `_meta` of an MCP call.
pub const KEY: &str = "dutaHops";

/// The count that came with `message`, in a request that has `metadata`.
pub fn of(message: &Message, metadata: &Metadata) -> u32 {
    let stated = [&message.metadata, metadata].map(|fields| fields.get(KEY)?.to::<f64>().ok());
    stated.into_iter().flatten().fold(0.0, f64::max) as u32
}

/// Why a message goes no further.
pub fn refusal(limit: impl std::fmt::Display) -> String {
    format!(
        "the message has reached the hop limit of {limit} agents (limits.max_delegation_depth); \
         they may be forwarding to each other in a loop"
    )
}
