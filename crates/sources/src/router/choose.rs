//! From a message to one skill and its input, or to the reason that it is not clear.

use std::collections::HashSet;

use duta_engine::Incoming;
use duta_types::{Content, Exact, Message, Part};
use serde_json::{Value, json};

use super::call::{Call, Doubt};
use super::pending::Pending;
use super::{Skills, pairs, scan};
use crate::schema::Schema;
use crate::skill::Work;

pub(super) struct Choice {
    pub(super) skill: usize,
    pub(super) input: Input,
    /// Whether the sender can be expected to continue a task, and so be asked for what is missing.
    pub(super) can_follow_up: bool,
}

pub(super) enum Input {
    Fields(Exact),
    Parts(Vec<Part>),
}

impl Input {
    pub(super) fn without(mut self, names: &[String]) -> Self {
        if let Self::Fields(Exact { value: Value::Object(fields), .. }) = &mut self {
            let names: HashSet<_> = names.iter().collect();
            fields.retain(|name, _| !names.contains(name));
        }
        self
    }
}

/// A call whose skill is known.
struct Found {
    skill: usize,
    input: Exact,
    named: bool,
    is_data: bool,
}

impl Skills {
    pub(super) fn choose(
        &self,
        incoming: &Incoming<'_>,
        pending: Option<&Pending>,
    ) -> Result<Choice, Doubt> {
        let message = incoming.message();
        let earlier = pending.and_then(|pending| {
            let skill = self.index(&pending.skill).ok()?;
            Some((skill, pending.input(&self.skills[skill])?, pending.sign_in))
        });
        let stated = self.stated(incoming)?;
        let lone = (self.skills.len() == 1).then_some(0);
        let implied = stated.or(earlier.as_ref().map(|(skill, ..)| *skill)).or(lone);
        let parts = users_parts(message);

        let found = self.find(&parts, implied)?;
        if found.as_ref().zip(stated).is_some_and(|(found, stated)| found.skill != stated) {
            return Err(Doubt::TwoCalls);
        }
        let can_follow_up = pending.is_some() || found.as_ref().is_some_and(|found| found.is_data);
        let skill = found.as_ref().map(|found| found.skill).or(implied).ok_or(Doubt::NoCall)?;
        let input = match (found, earlier.filter(|(earlier, ..)| *earlier == skill)) {
            // Whoever signs in and restates the call must not inherit a stranger's fields.
            (Some(found), Some((_, Input::Fields(fields), sign_in)))
                if !(sign_in && found.named) =>
            {
                Input::Fields(merge(fields, found.input)?)
            }
            (Some(found), _) => self.input(skill, found.input, message)?,
            (None, Some((_, input, true))) => input,
            (None, _) => self.plain(skill, &parts, message)?,
        };
        Ok(Choice { skill, input, can_follow_up })
    }

    /// The skill that the metadata names.
    fn stated(&self, incoming: &Incoming<'_>) -> Result<Option<usize>, Doubt> {
        let places = [&incoming.message().metadata, incoming.request_metadata()];
        let mut names = places
            .into_iter()
            .flat_map(|metadata| [metadata.get("skill_id"), metadata.get("skillId")]);
        names.find_map(|name| name?.to::<String>().ok()).map(|name| self.index(&name)).transpose()
    }

    /// The one call in `parts`, if there is any.
    fn find(&self, parts: &[&Part], implied: Option<usize>) -> Result<Option<Found>, Doubt> {
        let (mut found, mut doubt) = (None, None);
        for part in parts {
            let essence = part.media_type.split(';').next().unwrap_or_default().trim();
            let typed = self.by_media_type.get(&essence.to_ascii_lowercase()).copied();
            let implied = typed.or(implied);
            let calls = self.calls(part, implied).unwrap_or_else(|why| {
                doubt.get_or_insert(why);
                Vec::new()
            });
            for Call { skill: name, input, whole } in calls {
                let named = name.as_ref().map(|name| self.index(name)).transpose()?;
                let Some(skill) = named.or(implied) else {
                    doubt = doubt.or_else(|| misplaced_fields(&input));
                    continue;
                };
                if found.is_some() || typed.is_some_and(|typed| typed != skill) {
                    return Err(Doubt::TwoCalls);
                }
                let is_data = part.as_data().is_some();
                found = Some((Found { skill, input, named: name.is_some(), is_data }, whole));
            }
        }
        match found {
            Some((found, false)) if !self.skills[found.skill].policy().is_read_only() => {
                Err(Doubt::Embedded(found.skill))
            }
            Some((found, _)) => Ok(Some(found)),
            None => doubt.map_or(Ok(None), Err),
        }
    }

