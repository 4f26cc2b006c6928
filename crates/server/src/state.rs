//! A server's settings and agents, checked against each other. Building this state has no side
//! effects.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::OriginalUri;
use duta_engine::ext::*;
use duta_engine::{AnyAgent, Caller, Profile, StartContext, Store};
use duta_net::Connector;
use duta_types::{AgentCard, Error, ErrorKind, Version, VersionExt};
use http::request::Parts;
use parking_lot::RwLock;
use tokio_util::task::TaskTracker;

use crate::admission::{
    AccessMode, AuthConfig, Authenticator, LoadShedder, TrustedProxies, authority,
    forwarded_origin, resource_metadata, web_url,
};
#[cfg(feature = "mcp")]
use crate::binding::{Catalog, InFlightCalls};
use crate::card::{AgentCards, AgentLocation, CardContext, PublishedAgent};
use crate::cors::{ANY_ORIGIN, Cors};
use crate::metrics::CallMetrics;
use crate::reply::Reply;
use crate::transport::TlsTerminator;
use crate::{
    AdminSettings, Auth, ConfigStatus, Extension, RequestLimits, Settings, SettingsError, route,
};

/// All that a server knows before it has a store, under one version of its settings. A request is
/// served by one version from its start to its end.
pub struct ServerState {
    pub(crate) authenticator: Arc<Authenticator>,
    pub(crate) limits: RequestLimits,
    pub(crate) versions: Vec<Version>,
    /// The agents that speak AIP, each with its `senderId`.
    pub(crate) aip: BTreeMap<String, String>,
    pub(crate) cors: Cors,
    pub(crate) admin: RwLock<AdminSettings>,
    pub(crate) shared: Arc<SharedState>,
    public_url: Option<String>,
    /// The URL of the listener, unless it is bound to a wildcard address or mounted in another
    /// server.
    own_url: Option<String>,
    agents: BTreeMap<Arc<str>, PublishedAgent>,
    root: Option<Arc<str>>,
    /// Whether the root is there only because it is, or was, the one agent.
    is_root_implied: bool,
}

/// What all versions of a server's settings share.
pub(crate) struct SharedState {
    address: Option<SocketAddr>,
    extensions: Vec<Arc<dyn Extension>>,
    pub(crate) tls: Option<TlsTerminator>,
    pub(crate) load_shedder: LoadShedder,
    /// The connections that the listener has open.
    pub(crate) connections: TaskTracker,
    #[cfg(feature = "mcp")]
    pub(crate) tool_calls: InFlightCalls,
    pub(crate) calls: CallMetrics,
    pub(crate) config_status: RwLock<ConfigStatus>,
}

/// The next version of a server's settings, which has been checked and is not yet in force.
pub struct NextState {
    pub(crate) state: ServerState,
    pub(crate) auth: AuthConfig,
}

impl NextState {
    /// The settings as they will be.
    pub fn state(&self) -> &ServerState {
        &self.state
    }
}

impl ServerState {
    /// Checks the settings of a server that is to listen on `address`, or be mounted in another.
    pub fn new(
        settings: Settings,
        agents: &[(Arc<str>, AnyAgent)],
        extensions: &[Arc<dyn Extension>],
        address: Option<SocketAddr>,
    ) -> Result<Self, SettingsError> {
        let tls = settings.tls.clone().map(TlsTerminator::new).transpose()?;
        let client_ca = tls.as_ref().and_then(TlsTerminator::client_ca);
        if !settings.auth.is_configured() && client_ca.is_none() {
            check_closed(&settings, address)?;
        }
        let Settings { auth, limits, trusted_proxies, cors_origins, .. } = &settings;
        let (cors, proxies) = (Cors::new(cors_origins)?, TrustedProxies::new(trusted_proxies)?);
        let authenticator = Authenticator::new(auth.clone(), client_ca, limits, proxies, cors)?;
        settings.admin.check(&authenticator.config())?;
        let shared = SharedState {
            address,
            extensions: extensions.to_vec(),
            tls,
            load_shedder: LoadShedder::new(limits.connection_limit()),
            connections: TaskTracker::new(),
            #[cfg(feature = "mcp")]
            tool_calls: InFlightCalls::default(),
            calls: CallMetrics::default(),
            config_status: RwLock::default(),
        };
        Self::of(settings, agents, authenticator, shared.into())
    }

