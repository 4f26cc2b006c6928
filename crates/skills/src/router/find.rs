//! Finds the one call among the parts of a message.

use duta_types::listing::{DESCRIBE, SEARCH};
use duta_types::{Content, ExactJson, Json, Part, check_values};

use super::call::{ParsedCall, RouteError};
use super::{Skills, scan};
use crate::definition::SkillDefinition;
use crate::key_value;

/// A call whose skill is known.
pub(super) struct FoundCall {
    pub(super) skill: usize,
    pub(super) input: ExactJson,
    pub(super) is_data: bool,
    is_whole_part: bool,
}

impl Skills {
    /// The call in `parts`, if there is any, given the skill that an unnamed input would be for.
    pub(super) fn find(
        &self,
        parts: &[&Part],
        implied: Option<usize>,
    ) -> Result<Option<FoundCall>, RouteError> {
        if implied.is_none_or(|skill| self.directory.skills[skill].schema().is_some()) {
            check_values(&Vec::from_iter(parts.iter().copied().filter_map(written)))?;
        }
        let (mut found, mut unnamed) = (None::<FoundCall>, Vec::new());
        for part in parts {
            let typed = self.typed_skill(part);
            let is_data = part.as_data().is_some();
            for call in self.calls(part, typed.or(implied), parts.len() == 1)? {
                let named = call.skill.as_ref().map(|name| self.index(name)).transpose()?;
                let Some(skill) = named.or(typed) else {
                    unnamed.push((call, is_data));
                    continue;
                };
                if found.is_some() || typed.is_some_and(|typed| typed != skill) {
                    return Err(RouteError::TwoCalls);
                }
                found = Some(FoundCall {
                    skill,
                    input: call.input,
                    is_data,
                    is_whole_part: call.is_whole_part,
                });
            }
        }
        let Some(skill) = found.as_ref().map(|found| found.skill).or(implied) else {
            return unnamed
                .iter()
                .find_map(|(call, _)| call.misplaced_fields())
                .map_or(Ok(None), Err);
        };
        // Text that is JSON may be no more than a transcript's, so beside a named call it is not input.
        unnamed.retain(|(_, is_data)| *is_data || found.is_none());
        let is_bare_name = |found: &FoundCall| {
            found.input.value.as_object().is_some_and(|fields| fields.is_empty())
        };
        let found = match (found, unnamed.pop(), unnamed.is_empty()) {
            (found, None, _) => found,
            (None, Some((call, is_data)), true) => {
                Some(FoundCall { skill, input: call.input, is_data, is_whole_part: true })
            }
            (Some(name), Some((call, is_data)), true) if is_bare_name(&name) => {
                Some(FoundCall { input: call.input, is_data, ..name })
            }
            (Some(_), ..) => return Err(RouteError::StrayData(skill)),
            (None, ..) => return Err(RouteError::TwoCalls),
        };
        match found {
            Some(found)
                if !found.is_whole_part
                    && !self.directory.skills[skill].policy().is_read_only() =>
            {
                Err(RouteError::Embedded(skill))
            }
            found => Ok(found),
        }
    }

    /// The skill that the media type of `part` names.
    pub(super) fn typed_skill(&self, part: &Part) -> Option<usize> {
        self.by_media_type.get(&duta_types::essence(&part.media_type).to_ascii_lowercase()).copied()
    }

