//! Who is calling, and whether they are within their rates. It is decided once, before a body is read,
//! and in the same way for every binding. The ways to sign in are in [`sign_in`].

mod auth;
mod challenge;
mod local;
mod mode;
mod overload;
mod provider;
mod proxy;
mod rate;
mod sign_in;
mod stream_expiry;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use duta_engine::Caller;
use duta_engine::ext::*;
use duta_net::Connector;
use duta_trust::token::TokenError;
use duta_types::{Error, ErrorKind};
use futures_util::future::join_all;
use http::request::Parts;
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;

pub(crate) use auth::web_url;
pub use auth::{Auth, AuthExt, Issuer, check_issuer};
pub(crate) use challenge::{challenge, resource_metadata};
pub(crate) use local::{ForeignPeer, authority};
pub(crate) use mode::AccessMode;
pub(crate) use overload::{Admission, Lane, LoadShedder};
pub(crate) use provider::IdentityProvider;
pub(crate) use proxy::{TrustedProxies, forwarded_origin};
pub(crate) use rate::RateLimiter;
pub use rate::{Rate, RateError};
pub use sign_in::{
    ApiKey, CertificateCheck, HostCaller, LONG_KEY_BYTES, Signer, TrustDomain, check_api_key,
};
pub(crate) use sign_in::{
    AuthConfig, ClientCaVerifier, ClientCertificate, KEY_HEADER, SignatureContext,
};

use crate::cors::Cors;
use crate::{RequestLimits, SettingsError};
use sign_in::{Credential, SignInError};

/// How long a start waits for its issuers, so that the first card has their flows.
const ISSUER_WAIT: Duration = Duration::from_secs(3);

/// Finds the caller of each request, and holds callers to their rates. Each version of the settings
/// has one of its own.
pub(crate) struct Authenticator {
    shared: Arc<SignInState>,
    limits: RequestLimits,
    pub(crate) proxies: TrustedProxies,
    cors: Cors,
    per_ip: Arc<RateLimiter>,
    per_caller: Arc<RateLimiter>,
    failures: Arc<RateLimiter>,
    pub(crate) admin_failures: Arc<RateLimiter>,
}

/// Who may sign in now. All versions share it, so a stream that began under an earlier one follows it.
struct SignInState {
    config: RwLock<Arc<AuthConfig>>,
    client_ca: RwLock<Option<ClientCaVerifier>>,
    /// Whether the configuration has ceased to name the file that `client_ca` is from.
    is_client_ca_withdrawn: AtomicBool,
    peers: Mutex<local::LocalPeers>,
    revision: AuthRevision,
    connector: RwLock<Option<Connector>>,
}

/// The caller of a request that has been let in.
pub(crate) struct Authenticated {
    pub(crate) caller: Caller,
    /// It signed in by a signature, so its body must be the one that was signed.
    pub(crate) has_signed: bool,
}

/// Counts the changes to who may sign in, which cards and open streams follow.
#[derive(Clone, Default)]
struct AuthRevision(watch::Sender<u64>);

impl AuthRevision {
    fn advance(&self) {
        self.0.send_modify(|count| *count += 1);
    }
}

impl Authenticator {
    pub(crate) fn new(
        auth: Auth,
        client_ca: Option<ClientCaVerifier>,
        limits: &RequestLimits,
        proxies: TrustedProxies,
        cors: Cors,
    ) -> Result<Self, SettingsError> {
        let revision = AuthRevision::default();
        let config = AuthConfig::new(auth, client_ca.is_some(), None, limits, &revision)?;
        let shared = SignInState {
            config: RwLock::new(config.into()),
            client_ca: RwLock::new(client_ca),
            is_client_ca_withdrawn: AtomicBool::new(false),
            peers: Mutex::default(),
            revision,
            connector: RwLock::default(),
        };
        let failures = || RateLimiter::of_failed_sign_ins(&limits.failed_sign_ins).into();
        let per_ip =
            RateLimiter::new("anonymous calls from this address", "per_ip", &limits.per_ip);
        Ok(Self {
            shared: shared.into(),
            limits: limits.clone(),
            proxies,
            cors,
            per_ip: per_ip.into(),
            per_caller: RateLimiter::new("calls", "per_caller", &limits.per_caller).into(),
            failures: failures(),
            admin_failures: failures(),
        })
    }

