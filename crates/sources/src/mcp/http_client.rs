//! What both HTTP transports share: requests with the source's credentials, and capped streams.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use duta_net::{Connector, Request, Response, UrlSource, display_url};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, LOCATION};
use http::{HeaderValue, Method, StatusCode};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage};
use rmcp_sse::{Error as SseError, Sse, SseStream};
use url::Url;

use super::credential::ConnectionCredential;
use super::error::McpError;
use super::inbox::Inbox;
use super::settings::REQUEST_TIMEOUT;
use super::{message, trace};

const EVENT_STREAM: &str = "text/event-stream";
/// The requests that have no time limit of their own.
const UNTIMED_METHODS: [&str; 3] = ["tools/call", "tasks/result", "subscriptions/listen"];

#[derive(Clone)]
pub(super) struct McpHttpClient {
    base: Arc<Request>,
    credential: Arc<ConnectionCredential>,
    connector: Connector,
    pub(super) limit: usize,
    pub(super) inbox: Arc<Inbox>,
}

impl McpHttpClient {
    pub(super) fn new(
        url: &Url,
        credential: Arc<ConnectionCredential>,
        connector: &Connector,
        limit: usize,
        inbox: Arc<Inbox>,
    ) -> Self {
        let mut base = Request::get(url.clone()).follow_redirects();
        base.query_credentials = url.query().map(str::to_owned);
        Self { base: Arc::new(base), credential, connector: connector.clone(), limit, inbox }
    }

    pub(super) fn request(&self, method: Method) -> Request {
        let mut request = Request::clone(&self.base);
        request.is_repeatable = method == Method::GET;
        request.method = method;
        request.header(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"))
    }

    /// The request that carries `message`.
    pub(super) fn post(&self, message: &ClientJsonRpcMessage) -> Request {
        let mut request = self
            .request(Method::POST)
            .header(CONTENT_TYPE, HeaderValue::from_static("application/json"))
            .body(message::write(message));
        trace::of(message).inspect(|trace| trace.write(&mut request.headers));
        request.timeout =
            (!UNTIMED_METHODS.contains(&method_of(message))).then_some(REQUEST_TIMEOUT);
        request
    }

    /// A redirect that is not followed, or that leads to a refusal at another origin, is an error.
    pub(super) async fn send(&self, mut request: Request) -> Result<Response, McpError> {
        let mut response = self.send_signed_in(request.clone()).await?;
        // Go's router and nginx add a slash with a 301, and have then done nothing with the request.
        if response.status() == StatusCode::MOVED_PERMANENTLY
            && let Some(target) = location(&response)
            && target.origin() == request.url.origin()
        {
            request.retarget(target);
            response = self.send_signed_in(request).await?;
        }
        let status = response.status();
        let has_left = response.url().origin() != self.base.url.origin();
        let why = match location(&response) {
            Some(to) => format!("HTTP {status} to {}; give that URL instead", display_url(&to)),
            None if has_left && matches!(status.as_u16(), 401 | 403) => format!(
                "{} answered HTTP {status}, and got no credentials, since they stay on their \
                 origin; give that URL instead",
                display_url(response.url())
            ),
            None => return Ok(response),
        };
        Err(McpError::Redirected(why))
    }

    /// A request whose token is refused has not run, and is sent once more with a new one.
    async fn send_signed_in(&self, mut request: Request) -> Result<Response, McpError> {
        let credential = self.credential.current()?;
        // The protocol's own headers go over the configured ones.
        let own = std::mem::replace(&mut request.headers, credential.headers.clone());
        request.headers.extend(own);
        let send = async |request| {
            let sent = self.connector.send(request, UrlSource::Operator).await;
            sent.map_err(|error| McpError::of_net(&error, self.limit))
        };
        let Some(first) = credential.token(None).await? else { return send(request).await };
        let response = send(request.clone().header(AUTHORIZATION, first.clone())).await?;
        match response.status() {
            StatusCode::UNAUTHORIZED
                if let Some(second) = credential.token(Some(&first)).await? =>
            {
                send(request.header(AUTHORIZATION, second)).await
            }
            _ => Ok(response),
        }
    }

    /// The events of a stream, whose bytes are added to `bytes_read`. Passing the limit is an error.
    pub(super) fn events(
        &self,
        response: Response,
        bytes_read: Arc<AtomicUsize>,
    ) -> BoxStream<'static, Result<Sse, McpError>> {
        let (limit, inbox) = (self.limit, Arc::clone(&self.inbox));
        let bytes = response.stream().then(move |chunk| {
            let size = chunk.as_ref().map_or(0, |chunk| chunk.len());
            let read = bytes_read.fetch_add(size, Ordering::Relaxed) + size;
            // A session's stream outlasts the call that opened it, and so that call's meter.
            let meter = inbox.meter();
            async move {
                if read > limit {
                    return Err(McpError::TooLarge(limit));
                }
                meter.note_bytes(read).await;
                chunk.map_err(|_| McpError::Disconnected)
            }
        });
        let error = |error| match error {
            SseError::Body(cause) => {
                cause.downcast().map_or(McpError::Disconnected, |error| *error)
            }
            _ => McpError::InvalidMessage,
        };
        SseStream::from_bytes_stream(bytes).map(move |event| event.map_err(error)).boxed()
    }
}

/// The method of a request, or else the empty string.
pub(super) fn method_of(message: &ClientJsonRpcMessage) -> &str {
    match message {
        JsonRpcMessage::Request(sent) => sent.request.method(),
        _ => "",
    }
}

pub(super) fn is_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let kind = kind.unwrap_or_default().to_ascii_lowercase();
    response.status().is_success() && kind.starts_with(EVENT_STREAM)
}

/// The data of an event that holds a message.
pub(super) fn message_in(event: &mut Sse) -> Option<&mut String> {
    let is_message = matches!(event.event.as_deref(), None | Some("" | "message"));
    event.data.as_mut().filter(|data| is_message && !data.trim().is_empty())
}

fn location(response: &Response) -> Option<Url> {
    let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
    response.url().join(location?.to_str().ok()?).ok()
}
