//! Plans a turn so that the agent's rules see the same call that the upstream will see.

use duta_engine::ext::*;
use duta_engine::{Incoming, Plan, Policy};
use duta_skills::{ForeignCall, read_foreign_call};
use duta_types::{AgentSkill, Error, ErrorKind, Json, JsonExt, Part, SKILL_ID, hops, listing};

use super::connection::UpstreamConnection;
use super::delegation;
use super::forward::Bookmark;

/// The call as it was read, as the memo for a task that the upstream leaves waiting.
pub(super) struct ParsedCallMemo(pub(super) Json);

pub(super) fn plan(
    upstream: &UpstreamConnection,
    policy: &Policy,
    incoming: &Incoming<'_>,
) -> Plan {
    let settings = &upstream.settings;
    let hops = hops::of(incoming.message(), incoming.request_metadata());
    let too_far = (hops >= settings.max_hops).then(|| hops::limit_reached(settings.max_hops));
    if let Some(why) = too_far.or_else(|| delegation::loop_error(settings, incoming.caller())) {
        return Plan::refuse(Error::new(ErrorKind::UnsupportedOperation, why));
    }
    let plan = Plan::run(policy.clone()).able_to_resume().calling(Some(settings.route.clone()));
    let bookmark = incoming.bookmark().and_then(|stored| Bookmark::read(stored, settings));
    // A message that only brings a token, or that comes during an approval, is not passed on.
    if delegation::brings_token(incoming.memo()) || bookmark.is_some_and(|it| it.awaits_approval())
    {
        return plan.continuing();
    }
    if !policy.rules_read("input") && !policy.rules_read("skill") {
        return plan;
    }
    // After a restart the upstream has the call already, whatever a rule would now say.
    let plan = if incoming.is_resumed() { plan.continuing() } else { plan };
    match read(upstream, policy, incoming) {
        Ok((ForeignCall { skill, input }, memo)) => {
            skill.into_iter().fold(plan.with_input(input).carrying(memo), Plan::for_skill)
        }
        Err(_) if incoming.is_resumed() => plan,
        Err(error) => Plan::refuse(error),
    }
}

fn read(
    upstream: &UpstreamConnection,
    policy: &Policy,
    incoming: &Incoming<'_>,
) -> Result<(ForeignCall, ParsedCallMemo), Error> {
    let connection = upstream.cached().ok_or_else(|| {
        let why =
            "the upstream agent is not answering yet, so this agent's rules cannot read a call";
        Error::new(ErrorKind::Unavailable, why)
    })?;
    let unreadable = |why: &str| {
        let example = r#"{"skill": "ID", "input": {...}}"#;
        let message = format!(
            "this agent's rules cannot read the call: {why}. Send one data part like {example}"
        );
        Error::new(ErrorKind::InvalidParams, message)
    };
    let listed = &connection.client.card().skills;
    let is_compact = listing::is_compact(listed);
    let named =
        is_compact.then(|| with_named_skill(listed, incoming)).transpose().map_err(unreadable)?;
    let skills = named.as_ref().unwrap_or(listed);
    let reading = read_foreign_call(incoming, skills).map_err(|why| unreadable(&why))?;
    if reading.skill.is_none() && (is_compact || policy.rules_read("skill")) {
        return Err(unreadable("it names no skill"));
    }
    let memo = Json::of(&reading).map_err(|why| unreadable(&why.to_string()))?;
    Ok((reading, ParsedCallMemo(memo)))
}

/// The skills of a compact card, and the one that the message names.
///
/// Without the other skills' ids, a call cannot be found among other words. So the message must
/// name its skill in a place where nothing else can stand.
fn with_named_skill(
    listed: &[AgentSkill],
    incoming: &Incoming<'_>,
) -> Result<Vec<AgentSkill>, &'static str> {
    let message = incoming.message();
    let is_typed = |part: &Part| part.media_type.to_ascii_lowercase().contains("/vnd.duta.");
    if message.parts.iter().any(is_typed) {
        return Err("the upstream's card does not say which skill has that media type");
    }
    let stated = [&message.metadata, incoming.request_metadata()]
        .into_iter()
        .find_map(|metadata| metadata.get(SKILL_ID)?.to::<String>().ok());
    let first = message.parts.first();
    let text = first.and_then(Part::as_text).unwrap_or_default().trim();
    let json = first.and_then(Part::as_data).cloned().or_else(|| Json::parse(text).ok());
    let in_json = || Some(json.as_ref()?.to_tree().ok()?["skill"].as_str()?.to_owned());
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let has_input = rest.split_whitespace().next().map(|it| it.contains('='));
    let named = match stated.or_else(in_json) {
        Some(id) => Some(id),
        None if json.is_some() || word.contains('=') => None,
        // One word alone calls a skill with no input, unless it answers a question.
        None if !word.is_empty() && has_input.unwrap_or(incoming.memo().is_none()) => {
            Some(word.to_owned())
        }
        None => return Err("it does not begin with a call"),
    };
    let mut skills = listed.to_vec();
    skills.extend(named.map(|id| {
        let mut skill = AgentSkill::default();
        skill.id = id;
        skill
    }));
    Ok(skills)
}
