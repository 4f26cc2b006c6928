//! What a turn is told about its task.

use std::sync::Arc;

use duta_types::{Budget, Json, Message, Metadata, Task, Trace};

use crate::TaskId;

pub(crate) struct TurnContext {
    pub(crate) id: TaskId,
    pub(crate) message: Message,
    pub(crate) history: Option<Arc<Vec<Message>>>,
    /// The task without its history, if it has a bookmark.
    pub(crate) relayed: Option<Box<Task>>,
    pub(crate) memo: Option<Json>,
    pub(crate) metadata: Metadata,
    pub(crate) output_modes: Vec<String>,
    pub(crate) private_context: bool,
    pub(crate) context_alias: Option<Arc<str>>,
    pub(crate) bookmark: Option<Json>,
    pub(crate) resumed: bool,
    pub(crate) job: Option<Json>,
    /// The digest of the message that started the task, if it is stored as an idempotency key.
    pub(crate) message_digest: Option<[u8; 32]>,
    pub(crate) budget: Budget,
    pub(crate) trace: Trace,
}
