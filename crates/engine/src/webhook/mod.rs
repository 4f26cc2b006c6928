//! Webhooks: a caller's settings for them, and their delivery from the log.

mod courier;
mod lanes;
mod operations;
mod sender;
mod senders;
mod settings;

pub use courier::Courier;
pub(crate) use lanes::Lanes;
pub(crate) use senders::Senders;
