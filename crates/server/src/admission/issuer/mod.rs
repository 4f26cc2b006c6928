//! An issuer's keys and metadata, kept current.

mod metadata;

use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use duta_engine::Owner;
use duta_net::{Connector, Trust};
use duta_trust::token::IssuerKeys;
use parking_lot::RwLock;
use tokio::sync::Mutex;
use url::Url;

use metadata::FetchError;
pub(crate) use metadata::Metadata;

use super::rate::Limiter;
use super::{Rate, Revision};

/// How soon a key that its issuer has withdrawn stops working.
const REFRESH: Duration = Duration::from_secs(5 * 60);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LAST_RETRY: Duration = Duration::from_secs(30);
/// Anyone can send a token with an unknown key id, so those get two fetches in this time.
const DEMAND_PERIOD: Duration = Duration::from_secs(10);

pub(crate) struct Provider {
    pub(crate) url: String,
    pub(super) jwks_url: Option<Url>,
    max_key_age: Duration,
    revision: Revision,
    connector: OnceLock<Connector>,
    known: RwLock<Known>,
    /// Held through a fetch. It has the time at which the last one ended.
    fetching: Mutex<Option<Instant>>,
    demands: Limiter,
}

#[derive(Default)]
struct Known {
    metadata: Option<Arc<Metadata>>,
    /// With the time of their fetch. The `Arc` is replaced only if they have changed.
    keys: Option<(Arc<IssuerKeys>, Instant)>,
    is_failing: bool,
}

impl Provider {
    pub(super) fn new(
        url: &str,
        jwks_url: Option<Url>,
        max_key_age: Duration,
        revision: Revision,
    ) -> Self {
        Self {
            url: url.to_owned(),
            jwks_url,
            max_key_age,
            revision,
            connector: OnceLock::new(),
            known: RwLock::default(),
            fetching: Mutex::default(),
            demands: Limiter::new("fetches", "", &[Rate::new(2, DEMAND_PERIOD)]),
        }
    }

    /// Its keys, unless they have not been fetched lately.
    pub(super) fn keys(&self) -> Option<Arc<IssuerKeys>> {
        let known = self.known.read();
        let (keys, fetched) = known.keys.as_ref()?;
        (fetched.elapsed() < self.max_key_age).then(|| Arc::clone(keys))
    }

    pub(crate) fn metadata(&self) -> Option<Arc<Metadata>> {
        self.known.read().metadata.clone()
    }

    /// Its OpenID configuration: where that was found, or else where it is still being looked for.
    pub(crate) fn openid_url(&self) -> Option<String> {
        let url = metadata::openid_url(&self.url);
        self.metadata().map_or(self.jwks_url.is_none(), |found| found.url == url).then_some(url)
    }

    pub(crate) fn is_trust_domain(&self) -> bool {
        self.url.starts_with("spiffe:")
    }

    /// Fetches from now on, for as long as it is in use. Resolves when the first try has ended.
    pub(super) fn start(self: &Arc<Self>, connector: &Connector) -> impl Future + use<> {
        let (tried, first_try) = tokio::sync::oneshot::channel::<()>();
        if self.connector.set(connector.clone()).is_ok() {
            tokio::spawn(keep_current(Arc::downgrade(self), tried));
        }
        first_try
    }

    /// Fetches the keys for a token that those at hand cannot verify, unless that was just done.
    pub(super) async fn demand(self: Arc<Self>) {
        let asked = Instant::now();
        // On a task of its own, so that a caller who hangs up does not waste the fetch.
        let fetch = tokio::spawn(async move {
            let mut ended = self.fetching.lock().await;
            if ended.is_none_or(|ended| ended < asked)
                && self.demands.count(&Owner::from_stored(""), asked).is_ok()
            {
                self.refresh(self.jwks_url.is_none() && self.metadata().is_none()).await;
                *ended = Some(Instant::now());
            }
        });
        let _ = fetch.await;
    }

    /// Returns whether there are fresh keys.
    async fn refresh(&self, discover: bool) -> bool {
        let Some(connector) = self.connector.get() else { return false };
        let fetched = self.fetch(connector, discover).await;
        let (mut known, issuer) = (self.known.write(), &self.url);
        let was_failing = std::mem::replace(&mut known.is_failing, fetched.is_err());
        match fetched {
            Ok(keys) => {
                let same = known.keys.take().map(|(old, _)| old).filter(|old| **old == keys);
                if same.is_none() || was_failing {
                    tracing::info!(%issuer, "the issuer's keys were fetched");
                    self.revision.advance();
                }
                known.keys = Some((same.unwrap_or_else(|| keys.into()), Instant::now()));
            }
            Err(error) => {
                if !was_failing {
                    tracing::warn!(%issuer, "the issuer's keys cannot be fetched, and will be tried again: {error}");
                }
                if known.keys.take_if(|(_, at)| at.elapsed() >= self.max_key_age).is_some() {
                    tracing::error!(%issuer, "the issuer's keys are too old (limits.max_key_age), so its tokens are refused");
                    self.revision.advance();
                }
            }
        }
        !known.is_failing
    }

    async fn fetch(&self, connector: &Connector, discover: bool) -> Result<IssuerKeys, FetchError> {
        let discovered = if discover { self.discover(connector).await } else { Ok(()) };
        let (url, trust) = match (&self.jwks_url, self.metadata()) {
            (Some(url), _) => (url.clone(), Trust::Typed),
            (None, Some(metadata)) => metadata.keys_at()?,
            (None, None) => {
                let none = FetchError::Content(self.url.clone(), "has no metadata");
                return Err(discovered.err().unwrap_or(none));
            }
        };
        let wrong = FetchError::Content(metadata::without_query(&url), "is no JWK Set");
        IssuerKeys::read(&metadata::get(connector, url, trust).await?).ok_or(wrong)
    }

    async fn discover(&self, connector: &Connector) -> Result<(), FetchError> {
        let found = Some(Arc::new(Metadata::discover(connector, &self.url).await?));
        if std::mem::replace(&mut self.known.write().metadata, found.clone()) != found {
            self.revision.advance();
        }
        Ok(())
    }
}

async fn keep_current(provider: Weak<Provider>, tried: impl Send) {
    let (mut tried, mut retry) = (Some(tried), FIRST_RETRY);
    while let Some(provider) = provider.upgrade() {
        let mut ended = provider.fetching.lock().await;
        let is_fresh = provider.refresh(!provider.is_trust_domain()).await;
        *ended = Some(Instant::now());
        let period = REFRESH.min(provider.max_key_age / 4);
        drop((ended, tried.take()));
        drop(provider);
        tokio::time::sleep(if is_fresh { period } else { retry.min(period) }).await;
        retry = if is_fresh { FIRST_RETRY } else { LAST_RETRY.min(retry * 2) };
    }
}

/// Issuers differ on a last slash, and operators cannot be expected to know.
pub(super) fn is_same(one: &str, other: &str) -> bool {
    one.trim_end_matches('/') == other.trim_end_matches('/')
}
