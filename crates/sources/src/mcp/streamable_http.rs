//! Streamable HTTP, as `rmcp` asks for it, through Duta's connector and under its limits.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use duta_net::{Request, Response};
use futures_util::{StreamExt, stream};
use http::{HeaderName, HeaderValue, Method};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::{BoxedSseResponse, ExponentialBackoff};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
    StreamableHttpPostResponse as Reply,
};
use rmcp_sse::Sse;
use serde::Deserialize;
use serde_json::json;

use super::error::McpError;
use super::http_client::{McpHttpClient, is_stream, message_in, method_of};
use super::inbox::{CallEvent, CallListener};
use super::message;
use super::settings::REQUEST_TIMEOUT;

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
/// The requests that have no effects.
const READS: [&str; 4] = ["server/discover", "tools/list", "tasks/get", "tasks/result"];

type TransportError = StreamableHttpError<McpError>;
type Headers = HashMap<HeaderName, HeaderValue>;

pub(super) fn transport(
    http_client: McpHttpClient,
) -> StreamableHttpClientTransport<McpHttpClient> {
    let mut resuming = ExponentialBackoff::default();
    (resuming.max_times, resuming.base_duration) = (Some(3), Duration::from_millis(250));
    let mut config = StreamableHttpClientTransportConfig::default();
    config.retry_config = Arc::new(resuming);
    // The engine bounds what runs. A bound here would let one caller's slow calls hold up the rest.
    config.max_concurrent_requests = usize::MAX;
    // Otherwise a call would be sent again, to a session that lacks the state it was meant for.
    config.reinit_on_expired_session = false;
    StreamableHttpClientTransport::with_client(http_client, config)
}

impl StreamableHttpClient for McpHttpClient {
    type Error = McpError;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<Reply, TransportError> {
        self.exchange(message, session, headers).await.map_err(TransportError::Client)
    }

    async fn delete_session(
        &self,
        _: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), TransportError> {
        let request = in_session(self.request(Method::DELETE), Some(session), headers);
        self.send(request.timeout(REQUEST_TIMEOUT)).await.map(drop).map_err(TransportError::Client)
    }

    async fn get_stream(
        &self,
        _: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        mut headers: Headers,
    ) -> Result<BoxedSseResponse, TransportError> {
        let last_event = last_event.and_then(|id| HeaderValue::try_from(id).ok());
        headers.extend(last_event.map(|id| (HeaderName::from_static("last-event-id"), id)));
        let response = self.send(in_session(self.request(Method::GET), session, headers)).await;
        match response.map_err(TransportError::Client)? {
            response if is_stream(&response) => Ok(self.checked_events(response, None)),
            // This failure is temporary, so the stream is tried again.
            response if matches!(response.status().as_u16(), 429 | 500 | 502..) => {
                Err(TransportError::Client(McpError::Status(response.status().as_u16())))
            }
            _ => Err(TransportError::ServerDoesNotSupportSse),
        }
    }
}

impl McpHttpClient {
    async fn exchange(
        &self,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        headers: Headers,
    ) -> Result<Reply, McpError> {
        let id = match &message {
            JsonRpcMessage::Request(it) => Some(it.id.clone()),
            _ => None,
        };
        let (method, had_session) = (method_of(&message), session.is_some());
        let mut request = in_session(self.post(&message), session, headers);
        request.is_repeatable = READS.contains(&method);
        let listener = CallListener::of(&message);
        let meter = listener.map(|it| it.meter.clone()).unwrap_or_default();
        let response = meter.scope(self.send(request)).await?;
        let status = response.status();
        if let Some((listener, wait)) = listener.zip(response.retry_after()) {
            let _ = listener.events.try_send(CallEvent::RetryAfter(status.as_u16(), wait));
        }
        let session = response.headers().get(SESSION_ID).and_then(|id| id.to_str().ok());
        let session = session.filter(|_| method == "initialize").map(str::to_owned);
        self.inbox.has_session.fetch_or(session.is_some(), Ordering::Relaxed);
        self.inbox.got_400.fetch_or(had_session && status == 400, Ordering::Relaxed);
        let refusal = McpError::Status(status.as_u16());
        let id = match (id, status.as_u16()) {
            (Some(_), 404) if had_session => {
                self.inbox.end(McpError::SessionNotFound);
                return Err(McpError::SessionNotFound);
            }
            (None, 200..300) => return Ok(Reply::Accepted),
            (None, _) | (_, 300..=399 | 401 | 403 | 429) => return Err(refusal),
            (Some(id), _) => id,
        };
        if is_stream(&response) {
            return Ok(Reply::Sse(self.checked_events(response, Some(id)), session));
        }
        let body = response.bytes(self.limit).await;
        let body = body.map_err(|error| McpError::of_net(&error, self.limit))?;
        // Bytes that are not UTF-8 are no message, and are never passed on as other characters.
        let text = str::from_utf8(&body).unwrap_or_default();
        let answer = match serde_json::from_str(&message::prepare(text)?) {
            Ok(ServerJsonRpcMessage::Response(it)) if it.id == id => JsonRpcMessage::Response(it),
            Ok(JsonRpcMessage::Error(it)) => JsonRpcMessage::error(it.error, Some(id)),
            _ if status.is_success() => return Err(McpError::InvalidMessage),
            // That is how an older server may refuse it, and `rmcp` falls back only on an answer.
            _ if method == "server/discover" => {
                JsonRpcMessage::error(refusal.to_answer(), Some(id))
            }
            _ => return Err(refusal),
        };
        Ok(Reply::Json(answer, session))
    }

    /// The events of a stream. An error ends the stream, as the answer to `request`.
    fn checked_events(&self, response: Response, request: Option<RequestId>) -> BoxedSseResponse {
        let events = self.events(response, Arc::default());
        let checked = stream::unfold(Some((events, request)), async |state| {
            let (mut events, request) = state?;
            match events.next().await?.and_then(check) {
                Ok(event) => Some((Ok(event), Some((events, request)))),
                // An older server's stream may be resumed.
                Err(McpError::Disconnected) => None,
                Err(error) => {
                    let answer = ServerJsonRpcMessage::error(error.to_answer(), Some(request?));
                    Some((Ok(Sse::default().data(json!(answer).to_string())), None))
                }
            }
        });
        checked.fuse().boxed()
    }
}

fn in_session(request: Request, session: Option<Arc<str>>, headers: Headers) -> Request {
    let mut request = request.headers(headers.into_iter().collect());
    let session = session.and_then(|id| HeaderValue::from_str(&id).ok());
    request.headers.extend(session.map(|id| (SESSION_ID, id)));
    request
}

fn check(mut event: Sse) -> Result<Sse, McpError> {
    #[derive(Deserialize)]
    struct Envelope {
        jsonrpc: String,
    }
    let Some(data) = message_in(&mut event) else { return Ok(event) };
    if !serde_json::from_str(data).is_ok_and(|it: Envelope| it.jsonrpc == "2.0") {
        return Err(McpError::InvalidMessage);
    }
    if let Cow::Owned(kept) = message::prepare(data)? {
        *data = kept;
    }
    Ok(event)
}
