//! The entry point of a request. The service routes it and hands it to its binding, which has the
//! caller authenticated.

use std::convert::Infallible;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::task::{Context, Poll};

use arc_swap::ArcSwap;
use axum::extract::ConnectInfo;
use duta_engine::Engine;
use duta_engine::overload::Offload;
use duta_net::Connector;
use duta_trust::http_signature::RequestTarget;
use duta_trust::{KeyringSource, endpoint_proof};
use duta_types::{Error, ErrorKind, Response, SendMessageRequest, Timestamp};
use futures_util::future::BoxFuture;
use http::header::{ALLOW, CACHE_CONTROL};
use http::request::Parts;
use http::{HeaderValue, Request, StatusCode};
use parking_lot::Mutex;

use crate::admission::{SignatureContext, challenge};
use crate::binding::{self, CallReport, Exchange, RequestBody, Upload};
use crate::card::{self, AgentLocation};
use crate::reply::{self, JSON, Reply};
use crate::route::{self, Route};
use crate::{Body, NextState, ServerState};

/// The agents of one server, as a `tower` service. Clones share it.
///
/// Mounted in axum, it learns each peer's address from `ConnectInfo<SocketAddr>`.
#[derive(Clone)]
pub struct Service(Arc<ServiceInner>);

struct ServiceInner {
    state: ArcSwap<ServerState>,
    engine: Engine,
    keys: Arc<dyn KeyringSource>,
}

/// For the crates that assemble and run a server. The `duta` crate does not export it.
#[easy_ext::ext(ServiceExt)]
impl Service {
    /// Serves `state` from `engine`, which must have the same agents.
    pub fn new(state: ServerState, engine: Engine, keys: Arc<dyn KeyringSource>) -> Self {
        Self(Arc::new(ServiceInner { state: ArcSwap::from_pointee(state), engine, keys }))
    }

    /// The engine that runs the tasks.
    pub fn engine(&self) -> &Engine {
        &self.0.engine
    }

    /// The keys that it signs with.
    pub fn keys(&self) -> &Arc<dyn KeyringSource> {
        &self.0.keys
    }

    /// The agents and settings that are served at present.
    pub fn state(&self) -> Arc<ServerState> {
        self.0.state.load_full()
    }

    /// Serves later requests by `next`, and fetches keys with `connector`. The engine must have
    /// been given the same agents.
    pub fn replace_state(&self, NextState { state, auth }: NextState, connector: Connector) {
        // A new agent must never be served to a caller who has just lost its access.
        state.authenticator.replace(auth, Some(connector));
        let state = Arc::new(state);
        self.0.state.store(Arc::clone(&state));
        state.shared.load_shedder.set_max_connections(state.limits.connection_limit());
        state.build_cards();
    }
}

impl Service {
    /// Refuses new messages, lets running turns finish, ends the streams and closes the store.
    pub async fn shut_down(&self) {
        self.0.engine.drain(std::future::pending()).await;
        self.0.engine.close().await;
    }

    pub(crate) async fn handle(
        &self,
        request: Request<impl RequestBody>,
        peer: Option<IpAddr>,
    ) -> Reply {
        let (head, body) = request.into_parts();
        let state = &self.state();
        let mut reply = match state.cors.preflight(&head) {
            Some(allowed) => allowed,
            None => self.route(state, &head, Upload::new(body, &head.headers), peer).await,
        };
        challenge(state, &head, peer, &mut reply);
        state.cors.permit(&head, &mut reply);
        reply
    }

    async fn route(
        &self,
        state: &ServerState,
        head: &Parts,
        upload: Upload<impl RequestBody>,
        peer: Option<IpAddr>,
    ) -> Reply {
        let (agent, route) =
            route::resolve(&head.method, head.uri.path(), |name| state.has_agent(name));
        let Route::Call(target) = route else {
            let guarded = match route {
                Route::Ping => state.authenticator.guard_ping(head, peer),
                _ => state.authenticator.guard(head, peer),
            };
            if let (Route::Connect(step), Ok(())) = (route, &guarded) {
                return Box::pin(step.serve(state, &self.0.engine, head)).await;
            }
            let document = match guarded {
                Ok(()) if (route, agent) == (Route::AiCatalog, None) => {
                    Box::pin(self.ai_catalog(state, head, peer)).await
                }
                _ => guarded.and_then(|()| self.document(state, head, peer, agent, route)),
            };
            return document.unwrap_or_else(|error| reply::error(JSON, &error));
        };
        let report = &Mutex::new(CallReport::of(head));
        binding::serve(self.exchange(state, head, peer, agent, report), target, upload).await
    }

    /// Sends a message for the operator whose request to the admin listener began with `head`.
    pub(crate) async fn send_as_console(
        &self,
        head: &Parts,
        agent: &str,
        operator: &str,
        request: SendMessageRequest,
    ) -> Result<Option<Response>, Error> {
        let (state, report) = (&self.state(), &Mutex::new(CallReport::of(head)));
        let exchange = self.exchange(state, head, None, Some(agent), report);
        binding::send_as_console(Exchange { operator: Some(operator), ..exchange }, request).await
    }

