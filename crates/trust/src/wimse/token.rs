//! The workload identity token, which binds a workload's id to a key.

use duta_types::Timestamp;
use http::HeaderMap;
use serde_json::Value;

use super::{TOKEN_HEADER, WimseError};
use crate::{Jwk, JwkExt, JwkSet, Jws};

const MAX_BYTES: usize = 8 << 10;
/// How far ahead of this machine's clock an issuer's may be, in seconds.
const MAX_SKEW: i64 = 60;

/// A well-formed token, whose signature and times have not been checked.
#[derive(Clone, Debug)]
pub struct UnverifiedToken(WorkloadToken);

/// A token that a key of its trust domain has signed, and that is in date.
#[derive(Clone, Debug)]
pub struct WorkloadToken {
    /// The workload's id.
    pub subject: String,
    /// When the token expires.
    pub expires: Timestamp,
    pub(super) key: Jwk,
    pub(super) text: String,
}

impl UnverifiedToken {
    /// Reads the token of a request.
    pub fn of(headers: &HeaderMap) -> Result<Self, WimseError> {
        match Vec::from_iter(headers.get_all(TOKEN_HEADER))[..] {
            [] => Err(WimseError::Token("is missing")),
            [only] => Self::parse(only.to_str().unwrap_or_default()),
            _ => Err(WimseError::Token("is given more than once")),
        }
    }

    pub(super) fn parse(text: &str) -> Result<Self, WimseError> {
        let refuse = WimseError::Token;
        let jws = Some(text).filter(|it| it.len() <= MAX_BYTES).and_then(Jws::parse);
        let jws = jws.ok_or(refuse("is no JWT of at most 8 KiB"))?;
        if !has_type(&jws, "wit+jwt") {
            return Err(refuse("does not have the `typ` wit+jwt"));
        }
        let claims = Value::Object(jws.claims);
        let subject =
            claims["sub"].as_str().filter(|id| trust_domain(id).is_some_and(|it| it != *id));
        let key = serde_json::from_value::<Jwk>(claims["cnf"]["jwk"].clone()).ok();
        let key = key.filter(|key| key.is_public_key() && Jwk::supports_algorithm(key.algorithm()));
        Ok(Self(WorkloadToken {
            subject: subject
                .ok_or(refuse("has no `sub` like wimse://example.org/billing"))?
                .to_owned(),
            expires: time(&claims["exp"]).ok_or(refuse("has no `exp`"))?,
            key: key.ok_or(refuse("has no public key with an `alg` in `cnf.jwk`"))?,
            text: text.to_owned(),
        }))
    }

    /// The trust domain whose keys must have signed it. Its `iss` plays no part.
    pub fn trust_domain(&self) -> &str {
        trust_domain(&self.0.subject).unwrap_or_default()
    }

    /// Whether one of `keys` has signed it.
    pub fn is_signed_by(&self, keys: &JwkSet) -> bool {
        let Some(jws) = Jws::parse(&self.0.text) else { return false };
        let algorithm = jws.header.get("alg").and_then(Value::as_str).unwrap_or_default();
        keys.keys.iter().any(|key| key.is_meant_for(algorithm) && jws.is_signed_by(key))
    }

    /// Checks it against the `keys` of its trust domain.
    pub fn verify(&self, keys: &JwkSet, now: Timestamp) -> Result<&WorkloadToken, WimseError> {
        let start = Jws::parse(&self.0.text).and_then(|jws| time(jws.claims.get("nbf")?));
        Err(WimseError::Token(match () {
            () if !self.is_signed_by(keys) => "is not signed by a key of its trust domain",
            () if self.0.expires <= now => "has expired",
            () if start.is_some_and(|it| it.millis() > now.millis() + MAX_SKEW * 1000) => {
                "is not valid yet"
            }
            () => return Ok(&self.0),
        }))
    }

    pub(super) fn unchecked(self) -> WorkloadToken {
        self.0
    }
}

/// The id of the trust domain that the workload `id` is in, if `id` is well formed. Both `wimse://`
/// and `spiffe://` ids have one spelling only.
pub fn trust_domain(id: &str) -> Option<&str> {
    let scheme = ["wimse://", "spiffe://"].into_iter().find(|scheme| id.starts_with(scheme))?;
    let mut segments = id[scheme.len()..].split('/');
    let domain = segments.next()?;
    let plain = |text: &str| {
        !matches!(text, "" | "." | "..")
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    (plain(domain) && !domain.contains(char::is_uppercase) && segments.all(plain))
        .then(|| &id[..scheme.len() + domain.len()])
}

/// A `typ` is a media type, which may leave out `application/` (RFC 7515 §4.1.9).
pub(super) fn has_type(jws: &Jws<'_>, wanted: &str) -> bool {
    let stated = jws.header.get("typ").and_then(Value::as_str).unwrap_or_default().to_lowercase();
    stated.strip_prefix("application/").unwrap_or(&stated) == wanted
}

pub(super) fn time(seconds: &Value) -> Option<Timestamp> {
    Some(Timestamp::from_millis((seconds.as_f64()? * 1000.0) as i64))
}
