//! Calling in the caller's name, and what becomes of a turn that has no token to do it with.

use std::sync::Arc;

use duta_client::oauth::Tokens;
use duta_engine::ext::*;
use duta_engine::{Caller, Outcome};
use duta_types::Json;

use super::Options;

/// The memo of a task whose upstream may be going on, unwatched.
const UNWATCHED: &str = "unwatched";

/// Why no call can be made in a caller's name.
#[derive(Debug, thiserror::Error)]
pub(super) enum Obstacle {
    #[error(
        "This agent calls another in its caller's name, so it needs a token from its OAuth issuer."
    )]
    OtherSignIn,
    #[error("The caller has none of the scopes that this agent may pass on.")]
    NoScope,
    #[error(
        "The caller's token is never stored, and is no longer at hand. Send the message again."
    )]
    Gone,
}

/// Tokens for `caller`, or `None` if the upstream is called in Duta's own name.
pub(super) fn tokens(
    options: &Options,
    caller: Option<&Caller>,
) -> Result<Option<Arc<Tokens>>, Obstacle> {
    let Some(delegation) = &options.delegation else { return Ok(None) };
    let caller = caller.ok_or(Obstacle::Gone)?;
    let issuer = caller.name().split_once('#').map(|(issuer, _)| issuer);
    if !issuer.is_some_and(|issuer| delegation.trades_with(issuer)) {
        return Err(Obstacle::OtherSignIn);
    }
    let token = caller.token().ok_or(Obstacle::Gone)?;
    delegation.tokens(token, caller.scopes()).map(Some).ok_or(Obstacle::NoScope)
}

/// Why passing this call on would go round or too far. Unlike a count of hops, no agent can reset this.
pub(super) fn circling(options: &Options, caller: &Caller) -> Option<String> {
    let (own, actors) = (options.delegation.as_ref()?.actor(), caller.actors());
    if actors.iter().any(|actor| actor == own) {
        return Some("this agent already acts for the caller in this call, so it is a loop".into());
    }
    (actors.len() >= options.max_hops as usize).then(|| {
        format!("{} agents already act for the caller (limits.max_delegation_depth)", actors.len())
    })
}

/// Leaves a task waiting until its caller comes back with a token.
pub(super) fn wait_for_token() -> Outcome {
    let request = "The upstream agent's task may be going on, but following it takes a fresh token. \
                   Send any message to this task, signed in. That message is not passed on.";
    Outcome::auth_required([request]).remembering(memo())
}

/// Whether a message to a task with this memo only brings the token that was waited for.
pub(super) fn brings_token(remembered: Option<&Json>) -> bool {
    remembered == Some(&memo())
}

fn memo() -> Json {
    serde_json::Value::from(UNWATCHED).into()
}