    fn exchange<'a>(
        &'a self,
        state: &'a ServerState,
        head: &'a Parts,
        peer: Option<IpAddr>,
        agent: Option<&'a str>,
        report: &'a Mutex<CallReport>,
    ) -> Exchange<'a> {
        let ServiceInner { engine, keys, .. } = &*self.0;
        Exchange {
            state,
            engine,
            keys: &**keys,
            head,
            peer,
            agent,
            operator: None,
            idempotency_key: None,
            encoding: None,
            report,
        }
    }

    /// Answers a request that needs no caller.
    fn document(
        &self,
        state: &ServerState,
        head: &Parts,
        peer: Option<IpAddr>,
        agent: Option<&str>,
        route: Route<'_>,
    ) -> Result<Reply, Error> {
        const HINT: &str = "The agent card, at /.well-known/agent-card.json, says how to call";
        let found = match route {
            Route::Ping => Some(self.ping()),
            Route::Card => Some(self.card(state, head, peer, agent)?),
            Route::UcpProfile => card::ucp::reply(state, &state.url(head, peer)?, agent)?,
            Route::Keys => {
                let keys = serde_json::to_vec(&self.0.keys.keyring().published());
                let mut reply = reply::whole(JSON, keys.expect("keys always serialise"));
                reply.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("max-age=300"));
                Some(reply)
            }
            Route::Resource("") => {
                state.resource(&state.url(head, peer)?, agent.unwrap_or_default())
            }
            Route::Resource(_) if agent.is_some() => None,
            Route::Resource(path) => state.resource(&state.url(head, peer)?, path),
            Route::Schema(name) => state.agent(agent)?.1.schema_reply(head, name),
            Route::WrongMethod(allowed) => {
                let message = format!("this path takes {allowed}. {HINT}");
                let mut reply =
                    reply::error(JSON, &Error::new(ErrorKind::MethodNotAllowed, message));
                reply.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
                Some(reply)
            }
            Route::AiCatalog | Route::Connect(_) | Route::Call(_) | Route::Unknown => None,
        };
        found.ok_or_else(|| {
            Error::new(ErrorKind::MethodNotFound, format!("nothing is at this path. {HINT}"))
        })
    }

    fn card(
        &self,
        state: &ServerState,
        head: &Parts,
        peer: Option<IpAddr>,
        agent: Option<&str>,
    ) -> Result<Reply, Error> {
        let keys = self.0.keys.keyring();
        let ((name, cards), base) = (state.agent(agent)?, &state.url(head, peer)?);
        let grpc_as_url = card::needs_urls(head);
        let location = AgentLocation { base, name, at_root: agent.is_none(), grpc_as_url };
        let mut reply = cards.reply(head, location, Arc::clone(&keys));
        // The card's URL is the endpoint that an AID record names.
        if endpoint_proof::is_asked(&head.headers)
            && let Ok(url) = format!("{}{}", base.trim_end_matches('/'), head.uri.path()).parse()
        {
            let target = RequestTarget { method: &head.method, url: &url };
            let now = Timestamp::now();
            let proof = endpoint_proof::answer(target, &head.headers, reply.status(), &keys, now);
            reply.headers_mut().extend(proof.unwrap_or_default());
        }
        Ok(reply)
    }

    /// Anyone may ask for the catalog, but a credential that is sent must be good.
    async fn ai_catalog(
        &self,
        state: &ServerState,
        head: &Parts,
        peer: Option<IpAddr>,
    ) -> Result<Reply, Error> {
        let (authenticator, mut caller) = (&state.authenticator, None);
        if authenticator.may_admit(head) {
            let context = SignatureContext { url: state.stated_url(), engine: &self.0.engine };
            let signed_in = authenticator.authenticate(head, peer, context).await?.caller;
            authenticator.check_rate(caller.insert(signed_in))?;
        }
        Ok(card::ai_catalog::reply(state, &state.url(head, peer)?, caller.as_ref()))
    }

    fn ping(&self) -> Reply {
        let (status, body) = match self.0.engine.is_ready() {
            true => (StatusCode::OK, r#"{"status":"Healthy"}"#),
            false => (StatusCode::SERVICE_UNAVAILABLE, r#"{"status":"Unhealthy"}"#),
        };
        let mut reply = reply::json(status, body);
        reply.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        reply
    }
}

impl<B: RequestBody> tower_service::Service<Request<B>> for Service {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        let peer = request.extensions().get::<ConnectInfo<SocketAddr>>().map(|peer| peer.0);
        let authenticator = &self.state().authenticator;
        if let Some(foreign_peer) = peer.and_then(|peer| authenticator.foreign_peer(peer, None)) {
            request.extensions_mut().insert(foreign_peer);
        }
        let (service, peer) = (self.clone(), peer.map(|peer| peer.ip()));
        Box::pin(Offload::new(Box::pin(async move { Ok(service.handle(request, peer).await) })))
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Service").field("engine", &self.0.engine).finish_non_exhaustive()
    }
}
