//! Getting OAuth tokens from a real issuer: `duta auth login`, sources, and calling onward.

mod login;
mod onward;
mod sources;

use serde_json::Value;

use crate::call::mock::Mock;
use crate::provider::claims;

/// The token of the last call that `mock` got.
fn bearer(mock: &Mock) -> String {
    mock.calls().last().unwrap().header("authorization").unwrap().replace("Bearer ", "")
}

/// Its subject, audience and scopes.
fn sent(mock: &Mock) -> [Value; 3] {
    ["sub", "aud", "scope"].map(|name| claims(&bearer(mock))[name].take())
}
