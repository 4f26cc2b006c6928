//! Signed requests as a sign-in: the Web Bot Auth profile, and what A2A needs beyond its minimum.

use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use duta_types::Timestamp;
use http::HeaderMap;
use sfv::{Item, ListEntry, Parser};

use crate::SigningKey;
use crate::http_signature::{
    DIGEST, LABEL, RequestTarget, SignatureError, SignatureProfile, UnverifiedSignature,
    dictionary, field,
};

/// Where a signer publishes its keys, under its origin.
pub const DIRECTORY: &str = "/.well-known/http-message-signatures-directory";
/// How far from now a signature may have been made, whatever its `expires` says.
pub const MAX_AGE: Duration = Duration::from_secs(5 * 60);

const AGENT: &str = "signature-agent";
const REQUIRED_PROFILE: SignatureProfile =
    SignatureProfile { tag: "web-bot-auth", components: &["@method"], max_age: MAX_AGE };
const SIGNING_PROFILE: SignatureProfile = SignatureProfile {
    components: &["@method", "@authority", "@path", "@target-uri", DIGEST, "signature-agent;sig1"],
    ..REQUIRED_PROFILE
};

/// Who a request says that it is from. Nothing has been verified.
#[derive(Clone, Debug)]
pub struct ClaimedSigner {
    /// The URL in `Signature-Agent`.
    pub agent: String,
    /// The thumbprint of its key.
    pub key_id: String,
}

/// Signs a request as the agent at the origin `agent`.
pub fn sign(
    target: RequestTarget<'_>,
    body: &[u8],
    headers: &mut HeaderMap,
    agent: &str,
    key: &SigningKey,
) -> Result<(), SignatureError> {
    headers.insert(AGENT, field(LABEL, &format!("\"{agent}\""))?);
    let mut nonce = [0; 32];
    aws_lc_rs::rand::fill(&mut nonce).map_err(|_| SignatureError::Malformed)?;
    let (nonce, now) = (BASE64_URL_SAFE_NO_PAD.encode(nonce), Timestamp::now());
    let more = format!(r#";expires={};nonce="{nonce}""#, now.after(MAX_AGE).millis() / 1000);
    SIGNING_PROFILE.sign_with(target, body, headers, key, now, &more)
}

/// Whether the request has a signature that is meant as a sign-in, and if so whose it says it is.
pub fn claimed_signer(headers: &HeaderMap) -> Option<Result<ClaimedSigner, SignatureError>> {
    let stated = match REQUIRED_PROFILE.find(headers) {
        Err(SignatureError::Missing(_)) => return None,
        stated => stated,
    };
    Some(stated.and_then(|stated| {
        let covered = stated.covered.iter().find(|name| name.split(';').next() == Some(AGENT));
        let item = match covered.ok_or(SignatureError::Uncovered(AGENT))?.split_once(';') {
            Some((_, key)) => match dictionary(headers, AGENT)?.get(key) {
                Some(ListEntry::Item(item)) => Some(item.clone()),
                _ => None,
            },
            // Earlier drafts had a bare string.
            None => headers.get(AGENT).and_then(|value| Parser::new(value).parse::<Item>().ok()),
        };
        let agent = item.and_then(|item| Some(item.bare_item.as_string()?.as_str().to_owned()));
        Ok(ClaimedSigner { agent: agent.ok_or(SignatureError::Malformed)?, key_id: stated.key_id })
    }))
}

/// Makes the checks that need neither the key nor the body, and returns the nonce too.
///
/// A body is bound by its `Content-Digest`, which whoever reads it must demand and check.
pub fn read(
    target: RequestTarget<'_>,
    headers: &HeaderMap,
    now: Timestamp,
) -> Result<(UnverifiedSignature, String), SignatureError> {
    let signature = REQUIRED_PROFILE.read(target, headers, now)?;
    let covers = |name: &str| signature.stated.covered.iter().any(|covered| covered == name);
    let whole_url = covers("@target-uri");
    for (name, is_needed) in [
        ("@authority", !whole_url),
        ("@path", !whole_url),
        ("@query", !whole_url && target.url.query().is_some()),
        (DIGEST, headers.contains_key(DIGEST)),
    ] {
        if is_needed && !covers(name) {
            return Err(SignatureError::Uncovered(name));
        }
    }
    let nonce = signature.stated.nonce.clone().filter(|nonce| !nonce.is_empty());
    Ok((signature, nonce.ok_or(SignatureError::Uncovered("a nonce"))?))
}
