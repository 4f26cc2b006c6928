//! A chain of SD-JWTs, from a trusted signer through open mandates to a closed one
//! (draft-gco-oauth-delegate-sd-jwt).

use duta_trust::Jwk;
use duta_types::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::error::{EXPIRED, MandateError, MandateResult, ensure_allowed, ensure_genuine};
use super::sd_jwt::{SdHash, SdJwt, has_withheld_members};
use super::{ClaimMap, Trusted};

pub(super) const MAX_LINKS: usize = 4;
pub(super) const MAX_BYTES: usize = 64 << 10;
pub(super) const CLOSING_TYPES: [&str; 2] = ["kb+sd-jwt", "kb-sd-jwt"];
const PASSING_TYPES: [&str; 2] = ["kb+sd-jwt+kb", "kb-sd-jwt+kb"];
/// How far a signer's clock may be ahead. An expiry gets no such grace.
const SKEW_SECONDS: f64 = 300.0;
/// The claims of an open mandate that are about itself, and preset nothing.
const OWN_CLAIMS: [&str; 9] =
    ["vct", "constraints", "cnf", "iat", "exp", "nbf", "iss", "sub", "jti"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum MandateKind {
    Checkout,
    Payment,
}

/// The audience, nonce and time that the last signature is checked against.
pub(super) struct KeyBinding<'a> {
    pub(super) audiences: [&'a str; 2],
    pub(super) nonce: &'a str,
    pub(super) now: Timestamp,
}

/// A chain whose signatures, times and preset claims are valid. Its constraints have not been
/// checked.
#[derive(Debug)]
pub(super) struct MandateChain<'a> {
    pub(super) signer: Jwk,
    /// The open mandates. There are none if the user was present.
    pub(super) open: Vec<ChainLink<'a>>,
    pub(super) closed: ChainLink<'a>,
}

#[derive(Debug)]
pub(super) struct ChainLink<'a> {
    pub(super) token: SdJwt<'a>,
    pub(super) content: ClaimMap,
}

impl MandateKind {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Checkout => "checkout",
            Self::Payment => "payment",
        }
    }

    pub(super) fn vct(self, is_open: bool) -> String {
        format!("mandate.{}.{}1", self.name(), if is_open { "open." } else { "" })
    }
}

impl<'a> MandateChain<'a> {
    pub(super) fn verify(
        text: &'a str,
        kind: MandateKind,
        trusted: &Trusted,
        binding: &KeyBinding<'_>,
    ) -> MandateResult<Self> {
        ensure_genuine(text.len() <= MAX_BYTES, "it is larger than 64 KiB")?;
        ensure_genuine(pieces(text).count() <= MAX_LINKS, "its chain is too long")?;
        let tokens: Vec<_> = pieces(text).map(SdJwt::parse).collect::<MandateResult<_>>()?;
        let signer = tokens.first().and_then(|root| trusted.signer(&root.jws));
        let signer =
            signer.ok_or_else(|| MandateError::credential("no trusted key has signed it"))?;
        let mut contents: Vec<Option<ClaimMap>> = Vec::new();
        for (index, token) in tokens.iter().enumerate() {
            if let Some(content) = contents.last() {
                let before = &tokens[index - 1];
                let holder = content.as_ref().unwrap_or(&before.claims);
                check_hop(token, before, holder, (index + 1 == tokens.len()).then_some(binding))?;
            }
            let content = content(token, kind)?;
            // Only the root may be a user's credential, which says nothing but whose key signs next.
            let is_credential = index == 0 && token.claims.contains_key("vct");
            ensure_genuine(content.is_some() || is_credential, "it holds no mandate")?;
            for claims in content.iter().chain([&token.claims]) {
                check_times(claims, binding.now)?;
            }
            contents.push(content);
        }
        let links = tokens.into_iter().zip(contents);
        let mut open =
            Vec::from_iter(links.filter_map(|(token, it)| Some(ChainLink { token, content: it? })));
        let closed = open.pop().ok_or_else(|| MandateError::credential("it holds no mandate"))?;
        let is_closed = closed.claim("vct") == &kind.vct(false);
        ensure_allowed(is_closed, "its last mandate is not a closed one")?;
        for link in &open {
            let is_open = link.claim("vct") == &kind.vct(true);
            ensure_allowed(is_open, "a mandate before its last is not an open one")?;
            link.check_presets(&closed)?;
        }
        Ok(Self { signer, open, closed })
    }
}