    /// The authenticator of the next settings. A rate that stays the same keeps its counts.
    pub(crate) fn successor(
        &self,
        limits: &RequestLimits,
        proxies: TrustedProxies,
        cors: Cors,
    ) -> Self {
        Self {
            shared: Arc::clone(&self.shared),
            limits: limits.clone(),
            proxies,
            cors,
            per_ip: self.per_ip.with_rates(&limits.per_ip),
            per_caller: self.per_caller.with_rates(&limits.per_caller),
            failures: self.failures.with_rates(&limits.failed_sign_ins),
            admin_failures: self.admin_failures.with_rates(&limits.failed_sign_ins),
        }
    }

    /// Why a connection is not the local caller's, on a server that has one. `own` is the address
    /// that was dialled, which a host application does not tell.
    pub(crate) fn foreign_peer(
        &self,
        peer: SocketAddr,
        own: Option<SocketAddr>,
    ) -> Option<ForeignPeer> {
        let is_local = matches!(self.shared.config.read().mode, AccessMode::Local(_));
        if !is_local || !peer.ip().to_canonical().is_loopback() {
            return None;
        }
        let mut peers = self.shared.peers.lock();
        match own {
            Some(own) => peers.check_connection(peer, own).err(),
            None => peers.check_request(peer).err(),
        }
    }

    /// Refuses a request that may not even ask whether the server is up. A supervisor that asks
    /// that is often another user.
    pub(crate) fn guard_ping(&self, head: &Parts, peer: Option<IpAddr>) -> Result<(), Error> {
        match self.config().mode {
            AccessMode::Local(_) => local::check_headers(head, peer, &self.cors),
            _ => Ok(()),
        }
    }

    /// Refuses a request that may not even read a card.
    pub(crate) fn guard(&self, head: &Parts, peer: Option<IpAddr>) -> Result<(), Error> {
        match self.config().mode {
            AccessMode::Local(_) => local::check(head, peer, &self.cors),
            _ => Ok(()),
        }
    }

    /// Whether the request has a credential, or needs none.
    pub(crate) fn may_admit(&self, head: &Parts) -> bool {
        let config = self.config();
        !matches!(config.mode, AccessMode::Closed) || config.credential(head).is_some()
    }

    /// Finds the caller of an operation.
    pub(crate) async fn authenticate(
        &self,
        head: &Parts,
        peer: Option<IpAddr>,
        context: SignatureContext<'_>,
    ) -> Result<Authenticated, Error> {
        let (config, mut has_signed) = (self.config(), false);
        let caller = match &config.mode {
            AccessMode::Local(caller) => {
                local::check(head, peer, &self.cors).map(|()| caller.clone())?
            }
            AccessMode::Front(front) => front.caller(&head.headers)?,
            mode => {
                // Where the host application tells no address, all peers count as one.
                let address = self.proxies.client(&head.headers, peer).unwrap_or([0; 4].into());
                match (config.credential(head), mode) {
                    (Some(credential), _) => {
                        has_signed = match &credential {
                            Credential::Workload(workload) => workload.is_signed,
                            other => matches!(other, Credential::Signature(_)),
                        };
                        self.sign_in(&config, &credential, address, head, context).await?
                    }
                    (None, AccessMode::Public) => Caller::anonymous(address),
                    (None, _) => return Err(config.needs_sign_in()),
                }
            }
        };
        Ok(Authenticated { caller, has_signed })
    }

    /// Counts a call against its caller's rates. The local caller has none.
    pub(crate) fn check_rate(&self, caller: &Caller) -> Result<(), Error> {
        match caller {
            _ if caller.is_anonymous() => self.per_ip.count(caller.owner(), Instant::now()),
            _ if caller.is_signed_in() => self.per_caller.count(caller.owner(), Instant::now()),
            _ => Ok(()),
        }
    }

