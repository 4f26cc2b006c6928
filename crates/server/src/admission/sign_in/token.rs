//! Signing in with an access token. A token that was verified is cached by its digest.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use duta_engine::Caller;
use duta_engine::ext::CallerExt;
use duta_oauth::metadata::is_same_issuer;
use duta_trust::token::{
    IssuerKeys, TokenError, TokenRequirements, UnverifiedToken, VerifiedToken,
};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};

use super::header::SecretDigest;
use super::workloads::Workloads;
use super::{SignInError, SignInMethod, SignedIn, spiffe};
use crate::admission::{AuthRevision, IdentityProvider, Issuer, check_issuer};
use crate::{RequestLimits, SettingsError};

/// Up to twice this many tokens are cached.
const GENERATION_SIZE: usize = 4096;

/// An issuer whose tokens sign callers in, and the audiences that they may be for.
pub(crate) struct TrustedIssuer {
    pub(crate) provider: Arc<IdentityProvider>,
    pub(crate) audiences: Vec<String>,
}

pub(super) struct AccessTokens {
    pub(super) issuers: Vec<TrustedIssuer>,
    workloads: Arc<Workloads>,
    max_actors: usize,
    cache: Mutex<TokenCache>,
}

#[derive(Clone)]
struct CachedToken {
    signed_in: SignedIn,
    issuer: usize,
    /// The entry holds only while these are still the issuer's keys.
    keys: Arc<IssuerKeys>,
}

/// When the young generation is full, the old one is forgotten. Use makes an entry young again.
#[derive(Default)]
struct TokenCache {
    young: HashMap<SecretDigest, CachedToken>,
    old: HashMap<SecretDigest, CachedToken>,
}

impl TrustedIssuer {
    /// An issuer that is also among `before` keeps the keys that were fetched for it.
    pub(super) fn list(
        listed: &[Issuer],
        before: &[Self],
        limits: &RequestLimits,
        revision: &AuthRevision,
    ) -> Result<Vec<Self>, SettingsError> {
        let mut issuers = Vec::<Self>::new();
        for issuer in listed {
            let jwks_url = check_issuer(issuer).map_err(|(_, error)| error)?;
            let (url, audience) = (&issuer.url, issuer.audience.clone());
            if let Some(duplicate) =
                issuers.iter_mut().find(|it| is_same_issuer(&it.provider.url, url))
            {
                if duplicate.provider.jwks_url != jwks_url {
                    return Err(issuer.refuse("it is listed twice, and not with one `jwks_url`"));
                }
                duplicate.audiences.push(audience);
                continue;
            }
            let known = before.iter().map(|it| &it.provider);
            let mut known = known.filter(|it| it.max_key_age == limits.max_key_age);
            let provider = match known.find(|it| it.url == *url && it.jwks_url == jwks_url) {
                Some(known) => Arc::clone(known),
                None => IdentityProvider::new(url, jwks_url, limits.max_key_age, revision.clone())
                    .into(),
            };
            issuers.push(Self { provider, audiences: vec![audience] });
        }
        Ok(issuers)
    }
}

impl AccessTokens {
    pub(super) fn new(
        issuers: Vec<TrustedIssuer>,
        workloads: Arc<Workloads>,
        limits: &RequestLimits,
    ) -> Self {
        let max_actors = limits.max_delegation_depth;
        Self { issuers, workloads, max_actors, cache: Mutex::default() }
    }

    pub(super) fn verify(
        &self,
        digest: &SecretDigest,
        text: &SecretString,
    ) -> Result<SignedIn, SignInError> {
        let (now, known) = (SystemTime::now(), self.cache.lock().get(digest));
        if let Some(CachedToken { signed_in, issuer, keys }) = known
            && signed_in.expires.is_some_and(|expires| now < expires)
            && self.issuers[issuer].provider.keys().is_some_and(|now| Arc::ptr_eq(&now, &keys))
        {
            return Ok(signed_in);
        }
        let entry = self.verify_uncached(text, now)?;
        self.cache.lock().insert(*digest, entry.clone());
        Ok(entry.signed_in)
    }

