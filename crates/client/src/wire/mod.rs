//! Makes calls on each binding and version.
//!
//! Above this module a call is a [`Request`], whichever binding and version carries it.

pub(crate) mod aip;
mod artifact_ids;
mod event;
mod grpc;
mod jsonrpc;
mod rest;

use std::future::ready;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use duta_types::grpc::Rpc;
use duta_types::{
    AgentInterface, Binding, LenientReader, Operation, Request, Response, SendMessageResponse,
    StreamResponse, TaskExt, Version,
};
use futures_util::stream::{BoxStream, StreamExt, TryStreamExt};
use http::header::{ACCEPT, HeaderName, HeaderValue};
use url::Url;

use crate::ClientError;
use crate::channel::HttpChannel;
use artifact_ids::ArtifactIds;

/// The timeout of an operation that waits for no work. A send has none, since it lasts as long as its task.
const TIMEOUT: Duration = Duration::from_secs(60);
/// The history length that is asked of a 0.3 agent in place of no limit, since JavaScript's SDK
/// reads an absent limit as no history at all.
const WHOLE_HISTORY: i32 = i32::MAX;

/// A binding and version that the client speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Wire {
    pub(crate) binding: Binding,
    pub(crate) version: Version,
}

impl Wire {
    pub(crate) fn of(interface: &AgentInterface) -> Option<Self> {
        interface.wire().map(|(binding, version)| Self { binding, version })
    }

    fn reader(self) -> LenientReader {
        LenientReader(self.binding, self.version)
    }

    /// The URL that an interface's `url` stands for, in a card that came from `card`.
    pub(crate) fn url(self, stated: &str, card: Option<&Url>) -> String {
        if self.binding == Binding::Grpc { grpc::url(stated, card) } else { stated.to_owned() }
    }
}

/// An event, with the id that its stream can be resumed from.
pub(crate) struct ResumableEvent {
    pub(crate) id: Option<String>,
    pub(crate) event: StreamResponse,
}

/// The events of one connection.
pub(crate) type ResumableEvents = BoxStream<'static, Result<ResumableEvent, ClientError>>;

/// One interface of one agent. It makes each call once, and neither retries nor resumes.
#[derive(Debug)]
pub(crate) struct Transport {
    pub(crate) wire: Wire,
    pub(crate) url: Url,
    tenant: String,
    pub(crate) channel: HttpChannel,
    next_request_id: AtomicU64,
    /// Set if the agent speaks AIP in place of A2A, to this client's `senderId`.
    pub(crate) aip_leader: Option<String>,
}

impl Transport {
    pub(crate) fn new(wire: Wire, url: Url, tenant: &str, channel: HttpChannel) -> Self {
        Self {
            wire,
            url,
            tenant: tenant.to_owned(),
            channel,
            next_request_id: AtomicU64::new(1),
            aip_leader: None,
        }
    }

    /// How long a subscription has to open with its task before polling takes over. In 0.3 it need
    /// not open with one, and may stay silent until the next change.
    pub(crate) fn snapshot_wait(&self) -> Duration {
        Duration::from_secs(if self.wire.version == Version::V0_3 { 3 } else { 30 })
    }

    pub(crate) async fn call(&self, mut request: Request) -> Result<Response, ClientError> {
        if let Some(leader) = &self.aip_leader {
            return Box::pin(self.call_aip(leader, request)).await;
        }
        let (Wire { binding, version }, operation) = (self.wire, request.operation());
        let history_length = history_length(&request);
        if let (Request::GetTask(get), Version::V0_3) = (&mut request, version) {
            get.history_length.get_or_insert(WHOLE_HISTORY);
        }
        let mut outgoing = self.encode(request)?;
        outgoing.timeout = (operation != Operation::SendMessage).then_some(TIMEOUT);
        let mut response = match binding {
            Binding::Grpc => {
                grpc::call(&self.channel, Rpc::of(operation, version)?, outgoing).await?
            }
            Binding::HttpJson => rest::call(&self.channel, operation, version, outgoing).await?,
            _ => {
                let body = self.channel.body(self.channel.send(outgoing).await?).await?;
                jsonrpc::read_response(&body, operation, self.wire)?
            }
        };
        if let Response::Task(task) | Response::Sent(SendMessageResponse::Task(task)) =
            &mut response
        {
            // 0.3's proto cannot ask for no history: it reads 0 as no limit.
            task.limit_history(history_length);
            ArtifactIds::default().fill_task(task);
        }
        Ok(response)
    }

    pub(crate) async fn open(
        &self,
        request: Request,
        after: Option<&str>,
    ) -> Result<ResumableEvents, ClientError> {
        let mut ids = ArtifactIds::default();
        let events = self.events(request, after).await?.map_ok(move |mut item| {
            ids.fill_event(&mut item.event);
            item
        });
        Ok(events.boxed())
    }

    async fn events(
        &self,
        request: Request,
        after: Option<&str>,
    ) -> Result<ResumableEvents, ClientError> {
        let (Wire { binding, version }, operation) = (self.wire, request.operation());
        let mut outgoing = self.encode(request)?;
        if let Some(id) = after.and_then(|id| id.parse().ok()) {
            outgoing = outgoing.header(HeaderName::from_static("last-event-id"), id);
        }
        if binding == Binding::Grpc {
            return grpc::open(&self.channel, Rpc::of(operation, version)?, outgoing).await;
        }
        let outgoing = outgoing.header(ACCEPT, HeaderValue::from_static("text/event-stream"));
        let raw_events = match binding {
            Binding::HttpJson => rest::open(&self.channel, operation, version, outgoing).await?,
            _ => self.channel.events(self.channel.send(outgoing).await?).await?,
        };
        let wire = self.wire;
        let events = raw_events.try_filter_map(move |raw| {
            let event = event::read(&raw, wire, operation);
            ready(event.map(|event| event.map(|event| ResumableEvent { id: raw.id, event })))
        });
        Ok(events.boxed())
    }

    pub(crate) fn encode(&self, mut request: Request) -> Result<duta_net::Request, ClientError> {
        if !self.tenant.is_empty() {
            request.tenant_mut().clone_from(&self.tenant);
        }
        let version = self.wire.version;
        if is_conditional(&request) && version < Version::V1_1 {
            let why =
                format!("ifGenerationMatch needs A2A 1.1, and the agent is called in {version}");
            return Err(crate::invalid_option(why));
        }
        request.restrict_to(version);
        match self.wire.binding {
            Binding::Grpc => grpc::encode(&self.url, request, version),
            Binding::HttpJson => rest::encode(&self.url, request, version),
            _ => {
                let id = self.next_request_id.fetch_add(1, Ordering::Relaxed);
                jsonrpc::encode(&self.url, id, &request, version)
            }
        }
    }
}

/// Whether the request has a precondition, which an agent that does not know it would ignore.
fn is_conditional(request: &Request) -> bool {
    matches!(request, Request::SendMessage(send) | Request::SendStreamingMessage(send)
        if send.configuration.if_generation_match.is_some())
}

fn history_length(request: &Request) -> Option<i32> {
    match request {
        Request::SendMessage(send) => send.configuration.history_length,
        Request::GetTask(get) => get.history_length,
        _ => None,
    }
}
