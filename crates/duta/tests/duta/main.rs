//! The library's server, called over loopback.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod access;
mod calling;
mod cards;
mod follow_ups;
mod host;
mod http;
mod limits;
mod puppet;
mod restarts;
mod streams;
mod tasks;
mod wires;
