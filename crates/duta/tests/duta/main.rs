//! The library's server, called over loopback.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod access;
mod calling;
mod cards;
mod extensions;
mod follow_ups;
mod fronts;
mod host;
mod http;
mod inbox;
mod limits;
mod puppet;
mod restarts;
mod streams;
mod tasks;
mod webhooks;
mod wires;
