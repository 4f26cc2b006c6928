//! One connection to a server: its handshake, and its requests.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use duta_engine::Caller;
use parking_lot::Mutex;
use rmcp::model::{
    ClientCapabilities, ClientConfig, ClientRequest, ClientResult, CustomRequest, ErrorCode,
    ErrorData, Implementation, ProtocolVersion, ServerNotification, ServerRequest, ServerResult,
    TASKS_EXTENSION_ID,
};
use rmcp::service::{
    ClientLifecycleMode, ClientServiceExt, NotificationContext, Peer, RequestContext, RoleClient,
    RunningService, Service,
};
use rmcp::transport::Transport;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::credential::ConnectionCredential;
use super::error::McpError;
use super::http_client::McpHttpClient;
use super::inbox::{Inbox, InboxTransport};
use super::request::HeldRequest;
use super::sessions::SessionKey;
use super::settings::{McpEndpoint, McpSettings, REQUEST_TIMEOUT};
use super::sse::SseTransport;
use super::{stdio, streamable_http, trace};
use crate::exec::identity;

/// How a connection begins.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Handshake {
    /// `server/discover`, of 2026-07-28.
    Discover,
    /// `initialize`, of the versions before.
    Initialize,
    /// The first, and the second if that is not understood.
    Either,
    /// `initialize`, over the HTTP+SSE transport.
    OverSse,
}

/// Whose calls a connection carries.
#[derive(Clone, Copy)]
pub(super) enum ConnectionScope<'a> {
    Shared,
    Context(&'a SessionKey, &'a Caller),
    /// One context, which is not known yet.
    NextContext,
}

/// A connection to an MCP server. Dropping it ends its session or its process.
pub(super) struct McpConnection {
    /// Random, so that no other connection of any replica has the same.
    pub(super) id: String,
    service: RunningService<RoleClient, ClientHandler>,
    is_over_sse: bool,
    pub(super) credential: Arc<ConnectionCredential>,
    pub(super) inbox: Arc<Inbox>,
    /// The calls that the server keeps open while it waits for an answer, by the id of Duta's task.
    pub(super) held: Mutex<HashMap<String, HeldRequest>>,
    /// The ids of Duta's tasks for which a task of this session waits for an answer.
    pub(super) waiting: Mutex<HashSet<String>>,
}

impl McpConnection {
    pub(super) async fn open(
        settings: &McpSettings,
        handshake: Handshake,
        scope: ConnectionScope<'_>,
        tools_changed: &Arc<Notify>,
    ) -> Result<Self, McpError> {
        let id = hex::encode(rand::random::<[u8; 16]>());
        let is_private = !matches!(scope, ConnectionScope::Shared);
        let inbox = Arc::new(Inbox::new(is_private, Arc::clone(tools_changed)));
        let limit = settings.limits.max_reply;
        let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
        let mode = match handshake {
            Handshake::Discover => ClientLifecycleMode::Discover { preferred_versions },
            Handshake::Initialize | Handshake::OverSse => ClientLifecycleMode::Initialize,
            Handshake::Either => {
                ClientLifecycleMode::Auto { preferred_versions, legacy_version: None }
            }
        };
        let is_over_sse = handshake == Handshake::OverSse;
        let caller = match scope {
            ConnectionScope::Context(_, caller) => Some(caller.clone()),
            ConnectionScope::Shared | ConnectionScope::NextContext => None,
        };
        let credential = Arc::new(ConnectionCredential::new(&settings.credentials, caller));
        let opened = match &settings.endpoint {
            McpEndpoint::Command(program) => {
                let (name, own) = (settings.endpoint.name(), credential.current()?);
                let variables = own.environment.iter().map(|(name, it)| (&**name, it.clone()));
                let variables = variables.chain(scope.variables(&id)).collect();
                let pipes = stdio::start(program, variables, name, limit, Arc::clone(&inbox))?;
                shake_hands(pipes, mode, &inbox).await
            }
            McpEndpoint::Http { url, connector } => {
                let (credential, own_inbox) = (Arc::clone(&credential), Arc::clone(&inbox));
                let http = McpHttpClient::new(url, credential, connector, limit, own_inbox);
                if is_over_sse {
                    let sse = Box::pin(SseTransport::open(http)).await?;
                    shake_hands(sse, mode, &inbox).await.map_err(McpError::in_sse_handshake)
                } else {
                    shake_hands(streamable_http::transport(http), mode, &inbox).await
                }
            }
        };
        Ok(Self {
            id,
            service: opened?,
            is_over_sse,
            credential,
            inbox,
            held: Mutex::default(),
            waiting: Mutex::default(),
        })
    }

