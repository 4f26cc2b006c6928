//! Workloads that sign in by WIMSE, with an identity token and a proof that they have its key.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use duta_engine::Caller;
use duta_engine::ext::*;
use duta_net::Connector;
use duta_trust::JwkSet;
use duta_trust::http_signature::RequestTarget;
use duta_trust::wimse::{self, MAX_LIFETIME, UnverifiedToken, WimseError};
use duta_types::{Error, ErrorKind, Timestamp};
use http::HeaderMap;
use http::header::AUTHORIZATION;
use http::request::Parts;

use super::fetched_keys::{FetchedKeys, REFRESH_INTERVAL};
use super::signature::unauthenticated;
use super::workloads::Workloads;
use super::{KEY_HEADER, SignInError, SignInMethod, SignatureContext, SignedIn};
use crate::SettingsError;
use crate::admission::web_url;

/// A WIMSE trust domain, whose workloads sign in with the identity tokens that its keys sign.
#[derive(Clone, Debug)]
pub struct TrustDomain {
    pub(super) id: String,
    keys: KeySetting,
}

#[derive(Clone, Debug)]
enum KeySetting {
    Text(String),
    Url(String),
}

impl TrustDomain {
    /// The domain `id`, such as `wimse://example.org` or `spiffe://example.org`, with the JSON of its
    /// public JWK or JWK set.
    pub fn with_keys(id: impl Into<String>, keys: impl Into<String>) -> Self {
        Self { id: id.into(), keys: KeySetting::Text(keys.into()) }
    }

    /// The domain `id`, whose JWK set is read from `url`.
    pub fn with_jwks_url(id: impl Into<String>, url: impl Into<String>) -> Self {
        Self { id: id.into(), keys: KeySetting::Url(url.into()) }
    }
}

/// A request's identity token, which has not been checked.
pub(crate) struct WorkloadCredential {
    token: Result<UnverifiedToken, WimseError>,
    /// Whether its proof is a signature, which covers the body, and not a proof token.
    pub(crate) is_signed: bool,
}

pub(crate) struct TrustDomains {
    domains: Vec<(String, DomainKeys)>,
    workloads: Arc<Workloads>,
}

#[derive(Clone)]
enum DomainKeys {
    Given(Arc<JwkSet>),
    Fetched(Arc<FetchedKeys>),
}

impl TrustDomains {
    pub(super) fn new(
        listed: Vec<TrustDomain>,
        workloads: Arc<Workloads>,
        before: Option<&Self>,
    ) -> Result<Self, SettingsError> {
        let mut all = Self { domains: Vec::new(), workloads };
        for TrustDomain { id, keys } in listed {
            let refuse =
                |why| SettingsError::Auth(format!("the trust domain {id:?} cannot be used: {why}"));
            if wimse::trust_domain(&id) != Some(&id) {
                return Err(refuse(
                    "its `id` must be like \"wimse://example.org\" or \"spiffe://example.org\"",
                ));
            } else if all.keys_of(&id).is_some() {
                return Err(refuse("it is listed twice"));
            }
            let keys = match (keys, before.and_then(|before| before.keys_of(&id))) {
                (KeySetting::Text(text), _) => {
                    let keys = Some(JwkSet::read(&text)).filter(|set| !set.keys.is_empty());
                    DomainKeys::Given(
                        keys.ok_or_else(|| refuse("its `keys` hold no public JWK"))?.into(),
                    )
                }
                (KeySetting::Url(url), Some(DomainKeys::Fetched(known))) if known.url == url => {
                    DomainKeys::Fetched(Arc::clone(known))
                }
                (KeySetting::Url(url), _) if web_url(&url).is_some() => {
                    DomainKeys::Fetched(FetchedKeys::new(url))
                }
                (KeySetting::Url(_), _) => {
                    return Err(refuse("its `jwks_url` must be like \"https://example.org/keys\""));
                }
            };
            all.domains.push((id, keys));
        }
        Ok(all)
    }

