//! How a tool call ends.

use duta_client::ClientError;
use duta_types::{Message, Task};

#[expect(
    clippy::large_enum_variant,
    reason = "there is one for each call, and it is nearly always a task"
)]
pub(super) enum AgentReply {
    Message(Message),
    Task(Task),
}

/// Why there is no reply, and what the agent may nevertheless have done.
pub(super) struct ToolCallError {
    pub(super) delivery: DeliveryState,
    /// `None` if the wait ended first.
    pub(super) error: Option<ClientError>,
    /// Empty if there is no task, or none that is known.
    pub(super) task_id: String,
}

#[derive(Clone, Copy)]
pub(super) enum DeliveryState {
    /// The agent was not reached.
    Unsent,
    /// The call failed, and can be made again.
    Failed,
    /// The agent may have acted on the message.
    Unknown,
    /// The task was running when it could no longer be followed.
    Lost,
}