    fn verify_uncached(
        &self,
        text: &SecretString,
        now: SystemTime,
    ) -> Result<CachedToken, SignInError> {
        let token = UnverifiedToken::read(text.expose_secret())?;
        let (issuer, name) = self.issuer_of(&token).ok_or(TokenError::Issuer)?;
        let TrustedIssuer { provider, audiences } = &self.issuers[issuer];
        let keys = provider.keys().ok_or_else(|| SignInError::NoKeys(Arc::clone(provider)))?;
        let expected = TokenRequirements { audiences, max_actors: self.max_actors };
        let VerifiedToken { subject, mut scopes, actors, expires } =
            token.verify(&keys, expected, now).map_err(|error| match error {
                // Some issuers change a key and keep its id, or give their keys none.
                TokenError::UnknownKey | TokenError::Signature | TokenError::ShortKey => {
                    SignInError::OtherKey(Arc::clone(provider), error)
                }
                _ => error.into(),
            })?;
        if provider.is_trust_domain() {
            scopes = self.workloads.scopes(&subject);
        }
        let caller = Caller::issued(name, &subject, scopes).with_token(text.clone(), actors);
        Ok(CachedToken { signed_in: SignedIn { caller, expires: Some(expires) }, issuer, keys })
    }

    /// The index and the name of the token's issuer. A trust domain speaks only for the ids within it.
    fn issuer_of<'a>(&self, token: &'a UnverifiedToken<'_>) -> Option<(usize, &'a str)> {
        let find = |name: &'a str, is_domain: bool| {
            let is_it = |it: &TrustedIssuer| {
                it.provider.is_trust_domain() == is_domain && is_same_issuer(&it.provider.url, name)
            };
            Some((self.issuers.iter().position(is_it)?, name))
        };
        (token.issuer().and_then(|issuer| find(issuer, false)))
            .or_else(|| find(spiffe::trust_domain(token.subject()?)?, true))
    }
}

impl SignInMethod for AccessTokens {
    fn is_enabled(&self) -> bool {
        !self.issuers.is_empty()
    }

    fn hint(&self) -> String {
        let hints =
            self.issuers.iter().map(|it| format!("a bearer token from {}", it.provider.url));
        Vec::from_iter(hints).join("; or ")
    }

    /// Only an issuer knows its users, so they count for as long as it does.
    fn still_accepts(&self, caller: &Caller) -> bool {
        let Some((name, subject)) = caller.name().split_once('#') else { return false };
        self.issuers.iter().any(|TrustedIssuer { provider, .. }| {
            is_same_issuer(&provider.url, name)
                && (!provider.is_trust_domain() || self.workloads.still_grants(subject, caller))
        })
    }
}

impl TokenCache {
    fn get(&mut self, digest: &SecretDigest) -> Option<CachedToken> {
        self.young.get(digest).cloned().or_else(|| {
            self.old.remove(digest).inspect(|entry| self.insert(*digest, entry.clone()))
        })
    }

    fn insert(&mut self, digest: SecretDigest, entry: CachedToken) {
        if self.young.len() >= GENERATION_SIZE {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.insert(digest, entry);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_in_use_is_remembered_however_many_others_pass() {
        let signed_in = SignedIn { caller: Caller::local(), expires: None };
        let keys = IssuerKeys::read(br#"{"keys":[]}"#).unwrap().into();
        let entry = CachedToken { signed_in, issuer: 0, keys };
        let mut cache = TokenCache::default();
        cache.insert([0xff; 32], entry.clone());
        for n in 0..GENERATION_SIZE as u64 * 5 {
            let mut digest = [0; 32];
            digest[..8].copy_from_slice(&n.to_le_bytes());
            cache.insert(digest, entry.clone());
            assert!(cache.get(&[0xff; 32]).is_some());
        }
        assert!(cache.young.len() + cache.old.len() <= GENERATION_SIZE * 2);
    }
}
