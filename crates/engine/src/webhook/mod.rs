//! Webhooks: a caller's settings for them, and their delivery from the log.

mod client;
mod limits;
mod operations;
mod registry;
mod sender;
mod settings;

pub use client::WebhookClient;
pub(crate) use limits::DeliveryLimits;
pub(crate) use registry::SenderRegistry;