impl ChainLink<'_> {
    pub(super) fn claim(&self, name: &str) -> &Value {
        self.content.get(name).unwrap_or(&Value::Null)
    }

    /// An id that is the same whatever is disclosed, and for both forms of an ECDSA signature.
    pub(super) fn id(&self) -> String {
        SdHash::Sha256.of(self.token.jws.signed)
    }

    /// The earlier of the mandate's expiry and its token's.
    pub(super) fn expiry(&self) -> Option<Timestamp> {
        let stated = [&self.content, &self.token.claims].map(|it| it.get("exp")?.as_f64());
        stated.into_iter().flatten().map(|it| Timestamp::from_millis((it * 1000.0) as i64)).min()
    }

    fn check_presets(&self, closed: &Self) -> MandateResult {
        if [&self.content, &self.token.claims].into_iter().any(has_withheld_members) {
            return Err(MandateError::unresolved("a claim of an open mandate is not disclosed"));
        }
        let about_token = |name: &str| name == "_sd_alg" || OWN_CLAIMS.contains(&name);
        let mut presets = self.content.iter().filter(|(name, _)| !about_token(name));
        match presets.find(|(name, value)| closed.claim(name) != *value) {
            Some((name, _)) => Err(MandateError::mandate(format!(
                "`{name:.40}` is not as the open mandate has it"
            ))),
            None => Ok(()),
        }
    }
}

/// Each SD-JWT, with the `~` at its end.
pub(super) fn pieces(chain: &str) -> impl Iterator<Item = &str> {
    chain
        .split_inclusive("~~")
        .map(|piece| if piece.ends_with("~~") { &piece[..piece.len() - 1] } else { piece })
}

/// The key that may sign the next link.
pub(super) fn holder_key(claims: &ClaimMap) -> Option<Jwk> {
    Jwk::deserialize(claims.get("cnf")?.get("jwk")?).ok()
}

/// The token's mandate of this `kind`. A token may hold mandates of both kinds, which the user
/// signed at once.
pub(super) fn content(token: &SdJwt<'_>, kind: MandateKind) -> MandateResult<Option<ClaimMap>> {
    let says = |claims: &ClaimMap, start: &str| {
        claims.get("vct").and_then(Value::as_str).is_some_and(|vct| vct.starts_with(start))
    };
    let Some(delegated) = token.claims.get("delegate_payload") else {
        return Ok(says(&token.claims, "mandate.").then(|| token.claims.clone()));
    };
    let all = delegated.as_array().into_iter().flatten().filter_map(Value::as_object);
    let kind = kind.name();
    match Vec::from_iter(all.filter(|it| says(it, &format!("mandate.{kind}."))))[..] {
        [content] => Ok(Some(content.clone())),
        _ => Err(MandateError::credential(format!("it does not disclose just one {kind} mandate"))),
    }
}

/// Checks that `token` follows from the token `before` it. `binding` is given for the last link
/// only.
fn check_hop(
    token: &SdJwt<'_>,
    before: &SdJwt<'_>,
    holder: &ClaimMap,
    binding: Option<&KeyBinding<'_>>,
) -> MandateResult {
    let is_signed = holder_key(holder).is_some_and(|key| token.jws.is_signed_by(&key));
    ensure_genuine(is_signed, "a link is not signed by the key that the one before names")?;
    let claim = |name| token.claims.get(name);
    let is_bound = match (claim("sd_hash"), claim("issuer_jwt_hash")) {
        (Some(hash), None) => *hash == before.hash.of(before.text),
        (None, Some(hash)) => *hash == before.hash.of(before.jwt),
        _ => false,
    };
    ensure_genuine(is_bound, "a link is not bound to the one before")?;
    ensure_genuine(claim("iat").is_some(), "a link has no `iat`")?;
    let types = if binding.is_some() { CLOSING_TYPES } else { PASSING_TYPES };
    let has_type =
        token.jws.header.get("typ").is_some_and(|it| types.iter().any(|kind| it == kind));
    ensure_genuine(has_type, "a link's `typ` does not fit its place in the chain")?;
    let Some(KeyBinding { audiences, nonce, .. }) = binding else { return Ok(()) };
    let is_for_us = claim("aud").is_some_and(|aud| audiences.iter().any(|it| aud == it));
    ensure_genuine(is_for_us, "its `aud` is not this merchant")?;
    let has_nonce = claim("nonce").is_some_and(|it| it == nonce);
    ensure_genuine(has_nonce, "its `nonce` is not this checkout's")
}

fn check_times(claims: &ClaimMap, now: Timestamp) -> MandateResult {
    let now = now.millis() as f64 / 1000.0;
    let holds = |name, test: &dyn Fn(f64) -> bool| {
        claims.get(name).is_none_or(|time: &Value| time.as_f64().is_some_and(test))
    };
    ensure_genuine(holds("exp", &|time| now < time), &format!("it {EXPIRED}"))?;
    let has_begun = |name| holds(name, &|time| time <= now + SKEW_SECONDS);
    ensure_genuine(has_begun("iat") && has_begun("nbf"), "it is not valid yet")
}
