//! The hints that a caller gets when the router will not guess. One failed call should teach the
//! caller enough to get the next one right.

use std::sync::Arc;

use duta_engine::ext::*;
use duta_engine::{Incoming, Listing, Profile};
use duta_types::{AgentExtension, Part, clip};
use serde_json::{Value, json};

use super::call::RouteError;
use super::choose::users_parts;
use super::{FIELDS, PAGES, scan};
use crate::definition::SkillDefinition;
use crate::directory::{Directory, brief_fields, example, refusal, usage};
use crate::schema::InputErrors;
use crate::structured_input::{STRUCTURED_INPUT, errors_part, schema_part};
use crate::wording::list;
use duta_types::listing::{DESCRIBE, SEARCH};

/// How many skills the description names.
const LISTED: usize = 20;

/// Adds to the card how to call. A calling model often sees its description and nothing else.
pub(super) fn advertise(profile: &mut Profile, directory: &Directory, has_upstream: bool) {
    let skills = directory.own();
    if skills.iter().any(|skill| skill.schema().is_some()) {
        let mut extension = AgentExtension::new(STRUCTURED_INPUT);
        extension.params.insert("jsonschema_draft".to_owned(), json!("2020-12").into());
        profile.extensions.push(extension);
    }
    // An example may be sent back as it is, so one that is harmless and open to all comes first.
    let risk = |it: &&SkillDefinition| (!it.policy().is_read_only(), !it.policy().is_public());
    let Some(shown) = skills.iter().min_by_key(risk) else { return };
    let is_compact = match profile.listing {
        Listing::Auto => skills.len() > duta_types::listing::MAX_FULL,
        listing => listing == Listing::Compact,
    };
    let search = directory.get(SEARCH).filter(|_| directory.is_built_in(SEARCH)).map(example);
    let usage = match (skills, search) {
        (_, Some(search)) if is_compact => format!(
            "To find the skill for a job, first send text like this: {search}\nThe reply gives the \
             nearest skills, with their fields and a call to send in the same form. `{DESCRIBE}` \
             gives the whole of one `skill`. Results can be large, so add to an input \
             \"{FIELDS}\": [\"a\", \"b.c\"] to get only those fields. \"{PAGES}\": N gathers N pages of a list."
        ),
        ([lone], _) if lone.schema().is_none() && !has_upstream => {
            "Send it any text or data.".to_owned()
        }
        _ => {
            let ids = list(skills.iter().map(SkillDefinition::id), LISTED);
            let search = search.filter(|_| skills.len() > LISTED);
            let search =
                search.map(|call| format!(" To find one, send {call}.")).unwrap_or_default();
            format!("Skills: {ids}.{search} To call one, send text like this: {}", example(shown))
        }
    };
    profile.set_purpose(profile.description.clone());
    profile.description =
        format!("{}\n\n{usage}", profile.description.trim()).trim_start().to_owned();
}

/// The reply to a message that holds no call that can be run.
pub(super) fn for_route_error(
    directory: &Arc<Directory>,
    error: &RouteError,
    incoming: &Incoming<'_>,
) -> String {
    if directory.own().is_empty() {
        return "This agent has no skills at present. Nothing was run. Try again later.".to_owned();
    }
    let (skills, caller) = (&directory.skills, incoming.caller());
    let texts = users_parts(incoming.message()).into_iter().filter_map(Part::as_text);
    let text = Vec::from_iter(texts).join("\n");
    let tried = match error {
        RouteError::UnknownSkill(name) | RouteError::Unreadable(Some(name), _) => Some(&**name),
        RouteError::NoCall | RouteError::NoInput(_) => scan::leading_name(&text),
        _ => None,
    };
    let unknown = tried.filter(|name| directory.get(name).is_none());
    if let Some(explanation) = unknown.and_then(|name| directory.explain(name, caller)) {
        return explanation;
    }
    let (problem, skill) = match error {
        RouteError::NoCall => (
            "The message names no skill, and this agent has no model to guess with.".to_owned(),
            None,
        ),
        RouteError::NoInput(skill) => {
            let problem = "The message is not a call, and this agent has no model to guess with.";
            (problem.to_owned(), Some(&skills[*skill]))
        }
        RouteError::UnknownSkill(name) => {
            (format!("There is no skill `{}`.", clip(name, 60)), None)
        }
        RouteError::Unreadable(name, why) => (
            format!("The call cannot be read: {why}."),
            name.as_ref().and_then(|it| directory.get(it)),
        ),
        RouteError::TwoCalls => {
            ("The message holds more than one call. Send one at a time.".to_owned(), None)
        }
        RouteError::StrayData(skill) => {
            let problem = "The message has data beside its call. Put all of the input in the call.";
            (problem.to_owned(), Some(&skills[*skill]))
        }
        RouteError::Embedded(skill) => {
            let (skill, id) = (&skills[*skill], skills[*skill].id());
            let rule = "so its call must be sent with no other text around it";
            (format!("`{id}` has effects, {rule}."), Some(skill))
        }
    };
    let advice = match (skill, error) {
        (Some(skill), _) => match refusal(skill, caller) {
            Some(why) => format!(" You may not use `{}`: {why}.", skill.id()),
            None => format!("\n\n{}", usage(skill)),
        },
        (None, RouteError::UnknownSkill(name)) => format!(" {}", directory.suggest(name, caller)),
        (None, _) => {
            // A caller may well write `duta_search open issues`, whose first word is no part of the query.
            let query = [SEARCH, DESCRIBE].into_iter().fold(text.trim(), str::trim_start_matches);
            format!(" {}", directory.suggest(query, caller))
        }
    };
    format!("{problem} Nothing was run.{advice}")
}

/// The reply to a call in text whose input is invalid.
pub(super) fn for_invalid_text(skill: &SkillDefinition, errors: &InputErrors) -> String {
    format!("`{}` was not run: {errors}.\n\n{}", skill.id(), usage(skill))
}

/// The reply to an MCP tool call whose input is invalid. A tool takes the input with no envelope.
pub(super) fn for_invalid_arguments(skill: &SkillDefinition, errors: &InputErrors) -> String {
    let call: Value = serde_json::from_str(example(skill)).unwrap_or_default();
    format!(
        "`{}` was not run: {errors}.\n\n{}Call it with arguments like these:\n{}",
        skill.id(),
        brief_fields(skill),
        call["input"],
    )
}

/// The question for a caller whose input is invalid, with the schema.
pub(super) fn ask_for_fields(skill: &SkillDefinition, errors: &InputErrors) -> Vec<Part> {
    let text = format!(
        "`{}` cannot run yet: {errors}. Continue this task with just those fields, as data or as \
         key=value text.\n\n{}",
        skill.id(),
        usage(skill)
    );
    let schema = skill.schema().map(schema_part);
    [Part::text(text)].into_iter().chain(schema).chain([errors_part(errors)]).collect()
}
