//! Chooses the skill and the input that a message asks for, or says why the message is unclear.

use std::collections::HashSet;

use duta_engine::Incoming;
use duta_types::mcp::TOOL_CALL;
use duta_types::{ExactJson, Json, Message, Part, SKILL_ID};
use serde_json::{Value, json};

use super::Skills;
use super::call::RouteError;
use super::pending::PendingCall;
use crate::definition::SkillHandler;
use crate::schema::Schema;
use crate::{built_in, files};

pub(super) struct ChosenCall {
    pub(super) skill: usize,
    pub(super) input: CallInput,
    /// The message's files, which are not yet a part of the input.
    pub(super) files: Vec<Part>,
    /// Whether the sender can be expected to continue a task, and so be asked for what is missing.
    pub(super) can_follow_up: bool,
}

pub(super) enum CallInput {
    Fields(ExactJson),
    Parts(Vec<Part>),
}

impl CallInput {
    pub(super) fn without(mut self, names: &[String]) -> Self {
        if let Self::Fields(ExactJson { value: Value::Object(fields), .. }) = &mut self {
            let names: HashSet<_> = names.iter().collect();
            fields.retain(|name, _| !names.contains(name));
        }
        self
    }
}

impl Skills {
    pub(super) fn choose(
        &self,
        incoming: &Incoming<'_>,
        pending: Option<&PendingCall>,
    ) -> Result<ChosenCall, RouteError> {
        let message = incoming.message();
        let earlier = pending.and_then(|pending| {
            let skill = self.index(&pending.skill).ok()?;
            Some((skill, pending.input(&self.directory.skills[skill])?, pending.sign_in))
        });
        let stated = stated_skill(incoming).map(|name| self.index(&name)).transpose()?;
        let addressed = stated.or((self.directory.own().len() == 1).then_some(built_in::COUNT));
        let implied = stated.or(earlier.as_ref().map(|(skill, ..)| *skill)).or(addressed);
        let parts = users_parts(message);

        let found = self.find(&parts, implied)?;
        if found.as_ref().zip(stated).is_some_and(|(found, stated)| found.skill != stated) {
            return Err(RouteError::TwoCalls);
        }
        let can_follow_up = pending.is_some() || found.as_ref().is_some_and(|found| found.is_data);
        let skill =
            found.as_ref().map(|found| found.skill).or(implied).ok_or(RouteError::NoCall)?;
        let plain = || self.plain(skill, &parts, message).filter(|_| addressed.is_some());
        let input = match (found, earlier.filter(|(earlier, ..)| *earlier == skill)) {
            (Some(found), Some((_, CallInput::Fields(fields), false))) => {
                CallInput::Fields(merge(fields, found.input)?)
            }
            // What an anonymous caller sent is never merged with the input of whoever signs in.
            (Some(found), _) => self.input(skill, found.input, message)?,
            (None, Some((_, waiting, true))) if is_blank(&parts) => waiting,
            (None, Some((_, waiting, true))) => match plain() {
                Some(own) => own,
                None if stated.is_none() && is_prose(&parts) => waiting,
                None => return Err(RouteError::NoInput(skill)),
            },
            (None, _) => plain().ok_or(RouteError::NoInput(skill))?,
        };
        let files = parts.into_iter().filter(|part| files::is_file(part)).cloned();
        let is_message = matches!(self.directory.skills[skill].handler, SkillHandler::Message(_));
        Ok(ChosenCall {
            skill,
            input,
            files: files.filter(|_| !is_message).collect(),
            can_follow_up,
        })
    }

