//! A call as it is written in JSON, and the reasons that a message is not one.

use duta_types::{ExactJson, JsonError};
use serde_json::{Value, json};

/// A call that was found in one part of a message.
#[derive(Debug)]
pub(super) struct ParsedCall {
    /// The skill that it names, which may not exist.
    pub(super) skill: Option<String>,
    pub(super) input: ExactJson,
    /// Whether it is all of its part, a code fence aside.
    pub(super) is_whole_part: bool,
}

/// Why nothing is run for a message.
#[derive(Debug)]
pub(super) enum RouteError {
    NoCall,
    /// The skill is known, but not its input.
    NoInput(usize),
    UnknownSkill(String),
    /// Something was meant as a call, of this skill if that much could be read.
    Unreadable(Option<String>, String),
    TwoCalls,
    /// A call to a skill with effects has other text around it.
    Embedded(usize),
    /// A call to this skill has a data part beside it, which it would leave unread.
    StrayData(usize),
}

impl ParsedCall {
    pub(super) fn unnamed(input: ExactJson) -> Self {
        Self { skill: None, input, is_whole_part: true }
    }

    /// Reads `{"skill": ..., "input": ...}`. Any other JSON is an input with no name.
    pub(super) fn from_json(mut json: ExactJson) -> Self {
        let Value::Object(fields) = &mut json.value else { return Self::unnamed(json) };
        let is_envelope = fields.keys().all(|key| key == "skill" || key == "input");
        let Some(skill) = fields.get("skill").and_then(Value::as_str).filter(|_| is_envelope)
        else {
            return Self::unnamed(json);
        };
        let skill = Some(skill.to_owned());
        json.value = fields.remove("input").filter(|input| !input.is_null()).unwrap_or(json!({}));
        Self { skill, input: json, is_whole_part: true }
    }

    /// The error for an unnamed input that has a `skill`, and so was likely meant as a call.
    pub(super) fn misplaced_fields(&self) -> Option<RouteError> {
        let skill = self.input.value.get("skill").filter(|_| self.skill.is_none())?.as_str()?;
        Some(RouteError::Unreadable(
            Some(skill.to_owned()),
            "its fields must go inside \"input\"".to_owned(),
        ))
    }
}

impl From<JsonError> for RouteError {
    fn from(error: JsonError) -> Self {
        match error {
            JsonError::TooMany => Self::Unreadable(None, format!("its {error}")),
            _ => Self::Unreadable(None, format!("its JSON is not valid ({error})")),
        }
    }
}
