//! Who may sign in, as the settings now stand. A reload makes a new roster.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use duta_engine::Caller;
use duta_engine::ext::*;
use duta_trust::token::TokenError;
use duta_types::{Error, ErrorKind};

use super::certificate::NO_TRUST_DOMAIN;
use super::credential::Credential;
use super::front::Front;
use super::issuer::{Provider, is_same};
use super::keys::Keys;
use super::signers::Signers;
use super::tokens::{Tokens, Trusted};
use super::{Auth, Authorities, ClientCertificate, Revision, spiffe};
use crate::{RequestLimits, SettingsError};

/// Who gets in with no credential.
#[derive(Clone, Debug)]
pub(crate) enum Mode {
    /// Nothing is configured, so this machine does.
    Local(Caller),
    /// Whoever the platform in front has let through.
    Front(Front),
    /// Anyone, as an anonymous caller.
    Public,
    Closed,
}

pub(crate) struct Roster {
    pub(crate) mode: Mode,
    pub(crate) takes_certificates: bool,
    keys: Keys,
    tokens: Tokens,
    pub(super) signers: Signers,
    workloads: Workloads,
}

/// Whom a credential signs in, and until when.
#[derive(Clone)]
pub(super) struct Identity {
    pub(super) caller: Caller,
    pub(super) expires: Option<SystemTime>,
}

/// Why a credential signs nobody in. None of these quotes it.
pub(super) enum Refusal {
    Bad(&'static str),
    Token(TokenError),
    /// The issuer may have a newer key.
    OtherKey(Arc<Provider>, TokenError),
    NoKeys(Arc<Provider>),
}

/// The scopes of those whose credential has a name and nothing more.
pub(super) struct Workloads(HashMap<String, Vec<String>>);

impl Roster {
    pub(super) fn new(
        auth: Auth,
        takes_certificates: bool,
        before: Option<&Self>,
        limits: &RequestLimits,
        revision: &Revision,
    ) -> Result<Self, SettingsError> {
        let has_sign_in = takes_certificates || auth.has_sign_in();
        // Removing the last key must not open a running server to all of this machine.
        let was_local = before.is_none_or(|before| matches!(before.mode, Mode::Local(_)));
        let mode = match auth {
            Auth { front: true, .. } if has_sign_in || auth.public => {
                let why = "`auth.front` leaves sign-in to the platform in front, so it cannot go \
                           with `public`, API keys, issuers, signers or `tls.client_ca`";
                return Err(SettingsError::Auth(why.to_owned()));
            }
            Auth { front: true, .. } => Mode::Front(Front::new(auth.front_user_header.as_deref())?),
            Auth { front_user_header: Some(_), .. } => {
                let why = "`auth.front_user_header` needs `auth.front = true`, since anyone who \
                           reaches the port can send that header";
                return Err(SettingsError::Auth(why.to_owned()));
            }
            Auth { public: true, .. } => Mode::Public,
            _ if was_local && !has_sign_in => Mode::Local(Caller::local()),
            _ => Mode::Closed,
        };
        let signers = Signers::new(auth.signers, before.map(|before| &before.signers))?;
        let before = before.map(Self::issuers).unwrap_or_default();
        let tokens = Tokens::new(&auth.issuers, before, limits, revision)?;
        let workloads = Workloads::new(auth.workloads, takes_certificates, &tokens.issuers)?;
        Ok(Self {
            mode,
            takes_certificates,
            keys: Keys::new(auth.keys)?,
            tokens,
            signers,
            workloads,
        })
    }

    pub(crate) fn has_keys(&self) -> bool {
        !self.keys.is_empty()
    }

    pub(crate) fn issuers(&self) -> &[Trusted] {
        &self.tokens.issuers
    }

    pub(crate) fn has_signers(&self) -> bool {
        !self.signers.is_empty()
    }

    pub(crate) fn has_sign_in(&self) -> bool {
        self.has_keys()
            || self.has_signers()
            || !self.issuers().is_empty()
            || self.takes_certificates
    }

    /// Checks a credential of any kind, with no I/O. It is asked again for as long as a stream is open.
    pub(super) fn identify(
        &self,
        credential: &Credential,
        authorities: impl FnOnce() -> Option<Authorities>,
    ) -> Result<Identity, Refusal> {
        let key = |digest, name| {
            let caller = self.keys.holder(digest, name).cloned();
            let identity = caller.map(|caller| Identity { caller, expires: None });
            identity.ok_or(Refusal::Bad("the credential is not valid"))
        };
        match credential {
            Credential::Key { digest, name, .. } => key(digest, name.as_deref()),
            Credential::Token { digest, .. } if self.issuers().is_empty() => key(digest, None),
            Credential::Token { digest, text } => {
                key(digest, None).or_else(|_| self.tokens.identify(digest, text, &self.workloads))
            }
            Credential::Signature(claimant) => match self.signers.holder(claimant) {
                Some(caller) => Ok(Identity { caller, expires: None }),
                None => Err(Refusal::Bad("the signer or its key is no longer known")),
            },
            Credential::Certificate(certificate) => self.holder_of(certificate, authorities()),
            Credential::Unusable(why) => Err(Refusal::Bad(why)),
        }
    }

