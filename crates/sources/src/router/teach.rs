//! What a caller is told in place of a guess. One wrong try should be enough to get the next right.

use duta_engine::ext::*;
use duta_engine::{Incoming, Profile};
use duta_types::{AgentExtension, Part, clip};
use serde_json::{Value, json};

use super::call::Doubt;
use crate::Skill;
use crate::schema::{Faults, Schema};
use crate::wording::{list, summary};

const STRUCTURED_INPUT: &str =
    "https://github.com/a2aproject/experimental-ext-structured-input/tree/main/v1";
const SUGGESTED: usize = 3;
const LISTED: usize = 20;

/// Adds to the card how to call. A calling model often sees its description and nothing else.
pub(super) fn advertise(profile: &mut Profile, skills: &[Skill]) {
    if skills.iter().any(|skill| skill.schema().is_some()) {
        let mut extension = AgentExtension::new(STRUCTURED_INPUT);
        extension.params.insert("jsonschema_draft".to_owned(), json!("2020-12").into());
        profile.extensions.push(extension);
    }
    let Some(shown) = skills.iter().min_by_key(|skill| caution(skill, true)) else { return };
    let usage = match skills {
        [lone] if lone.schema().is_none() => "Send it any text or data.".to_owned(),
        _ => {
            format!("Skills: {}. To call one, send text like this: {}", ids(skills), example(shown))
        }
    };
    profile.set_purpose(profile.description.clone());
    profile.description =
        format!("{}\n\n{usage}", profile.description.trim()).trim_start().to_owned();
}

/// The reply to a message that holds no call that can be run.
pub(super) fn doubt(skills: &[Skill], doubt: &Doubt, incoming: &Incoming<'_>) -> String {
    if skills.is_empty() {
        return "This agent has no skills at present. Nothing was run. Try again later.".to_owned();
    }
    let by_id = |id: &Option<String>| skills.iter().find(|skill| Some(skill.id()) == id.as_deref());
    let (problem, skill) = match doubt {
        Doubt::NoCall => (
            "The message names no skill, and this agent has no model to guess with.".to_owned(),
            None,
        ),
        Doubt::NoInput(skill) => {
            let problem = "The message is not a call, and this agent has no model to guess with.";
            (problem.to_owned(), Some(&skills[*skill]))
        }
        Doubt::UnknownSkill(name) => (format!("There is no skill `{}`.", clip(name, 60)), None),
        Doubt::Unreadable(name, why) => (format!("The call cannot be read: {why}."), by_id(name)),
        Doubt::TwoCalls => {
            ("The message holds more than one call. Send one at a time.".to_owned(), None)
        }
        Doubt::Stray(skill) => {
            let problem = "The message has data beside its call. Put all of the input in the call.";
            (problem.to_owned(), Some(&skills[*skill]))
        }
        Doubt::Embedded(skill) => {
            let skill = &skills[*skill];
            (
                format!(
                    "`{}` has effects, so its call must be sent with no other text around it.",
                    skill.id()
                ),
                Some(skill),
            )
        }
    };
    if let Some(skill) = skill {
        return format!("{problem} Nothing was run.\n\n{}", usage(skill));
    }
    let clue = match doubt {
        Doubt::UnknownSkill(name) => clip(name, 100),
        _ => clip(&incoming.message().text(), 1000),
    };
    let nearest = nearest(skills, &clue, incoming.caller().is_anonymous());
    let usages: Vec<_> = nearest.into_iter().map(usage).collect();
    let all = if skills.len() > SUGGESTED {
        format!("\n\nAll skills: {}.", ids(skills))
    } else {
        String::new()
    };
    format!("{problem} Nothing was run. The nearest skills:\n\n{}{all}", usages.join("\n\n"))
}

/// The reply to text whose input will not do.
pub(super) fn faults(skill: &Skill, faults: &Faults) -> String {
    format!("`{}` was not run: {faults}.\n\n{}", skill.id(), usage(skill))
}

/// The same for a call to a tool, which takes the input alone.
pub(super) fn arguments(skill: &Skill, faults: &Faults) -> String {
    let call: Value = serde_json::from_str(example(skill)).unwrap_or_default();
    format!(
        "`{}` was not run: {faults}.\n\n{}Call it with arguments like these:\n{}",
        skill.id(),
        fields(skill),
        call["input"],
    )
}

/// The question for a caller whose input will not do, with the schema.
pub(super) fn question(skill: &Skill, faults: &Faults) -> Vec<Part> {
    let text = format!(
        "`{}` cannot run yet: {faults}. Continue this task with just those fields, as data or as \
         key=value text.\n\n{}",
        skill.id(),
        usage(skill)
    );
    let schema = skill.schema().map(schema_part);
    [Part::text(text)].into_iter().chain(schema).chain([errors_part(faults)]).collect()
}

/// What each question of a task that waits for input must carry.
pub(crate) fn schema_part(schema: &Schema) -> Part {
    let part = Part::data(schema.json().clone()).with_media_type("application/schema+json");
    part.with_metadata(STRUCTURED_INPUT, json!({ "type": "input_schema" }))
}

pub(super) fn errors_part(faults: &Faults) -> Part {
    let errors = Part::data(json!({ "valid": false, "errors": faults.units }));
    errors.with_metadata(STRUCTURED_INPUT, json!({ "type": "validation_error" }))
}

fn fields(skill: &Skill) -> String {
    let fields = skill.schema().map(|schema| schema.describe()).filter(|fields| !fields.is_empty());
    fields.map(|fields| format!("Fields: {fields}.\n")).unwrap_or_default()
}

fn usage(skill: &Skill) -> String {
    format!(
        "`{}`: {}\n{}Send a message like this one:\n{}",
        skill.id(),
        summary(&skill.profile.card.description, 200),
        fields(skill),
        example(skill),
    )
}

fn example(skill: &Skill) -> &str {
    skill.profile.card.examples.first().map_or("", String::as_str)
}

fn ids(skills: &[Skill]) -> String {
    list(skills.iter().map(Skill::id), LISTED)
}

/// The skills whose ids are nearest to a word of `clue`, or whose descriptions share most with it.
fn nearest<'a>(skills: &'a [Skill], clue: &str, anonymous: bool) -> Vec<&'a Skill> {
    let clue = clue.to_lowercase();
    let words =
        clue.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.len() > 2);
    let words: Vec<_> = words.take(24).collect();
    let score = |skill: &Skill| {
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
    ranked.sort_by_cached_key(|skill| (std::cmp::Reverse(score(skill)), caution(skill, anonymous)));
    ranked.truncate(SUGGESTED);
    ranked
}

/// An example may be sent back as it is, so one that is harmless and open to the caller comes first.
fn caution(skill: &Skill, anonymous: bool) -> (bool, bool) {
    (!skill.policy().is_read_only(), anonymous && !skill.policy().is_public())
}