    /// Checks the settings and agents that are to take the place of these. The listener's TLS and the
    /// extensions stay as they are.
    pub fn next(
        &self,
        settings: Settings,
        agents: &[(Arc<str>, AnyAgent)],
    ) -> Result<NextState, SettingsError> {
        let Settings { auth, limits, trusted_proxies, cors_origins, .. } = &settings;
        let (cors, proxies) = (Cors::new(cors_origins)?, TrustedProxies::new(trusted_proxies)?);
        let authenticator = self.authenticator.successor(limits, proxies, cors);
        let auth = authenticator.prepare(auth.clone())?;
        if matches!(auth.mode, AccessMode::Local(_)) {
            check_closed(&settings, self.shared.address)?;
        }
        settings.admin.check_form()?;
        let mut state = Self::of(settings, agents, authenticator, Arc::clone(&self.shared))?;
        state.own_url.clone_from(&self.own_url);
        // Those who call the one agent at `/` must not lose it because another agent has come.
        if let Some(root) =
            self.root.as_ref().filter(|it| self.is_root_implied && state.has_agent(it))
            && state.root.is_none()
        {
            tracing::warn!(
                "`{root}` stays at `/` only until a restart; to keep it there, set root = {root:?}"
            );
            state.root = Some(Arc::clone(root));
        }
        Ok(NextState { state, auth })
    }

    fn of(
        mut settings: Settings,
        named: &[(Arc<str>, AnyAgent)],
        authenticator: Authenticator,
        shared: Arc<SharedState>,
    ) -> Result<Self, SettingsError> {
        settings.public_url.as_deref().map(check_url).transpose()?;
        let versions = &mut settings.versions;
        versions.sort_unstable_by_key(|version| version.rank());
        versions.dedup();
        if versions.is_empty() {
            return Err(SettingsError::NoVersions);
        }
        let authenticator = Arc::new(authenticator);
        let context = Arc::new(CardContext {
            settings: Settings { auth: Auth::default(), ..settings.clone() },
            authenticator: authenticator.clone(),
            hooks: shared.extensions.clone(),
        });
        let mut agents = BTreeMap::new();
        for (name, agent) in named {
            check_name(name)?;
            let agent = PublishedAgent::new(name.clone(), agent.clone(), context.clone())?;
            if agents.insert(Arc::clone(name), agent).is_some() {
                let reason = "another agent has that name";
                return Err(SettingsError::AgentName { name: name.to_string(), reason });
            }
        }
        let Settings { public_url, versions, aip, root, limits, cors_origins, admin, .. } =
            settings;
        let is_root_implied = root.is_none();
        let root = match root {
            Some(root) if !agents.contains_key(&*root) => {
                return Err(SettingsError::UnknownRoot(root));
            }
            Some(root) => Some(root.into()),
            None => agents.keys().next().filter(|_| agents.len() == 1).cloned(),
        };
        Ok(Self {
            authenticator,
            limits,
            versions,
            aip,
            cors: Cors::new(&cors_origins)?,
            admin: admin.into(),
            shared,
            public_url,
            own_url: None,
            agents,
            root,
            is_root_implied,
        })
    }

    /// Advertises `address` if there is no public URL, unless it is a wildcard, which nobody can dial.
    pub fn bound_to(self, address: SocketAddr) -> Self {
        let own_url =
            (!address.ip().is_unspecified()).then(|| format!("{}://{address}", self.scheme()));
        Self { own_url, ..self }
    }

    /// Where the agent of this `name` is served, once the server has `store`.
    pub fn start_context(
        &self,
        name: &str,
        store: &Arc<dyn Store>,
        is_audited: bool,
    ) -> StartContext {
        let public_url = self.stated_url().map(str::to_owned);
        StartContext { store: Arc::clone(store), agent: name.into(), public_url, is_audited }
    }

