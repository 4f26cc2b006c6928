//! `duta mcp`, under the official MCP clients and under a host that writes JSON-RPC itself.

mod access;
pub(crate) mod host;
mod official;
mod peers;
mod tasks;
