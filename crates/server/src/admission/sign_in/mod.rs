//! The ways to sign in, as the settings now stand. A reload makes a new [`AuthConfig`].
//!
//! docs/internals/architecture.md has the steps to add a way to sign in.

mod api_key;
mod certificate;
mod fetched_keys;
pub(super) mod header;
mod host;
mod signature;
pub(super) mod spiffe;
mod token;
mod wimse;
mod workloads;

use std::sync::Arc;
use std::time::SystemTime;

use duta_engine::Caller;
use duta_engine::ext::CallerExt;
use duta_trust::token::TokenError;
use duta_trust::web_bot_auth::{self, ClaimedSigner};
use duta_trust::wimse::WimseError;
use duta_types::{Error, ErrorKind};
use http::request::Parts;

pub(crate) use api_key::KEY_HEADER;
pub use api_key::{ApiKey, LONG_KEY_BYTES, check_api_key};
pub use certificate::CertificateCheck;
pub(crate) use certificate::{ClientCaVerifier, ClientCertificate};
pub use host::HostCaller;
pub(crate) use signature::SignatureContext;
pub use signature::Signer;
pub(super) use token::TrustedIssuer;
pub use wimse::TrustDomain;

use super::{AccessMode, Auth, AuthRevision, IdentityProvider};
use crate::{RequestLimits, SettingsError};
use api_key::ApiKeys;
use certificate::ClientCertificates;
use header::HeaderSecret;
use host::HostCallers;
use signature::Signers;
use token::AccessTokens;
use wimse::{TrustDomains, WorkloadCredential};
use workloads::Workloads;

/// What the settings say of one way to sign in. [`AuthConfig`] finds and verifies its credential.
trait SignInMethod {
    /// Whether the settings let anyone sign in this way.
    fn is_enabled(&self) -> bool;

    /// What to send, for the refusal of a request that has no credential.
    fn hint(&self) -> String;

    /// Whether `caller`, who signed in earlier, could still sign in this way with the same scopes.
    /// No credential is stored, so this goes by what the settings list.
    fn still_accepts(&self, caller: &Caller) -> bool;
}

/// What a request offers as proof of who sent it. A stream keeps it, to be checked again.
pub(super) enum Credential {
    /// An API key or an access token.
    Secret(HeaderSecret),
    /// A signature, which is verified once, when its request arrives. Later checks ask only whether
    /// its key is still known.
    Signature(ClaimedSigner),
    /// A workload's identity token. Its proof too is verified only once.
    Workload(Box<WorkloadCredential>),
    Certificate(Arc<ClientCertificate>),
    Host(HostCaller),
    /// Something that was meant as a credential, and why it is none.
    Unusable(&'static str),
}

/// An [`Auth`] that has been checked, and is ready to verify credentials.
pub(crate) struct AuthConfig {
    pub(crate) mode: AccessMode,
    keys: ApiKeys,
    tokens: AccessTokens,
    pub(super) signers: Signers,
    pub(super) trust_domains: TrustDomains,
    certificates: ClientCertificates,
    /// What a client certificate must pass with each request, beyond its chain.
    pub(super) certificate_check: Option<Arc<dyn CertificateCheck>>,
    host: HostCallers,
}

/// Whom a credential signs in, and until when.
#[derive(Clone)]
pub(super) struct SignedIn {
    pub(super) caller: Caller,
    pub(super) expires: Option<SystemTime>,
}

/// Why a credential signs nobody in. None of these quotes the credential.
pub(super) enum SignInError {
    Invalid(&'static str),
    Token(TokenError),
    Workload(WimseError),
    /// No known key verifies the token, but its issuer may have a newer one.
    OtherKey(Arc<IdentityProvider>, TokenError),
    /// The keys of the token's issuer have not been fetched lately.
    NoKeys(Arc<IdentityProvider>),
}

impl AuthConfig {
    /// On a reload, `before` is the configuration that was in force. Keys that it fetched are kept.
    pub(super) fn new(
        auth: Auth,
        takes_certificates: bool,
        before: Option<&Self>,
        limits: &RequestLimits,
        revision: &AuthRevision,
    ) -> Result<Self, SettingsError> {
        let has_sign_in = takes_certificates || auth.has_sign_in();
        let mode = AccessMode::new(&auth, has_sign_in, before.map(|before| &before.mode))?;
        let signers = Signers::new(auth.signers, before.map(|before| &before.signers))?;
        let known = before.map(Self::issuers).unwrap_or_default();
        let issuers = TrustedIssuer::list(&auth.issuers, known, limits, revision)?;
        let is_trusted = |domain: &str| {
            issuers.iter().any(|it| it.provider.url == domain)
                || auth.trust_domains.iter().any(|it| it.id == domain)
        };
        let workloads = Arc::new(Workloads::new(auth.workloads, takes_certificates, is_trusted)?);
        let known = before.map(|before| &before.trust_domains);
        Ok(Self {
            mode,
            keys: ApiKeys::new(auth.keys)?,
            tokens: AccessTokens::new(issuers, Arc::clone(&workloads), limits),
            signers,
            trust_domains: TrustDomains::new(auth.trust_domains, Arc::clone(&workloads), known)?,
            certificate_check: auth.certificate_check,
            certificates: ClientCertificates { is_enabled: takes_certificates, workloads },
            host: HostCallers { is_enabled: auth.host_callers },
        })
    }

