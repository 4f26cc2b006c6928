//! Streamable HTTP, as `rmcp` asks for it, through Duta's connector and under its limits.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use duta_client::oauth::Tokens;
use duta_net::{Connector, Request, Response, Trust};
use futures_util::{StreamExt, stream};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::{BoxedSseResponse, ExponentialBackoff};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
    StreamableHttpPostResponse as Reply,
};
use rmcp_sse::{Error as SseError, Sse, SseStream};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::inbox::Inbox;
use super::{Fault, PATIENCE, message, trace};

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const EVENT_STREAM: &str = "text/event-stream";
/// The requests whose answers take as long as they take.
const LASTING: [&str; 3] = ["tools/call", "tasks/result", "subscriptions/listen"];

type Error = StreamableHttpError<Fault>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub(super) struct Web {
    base: Arc<Request>,
    tokens: Option<Arc<Tokens>>,
    connector: Connector,
    limit: usize,
    inbox: Arc<Inbox>,
}

pub(super) fn transport(
    url: &Url,
    headers: &HeaderMap,
    tokens: Option<Arc<Tokens>>,
    connector: &Connector,
    limit: usize,
    inbox: Arc<Inbox>,
) -> StreamableHttpClientTransport<Web> {
    let mut resuming = ExponentialBackoff::default();
    (resuming.max_times, resuming.base_duration) = (Some(3), Duration::from_millis(250));
    let mut config = StreamableHttpClientTransportConfig::default();
    config.retry_config = Arc::new(resuming);
    // The engine bounds what runs. A bound here would let one caller's slow calls hold up the rest.
    config.max_concurrent_requests = usize::MAX;
    // Or a call would be sent again, to a session that lacks the state it was meant for.
    config.reinit_on_expired_session = false;
    let base = Arc::new(Request::get(url.clone()).headers(headers.clone()));
    let web = Web { base, tokens, connector: connector.clone(), limit, inbox };
    StreamableHttpClientTransport::with_client(web, config)
}

impl StreamableHttpClient for Web {
    type Error = Fault;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<Reply, Error> {
        self.post(message, session, headers).await.map_err(Error::Client)
    }

    async fn delete_session(
        &self,
        _: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        let request = self.request(Method::DELETE, Some(session), headers).timeout(PATIENCE);
        self.send(request).await.map(drop).map_err(Error::Client)
    }

    async fn get_stream(
        &self,
        _: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        mut headers: Headers,
    ) -> Result<BoxedSseResponse, Error> {
        let last_event = last_event.and_then(|id| HeaderValue::try_from(id).ok());
        headers.extend(last_event.map(|id| (HeaderName::from_static("last-event-id"), id)));
        let response = self.send(self.request(Method::GET, session, headers)).await;
        match response.map_err(Error::Client)? {
            response if is_stream(&response) => Ok(events(response, None, self.limit)),
            // This passes, and is tried again.
            response if matches!(response.status().as_u16(), 429 | 500 | 502..) => {
                Err(Error::Client(Fault::Status(response.status().as_u16())))
            }
            _ => Err(Error::ServerDoesNotSupportSse),
        }
    }
}

