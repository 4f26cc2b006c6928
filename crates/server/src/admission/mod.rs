//! Who is calling, and whether they may just now. It is decided once, the same for every binding.

mod keys;
mod local;
mod proxy;
mod rate;

use std::net::IpAddr;
use std::time::Instant;

use duta_engine::Caller;
use duta_types::{Error, ErrorKind};
use http::request::Parts;

pub use keys::ApiKey;
pub(crate) use keys::KEY_HEADER;
pub(crate) use local::authority;
pub(crate) use proxy::{Proxies, forwarded_origin};
pub use rate::{Rate, RateError};

use crate::cors::Cors;
use crate::{RequestLimits, SettingsError};
use keys::Keys;
use rate::Limiter;

/// Who may call. With nothing set, only programs on this machine may, all as one caller.
#[derive(Clone, Debug, Default)]
pub struct Auth {
    public: bool,
    keys: Vec<ApiKey>,
}

impl Auth {
    /// Sets whether anonymous callers may use the public skills.
    pub fn public(self, public: bool) -> Self {
        Self { public, ..self }
    }

    /// Lets the holder of `key` sign in.
    pub fn api_key(mut self, key: ApiKey) -> Self {
        self.keys.push(key);
        self
    }

    pub(crate) fn is_configured(&self) -> bool {
        self.public || self.has_keys()
    }

    pub(crate) fn is_public(&self) -> bool {
        self.public
    }

    pub(crate) fn has_keys(&self) -> bool {
        !self.keys.is_empty()
    }
}

pub(crate) struct Gate {
    /// The one caller, where no `auth` is configured.
    local: Option<Caller>,
    public: bool,
    keys: Keys,
    pub(crate) proxies: Proxies,
    cors: Cors,
    per_ip: Limiter,
    per_caller: Limiter,
    failures: Limiter,
}

impl Gate {
    pub(crate) fn new(
        auth: Auth,
        limits: &RequestLimits,
        proxies: Proxies,
        cors: Cors,
    ) -> Result<Self, SettingsError> {
        Ok(Self {
            local: (!auth.is_configured()).then(Caller::local),
            public: auth.public,
            keys: Keys::new(auth.keys)?,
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

    /// Refuses a request that may not even read a card.
    pub(crate) fn guard(&self, head: &Parts, peer: Option<IpAddr>) -> Result<(), Error> {
        match self.local {
            Some(_) => local::check(head, peer, &self.cors),
            None => Ok(()),
        }
    }

    /// Finds the caller of an operation, and counts the call against its rates.
    pub(crate) fn admit(&self, head: &Parts, peer: Option<IpAddr>) -> Result<Caller, Error> {
        if let Some(caller) = &self.local {
            return local::check(head, peer, &self.cors).map(|()| caller.clone());
        }
        let now = Instant::now();
        // Where the host application tells no address, all peers count as one.
        let address =
            Caller::anonymous(self.proxies.client(&head.headers, peer).unwrap_or([0; 4].into()));
        let Some(signed_in) = self.keys.sign_in(&head.headers) else {
            if !self.public {
                let message =
                    "this agent needs sign-in: send an API key as X-API-Key, or as a bearer token";
                return Err(Error::new(ErrorKind::Unauthenticated, message));
            }
            return self.per_ip.count(address.owner(), now).map(|()| address);
        };
        // Even a right key must be refused here, or a guesser could tell it from a wrong one.
        self.failures.check(address.owner(), now)?;
        match signed_in {
            Ok(caller) => self.per_caller.count(caller.owner(), now).map(|()| caller),
            Err(error) => self.failures.count(address.owner(), now).and(Err(error)),
        }
    }
}
