//! What both HTTP transports share: requests with the source's credentials, and capped streams.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use duta_net::{Connector, Request, Response, UrlSource, display_url};
use duta_oauth::TokenSource;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage};
use rmcp_sse::{Error as SseError, Sse, SseStream};
use url::Url;

use super::inbox::Inbox;
use super::{Fault, PATIENCE, message, trace};

const EVENT_STREAM: &str = "text/event-stream";
/// The requests whose answers take as long as they take.
const LASTING: [&str; 3] = ["tools/call", "tasks/result", "subscriptions/listen"];

#[derive(Clone)]
pub(super) struct Web {
    base: Arc<Request>,
    tokens: Option<Arc<TokenSource>>,
    connector: Connector,
    pub(super) limit: usize,
    pub(super) inbox: Arc<Inbox>,
}

impl Web {
    pub(super) fn new(
        url: &Url,
        headers: &HeaderMap,
        tokens: Option<Arc<TokenSource>>,
        connector: &Connector,
        limit: usize,
        inbox: Arc<Inbox>,
    ) -> Self {
        let mut base = Request::get(url.clone()).headers(headers.clone()).follow_redirects();
        base.query_credentials = url.query().map(str::to_owned);
        Self { base: Arc::new(base), tokens, connector: connector.clone(), limit, inbox }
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
        request.timeout = (!LASTING.contains(&method_of(message))).then_some(PATIENCE);
        request
    }

    /// A redirect that is not followed, or that leads to a refusal at another origin, is a fault.
    pub(super) async fn send(&self, mut request: Request) -> Result<Response, Fault> {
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
        Err(Fault::Redirected(why))
    }

    async fn send_signed_in(&self, request: Request) -> Result<Response, Fault> {
        let send = |request| async {
            let sent = self.connector.send(request, UrlSource::Operator).await;
            sent.map_err(|error| Fault::of_net(&error, self.limit))
        };
        match &self.tokens {
            Some(tokens) => tokens.send(&self.connector, request, send).await,
            None => send(request).await,
        }
    }

    /// The events of a stream, whose bytes are added to `spent`. Past the limit, that is a fault.
    pub(super) fn events(
        &self,
        response: Response,
        spent: Arc<AtomicUsize>,
    ) -> BoxStream<'static, Result<Sse, Fault>> {
        let limit = self.limit;
        let bytes = response.stream().map(move |chunk| {
            let chunk = chunk.map_err(|_| Fault::Broken)?;
            match spent.fetch_add(chunk.len(), Ordering::Relaxed) + chunk.len() > limit {
                true => Err(Fault::TooLarge(limit)),
                false => Ok(chunk),
            }
        });
        let fault = |error| match error {
            SseError::Body(cause) => cause.downcast().map_or(Fault::Broken, |fault| *fault),
            _ => Fault::Junk,
        };
        SseStream::from_bytes_stream(bytes).map(move |event| event.map_err(fault)).boxed()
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
