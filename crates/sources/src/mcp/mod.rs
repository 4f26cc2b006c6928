//! The `mcp` source: the tools of an MCP server as skills.
//!
//! One connection lists the tools, and carries the calls of a server that keeps no state. A server
//! that may keep state gets a further connection, or process, for each caller and context. Where
//! each caller has a credential of its own, no call goes over a connection that is not that caller's.

mod call;
mod connection;
mod content;
mod context;
mod credential;
mod error;
mod eviction;
mod http_client;
mod inbox;
mod message;
mod remote_task;
mod request;
mod server;
mod session_record;
mod sessions;
mod settings;
mod source;
mod spare;
mod sse;
mod stdio;
mod step;
mod streamable_http;
mod tool;
mod tool_list;
mod trace;

pub use source::Mcp;
