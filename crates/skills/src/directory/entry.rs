//! One skill as a caller reads it: on a line, with enough to call it, or whole.

use duta_engine::ext::*;
use duta_types::clip;
use serde_json::Value;

use super::documents::{Outline, title};
use crate::FIELDS;
use crate::definition::SkillDefinition;
use crate::schema::field_list;
use crate::wording::{list, list_within, plain_text};

const TITLE_CHARS: usize = 70;
const ABOUT_CHARS: usize = 200;
/// The room for the fields of a skill in a reply that has other things to say.
const BRIEF_FIELDS_BYTES: usize = 1100;
const BRIEF_RESULT_BYTES: usize = 300;
const WHOLE_FIELDS_BYTES: usize = 16 << 10;
const WHOLE_RESULT_BYTES: usize = 3 << 10;

/// The skill on one line. With its required fields, that is often enough to call it.
pub(super) fn line(skill: &SkillDefinition, with_required: bool) -> String {
    let required = with_required.then(|| Outline::of(skill).required).filter(|it| !it.is_empty());
    let required = required.map(|names| format!("({})", list(names.iter(), 6))).unwrap_or_default();
    let title = clip(title(skill).trim_end_matches('.'), TITLE_CHARS);
    let colon = if title.is_empty() { "" } else { ": " };
    format!("{}{required}{colon}{title}{}", skill.id(), marks(skill))
}

/// What the skill does, its fields, and a call to send.
pub(crate) fn usage(skill: &SkillDefinition) -> String {
    format!("{}{}{}", heading(skill, ABOUT_CHARS), brief_fields(skill), how_to_call(skill))
}

/// Like [`usage`], with the outer fields of the result if the skill is a read.
pub(super) fn usage_with_result(skill: &SkillDefinition) -> String {
    let mut paths =
        if skill.policy().is_read_only() { skill.outer_result_paths() } else { Vec::new() };
    // What names a row is most often wanted, and links least often, so they are the first to be cut.
    paths.sort_by_cached_key(|path| {
        let ends_with = |ending: &&str| path.to_lowercase().ends_with(ending);
        (ends_with(&"url"), !["id", "name", "number", "title", "state"].iter().any(ends_with))
    });
    let (heading, result) = (heading(skill, ABOUT_CHARS), result(&paths, BRIEF_RESULT_BYTES));
    format!("{heading}{}{result}{}", brief_fields(skill), how_to_call(skill))
}

/// All that is known of the skill's input and result.
pub(crate) fn whole(skill: &SkillDefinition) -> String {
    let policy = skill.policy();
    let notes = [
        policy.may_need_approval().then(|| "A call may wait for an operator's approval.\n".into()),
        policy.stated_cost().map(|cost| format!("A call counts {cost} against a budget.\n")),
    ];
    format!(
        "{}{}{}{}{}",
        heading(skill, usize::MAX),
        String::from_iter(notes.into_iter().flatten()),
        fields(skill, |schema| field_list::whole(schema, WHOLE_FIELDS_BYTES)),
        whole_result(&skill.result_paths()),
        how_to_call(skill),
    )
}

/// The fields that matter most, a line each.
pub(crate) fn brief_fields(skill: &SkillDefinition) -> String {
    fields(skill, |schema| field_list::brief(schema, BRIEF_FIELDS_BYTES))
}

/// A call of the skill, as JSON text.
pub(crate) fn example(skill: &SkillDefinition) -> &str {
    skill.profile.card.examples.first().map_or("", String::as_str)
}

fn heading(skill: &SkillDefinition, chars: usize) -> String {
    let (title, description) = (title(skill), plain_text(&skill.profile.card.description));
    let about = match description.starts_with(&title) {
        true => description,
        false => format!("{}. {description}", title.trim_end_matches('.')),
    };
    format!("`{}`: {}{}\n", skill.id(), clip(about.trim(), chars), marks(skill))
}

fn marks(skill: &SkillDefinition) -> &'static str {
    match (skill.policy().is_read_only(), skill.is_deprecated) {
        (true, false) => "",
        (true, true) => " [deprecated]",
        (false, false) => " [write]",
        (false, true) => " [write, deprecated]",
    }
}

/// It reads the profile's schema, since that one is redacted and has Duta's own inputs.
fn fields(skill: &SkillDefinition, write: impl Fn(&Value) -> String) -> String {
    let schema = skill.profile.input_schema.as_ref().and_then(|schema| schema.to().ok());
    let lines = schema.map(|schema| write(&schema)).filter(|lines| !lines.is_empty());
    lines.map(|lines| format!("Fields:\n{lines}")).unwrap_or_default()
}

fn result(paths: &[String], bytes: usize) -> String {
    match paths {
        [] => String::new(),
        _ => format!("Result fields, for `{FIELDS}`: {}\n", list_within(paths.iter(), bytes)),
    }
}

/// The outer fields of a result, and then a line for all the places that have the same inner fields.
fn whole_result(paths: &[String]) -> String {
    let outer = Vec::from_iter(paths.iter().filter(|path| !path.contains('.')).cloned());
    let inner = Vec::from_iter(paths.iter().filter_map(|path| path.rsplit_once('.')));
    let mut shapes = Vec::<(Vec<&str>, Vec<&str>)>::new();
    for fields in inner.chunk_by(|a, b| a.0 == b.0) {
        let (place, names) = (fields[0].0, Vec::from_iter(fields.iter().map(|(_, name)| *name)));
        match shapes.iter_mut().find(|(_, known)| *known == names) {
            Some((places, _)) => places.push(place),
            None => shapes.push((vec![place], names)),
        }
    }
    let mut text = result(&outer, WHOLE_RESULT_BYTES);
    for (shown, (places, names)) in shapes.iter().enumerate() {
        if text.len() > WHOLE_RESULT_BYTES {
            return format!("{text}- And the fields of {} more objects\n", shapes.len() - shown);
        }
        let names = list_within(names.iter(), WHOLE_RESULT_BYTES / 4);
        text += &format!("- In {}: {names}\n", list(places.iter(), 8));
    }
    text
}

fn how_to_call(skill: &SkillDefinition) -> String {
    format!("Send a message like this one:\n{}", example(skill))
}