    fn holder_of(
        &self,
        certificate: &ClientCertificate,
        authorities: Option<Authorities>,
    ) -> Result<Identity, Refusal> {
        let expires = authorities.and_then(|authorities| certificate.expiry(&authorities));
        let why = match (expires, certificate.name()) {
            (None, _) => "the client certificate's CA is no longer trusted",
            (Some(expires), _) if expires <= SystemTime::now() => {
                "the client certificate has expired"
            }
            (_, None) => "the client certificate needs one SPIFFE id, or else a DNS name",
            (_, Some((issuer, name))) => {
                let caller = Caller::issued(issuer, name, self.workloads.scopes(name));
                return Ok(Identity { caller, expires });
            }
        };
        Err(Refusal::Bad(why))
    }

    /// Whether one who signed in earlier could still do so, with the same scopes. No credential is
    /// stored, so this goes by what the settings list.
    pub(crate) fn still_lists(&self, caller: &Caller) -> bool {
        let covers = |granted: &[String]| caller.scopes().iter().all(|it| granted.contains(it));
        match &self.mode {
            Mode::Local(one) => return one.owner() == caller.owner(),
            Mode::Front(front) => return front.lists(caller),
            mode if caller.is_anonymous() => return matches!(mode, Mode::Public),
            _ => {}
        }
        let mut holders = self.keys.holders().chain(self.signers.holders());
        if holders.any(|holder| holder.owner() == caller.owner() && covers(holder.scopes())) {
            return true;
        }
        let Some((issuer, subject)) = caller.name().split_once('#') else { return false };
        let is_trusted = self.issuers().iter().any(|it| is_same(&it.provider.url, issuer));
        match issuer == NO_TRUST_DOMAIN || spiffe::trust_domain(issuer).is_some() {
            true => {
                (is_trusted || self.takes_certificates) && covers(&self.workloads.scopes(subject))
            }
            false => is_trusted,
        }
    }

    /// Whether a caller has the API key with this digest.
    pub(crate) fn has_key(&self, digest: &[u8; 32]) -> bool {
        self.keys.holder(digest, None).is_some()
    }

    /// The refusal of a request that has no credential, which says what would do.
    pub(super) fn needs_sign_in(&self) -> Error {
        let key =
            self.has_keys().then(|| "an API key as X-API-Key, or as a bearer token".to_owned());
        let tokens =
            self.issuers().iter().map(|it| format!("a bearer token from {}", it.provider.url));
        let certificate = self.takes_certificates.then(|| "a client certificate".to_owned());
        let signed = self.has_signers().then(|| "a signed request (Web Bot Auth)".to_owned());
        let ways: Vec<_> = key.into_iter().chain(tokens).chain(signed).chain(certificate).collect();
        let message = match ways.is_empty() {
            true => "this agent needs sign-in, and takes no credential just now".to_owned(),
            false => format!("this agent needs sign-in: send {}", ways.join("; or ")),
        };
        Error::new(ErrorKind::Unauthenticated, message)
    }
}

impl Workloads {
    fn new(
        listed: Vec<(String, Vec<String>)>,
        takes_certificates: bool,
        issuers: &[Trusted],
    ) -> Result<Self, SettingsError> {
        let mut scopes = HashMap::new();
        for (id, granted) in listed {
            let domain = spiffe::trust_domain(&id);
            let is_host = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '.' | '-' | '_');
            let why = if domain.is_none() && (id.is_empty() || !id.chars().all(is_host)) {
                "its `id` must be like \"spiffe://example.org/billing\", or a DNS name in lower case"
            } else if !takes_certificates
                && !issuers.iter().any(|it| Some(&*it.provider.url) == domain)
            {
                "it could not sign in; set `tls.client_ca`, or list its trust domain as an issuer"
            } else if scopes.insert(id.clone(), granted).is_some() {
                "it is listed twice"
            } else {
                continue;
            };
            return Err(SettingsError::Auth(format!("the workload {id:?} cannot be used: {why}")));
        }
        Ok(Self(scopes))
    }

    pub(super) fn scopes(&self, id: &str) -> Vec<String> {
        self.0.get(id).cloned().unwrap_or_default()
    }
}

impl From<TokenError> for Refusal {
    fn from(error: TokenError) -> Self {
        Self::Token(error)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Bad(why) => Self::new(ErrorKind::Unauthenticated, why),
            Refusal::Token(why) | Refusal::OtherKey(_, why) => {
                Self::new(ErrorKind::Unauthenticated, why.to_string())
            }
            // The token may be good, and a 401 would make its holder throw it away.
            Refusal::NoKeys(provider) => Self::new(
                ErrorKind::Unavailable,
                format!(
                    "the token cannot be checked: the keys of {} cannot be fetched",
                    provider.url
                ),
            ),
        }
    }
}
