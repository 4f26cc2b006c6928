//! `/mcp` under the official MCP clients, and its entry for the registry.

mod official;
mod registry;
