//! `/mcp` under the official MCP clients and the rules of hosts, and its entry for the registry.

mod compact;
mod hosts;
pub(crate) mod official;
mod registry;
