//! A tool of a server's list, as a skill.

use std::collections::HashSet;
use std::sync::Arc;

use duta_engine::{Profile, SkillProfile};
use duta_schema::FieldNames;
use duta_skills::publish::plain_policy;
use duta_skills::{InternalAddress, Schema, Skill, SkillCatalog, SkillDefinition, summary};
use duta_types::{Json, clip};
use rmcp::model::Tool as ListedTool;
use serde::Deserialize;
use serde_json::Value;

use super::message::NEEDS_TASK;
use super::server::McpServer;
use super::settings::McpEndpoint;
use super::tool_list::ToolList;

/// A tool's description is written for a model, and often says in its later lines how to use it.
const DESCRIPTION_CHARS: usize = 2000;
const MAX_NAME_BYTES: usize = 128;

pub(super) struct McpTool {
    pub(super) server: Arc<McpServer>,
    /// The skill's id in its source. Callers may know it by another.
    pub(super) id: String,
    /// The server's name for it.
    pub(super) name: String,
    pub(super) is_read_only: bool,
    /// Whether it runs only as a task of 2025-11-25, which the call must ask for.
    pub(super) needs_task: bool,
    pub(super) promises_data: bool,
}

pub(super) fn catalog(server: &Arc<McpServer>, listing: &ToolList, prefix: &str) -> SkillCatalog {
    let mut tools = SkillCatalog::new(profile(listing), Vec::new());
    let mut ids = HashSet::new();
    for listed in &listing.tools {
        let name = listed["name"].as_str().unwrap_or_default();
        let id = format!("{prefix}{}", clip(name, MAX_NAME_BYTES));
        let made = match ids.insert(id.clone()) {
            true => skill(server, id.clone(), listed),
            false => Err("the server lists it twice, and the first is used".to_owned()),
        };
        match made {
            Ok(skill) => tools.skills.push(skill),
            Err(why) => tools.omitted.push((id, why)),
        }
    }
    tools
}

fn profile(ToolList { server, instructions, .. }: &ToolList) -> Profile {
    let about = server.as_ref().and_then(|it| it.description.as_ref()).or(instructions.as_ref());
    let mut profile = Profile::new("", summary(about.map_or("", String::as_str), 400));
    if let Some(server) = server {
        profile.name = summary(server.title.as_ref().unwrap_or(&server.name), 100);
        if !server.version.is_empty() {
            profile.version = summary(&server.version, 100);
        }
    }
    profile
}

fn skill(server: &Arc<McpServer>, id: String, listed: &Value) -> Result<Skill, String> {
    let tool =
        ListedTool::deserialize(listed).map_err(|error| format!("it is not valid: {error}"))?;
    if !(1..=MAX_NAME_BYTES).contains(&tool.name.len()) || tool.name.contains(char::is_control) {
        return Err("its name is empty, too long, or has a control character".to_owned());
    }
    let hints = tool.annotations.unwrap_or_default();
    let is_read_only = hints.read_only_hint == Some(true);
    let policy = plain_policy(is_read_only);
    let name = summary(tool.title.as_deref().or(hints.title.as_deref()).unwrap_or(&id), 200);
    let about = tool.description.as_deref().map(str::trim).filter(|about| !about.is_empty());
    let mut profile =
        SkillProfile::new(&id, clip(about.unwrap_or(&name), DESCRIPTION_CHARS), policy);
    profile.card.name = name;
    let address = match &server.lister.settings.endpoint {
        McpEndpoint::Http { url, .. } => InternalAddress::of(url).map(Arc::new),
        McpEndpoint::Command(_) => None,
    };
    let mut output = tool.output_schema.map(|_| listed["outputSchema"].clone());
    output.iter_mut().filter(|_| address.is_some()).for_each(allow_relative_links);
    let result_fields = output.as_ref().map(FieldNames::of);
    profile.output_schema = output.map(Json::from);
    profile.hints.destructive = hints.destructive_hint;
    profile.hints.idempotent = hints.idempotent_hint;
    profile.hints.open_world = hints.open_world_hint;
    let tool = Arc::new(McpTool {
        server: Arc::clone(server),
        id,
        name: tool.name.into_owned(),
        is_read_only,
        needs_task: listed["_meta"][NEEDS_TASK] == true,
        promises_data: profile.output_schema.is_some(),
    });
    let question_handler = Some(Arc::clone(&tool) as _);
    let handler = move |input, context| Box::pin(Arc::clone(&tool).call(input, context)) as _;
    let schema = duta_schema::for_callers(&listed["inputSchema"]);
    let mut skill = SkillDefinition::with_schema(profile, &schema, Arc::new(handler));
    skill.filter.address = address;
    if let Some(why) = skill.schema().and_then(Schema::compile_error) {
        return Err(format!("its input schema cannot be used: {}", clip(why, 200)));
    }
    Ok(SkillDefinition { question_handler, result_fields, ..skill }.into_skill())
}

/// A link to the server's own address is made relative, and clients may check a result's formats.
fn allow_relative_links(schema: &mut Value) {
    duta_schema::each_mut(schema, &mut |keywords| {
        if let Some(format) = keywords.get_mut("format").filter(|it| *it == "uri" || *it == "url") {
            *format = "uri-reference".into();
        }
    });
}
