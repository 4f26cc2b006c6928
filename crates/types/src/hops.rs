//! The count of agents that have forwarded a message, which is how a loop of agents is ended.

use crate::{Message, Metadata};

/// The key of the count. It is in the metadata of both a request and its message, since an agent in
/// between may forward only one of them. On MCP it is in the call's `_meta`.
pub const KEY: &str = "dutaHops";

/// The count that came with `message`, in a request that has `metadata`.
pub fn of(message: &Message, metadata: &Metadata) -> u32 {
    let stated = [&message.metadata, metadata].map(|fields| fields.get(KEY)?.to::<f64>().ok());
    stated.into_iter().flatten().fold(0.0, f64::max) as u32
}

/// The text of the error for a message that has reached the limit.
pub fn limit_reached(limit: impl std::fmt::Display) -> String {
    format!(
        "the message has reached the hop limit of {limit} agents (limits.max_delegation_depth); \
         they may be forwarding to each other in a loop"
    )
}
