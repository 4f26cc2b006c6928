//! `duta_read` and `duta_write`, which call any skill of an agent whose list of tools is compact.
//! There are two, so that a host can let its model read without asking the user.

use duta_types::listing::{DESCRIBE, SEARCH};
use duta_types::{Error, ErrorKind, Json};
use serde::Deserialize;
use serde_json::json;

use super::catalog::Catalog;
use super::tool::{PublishedTool, TEXT};
use crate::listing;

pub(super) const READ: &str = "duta_read";
pub(super) const WRITE: &str = "duta_write";
/// With the rest of a description, this stays within what every host takes.
const GROUPS_BYTES: usize = 700;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SkillTool {
    Read,
    Write,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    skill: String,
    input: Option<Json>,
}

impl SkillTool {
    pub(super) const ALL: [Self; 2] = [Self::Read, Self::Write];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Read => READ,
            Self::Write => WRITE,
        }
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tool| tool.name() == name)
    }

    /// Its entry in the list of a caller who may use `tools`, unless none of those is for it.
    pub(super) fn description(self, tools: &[&PublishedTool]) -> Option<Json> {
        let is_read = self == Self::Read;
        let skills = tools.iter().filter(|tool| tool.policy().is_read_only() == is_read);
        let mut skills = skills.map(|tool| &tool.profile.card).peekable();
        skills.peek()?;
        let (title, kind) = match self {
            Self::Read => ("Call a read-only skill", "only reads"),
            Self::Write => ("Call a skill with effects", "creates, changes or deletes something"),
        };
        let description = format!(
            "Calls a skill that {kind}. First find the skill and its fields with `{SEARCH}`. \
             It can call {}",
            listing::overview(skills, GROUPS_BYTES)
        );
        let input = "The skill's fields, if it has any. Add \"duta_fields\": [\"a\", \"b.c\"] to get only \
                     those fields of the result, and \"duta_pages\": N for N pages of a list";
        let properties = json!({
            "skill": { "type": "string", "description": format!("The skill's id, from `{SEARCH}`") },
            "input": { "type": "object", "description": input },
        });
        let tool = json!({
            "name": self.name(),
            "title": title,
            "description": description,
            "inputSchema": { "type": "object", "properties": properties, "required": ["skill"] },
            "annotations": { "readOnlyHint": is_read },
        });
        Some(tool.into())
    }

    /// The tool that `arguments` name, and the arguments for that tool.
    pub(super) fn open<'a>(
        self,
        catalog: &'a Catalog,
        arguments: &Json,
    ) -> Result<(&'a PublishedTool, Json), Error> {
        let wrong =
            |why: String| Error::new(ErrorKind::InvalidParams, format!("Nothing was run: {why}"));
        let misshapen = |why: &str| {
            let example = r#"{"skill": "ID", "input": {"FIELD": "VALUE"}}"#;
            wrong(format!("{why:.200}. Call `{}` like this: {example}", self.name()))
        };
        let Arguments { skill, input } =
            arguments.to().map_err(|error| misshapen(&error.to_string()))?;
        let Some(tool) = catalog.tool(&skill) else {
            // That skill fails with the reason, such as a wrong case, and with the nearest skills.
            let unknown = || wrong(format!("no skill has the id `{skill:.100}`. Use `{SEARCH}`."));
            let describe = catalog.tool(DESCRIBE).ok_or_else(unknown)?;
            return Ok((describe, json!({ "skill": skill }).into()));
        };
        let input = match input.as_ref().and_then(|input| input.to::<String>().ok()) {
            Some(text) if tool.mapping().is_none() => {
                let is_arguments = |it: &Json| it.as_str().starts_with(&format!("{{\"{TEXT}\":"));
                Some(
                    Json::parse(&text)
                        .ok()
                        .filter(is_arguments)
                        .unwrap_or_else(|| json!({ TEXT: text }).into()),
                )
            }
            Some(text) if text.is_empty() => None,
            // Some hosts send an object as JSON text.
            Some(text) => Json::parse(&text).ok().or(input),
            None => input,
        };
        let input = Some(input.unwrap_or_else(|| json!({}).into())).filter(Json::is_object);
        Ok((tool, input.ok_or_else(|| misshapen("`input` must be an object"))?))
    }

    /// Refuses to read with a skill that has effects.
    pub(super) fn check(self, tool: &PublishedTool) -> Result<(), Error> {
        if self == Self::Write || tool.policy().is_read_only() {
            return Ok(());
        }
        let id = &tool.profile.card.id;
        let why = format!("Nothing was run: `{id}` has effects, so call it with `{WRITE}`.");
        Err(Error::new(ErrorKind::InvalidParams, why))
    }
}

/// The input in `arguments`, if those are a whole call of `tool`'s skill, as a result suggests one.
pub(super) fn unwrapped(tool: &PublishedTool, arguments: &Json) -> Option<Json> {
    let call = Some(arguments).filter(|it| it.as_str().starts_with(r#"{"skill":"#))?;
    let Arguments { skill, input } = call.to().ok()?;
    input.filter(|input| input.is_object() && tool.skill() == Some(&skill))
}

/// `hint`, with each example of the skill's input wrapped as the arguments of these tools.
pub(super) fn with_wrapped_examples(hint: &str, tool: &PublishedTool) -> String {
    let skill = json!(tool.profile.card.id);
    let wrap = |line: &str| match Json::parse(line).is_ok_and(|json| json.is_object()) {
        true => format!(r#"{{"skill":{skill},"input":{line}}}"#),
        false => line.to_owned(),
    };
    Vec::from_iter(hint.lines().map(wrap)).join("\n")
}