    pub(super) fn peer(&self) -> &Peer<RoleClient> {
        self.service.peer()
    }

    /// The handshake that the server turned out to have.
    pub(super) fn handshake(&self) -> Handshake {
        match self.peer().peer_info() {
            _ if self.is_over_sse => Handshake::OverSse,
            Some(info) if !info.protocol_version.has_initialize() => Handshake::Discover,
            _ => Handshake::Initialize,
        }
    }

    /// Whether callers would share state if they shared this connection.
    pub(super) fn is_stateful(&self, settings: &McpSettings) -> bool {
        // A process has memory in every version of MCP, and nothing says whether it uses that.
        settings.stateful != Some(false)
            && (settings.is_child() || self.inbox.has_session.load(Ordering::Relaxed))
    }

    /// A request that a server answers at once, and its result as JSON.
    pub(super) async fn request(&self, method: &str, params: Value) -> Result<Value, McpError> {
        let answer =
            timeout(REQUEST_TIMEOUT, self.peer().send_request(request(method, params))).await;
        let result: ServerResult = answer
            .map_err(|_| McpError::Timeout)?
            .map_err(|error| self.inbox.explain(error.into()))?;
        Ok(json!(result))
    }
}

async fn shake_hands(
    transport: impl Transport<RoleClient> + 'static,
    mode: ClientLifecycleMode,
    inbox: &Arc<Inbox>,
) -> Result<RunningService<RoleClient, ClientHandler>, McpError> {
    let transport = InboxTransport(transport, Arc::clone(inbox));
    let opening = Box::pin(ClientHandler(Arc::clone(inbox)).serve_with_lifecycle(transport, mode));
    let opened = timeout(REQUEST_TIMEOUT, opening).await.map_err(|_| McpError::Timeout)?;
    opened.map_err(|error| inbox.explain(error.into()))
}

impl ConnectionScope<'_> {
    /// What a child finds in its environment, on the connection with this `id`.
    fn variables(self, id: &str) -> Vec<(&'static str, String)> {
        match self {
            Self::Shared => Vec::new(),
            Self::Context(key, _) => key.variables().into(),
            // If the variables were unset, a server that names files after them would mix all callers' files.
            Self::NextContext => identity::variables(&format!("unknown:{id}"), id, "").into(),
        }
    }
}

/// Builds an untyped request, because `rmcp` has no types for the tasks of MCP 2025-11-25.
pub(super) fn request(method: &str, mut params: Value) -> ClientRequest {
    trace::inject(&mut params);
    ClientRequest::CustomRequest(CustomRequest::new(method, Some(params)))
}

/// Duta's side of the protocol.
struct ClientHandler(Arc<Inbox>);

impl Service<RoleClient> for ClientHandler {
    async fn handle_request(
        &self,
        request: ServerRequest,
        context: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        match request.method() {
            "ping" => Ok(ClientResult::empty(())),
            "elicitation/create" => self.0.ask(json!(request), context).await,
            _ => Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "Method not found", None)),
        }
    }

    async fn handle_notification(
        &self,
        _: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        Ok(())
    }

    fn get_info(&self) -> ClientConfig {
        let capabilities =
            json!({ "elicitation": { "form": {} }, "extensions": { TASKS_EXTENSION_ID: {} } });
        let capabilities: ClientCapabilities =
            serde_json::from_value(capabilities).expect("these are capabilities");
        let mut config =
            ClientConfig::new(capabilities, Implementation::new("duta", env!("CARGO_PKG_VERSION")));
        config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        config
    }
}
