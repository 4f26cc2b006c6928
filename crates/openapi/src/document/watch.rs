//! Notices when a document has changed since it was loaded. A local file is polled, and an address
//! is asked again when its cache headers say so (RFC 9111).

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use duta_net::{Connector, Request, UrlSource};
use duta_trust::FileStamp;
use http::header::{CACHE_CONTROL, ETAG, EXPIRES, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use http::{HeaderMap, StatusCode};
use http_cache_semantics::{CacheOptions, CachePolicy};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::time::Instant;
use url::Url;

use super::DocumentCopy;

/// For a reply whose headers give it no time: if it has an `ETag` or a `Last-Modified`, and if not.
const VALIDATED_PERIOD: Duration = Duration::from_mins(1);
const UNVALIDATED_PERIOD: Duration = Duration::from_mins(5);
const SHORTEST_PERIOD: Duration = Duration::from_secs(1);
const LONGEST_PERIOD: Duration = Duration::from_hours(24);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// Is told of each file that one load of a document reads, or fails to, and then watches them.
#[derive(Default)]
pub struct DocumentWatch {
    state: Mutex<WatchState>,
    /// Held through a check.
    checking: tokio::sync::Mutex<()>,
    /// Gives the source's headers as they are now.
    headers: OnceLock<Box<dyn Fn() -> HeaderMap + Send + Sync>>,
}

#[derive(Default)]
struct WatchState {
    local: Vec<LocalFile>,
    remote: Vec<RemoteFile>,
    copy: Option<DocumentCopy>,
    /// The addresses that the load has asked for, and not got.
    unread: Vec<Url>,
    has_changed: bool,
    has_news: bool,
}

struct LocalFile {
    path: PathBuf,
    /// The stamp of the last change that was reported, or else of the load.
    known: FileStamp,
    last_seen: FileStamp,
}

/// How to ask for a file.
#[derive(Clone)]
pub(super) struct FileRequest {
    pub(super) request: Request,
    pub(super) trust: UrlSource,
    /// Whether the source's headers go with the request.
    pub(super) is_signed_in: bool,
    pub(super) connector: Connector,
    pub(super) limit: usize,
}

#[derive(Clone)]
struct RemoteFile {
    request: FileRequest,
    /// `None` until the file has been read.
    digest: Option<[u8; 32]>,
    conditions: HeaderMap,
    period: Duration,
    due: Instant,
    /// Why the last check failed, and how long the pause after it is.
    failure: Option<(String, Duration)>,
}

impl DocumentWatch {
    /// Has the requests for the document carry what `headers` gives at the time.
    pub fn sign_in_with(&self, headers: impl Fn() -> HeaderMap + Send + Sync + 'static) {
        let _ = self.headers.set(Box::new(headers));
    }

    /// Takes the files that the load has read.
    pub fn take_copy(&self) -> Option<DocumentCopy> {
        self.state.lock().copy.take()
    }

    /// Whether the load has had to do without some file.
    pub fn lacks_a_file(&self) -> bool {
        !self.state.lock().unread.is_empty()
    }

    /// Whether the load has had to do without a file that `copy` has.
    pub fn lacks_a_file_of(&self, copy: &DocumentCopy) -> bool {
        self.state.lock().unread.iter().any(|url| copy.get(url).is_some())
    }

    /// Whether the load has asked a server for a file, and has not got it.
    pub fn awaits_a_server(&self) -> bool {
        let state = self.state.lock();
        state.remote.iter().any(|file| state.unread.contains(&file.request.request.url))
    }

    /// Whether no local file has a change that has yet to be taken as news. This blocks.
    pub fn is_at_rest(&self) -> bool {
        let state = self.state.lock();
        !state.has_news && state.local.iter().all(|file| file.known == FileStamp::of(&file.path))
    }

    /// Whether a check has found that the document is no longer what was loaded.
    pub fn has_changed(&self) -> bool {
        self.state.lock().has_changed
    }

    /// Whether a check has found a change since this was last asked.
    pub fn take_news(&self) -> bool {
        std::mem::take(&mut self.state.lock().has_news)
    }

    /// Why it cannot be told at present whether the document has changed.
    pub fn failure(&self) -> Option<String> {
        let state = self.state.lock();
        let mut once_read = state.remote.iter().filter(|file| file.digest.is_some());
        once_read.find_map(|file| Some(file.failure.clone()?.0))
    }

    /// Looks at each file that is due, or with `is_forced` at every one. A local file may be half
    /// written, so unless forced its change counts only once a second check finds it the same.
    pub async fn check(self: Arc<Self>, is_forced: bool) {
        let _checking = match self.checking.try_lock() {
            Ok(checking) => checking,
            Err(_) if is_forced => self.checking.lock().await,
            Err(_) => return,
        };
        if !self.state.lock().local.is_empty() {
            let watch = Arc::clone(&self);
            let _ = tokio::task::spawn_blocking(move || watch.check_local(is_forced)).await;
        }
        let count = self.state.lock().remote.len();
        for index in 0..count {
            let is_due = |file: &&RemoteFile| is_forced || file.due <= Instant::now();
            let due = self.state.lock().remote.get(index).filter(is_due).cloned();
            let Some(mut file) = due else { continue };
            let headers = self.headers.get().filter(|_| file.request.is_signed_in);
            let has_changed = file.check(headers.map(|it| it()).unwrap_or_default()).await;
            let mut state = self.state.lock();
            state.remote[index] = file;
            state.note(has_changed);
        }
    }

    fn check_local(&self, is_forced: bool) {
        let (mut state, mut is_settled) = (self.state.lock(), true);
        for LocalFile { path, last_seen, .. } in &mut state.local {
            is_settled &= std::mem::replace(last_seen, FileStamp::of(path)) == *last_seen;
        }
        if is_settled || is_forced {
            let has_changed = state.local.iter().any(|file| file.known != file.last_seen);
            state.local.iter_mut().for_each(|file| file.known = file.last_seen);
            state.note(has_changed);
        }
    }

    /// The load is about to read the local file of this `url`.
    pub(super) fn opening(&self, url: &Url, path: PathBuf) {
        let (known, mut state) = (FileStamp::of(&path), self.state.lock());
        state.local.push(LocalFile { path, known, last_seen: known });
        state.unread.push(url.clone());
    }

    /// The load is about to send `request`.
    pub(super) fn requesting(&self, request: FileRequest) {
        let mut state = self.state.lock();
        state.unread.push(request.request.url.clone());
        state.remote.push(RemoteFile {
            request,
            digest: None,
            conditions: HeaderMap::new(),
            period: UNVALIDATED_PERIOD,
            due: Instant::now() + SHORTEST_PERIOD,
            failure: None,
        });
    }

    /// The load has read the file of this `url`, which came with `headers`.
    pub(super) fn has_read(&self, url: &Url, found_at: &Url, bytes: &Bytes, headers: &HeaderMap) {
        let mut state = self.state.lock();
        state.unread.retain(|unread| unread != url);
        state.copy.get_or_insert_default().insert(url, found_at, bytes);
        let mut remote = state.remote.iter_mut().rev();
        if let Some(file) = remote.find(|file| file.request.request.url == *url) {
            file.note_content(bytes, headers);
        }
    }
}

impl WatchState {
    fn note(&mut self, has_changed: bool) {
        self.has_changed |= has_changed;
        self.has_news |= has_changed;
    }
}

impl RemoteFile {
    /// Asks for the file, and returns whether it has changed.
    async fn check(&mut self, credentials: HeaderMap) -> bool {
        let outcome = self.fetch(credentials).await;
        let last_pause = self.failure.take().map(|(_, pause)| pause);
        outcome.unwrap_or_else(|why| {
            let pause = last_pause.map_or(SHORTEST_PERIOD, |last| LONGEST_RETRY.min(last * 2));
            (self.failure, self.due) = (Some((why, pause)), Instant::now() + pause);
            false
        })
    }

    async fn fetch(&mut self, mut credentials: HeaderMap) -> Result<bool, String> {
        let FileRequest { request, trust, connector, limit, .. } = self.request.clone();
        credentials.values_mut().for_each(|value| value.set_sensitive(true));
        let request = request.headers(credentials).headers(self.conditions.clone());
        let response = connector.send(request, trust).await.map_err(|error| error.to_string())?;
        let headers = response.headers().clone();
        match response.status() {
            StatusCode::NOT_MODIFIED => {
                if headers.contains_key(CACHE_CONTROL) || headers.contains_key(EXPIRES) {
                    self.period = period(&headers, true);
                }
                self.due = Instant::now() + self.period;
                Ok(false)
            }
            status if status.is_success() => {
                let bytes = response.bytes(limit).await.map_err(|error| error.to_string())?;
                Ok(self.note_content(&bytes, &headers))
            }
            status => Err(format!("the server answered {status}")),
        }
    }

    /// Returns whether `bytes` differ from those that were read before.
    fn note_content(&mut self, bytes: &[u8], headers: &HeaderMap) -> bool {
        let validators = [(ETAG, IF_NONE_MATCH), (LAST_MODIFIED, IF_MODIFIED_SINCE)].into_iter();
        let conditions = validators.filter_map(|(name, it)| Some((it, headers.get(name)?.clone())));
        self.conditions = conditions.collect();
        self.period = period(headers, !self.conditions.is_empty());
        self.due = Instant::now() + self.period;
        let digest = Sha256::digest(bytes).into();
        self.digest.replace(digest) != Some(digest)
    }
}

/// How long a reply with these `headers` is taken to be current.
fn period(headers: &HeaderMap, has_validator: bool) -> Duration {
    let (mut response, now) = (http::Response::new(()), SystemTime::now());
    response.headers_mut().clone_from(headers);
    let options = CacheOptions { shared: false, cache_heuristic: 0.0, ..CacheOptions::default() };
    let policy = CachePolicy::new_options(&http::Request::new(()), &response, now, options);
    match policy.time_to_live(now) {
        Duration::ZERO if has_validator => VALIDATED_PERIOD,
        Duration::ZERO => UNVALIDATED_PERIOD,
        stated => stated.clamp(SHORTEST_PERIOD, LONGEST_PERIOD),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_is_current_for_as_long_as_its_headers_say_within_bounds() {
        for (lines, has_validator, seconds) in [
            (&[("cache-control", "private, max-age=600"), ("age", "100")][..], false, 500),
            (&[("cache-control", "max-age=31536000")], false, 86_400),
            (&[("cache-control", "no-cache")], true, 60),
            (&[], false, 300),
        ] {
            let headers =
                lines.iter().map(|(name, it)| (name.parse().unwrap(), it.parse().unwrap()));
            assert_eq!(period(&headers.collect(), has_validator).as_secs(), seconds, "{lines:?}");
        }
    }
}
