//! The library's server, called over loopback.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod access;
mod audit_pages;
mod calling;
mod cards;
mod disk;
mod every_wire;
mod extensions;
mod follow_ups;
mod fronts;
mod generations;
mod grpc;
mod host;
mod host_callers;
mod http;
mod inbox;
mod limits;
mod mcp;
mod old_rest;
mod onward;
mod ordinary_errors;
mod prices;
mod puppet;
mod replicas;
mod restarts;
mod rpc;
mod rules;
mod scopes;
#[path = "../../../store/tests/store/scratch.rs"]
mod scratch;
mod sign_in;
mod streams;
mod tasks;
mod webhooks;
#[path = "../../../store/tests/store/wire.rs"]
#[expect(dead_code, reason = "the store's own tests use the rest")]
mod wire;
mod wires;
