//! Makes one attempt to post one event to a webhook.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use duta_net::{Connector, Request, UrlSource};
use duta_trust::http_signature::RequestTarget;
use duta_trust::webhook::{IDEMPOTENCY_KEY, SIGNATURE};
use duta_trust::{KeyPurpose, KeyringSource};
use duta_types::{Timestamp, Trace};
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, StatusCode};
use url::Url;

use super::settings::WebhookSettings;
use crate::Caller;
use crate::store::TaskHead;
use crate::telemetry::{LogContext, Span, SpanKind};

const MAX_URL_BYTES: usize = 4 << 10;
/// A reply this short is read to its end, which lets its connection be used again.
const REPLY_BYTES: usize = 16 << 10;

/// Signs and posts webhook requests.
#[derive(Clone)]
pub struct WebhookClient {
    connector: Connector,
    keys: Arc<dyn KeyringSource>,
}

pub(super) struct WebhookRequest<'a> {
    pub(super) url: &'a str,
    pub(super) settings: &'a WebhookSettings,
    pub(super) idempotency_key: String,
    pub(super) body: Vec<u8>,
}

/// Why a receiver did not take an event. The reason holds no more of the URL than its origin.
pub(super) struct DeliveryError {
    pub(super) reason: String,
    /// The wait that the receiver asked for.
    pub(super) retry_after: Option<Duration>,
    /// No later try can succeed.
    pub(super) is_final: bool,
}

impl fmt::Debug for WebhookClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebhookClient").finish_non_exhaustive()
    }
}

impl DeliveryError {
    fn new(reason: impl ToString) -> Self {
        Self { reason: reason.to_string(), retry_after: None, is_final: false }
    }
}

impl WebhookClient {
    /// Posts through `connector`, and signs with the webhook key of `keys`.
    pub fn new(connector: Connector, keys: Arc<dyn KeyringSource>) -> Self {
        Self { connector, keys }
    }

    /// Refuses to post a task's events to somebody who may no longer see that task.
    pub(super) fn authorize(
        settings: &WebhookSettings,
        head: &TaskHead,
        has_valid_credential: impl Fn(&Caller) -> bool,
    ) -> Result<(), DeliveryError> {
        if !settings.covers(&head.scopes) {
            let reason = "its task now needs a scope that the credential which set it lacked";
            return Err(DeliveryError { is_final: true, ..DeliveryError::new(reason) });
        }
        // This is not final, since the credential may have been removed by mistake.
        match has_valid_credential(&Caller::with_scopes(head.owner.clone(), &head.scopes)) {
            true => Ok(()),
            false => Err(DeliveryError::new(
                "its caller's credential was removed, or lost a scope that the task needs",
            )),
        }
    }

    /// Refuses a URL that is known to be unusable without DNS. A host name is checked again on each
    /// connection.
    pub(super) fn check(&self, url: &str) -> Result<(), String> {
        if url.len() > MAX_URL_BYTES || url.contains(char::is_control) {
            return Err(format!(
                "must be at most {MAX_URL_BYTES} bytes, with no control character"
            ));
        }
        let url = Url::parse(url).map_err(|error| format!("is not a URL: {error}"))?;
        if url.authority().contains('@') {
            return Err("must have no user or password; put them in `authentication`".to_owned());
        }
        self.connector.check(&url, UrlSource::Untrusted).map_err(|error| error.to_string())
    }

    pub(super) async fn post(
        &self,
        delivery: WebhookRequest<'_>,
        LogContext { task, trace }: &LogContext,
        timeout: Duration,
    ) -> Result<(), DeliveryError> {
        let url = Url::parse(delivery.url).map_err(DeliveryError::new)?;
        let mut trace = trace.clone();
        let mut span = Span::under(&mut trace, SpanKind::Client, "webhook");
        span.set_peer(&url);
        task.iter().for_each(|task| span.set_task(*task));
        span.end(self.send(delivery, &url, &trace, timeout).await)
    }

    async fn send(
        &self,
        WebhookRequest { settings, idempotency_key, body, .. }: WebhookRequest<'_>,
        url: &Url,
        trace: &Trace,
        timeout: Duration,
    ) -> Result<(), DeliveryError> {
        let mut headers = settings.headers();
        trace.write(&mut headers);
        let media_type =
            if settings.whole_tasks { "application/json" } else { "application/a2a+json" };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
        headers.insert(IDEMPOTENCY_KEY, idempotency_key.try_into().map_err(DeliveryError::new)?);
        let target = RequestTarget { method: &Method::POST, url };
        let keyring = self.keys.keyring();
        let (key, now) = (keyring.current(KeyPurpose::Webhook), Timestamp::now());
        SIGNATURE.sign(target, &body, &mut headers, key, now).map_err(DeliveryError::new)?;

        let request = Request::new(Method::POST, url.clone()).headers(headers).body(body);
        let reply = self.connector.send(request.timeout(timeout), UrlSource::Untrusted).await;
        let reply = reply.map_err(DeliveryError::new)?;
        let status = reply.status();
        let retry_after = reply.retry_after();
        let _ = reply.bytes(REPLY_BYTES).await;
        if status.is_success() {
            return Ok(());
        }
        let note = if status.is_redirection() { ", and redirects are not followed" } else { "" };
        Err(DeliveryError {
            reason: format!("{} answered {status}{note}", url.origin().ascii_serialization()),
            retry_after,
            is_final: status == StatusCode::GONE,
        })
    }
}
