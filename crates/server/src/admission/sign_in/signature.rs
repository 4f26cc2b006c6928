//! Callers who sign each request (RFC 9421, as Web Bot Auth), and their keys.

use std::sync::Arc;
use std::time::Duration;

use duta_engine::ext::*;
use duta_engine::{Caller, Engine};
use duta_net::Connector;
use duta_trust::http_signature::RequestTarget;
use duta_trust::web_bot_auth::{self, ClaimedSigner, DIRECTORY, MAX_AGE};
use duta_trust::{Jwk, JwkExt};
use duta_types::{Error, ErrorKind, Timestamp};
use http::request::Parts;
use url::Url;

use super::fetched_keys::{FetchedKeys, REFRESH_INTERVAL};
use super::{SignInError, SignInMethod, covers};
use crate::SettingsError;
use crate::admission::web_url;

/// It is no URL, so no issuer of tokens can have this name.
const ISSUER: &str = "web-bot-auth";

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

impl<'a> SignatureContext<'a> {
    /// The server's URL, and that of the request.
    pub(super) fn urls(self, head: &Parts) -> Result<(&'a str, Url), Error> {
        let base = self.url.ok_or_else(|| {
            unauthenticated("this server needs a `public_url` to check a signature")
        })?;
        let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
        let url = Url::parse(&format!("{}{path}", base.trim_end_matches('/')));
        Ok((base, url.map_err(unauthenticated)?))
    }
}

pub(crate) struct Signers(Vec<ListedSigner>);

struct ListedSigner {
    origin: String,
    caller: Caller,
    pinned: Option<Jwk>,
    directory: Arc<FetchedKeys>,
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
            let directory = earlier.map_or_else(
                || FetchedKeys::new(format!("{origin}{DIRECTORY}")),
                |it| Arc::clone(&it.directory),
            );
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
        let (_, url) = context.urls(head)?;
        let (target, now) = (RequestTarget { method: &head.method, url: &url }, Timestamp::now());
        let (signature, nonce) =
            web_bot_auth::read(target, &head.headers, now).map_err(unauthenticated)?;
        if let Some(connector) = connector.filter(|_| {
            signer.pinned.is_none() && signer.key(&claimed.key_id, REFRESH_INTERVAL).is_none()
        }) {
            signer.directory.refresh(connector, &signer.origin).await;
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
        self.pinned.is_some() || self.directory.get(max_age).is_some()
    }

    fn key(&self, thumbprint: &str, max_age: Duration) -> Option<Jwk> {
        let is_it = |key: &&Jwk| key.thumbprint() == thumbprint;
        match &self.pinned {
            Some(pinned) => Some(pinned).filter(is_it).cloned(),
            None => self.directory.get(max_age)?.keys.iter().find(is_it).cloned(),
        }
    }
}

pub(super) fn unauthenticated(why: impl ToString) -> Error {
    Error::new(ErrorKind::Unauthenticated, why.to_string())
}
