//! Who is calling, and whether they may just now. It is decided once, the same for every binding.
//!
//! A way to sign in is a kind of `Credential`, which recognises it, and an arm of
//! `Roster::identify`, which checks it. `card/security.rs` declares it.

mod auth;
mod certificate;
mod challenge;
mod credential;
mod front;
mod issuer;
mod keys;
mod lapse;
mod local;
mod proxy;
mod rate;
mod roster;
mod signers;
mod spiffe;
mod tokens;

use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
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
pub use auth::{Auth, Issuer};
pub(crate) use certificate::{Authorities, ClientCertificate};
pub(crate) use challenge::{challenge, resource_metadata};
pub(crate) use issuer::{Metadata, Provider};
pub use keys::ApiKey;
pub(crate) use keys::KEY_HEADER;
pub(crate) use local::{Outsider, authority};
pub(crate) use proxy::{Proxies, forwarded_origin};
pub use rate::{Rate, RateError};
pub(crate) use roster::{Mode, Roster};
pub use signers::Signer;
pub(crate) use signers::Venue;

use crate::cors::Cors;
use crate::{RequestLimits, SettingsError};
use credential::Credential;
pub(crate) use rate::Limiter;
use roster::Refusal;

/// How long a start waits for its issuers, so that the first card has their flows.
const ISSUER_WAIT: Duration = Duration::from_secs(3);

pub(crate) struct Gate {
    roster: RwLock<Arc<Roster>>,
    authorities: RwLock<Option<Authorities>>,
    /// Whether the configuration has ceased to name the file that `authorities` are from.
    is_client_ca_withdrawn: AtomicBool,
    peers: Mutex<local::Peers>,
    revision: Revision,
    connector: OnceLock<Connector>,
    limits: RequestLimits,
    pub(crate) proxies: Proxies,
    cors: Cors,
    per_ip: Limiter,
    per_caller: Limiter,
    failures: Limiter,
}

/// A caller that may go on.
pub(crate) struct Entry {
    pub(crate) caller: Caller,
    /// It signed in by a signature, so its body must be the one that was signed.
    pub(crate) has_signed: bool,
}

/// Counts the changes to who may sign in, which cards and open streams follow.
#[derive(Clone, Default)]
struct Revision(watch::Sender<u64>);

impl Revision {
    fn advance(&self) {
        self.0.send_modify(|count| *count += 1);
    }
}

impl Gate {
    pub(crate) fn new(
        auth: Auth,
        authorities: Option<Authorities>,
        limits: &RequestLimits,
        proxies: Proxies,
        cors: Cors,
    ) -> Result<Self, SettingsError> {
        let revision = Revision::default();
        let roster = Roster::new(auth, authorities.is_some(), None, limits, &revision)?;
        Ok(Self {
            roster: RwLock::new(roster.into()),
            authorities: RwLock::new(authorities),
            is_client_ca_withdrawn: AtomicBool::new(false),
            peers: Mutex::default(),
            revision,
            connector: OnceLock::new(),
            limits: limits.clone(),
            proxies,
            cors,
            per_ip: Limiter::new("anonymous calls from this address", "per_ip", &limits.per_ip),
            per_caller: Limiter::new("calls", "per_caller", &limits.per_caller),
            failures: Limiter::new(
                "failed sign-ins from this address",
                "failed_sign_ins",
                &limits.failed_sign_ins,
            ),
        })
    }

    /// Why a connection is not the local caller's, on a server that has one. `own` is the address
    /// that was dialled, which a host application does not tell.
    pub(crate) fn outsider(&self, peer: SocketAddr, own: Option<SocketAddr>) -> Option<Outsider> {
        let is_local = matches!(self.roster.read().mode, Mode::Local(_));
        if !is_local || !peer.ip().to_canonical().is_loopback() {
            return None;
        }
        let mut peers = self.peers.lock();
        match own {
            Some(own) => peers.check_connection(peer, own).err(),
            None => peers.check_request(peer).err(),
        }
    }

    /// Refuses a request that may not even ask whether the server is up. A supervisor that asks
    /// that is often another user.
    pub(crate) fn guard_ping(&self, head: &Parts, peer: Option<IpAddr>) -> Result<(), Error> {
        match self.roster().mode {
            Mode::Local(_) => local::check_headers(head, peer, &self.cors),
            _ => Ok(()),
        }
    }

    /// Refuses a request that may not even read a card.
    pub(crate) fn guard(&self, head: &Parts, peer: Option<IpAddr>) -> Result<(), Error> {
        match self.roster().mode {
            Mode::Local(_) => local::check(head, peer, &self.cors),
            _ => Ok(()),
        }
    }

