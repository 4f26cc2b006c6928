//! Signing in with an access token. One that was verified is remembered by its digest.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use duta_engine::Caller;
use duta_engine::ext::*;
use duta_trust::token::{Expected, IssuerKeys, Token, TokenError, Verified};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};

use super::credential::Digest;
use super::issuer::{Provider, is_same};
use super::roster::{Identity, Refusal, Workloads};
use super::{Issuer, Revision, spiffe};
use crate::{RequestLimits, SettingsError};

/// Up to twice this many tokens are remembered.
const GENERATION: usize = 4096;

pub(crate) struct Trusted {
    pub(crate) provider: Arc<Provider>,
    pub(super) audiences: Vec<String>,
}

pub(super) struct Tokens {
    pub(super) issuers: Vec<Trusted>,
    max_actors: usize,
    remembered: Mutex<Remembered>,
}

#[derive(Clone)]
struct Entry {
    identity: Identity,
    issuer: usize,
    /// The entry holds only while these are still the issuer's keys.
    keys: Arc<IssuerKeys>,
}

/// When the young generation is full, the old one is forgotten. Use makes an entry young again.
#[derive(Default)]
struct Remembered {
    young: HashMap<Digest, Entry>,
    old: HashMap<Digest, Entry>,
}

impl Tokens {
    /// An issuer that is also among `before` keeps the keys that were fetched for it.
    pub(super) fn new(
        listed: &[Issuer],
        before: &[Trusted],
        limits: &RequestLimits,
        revision: &Revision,
    ) -> Result<Self, SettingsError> {
        let mut issuers = Vec::<Trusted>::new();
        for issuer in listed {
            let (url, jwks_url, audience) = (&issuer.url, issuer.check()?, issuer.audience.clone());
            if let Some(twin) = issuers.iter_mut().find(|it| is_same(&it.provider.url, url)) {
                if twin.provider.jwks_url != jwks_url {
                    return Err(issuer.refuse("it is listed twice, and not with one `jwks_url`"));
                }
                twin.audiences.push(audience);
                continue;
            }
            let mut known = before.iter().map(|it| &it.provider);
            let provider = match known.find(|it| it.url == *url && it.jwks_url == jwks_url) {
                Some(known) => Arc::clone(known),
                None => Provider::new(url, jwks_url, limits.max_key_age, revision.clone()).into(),
            };
            issuers.push(Trusted { provider, audiences: vec![audience] });
        }
        Ok(Self { issuers, max_actors: limits.max_delegation_depth, remembered: Mutex::default() })
    }

    pub(super) fn identify(
        &self,
        digest: &Digest,
        text: &SecretString,
        workloads: &Workloads,
    ) -> Result<Identity, Refusal> {
        let (now, known) = (SystemTime::now(), self.remembered.lock().get(digest));
        if let Some(Entry { identity, issuer, keys }) = known
            && identity.expires.is_some_and(|expires| now < expires)
            && self.issuers[issuer].provider.keys().is_some_and(|now| Arc::ptr_eq(&now, &keys))
        {
            return Ok(identity);
        }
        let entry = self.verify(text, workloads, now)?;
        self.remembered.lock().insert(*digest, entry.clone());
        Ok(entry.identity)
    }

    fn verify(
        &self,
        text: &SecretString,
        workloads: &Workloads,
        now: SystemTime,
    ) -> Result<Entry, Refusal> {
        let token = Token::read(text.expose_secret())?;
        let (issuer, name) = self.issuer_of(&token).ok_or(TokenError::Issuer)?;
        let Trusted { provider, audiences } = &self.issuers[issuer];
        let keys = provider.keys().ok_or_else(|| Refusal::NoKeys(Arc::clone(provider)))?;
        let expected = Expected { audiences, max_actors: self.max_actors };
        let Verified { subject, mut scopes, actors, expires } =
            token.verify(&keys, expected, now).map_err(|error| match error {
                // Some issuers change a key and keep its id, or give their keys none.
                TokenError::UnknownKey | TokenError::Signature | TokenError::ShortKey => {
                    Refusal::OtherKey(Arc::clone(provider), error)
                }
                _ => error.into(),
            })?;
        if provider.is_trust_domain() {
            scopes = workloads.scopes(&subject);
        }
        let caller = Caller::issued(name, &subject, scopes).with_token(text.clone(), actors);
        Ok(Entry { identity: Identity { caller, expires: Some(expires) }, issuer, keys })
    }

    /// Its place in the list, and its name. A trust domain speaks only for the ids within it.
    fn issuer_of<'a>(&self, token: &'a Token<'_>) -> Option<(usize, &'a str)> {
        let find = |name: &'a str, is_domain: bool| {
            let is_it = |it: &Trusted| {
                it.provider.is_trust_domain() == is_domain && is_same(&it.provider.url, name)
            };
            Some((self.issuers.iter().position(is_it)?, name))
        };
        (token.issuer().and_then(|issuer| find(issuer, false)))
            .or_else(|| find(spiffe::trust_domain(token.subject()?)?, true))
    }
}

impl Remembered {
    fn get(&mut self, digest: &Digest) -> Option<Entry> {
        self.young.get(digest).cloned().or_else(|| {
            self.old.remove(digest).inspect(|entry| self.insert(*digest, entry.clone()))
        })
    }

    fn insert(&mut self, digest: Digest, entry: Entry) {
        if self.young.len() >= GENERATION {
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
        let identity = Identity { caller: Caller::local(), expires: None };
        let keys = IssuerKeys::read(br#"{"keys":[]}"#).unwrap().into();
        let (entry, mut remembered) = (Entry { identity, issuer: 0, keys }, Remembered::default());
        remembered.insert([0xff; 32], entry.clone());
        for n in 0..GENERATION as u64 * 5 {
            let mut digest = [0; 32];
            digest[..8].copy_from_slice(&n.to_le_bytes());
            remembered.insert(digest, entry.clone());
            assert!(remembered.get(&[0xff; 32]).is_some());
        }
        assert!(remembered.young.len() + remembered.old.len() <= GENERATION * 2);
    }
}
