//! An agent as one card describes it: its usable interfaces in order, and the one in use.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use duta_net::{UrlSource, display_url};
use duta_types::{AgentCard, AgentInterface, Binding, Request};
use url::{Origin, Url};

use crate::ClientError;
use crate::interface::TrustedOrigins;
use crate::retry::may_repeat;
use crate::wire::Transport;

#[derive(Debug)]
pub(crate) struct RemoteAgent {
    pub(crate) card: Arc<AgentCard>,
    fingerprint: Arc<OnceLock<String>>,
    pub(crate) origins: TrustedOrigins,
    /// Never empty.
    routes: Vec<InterfaceRoute>,
    current: Arc<AtomicUsize>,
}

#[derive(Debug)]
pub(crate) struct InterfaceRoute {
    interface: AgentInterface,
    transport: Transport,
    name: String,
    /// Routes with the same origin fail together. gRPC counts apart, since it needs HTTP/2, which a
    /// proxy may lack.
    failure_domain: (Origin, bool),
    has_answered: AtomicBool,
}

impl InterfaceRoute {
    pub(crate) fn new(interface: AgentInterface, transport: Transport) -> Self {
        let AgentInterface { protocol_binding, protocol_version, .. } = &interface;
        Self {
            name: format!(
                "{protocol_binding} {protocol_version} at {}",
                display_url(&transport.url)
            ),
            failure_domain: (transport.url.origin(), transport.wire.binding == Binding::Grpc),
            has_answered: AtomicBool::new(false),
            interface,
            transport,
        }
    }
}

impl RemoteAgent {
    pub(crate) fn new(
        card: Arc<AgentCard>,
        origins: TrustedOrigins,
        routes: Vec<InterfaceRoute>,
    ) -> Self {
        Self { card, fingerprint: Arc::default(), origins, routes, current: Arc::default() }
    }

    /// The same agent, reached by `routes`. If they lead where its own do, both learn of a failover.
    pub(crate) fn with_routes(&self, routes: Vec<InterfaceRoute>) -> Self {
        let are_alike = routes.iter().map(|it| &it.name).eq(self.routes.iter().map(|it| &it.name));
        let current = if are_alike { Arc::clone(&self.current) } else { Arc::default() };
        let peer = Self::new(Arc::clone(&self.card), self.origins.clone(), routes);
        Self { fingerprint: Arc::clone(&self.fingerprint), current, ..peer }
    }

    pub(crate) fn fingerprint(&self) -> &str {
        self.fingerprint.get_or_init(|| duta_trust::card::fingerprint(&self.card))
    }

    pub(crate) fn interface(&self) -> &AgentInterface {
        &self.routes[self.current.load(Ordering::Relaxed)].interface
    }

    /// Where the interface in use is, and how far that address is trusted.
    pub(crate) fn current_url(&self) -> (&Url, UrlSource) {
        let transport = self.transport();
        (&transport.url, transport.channel.url_source)
    }

    pub(crate) fn transport(&self) -> &Transport {
        &self.routes[self.current.load(Ordering::Relaxed)].transport
    }

    /// Makes `attempt` on the interface in use, and on the others while that is safe and may help.
    /// The one that answers stays in use.
    pub(crate) async fn with_failover<'a, T, F: Future<Output = Result<T, ClientError>>>(
        &'a self,
        request: &Request,
        attempt: &impl Fn(&'a Transport) -> F,
    ) -> Result<T, ClientError> {
        self.check_offered(request)?;
        let (start, count) = (self.current.load(Ordering::Relaxed), self.routes.len());
        let (mut first, mut down) = (None, Vec::new());
        for index in (start..count).chain(0..start) {
            let route = &self.routes[index];
            if down.contains(&&route.failure_domain) {
                continue;
            }
            match attempt(&route.transport).await {
                // A broken connection says nothing against an interface that has worked, and the next may not resume.
                Err(error)
                    if error.is_broken_connection()
                        && route.has_answered.load(Ordering::Relaxed) =>
                {
                    return Err(error);
                }
                Err(error) if error.is_interface_failure() && may_repeat(request, &error) => {
                    tracing::debug!(%error, "{} failed", route.name);
                    down.extend(error.is_transient().then_some(&route.failure_domain));
                    first.get_or_insert(error);
                }
                Err(error) if error.is_transient() => return Err(error),
                answer => {
                    route.has_answered.store(true, Ordering::Relaxed);
                    if let Some(error) = first {
                        tracing::warn!("{error}; using {} instead", route.name);
                        self.current.store(index, Ordering::Relaxed);
                    }
                    return answer;
                }
            }
        }
        Err(first.expect("the first route is always tried"))
    }

    /// A client should not call what the card does not offer (§3.3.4).
    fn check_offered(&self, request: &Request) -> Result<(), ClientError> {
        let offered = match request {
            Request::CreatePushConfig(_)
            | Request::GetPushConfig(_)
            | Request::ListPushConfigs(_)
            | Request::DeletePushConfig(_) => self.card.capabilities.push_notifications,
            Request::GetExtendedAgentCard(_) => self.card.capabilities.extended_agent_card,
            _ => Some(true),
        };
        match offered {
            Some(true) => Ok(()),
            _ => Err(ClientError::from(request.operation().unsupported()).unsent()),
        }
    }
}
