//! The way of a request: route it, admit it, and hand it to its binding.

use std::convert::Infallible;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::extract::{ConnectInfo, OriginalUri};
use duta_engine::Engine;
use duta_types::{Error, ErrorKind};
use futures_util::future::BoxFuture;
use http::header::{ALLOW, CACHE_CONTROL};
use http::request::Parts;
use http::{HeaderValue, Request, StatusCode};

use crate::admission::authority;
use crate::binding::{Exchange, RequestBody, Upload, jsonrpc, rest};
use crate::reply::{self, JSON, Reply};
use crate::route::{self, Route};
use crate::site::agent_url;
use crate::{Body, Site};

/// The agents of one server, as a `tower` service. Clones share it.
///
/// Mounted in axum, it learns each peer's address from `ConnectInfo<SocketAddr>`.
#[derive(Clone)]
pub struct Service(Arc<Shared>);

struct Shared {
    site: Site,
    engine: Engine,
}

impl Service {
    /// Serves `site` from `engine`, which must have the same agents.
    #[doc(hidden)]
    pub fn new(site: Site, engine: Engine) -> Self {
        Self(Arc::new(Shared { site, engine }))
    }

    /// Refuses new messages, lets running turns finish, ends the streams and closes the store.
    pub async fn shut_down(&self) {
        self.0.engine.drain(std::future::pending()).await;
        self.0.engine.close().await;
    }

    #[doc(hidden)]
    pub fn engine(&self) -> &Engine {
        &self.0.engine
    }

    #[doc(hidden)]
    pub fn site(&self) -> &Site {
        &self.0.site
    }

    pub(crate) async fn handle(
        &self,
        request: Request<impl RequestBody>,
        peer: Option<IpAddr>,
    ) -> Reply {
        let Shared { site, engine } = &*self.0;
        let (head, body) = request.into_parts();
        let upload = Upload::new(body, &head.headers);
        let (agent, route) =
            route::resolve(&head.method, head.uri.path(), |name| site.has_agent(name));
        let exchange = Exchange { site, engine, head: &head, peer, agent };
        let page = match route {
            Route::JsonRpc => return jsonrpc::serve(exchange, upload).await,
            Route::Rest(operation, task) => {
                return rest::serve(exchange, operation, task, upload).await;
            }
            _ => site.gate.guard(&head, peer).and_then(|()| self.page(&head, agent, route)),
        };
        page.unwrap_or_else(|error| reply::error(JSON, &error))
    }

    /// Answers a request that needs no caller.
    fn page(&self, head: &Parts, agent: Option<&str>, route: Route<'_>) -> Result<Reply, Error> {
        const HINT: &str = "The agent card, at /.well-known/agent-card.json, says how to call";
        let site = &self.0.site;
        let found = match route {
            Route::Ping => Some(self.ping()),
            Route::Card => {
                Some(site.agent(agent)?.1.reply(head, &agent_url(&self.url(head)?, agent)))
            }
            Route::Schema(name) => site.agent(agent)?.1.schema_reply(head, name),
            Route::WrongMethod(allowed) => {
                let message = format!("this path takes {allowed}. {HINT}");
                let mut reply =
                    reply::error(JSON, &Error::new(ErrorKind::MethodNotAllowed, message));
                reply.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
                Some(reply)
            }
            Route::JsonRpc | Route::Rest(..) | Route::Unknown => None,
        };
        found.ok_or_else(|| {
            Error::new(ErrorKind::MethodNotFound, format!("nothing is at this path. {HINT}"))
        })
    }

    fn ping(&self) -> Reply {
        let (status, body) = match self.0.engine.is_ready() {
            true => (StatusCode::OK, r#"{"status":"Healthy"}"#),
            false => (StatusCode::SERVICE_UNAVAILABLE, r#"{"status":"Unhealthy"}"#),
        };
        let mut reply = reply::whole(JSON, body);
        *reply.status_mut() = status;
        reply.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        reply
    }

    /// The URL of `/`. Forwarding headers play no part, since anyone can send them.
    fn url(&self, head: &Parts) -> Result<String, Error> {
        if let Some(url) = &self.0.site.url {
            return Ok(url.clone());
        }
        let invalid =
            || Error::new(ErrorKind::InvalidRequest, "the Host header is missing or wrong");
        let host = authority(head).ok_or_else(invalid)?;
        let outer = head.extensions.get::<OriginalUri>();
        let mount = outer.and_then(|outer| outer.path().strip_suffix(head.uri.path()));
        Ok(format!("http://{host}{}", mount.unwrap_or_default()))
    }
}

impl<B: RequestBody> tower_service::Service<Request<B>> for Service {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let peer = request.extensions().get::<ConnectInfo<SocketAddr>>().map(|peer| peer.ip());
        let service = self.clone();
        Box::pin(async move { Ok(service.handle(request, peer).await) })
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Service").field("engine", &self.0.engine).finish_non_exhaustive()
    }
}