    /// The ways to sign in that are enabled, in the order that a refusal lists them.
    fn methods(&self) -> impl Iterator<Item = &dyn SignInMethod> {
        let all: [&dyn SignInMethod; _] = [
            &self.keys,
            &self.tokens,
            &self.signers,
            &self.trust_domains,
            &self.certificates,
            &self.host,
        ];
        all.into_iter().filter(|method| method.is_enabled())
    }

    /// Finds the one credential that decides who is calling, even if it turns out to be wrong.
    ///
    /// The host's caller comes first, since the `Authorization` header may be the host's own. A
    /// certificate comes last, since it speaks for a whole connection, which may be a gateway's.
    pub(super) fn credential(&self, head: &Parts) -> Option<Credential> {
        let host =
            || self.host.is_enabled.then(|| head.extensions.get().cloned())?.map(Credential::Host);
        let secret = || {
            Some(header::read(&head.headers)?.map_or_else(Credential::Unusable, Credential::Secret))
        };
        // Some agents sign all that they send, so a signature means nothing where no signer is listed.
        let signature = || {
            let signer =
                self.has_signers().then(|| web_bot_auth::claimed_signer(&head.headers))??;
            let why = "the signature is malformed, or does not cover Signature-Agent";
            Some(signer.map_or(Credential::Unusable(why), Credential::Signature))
        };
        let certificate = || head.extensions.get().cloned().map(Credential::Certificate);
        let workload =
            || Some(Credential::Workload(self.trust_domains.credential(&head.headers)?.into()));
        host().or_else(workload).or_else(secret).or_else(signature).or_else(certificate)
    }

    /// Checks a credential, with no I/O. It is checked again for as long as a stream is open.
    pub(super) fn verify(
        &self,
        credential: &Credential,
        client_ca: impl FnOnce() -> Option<ClientCaVerifier>,
    ) -> Result<SignedIn, SignInError> {
        let lasting = |caller| SignedIn { caller, expires: None };
        match credential {
            // An API key may have the shape of a JWT too, so keys are tried first.
            Credential::Secret(secret) => match (self.keys.caller(secret), &secret.jwt) {
                (Some(caller), _) => Ok(lasting(caller.clone())),
                (None, Some(jwt)) if self.tokens.is_enabled() => {
                    self.tokens.verify(&secret.digest, jwt)
                }
                (None, _) => Err(SignInError::Invalid("the credential is not valid")),
            },
            Credential::Signature(signer) => self.signers.caller(signer).map(lasting),
            Credential::Workload(workload) => self.trust_domains.verify(workload),
            Credential::Certificate(certificate) => {
                self.certificates.verify(certificate, client_ca())
            }
            Credential::Host(caller) => self.host.caller(caller).map(lasting),
            Credential::Unusable(why) => Err(SignInError::Invalid(why)),
        }
    }

    /// Whether a caller who got in earlier could still do so, with the same scopes.
    pub(crate) fn still_accepts(&self, caller: &Caller) -> bool {
        match &self.mode {
            AccessMode::Local(local) => local.owner() == caller.owner(),
            AccessMode::Front(front) => front.accepts(caller),
            mode if caller.is_anonymous() => matches!(mode, AccessMode::Public),
            _ => self.methods().any(|method| method.still_accepts(caller)),
        }
    }

    /// The refusal of a request that has no credential, which says what to send.
    pub(super) fn needs_sign_in(&self) -> Error {
        let hints: Vec<_> = self.methods().map(SignInMethod::hint).collect();
        let message = match hints.is_empty() {
            true => "this agent needs sign-in, and takes no credential just now".to_owned(),
            false => format!("this agent needs sign-in: send {}", hints.join("; or ")),
        };
        Error::new(ErrorKind::Unauthenticated, message)
    }

    pub(crate) fn has_sign_in(&self) -> bool {
        self.methods().next().is_some()
    }

    pub(crate) fn has_keys(&self) -> bool {
        self.keys.is_enabled()
    }

    /// Whether a caller has the API key with this digest.
    pub(crate) fn has_key(&self, digest: &[u8; 32]) -> bool {
        self.keys.contains(digest)
    }

    pub(crate) fn issuers(&self) -> &[TrustedIssuer] {
        &self.tokens.issuers
    }

    pub(crate) fn has_signers(&self) -> bool {
        self.signers.is_enabled()
    }

    pub(crate) fn takes_workloads(&self) -> bool {
        self.trust_domains.is_enabled()
    }

    pub(crate) fn takes_certificates(&self) -> bool {
        self.certificates.is_enabled
    }
}

/// Whether `now` is the same caller as `earlier`, and has all the scopes that it had.
pub(super) fn covers(now: &Caller, earlier: &Caller) -> bool {
    now.owner() == earlier.owner() && earlier.scopes().iter().all(|scope| now.has_scope(scope))
}

impl From<TokenError> for SignInError {
    fn from(error: TokenError) -> Self {
        Self::Token(error)
    }
}

impl From<SignInError> for Error {
    fn from(error: SignInError) -> Self {
        match error {
            SignInError::Invalid(why) => Self::new(ErrorKind::Unauthenticated, why),
            SignInError::Workload(why) => Self::new(ErrorKind::Unauthenticated, why.to_string()),
            SignInError::Token(why) | SignInError::OtherKey(_, why) => {
                Self::new(ErrorKind::Unauthenticated, why.to_string())
            }
            // The token may be good, and a 401 would make its holder throw it away.
            SignInError::NoKeys(provider) => {
                let url = &provider.url;
                let why =
                    format!("the token cannot be checked: the keys of {url} cannot be fetched");
                Self::new(ErrorKind::Unavailable, why)
            }
        }
    }
}
