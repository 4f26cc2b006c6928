//! The wires. Above this module a call is a [`Request`], whichever binding and version carries it.

mod jsonrpc;
mod rest;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use duta_types::{AgentInterface, Binding, Operation, Request, Response, StreamResponse, Version};
use futures_util::stream::{BoxStream, StreamExt};
use http::header::{ACCEPT, HeaderName, HeaderValue};
use url::Url;

use crate::ClientError;
use crate::link::Link;

/// For operations that wait for no work. A send takes as long as its task does.
const TIMEOUT: Duration = Duration::from_secs(60);

/// A binding and version that the client speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wire {
    JsonRpc(Version),
    HttpJson,
}

impl Wire {
    pub(crate) fn of(interface: &AgentInterface) -> Option<Self> {
        match interface.wire()? {
            (Binding::JsonRpc, version) => Some(Self::JsonRpc(version)),
            (Binding::HttpJson, Version::V1_0) => Some(Self::HttpJson),
            _ => None,
        }
    }

    pub(crate) fn binding(self) -> Binding {
        match self {
            Self::JsonRpc(_) => Binding::JsonRpc,
            Self::HttpJson => Binding::HttpJson,
        }
    }

    pub(crate) fn version(self) -> Version {
        match self {
            Self::JsonRpc(version) => version,
            Self::HttpJson => Version::V1_0,
        }
    }
}

/// An event, with the id that its stream can be resumed from.
pub(crate) struct Frame {
    pub(crate) id: Option<String>,
    pub(crate) event: StreamResponse,
}

/// The events of one connection.
pub(crate) type Frames = BoxStream<'static, Result<Frame, ClientError>>;

/// One interface of one agent. It makes each call once, and follows nothing up.
#[derive(Debug)]
pub(crate) struct Transport {
    wire: Wire,
    url: Url,
    tenant: String,
    link: Link,
    calls: AtomicU64,
}

impl Transport {
    pub(crate) fn new(wire: Wire, url: Url, tenant: &str, link: Link) -> Self {
        Self { wire, url, tenant: tenant.to_owned(), link, calls: AtomicU64::new(1) }
    }

    /// How long a subscription has to open with its task before polling takes over. In 0.3 it need
    /// not open with one, and may stay silent until the next change.
    pub(crate) fn snapshot_wait(&self) -> Duration {
        Duration::from_secs(if self.wire.version() == Version::V0_3 { 3 } else { 30 })
    }

    pub(crate) async fn call(&self, request: Request) -> Result<Response, ClientError> {
        let operation = request.operation();
        let mut outgoing = self.encode(request)?;
        outgoing.timeout = (operation != Operation::SendMessage).then_some(TIMEOUT);
        let body = self.link.body(self.link.send(outgoing).await?).await?;
        match self.wire {
            Wire::JsonRpc(version) => jsonrpc::read_response(&body, operation, version),
            Wire::HttpJson => {
                Response::decode(operation, &body).map_err(ClientError::invalid_reply)
            }
        }
    }

    pub(crate) async fn open(
        &self,
        request: Request,
        after: Option<&str>,
    ) -> Result<Frames, ClientError> {
        let (wire, operation) = (self.wire, request.operation());
        let accept = HeaderValue::from_static("text/event-stream");
        let mut outgoing = self.encode(request)?.header(ACCEPT, accept);
        if let Some(id) = after.and_then(|id| id.parse().ok()) {
            outgoing = outgoing.header(HeaderName::from_static("last-event-id"), id);
        }
        let events = match (wire, operation) {
            (Wire::HttpJson, Operation::SubscribeToTask) => {
                rest::subscribe(&self.link, outgoing).await?
            }
            _ => self.link.events(self.link.send(outgoing).await?).await?,
        };
        let frames = events.map(move |event| {
            let (id, data) = event?;
            let event = match wire {
                Wire::JsonRpc(version) => jsonrpc::read_event(&data, version)?,
                Wire::HttpJson => rest::read_event(&data)?,
            };
            Ok(Frame { id, event })
        });
        Ok(frames.boxed())
    }

    fn encode(&self, mut request: Request) -> Result<duta_net::Request, ClientError> {
        if !self.tenant.is_empty() {
            request.tenant_mut().clone_from(&self.tenant);
        }
        match self.wire {
            Wire::JsonRpc(version) => {
                let id = self.calls.fetch_add(1, Ordering::Relaxed);
                jsonrpc::encode(&self.url, id, &request, version)
            }
            Wire::HttpJson => rest::encode(&self.url, request),
        }
    }
}
