//! Agents, a store and a listener, put together.

use std::fmt;
use std::future::pending;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;

use duta_engine::ext::*;
use duta_engine::{Agent, AnyAgent, Caller, Engine, EngineSettings, TaskLimits, WebhookClient};
use duta_net::{Connector, Egress, EgressRule};
use duta_server::{
    AdminAccess, Auth, Extension, Listener, Operator, RequestLimits, ServerState, Service,
    ServiceExt, Settings, SettingsError, Tls,
};
#[cfg(feature = "postgres")]
use duta_store::DatabaseUrl;
use duta_store::OpenError;
use duta_trust::KeyringSource;
use duta_types::{AgentCard, Version};
use tokio::signal::unix::{SignalKind, signal};

use crate::ServerError;
use crate::storage::Storage;

/// A server of one or more agents, before it runs.
///
/// By default it keeps its tasks in `.duta`, and only this user's programs on this machine may call it.
pub struct Server {
    pub(crate) agents: Vec<(Arc<str>, AnyAgent)>,
    pub(crate) settings: Settings,
    extensions: Vec<Arc<dyn Extension>>,
    pub(crate) egress: Egress,
    task_limits: TaskLimits,
    data_dir: PathBuf,
    storage: Storage,
    admin: Option<String>,
    /// A test has no admin listener, and makes up its callers.
    is_test: bool,
}

impl Server {
    /// A server of one agent, at `/` and at `/agent`.
    pub fn new(agent: impl Agent) -> Self {
        Self::named("agent", agent)
    }

    /// A server of one agent, at `/NAME` and, while it is alone, at `/`. Its tasks are stored under that name.
    pub fn named(name: &str, agent: impl Agent) -> Self {
        Self {
            agents: Vec::new(),
            settings: Settings::default(),
            extensions: Vec::new(),
            egress: Egress::default(),
            task_limits: TaskLimits::default(),
            data_dir: ".duta".into(),
            storage: Storage::DataDirectory,
            admin: None,
            is_test: false,
        }
        .agent(name, agent)
    }

    /// Adds an agent at `/NAME`.
    pub fn agent(mut self, name: &str, agent: impl Agent) -> Self {
        self.agents.push((name.into(), AnyAgent::new(agent)));
        self
    }

    /// Puts the agent of this name at `/` as well.
    pub fn root(mut self, name: impl Into<String>) -> Self {
        self.settings.root = Some(name.into());
        self
    }

    /// Sets the URL at which callers reach `/`, for the cards to advertise. It needs [`Self::auth`].
    pub fn public_url(mut self, url: impl Into<String>) -> Self {
        self.settings.public_url = Some(url.into());
        self
    }

    /// Serves only these versions of the protocol.
    pub fn versions(mut self, versions: impl IntoIterator<Item = Version>) -> Self {
        self.settings.versions = versions.into_iter().collect();
        self
    }

    /// Has the agent of this `name` answer AIP at `/NAME/aip` too, as the partner `sender_id`.
    pub fn aip(mut self, name: impl Into<String>, sender_id: impl Into<String>) -> Self {
        self.settings.aip.insert(name.into(), sender_id.into());
        self
    }

    /// Says who may call.
    pub fn auth(mut self, auth: Auth) -> Self {
        self.settings.auth = auth;
        self
    }

    /// Adds an extension to each agent.
    pub fn extension(mut self, extension: impl Extension) -> Self {
        self.extensions.push(Arc::new(extension));
        self
    }

    /// Sets whether callers may register webhooks. By default they may.
    pub fn webhooks(mut self, allowed: bool) -> Self {
        self.settings.webhooks = allowed;
        self
    }

    /// Lets webhooks, and the addresses in an issuer's metadata, be these private targets. By default
    /// they must be public.
    pub fn egress_allow(mut self, rules: impl IntoIterator<Item = EgressRule>) -> Self {
        self.egress = Egress::new(rules);
        self
    }

    /// Speaks TLS, and nothing else, on its port. Changed files take effect within a second or two.
    pub fn tls(mut self, tls: Tls) -> Self {
        self.settings.tls = Some(tls);
        self
    }

    /// Believes the `X-Forwarded-For`, `-Proto` and `-Host` of peers at these addresses or CIDR blocks.
    pub fn trusted_proxies(mut self, blocks: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings.trusted_proxies = blocks.into_iter().map(Into::into).collect();
        self
    }

    /// Lets web pages from these origins call. `*` is any, and needs [`Self::auth`].
    pub fn cors_origins(mut self, origins: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings.cors_origins = origins.into_iter().map(Into::into).collect();
        self
    }

    /// Opens the admin listener, with the console and `/metrics`, in plain HTTP on `address`. Its URL
    /// and token are then in `admin.json` in the data directory.
    ///
    /// By default it is off, unless a skill needs approvals: then it takes a free port on loopback.
    pub fn admin(mut self, address: impl Into<String>) -> Self {
        self.admin = Some(address.into());
        self
    }

    /// Adds a fixed token for the admin listener, beside the one in `admin.json`.
    pub fn admin_token(mut self, token: impl Into<String>) -> Self {
        self.settings.admin.token = Some(token.into().into());
        self
    }

