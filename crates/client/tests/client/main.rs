//! The client, against scripted agents on loopback.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod cards;
mod credentials;
mod mock;
mod streams;
mod wires;
