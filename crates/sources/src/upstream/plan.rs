//! Plans a turn so that the agent's rules see the same call that the upstream will see.

use duta_engine::ext::*;
use duta_engine::{Incoming, Plan, Policy};
use duta_skills::{ForeignCall, read_foreign_call};
use duta_types::{Error, ErrorKind, Json, hops};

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
    let plan = Plan::run(policy.clone()).able_to_resume();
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
    let skills = &connection.client.card().skills;
    let reading = read_foreign_call(incoming, skills).map_err(|why| unreadable(&why))?;
    if reading.skill.is_none() && policy.rules_read("skill") {
        return Err(unreadable("it names no skill"));
    }
    let memo = Json::of(&reading).map_err(|why| unreadable(&why.to_string()))?;
    Ok((reading, ParsedCallMemo(memo)))
}
