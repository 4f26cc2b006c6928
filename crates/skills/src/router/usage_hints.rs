//! The hints that a caller gets when the router will not guess. One failed call should teach the
//! caller enough to get the next one right.

use duta_engine::ext::*;
use duta_engine::{Incoming, Profile};
use duta_types::{AgentExtension, Part, clip};
use serde_json::{Value, json};

use super::call::RouteError;
use crate::definition::SkillDefinition;
use crate::schema::InputErrors;
use crate::structured_input::{STRUCTURED_INPUT, errors_part, schema_part};
use crate::wording::{list, summary};

const SUGGESTED: usize = 3;
const LISTED: usize = 20;

/// Adds to the card how to call. A calling model often sees its description and nothing else.
pub(super) fn advertise(profile: &mut Profile, skills: &[SkillDefinition], has_upstream: bool) {
    if skills.iter().any(|skill| skill.schema().is_some()) {
        let mut extension = AgentExtension::new(STRUCTURED_INPUT);
        extension.params.insert("jsonschema_draft".to_owned(), json!("2020-12").into());
        profile.extensions.push(extension);
    }
    let Some(shown) = skills.iter().min_by_key(|skill| example_rank(skill, true)) else { return };
    let usage = match skills {
        [lone] if lone.schema().is_none() && !has_upstream => {
            "Send it any text or data.".to_owned()
        }
        _ => {
            format!("Skills: {}. To call one, send text like this: {}", ids(skills), example(shown))
        }
    };
    profile.set_purpose(profile.description.clone());
    profile.description =
        format!("{}\n\n{usage}", profile.description.trim()).trim_start().to_owned();
}

/// The reply to a message that holds no call that can be run.
pub(super) fn for_route_error(
    skills: &[SkillDefinition],
    error: &RouteError,
    incoming: &Incoming<'_>,
) -> String {
    if skills.is_empty() {
        return "This agent has no skills at present. Nothing was run. Try again later.".to_owned();
    }
    let by_id = |id: &Option<String>| skills.iter().find(|skill| Some(skill.id()) == id.as_deref());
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
        RouteError::Unreadable(name, why) => {
            (format!("The call cannot be read: {why}."), by_id(name))
        }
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
    if let Some(skill) = skill {
        return format!("{problem} Nothing was run.\n\n{}", usage(skill));
    }
    let query = match error {
        RouteError::UnknownSkill(name) => clip(name, 100),
        _ => clip(&incoming.message().text(), 1000),
    };
    let nearest = nearest(skills, &query, incoming.caller().is_anonymous());
    let usages: Vec<_> = nearest.into_iter().map(usage).collect();
    let all = if skills.len() > SUGGESTED {
        format!("\n\nAll skills: {}.", ids(skills))
    } else {
        String::new()
    };
    format!("{problem} Nothing was run. The nearest skills:\n\n{}{all}", usages.join("\n\n"))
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
        fields(skill),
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

fn fields(skill: &SkillDefinition) -> String {
    let fields = skill.schema().map(|schema| schema.describe()).filter(|fields| !fields.is_empty());
    fields.map(|fields| format!("Fields: {fields}.\n")).unwrap_or_default()
}

fn usage(skill: &SkillDefinition) -> String {
    format!(
        "`{}`: {}\n{}Send a message like this one:\n{}",
        skill.id(),
        summary(&skill.profile.card.description, 200),
        fields(skill),
        example(skill),
    )
}

fn example(skill: &SkillDefinition) -> &str {
    skill.profile.card.examples.first().map_or("", String::as_str)
}

fn ids(skills: &[SkillDefinition]) -> String {
    list(skills.iter().map(SkillDefinition::id), LISTED)
}

/// The skills whose ids are nearest to a word of `query`, or whose descriptions share most with it.
fn nearest<'a>(
    skills: &'a [SkillDefinition],
    query: &str,
    anonymous: bool,
) -> Vec<&'a SkillDefinition> {
    let query = query.to_lowercase();
    let words =
        query.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.len() > 2);
    let words: Vec<_> = words.take(24).collect();
    let score = |skill: &SkillDefinition| {
        let card = &skill.profile.card;
        let (id, about) =
            (card.id.to_lowercase(), format!("{} {}", card.name, card.description).to_lowercase());
        let points = words.iter().map(|word| match word.len() > 3 {
            _ if *word == id => 10,
            _ if word.len().abs_diff(id.len()) <= 2 && strsim::jaro(word, &id) > 0.85 => 6,
            true if id.contains(word) || word.contains(&id) => 3,
            long => usize::from(long && about.contains(word)),
        });
        points.sum::<usize>()
    };
    let mut ranked: Vec<_> = skills.iter().collect();
    ranked.sort_by_cached_key(|skill| {
        (std::cmp::Reverse(score(skill)), example_rank(skill, anonymous))
    });
    ranked.truncate(SUGGESTED);
    ranked
}

/// An example may be sent back as it is, so one that is harmless and open to the caller comes first.
fn example_rank(skill: &SkillDefinition, anonymous: bool) -> (bool, bool) {
    (!skill.policy().is_read_only(), anonymous && !skill.policy().is_public())
}
