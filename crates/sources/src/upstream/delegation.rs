//! Calls the upstream in the caller's name, and handles a turn that has no token for that.

use duta_client::{ClientBuilder, ClientBuilderExt};
use duta_engine::{Caller, Outcome};
use duta_types::Json;

use super::settings::UpstreamSettings;
use crate::credentials::{CallCredential, CallTokens, CallingAs};

/// The memo of a task whose upstream may be going on, unwatched.
const UNWATCHED: &str = "unwatched";
const CALLER: &str = "duta-caller";

/// Has `client` send `credential`, and say who the `caller` is.
pub(super) fn sign_in(
    client: ClientBuilder,
    credential: &CallCredential,
    caller: Option<&Caller>,
) -> ClientBuilder {
    let tokens = match &credential.tokens {
        Some(CallTokens::Issued(tokens)) => Some(tokens.clone()),
        _ => None,
    };
    let mut headers = credential.headers.clone();
    headers.remove(CALLER);
    let client = client.signed_in_by(&headers, tokens);
    let name = caller.filter(|caller| caller.is_signed_in()).map(Caller::name);
    name.into_iter().fold(client, |client, name| client.header(CALLER, name))
}

/// Whether the upstream is called with a token that is exchanged for the caller's.
pub(super) fn exchanges_tokens(settings: &UpstreamSettings) -> bool {
    matches!(settings.credentials.calling_as(), Some(CallingAs::Caller(_)))
}

/// Says why passing this call on would loop or delegate too deeply. It reads the token's actors,
/// which no agent can reset, unlike a count of hops.
pub(super) fn loop_error(settings: &UpstreamSettings, caller: &Caller) -> Option<String> {
    let Some(CallingAs::Caller(delegation)) = settings.credentials.calling_as() else {
        return None;
    };
    let (own, actors) = (delegation.actor(), caller.actors());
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