    /// Finds the caller of an operation.
    pub(crate) async fn admit(
        &self,
        head: &Parts,
        peer: Option<IpAddr>,
        venue: Venue<'_>,
    ) -> Result<Entry, Error> {
        let (roster, mut has_signed) = (self.roster(), false);
        let caller = match &roster.mode {
            Mode::Local(caller) => local::check(head, peer, &self.cors).map(|()| caller.clone())?,
            Mode::Front(front) => front.caller(&head.headers)?,
            mode => {
                // Where the host application tells no address, all peers count as one.
                let address = self.proxies.client(&head.headers, peer).unwrap_or([0; 4].into());
                match (Credential::of(head, &roster), mode) {
                    (Some(credential), _) => {
                        has_signed = matches!(credential, Credential::Signature(_));
                        self.sign_in(&roster, &credential, address, (head, venue)).await?
                    }
                    (None, Mode::Public) => Caller::anonymous(address),
                    (None, _) => return Err(roster.needs_sign_in()),
                }
            }
        };
        Ok(Entry { caller, has_signed })
    }

    /// Counts a call against its caller's rates. The local one has none.
    pub(crate) fn count(&self, caller: &Caller) -> Result<(), Error> {
        match caller {
            _ if caller.is_anonymous() => self.per_ip.count(caller.owner(), Instant::now()),
            _ if caller.is_signed_in() => self.per_caller.count(caller.owner(), Instant::now()),
            _ => Ok(()),
        }
    }

    async fn sign_in(
        &self,
        roster: &Roster,
        credential: &Credential,
        address: IpAddr,
        (head, venue): (&Parts, Venue<'_>),
    ) -> Result<Caller, Error> {
        let sender = Caller::anonymous(address);
        // Even a right key of that length must be refused here, or a guesser could tell it from a
        // wrong one. Any other credential is checked, since others may share the guesser's address.
        if credential.is_short() {
            self.failures.check(sender.owner(), Instant::now())?;
        }
        let mut may_be_a_guess = true;
        let identified = async {
            if let Credential::Signature(claimant) = credential {
                let fetching = (self.connector.get(), self.limits.max_key_age);
                Box::pin(roster.signers.verify(claimant, head, venue, fetching)).await?;
            }
            let mut outcome = roster.identify(credential, || self.authorities());
            if let Err(Refusal::NoKeys(issuer) | Refusal::OtherKey(issuer, _)) = &outcome {
                Arc::clone(issuer).demand().await;
                outcome = self.roster().identify(credential, || self.authorities());
            }
            // Time is checked after the signature, so such a token is the issuer's own.
            may_be_a_guess =
                !matches!(outcome, Err(Refusal::Token(TokenError::Expired | TokenError::Early)));
            outcome.map_err(Error::from)
        };
        let error = match identified.await {
            Ok(identity) => return Ok(identity.caller),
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

    /// Starts to fetch the issuers' keys.
    pub(crate) async fn open(&self, connector: Connector) {
        let (connector, roster) = (self.connector.get_or_init(|| connector), self.roster());
        let started = roster.issuers().iter().map(|issuer| issuer.provider.start(connector));
        let _ = tokio::time::timeout(ISSUER_WAIT, join_all(started)).await;
    }

    /// Puts `auth` in force, or changes nothing. The counts of rates stay as they are.
    pub(crate) fn replace(&self, auth: Auth) -> Result<(), SettingsError> {
        let old = self.roster();
        let new =
            Roster::new(auth, old.takes_certificates, Some(&old), &self.limits, &self.revision)?;
        if let Some(connector) = self.connector.get() {
            new.issuers().iter().for_each(|issuer| drop(issuer.provider.start(connector)));
        }
        if matches!(new.mode, Mode::Closed) && !new.has_sign_in() {
            tracing::warn!("`auth` now lets nobody in; a restart would let this machine in");
        }
        *self.roster.write() = new.into();
        self.revision.advance();
        Ok(())
    }

    /// Takes client certificates from these CAs only, on open connections too.
    pub(crate) fn trust(&self, authorities: Option<Authorities>) {
        *self.authorities.write() = authorities;
        self.revision.advance();
    }

    /// Sets whether client certificates sign nobody in, on open connections too.
    pub(crate) fn withdraw_client_ca(&self, is_withdrawn: bool) {
        if self.is_client_ca_withdrawn.swap(is_withdrawn, Ordering::SeqCst) != is_withdrawn {
            self.revision.advance();
        }
    }

    pub(crate) fn roster(&self) -> Arc<Roster> {
        Arc::clone(&self.roster.read())
    }

    pub(crate) fn revision(&self) -> u64 {
        *self.revision.0.borrow()
    }

    fn authorities(&self) -> Option<Authorities> {
        let is_withdrawn = self.is_client_ca_withdrawn.load(Ordering::SeqCst);
        self.authorities.read().clone().filter(|_| !is_withdrawn)
    }
}
