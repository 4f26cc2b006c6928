//! A server's settings and agents, checked against each other. Building this state has no side
//! effects.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::OriginalUri;
use duta_engine::ext::*;
use duta_engine::overload::default_max_connections;
use duta_engine::{AnyAgent, Caller, Profile, StartContext, Store};
use duta_net::Connector;
use duta_types::{AgentCard, Error, ErrorKind, Version};
use http::request::Parts;
use parking_lot::RwLock;
use tokio_util::task::TaskTracker;

use crate::admission::{
    Authenticator, LoadShedder, TrustedProxies, authority, forwarded_origin, resource_metadata,
    web_url,
};
#[cfg(feature = "mcp")]
use crate::binding::{Catalog, InFlightCalls};
use crate::card::{AgentCards, AgentLocation, CardContext, PublishedAgent};
use crate::cors::{ANY_ORIGIN, Cors};
use crate::metrics::CallMetrics;
use crate::reply::Reply;
use crate::transport::TlsTerminator;
use crate::{AdminSettings, Auth, Extension, RequestLimits, Settings, SettingsError, route};

/// All that a server knows before it has a store.
pub struct ServerState {
    pub(crate) authenticator: Arc<Authenticator>,
    pub(crate) limits: RequestLimits,
    pub(crate) load_shedder: LoadShedder,
    /// The connections that the listener has open.
    pub(crate) connections: TaskTracker,
    pub(crate) versions: Vec<Version>,
    pub(crate) cors: Cors,
    pub(crate) tls: Option<TlsTerminator>,
    #[cfg(feature = "mcp")]
    pub(crate) tool_calls: InFlightCalls,
    pub(crate) calls: CallMetrics,
    pub(crate) reloads: Reloads,
    public_url: Option<String>,
    /// The URL of the listener, unless it is bound to a wildcard address or mounted in another
    /// server.
    own_url: Option<String>,
    agents: BTreeMap<Arc<str>, PublishedAgent>,
    root: Option<Arc<str>>,
}

/// The state that reloads of the configuration change beside `auth`.
#[derive(Default)]
pub(crate) struct Reloads {
    /// The reloaded settings, whose tokens replace those that the admin listener was started with.
    pub(crate) admin: RwLock<Option<AdminSettings>>,
    pub(crate) status: RwLock<ReloadStatus>,
}

#[derive(Clone, Default)]
pub(crate) struct ReloadStatus {
    /// Why the last reload failed, if it did.
    pub(crate) failure: Option<String>,
    pub(crate) failures: u64,
    /// The keys whose changes are not in force until a restart.
    pub(crate) awaiting_restart: Vec<String>,
}

impl ServerState {
    /// Checks the settings of a server that is to listen on `address`, or be mounted in another.
    pub fn new(
        mut settings: Settings,
        named: &[(Arc<str>, AnyAgent)],
        extensions: &[Arc<dyn Extension>],
        address: Option<SocketAddr>,
    ) -> Result<Self, SettingsError> {
        let tls = settings.tls.clone().map(TlsTerminator::new).transpose()?;
        let client_ca = tls.as_ref().and_then(TlsTerminator::client_ca);
        if !settings.auth.is_configured() && client_ca.is_none() {
            check_closed(&settings, address)?;
        }
        settings.public_url.as_deref().map(check_url).transpose()?;
        let versions = &mut settings.versions;
        versions.sort_unstable_by(|a, b| b.cmp(a));
        versions.dedup();
        if versions.is_empty() {
            return Err(SettingsError::NoVersions);
        }

        let (cors, limits) = (Cors::new(&settings.cors_origins)?, settings.limits.clone());
        let auth = std::mem::take(&mut settings.auth);
        let proxies = TrustedProxies::new(&settings.trusted_proxies)?;
        let authenticator =
            Arc::new(Authenticator::new(auth, client_ca, &limits, proxies, cors.clone())?);
        let shared = Arc::new(CardContext {
            settings: settings.clone(),
            authenticator: authenticator.clone(),
            hooks: extensions.to_vec(),
        });
        let mut agents = BTreeMap::new();
        for (name, agent) in named {
            check_name(name)?;
            let agent = PublishedAgent::new(name.clone(), agent.clone(), shared.clone())?;
            if agents.insert(Arc::clone(name), agent).is_some() {
                let reason = "another agent has that name";
                return Err(SettingsError::AgentName { name: name.to_string(), reason });
            }
        }
        let Settings { public_url, versions, root, .. } = settings;
        let root = match root {
            Some(root) if !agents.contains_key(&*root) => {
                return Err(SettingsError::UnknownRoot(root));
            }
            Some(root) => Some(root.into()),
            None => agents.keys().next().filter(|_| agents.len() == 1).cloned(),
        };
        Ok(Self {
            load_shedder: LoadShedder::new(
                limits.max_connections.unwrap_or_else(default_max_connections),
            ),
            connections: TaskTracker::new(),
            authenticator,
            limits,
            versions,
            cors,
            tls,
            #[cfg(feature = "mcp")]
            tool_calls: InFlightCalls::default(),
            calls: CallMetrics::new(agents.keys().cloned()),
            reloads: Reloads::default(),
            public_url,
            own_url: None,
            agents,
            root,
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
        self.authenticator.replace(auth)
    }

    /// Has the admin listener take the tokens of `settings`, which must have been checked.
    pub fn replace_admin_tokens(&self, settings: AdminSettings) {
        *self.reloads.admin.write() = Some(settings);
    }

    /// Sets whether the client CA is withdrawn. If it is, no client certificate is accepted, and
    /// the streams that were opened with one are ended.
    pub fn withdraw_client_ca(&self, is_withdrawn: bool) {
        self.authenticator.withdraw_client_ca(is_withdrawn);
    }

    /// Notes how a reload went, for the metrics and the console.
    pub fn record_reload(&self, failure: Option<String>, awaiting_restart: Vec<String>) {
        let mut status = self.reloads.status.write();
        let failures = status.failures + u64::from(failure.is_some());
        *status = ReloadStatus { failure, failures, awaiting_restart };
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
        if self.tls.is_some() { "https" } else { "http" }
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
        let own_url = self.own_url.as_ref().filter(|_| !is_proxied && self.tls.is_none());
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

    pub(crate) fn agent_names(&self) -> impl Iterator<Item = &str> {
        self.agents.keys().map(|name| &**name)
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
