//! The Agent Interaction Protocol (AIP) of ACPs, version 02.02, in its direct mode.
//!
//! A leader sends commands about a task whose id it has chosen, and a partner answers with that task.

mod error;
mod item;

use serde::{Deserialize, Serialize};

pub use error::{GROUPS_NOT_SUPPORTED, error_code, read_error};
pub use item::DataItem;

use crate::{Artifact, Metadata, Part, Timestamp};

/// What a leader asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "each variant is the command of its name")]
pub enum CommandKind {
    Start,
    Get,
    Continue,
    Cancel,
    Complete,
    ReStream,
}

/// Where a task is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "each variant is the state of its name")]
pub enum State {
    Accepted,
    Working,
    AwaitingInput,
    /// The work is done, and the leader has yet to say whether it wants more.
    AwaitingCompletion,
    Completed,
    Canceled,
    Failed,
    Rejected,
}

/// A `TaskCommand`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "each field is the specification's")]
pub struct Command {
    pub id: String,
    pub sender_id: String,
    pub command: CommandKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data_items: Option<Vec<DataItem>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command_params: Option<Metadata>,
}

/// A `TaskStatus`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "each field is the specification's")]
pub struct Status {
    pub state: State,
    /// It is kept as text, since a partner may write a time in any form of ISO 8601.
    pub state_changed_at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data_items: Option<Vec<DataItem>>,
}

/// An output of a task.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Product {
    id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    /// Its content.
    pub data_items: Vec<DataItem>,
}

/// What a `TaskResult` has beside the fields of every message.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "each field is the specification's")]
pub struct TaskResult {
    pub status: Status,
    pub products: Option<Vec<Product>>,
    #[serde(skip_serializing_if = "Option::is_none", skip_deserializing)]
    pub status_history: Option<Vec<Status>>,
}

/// A message that is to be sent: the fields that every message has, and those of its `body`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outgoing<T> {
    #[serde(rename = "type")]
    kind: &'static str,
    sent_at: Timestamp,
    sender_role: &'static str,
    #[serde(flatten)]
    body: T,
}

impl Outgoing<Command> {
    /// A leader's command.
    pub fn command(body: Command) -> Self {
        Self { kind: "task-command", sent_at: Timestamp::now(), sender_role: "leader", body }
    }
}

impl<T> Outgoing<T> {
    /// A partner's message of this type. Its `body` must have its `id` and `senderId`.
    pub fn of_partner(kind: &'static str, body: T) -> Self {
        Self { kind, sent_at: Timestamp::now(), sender_role: "partner", body }
    }
}

impl Status {
    /// The state that was entered at `time`, with what was said then.
    pub fn new(state: State, time: Timestamp, parts: Vec<Part>) -> Self {
        let data_items = (!parts.is_empty()).then(|| DataItem::all(parts));
        Self { state, state_changed_at: time.to_string(), data_items }
    }
}

impl From<Artifact> for Product {
    fn from(Artifact { artifact_id, name, description, parts, .. }: Artifact) -> Self {
        let [name, description] =
            [name, description].map(|it| Some(it).filter(|it| !it.is_empty()));
        Self { id: artifact_id, name, description, data_items: DataItem::all(parts) }
    }
}

impl From<Product> for Artifact {
    fn from(Product { id, name, description, data_items }: Product) -> Self {
        let (name, description) = (name.unwrap_or_default(), description.unwrap_or_default());
        Self { artifact_id: id, name, description, ..Self::new(data_items) }
    }
}

/// The code of the agent that a certificate's URI names, as in `acps://1.2.156.3088.1`.
pub fn agent_code(uri: &str) -> Option<&str> {
    let is_plain = |code: &&str| code.chars().all(|c| c.is_ascii_alphanumeric() || c == '.');
    uri.strip_prefix("acps://").filter(|code| code.starts_with("1.2.156.3088.")).filter(is_plain)
}
