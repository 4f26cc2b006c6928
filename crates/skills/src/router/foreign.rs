//! The call in a message for another agent, as rules are to see it.
//!
//! That agent reads the message for itself, so one that could be read in two ways is refused.

use duta_engine::ext::*;
use duta_engine::{Incoming, Plan};
use duta_types::{AgentSkill, Content, ExactJson, Json, JsonError, JsonExt, Part, clip, fold_case};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::call::{ParsedCall, RouteError};
use super::choose::{merge, stated_skills};
use super::scan;
use crate::key_value;

const UNCLEAR: &str = "the call must be all of the message, in one part";

/// A call to another agent. It is a waiting task's memo, so a change here changes the stored format.
#[derive(Serialize, Deserialize)]
pub struct ForeignCall {
    /// The skill that it names, if any.
    pub skill: Option<String>,
    /// Its input.
    pub input: Json,
}

/// Reads the call to one of `skills`, or says why it cannot be read with certainty.
pub fn read_foreign_call(
    incoming: &Incoming<'_>,
    skills: &[AgentSkill],
) -> Result<ForeignCall, String> {
    let parts = &incoming.message().parts;
    let calls = parts.iter().map(|part| call_in(part, skills)).collect::<Result<Vec<_>, _>>()?;
    let call = calls.into_iter().flatten().next();
    if call.is_some() && parts.len() > 1 {
        return Err(UNCLEAR.to_owned());
    }
    let earlier = incoming.memo().and_then(|memo| memo.to::<ForeignCall>().ok());
    let skill = named(incoming, call.as_ref(), skills)?
        .or_else(|| earlier.as_ref()?.skill.clone())
        .or_else(|| skills.first().filter(|_| skills.len() == 1).map(|lone| lone.id.clone()));
    let earlier = earlier.filter(|earlier| earlier.skill == skill && earlier.input.is_object());
    let input = match (call, earlier) {
        // The agent lays these fields over those that it has, and runs them together.
        (Some(call), Some(earlier)) => {
            let earlier = ExactJson::parse(earlier.input.as_str()).map_err(invalid)?;
            merge(earlier, call.input).map_err(unclear)?.to_json().map_err(invalid)?
        }
        (Some(call), None) => call.input.to_json().map_err(invalid)?,
        (None, Some(_)) => return Err("send the rest of the call as data or key=value".to_owned()),
        (None, None) => Plan::input_of(parts),
    };
    Ok(ForeignCall { skill, input })
}

/// The one skill that the call, its media type and the metadata name between them.
fn named(
    incoming: &Incoming<'_>,
    call: Option<&ParsedCall>,
    skills: &[AgentSkill],
) -> Result<Option<String>, String> {
    let stated = stated_skills(incoming).map(|name| name.to().unwrap_or_else(|_| name.to_string()));
    let typed = incoming.message().parts.iter().filter_map(|part| {
        let essence = duta_types::essence(&part.media_type).to_ascii_lowercase();
        // A common type, such as `application/json`, picks no skill.
        let mut takers = skills.iter().filter(|skill| skill.input_modes.contains(&essence));
        let first = takers.next().filter(|_| essence.contains("/vnd."))?;
        takers.next().is_none().then(|| first.id.clone())
    });
    let mut names = stated.chain(typed).chain(call.and_then(|call| call.skill.clone()));
    match names.next() {
        Some(first) if names.any(|other| other != first) => Err("it names two skills".to_owned()),
        Some(name) if !skills.iter().any(|skill| skill.id == name) => {
            Err(format!("there is no skill `{}`", clip(&name, 60)))
        }
        name => Ok(name),
    }
}

fn call_in(part: &Part, skills: &[AgentSkill]) -> Result<Option<ParsedCall>, String> {
    let text = match &part.content {
        Content::Data(data) => return in_json(data).map(Some),
        Content::Text(text) => scan::unfenced(text),
        _ => return Ok(None),
    };
    if text.starts_with('{')
        && let Ok(json) = Json::parse(text)
    {
        return in_json(&json).map(Some);
    }
    let call = if key_value::starts(text) {
        let (input, rest) = key_value::read(text)?;
        Some(ParsedCall { is_whole_part: rest.is_empty(), ..ParsedCall::unnamed(input) })
    } else {
        let is_skill = |word: &str| skills.iter().any(|skill| skill.id == word);
        scan::calls(text, is_skill).map_err(unclear)?.into_iter().next()
    };
    match call {
        Some(call) if !call.is_whole_part => Err(UNCLEAR.to_owned()),
        call => call.map(with_literals).transpose(),
    }
}

fn in_json(json: &Json) -> Result<ParsedCall, String> {
    if json.repeats_a_key() {
        return Err("it has a key twice in one object".to_owned());
    }
    let call = ParsedCall::from_json(ExactJson::parse(json.as_str()).map_err(invalid)?);
    // A less strict agent would still find the call in it.
    let keys = || call.input.value.as_object().into_iter().flat_map(|fields| fields.keys());
    let spelling = |name: &str| keys().find(|key| *key != name && fold_case(key).eq(name.chars()));
    let has = |name: &str| spelling(name).is_some() || call.input.value.get(name).is_some();
    let is_misspelt = spelling("skill").is_some() || (has("skill") && spelling("input").is_some());
    if call.skill.is_none() && is_misspelt {
        return Err("`skill` and `input` must be in lower case".to_owned());
    }
    match call.misplaced_fields().filter(|_| call.input.value.get("input").is_some()) {
        Some(error) => Err(unclear(error)),
        None => Ok(call),
    }
}

/// With no schema to say otherwise, a value that spells a number or a boolean is one.
fn with_literals(mut call: ParsedCall) -> Result<ParsedCall, String> {
    let mut fields = call.input.value.take();
    for value in fields.as_object_mut().into_iter().flat_map(|fields| fields.values_mut()) {
        let literal = value.as_str().and_then(|text| ExactJson::parse(text).ok());
        if let Some(literal) = literal
            && matches!(literal.value, Value::Number(_) | Value::Bool(_))
        {
            *value = call.input.import_tree(literal).map_err(invalid)?;
        }
    }
    call.input.value = fields;
    Ok(call)
}

fn unclear(error: RouteError) -> String {
    match error {
        RouteError::Unreadable(_, why) => why,
        _ => UNCLEAR.to_owned(),
    }
}

fn invalid(error: JsonError) -> String {
    unclear(error.into())
}
