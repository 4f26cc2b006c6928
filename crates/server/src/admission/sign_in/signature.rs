//! Callers who sign each request (RFC 9421, as Web Bot Auth), and their keys.

use std::sync::Arc;
use std::time::{Duration, Instant};

use duta_engine::ext::*;
use duta_engine::{Caller, Engine};
use duta_net::{Connector, Request, UrlSource};
use duta_trust::http_signature::RequestTarget;
use duta_trust::web_bot_auth::{self, ClaimedSigner, DIRECTORY, MAX_AGE};
use duta_trust::{Jwk, JwkExt, JwkSet};
use duta_types::{Error, ErrorKind, Timestamp};
use http::request::Parts;
use parking_lot::Mutex;
use url::Url;

use super::{SignInError, SignInMethod, covers};
use crate::SettingsError;
use crate::admission::web_url;

/// It is no URL, so no issuer of tokens can have this name.
const ISSUER: &str = "web-bot-auth";
/// How soon a key that its signer has withdrawn stops working.
const REFRESH_INTERVAL: Duration = Duration::from_secs(5 * 60);
/// Anyone can send a signature with an unknown key id, so a directory is read no more often than this.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(10);
const MAX_DIRECTORY_BYTES: usize = 64 << 10;

/// An agent that signs in by signing each request.
#[derive(Clone, Debug)]
pub struct Signer {
    url: String,
    key: Option<String>,
    scopes: Vec<String>,
}

impl Signer {
    /// The agent whose `Signature-Agent` is the origin `url`. Its keys are read from its directory.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), key: None, scopes: Vec::new() }
    }

    /// Takes only this Ed25519 key, given as the `x` of its JWK, and reads no directory.
    pub fn key(self, x: impl Into<String>) -> Self {
        Self { key: Some(x.into()), ..self }
    }

    /// Grants these scopes.
    pub fn scopes(self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { scopes: scopes.into_iter().map(Into::into).collect(), ..self }
    }
}

/// What checking a signature needs beside the request.
#[derive(Clone, Copy)]
pub(crate) struct SignatureContext<'a> {
    /// The URL of `/` as the operator knows it. A request's own `Host` could be another server's,
    /// which was sent that request and is replaying it here.
    pub(crate) url: Option<&'a str>,
    /// The engine, which remembers the nonces that have been used.
    pub(crate) engine: &'a Engine,
}

pub(crate) struct Signers(Vec<ListedSigner>);

struct ListedSigner {
    origin: String,
    caller: Caller,
    pinned: Option<Jwk>,
    directory: Arc<KeyDirectory>,
}

#[derive(Default)]
struct KeyDirectory {
    /// The keys, and the time of their fetch.
    keys: Mutex<Option<(JwkSet, Instant)>>,
    /// Held through a fetch. It has the time at which the last one ended.
    last_fetch: tokio::sync::Mutex<Option<Instant>>,
}

impl Signers {
    pub(crate) fn new(signers: Vec<Signer>, before: Option<&Self>) -> Result<Self, SettingsError> {
        let mut all = Self(Vec::new());
        for Signer { url, key, scopes } in signers {
            let refuse = |why: &str| SettingsError::Auth(format!("a signer cannot be used: {why}"));
            let origin = web_url(&url).filter(|url| url.path() == "/" && url.query().is_none());
            let origin = origin
                .ok_or_else(|| refuse("its `url` must be like \"https://partner.example\""))?;
            let origin = origin.origin().ascii_serialization();
            if all.named(&origin).is_some() {
                return Err(refuse(&format!("{origin} is listed twice")));
            }
            let not_a_key = || refuse("its `key` must be the `x` of an Ed25519 JWK");
            let pinned = key.map(|x| Jwk::from_ed25519_x(&x).ok_or_else(not_a_key)).transpose()?;
            let earlier = before.and_then(|before| before.named(&origin));
            let directory =
                earlier.map(|earlier| Arc::clone(&earlier.directory)).unwrap_or_default();
            let caller = Caller::issued(ISSUER, &origin, scopes);
            all.0.push(ListedSigner { caller, origin, pinned, directory });
        }
        Ok(all)
    }

    /// Whom a signature that has been verified signs in, while its signer and key are still known.
    pub(super) fn caller(&self, claimed: &ClaimedSigner) -> Result<Caller, SignInError> {
        match self.named(&claimed.agent) {
            Some(signer) if signer.key(&claimed.key_id, Duration::MAX).is_some() => {
                Ok(signer.caller.clone())
            }
            _ => Err(SignInError::Invalid("the signer or its key is no longer known")),
        }
    }

