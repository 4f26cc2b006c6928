//! `/mcp` under the official MCP clients, and its entry for the registry.

pub(crate) mod official;
mod registry;
