//! The one sequence that authorises a call: plan it, then check sign-in, scopes, `allow` and `approval`.
//!
//! A new message, a granted approval and a turn that is recovered after a crash all go through it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use duta_trust::{Rule, RuleExt};
use duta_types::{Error, ErrorExt, ErrorKind, Json};

use crate::agent::PlanStep;
use crate::ext::*;
use crate::{AnyAgent, Incoming, Plan};

/// Whether a call that has not been refused may go ahead.
pub(super) enum Authorization {
    Granted,
    /// The caller is anonymous, and the work is not public.
    NeedsSignIn,
    /// An operator must first agree to this input.
    NeedsApproval(Json),
}

/// Has `agent` plan a message, and checks that plan against its caller. Nothing is changed.
pub(super) fn plan_and_authorize(
    agent: &AnyAgent,
    incoming: &Incoming<'_>,
) -> Result<(Plan, Authorization), Error> {
    let plan = plan_catching_panic(agent, incoming)?;
    let authorization =
        authorize(&plan, incoming).map_err(|error| error.with_refused_skill(plan.skill.clone()))?;
    Ok((plan, authorization))
}

/// A panic while planning has started nothing, so it only refuses the call.
pub(super) fn plan_catching_panic(
    agent: &AnyAgent,
    incoming: &Incoming<'_>,
) -> Result<Plan, Error> {
    catch_unwind(AssertUnwindSafe(|| agent.plan(incoming)))
        .map_err(|_| Error::new(ErrorKind::Internal, "the agent failed to read the message"))
}

fn authorize(plan: &Plan, incoming: &Incoming<'_>) -> Result<Authorization, Error> {
    if plan.policy.needs_sign_in(incoming.caller) {
        return Ok(Authorization::NeedsSignIn);
    }
    if let Some(missing) = plan.policy.missing_scope(incoming.caller) {
        let (skill, scopes) = (describe_skill(plan.skill()), plan.policy.required_scopes());
        let message = format!("{skill} needs the scope {missing:?}, which your credential lacks");
        let error = Error::new(ErrorKind::PermissionDenied, message).with_required_scopes(scopes);
        return Err(error.with_denied_by(format!("the scope {missing:?}")));
    }
    // Rules need the whole input, so they are evaluated once, when the work is about to start.
    if matches!(plan.step, PlanStep::Run) && !plan.continues && plan.policy.has_rules() {
        return evaluate_rules(plan, incoming);
    }
    Ok(Authorization::Granted)
}

/// Refuses a call that an `allow` is not true of, and a call for which any rule gives no answer.
fn evaluate_rules(plan: &Plan, incoming: &Incoming<'_>) -> Result<Authorization, Error> {
    let (caller, skill) = (incoming.caller, plan.skill());
    let denied = |rule: &Rule, how: &str| {
        let message =
            format!("{} is not allowed for this caller with this input", describe_skill(skill));
        let error = Error::new(ErrorKind::PermissionDenied, message);
        error.with_denied_by(format!("the rule {}{how}", rule.name()))
    };
    let (input, value) = plan.read_input(incoming.message)?;
    let facts = caller.rule_variables(skill.unwrap_or_default(), value);
    let holds = |key: &str, rule: &Rule| {
        rule.holds(&facts).map_err(|error| {
            let mut reason = error.to_string();
            reason.truncate(reason.floor_char_boundary(200));
            tracing::warn!(skill, ?reason, "`{key}` gave no answer, so a call was denied");
            denied(rule, ", which gave no answer")
        })
    };
    for rule in &plan.policy.allow {
        if !holds("allow", rule)? {
            return Err(denied(rule, ""));
        }
    }
    let mut needs_approval = false;
    for rule in &plan.policy.approval {
        needs_approval |= holds("approval", rule)?;
    }
    Ok(match needs_approval {
        true => Authorization::NeedsApproval(input),
        false => Authorization::Granted,
    })
}

/// The start of a sentence about a skill, or about an agent that has named none.
pub(super) fn describe_skill(skill: Option<&str>) -> String {
    skill.map_or_else(|| "This agent".to_owned(), |skill| format!("The skill `{skill}`"))
}