    /// Adds a token for the admin listener, by its SHA-256. The audit trail gives `name` for what is
    /// done with that token.
    pub fn operator(mut self, name: impl Into<String>, sha256: [u8; 32]) -> Self {
        self.settings.admin.operators.push(Operator { name: name.into().into(), sha256 });
        self
    }

    /// Adds a token that opens only `/metrics` on the admin listener.
    pub fn metrics_token(mut self, token: impl Into<String>) -> Self {
        self.settings.admin.metrics_token = Some(token.into().into());
        self
    }

    /// Lets the admin listener be reached by these names. Addresses and `localhost` need no listing.
    pub fn admin_hosts(mut self, hosts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings.admin.hosts = hosts.into_iter().map(Into::into).collect();
        self
    }

    /// Replaces the bounds on requests.
    pub fn request_limits(mut self, limits: RequestLimits) -> Self {
        self.settings.limits = limits;
        self
    }

    /// Replaces the bounds on tasks.
    pub fn task_limits(mut self, limits: TaskLimits) -> Self {
        let audit = self.task_limits.has_audit_trail();
        self.task_limits = limits;
        self.audit(audit)
    }

    /// Sets whether there is an audit trail. By default there is.
    pub fn audit(mut self, is_kept: bool) -> Self {
        self.task_limits.set_audit_trail(is_kept);
        self
    }

    /// Keeps the tasks in `directory`, which is made if need be. Only one server can use it at a time.
    pub fn data_dir(mut self, directory: impl Into<PathBuf>) -> Self {
        self.data_dir = directory.into();
        self
    }

    /// Keeps the tasks and keys in PostgreSQL. Servers with the same agents and database act as one,
    /// and may share a data directory.
    #[cfg(feature = "postgres")]
    pub fn database(mut self, url: DatabaseUrl) -> Self {
        self.storage = Storage::Postgres(Box::new(url));
        self
    }

    /// Keeps the tasks and keys in memory, so they are lost when the server stops.
    ///
    /// Nothing is then written to the data directory, except `admin.json` if the admin listener is on.
    pub fn in_memory(mut self) -> Self {
        self.storage = Storage::Memory;
        self
    }

    /// Checks the settings, and returns each agent's name and the full card that it would have on
    /// `address`, the root's first. Nothing is opened or written, so the cards are not signed.
    pub fn cards(
        &self,
        address: impl ToSocketAddrs + fmt::Display,
    ) -> Result<Vec<(String, AgentCard)>, ServerError> {
        let address = resolve(&address)?;
        let state = self.state(Some(address))?;
        Ok(state.cards(&local_url(state.scheme(), address)))
    }

    /// Serves on `address` until `SIGTERM` or Ctrl-C, and then lets running tasks finish.
    pub async fn listen(
        self,
        address: impl ToSocketAddrs + fmt::Display,
    ) -> Result<(), ServerError> {
        self.bind(address).await?.run()?.await;
        Ok(())
    }

    /// Opens the port and the store, and recovers the tasks that were running when it was last used.
    pub async fn bind(
        self,
        address: impl ToSocketAddrs + fmt::Display,
    ) -> Result<BoundServer, ServerError> {
        let wanted = resolve(&address)?;
        let state = self.state(Some(wanted))?;
        let (address, listener) = listen(wanted)?;
        let (service, admin) = self.start(state.bound_to(address)).await?;
        Ok(BoundServer { service, listener, address, admin })
    }

    /// Does what [`Self::bind`] does, on a socket that outlasts this process, such as systemd's.
    ///
    /// Connections that come during a short drain are left in its queue, for the next process.
    pub async fn inherit(self, socket: std::net::TcpListener) -> Result<BoundServer, ServerError> {
        let unusable =
            |error| ServerError::Listen { address: "the given socket".to_owned(), error };
        let listener = Listener::inherit(socket).map_err(unusable)?;
        let address = listener.local_addr().map_err(unusable)?;
        let state = self.state(Some(address))?;
        let (service, admin) = self.start(state.bound_to(address)).await?;
        Ok(BoundServer { service, listener, address, admin })
    }

    /// Opens the store, and returns the agents as a `tower` service, to mount in another server.
    ///
    /// That server's listener sees to TLS and the time limit on headers. Call [`Service::shut_down`] before it stops.
    pub async fn service(self) -> Result<Service, ServerError> {
        let state = self.state(None)?;
        Ok(self.start(state).await?.0)
    }

    /// The server of a `TestAgent`.
    pub(crate) fn for_test(self) -> Self {
        Self { admin: None, is_test: true, ..self }
    }

    fn state(&self, address: Option<SocketAddr>) -> Result<ServerState, SettingsError> {
        ServerState::new(self.settings.clone(), &self.agents, &self.extensions, address)
    }