impl Web {
    async fn post(
        &self,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        headers: Headers,
    ) -> Result<Reply, Fault> {
        let (id, method) = match &message {
            JsonRpcMessage::Request(it) => (Some(it.id.clone()), it.request.method()),
            _ => (None, ""),
        };
        let had_session = session.is_some();
        let mut request = self
            .request(Method::POST, session, headers)
            .header(CONTENT_TYPE, HeaderValue::from_static("application/json"))
            .body(serde_json::to_vec(&message).expect("a message always serialises"));
        trace::of(&message).inspect(|trace| trace.write(&mut request.headers));
        request.timeout = (!LASTING.contains(&method)).then_some(PATIENCE);
        let response = self.send(request).await?;
        let status = response.status();
        let session = response.headers().get(SESSION_ID).and_then(|id| id.to_str().ok());
        let session = session.filter(|_| method == "initialize").map(str::to_owned);
        self.inbox.has_session.fetch_or(session.is_some(), Ordering::Relaxed);
        let refusal = Fault::Status(status.as_u16());
        let id = match (id, status.as_u16()) {
            // The specification says 404, and many servers say 400.
            (Some(_), 400 | 404) if had_session => {
                self.inbox.end(Fault::ForgotSession);
                return Err(Fault::ForgotSession);
            }
            (None, 200..300) => return Ok(Reply::Accepted),
            (None, _) | (_, 300..=399 | 401 | 403 | 429) => return Err(refusal),
            (Some(id), _) => id,
        };
        if is_stream(&response) {
            return Ok(Reply::Sse(events(response, Some(id), self.limit), session));
        }
        let body = response.bytes(self.limit).await;
        let body = body.map_err(|error| Fault::of_net(&error, self.limit))?;
        let text = String::from_utf8_lossy(&body);
        let answer = match serde_json::from_str(&message::prepare(&text)?) {
            Ok(ServerJsonRpcMessage::Response(it)) if it.id == id => JsonRpcMessage::Response(it),
            Ok(JsonRpcMessage::Error(it)) => JsonRpcMessage::error(it.error, Some(id)),
            _ if status.is_success() => return Err(Fault::Junk),
            // That is how an older server may refuse it, and `rmcp` falls back only on an answer.
            _ if method == "server/discover" => {
                JsonRpcMessage::error(refusal.to_answer(), Some(id))
            }
            _ => return Err(refusal),
        };
        Ok(Reply::Json(answer, session))
    }

    fn request(&self, method: Method, session: Option<Arc<str>>, headers: Headers) -> Request {
        let mut request = Request::clone(&self.base).headers(headers.into_iter().collect());
        let session = session.and_then(|id| HeaderValue::from_str(&id).ok());
        request.headers.extend(session.map(|id| (SESSION_ID, id)));
        request.method = method;
        request.header(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"))
    }

    async fn send(&self, request: Request) -> Result<Response, Fault> {
        let send = |request| async {
            let sent = self.connector.send(request, Trust::Typed).await;
            sent.map_err(|error| Fault::of_net(&error, self.limit))
        };
        match &self.tokens {
            Some(tokens) => tokens.send(&self.connector, request, send).await,
            None => send(request).await,
        }
    }
}

fn is_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let kind = kind.unwrap_or_default().to_ascii_lowercase();
    response.status().is_success() && kind.starts_with(EVENT_STREAM)
}

/// The events of a stream of at most `limit` bytes. A fault ends it, as the answer to `request`.
fn events(response: Response, request: Option<RequestId>, limit: usize) -> BoxedSseResponse {
    let mut room = limit;
    let bytes = response.stream().map(move |chunk| {
        let chunk = chunk.map_err(|_| Fault::Broken)?;
        room = room.checked_sub(chunk.len()).ok_or(Fault::TooLarge(limit))?;
        Ok::<_, Fault>(chunk)
    });
    let events = SseStream::from_bytes_stream(bytes).boxed();
    let checked = stream::unfold(Some((events, request)), async |state| {
        let (mut events, request) = state?;
        match check(events.next().await?) {
            Ok(event) => Some((Ok(event), Some((events, request)))),
            // An older server's stream may be resumed.
            Err(Fault::Broken) => None,
            Err(fault) => {
                let answer = ServerJsonRpcMessage::error(fault.to_answer(), Some(request?));
                Some((Ok(Sse::default().data(json!(answer).to_string())), None))
            }
        }
    });
    checked.fuse().boxed()
}

fn check(event: Result<Sse, SseError>) -> Result<Sse, Fault> {
    #[derive(Deserialize)]
    struct Envelope {
        jsonrpc: String,
    }
    let mut event = event.map_err(|error| match error {
        SseError::Body(cause) => cause.downcast().map_or(Fault::Broken, |fault| *fault),
        _ => Fault::Junk,
    })?;
    let is_message = matches!(event.event.as_deref(), None | Some("" | "message"));
    let Some(data) = event.data.as_mut().filter(|data| is_message && !data.trim().is_empty())
    else {
        return Ok(event);
    };
    if !serde_json::from_str(data).is_ok_and(|it: Envelope| it.jsonrpc == "2.0") {
        return Err(Fault::Junk);
    }
    if let Cow::Owned(kept) = message::prepare(data)? {
        *data = kept;
    }
    Ok(event)
}
