//! The client, against scripted agents on loopback.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod caching;
mod cards;
mod credentials;
mod mock;
mod proto_wires;
mod retries;
mod slips;
mod streams;
mod tls;
mod webhooks;
mod wires;
