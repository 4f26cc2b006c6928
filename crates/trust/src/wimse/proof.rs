//! Checks that a request was made with the key of its identity token.

use std::time::Duration;

use duta_types::Timestamp;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use serde_json::Value;
use url::Position;

use super::token::{has_type, time};
use super::{
    PROFILE, SIGNED_HEADERS, TRANSACTION_HEADER, WimseError, WorkloadToken, proof_token, token_hash,
};
use crate::Jws;
use crate::http_signature::{RequestTarget, SignatureError};

/// No proof is accepted for longer than this from now, so its nonce need be kept no longer.
pub const MAX_LIFETIME: Duration = Duration::from_secs(10 * 60);

/// Checks the request's proof token, or else its signature, and returns the proof's nonce. Whoever
/// calls this must refuse a nonce that has come before, and hold a signed body to its digest.
///
/// `server` is the URL of the whole server. A signature covers its path, and so may name just that.
pub fn verify_proof(
    token: &WorkloadToken,
    target: RequestTarget<'_>,
    headers: &HeaderMap,
    server: &str,
    now: Timestamp,
) -> Result<String, WimseError> {
    match proof_token(headers) {
        Some(proof) => verify_proof_token(proof, token, target, headers, now),
        None => verify_signature(token, target, headers, server, now),
    }
}

fn verify_signature(
    token: &WorkloadToken,
    target: RequestTarget<'_>,
    headers: &HeaderMap,
    server: &str,
    now: Timestamp,
) -> Result<String, WimseError> {
    let signature = PROFILE.read(target, headers, now)?;
    let stated = &signature.stated;
    let is_left_out =
        |name: &&str| headers.contains_key(*name) && !stated.covered.iter().any(|it| it == name);
    if let Some(name) = SIGNED_HEADERS.into_iter().find(is_left_out) {
        return Err(SignatureError::Uncovered(name).into());
    }
    let audience = stated.parameters.get("wimse-aud").and_then(|it| it.as_string());
    let is_for_here = |it: &str| is_same_url(it, server) || is_target(it, target);
    let problem = match stated.nonce.clone().filter(|nonce| !nonce.is_empty()) {
        _ if !stated.is_alone => "is one of several with WIMSE's tag",
        _ if ["keyid", "alg"].iter().any(|it| stated.parameters.contains_key(*it)) => {
            "must have no `keyid` and no `alg`"
        }
        _ if stated.expires.is_none() => "has no `expires`",
        _ if !audience.is_some_and(|it| is_for_here(it.as_str())) => {
            "does not have this request's URL as its `wimse-aud`"
        }
        None => "has no `nonce`",
        Some(nonce) => {
            signature.verify_as(token.key.algorithm(), &token.key)?;
            return Ok(nonce);
        }
    };
    Err(WimseError::Profile(problem))
}

fn verify_proof_token(
    proof: &str,
    token: &WorkloadToken,
    target: RequestTarget<'_>,
    headers: &HeaderMap,
    now: Timestamp,
) -> Result<String, WimseError> {
    let require =
        |holds: bool, problem| if holds { Ok(()) } else { Err(WimseError::ProofToken(problem)) };
    require(headers.get_all(AUTHORIZATION).iter().count() == 1, "is given more than once")?;
    let jws = Jws::parse(proof).ok_or(WimseError::ProofToken("is no JWT"))?;
    require(has_type(&jws, "wpt+jwt"), "does not have the `typ` wpt+jwt")?;
    let has_its_algorithm = jws.header.get("alg").is_some_and(|it| it == token.key.algorithm());
    require(
        has_its_algorithm && jws.is_signed_by(&token.key),
        "is not signed by the identity token's key",
    )?;

    let claims = Value::Object(jws.claims);
    let audiences =
        claims["aud"].as_array().map_or(std::slice::from_ref(&claims["aud"]), |all| all);
    let is_for_here = audiences.iter().filter_map(Value::as_str).any(|it| is_target(it, target));
    require(is_for_here, "does not have this request's URL as its `aud`")?;
    let expires = time(&claims["exp"]).unwrap_or_default();
    require(expires > now, "has expired")?;
    require(expires <= now.after(MAX_LIFETIME), "lasts longer than ten minutes")?;
    require(claims["wth"] == token_hash(token.text.as_bytes()), "is for another identity token")?;

    let hash_of = |name: &str| match Vec::from_iter(headers.get_all(name))[..] {
        [] => Value::Null,
        [only] => token_hash(only.as_bytes()).into(),
        _ => Value::Bool(false),
    };
    let matches = |name: &str, hash: &Value| !hash.is_boolean() && *hash == hash_of(name);
    require(
        matches(TRANSACTION_HEADER, &claims["tth"]),
        "has a `tth` that is not the Txn-Token's",
    )?;
    let has_others = claims["oth"].is_null()
        || claims["oth"].as_object().is_some_and(|all| {
            all.iter().all(|(name, hash)| hash.is_string() && matches(name, hash))
        });
    require(has_others, "has an `oth` that is not of this request's headers")?;
    let id = claims["jti"].as_str().filter(|id| !id.is_empty());
    id.map(str::to_owned).ok_or(WimseError::ProofToken("has no `jti`"))
}

/// Whether `audience` is the request's URL, without its query.
fn is_target(audience: &str, target: RequestTarget<'_>) -> bool {
    is_same_url(audience, &target.url[..Position::AfterPath])
}

fn is_same_url(one: &str, other: &str) -> bool {
    one.trim_end_matches('/') == other.trim_end_matches('/')
}