    /// The calls in one part, given the skill that an unnamed input would be for.
    fn calls(&self, part: &Part, implied: Option<usize>) -> Result<Vec<Call>, Doubt> {
        let skill = implied.map(|skill| &self.skills[skill]);
        let schema = skill.and_then(|skill| skill.schema());
        if let Some(skill) = skill.filter(|_| schema.is_none()) {
            // Whatever it is sent is its input, unless that is exactly a call in JSON.
            let text =
                part.as_text().map(scan::unfenced).or(part.as_data().map(|data| data.as_str()));
            let json = text.filter(|text| text.starts_with('{') && text.contains("\"skill\""));
            let call = json.and_then(|json| Exact::parse(json).ok()).map(Call::from_json);
            let known = |name: &String| name == skill.id() || self.by_id.contains_key(&**name);
            return Ok(call
                .filter(|call| call.skill.as_ref().is_some_and(known))
                .into_iter()
                .collect());
        }
        match &part.content {
            Content::Data(data) => {
                let json = Exact::parse(data.as_str())?;
                // For a skill that has a field named `skill`, only a second one, `input`, makes a call.
                let is_input = schema.is_some_and(|schema| {
                    schema.field("skill").is_some() && json.value.get("input").is_none()
                });
                Ok(vec![if is_input { Call::unnamed(json) } else { Call::from_json(json) }])
            }
            Content::Text(text) => self.calls_in_text(text, schema),
            _ => Ok(Vec::new()),
        }
    }

    fn calls_in_text(&self, text: &str, implied: Option<&Schema>) -> Result<Vec<Call>, Doubt> {
        let bare = scan::unfenced(text);
        let calls = match implied.filter(|_| pairs::starts(bare)).map(|_| pairs::read(bare)) {
            Some(Ok((input, ""))) => Ok(vec![Call::unnamed(input)]),
            _ => scan::calls(text, |word| self.by_id.contains_key(word)),
        };
        // Where plain text is an input, only what mentions the skill's one field is read as more.
        let Some(field) = implied.and_then(Schema::lone_string) else { return calls };
        let meant = |call: &Call| {
            call.input.value.get(field).is_some()
                || call.skill.is_some() && bare.contains("\"skill\"")
        };
        match calls {
            Ok(calls) => Ok(calls.into_iter().filter(meant).collect()),
            Err(doubt) if bare.contains(&format!("{field}=")) || bare.starts_with("{\"skill\"") => {
                Err(doubt)
            }
            Err(_) => Ok(Vec::new()),
        }
    }

    /// The input of a call, as its skill takes it.
    fn input(&self, skill: usize, input: Exact, message: &Message) -> Result<Input, Doubt> {
        match (&self.skills[skill].work, &input.value) {
            (Work::Fields(..), Value::Object(_)) => Ok(Input::Fields(input)),
            (Work::Fields(schema, _), Value::String(text)) => {
                one_string(schema, text).ok_or(Doubt::NoInput(skill))
            }
            (Work::Fields(..), _) => Err(Doubt::NoInput(skill)),
            (Work::Content(_), Value::String(text)) => Ok(Input::Parts(vec![Part::text(text)])),
            (Work::Content(_), _) => Ok(Input::Parts(vec![Part::data(input.to_json()?)])),
            (Work::Message(_), _) => Ok(Input::Parts(message.parts.clone())),
        }
    }

    /// The input in a message that holds no call.
    fn plain(&self, skill: usize, parts: &[&Part], message: &Message) -> Result<Input, Doubt> {
        match &self.skills[skill].work {
            Work::Fields(schema, _) => {
                let texts: Vec<_> = parts.iter().filter_map(|part| part.as_text()).collect();
                one_string(schema, &texts.join("\n"))
                    .filter(|_| !texts.is_empty())
                    .ok_or(Doubt::NoInput(skill))
            }
            Work::Content(_) => Ok(Input::Parts(parts.iter().copied().cloned().collect())),
            Work::Message(_) => Ok(Input::Parts(message.parts.clone())),
        }
    }

    fn index(&self, id: &str) -> Result<usize, Doubt> {
        self.by_id.get(id).copied().ok_or_else(|| Doubt::UnknownSkill(id.to_owned()))
    }
}

/// Where a framework marks the user's own parts, the others are its transcript.
fn users_parts(message: &Message) -> Vec<&Part> {
    let is_users = |part: &Part| {
        part.metadata.get("is_user_input").is_some_and(|mark| mark.as_str() == "true")
    };
    let marked = message.parts.iter().any(is_users);
    message.parts.iter().filter(|part| !marked || is_users(part)).collect()
}

fn one_string(schema: &Schema, text: &str) -> Option<Input> {
    Some(Input::Fields(json!({ schema.lone_string()?: text }).into()))
}

fn misplaced_fields(json: &Exact) -> Option<Doubt> {
    let skill = json.value.get("skill")?.as_str()?;
    Some(Doubt::Unreadable(
        Some(skill.to_owned()),
        "its fields must go inside \"input\"".to_owned(),
    ))
}

/// Lays a follow-up's fields over the earlier ones, object by object.
fn merge(mut earlier: Exact, later: Exact) -> Result<Exact, Doubt> {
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
        return Err(Doubt::Unreadable(None, "its input must be an object".to_owned()));
    }
    let later = earlier.graft(later)?;
    lay(&mut earlier.value, later);
    Ok(earlier)
}
