//! Chooses what to send: the user's message, or else the most harmless example on the card.

use duta_client::fresh_id;
use duta_types::listing::is_compact;
use duta_types::{
    AgentCard, AgentSkill, Json, Message, Part, Request, SecurityRequirement, SendMessageRequest,
};

use crate::CheckOptions;
use crate::result::{CheckResult, NotPassed, skip};

const GREETING: &str = "Hello. What can you do?";

#[derive(Clone)]
pub(crate) struct SampleMessage {
    part: Part,
    /// Whether the text comes from the card or the user, and is not the fallback greeting.
    pub(crate) should_succeed: bool,
    pub(crate) effect: SkillEffect,
    pub(crate) needs_sign_in: bool,
}

/// What a skill's tags say that a call does.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SkillEffect {
    None,
    Unknown,
    Declared,
}

/// The message that each kind of check sends, or the reason to skip those checks.
pub(crate) struct SampleMessages {
    pub(crate) main: CheckResult<SampleMessage>,
    /// A message for which the card requires a sign-in.
    pub(crate) guarded: CheckResult<SampleMessage>,
    /// A message that it would be wrong to run twice.
    pub(crate) repeated: CheckResult<SampleMessage>,
}

impl SampleMessages {
    pub(crate) fn choose(card: &AgentCard, options: &CheckOptions, is_local: bool) -> Self {
        // A local agent may still serve real data, so being local allows effects only for a message
        // that the user typed.
        let allows_effects = options.allows_effects || (is_local && options.message.is_some());
        let mut all = candidates(card, options);
        all.sort_by_key(|sample| (!sample.should_succeed, sample.effect));
        let best = |fits: &dyn Fn(&SampleMessage) -> bool, otherwise: &str| {
            let mut fitting = all.iter().filter(|sample| fits(sample)).peekable();
            assume!(fitting.peek().is_some(), "{otherwise}");
            let allowed =
                fitting.find(|sample| allows_effects || sample.effect != SkillEffect::Declared);
            allowed.cloned().ok_or_else(|| {
                NotPassed::Skip("the skill has effects; give --allow-effects".to_owned())
            })
        };
        let is_open = |sample: &SampleMessage| options.is_signed_in || !sample.needs_sign_in;
        let main = best(&is_open, "")
            .or_else(|_| best(&|_| true, "the card has no example; give --message"));
        // The main message is sent anyway, so repeating it adds no new kind of effect.
        let is_main_untagged = main.as_ref().is_ok_and(|main| main.effect == SkillEffect::Unknown);
        let allows_repeat = allows_effects || (is_local && is_main_untagged);
        let repeated = match options.message.is_some() && options.skill.is_none() && is_mixed(card)
        {
            true => skip("the message may call a read-only skill; name its skill with --skill"),
            false if options.message.is_some() && is_compact(&card.skills) => {
                skip("the card is compact, and does not say whether the message has effects")
            }
            false if !allows_repeat => skip("a repeat may have effects; give --allow-effects"),
            false => best(
                &|sample| {
                    sample.effect != SkillEffect::None && sample.should_succeed && is_open(sample)
                },
                "every example that this caller may send is of a read-only skill",
            ),
        };
        let needs_sign_in = |sample: &SampleMessage| sample.needs_sign_in;
        let guarded = best(&needs_sign_in, "no message that can be sent needs sign-in");
        Self { main, guarded, repeated }
    }

    /// The texts of the messages that will be sent.
    pub(crate) fn describe(&self) -> Vec<String> {
        let mut texts = Vec::new();
        for sample in [&self.main, &self.guarded, &self.repeated].into_iter().flatten() {
            let data = sample.part.as_data().map(Json::to_string);
            let text = sample.part.as_text().or(data.as_deref()).unwrap_or_default();
            let warning =
                if sample.effect == SkillEffect::Declared { " (which has effects)" } else { "" };
            let text = format!("`{text:.150}`{warning}");
            texts.extend((!texts.contains(&text)).then_some(text));
        }
        texts
    }
}

impl SampleMessage {
    /// A new message, with an id of its own.
    pub(crate) fn message(&self) -> SendMessageRequest {
        message([self.part.clone()])
    }

    pub(crate) fn request(&self) -> Request {
        Request::SendMessage(self.message())
    }
}

pub(crate) fn message(parts: impl IntoIterator<Item = Part>) -> SendMessageRequest {
    let mut message = Message::user(parts);
    message.message_id = fresh_id();
    message.into()
}