    async fn start(
        self,
        state: ServerState,
    ) -> Result<(Service, Option<AdminAccess>), ServerError> {
        let needs_approvals = |(_, agent): &(_, AnyAgent)| {
            agent.profile().skills.iter().any(|skill| skill.policy.may_need_approval())
        };
        let free_port =
            || (!self.is_test && self.agents.iter().any(needs_approvals)).then_some("127.0.0.1:0");
        let admin = self.admin.as_deref().or_else(free_port);
        let admin = admin.map(|address| listen(resolve(&address)?)).transpose()?;
        let directory = self.data_dir.clone();
        let connector = self.connector()?;
        let (store, keys) = self.storage.open(&directory).await?;
        for (name, agent) in &self.agents {
            let context = state.start_context(name, &store, self.task_limits.has_audit_trail());
            context.run_hooks(&agent.profile()).await.map_err(ServerError::Agent)?;
        }
        state.open(connector.clone()).await;
        let (is_test, is_valid) = (self.is_test, state.credential_check());
        let is_valid = move |caller: &Caller| is_test || is_valid(caller);
        let engine = Engine::start(store, self.engine_settings(&connector, &keys), is_valid).await;
        let engine = engine.map_err(|error| ServerError::Recovery(error.0))?;
        let service = Service::new(state, engine.clone(), keys);
        let Some((address, listener)) = admin else { return Ok((service, None)) };
        let access =
            AdminAccess::publish(&directory, local_url("http", address), self.storage.is_shared());
        let access = access.map_err(|error| OpenError::Directory { path: directory, error })?;
        let serving = duta_server::serve_admin(listener.into(), service.clone(), access.clone());
        tokio::spawn(engine.until_closed(serving));
        Ok((service, Some(access)))
    }

    pub(crate) fn connector(&self) -> Result<Connector, ServerError> {
        Connector::new(self.egress.clone())
            .map_err(|error| ServerError::Outbound(error.to_string()))
    }

    pub(crate) fn engine_settings(
        &self,
        connector: &Connector,
        keys: &Arc<dyn KeyringSource>,
    ) -> EngineSettings {
        let webhook_client = || WebhookClient::new(connector.clone(), Arc::clone(keys));
        EngineSettings {
            agents: self.agents.clone(),
            limits: self.task_limits.clone(),
            webhook_client: self.settings.webhooks.then(webhook_client),
        }
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let agents: Vec<_> = self.agents.iter().map(|(name, _)| name).collect();
        f.debug_struct("Server")
            .field("agents", &agents)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}

/// A server that has its port and its store. Connections wait until it is run.
#[derive(Debug)]
pub struct BoundServer {
    service: Service,
    listener: Listener,
    address: SocketAddr,
    admin: Option<AdminAccess>,
}

impl BoundServer {
    /// The address that it listens on.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// Where a program on this machine reaches it.
    pub fn url(&self) -> String {
        local_url(self.service.state().scheme(), self.address)
    }

    /// Each agent's name and full card, without its signatures, the root's first.
    pub fn cards(&self) -> Vec<(String, AgentCard)> {
        self.service.state().cards(&self.url())
    }

    /// The URL of the admin listener, if that is on.
    pub fn admin_url(&self) -> Option<&str> {
        self.admin.as_ref().map(|admin| admin.url.as_str())
    }

    /// The token in `admin.json`, if the admin listener is on.
    pub fn admin_token(&self) -> Option<&str> {
        self.admin.as_ref().map(|admin| admin.token.as_str())
    }

    /// The service that it runs.
    pub fn service(&self) -> &Service {
        &self.service
    }

    /// Catches `SIGTERM` and Ctrl-C at once, and returns the future that serves until one comes.
    ///
    /// Running tasks then get [`TaskLimits::drain_timeout`] to finish, or until a second signal.
    pub fn run(self) -> Result<impl Future<Output = ()>, ServerError> {
        Ok(duta_server::serve(self.listener, self.service, signals(1)?, signals(2)?))
    }

    /// Serves until `stop` resolves, and then lets running tasks finish.
    pub async fn run_until(self, stop: impl Future<Output = ()>) {
        duta_server::serve(self.listener, self.service, stop, pending()).await;
    }
}

/// Catches `SIGTERM` and `SIGINT` at once, and returns a future that ends when `count` have come.
fn signals(count: usize) -> Result<impl Future<Output = ()>, ServerError> {
    let mut terminate = signal(SignalKind::terminate()).map_err(ServerError::Signals)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(ServerError::Signals)?;
    Ok(async move {
        for _ in 0..count {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        }
    })
}

fn listen(wanted: SocketAddr) -> Result<(SocketAddr, Listener), ServerError> {
    let bound = Listener::bind(wanted).and_then(|listener| Ok((listener.local_addr()?, listener)));
    bound.map_err(|error| ServerError::Listen { address: wanted.to_string(), error })
}

/// Prefers IPv4 where a name such as `localhost` has both families, because more clients reach that.
fn resolve(address: &(impl ToSocketAddrs + fmt::Display)) -> Result<SocketAddr, ServerError> {
    let first = address.to_socket_addrs().map(|all| all.min_by_key(SocketAddr::is_ipv6));
    let found = first.and_then(|first| first.ok_or(io::ErrorKind::NotFound.into()));
    found.map_err(|error| ServerError::Listen { address: address.to_string(), error })
}

fn local_url(scheme: &str, mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    format!("{scheme}://{address}")
}
