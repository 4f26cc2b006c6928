//! What every store must do, and what is particular to each.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod claims;
mod connecting;
mod copies;
mod entries;
mod expiry;
mod fixture;
mod listing;
mod log;
mod outages;
mod replicas;
mod scopes;
mod scratch;
mod sqlite;
mod survey;
mod trail;
mod webhooks;
mod wire;
