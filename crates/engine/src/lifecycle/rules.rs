//! Holding a call that is complete against its policy's rules.

use duta_trust::{Rule, RuleExt, RuleVariables};
use duta_types::{Error, ErrorKind, Json, Message};
use serde_json::json;

use super::verdict::subject;
use crate::{Caller, Plan};

pub(super) enum Clearance {
    Clear,
    /// A person must first agree to this input.
    NeedsApproval(Json),
}

/// Refuses a call that `allow` is not true of, and one for which either rule gives no answer.
pub(super) fn clear(plan: &Plan, caller: &Caller, message: &Message) -> Result<Clearance, Error> {
    let Plan { policy, skill, continues, .. } = plan;
    if *continues || !policy.has_rules() {
        return Ok(Clearance::Clear);
    }
    let skill = skill.as_deref();
    let denied = || {
        let message = format!("{} is not allowed for this caller with this input", subject(skill));
        Error::new(ErrorKind::PermissionDenied, message)
    };
    let (input, value) = plan.read_input(message)?;
    let (issuer, name) = caller.name().split_once('#').unwrap_or(("", caller.name()));
    let who = json!({
        "name": caller.name(),
        "issuer": issuer,
        "subject": name.strip_prefix("key:").filter(|_| issuer.is_empty()).unwrap_or(name),
        "scopes": caller.scopes(),
        "anonymous": caller.is_anonymous(),
    });
    let facts = RuleVariables::new(who, caller.actors(), skill.unwrap_or_default(), value);
    let holds = |key: &str, rule: &Rule| {
        rule.holds(&facts).map_err(|error| {
            let mut reason = error.to_string();
            reason.truncate(reason.floor_char_boundary(200));
            tracing::warn!(skill, ?reason, "`{key}` gave no answer, so a call was denied");
            denied()
        })
    };
    if !policy.allow.as_ref().map_or(Ok(true), |rule| holds("allow", rule))? {
        return Err(denied());
    }
    Ok(match policy.approval.as_ref().map_or(Ok(false), |rule| holds("approval", rule))? {
        true => Clearance::NeedsApproval(input),
        false => Clearance::Clear,
    })
}