    /// The input of a call, as its skill takes it.
    fn input(
        &self,
        skill: usize,
        input: ExactJson,
        message: &Message,
    ) -> Result<CallInput, RouteError> {
        match (&self.directory.skills[skill].handler, &input.value) {
            (SkillHandler::Fields(..), Value::Object(_)) => Ok(CallInput::Fields(input)),
            (SkillHandler::Fields(schema, _), Value::String(text)) => {
                one_string(schema, text).ok_or(RouteError::NoInput(skill))
            }
            (SkillHandler::Fields(..), _) => Err(RouteError::NoInput(skill)),
            (SkillHandler::Content(_), Value::String(text)) => {
                Ok(CallInput::Parts(vec![Part::text(text)]))
            }
            (SkillHandler::Content(_), _) => {
                Ok(CallInput::Parts(vec![Part::data(input.to_json()?)]))
            }
            // The call around a tool's text is not its caller's own.
            (SkillHandler::Message(_), Value::String(text))
                if message.metadata.contains_key(TOOL_CALL) =>
            {
                Ok(CallInput::Parts(vec![Part::text(text)]))
            }
            (SkillHandler::Message(_), _) => Ok(CallInput::Parts(message.parts.clone())),
        }
    }

    /// The input in a message that holds no call.
    fn plain(&self, skill: usize, parts: &[&Part], message: &Message) -> Option<CallInput> {
        match &self.directory.skills[skill].handler {
            SkillHandler::Fields(schema, _) => {
                let texts: Vec<_> = parts.iter().filter_map(|part| part.as_text()).collect();
                match texts.is_empty() {
                    // Only files, which may be all that it takes.
                    true => Some(CallInput::Fields(json!({}).into())),
                    false => one_string(schema, &texts.join("\n")),
                }
            }
            SkillHandler::Content(_) => {
                Some(CallInput::Parts(parts.iter().copied().cloned().collect()))
            }
            SkillHandler::Message(_) => Some(CallInput::Parts(message.parts.clone())),
        }
    }

    pub(super) fn index(&self, id: &str) -> Result<usize, RouteError> {
        self.directory.by_id.get(id).copied().ok_or_else(|| RouteError::UnknownSkill(id.to_owned()))
    }
}

/// Where a framework marks the user's own parts, the others are its transcript.
pub(super) fn users_parts(message: &Message) -> Vec<&Part> {
    let is_users = |part: &Part| {
        part.metadata.get("is_user_input").is_some_and(|mark| mark.as_str() == "true")
    };
    let marked = message.parts.iter().any(is_users);
    message.parts.iter().filter(|part| !marked || is_users(part)).collect()
}

fn one_string(schema: &Schema, text: &str) -> Option<CallInput> {
    Some(CallInput::Fields(json!({ schema.lone_string()?: text }).into()))
}

fn is_blank(parts: &[&Part]) -> bool {
    parts.iter().all(|part| part.as_text().is_some_and(|text| text.trim().is_empty()))
}

/// Whether `parts` are only words, with nothing that could be a try at a call.
fn is_prose(parts: &[&Part]) -> bool {
    parts.iter().all(|part| part.as_text().is_some_and(|text| !text.contains(['=', '{'])))
}

/// Lays a follow-up's fields over the earlier ones, object by object.
pub(super) fn merge(mut earlier: ExactJson, later: ExactJson) -> Result<ExactJson, RouteError> {
    fn lay(under: &mut Value, over: Value) {
        match (under, over) {
            (Value::Object(under), Value::Object(over)) => {
                over.into_iter()
                    .for_each(|(name, value)| lay(under.entry(name).or_insert(Value::Null), value));
            }
            (under, over) => *under = over,
        }
    }
    if !later.value.is_object() {
        return Err(RouteError::Unreadable(None, "its input must be an object".to_owned()));
    }
    let later = earlier.import_tree(later)?;
    lay(&mut earlier.value, later);
    Ok(earlier)
}

/// The id of the skill that the metadata names.
pub(super) fn stated_skill(incoming: &Incoming<'_>) -> Option<String> {
    stated_skills(incoming).find_map(|name| name.to().ok())
}

/// What the metadata of a message, and then of its request, gives as a skill's id.
pub(super) fn stated_skills<'a>(incoming: &'a Incoming<'_>) -> impl Iterator<Item = &'a Json> {
    let places = [&incoming.message().metadata, incoming.request_metadata()];
    places.into_iter().flat_map(|it| [it.get(SKILL_ID), it.get("skillId")]).flatten()
}