    /// Checks the request's signature, and that it has never been seen before.
    pub(crate) async fn verify(
        &self,
        claimed: &ClaimedSigner,
        head: &Parts,
        context: SignatureContext<'_>,
        connector: Option<&Connector>,
        max_key_age: Duration,
    ) -> Result<(), Error> {
        let signer = self.named(&claimed.agent);
        let signer = signer.ok_or_else(|| unauthenticated("that signer is not known here"))?;
        let base = context.url.ok_or_else(|| {
            unauthenticated("this server needs a `public_url` to check a signature")
        })?;
        let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
        let url = Url::parse(&format!("{}{path}", base.trim_end_matches('/')))
            .map_err(unauthenticated)?;
        let (target, now) = (RequestTarget { method: &head.method, url: &url }, Timestamp::now());
        let (signature, nonce) =
            web_bot_auth::read(target, &head.headers, now).map_err(unauthenticated)?;
        if let Some(connector) =
            connector.filter(|_| signer.key(&claimed.key_id, REFRESH_INTERVAL).is_none())
        {
            signer.refresh(connector).await;
        }
        // An outage of the directory is not a failed sign-in, or it would lock out the address.
        if !signer.has_keys(max_key_age) {
            let origin = &signer.origin;
            let why = format!("the signature cannot be checked: {origin} gives no keys at present");
            return Err(Error::new(ErrorKind::Unavailable, why));
        }
        let key = signer.key(&claimed.key_id, max_key_age);
        let key = key.ok_or_else(|| unauthenticated("the key is not one of the signer's"))?;
        signature.verify(&key).map_err(unauthenticated)?;
        // A signature may be dated ahead by as much as it may be old.
        let names = ["signature", &claimed.key_id, &nonce];
        match context.engine.is_first_use(&names, now.after(MAX_AGE * 3)).await? {
            true => Ok(()),
            false => Err(unauthenticated("the signature has been used before")),
        }
    }

    fn named(&self, agent: &str) -> Option<&ListedSigner> {
        let origin = Url::parse(agent).ok()?.origin().ascii_serialization();
        self.0.iter().find(|signer| signer.origin == origin)
    }
}

impl SignInMethod for Signers {
    fn is_enabled(&self) -> bool {
        !self.0.is_empty()
    }

    fn hint(&self) -> String {
        "a signed request (Web Bot Auth)".to_owned()
    }

    fn still_accepts(&self, caller: &Caller) -> bool {
        self.0.iter().any(|signer| covers(&signer.caller, caller))
    }
}

impl ListedSigner {
    fn has_keys(&self, max_age: Duration) -> bool {
        self.pinned.is_some()
            || self.directory.keys.lock().as_ref().is_some_and(|(_, at)| at.elapsed() < max_age)
    }

    fn key(&self, thumbprint: &str, max_age: Duration) -> Option<Jwk> {
        let is_it = |key: &&Jwk| key.thumbprint() == thumbprint;
        match (&self.pinned, &*self.directory.keys.lock()) {
            (Some(pinned), _) => Some(pinned).filter(is_it).cloned(),
            (None, Some((keys, at))) if at.elapsed() < max_age => {
                keys.keys.iter().find(is_it).cloned()
            }
            (None, _) => None,
        }
    }

    async fn refresh(&self, connector: &Connector) {
        let mut last_fetch = self.directory.last_fetch.lock().await;
        if self.pinned.is_some() || last_fetch.is_some_and(|at| at.elapsed() < MIN_FETCH_INTERVAL) {
            return;
        }
        // It is set before the fetch too, so that a caller cannot skip the wait by hanging up.
        *last_fetch = Some(Instant::now());
        match self.fetch(connector).await {
            Ok(keys) => *self.directory.keys.lock() = Some((keys, Instant::now())),
            Err(error) => tracing::warn!(signer = self.origin, "its keys cannot be read: {error}"),
        }
        *last_fetch = Some(Instant::now());
    }

    async fn fetch(
        &self,
        connector: &Connector,
    ) -> Result<JwkSet, Box<dyn std::error::Error + Send + Sync>> {
        let request = Request::get(format!("{}{DIRECTORY}", self.origin).parse()?);
        let reply =
            connector.send(request.timeout(MIN_FETCH_INTERVAL), UrlSource::Operator).await?;
        if reply.status() != 200 {
            return Err(format!("its directory answered {}", reply.status()).into());
        }
        let keys = serde_json::from_slice(&reply.bytes(MAX_DIRECTORY_BYTES).await?);
        keys.map_err(|_| "its directory is not a set of keys".into())
    }
}

fn unauthenticated(why: impl ToString) -> Error {
    Error::new(ErrorKind::Unauthenticated, why.to_string())
}
