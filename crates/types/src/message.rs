//! Messages, which clients and agents exchange, and artifacts, which tasks produce.

use crate::proto_json::OrUnset;
use crate::{Generation, Metadata, Part, Timestamp};

/// Who sent a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// Not stated.
    #[default]
    Unspecified,
    /// The client.
    User,
    /// The agent.
    Agent,
}

proto_enum!(Role { Unspecified: "ROLE_UNSPECIFIED", User: "ROLE_USER", Agent: "ROLE_AGENT" });

/// One message from the client or the agent.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Message {
    /// Chosen by the sender.
    pub message_id: String,
    /// The conversation that it belongs to.
    pub context_id: String,
    /// The task that it continues.
    pub task_id: String,
    /// Who sent it.
    pub role: Role,
    /// Its content.
    pub parts: Vec<Part>,
    /// Free-form fields.
    pub metadata: Metadata,
    /// The URIs of the extensions that contributed to it.
    pub extensions: Vec<String>,
    /// Other tasks that it refers to.
    pub reference_task_ids: Vec<String>,
}

proto_message!(frequent Message {
    message_id: "messageId"[required],
    context_id: "contextId",
    task_id: "taskId",
    role: "role"[required],
    parts: "parts"[required],
    metadata: "metadata",
    extensions: "extensions",
    reference_task_ids: "referenceTaskIds",
});

/// The key of the metadata that names a message's skill.
pub const SKILL_ID: &str = "skill_id";

impl Message {
    /// A message from a client. Duta's client gives it an id if it has none.
    pub fn user(parts: impl IntoIterator<Item = impl Into<Part>>) -> Self {
        let parts = parts.into_iter().map(Into::into).collect();
        Self { role: Role::User, parts, ..Self::default() }
    }

    /// A message from an agent.
    pub fn agent(parts: impl IntoIterator<Item = impl Into<Part>>) -> Self {
        Self { role: Role::Agent, ..Self::user(parts) }
    }

    /// Its text parts, joined by line breaks.
    pub fn text(&self) -> String {
        self.parts.iter().filter_map(Part::as_text).collect::<Vec<_>>().join("\n")
    }

    /// Names the skill that it is for, in its metadata. A2A has no field for that.
    pub fn set_skill(&mut self, id: &str) {
        self.metadata.insert(SKILL_ID.to_owned(), serde_json::Value::from(id).into());
    }
}

/// An output of a task.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Artifact {
    /// Unique within the task.
    pub artifact_id: String,
    /// A name for people.
    pub name: String,
    /// A description for people.
    pub description: String,
    /// Its content.
    pub parts: Vec<Part>,
    /// Free-form fields.
    pub metadata: Metadata,
    /// The URIs of the extensions that contributed to it.
    pub extensions: Vec<String>,
    /// In A2A 1.1, the task's generation when the artifact first appeared.
    pub start_generation: Generation,
    /// In A2A 1.1, the task's generation when its last chunk came. It is zero until then.
    pub end_generation: Generation,
    /// In A2A 1.1, who made it. Where that is not stated, the agent did.
    pub role: Role,
    /// In A2A 1.1, when it last changed.
    pub updated_at: Option<Timestamp>,
}

proto_message!(frequent Artifact {
    artifact_id: "artifactId"[required],
    name: "name",
    description: "description",
    parts: "parts"[required],
    metadata: "metadata",
    extensions: "extensions",
    start_generation: "startGeneration" as OrUnset<Generation>,
    end_generation: "endGeneration" as OrUnset<Generation>,
    role: "role" as OrUnset<Role>,
    updated_at: "updatedAt" as OrUnset<Option<Timestamp>>,
});

impl Artifact {
    /// An artifact of these parts. The engine gives it an id if it has none.
    pub fn new(parts: impl IntoIterator<Item = impl Into<Part>>) -> Self {
        Self { parts: parts.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Sets the name.
    pub fn with_name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Its text parts, run together, since each may be a chunk of one text.
    pub fn text(&self) -> String {
        self.parts.iter().filter_map(Part::as_text).collect()
    }
}
