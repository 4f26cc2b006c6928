//! The keys of metadata by which Duta's MCP binding marks the messages that it makes.

/// In a message's metadata, says that the message was made from a call to an MCP tool.
pub const TOOL_CALL: &str = "duta/toolCall";

/// In the metadata of a follow-up request, says how many messages its task must have had so far. The
/// request is otherwise refused, as the answer to an earlier question.
pub const ROUND: &str = "duta/round";
