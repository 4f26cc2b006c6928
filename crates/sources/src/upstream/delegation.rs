//! Calls the upstream in the caller's name, and handles a turn that has no token for that.

use std::sync::Arc;

use duta_engine::ext::CallerExt;
use duta_engine::{Caller, Outcome};
use duta_oauth::TokenSource;
use duta_types::Json;

use super::settings::UpstreamSettings;

/// The memo of a task whose upstream may be going on, unwatched.
const UNWATCHED: &str = "unwatched";

/// Why no call can be made in a caller's name.
#[derive(Debug, thiserror::Error)]
pub(super) enum DelegationError {
    #[error(
        "This agent calls another in its caller's name, so it needs a token from its OAuth issuer."
    )]
    OtherSignIn,
    #[error("The caller has none of the scopes that this agent may pass on.")]
    NoScope,
    #[error(
        "The caller's token is never stored, and is no longer at hand. Send the message again."
    )]
    TokenGone,
}

/// Tokens for `caller`, or `None` if the upstream is called in Duta's own name.
pub(super) fn tokens(
    settings: &UpstreamSettings,
    caller: Option<&Caller>,
) -> Result<Option<Arc<TokenSource>>, DelegationError> {
    let Some(delegation) = &settings.delegation else { return Ok(None) };
    let caller = caller.ok_or(DelegationError::TokenGone)?;
    let issuer = caller.name().split_once('#').map(|(issuer, _)| issuer);
    if !issuer.is_some_and(|issuer| delegation.trades_with(issuer)) {
        return Err(DelegationError::OtherSignIn);
    }
    let token = caller.token().ok_or(DelegationError::TokenGone)?;
    delegation.tokens(token, caller.scopes()).map(Some).ok_or(DelegationError::NoScope)
}

/// Says why passing this call on would loop or delegate too deeply. It reads the token's actors,
/// which no agent can reset, unlike a count of hops.
pub(super) fn loop_error(settings: &UpstreamSettings, caller: &Caller) -> Option<String> {
    let (own, actors) = (settings.delegation.as_ref()?.actor(), caller.actors());
    if actors.iter().any(|actor| actor == own) {
        return Some("this agent already acts for the caller in this call, so it is a loop".into());
    }
    (actors.len() >= settings.max_hops as usize).then(|| {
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
