//! The HTTP+SSE transport of 2024-11-05. One stream carries all that the server sends, and its
//! first event names the address that takes the client's messages. The stream is the session.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use duta_net::display_url;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http::Method;
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::RoleClient;
use rmcp::transport::Transport;
use rmcp_sse::Sse;
use tokio::time::timeout;
use url::Url;

use super::error::McpError;
use super::http_client::{McpHttpClient, is_stream, message_in};
use super::message;
use super::settings::REQUEST_TIMEOUT;

type SseEvents = BoxStream<'static, Result<Sse, McpError>>;

pub(super) struct SseTransport {
    http_client: McpHttpClient,
    endpoint: Url,
    /// `None` once it is closed.
    events: Option<SseEvents>,
    /// The bytes read since the last request or answer.
    bytes_read: Arc<AtomicUsize>,
}

impl SseTransport {
    /// Opens the stream, and waits for its endpoint.
    pub(super) async fn open(http_client: McpHttpClient) -> Result<Self, McpError> {
        let opening =
            timeout(REQUEST_TIMEOUT, http_client.send(http_client.request(Method::GET))).await;
        let response = opening.map_err(|_| McpError::Timeout)??;
        if !is_stream(&response) {
            return Err(McpError::Status(response.status().as_u16()));
        }
        let (url, bytes_read) = (response.url().clone(), Arc::default());
        let mut events = http_client.events(response, Arc::clone(&bytes_read));
        let named = timeout(REQUEST_TIMEOUT, endpoint(&mut events)).await.ok().flatten();
        let endpoint = named.and_then(|named| url.join(named.trim()).ok());
        let endpoint = endpoint
            .ok_or_else(|| McpError::UnusableSse("its stream named no endpoint".to_owned()))?;
        if endpoint.origin() != url.origin() {
            let why = format!("its endpoint {} is on another origin", display_url(&endpoint));
            return Err(McpError::UnusableSse(why));
        }
        http_client.inbox.has_session.store(true, Ordering::Relaxed);
        Ok(Self { http_client, endpoint, events: Some(events), bytes_read })
    }

    async fn next_message(&mut self) -> Result<ServerJsonRpcMessage, McpError> {
        let events = self.events.as_mut().ok_or(McpError::Disconnected)?;
        loop {
            let mut event = events.next().await.ok_or(McpError::Disconnected)??;
            let Some(data) = message_in(&mut event) else { continue };
            let Ok(message) = serde_json::from_str(&message::prepare(data)?) else {
                self.http_client.inbox.note_invalid_message();
                continue;
            };
            if matches!(message, JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_)) {
                self.bytes_read.store(0, Ordering::Relaxed);
            }
            return Ok(message);
        }
    }
}

async fn endpoint(events: &mut SseEvents) -> Option<String> {
    loop {
        let event = events.next().await?.ok()?;
        if event.event.as_deref() == Some("endpoint") {
            return event.data;
        }
    }
}

impl Transport<RoleClient> for SseTransport {
    type Error = McpError;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), McpError>> + Send + 'static {
        self.bytes_read.store(0, Ordering::Relaxed);
        let (http_client, mut request) =
            (self.http_client.clone(), self.http_client.post(&message));
        request.retarget(self.endpoint.clone());
        async move {
            match http_client.send(request).await?.status().as_u16() {
                200..300 => Ok(()),
                404 => {
                    http_client.inbox.end(McpError::SessionNotFound);
                    Err(McpError::SessionNotFound)
                }
                status => Err(McpError::Status(status)),
            }
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.next_message().await.map_err(|error| self.http_client.inbox.end(error)).ok()
    }

    async fn close(&mut self) -> Result<(), McpError> {
        self.events = None;
        Ok(())
    }
}
