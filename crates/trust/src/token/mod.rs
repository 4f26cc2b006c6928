//! Checking an access token: a JWT (RFC 9068), or a SPIFFE JWT-SVID. There is no I/O here.

mod claims;
mod id_token;
mod keys;

use std::time::SystemTime;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::jws::{read_object, read_signed};
use claims::TokenClaims;
pub use keys::IssuerKeys;

/// Longer tokens are refused unread, which also bounds what a cache of tokens can hold.
const MAX_BYTES: usize = 16 << 10;
/// Many issuers label their access tokens as any JWT, or not at all.
const ACCESS_TYPES: [&str; 3] = ["at+jwt", "jwt", "jose"];

/// Why a token signs nobody in. It quotes nothing of the token, so it can go in a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says it")]
pub enum TokenError {
    #[error("the token is not a well-formed JWT of at most 16 KiB")]
    Malformed,
    #[error("the token is of another type than an access token")]
    Type,
    #[error("the token is of another type than an access token: it is an ID token")]
    IdToken,
    #[error("the token's algorithm is not accepted; use RS*, PS*, ES* or EdDSA")]
    Algorithm,
    #[error("the token's issuer is not trusted here")]
    Issuer,
    #[error("the token's key is not one of its issuer's")]
    UnknownKey,
    #[error("the token's signature is wrong")]
    Signature,
    #[error("the token's key is too short; RSA needs 2,048 bits")]
    ShortKey,
    #[error("the token is for another audience; its `aud` must be exactly the server's `audience`")]
    Audience,
    #[error("the token has expired")]
    Expired,
    #[error("the token has no expiry")]
    NoExpiry,
    #[error("the token is not valid yet")]
    NotYetValid,
    #[error("the token has no usable subject, for its caller or for an actor")]
    Subject,
    #[error("the token is bound to a key (cnf), so it is no bearer token")]
    Bound,
    #[error("the token's actor is not the one that its may_act names")]
    Actor,
    #[error("the token has come back to an agent that already acted in it, so it is a loop")]
    Loop,
    #[error("the token has too many actors: the limit is {0} (limits.max_delegation_depth)")]
    Depth(usize),
}

/// A token that has been parsed, but not yet verified.
pub struct UnverifiedToken<'a> {
    signed: &'a str,
    signature: &'a str,
    header: JwtHeader,
    claims: TokenClaims,
}

/// Keys that a header carries or points at (`jwk`, `jku`, `x5c`) are not read: the sender chose them.
#[derive(Deserialize)]
struct JwtHeader {
    alg: String,
    kid: Option<String>,
    typ: Option<String>,
    crit: Option<IgnoredAny>,
}

/// What a token must be for.
#[derive(Clone, Copy, Debug)]
pub struct TokenRequirements<'a> {
    /// The token must name one of these.
    pub audiences: &'a [String],
    /// How many may act for its subject.
    pub max_actors: usize,
}

/// What a good token says.
#[derive(Debug, PartialEq)]
pub struct VerifiedToken {
    /// Whom it is about.
    pub subject: String,
    /// From `scope` or `scp`.
    pub scopes: Vec<String>,
    /// The subjects of its `act` chain, the current actor first.
    pub actors: Vec<String>,
    /// When it expires.
    pub expires: SystemTime,
}

impl<'a> UnverifiedToken<'a> {
    /// Parses the compact form, and refuses anything that cannot be an access token.
    pub fn read(text: &'a str) -> Result<Self, TokenError> {
        let split = || {
            let (signed, signature) = text.rsplit_once('.').filter(|_| text.len() <= MAX_BYTES)?;
            let (header, claims) = read_signed(signed)?;
            Some(Self { signed, signature, header, claims })
        };
        let token = split().filter(|it| it.header.crit.is_none()).ok_or(TokenError::Malformed)?;
        if !crate::Jwk::supports_algorithm(&token.header.alg) {
            return Err(TokenError::Algorithm);
        }
        let stated = token.header.typ.as_deref().unwrap_or("jwt").to_ascii_lowercase();
        let stated = stated.strip_prefix("application/").unwrap_or(&stated);
        if !ACCESS_TYPES.contains(&stated) {
            return Err(TokenError::Type);
        }
        let claims = token.signed.split_once('.').and_then(|(_, claims)| read_object(claims));
        if id_token::is_id_token(&claims.ok_or(TokenError::Malformed)?, stated == "at+jwt") {
            return Err(TokenError::IdToken);
        }
        Ok(token)
    }

    /// Who it says issued it, for finding the keys.
    pub fn issuer(&self) -> Option<&str> {
        self.claims.iss.as_deref()
    }

    /// Whom it says it is about. A JWT-SVID need name no issuer but its subject's trust domain.
    pub fn subject(&self) -> Option<&str> {
        self.claims.sub.as_deref()
    }

    /// Checks it against its issuer's `keys`, at the time `now`.
    pub fn verify(
        &self,
        keys: &IssuerKeys,
        expected: TokenRequirements<'_>,
        now: SystemTime,
    ) -> Result<VerifiedToken, TokenError> {
        keys.verify(&self.header, self.signed, self.signature)?;
        self.claims.check(expected, now)
    }
}
