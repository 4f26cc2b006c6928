//! Cards that were read before, kept as their HTTP headers allow (RFC 9111).

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use http::header::{self, HeaderMap, HeaderName};
use http::{Request, Response, StatusCode};
use http_cache_semantics::{AfterResponse, BeforeRequest, CacheOptions, CachePolicy};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Only these headers of a reply are cached, since others may hold a cookie.
#[rustfmt::skip]
const KEPT_HEADERS: [HeaderName; 8] = [
    header::AGE, header::CACHE_CONTROL, header::DATE, header::ETAG, header::EXPIRES,
    header::LAST_MODIFIED, header::PRAGMA, header::VARY,
];

/// The last card in memory, shared by clones, and every card in a folder if there is one.
#[derive(Clone, Debug, Default)]
pub(crate) struct CardCache {
    last: Arc<Mutex<Option<(CacheKey, CachedCard)>>>,
    pub(crate) folder: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CacheKey(String);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CachedCard {
    /// Which of the reference's card URLs had the card. The URL itself may hold a secret.
    #[serde(rename = "place")]
    pub(crate) url_index: usize,
    pub(crate) json: String,
    policy: CachePolicy,
}

/// A request for a card, as far as caching goes.
pub(crate) struct CacheRequest {
    request: Request<()>,
    signed_in: bool,
}

impl CacheKey {
    /// `inputs` is all that decides which card is served.
    pub(crate) fn of(inputs: &str) -> Self {
        Self(hex::encode(Sha256::digest(inputs)))
    }
}

impl CardCache {
    pub(crate) async fn get(&self, key: &CacheKey) -> Option<CachedCard> {
        if let Some((_, entry)) = self.last.lock().as_ref().filter(|(last, _)| last == key) {
            return Some(entry.clone());
        }
        let json = tokio::fs::read(self.folder.as_ref()?.join(&key.0)).await.ok()?;
        serde_json::from_slice(&json).ok()
    }

    /// Replaces what is kept under `key`. A folder that cannot be written only costs a request.
    pub(crate) async fn put(&self, key: CacheKey, entry: Option<CachedCard>) {
        *self.last.lock() = entry.clone().map(|entry| (key.clone(), entry));
        let Some(folder) = self.folder.clone() else { return };
        let writing = tokio::task::spawn_blocking(move || match entry {
            Some(entry) => write(&folder, &key, &entry),
            None => std::fs::remove_file(folder.join(key.0)).or(Ok(())),
        });
        if let Ok(Err(error)) = writing.await {
            tracing::debug!(%error, "cannot cache the card");
        }
    }
}

fn write(folder: &Path, key: &CacheKey, entry: &CachedCard) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&serde_json::to_vec(entry)?)?;
    file.persist(folder.join(&key.0))?;
    Ok(())
}

impl CacheRequest {
    /// Each secret is replaced by a random number, so it is not kept and matches no `Vary`.
    pub(crate) fn new(headers: &HeaderMap, signed_in: bool) -> Self {
        let mut request = Request::new(());
        request.headers_mut().clone_from(headers);
        let secrets = headers.iter().filter(|(_, value)| value.is_sensitive());
        let secrets = secrets.map(|(name, _)| name.clone());
        for name in secrets.chain(signed_in.then_some(header::AUTHORIZATION)) {
            request.headers_mut().insert(name, rand::random::<u64>().into());
        }
        Self { request, signed_in }
    }

    pub(crate) fn is_fresh(&self, entry: &CachedCard) -> bool {
        let decision = entry.policy.before_request(&self.request, SystemTime::now());
        matches!(decision, BeforeRequest::Fresh(_))
    }

    /// The headers that ask whether `entry` has changed.
    pub(crate) fn conditions(&self, entry: &CachedCard) -> HeaderMap {
        let mut request = self.request.clone();
        let no_cache = header::HeaderValue::from_static("no-cache");
        request.headers_mut().insert(header::CACHE_CONTROL, no_cache);
        match entry.policy.before_request(&request, SystemTime::now()) {
            BeforeRequest::Stale { request, matches: true } => {
                only(&request.headers, &[header::IF_NONE_MATCH, header::IF_MODIFIED_SINCE])
            }
            _ => HeaderMap::new(),
        }
    }

    /// The entry for a card that came with `headers`, if they let it be kept.
    pub(crate) fn entry(
        &self,
        url_index: usize,
        json: &[u8],
        headers: &HeaderMap,
    ) -> Option<CachedCard> {
        // Other credentials find the same entry, so the rules of a shared cache apply to it.
        let options =
            CacheOptions { shared: self.signed_in, cache_heuristic: 0.0, ..Default::default() };
        let reply = reply(StatusCode::OK, headers);
        let policy = CachePolicy::new_options(&self.request, &reply, SystemTime::now(), options);
        let json = str::from_utf8(json).ok().filter(|_| policy.is_storable())?;
        Some(CachedCard { url_index, json: json.to_owned(), policy })
    }

    /// `entry`, after a 304 with `headers`.
    pub(crate) fn confirmed(&self, entry: &CachedCard, headers: &HeaderMap) -> Option<CachedCard> {
        let reply = reply(StatusCode::NOT_MODIFIED, headers);
        match entry.policy.after_response(&self.request, &reply, SystemTime::now()) {
            AfterResponse::NotModified(policy, _) if policy.is_storable() => {
                Some(CachedCard { policy, ..entry.clone() })
            }
            _ => None,
        }
    }
}

fn reply(status: StatusCode, headers: &HeaderMap) -> Response<()> {
    let mut reply = Response::new(());
    (*reply.status_mut(), *reply.headers_mut()) = (status, only(headers, &KEPT_HEADERS));
    reply
}

fn only(headers: &HeaderMap, names: &[HeaderName]) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| names.contains(name));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}