    async fn sign_in(
        &self,
        config: &AuthConfig,
        credential: &Credential,
        address: IpAddr,
        head: &Parts,
        context: SignatureContext<'_>,
    ) -> Result<Caller, Error> {
        let sender = Caller::anonymous(address);
        // A locked-out address is refused even a short key that is right, or a guesser could tell it from
        // a wrong one. Any other credential is checked, since others may share that address.
        if matches!(credential, Credential::Secret(secret) if secret.is_short) {
            self.failures.check(sender.owner(), Instant::now())?;
        }
        let mut may_be_a_guess = true;
        let verified = async {
            if !matches!(credential, Credential::Secret(_)) {
                Box::pin(self.verify_once(config, credential, head, context)).await?;
            }
            let mut outcome = config.verify(credential, || self.client_ca());
            if let Err(SignInError::NoKeys(issuer) | SignInError::OtherKey(issuer, _)) = &outcome {
                Arc::clone(issuer).refresh_on_demand().await;
                outcome = self.config().verify(credential, || self.client_ca());
            }
            // Time is checked after the signature, so such a token is the issuer's own.
            may_be_a_guess = !matches!(
                outcome,
                Err(SignInError::Token(TokenError::Expired | TokenError::NotYetValid))
            );
            outcome.map_err(Error::from)
        };
        let error = match verified.await {
            Ok(signed_in) => return Ok(signed_in.caller),
            Err(error) => error,
        };
        if error.kind() == ErrorKind::Unauthenticated {
            if may_be_a_guess {
                self.failures.count(sender.owner(), Instant::now())?;
            }
            tracing::info!(%address, "a sign-in was refused: {error}");
        }
        Err(error)
    }

    /// Makes the checks that are made only as a request arrives, since they need I/O or its headers.
    async fn verify_once(
        &self,
        config: &AuthConfig,
        credential: &Credential,
        head: &Parts,
        context: SignatureContext<'_>,
    ) -> Result<(), Error> {
        let (connector, max_key_age) = (self.connector(), self.limits.max_key_age);
        match (credential, &config.certificate_check) {
            (Credential::Signature(signer), _) => {
                config.signers.verify(signer, head, context, connector.as_ref(), max_key_age).await
            }
            (Credential::Workload(workload), _) => {
                let domains = &config.trust_domains;
                domains
                    .verify_request(workload, head, context, connector.as_ref(), max_key_age)
                    .await
            }
            (Credential::Certificate(certificate), Some(check)) => {
                config.verify(credential, || self.client_ca())?;
                let not_open = || Error::new(ErrorKind::Unavailable, "the server has not started");
                check
                    .check(&certificate.chain, &head.headers, connector.ok_or_else(not_open)?)
                    .await
            }
            _ => Ok(()),
        }
    }

    /// Starts to fetch the issuers' keys.
    pub(crate) async fn start(&self, connector: Connector) {
        *self.shared.connector.write() = Some(connector.clone());
        let config = self.config();
        let started = config.issuers().iter().map(|issuer| issuer.provider.start(&connector));
        let _ = tokio::time::timeout(ISSUER_WAIT, join_all(started)).await;
    }

    /// What fetches the keys of issuers and signers, once the server has started.
    pub(crate) fn connector(&self) -> Option<Connector> {
        self.shared.connector.read().clone()
    }

    /// Checks `auth`, and changes nothing yet.
    pub(crate) fn prepare(&self, auth: Auth) -> Result<AuthConfig, SettingsError> {
        let old = self.config();
        let revision = &self.shared.revision;
        AuthConfig::new(auth, old.takes_certificates(), Some(&old), &self.limits, revision)
    }

    /// Puts `new` in force, and has `connector` fetch its keys.
    pub(crate) fn replace(&self, new: AuthConfig, connector: Option<Connector>) {
        if let Some(connector) = connector {
            new.issuers().iter().for_each(|issuer| drop(issuer.provider.start(&connector)));
            *self.shared.connector.write() = Some(connector);
        }
        if matches!(new.mode, AccessMode::Closed) && !new.has_sign_in() {
            tracing::warn!("`auth` now lets nobody in; a restart would let this machine in");
        }
        *self.shared.config.write() = new.into();
        self.shared.revision.advance();
    }

    /// Takes client certificates from these CAs only, on open connections too.
    pub(crate) fn set_client_ca(&self, client_ca: Option<ClientCaVerifier>) {
        *self.shared.client_ca.write() = client_ca;
        self.shared.revision.advance();
    }

    /// Sets whether client certificates sign nobody in, on open connections too.
    pub(crate) fn withdraw_client_ca(&self, is_withdrawn: bool) {
        if self.shared.is_client_ca_withdrawn.swap(is_withdrawn, Ordering::SeqCst) != is_withdrawn {
            self.shared.revision.advance();
        }
    }

    pub(crate) fn config(&self) -> Arc<AuthConfig> {
        Arc::clone(&self.shared.config.read())
    }

    pub(crate) fn revision(&self) -> u64 {
        *self.shared.revision.0.borrow()
    }

    fn client_ca(&self) -> Option<ClientCaVerifier> {
        let is_withdrawn = self.shared.is_client_ca_withdrawn.load(Ordering::SeqCst);
        self.shared.client_ca.read().clone().filter(|_| !is_withdrawn)
    }
}
