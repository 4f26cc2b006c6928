//! Fetches the profiles of calling platforms, whose URLs the callers choose.

use std::sync::Arc;
use std::time::Duration;

use duta_net::{Connector, NetError, NetErrorKind, Request, UrlSource, is_loopback};
use duta_ucp::{BusinessProfile, MAX_PROFILE_BYTES, Negotiated, NegotiationError};
use hashlink::LruCache;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::Instant;
use url::Url;

const MAX_URL_BYTES: usize = 2048;
const MAX_CACHED: usize = 1000;
const TIMEOUT: Duration = Duration::from_secs(5);
/// The least time for which the specification wants a profile kept.
const CACHED_FOR: Duration = Duration::from_secs(60);
const FAILURE_CACHED_FOR: Duration = Duration::from_secs(5);

type NegotiationResult = Result<Arc<Negotiated>, NegotiationError>;

pub(super) struct Platforms {
    connector: Connector,
    cache: Mutex<LruCache<Url, Arc<CachedNegotiation>>>,
}

/// The calls that want one profile at once share one request for it.
struct CachedNegotiation {
    merchant: Arc<BusinessProfile>,
    started: Instant,
    result: OnceCell<NegotiationResult>,
}

impl Platforms {
    pub(super) fn new(connector: Connector) -> Self {
        Self { connector, cache: Mutex::new(LruCache::new(MAX_CACHED)) }
    }

    /// What `merchant` shares with the platform whose profile is at `url`.
    pub(super) async fn negotiate(
        &self,
        merchant: &Arc<BusinessProfile>,
        url: &Url,
    ) -> NegotiationResult {
        let entry = {
            let mut cache = self.cache.lock();
            let current = cache.get(url).filter(|entry| entry.holds_for(merchant)).cloned();
            current.unwrap_or_else(|| {
                let (merchant, started) = (Arc::clone(merchant), Instant::now());
                let entry =
                    Arc::new(CachedNegotiation { merchant, started, result: OnceCell::new() });
                cache.insert(url.clone(), Arc::clone(&entry));
                entry
            })
        };
        entry.result.get_or_init(|| self.fetch(merchant, url)).await.clone()
    }

    async fn fetch(&self, merchant: &BusinessProfile, url: &Url) -> NegotiationResult {
        let request = Request::get(url.clone()).repeatable().timeout(TIMEOUT);
        let response =
            self.connector.send(request, UrlSource::Untrusted).await.map_err(fetch_error)?;
        if !response.status().is_success() {
            return Err(NegotiationError::Unreachable(format!(
                "it answered {}",
                response.status()
            )));
        }
        merchant
            .negotiate(&response.bytes(MAX_PROFILE_BYTES).await.map_err(fetch_error)?)
            .map(Arc::new)
    }
}

impl CachedNegotiation {
    fn holds_for(&self, merchant: &Arc<BusinessProfile>) -> bool {
        let has_failed = self.result.get().is_some_and(Result::is_err);
        self.merchant == *merchant
            && self.started.elapsed() < if has_failed { FAILURE_CACHED_FOR } else { CACHED_FOR }
    }
}

/// Reads the URL of a platform's profile. Plain HTTP is only for loopback, which must be allowed too.
pub(super) fn profile_url(text: &str) -> Result<Url, NegotiationError> {
    let is_secure =
        |url: &Url| url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url));
    let is_plain =
        |url: &Url| url.as_str().len() <= MAX_URL_BYTES && !url.authority().contains('@');
    let why = || {
        NegotiationError::InvalidUrl(format!(
            "must be https, with no user and at most {MAX_URL_BYTES} bytes"
        ))
    };
    text.parse().ok().filter(is_secure).filter(is_plain).ok_or_else(why)
}

fn fetch_error(error: NetError) -> NegotiationError {
    match error.kind() {
        NetErrorKind::Refused => NegotiationError::InvalidUrl(format!("is refused: {error}")),
        NetErrorKind::TooLarge => {
            NegotiationError::Malformed(format!("is larger than {MAX_PROFILE_BYTES} bytes"))
        }
        _ => NegotiationError::Unreachable(error.to_string()),
    }
}