    fn calls(
        &self,
        part: &Part,
        implied: Option<usize>,
        is_alone: bool,
    ) -> Result<Vec<ParsedCall>, RouteError> {
        let skill = implied.map(|skill| &self.directory.skills[skill]);
        let schema = match skill.map(SkillDefinition::schema) {
            // Whatever it is sent is its input, unless all of that is a call in JSON.
            Some(None) => {
                return Ok(self.envelope(part).filter(|_| is_alone).into_iter().collect());
            }
            schema => schema.flatten(),
        };
        let has_skill_field = schema.is_some_and(|schema| schema.field("skill").is_some());
        let calls = match &part.content {
            Content::Data(data) => match ExactJson::parse(data.as_str())? {
                json if has_skill_field && json.value.get("input").is_none() => {
                    vec![ParsedCall::unnamed(json)]
                }
                json => vec![ParsedCall::from_json(json)],
            },
            Content::Text(text) => self.calls_in_text(text, skill)?,
            _ => Vec::new(),
        };
        let is_of_a_skill = |error: &RouteError| matches!(error, RouteError::Unreadable(Some(name), _) if self.index(name).is_ok());
        let misplaced_fields =
            calls.iter().find_map(ParsedCall::misplaced_fields).filter(is_of_a_skill);
        misplaced_fields.filter(|_| !has_skill_field).map_or(Ok(calls), Err)
    }

    /// The call that all of `part` is, if that is in JSON and names one of the skills.
    pub(super) fn envelope(&self, part: &Part) -> Option<ParsedCall> {
        let text =
            part.as_text().map(scan::unfenced).or(part.as_data().map(|data| data.as_str()))?;
        let json = Some(text).filter(|text| text.starts_with('{') && text.contains("\"skill\""))?;
        let call = ParsedCall::from_json(ExactJson::parse(json).ok()?);
        self.directory.by_id.contains_key(call.skill.as_deref()?).then_some(call)
    }

    fn calls_in_text(
        &self,
        text: &str,
        implied: Option<&SkillDefinition>,
    ) -> Result<Vec<ParsedCall>, RouteError> {
        let bare = scan::unfenced(text);
        let plain_input = implied.and_then(|skill| Some((skill, skill.schema()?.lone_string()?)));
        // Where plain text is an input, it stays one even if it names a built-in skill.
        let is_skill = |word: &str| {
            let is_input = |(skill, _): (&SkillDefinition, _)| {
                !self.directory.is_built_in(skill.id()) && self.directory.is_built_in(word)
            };
            self.directory.by_id.contains_key(word) && !plain_input.is_some_and(is_input)
        };
        if let Some((_, call)) =
            plain_lookup(bare).filter(|(id, _)| is_skill(id) && self.directory.is_built_in(id))
        {
            return Ok(vec![call]);
        }
        let calls = match implied.filter(|_| key_value::starts(bare)).map(|_| key_value::read(bare))
        {
            Some(Ok((input, ""))) => Ok(vec![ParsedCall::unnamed(input)]),
            Some(Err(why)) => {
                Err(RouteError::Unreadable(implied.map(|skill| skill.id().to_owned()), why))
            }
            _ => scan::calls(text, is_skill),
        };
        let Some((skill, field)) = plain_input else { return calls };
        // Plain text is an input here, so it is read as more only on a clear sign. Where a mistake
        // would have effects, the skill's own name is such a sign.
        let named =
            !skill.policy().is_read_only() && bare.split_whitespace().next() == Some(skill.id());
        let clear = named || bare.contains("\"skill\"") || bare.contains(&format!("{field}="));
        let meant = |call: &ParsedCall| {
            clear
                || call.input.value.get(field).is_some()
                || call.skill.as_ref().is_some_and(|name| name != skill.id())
        };
        match calls {
            Ok(calls) => Ok(calls.into_iter().filter(meant).collect()),
            Err(error) if clear => Err(error),
            Err(_) => Ok(Vec::new()),
        }
    }
}

/// Reads `duta_search some words` or `duta_describe id`, and returns that skill's id with the call.
fn plain_lookup(text: &str) -> Option<(&str, ParsedCall)> {
    let (id, rest) = text.split_once(char::is_whitespace)?;
    let (_, field) = [(SEARCH, "query"), (DESCRIBE, "skill")].into_iter().find(|it| it.0 == id)?;
    let words = Some(rest.trim()).filter(|rest| !rest.contains(['=', '{']))?;
    let call = serde_json::json!({ "skill": id, "input": { field: words } });
    Some((id, ParsedCall::from_json(call.into())))
}

fn written(part: &Part) -> Option<&str> {
    part.as_text().or(part.as_data().map(Json::as_str))
}
