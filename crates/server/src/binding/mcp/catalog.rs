//! An agent's skills, described as tools.

use std::collections::HashMap;
use std::sync::Arc;

use duta_engine::ext::*;
use duta_engine::{Caller, Policy, Profile, SkillProfile};
use duta_types::Json;
use rmcp::model::{Implementation, JsonObject, Tool as Description, ToolAnnotations};
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::task_tool;
use super::version::McpVersion;

/// The longest name of a tool. MCP allows 128 characters, but the APIs of most models do not.
const MAX_NAME: usize = 64;
/// The one argument of a tool whose skill has no schema.
pub(super) const TEXT: &str = "text";

/// The tools of one revision of an agent.
pub(crate) struct Catalog {
    pub(super) server: Implementation,
    pub(super) instructions: String,
    tools: Vec<PublishedTool>,
    by_name: HashMap<String, usize>,
}

pub(super) struct PublishedTool {
    /// `None` for the tool that stands for a whole agent.
    pub(super) skill: Option<String>,
    pub(super) policy: Policy,
    /// The media type of the tool's input, unless the input is text.
    pub(super) input_type: Option<String>,
    pub(super) reads_calls: bool,
    description: Json,
    /// The description without its output schema, if that schema is not an object's. Older versions
    /// of MCP allow only objects as structured results.
    without_output: Option<Json>,
}

impl Catalog {
    pub(crate) fn new(mut profile: Profile) -> Self {
        let instructions = profile.purpose().to_owned();
        let is_whole = profile.skills.is_empty();
        if is_whole {
            let whole = SkillProfile::whole(&profile.name, &instructions, Policy::effects());
            profile.skills.push(whole);
        }
        let (mut tools, mut by_name) = (Vec::new(), HashMap::new());
        for skill in profile.skills {
            by_name.entry(name(&skill.card.id)).or_insert_with_key(|name| {
                tools.push(PublishedTool::new(name, skill, is_whole));
                tools.len() - 1
            });
        }
        let server = Implementation::new(profile.name, profile.version);
        Self { server, instructions, tools, by_name }
    }

    pub(super) fn tool(&self, name: &str) -> Option<&PublishedTool> {
        self.by_name.get(name).map(|index| &self.tools[*index])
    }

    /// The tools that `caller` may use.
    pub(super) fn list(&self, caller: &Caller, version: McpVersion) -> Vec<&Json> {
        let open = self.tools.iter().filter(|tool| tool.policy.admits(caller));
        let mut list: Vec<_> = open.map(|tool| tool.description(version)).collect();
        if !list.is_empty() {
            list.push(&task_tool::DESCRIPTION);
        }
        list
    }
}

impl PublishedTool {
    fn new(name: &str, skill: SkillProfile, is_whole: bool) -> Self {
        let object = |schema: &Option<Json>| schema.as_ref()?.to::<JsonObject>().ok();
        let takes_object = |schema: &JsonObject| schema.get("type").is_none_or(allows_object);
        let input = object(&skill.input_schema).filter(takes_object);
        let input_type = input.is_some().then(|| skill.media_type());
        let reads_calls = skill.reads_calls();
        let SkillProfile { card, policy, hints, output_schema, .. } = skill;

        // The examples of a skill that reads calls are whole calls, which a tool does not take.
        let examples = if reads_calls { &[][..] } else { &card.examples };
        let input = input.map_or_else(|| text_schema(examples), as_input);
        let about = if card.description.is_empty() { &card.name } else { &card.description };
        let mut tool = Description::new(name.to_owned(), about.clone(), input);
        tool.title = Some(card.name).filter(|title| !title.is_empty() && title != name);
        let mut annotations = ToolAnnotations::new().read_only(policy.is_read_only());
        annotations.destructive_hint = hints.destructive;
        annotations.idempotent_hint = hints.idempotent;
        annotations.open_world_hint = hints.open_world;
        tool.annotations = Some(annotations);

        let output = object(&output_schema).map(with_plain_fields);
        let is_other = |schema: &JsonObject| schema.get("type").is_none_or(|it| it != "object");
        let without_output = output.as_ref().is_some_and(is_other).then(|| to_json(&tool));
        tool.output_schema = output.map(Arc::new);
        let skill = (!is_whole).then_some(card.id);
        Self { skill, policy, input_type, reads_calls, description: to_json(&tool), without_output }
    }

    fn description(&self, version: McpVersion) -> &Json {
        let reduced = self.without_output.as_ref().filter(|_| !version.is_stateless());
        reduced.unwrap_or(&self.description)
    }
}

/// The tool's name: the skill's id if that is a valid name, or else a name derived from the id
/// alone.
fn name(id: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.');
    if (1..=MAX_NAME).contains(&id.len()) && id.chars().all(plain) && id != task_tool::NAME {
        return id.to_owned();
    }
    let digest = hex::encode(&Sha256::digest(id)[..4]);
    let stem = id.chars().map(|c| if plain(c) { c } else { '_' });
    format!("{}_{digest}", stem.take(MAX_NAME - digest.len() - 1).collect::<String>())
}

fn allows_object(types: &Value) -> bool {
    types == "object" || types.as_array().is_some_and(|types| types.contains(&json!("object")))
}

fn text_schema(examples: &[String]) -> JsonObject {
    let mut text = json!({ "type": "string", "description": "The message to send" });
    if !examples.is_empty() {
        text["examples"] = examples.into();
    }
    JsonObject::from_iter([
        ("type".to_owned(), json!("object")),
        ("properties".to_owned(), json!({ TEXT: text })),
        ("required".to_owned(), json!([TEXT])),
        ("additionalProperties".to_owned(), json!(false)),
    ])
}

fn as_input(mut schema: JsonObject) -> JsonObject {
    schema.insert("type".to_owned(), json!("object"));
    drop_header_marks(&mut schema);
    with_plain_fields(schema)
}

/// Removes `x-mcp-header`. It asks for headers that are meant for the server which wrote the
/// schema, and not for this one.
fn drop_header_marks(schema: &mut JsonObject) {
    schema.remove("x-mcp-header");
    let fields = schema.get_mut("properties").and_then(Value::as_object_mut);
    let fields = fields.into_iter().flat_map(|fields| fields.values_mut());
    fields.filter_map(Value::as_object_mut).for_each(drop_header_marks);
}

/// Older clients refuse the whole list if one field's schema is `true` or `false`.
fn with_plain_fields(mut schema: JsonObject) -> JsonObject {
    let fields = schema.get_mut("properties").and_then(Value::as_object_mut);
    for field in fields.into_iter().flat_map(|fields| fields.values_mut()) {
        if let Value::Bool(allows) = *field {
            *field = if allows { json!({}) } else { json!({ "not": {} }) };
        }
    }
    schema
}

/// Serialises with no limit on depth. A schema at the limit of nesting exceeds that limit inside a
/// tool, and must still be listed.
fn to_json(tool: &impl Serialize) -> Json {
    serde_json::to_value(tool).expect("the model always serialises").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_that_are_no_names_get_distinct_names_that_do_not_change() {
        assert_eq!(name("orders.get-1"), "orders.get-1");
        assert_eq!(name("GET /a"), "GET__a_f302dfbc");
        let long = "x".repeat(MAX_NAME);
        let ids =
            ["", "a b", "a/b", "é", task_tool::NAME, &format!("{long}1"), &format!("{long}2")];
        let names: std::collections::HashSet<_> = ids.into_iter().map(name).collect();
        assert_eq!(names.len(), ids.len());
        assert!(names.iter().all(|it| name(it) == *it));
    }
}