    /// The request's credential, if it is a workload's. An API key or a bearer token beside an identity
    /// token says who calls, as it does beside any signature.
    pub(super) fn credential(&self, headers: &HeaderMap) -> Option<WorkloadCredential> {
        if !self.is_enabled() || headers.contains_key(KEY_HEADER) {
            return None;
        }
        let has_proof_token = wimse::proof_token(headers).is_some();
        let is_signed =
            headers.contains_key(wimse::TOKEN_HEADER) && !headers.contains_key(AUTHORIZATION);
        (has_proof_token || is_signed)
            .then(|| WorkloadCredential { token: UnverifiedToken::of(headers), is_signed })
    }

    /// Checks the token, then the request's proof, and that this proof has never been seen before.
    pub(crate) async fn verify_request(
        &self,
        credential: &WorkloadCredential,
        head: &Parts,
        context: SignatureContext<'_>,
        connector: Option<&Connector>,
        max_key_age: Duration,
    ) -> Result<(), Error> {
        let (token, keys) = self.find(credential)?;
        if let (DomainKeys::Fetched(fetched), Some(connector)) = (keys, connector)
            && !fetched.get(REFRESH_INTERVAL).is_some_and(|keys| token.is_signed_by(&keys))
        {
            fetched.refresh(connector, token.trust_domain()).await;
        }
        // An outage of the keys' server is not a failed sign-in, or it would lock out the address.
        let keys = keys.get(max_key_age).ok_or_else(|| {
            let domain = token.trust_domain();
            let why =
                format!("the token cannot be checked: the keys of {domain} cannot be fetched");
            Error::new(ErrorKind::Unavailable, why)
        })?;
        let ((server, url), now) = (context.urls(head)?, Timestamp::now());
        let token = token.verify(&keys, now).map_err(unauthenticated)?;
        let target = RequestTarget { method: &head.method, url: &url };
        let nonce = wimse::verify_proof(token, target, &head.headers, server, now)
            .map_err(unauthenticated)?;
        // Another replica's clock may be behind this one's.
        let kept_until = now.after(MAX_LIFETIME * 2);
        match context.engine.is_first_use(&["wimse", &token.subject, &nonce], kept_until).await? {
            true => Ok(()),
            false => Err(unauthenticated("the proof has been used before")),
        }
    }

    /// Whom a token signs in, while it is in date and its key is still its domain's. Its proof must
    /// have been checked when its request came.
    pub(super) fn verify(&self, credential: &WorkloadCredential) -> Result<SignedIn, SignInError> {
        let (unverified, keys) = self.find(credential)?;
        let keys = keys.get(Duration::MAX).unwrap_or_default();
        let token = unverified.verify(&keys, Timestamp::now()).map_err(SignInError::Workload)?;
        let scopes = self.workloads.scopes(&token.subject);
        Ok(SignedIn {
            caller: Caller::issued(unverified.trust_domain(), &token.subject, scopes),
            expires: UNIX_EPOCH
                .checked_add(Duration::from_millis(token.expires.millis().unsigned_abs())),
        })
    }

    fn find<'a>(
        &self,
        credential: &'a WorkloadCredential,
    ) -> Result<(&'a UnverifiedToken, &DomainKeys), SignInError> {
        let token = credential.token.as_ref().map_err(|why| SignInError::Workload(why.clone()))?;
        let unknown = SignInError::Invalid("the workload's trust domain is not known here");
        Ok((token, self.keys_of(token.trust_domain()).ok_or(unknown)?))
    }

    fn keys_of(&self, domain: &str) -> Option<&DomainKeys> {
        self.domains.iter().find(|(id, _)| id == domain).map(|(_, keys)| keys)
    }
}

impl DomainKeys {
    fn get(&self, max_age: Duration) -> Option<Arc<JwkSet>> {
        match self {
            Self::Given(keys) => Some(Arc::clone(keys)),
            Self::Fetched(fetched) => fetched.get(max_age),
        }
    }
}

impl SignInMethod for TrustDomains {
    fn is_enabled(&self) -> bool {
        !self.domains.is_empty()
    }

    fn hint(&self) -> String {
        "a Workload-Identity-Token with its proof (WIMSE)".to_owned()
    }

    fn still_accepts(&self, caller: &Caller) -> bool {
        caller.name().split_once('#').is_some_and(|(domain, id)| {
            self.keys_of(domain).is_some() && self.workloads.still_grants(id, caller)
        })
    }
}