fn candidates(card: &AgentCard, options: &CheckOptions) -> Vec<SampleMessage> {
    let is_chosen = |skill: &&AgentSkill| options.skill.as_ref().is_none_or(|id| *id == skill.id);
    let skills = Vec::from_iter(card.skills.iter().filter(is_chosen));
    let is_closed = asks_sign_in(&card.security_requirements);
    // A text that names no skill may reach any of them.
    let for_any_skill = |text: &str, should_succeed| SampleMessage {
        part: part(text, skills.iter().all(|skill| !takes_text(card, skill)) && !skills.is_empty()),
        should_succeed,
        effect: skills.iter().map(|skill| effect(skill)).max().unwrap_or(SkillEffect::Unknown),
        needs_sign_in: is_closed
            || (!skills.is_empty()
                && skills.iter().all(|skill| asks_sign_in(&skill.security_requirements))),
    };
    if let Some(message) = &options.message {
        let mut own = for_any_skill(message, true);
        // The message may call a skill that a compact card does not list, and so one with effects.
        if is_compact(&card.skills) && (skills.is_empty() || options.skill.is_none()) {
            own.effect = SkillEffect::Declared;
        }
        // With no skill named, whoever typed the message has chosen what it does.
        if options.skill.is_none() {
            own.effect = own.effect.min(SkillEffect::Unknown);
        }
        return vec![own];
    }
    let examples = skills.iter().filter_map(|skill| {
        let example = skill.examples.iter().find(|it| !it.trim().is_empty())?;
        Some(SampleMessage {
            part: part(example, !takes_text(card, skill)),
            should_succeed: true,
            effect: effect(skill),
            needs_sign_in: is_closed || asks_sign_in(&skill.security_requirements),
        })
    });
    let mut all: Vec<_> = examples.collect();
    if all.is_empty() {
        all.push(for_any_skill(GREETING, false));
    }
    all
}

fn part(text: &str, wants_data: bool) -> Part {
    let data = duta_types::decode::<Json>(text.as_bytes()).ok().filter(|_| wants_data);
    data.map_or_else(|| Part::text(text), Part::data)
}

fn effect(skill: &AgentSkill) -> SkillEffect {
    let has = |tag: &str| skill.tags.iter().any(|it| it.eq_ignore_ascii_case(tag));
    match (has(AgentSkill::EFFECTS) || has("destructive"), has(AgentSkill::READ_ONLY)) {
        (true, _) => SkillEffect::Declared,
        (false, true) => SkillEffect::None,
        (false, false) => SkillEffect::Unknown,
    }
}

fn is_mixed(card: &AgentCard) -> bool {
    let read_only = card.skills.iter().filter(|skill| effect(skill) == SkillEffect::None).count();
    (1..card.skills.len()).contains(&read_only)
}

/// An empty requirement is the way to say that signing in is optional.
pub(crate) fn asks_sign_in(requirements: &[SecurityRequirement]) -> bool {
    !requirements.is_empty() && requirements.iter().all(|it| !it.schemes.is_empty())
}

pub(crate) fn takes_text(card: &AgentCard, skill: &AgentSkill) -> bool {
    let modes =
        if skill.input_modes.is_empty() { &card.default_input_modes } else { &skill.input_modes };
    modes.is_empty() || modes.iter().any(|mode| mode.starts_with("text") || mode == "*/*")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The texts of the main and the repeated sample, for skills of these tags on loopback.
    fn chosen(tags: &[&str], allows_effects: bool) -> [Result<String, String>; 2] {
        let skills = tags.iter().map(|tag| json!({ "id": tag, "tags": [tag], "examples": [tag] }));
        let card = json!({ "skills": Vec::from_iter(skills) }).to_string();
        let card = AgentCard::from_json(card.as_bytes()).unwrap();
        let options =
            CheckOptions { allows_effects, ..CheckOptions::new(duta_client::Client::builder("")) };
        let SampleMessages { main, repeated, .. } = SampleMessages::choose(&card, &options, true);
        [main, repeated]
            .map(|it| it.map(|it| it.message().message.text()).map_err(|it| it.why().to_owned()))
    }

    #[test]
    fn the_most_harmless_example_is_sent_and_one_with_effects_only_on_request() {
        let is_gated =
            |it: &Result<_, String>| it.as_ref().is_err_and(|why| why.contains("--allow-effects"));
        let [main, repeated] = chosen(&["effects", "other", "read-only"], false);
        assert!(main.unwrap() == "read-only" && is_gated(&repeated));
        assert_eq!(chosen(&["effects", "other"], false)[0], Ok("other".to_owned()));
        assert!(chosen(&["effects"], false).iter().all(is_gated));
        assert_eq!(
            chosen(&["effects", "read-only"], true),
            ["read-only", "effects"].map(|it| Ok(it.to_owned()))
        );
    }
}
