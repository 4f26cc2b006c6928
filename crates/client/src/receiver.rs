//! The receiving end of a Duta server's webhooks.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use duta_trust::JwkSet;
use duta_trust::http_signature::{RequestTarget, UnverifiedSignature, check_digest};
use duta_trust::webhook::{IDEMPOTENCY_KEY, SIGNATURE, split_idempotency_key};
use duta_types::{StreamResponse, Timestamp, v03};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, Method, StatusCode};
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;
use url::Url;

use crate::inspect::fetch_keys;
use crate::{Client, ClientError, invalid_option};

/// Keys are read again after this long, so that one which was withdrawn stops counting.
const KEYS_MAX_AGE: Duration = Duration::from_secs(5 * 60);
/// Keys are read no more often than this, so that made-up key ids cannot flood the agent.
const KEYS_MIN_AGE: Duration = Duration::from_secs(10);

/// The number of the last event handled, for each of a task's webhooks.
type LastHandled = HashMap<String, u64>;

/// Checks the posts that arrive at one URL from one agent, and drops repeats. Clones share it.
///
/// It remembers in memory, so after its own restart it may let one event through a second time.
#[derive(Clone)]
pub struct WebhookReceiver(Arc<ReceiverState>);

struct ReceiverState {
    client: Client,
    url: Url,
    keys: tokio::sync::Mutex<Option<(Instant, Result<JwkSet, ClientError>)>>,
    tasks: Mutex<HashMap<String, Arc<tokio::sync::Mutex<LastHandled>>>>,
}

/// A genuine event that is new. Until this is dropped, other posts for its task wait.
#[derive(Debug)]
#[must_use = "unless it is marked as handled, a repeat of it gets through"]
pub struct Notification {
    event: StreamResponse,
    series: String,
    number: u64,
    handled: OwnedMutexGuard<LastHandled>,
}

/// Why a post was refused. The agent sends it again later.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct WebhookError {
    status: StatusCode,
    message: String,
}

impl WebhookReceiver {
    /// A receiver of what `client`'s agent posts to `url`, as that is written in the webhook.
    pub fn new(client: &Client, url: &str) -> Result<Self, ClientError> {
        let url = Url::parse(url)
            .map_err(|why| invalid_option(format!("the webhook's URL is not one: {why}")))?;
        Ok(Self(Arc::new(ReceiverState {
            client: client.clone(),
            url,
            keys: Default::default(),
            tasks: Mutex::default(),
        })))
    }

    /// Accepts events of this task. An event that came earlier was refused, and so is sent again.
    pub fn expect(&self, task_id: impl Into<String>) {
        self.0.tasks.lock().entry(task_id.into()).or_default();
    }

    /// Takes no more events of this task, and frees what was kept for it.
    pub fn forget(&self, task_id: &str) {
        self.0.tasks.lock().remove(task_id);
    }

    /// Checks a post's signature, age and task. `None` is a repeat, which is answered as a success.
    pub async fn receive(
        &self,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<Option<Notification>, WebhookError> {
        let target = RequestTarget { method: &Method::POST, url: &self.0.url };
        self.verify(&SIGNATURE.read(target, headers, Timestamp::now()).map_err(unauthorized)?)
            .await?;
        check_digest(headers, body).map_err(unauthorized)?;

        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let event = match header(CONTENT_TYPE.as_str()) {
            Some("application/json") => v03::read_result(body),
            _ => duta_types::decode(body),
        };
        let event = event.map_err(|error| refused(StatusCode::BAD_REQUEST, error))?;
        let key = header(IDEMPOTENCY_KEY).and_then(split_idempotency_key);
        let (series, number) = key
            .ok_or_else(|| refused(StatusCode::BAD_REQUEST, "the Idempotency-Key has no number"))?;
        let task = self.0.tasks.lock().get(event.task_id().unwrap_or_default()).cloned();
        let task =
            task.ok_or_else(|| refused(StatusCode::NOT_FOUND, "that task is not expected"))?;
        let handled = task.lock_owned().await;
        let is_new = handled.get(series).is_none_or(|last| number > *last);
        Ok(is_new.then(|| Notification { event, series: series.to_owned(), number, handled }))
    }

    async fn verify(&self, signature: &UnverifiedSignature) -> Result<(), WebhookError> {
        let mut known = self.0.keys.lock().await;
        let is_current = |(read, keys): &(Instant, Result<JwkSet, _>)| {
            let has_key = keys.as_ref().is_ok_and(|keys| keys.find(signature.key_id()).is_some());
            read.elapsed() < if has_key { KEYS_MAX_AGE } else { KEYS_MIN_AGE }
        };
        let (_, keys) = match &*known {
            Some(current) if is_current(current) => current,
            _ => known.insert((Instant::now(), self.published_keys().await)),
        };
        let keys = keys.as_ref().map_err(|error| {
            let why = format!("cannot read the agent's keys: {error}");
            refused(StatusCode::SERVICE_UNAVAILABLE, why)
        })?;
        let key = keys.find(signature.key_id());
        let key = key.ok_or_else(|| unauthorized("the key is not the agent's"))?;
        signature.verify(key).map_err(unauthorized)
    }

    async fn published_keys(&self) -> Result<JwkSet, ClientError> {
        let state = &self.0.client.0;
        let (agent, url_source) = state.peer().current_url();
        let mut url = agent.clone();
        url.set_path(&format!("{}/.well-known/jwks.json", agent.path().trim_end_matches('/')));
        Ok(JwkSet { keys: fetch_keys(&state.connector, url, url_source).await? })
    }
}

impl fmt::Debug for WebhookReceiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebhookReceiver").finish_non_exhaustive()
    }
}

impl Notification {
    /// The event. A webhook that was registered in 0.3 brings whole tasks only.
    pub fn event(&self) -> &StreamResponse {
        &self.event
    }

    /// Marks it as dealt with, so that a repeat is dropped, and gives up the event.
    pub fn handled(mut self) -> StreamResponse {
        self.handled.insert(self.series, self.number);
        self.event
    }
}

impl WebhookError {
    /// The HTTP status to answer with.
    pub fn status(&self) -> StatusCode {
        self.status
    }
}

fn refused(status: StatusCode, why: impl ToString) -> WebhookError {
    WebhookError { status, message: why.to_string() }
}

fn unauthorized(why: impl ToString) -> WebhookError {
    refused(StatusCode::UNAUTHORIZED, why)
}