    /// Starts to fetch the issuers' keys, and waits a little for them.
    pub async fn open(&self, connector: Connector) {
        self.authenticator.start(connector).await;
    }

    /// Puts `auth` in force, or changes nothing if it is invalid. The streams of callers whom it
    /// would not admit are ended.
    pub fn replace_auth(&self, auth: Auth) -> Result<(), SettingsError> {
        self.authenticator
            .prepare(auth)
            .map(|auth| self.authenticator.replace(auth, self.connector()))
    }

    /// Has the admin listener take the tokens of `settings`, which must have been checked.
    pub fn replace_admin_tokens(&self, settings: AdminSettings) {
        let mut admin = self.admin.write();
        *admin = AdminSettings { hosts: std::mem::take(&mut admin.hosts), ..settings };
    }

    /// Sets whether the client CA is withdrawn. If it is, no client certificate is accepted, and
    /// the streams that were opened with one are ended.
    pub fn withdraw_client_ca(&self, is_withdrawn: bool) {
        self.authenticator.withdraw_client_ca(is_withdrawn);
    }

    /// Changes what operators are told of the configuration.
    pub fn update_config_status(&self, change: impl FnOnce(&mut ConfigStatus)) {
        change(&mut self.shared.config_status.write());
    }

    /// What fetches the issuers' keys, once the server is [open](Self::open).
    pub fn connector(&self) -> Option<Connector> {
        self.authenticator.connector()
    }

    /// Each agent, with its name.
    pub fn agents(&self) -> impl Iterator<Item = (&Arc<str>, &AnyAgent)> {
        self.agents.iter().map(|(name, published)| (name, published.agent()))
    }

    /// Builds the cards that are out of date, so that no request has to.
    pub(crate) fn build_cards(&self) {
        self.agents.values().for_each(|agent| drop(agent.cards()));
    }

    /// A function that says whether a caller who signed in earlier could still do so, with the same
    /// scopes.
    pub fn credential_check(&self) -> impl Fn(&Caller) -> bool + Send + Sync + use<> {
        let authenticator = Arc::clone(&self.authenticator);
        move |caller| {
            caller.owner() == Caller::console().owner()
                || authenticator.config().still_accepts(caller)
        }
    }

