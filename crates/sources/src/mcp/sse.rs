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

use super::web::{Web, is_stream, message_in};
use super::{Fault, PATIENCE, message};

type Events = BoxStream<'static, Result<Sse, Fault>>;

pub(super) struct SseTransport {
    web: Web,
    endpoint: Url,
    /// `None` once it is closed.
    events: Option<Events>,
    /// The bytes read since the last request or answer.
    spent: Arc<AtomicUsize>,
}

impl SseTransport {
    /// Opens the stream, and waits for its endpoint.
    pub(super) async fn open(web: Web) -> Result<Self, Fault> {
        let opening = timeout(PATIENCE, web.send(web.request(Method::GET))).await;
        let response = opening.map_err(|_| Fault::Silent)??;
        if !is_stream(&response) {
            return Err(Fault::Status(response.status().as_u16()));
        }
        let (url, spent) = (response.url().clone(), Arc::default());
        let mut events = web.events(response, Arc::clone(&spent));
        let named = timeout(PATIENCE, endpoint(&mut events)).await.ok().flatten();
        let endpoint = named.and_then(|named| url.join(named.trim()).ok());
        let endpoint = endpoint
            .ok_or_else(|| Fault::UnusableSse("its stream named no endpoint".to_owned()))?;
        if endpoint.origin() != url.origin() {
            let why = format!("its endpoint {} is on another origin", display_url(&endpoint));
            return Err(Fault::UnusableSse(why));
        }
        web.inbox.has_session.store(true, Ordering::Relaxed);
        Ok(Self { web, endpoint, events: Some(events), spent })
    }

    async fn next_message(&mut self) -> Result<ServerJsonRpcMessage, Fault> {
        let events = self.events.as_mut().ok_or(Fault::Broken)?;
        loop {
            let mut event = events.next().await.ok_or(Fault::Broken)??;
            let Some(data) = message_in(&mut event) else { continue };
            let Ok(message) = serde_json::from_str(&message::prepare(data)?) else {
                self.web.inbox.got_junk();
                continue;
            };
            if matches!(message, JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_)) {
                self.spent.store(0, Ordering::Relaxed);
            }
            return Ok(message);
        }
    }
}

async fn endpoint(events: &mut Events) -> Option<String> {
    loop {
        let event = events.next().await?.ok()?;
        if event.event.as_deref() == Some("endpoint") {
            return event.data;
        }
    }
}

impl Transport<RoleClient> for SseTransport {
    type Error = Fault;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Fault>> + Send + 'static {
        self.spent.store(0, Ordering::Relaxed);
        let (web, mut request) = (self.web.clone(), self.web.post(&message));
        request.retarget(self.endpoint.clone());
        async move {
            match web.send(request).await?.status().as_u16() {
                200..300 => Ok(()),
                404 => {
                    web.inbox.end(Fault::ForgotSession);
                    Err(Fault::ForgotSession)
                }
                status => Err(Fault::Status(status)),
            }
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.next_message().await.map_err(|fault| self.web.inbox.end(fault)).ok()
    }

    async fn close(&mut self) -> Result<(), Fault> {
        self.events = None;
        Ok(())
    }
}
