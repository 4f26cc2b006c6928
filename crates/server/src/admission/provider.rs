//! An issuer's keys and metadata, kept current.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use duta_engine::Owner;
use duta_net::{Connector, Request, UrlSource, display_url};
use duta_oauth::metadata::{self, IssuerMetadata, MetadataError, MetadataSearch, fetch_document};
use duta_trust::token::IssuerKeys;
use parking_lot::RwLock;
use tokio::sync::Mutex;
use url::Url;

use super::rate::RateLimiter;
use super::{AuthRevision, Rate, web_url};

/// How soon a key that its issuer has withdrawn stops working.
const REFRESH_INTERVAL: Duration = Duration::from_secs(5 * 60);
const TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// Anyone can send a token with an unknown key id, so those get two fetches in this time.
const ON_DEMAND_PERIOD: Duration = Duration::from_secs(10);

/// What has been fetched from one issuer. Reloads keep it for as long as they list the issuer.
pub(crate) struct IdentityProvider {
    pub(crate) url: String,
    pub(super) jwks_url: Option<Url>,
    pub(super) max_key_age: Duration,
    revision: AuthRevision,
    connector: RwLock<Option<Connector>>,
    documents: RwLock<FetchedDocuments>,
    /// Held through a fetch. It has the time at which the last one ended.
    fetching: Mutex<Option<Instant>>,
    on_demand_limit: RateLimiter,
}

#[derive(Default)]
struct FetchedDocuments {
    metadata: Option<Arc<IssuerMetadata>>,
    /// The keys, and the time of their fetch. The `Arc` is replaced only if they have changed.
    keys: Option<(Arc<IssuerKeys>, Instant)>,
    is_failing: bool,
}

impl IdentityProvider {
    pub(super) fn new(
        url: &str,
        jwks_url: Option<Url>,
        max_key_age: Duration,
        revision: AuthRevision,
    ) -> Self {
        Self {
            url: url.to_owned(),
            jwks_url,
            max_key_age,
            revision,
            connector: RwLock::default(),
            documents: RwLock::default(),
            fetching: Mutex::default(),
            on_demand_limit: RateLimiter::new("fetches", "", &[Rate::new(2, ON_DEMAND_PERIOD)]),
        }
    }

    /// Its keys, unless they have not been fetched lately.
    pub(super) fn keys(&self) -> Option<Arc<IssuerKeys>> {
        let documents = self.documents.read();
        let (keys, fetched) = documents.keys.as_ref()?;
        (fetched.elapsed() < self.max_key_age).then(|| Arc::clone(keys))
    }

    pub(crate) fn metadata(&self) -> Option<Arc<IssuerMetadata>> {
        self.documents.read().metadata.clone()
    }

    /// Its OpenID configuration: where that was found, or else where it is still being looked for.
    pub(crate) fn openid_url(&self) -> Option<String> {
        let url = metadata::openid_url(&self.url);
        self.metadata().map_or(self.jwks_url.is_none(), |found| found.url == url).then_some(url)
    }

    pub(crate) fn is_trust_domain(&self) -> bool {
        self.url.starts_with("spiffe:")
    }

    /// Keeps the keys current for as long as the issuer is listed. Resolves when the first try has ended.
    pub(super) fn start(self: &Arc<Self>, connector: &Connector) -> impl Future + use<> {
        let (tried, first_try) = tokio::sync::oneshot::channel::<()>();
        if self.connector.write().replace(connector.clone()).is_none() {
            tokio::spawn(keep_current(Arc::downgrade(self), tried));
        }
        first_try
    }

    /// Fetches the keys for a token that those at hand cannot verify, unless that was just done.
    pub(super) async fn refresh_on_demand(self: Arc<Self>) {
        let asked = Instant::now();
        // The fetch has a task of its own, so that a caller who hangs up does not waste the fetch.
        let fetch = tokio::spawn(async move {
            let mut last_fetch = self.fetching.lock().await;
            if last_fetch.is_none_or(|last_fetch| last_fetch < asked)
                && self.on_demand_limit.count(&Owner::from_stored(""), asked).is_ok()
            {
                self.refresh(self.jwks_url.is_none() && self.metadata().is_none()).await;
                *last_fetch = Some(Instant::now());
            }
        });
        let _ = fetch.await;
    }