    /// The listener's URL scheme.
    pub fn scheme(&self) -> &'static str {
        if self.shared.tls.is_some() { "https" } else { "http" }
    }

    /// Each agent's name and full 1.0 card, the root's first. `fallback` stands for a URL that is not known.
    pub fn cards(&self, fallback: &str) -> Vec<(String, AgentCard)> {
        let base = self.stated_url().unwrap_or(fallback);
        let card = |(name, agent): (&Arc<str>, &PublishedAgent)| {
            let at_root = self.is_root(name);
            let location = AgentLocation { base, name, at_root, grpc_as_url: false };
            (name.to_string(), agent.cards().build(location))
        };
        let mut cards: Vec<_> = self.agents.iter().map(card).collect();
        cards.sort_by_key(|(name, _)| !self.is_root(name));
        cards
    }

    /// The URL of `/`, for whoever sent this request.
    pub(crate) fn url(&self, head: &Parts, peer: Option<IpAddr>) -> Result<String, Error> {
        let is_proxied = self.authenticator.proxies.trusts(peer);
        // With TLS or behind a proxy, callers use a host name, so the listener's own address would
        // be wrong.
        let own_url = self.own_url.as_ref().filter(|_| !is_proxied && self.shared.tls.is_none());
        if let Some(url) = self.public_url.as_ref().or(own_url) {
            return Ok(url.clone());
        }
        let (scheme, host) =
            if is_proxied { forwarded_origin(&head.headers) } else { (None, None) };
        let invalid =
            || Error::new(ErrorKind::InvalidRequest, "the Host header is missing or wrong");
        let host = host.or_else(|| authority(head)).ok_or_else(invalid)?;
        let outer = head.extensions.get::<OriginalUri>();
        let mount = outer.and_then(|outer| outer.path().strip_suffix(head.uri.path()));
        Ok(format!("{}://{host}{}", scheme.unwrap_or(self.scheme()), mount.unwrap_or_default()))
    }

    /// The RFC 9728 metadata of what is at `path`: the whole server, an agent, or its `/mcp`.
    pub(crate) fn resource(&self, base: &str, path: &str) -> Option<Reply> {
        let name = if path == "mcp" { "" } else { path.strip_suffix("/mcp").unwrap_or(path) };
        let agents = self.agents.iter().filter(|(it, _)| name.is_empty() || ***it == *name);
        let cards: Vec<_> = agents.map(|(_, agent)| agent.cards()).collect();
        cards.first()?;
        let scopes: BTreeSet<_> = cards.iter().flat_map(|cards| cards.scopes()).collect();
        let url = format!("{}/{path}", base.trim_end_matches('/'));
        let config = self.authenticator.config();
        resource_metadata(&config, url.trim_end_matches('/'), !path.is_empty(), scopes)
    }

    /// The URL of `/`, if it is known without asking a request.
    pub(crate) fn stated_url(&self) -> Option<&str> {
        self.public_url.as_deref().or(self.own_url.as_deref())
    }

    pub(crate) fn is_root(&self, name: &str) -> bool {
        self.root.as_deref() == Some(name)
    }

    pub(crate) fn has_agent(&self, name: &str) -> bool {
        self.agents.contains_key(name)
    }

    pub(crate) fn profile(&self, name: &str) -> Option<Profile> {
        self.agents.get(name).map(PublishedAgent::profile)
    }

    /// The MCP tools of the agent of this name, or of the root.
    #[cfg(feature = "mcp")]
    pub(crate) fn tools(&self, name: Option<&str>) -> Result<(&Arc<str>, Arc<Catalog>), Error> {
        self.agent(name).map(|(name, _)| (name, self.agents[name].tools()))
    }

    /// The agent of this name, or the root.
    pub(crate) fn agent(&self, name: Option<&str>) -> Result<(&Arc<str>, Arc<AgentCards>), Error> {
        let found = name.or(self.root.as_deref()).and_then(|name| self.agents.get_key_value(name));
        found.map(|(name, agent)| (name, agent.cards())).ok_or_else(|| match name {
            Some(name) => Error::field("tenant", format!("there is no agent {name:?}")),
            None => {
                let paths: Vec<_> = self.agents.keys().map(|name| format!("/{name}")).collect();
                let message = format!("no agent is at `/`; use {}", paths.join(" or "));
                Error::new(ErrorKind::MethodNotFound, message)
            }
        })
    }
}

/// With no `auth`, nothing may open the server to anyone beyond this machine.
fn check_closed(settings: &Settings, address: Option<SocketAddr>) -> Result<(), SettingsError> {
    match address.filter(|at| !at.ip().to_canonical().is_loopback()) {
        Some(address) => Err(SettingsError::Exposed(address)),
        None if settings.public_url.is_some() => Err(SettingsError::Advertised),
        None if !settings.trusted_proxies.is_empty() => {
            Err(SettingsError::Unguarded("`trusted_proxies`"))
        }
        None if settings.cors_origins.iter().any(|origin| origin == ANY_ORIGIN) => {
            Err(SettingsError::Unguarded("the CORS origin \"*\""))
        }
        None => Ok(()),
    }
}

fn check_url(text: &str) -> Result<(), SettingsError> {
    web_url(text).filter(|url| url.query().is_none()).map(drop).ok_or(SettingsError::PublicUrl)
}

fn check_name(name: &str) -> Result<(), SettingsError> {
    let refuse = |reason| Err(SettingsError::AgentName { name: name.to_owned(), reason });
    let plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    if !(1..=64).contains(&name.len()) || !name.chars().all(plain) {
        return refuse("a name is part of a URL, so use up to 64 letters, digits, `-` and `_`");
    }
    if route::is_reserved(name) {
        return refuse("that is one of the server's own routes");
    }
    Ok(())
}
