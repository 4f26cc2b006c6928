//! The four tools that each agent has: their names, descriptions and arguments.

use duta_schema::tool::{ListedTool, RepeatedField};
use duta_types::{Json, JsonError, Message, Part};
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::agent::ToolAgent;
use super::ids;

#[derive(Clone, Copy)]
pub(super) enum ToolKind {
    Send,
    Continue,
    Get,
    Cancel,
}

/// A call whose arguments are valid, with the agent's own ids.
pub(super) enum ToolRequest {
    Send(Box<Message>),
    Get(String),
    Cancel(String),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ArgumentError {
    #[error("{0}")]
    Shape(#[from] JsonError),
    #[error(transparent)]
    Repeated(#[from] RepeatedField),
    #[error("there is nothing to send; give `text` or `data`")]
    Empty,
    #[error("this agent gave no such `{0}`; copy it whole, and use it with the agent that gave it")]
    ForeignId(&'static str),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SendArguments {
    /// The message.
    text: Option<String>,
    /// Structured input, beside the text or in place of it.
    data: Option<JsonObject>,
    /// The id of the skill to call, from the agent's card or from its search.
    skill: Option<String>,
    /// From an earlier reply of this agent, to stay in that conversation.
    context_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ContinueArguments {
    /// From the reply that asked.
    task_id: String,
    /// The answer.
    text: Option<String>,
    /// A structured answer, beside the text or in place of it.
    data: Option<JsonObject>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TaskArguments {
    /// From an earlier reply of this agent.
    task_id: String,
}

impl ToolKind {
    pub(super) const ALL: [Self; 4] = [Self::Send, Self::Continue, Self::Get, Self::Cancel];

    pub(super) fn name(self, agent: &ToolAgent) -> String {
        let kind = match self {
            Self::Send => "send",
            Self::Continue => "continue",
            Self::Get => "get",
            Self::Cancel => "cancel",
        };
        format!("{kind}_{}", agent.key)
    }

    pub(super) fn tool(self, agent: &ToolAgent) -> Tool {
        let hints = ToolAnnotations::new().open_world(true).read_only(matches!(self, Self::Get));
        let (description, schema, hints) = match self {
            Self::Send => {
                let card = agent.card().unwrap_or_else(|| {
                    "Its card could not be read so far. A call will try again.".to_owned()
                });
                let about =
                    format!("Sends a message to the agent at {agent}, and waits for its reply.");
                (format!("{about}\n\n{card}"), schema::<SendArguments>(), hints)
            }
            Self::Continue => (
                format!("Answers a task of the agent at {agent} that waits for input."),
                schema::<ContinueArguments>(),
                hints,
            ),
            Self::Get => (
                format!("Reads a task of the agent at {agent}, waiting a while if it is at work."),
                schema::<TaskArguments>(),
                hints,
            ),
            Self::Cancel => (
                format!("Cancels a task of the agent at {agent}."),
                schema::<TaskArguments>(),
                hints.idempotent(true),
            ),
        };
        let ListedTool { description, input_schema, .. } = ListedTool::new(&description, schema);
        Tool::new(self.name(agent), description, input_schema).with_annotations(hints)
    }

    pub(super) fn request(
        self,
        agent: &ToolAgent,
        given: JsonObject,
    ) -> Result<ToolRequest, ArgumentError> {
        let open =
            |name, id: &str| ids::open(&agent.address, id).ok_or(ArgumentError::ForeignId(name));
        Ok(match self {
            Self::Send => {
                let SendArguments { text, mut data, skill, context_id } = read(given)?;
                // Models fill optional fields with empty strings.
                let [text, skill, context_id] =
                    [text, skill, context_id].map(|field| field.filter(|it| !it.is_empty()));
                if skill.is_some() && text.is_none() {
                    data.get_or_insert_default();
                }
                let mut message = message(text, data)?;
                if let Some(skill) = skill {
                    message.set_skill(&skill);
                }
                if let Some(id) = context_id {
                    message.context_id = open("context_id", &id)?;
                }
                ToolRequest::Send(message)
            }
            Self::Continue => {
                let ContinueArguments { task_id, text, data } = read(given)?;
                let mut message = message(text, data)?;
                message.task_id = open("task_id", &task_id)?;
                ToolRequest::Send(message)
            }
            Self::Get => ToolRequest::Get(open("task_id", &read::<TaskArguments>(given)?.task_id)?),
            Self::Cancel => {
                ToolRequest::Cancel(open("task_id", &read::<TaskArguments>(given)?.task_id)?)
            }
        })
    }
}

fn message(text: Option<String>, data: Option<JsonObject>) -> Result<Box<Message>, ArgumentError> {
    let text = text.filter(|text| !text.is_empty()).map(Part::text);
    let data = data.filter(|data| text.is_none() || !data.is_empty());
    let parts: Vec<_> = text.into_iter().chain(data.map(Value::Object).map(Part::data)).collect();
    if parts.is_empty() { Err(ArgumentError::Empty) } else { Ok(Message::user(parts).into()) }
}

fn read<T: DeserializeOwned + JsonSchema>(given: JsonObject) -> Result<T, ArgumentError> {
    let mapping = ListedTool::new("", schema::<T>()).mapping;
    Ok(mapping.restore(Json::from(Value::Object(given)))?.to()?)
}

fn schema<T: JsonSchema>() -> Value {
    schemars::schema_for!(T).to_value()
}
