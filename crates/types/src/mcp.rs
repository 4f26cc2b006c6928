//! The keys of metadata that Duta's MCP binding writes and reads.

/// In a message's metadata, says that the message was made from a call to an MCP tool.
pub const TOOL_CALL: &str = "duta/toolCall";

/// In the metadata of a follow-up request, says how many messages its task must have had so far. The
/// request is otherwise refused, as the answer to an earlier question.
pub const ROUND: &str = "duta/round";

/// In the metadata of a rejected task's status message, the JSON-RPC error that answers the call of a
/// tool in place of a result.
pub const ERROR: &str = "duta/toolError";
