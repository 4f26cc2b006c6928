//! The `duta` binary, run as a user runs it.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod call;
mod cards;
mod check;
mod demo;
mod discover;
mod gitea;
mod grpcurl;
mod harness;
mod httpbin;
mod interop;
mod manual;
mod mcp_host;
mod mcp_server;
mod partners;
mod provider;
mod relay;
mod replies;
mod serve;
mod surface;
mod tokens;
mod traces;