    /// Returns whether there are fresh keys.
    async fn refresh(&self, discover: bool) -> bool {
        let Some(connector) = self.connector.read().clone() else { return false };
        let fetched = self.fetch(&connector, discover).await;
        let (mut documents, issuer) = (self.documents.write(), &self.url);
        let was_failing = std::mem::replace(&mut documents.is_failing, fetched.is_err());
        match fetched {
            Ok(keys) => {
                let same = documents.keys.take().map(|(old, _)| old).filter(|old| **old == keys);
                if same.is_none() || was_failing {
                    tracing::info!(%issuer, "the issuer's keys were fetched");
                    self.revision.advance();
                }
                documents.keys = Some((same.unwrap_or_else(|| keys.into()), Instant::now()));
            }
            Err(error) => {
                if !was_failing {
                    tracing::warn!(%issuer, "the issuer's keys cannot be fetched, and will be tried again: {error}");
                }
                if documents.keys.take_if(|(_, at)| at.elapsed() >= self.max_key_age).is_some() {
                    tracing::error!(%issuer, "the issuer's keys are too old (limits.max_key_age), so its tokens are refused");
                    self.revision.advance();
                }
            }
        }
        !documents.is_failing
    }

    async fn fetch(
        &self,
        connector: &Connector,
        discover: bool,
    ) -> Result<IssuerKeys, MetadataError> {
        let discovered = if discover { self.discover(connector).await } else { Ok(()) };
        let (url, url_source) = match (&self.jwks_url, self.metadata()) {
            (Some(url), _) => (url.clone(), UrlSource::Operator),
            (None, Some(metadata)) => keys_url(&metadata)?,
            (None, None) => {
                let none = MetadataError::Content(self.url.clone(), "has no metadata");
                return Err(discovered.err().unwrap_or(none));
            }
        };
        let wrong = MetadataError::Content(display_url(&url), "is no JWK Set");
        let request = Request::get(url).timeout(TIMEOUT).follow_redirects();
        IssuerKeys::read(&fetch_document(connector, request, url_source).await?).ok_or(wrong)
    }

    async fn discover(&self, connector: &Connector) -> Result<(), MetadataError> {
        let search = MetadataSearch {
            openid_first: true,
            follow_redirects: true,
            timeout: TIMEOUT,
            url_source: UrlSource::Operator,
        };
        let mut found = IssuerMetadata::discover(connector, &self.url, search).await?;
        // The card lists these endpoints, so one that is malformed or that gives up TLS is dropped.
        for endpoint in [
            &mut found.jwks_uri,
            &mut found.authorization_endpoint,
            &mut found.device_authorization_endpoint,
            &mut found.token_endpoint,
        ] {
            let keeps_tls = |url: Url| url.scheme() == "https" || self.url.starts_with("http:");
            endpoint.take_if(|text| !web_url(text).is_some_and(keeps_tls));
        }
        let found = Some(Arc::new(found));
        if std::mem::replace(&mut self.documents.write().metadata, found.clone()) != found {
            self.revision.advance();
        }
        Ok(())
    }
}

async fn keep_current(provider: Weak<IdentityProvider>, tried: impl Send) {
    let (mut tried, mut retry) = (Some(tried), FIRST_RETRY);
    while let Some(provider) = provider.upgrade() {
        let mut last_fetch = provider.fetching.lock().await;
        let is_fresh = provider.refresh(!provider.is_trust_domain()).await;
        *last_fetch = Some(Instant::now());
        let period = REFRESH_INTERVAL.min(provider.max_key_age / 4);
        drop((last_fetch, tried.take()));
        drop(provider);
        tokio::time::sleep(if is_fresh { period } else { retry.min(period) }).await;
        retry = if is_fresh { FIRST_RETRY } else { LONGEST_RETRY.min(retry * 2) };
    }
}

/// Where the issuer's keys are. Only the issuer's own origin was named by the operator.
fn keys_url(metadata: &IssuerMetadata) -> Result<(Url, UrlSource), MetadataError> {
    let missing = || MetadataError::Content(metadata.url.clone(), "has no usable jwks_uri");
    let url = metadata.jwks_uri.as_deref().and_then(web_url).ok_or_else(missing)?;
    let is_own = web_url(&metadata.url).is_some_and(|own| own.origin() == url.origin());
    Ok((url, if is_own { UrlSource::Operator } else { UrlSource::Untrusted }))
}
