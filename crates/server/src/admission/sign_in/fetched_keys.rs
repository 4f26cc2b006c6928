//! A set of public keys at a URL that the operator gave, which is read again now and then.

use std::sync::Arc;
use std::time::{Duration, Instant};

use duta_net::{Connector, Request, UrlSource};
use duta_trust::JwkSet;
use parking_lot::Mutex;

/// How soon a key that its owner has withdrawn stops working.
pub(super) const REFRESH_INTERVAL: Duration = Duration::from_secs(5 * 60);
/// Anyone can send a credential with an unknown key, so a set is read no more often than this.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(10);
const MAX_BYTES: usize = 64 << 10;

pub(super) struct FetchedKeys {
    pub(super) url: String,
    /// The keys, and the time of their fetch.
    keys: Mutex<Option<(Arc<JwkSet>, Instant)>>,
    /// Held through a fetch. It has the time at which the last one ended.
    last_fetch: tokio::sync::Mutex<Option<Instant>>,
}

impl FetchedKeys {
    pub(super) fn new(url: String) -> Arc<Self> {
        Arc::new(Self { url, keys: Mutex::default(), last_fetch: Default::default() })
    }

    /// The keys, if they were fetched within `max_age`.
    pub(super) fn get(&self, max_age: Duration) -> Option<Arc<JwkSet>> {
        let known = self.keys.lock();
        known.as_ref().filter(|(_, at)| at.elapsed() < max_age).map(|(keys, _)| Arc::clone(keys))
    }

    /// Reads the keys again, unless that was just tried. `owner` is for the log.
    pub(super) async fn refresh(&self, connector: &Connector, owner: &str) {
        let mut last_fetch = self.last_fetch.lock().await;
        if last_fetch.is_some_and(|at| at.elapsed() < MIN_FETCH_INTERVAL) {
            return;
        }
        // It is set before the fetch too, so that a caller cannot skip the wait by hanging up.
        *last_fetch = Some(Instant::now());
        match self.fetch(connector).await {
            Ok(keys) => *self.keys.lock() = Some((keys.into(), Instant::now())),
            Err(error) => tracing::warn!("the keys of {owner} cannot be read: {error}"),
        }
        *last_fetch = Some(Instant::now());
    }

    async fn fetch(
        &self,
        connector: &Connector,
    ) -> Result<JwkSet, Box<dyn std::error::Error + Send + Sync>> {
        let request = Request::get(self.url.parse()?).timeout(MIN_FETCH_INTERVAL);
        let reply = connector.send(request, UrlSource::Operator).await?;
        if reply.status() != 200 {
            return Err(format!("their server answered {}", reply.status()).into());
        }
        let keys = serde_json::from_slice(&reply.bytes(MAX_BYTES).await?);
        keys.map_err(|_| "the document is not a set of keys".into())
    }
}
