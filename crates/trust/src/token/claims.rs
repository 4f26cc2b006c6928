//! What a token claims, and whether that holds here and now.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{TokenError, TokenRequirements, VerifiedToken};

/// How far an issuer's clock may be ahead. Expiry gets no such allowance, since a client can renew.
const CLOCK_SKEW: Duration = Duration::from_secs(60);
const MAX_SUBJECT_BYTES: usize = 2048;

#[derive(Deserialize)]
pub(super) struct TokenClaims {
    pub(super) iss: Option<String>,
    pub(super) sub: Option<String>,
    aud: Option<Strings>,
    exp: Option<f64>,
    nbf: Option<f64>,
    iat: Option<f64>,
    scope: Option<Strings>,
    scp: Option<Strings>,
    client_id: Option<Value>,
    roles: Option<Value>,
    tid: Option<IgnoredAny>,
    act: Option<ActorClaim>,
    may_act: Option<ActorClaim>,
    cnf: Option<IgnoredAny>,
    token_use: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Strings {
    One(String),
    Many(Vec<String>),
}

/// One who acts, or may act, for the subject (RFC 8693 §4).
#[derive(Deserialize)]
struct ActorClaim {
    iss: Option<String>,
    sub: Option<String>,
    act: Option<Box<ActorClaim>>,
}

impl TokenClaims {
    pub(super) fn check(
        &self,
        expected: TokenRequirements<'_>,
        now: SystemTime,
    ) -> Result<VerifiedToken, TokenError> {
        if !expected.audiences.iter().any(|audience| self.is_for(audience)) {
            return Err(TokenError::Audience);
        }
        let expires = time(self.exp.ok_or(TokenError::NoExpiry)?)?;
        if expires <= now {
            return Err(TokenError::Expired);
        }
        for start in [self.nbf, self.iat].into_iter().flatten() {
            if time(start)? > now + CLOCK_SKEW {
                return Err(TokenError::NotYetValid);
            }
        }
        if self.cnf.is_some() {
            return Err(TokenError::Bound);
        }
        Ok(VerifiedToken {
            subject: subject(&self.sub)?,
            scopes: self.scopes().map(Into::into).collect(),
            actors: self.actors(expected.max_actors)?,
            expires,
        })
    }

    fn is_for(&self, audience: &str) -> bool {
        match (&self.aud, self.token_use.as_deref()) {
            // Cognito's access tokens name their client, and no audience.
            (None, Some("access")) => self.client_id.as_ref().is_some_and(|id| id == audience),
            _ => strings(&self.aud).iter().any(|named| named == audience),
        }
    }

    fn scopes(&self) -> impl Iterator<Item = &str> {
        let lists = strings(&self.scope).iter().chain(strings(&self.scp));
        // Entra ID, whose tokens name a tenant, gives a program's permissions as roles.
        let is_program = self.tid.is_some() && self.scope.is_none() && self.scp.is_none();
        let roles = self.roles.as_ref().filter(|_| is_program).and_then(Value::as_array);
        let roles = roles.into_iter().flatten().filter_map(Value::as_str);
        lists.flat_map(|list| list.split_ascii_whitespace()).chain(roles)
    }

    fn actors(&self, limit: usize) -> Result<Vec<String>, TokenError> {
        // Only the current actor counts for access; those nested in it are history (RFC 8693 §4.1).
        if let (Some(actor), Some(allowed)) = (&self.act, &self.may_act) {
            let [actual, wanted] = [actor, allowed]
                .map(|party| (party.iss.as_ref().or(self.iss.as_ref()), &party.sub));
            if actual != wanted {
                return Err(TokenError::Actor);
            }
        }
        let chain = std::iter::successors(self.act.as_ref(), |actor| actor.act.as_deref());
        let actors = chain.clone().map(|it| subject(&it.sub)).collect::<Result<Vec<_>, _>>()?;
        if actors.len() > limit {
            return Err(TokenError::Depth(limit));
        }
        let mut stops: Vec<_> =
            chain.map(|actor| (actor.iss.as_ref().or(self.iss.as_ref()), &actor.sub)).collect();
        // One agent may trade a token twice on one hop, as when it crosses to another issuer.
        stops.dedup();
        let comes_back = stops.iter().enumerate().any(|(at, stop)| stops[..at].contains(stop));
        if comes_back { Err(TokenError::Loop) } else { Ok(actors) }
    }
}

fn strings(claim: &Option<Strings>) -> &[String] {
    match claim {
        None => &[],
        Some(Strings::One(one)) => std::slice::from_ref(one),
        Some(Strings::Many(many)) => many,
    }
}

fn time(seconds: f64) -> Result<SystemTime, TokenError> {
    let since = Duration::try_from_secs_f64(seconds).ok();
    since.and_then(|since| UNIX_EPOCH.checked_add(since)).ok_or(TokenError::Malformed)
}

/// A subject goes into a header and an environment variable, and must come out of both the same.
fn subject(claim: &Option<String>) -> Result<String, TokenError> {
    let plain = |name: &&String| {
        (1..=MAX_SUBJECT_BYTES).contains(&name.len())
            && name.trim() == *name
            && !name.contains(char::is_control)
    };
    claim.as_ref().filter(plain).cloned().ok_or(TokenError::Subject)
}
