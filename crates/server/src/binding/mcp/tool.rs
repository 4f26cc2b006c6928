//! One skill, described as a tool.

use std::sync::{Arc, OnceLock};

use duta_engine::ext::*;
use duta_engine::{Policy, SkillProfile};
use duta_schema::tool::{ArgumentMapping, ListedTool, output_schema, tool_name};
use duta_types::Json;
use rmcp::model::{Tool, ToolAnnotations};
use serde::Serialize;
use serde_json::{Value, json};

use super::content::DataUse;
use super::version::McpVersion;
use super::{skill_tools, task_tool};

/// The one argument of a tool whose skill has no schema.
pub(super) const TEXT: &str = "text";
const RESERVED: [&str; 3] = [task_tool::NAME, skill_tools::READ, skill_tools::WRITE];

pub(super) struct PublishedTool {
    pub(super) name: String,
    pub(super) profile: SkillProfile,
    role: Role,
    /// It is made when the tool is first listed or called, since most of a large API never is.
    listed: OnceLock<Listed>,
}

/// What a tool stands for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Skill,
    BuiltIn,
    /// A whole agent, and not one of its skills.
    Agent,
}

struct Listed {
    description: Json,
    /// The description without its output schema, if that schema is not an object's. Older versions
    /// of MCP allow only objects as structured results.
    without_output: Option<Json>,
    has_output: bool,
    /// `None` if the tool's input is text.
    mapping: Option<ArgumentMapping>,
}

impl PublishedTool {
    pub(super) fn new(profile: SkillProfile, role: Role) -> Self {
        let name = tool_name(&profile.card.id, &RESERVED);
        Self { name, profile, role, listed: OnceLock::new() }
    }

    /// The id of its skill, unless it stands for a whole agent.
    pub(super) fn skill(&self) -> Option<&str> {
        (self.role != Role::Agent).then_some(&self.profile.card.id)
    }

    pub(super) fn policy(&self) -> &Policy {
        &self.profile.policy
    }

    pub(super) fn description(&self, version: McpVersion) -> &Json {
        let Listed { description, without_output, .. } = self.listed();
        without_output.as_ref().filter(|_| !version.is_stateless()).unwrap_or(description)
    }

    /// When its results have structured content, for a client of `version`.
    pub(super) fn data_use(&self, version: McpVersion) -> DataUse {
        let Listed { has_output, without_output, .. } = self.listed();
        match self.role {
            _ if *has_output && (version.is_stateless() || without_output.is_none()) => {
                DataUse::Always
            }
            Role::BuiltIn => DataUse::Never,
            Role::Skill | Role::Agent => DataUse::WhenSmall,
        }
    }

    /// The way from its listed arguments to its skill's input, unless that input is text.
    pub(super) fn mapping(&self) -> Option<&ArgumentMapping> {
        self.listed().mapping.as_ref()
    }

    fn listed(&self) -> &Listed {
        self.listed.get_or_init(|| Listed::new(&self.name, &self.profile))
    }
}

impl Listed {
    fn new(name: &str, skill: &SkillProfile) -> Self {
        let SkillProfile { card, policy, hints, .. } = skill;
        let object = |schema: &Option<Json>| schema.as_ref()?.to().ok().filter(Value::is_object);
        let input =
            object(&skill.input_schema).filter(|it| it.get("type").is_none_or(allows_object));
        let takes_fields = input.is_some();
        // The examples of a skill that reads calls are whole calls, which a tool does not take.
        let examples = if skill.reads_calls() { &[][..] } else { &card.examples };
        let about = [&*card.description, &card.name].into_iter().find(|it| !it.trim().is_empty());
        let ListedTool { description, input_schema, mapping } =
            ListedTool::new(about.unwrap_or(name), input.unwrap_or_else(|| text_schema(examples)));

        let mut tool = Tool::new(name.to_owned(), description, input_schema);
        tool.title = Some(card.name.clone()).filter(|title| !title.is_empty() && title != name);
        let mut annotations = ToolAnnotations::new().read_only(policy.is_read_only());
        annotations.destructive_hint = hints.destructive;
        annotations.idempotent_hint = hints.idempotent;
        annotations.open_world_hint = hints.open_world;
        tool.annotations = Some(annotations);

        let output = object(&skill.output_schema).map(|schema| output_schema(&schema));
        let is_other = output.as_ref().is_some_and(|schema| schema["type"] != "object");
        let without_output = is_other.then(|| to_json(&tool));
        tool.output_schema = output.and_then(|schema| schema.as_object().cloned()).map(Arc::new);
        Self {
            description: to_json(&tool),
            without_output,
            has_output: tool.output_schema.is_some(),
            mapping: takes_fields.then_some(mapping),
        }
    }
}

fn allows_object(types: &Value) -> bool {
    types == "object" || types.as_array().is_some_and(|types| types.contains(&json!("object")))
}

fn text_schema(examples: &[String]) -> Value {
    let text =
        json!({ "type": "string", "description": "The message to send", "examples": examples });
    json!({ "type": "object", "properties": { TEXT: text }, "required": [TEXT] })
}

/// Serialises with no limit on depth. An output schema at the limit of nesting exceeds that limit
/// inside a tool, and must still be listed.
fn to_json(tool: &impl Serialize) -> Json {
    serde_json::to_value(tool).expect("the model always serialises").into()
}
