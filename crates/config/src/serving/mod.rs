//! Turns a configuration into a server.

mod agent;
mod agent_config;
mod loading;
mod payments;
mod served_source;
mod settings;
mod sign_in;
mod source;
mod sources;
mod version;
mod warnings;

use std::collections::BTreeMap;

use duta_runtime::{Server, ServerError};
use duta_server::{SettingsError, Tls};
use duta_skills::publish::PublishReport;
use duta_skills::{LoadContext, Source, nearest};
use toml::Spanned;

pub(crate) use agent::{NextAgent, ServedAgent};
pub use agent_config::HOW_TO_ALLOW_WRITES;
pub(crate) use loading::Loading;
pub use sign_in::SignInSummary;
pub use source::{NOT_FOR_MCP, NOT_FOR_OPENAPI};
pub(crate) use version::key_files;
pub use warnings::warnings;

use crate::digest::KeyDigests;
use crate::file::{Config, TlsTable};
use crate::{ConfigDigest, ConfigError};

/// A configuration whose sources have been loaded.
pub struct Assembly {
    /// The server, which has opened neither its port nor its store.
    pub server: Server,
    /// Its agents, which a [`Reloader`](crate::Reloader) needs.
    pub agents: ServedAgents,
}

/// What the program says about loading, beside what the file says.
#[derive(Default)]
pub struct AssemblyOptions {
    /// See [`LoadContext::is_dry_run`].
    pub is_dry_run: bool,
    /// See [`LoadContext::show_progress`].
    pub show_progress: Option<fn(String) -> Box<dyn Send>>,
    /// More sources for the file's agents, by the agent's name.
    pub extra_sources: ExtraSources,
}

type ExtraSources = BTreeMap<String, Vec<Box<dyn Source>>>;

/// The agents of a configuration, by name.
pub struct ServedAgents {
    pub(crate) by_name: BTreeMap<String, ServedAgent>,
    /// What their sources were loaded with.
    pub(crate) context: LoadContext,
    /// The keys of the file that they are from.
    pub(crate) keys: KeyDigests,
}

impl ServedAgents {
    /// Each agent's name, and what the operator is told about it at present. Only once the store is
    /// open is it known which skills are new.
    pub fn reports(&self) -> Vec<(String, PublishReport)> {
        self.by_name.iter().map(|(name, agent)| (name.clone(), agent.report())).collect()
    }

    /// What is served at present, in a form that can be compared.
    pub fn digest(&self) -> ConfigDigest {
        let agents = self.by_name.iter().map(|(name, agent)| (name.clone(), agent.digest()));
        ConfigDigest { keys: self.keys.clone(), agents: agents.collect() }
    }

    /// A line for each source that has failed to load.
    pub fn failures(&self) -> Vec<String> {
        let failures = self.by_name.iter().flat_map(|(name, agent)| {
            agent.failures().map(move |failure| format!("a source of `{name}` {failure}"))
        });
        failures.collect()
    }
}

impl Assembly {
    /// Loads the sources of each agent in turn. A source that fails is an error only if it has no last
    /// good form, and either nothing else can be served or it is a local one that has never been.
    pub async fn load(config: &Config, options: AssemblyOptions) -> Result<Self, ConfigError> {
        let AssemblyOptions { is_dry_run, show_progress, extra_sources } = options;
        let mut loading = Loading::at_start(config)?;
        loading.context.is_dry_run = is_dry_run;
        loading.context.show_progress = show_progress.unwrap_or(loading.context.show_progress);
        let (server, agents) = loading.prepare(&BTreeMap::new(), &extra_sources).await?;
        let by_name = agents.into_iter().map(|(name, next)| (name, next.agent)).collect();
        let agents = ServedAgents {
            by_name,
            context: loading.context,
            keys: KeyDigests::of(&config.expanded),
        };
        let mut sources = agents.by_name.values().flat_map(|agent| &agent.sources);
        if extra_sources.is_empty()
            && sources.clone().all(|source| !source.has_form)
            && let Some(failure) = sources.find_map(|source| source.failure.as_ref())
        {
            return Err(failure.why.as_str().into());
        }
        Ok(Self { server, agents })
    }
}

/// Gives `server` the settings that belong to no single agent.
fn configure(server: Server, config: &Config) -> Server {
    let mut server = server
        .webhooks(config.webhooks.unwrap_or(true))
        .audit(config.audit.unwrap_or(true))
        .admin_hosts(&config.admin_hosts)
        .egress_allow(config.egress.allow.iter().map(|rule| rule.0.clone()))
        .trusted_proxies(config.trusted_proxies.iter().map(Spanned::get_ref))
        .cors_origins(config.cors.origins.iter().map(Spanned::get_ref))
        .request_limits(config.limits.on_requests())
        .task_limits(config.limits.on_tasks());
    if let Some(TlsTable { cert, key, client_ca }) = config.tls.as_ref().map(Spanned::get_ref) {
        let directory = config.text.directory();
        let tls = Tls::from_files(directory.join(cert), directory.join(key));
        server =
            server.tls(client_ca.iter().fold(tls, |tls, ca| tls.client_ca(directory.join(ca))));
    }
    server = config.admin_token.iter().fold(server, Server::admin_token);
    server = config.metrics_token.iter().fold(server, Server::metrics_token);
    server = config.admin.iter().fold(server, |it, address| it.admin(&address.0.0));
    server = config.root.iter().map(Spanned::get_ref).fold(server, Server::root);
    server = config.public_url.iter().fold(server, Server::public_url);
    server = config.data_dir.iter().fold(server, Server::data_dir);
    server = config.database.iter().fold(server, |it, url| it.database(url.0.clone()));
    for (name, agent) in config.agents.iter().filter(|(_, agent)| agent.aip) {
        let name = name.get_ref();
        server = server.aip(name, agent.aip_id.as_ref().unwrap_or(name));
    }
    if let Some(versions) = &config.versions {
        server = server.versions(versions.iter().map(|version| version.0));
    }
    server
}

/// Refuses an agent with no source, which a misspelt name in the heading of a skill's table makes,
/// and a source with no agent.
fn check_sources(
    config: &Config,
    extra: &ExtraSources,
    served: &BTreeMap<String, ServedAgent>,
) -> Result<(), ConfigError> {
    if let Some(name) = extra.keys().find(|name| !config.agents.contains_key(name.as_str())) {
        let why = format!("a source was added to `{name}`, but the file has no [agents.{name}]");
        return Err(why.into());
    }
    // The file's prices and checkouts are not made for an upstream, which picks its own skill.
    if extra.values().flatten().any(|source| source.kind() == "upstream") {
        return Err(
            "an `Upstream` cannot be added to an agent of the file; use a `Publisher`".into()
        );
    }
    let with = |has_source: bool| {
        config.agents.iter().filter(move |(name, agent)| {
            let name = name.get_ref();
            let has_extra = extra.contains_key(name)
                || served.get(name).is_some_and(|it| it.extra_sources() > 0);
            has_source == (!agent.sources.is_empty() || has_extra)
        })
    };
    let Some((name, _)) = with(false).next() else { return Ok(()) };
    let right = nearest(name.get_ref(), with(true).map(|(name, _)| name.get_ref().as_str()));
    let hint = right.map(|right| format!(", or did you mean `{right}`?")).unwrap_or_default();
    let why = format!("the agent `{name}` has no source; add [[agents.{name}.sources]]{hint}");
    Err(config.text.at(name.span(), why))
}

/// Points an error of the server at its line in the file, if it has one.
pub fn locate(error: ServerError, config: &Config) -> ConfigError {
    if let ServerError::Listen { address, .. } = &error {
        let port = |address: &str| address.rsplit(':').next().map(str::to_owned);
        let is_admin = config.admin.as_ref().is_some_and(|it| port(&it.0.0) == port(address));
        let flag = if is_admin { "--admin" } else { "--listen" };
        return format!("{error}; choose another address with {flag}").into();
    }
    let ServerError::Settings(settings) = &error else { return error.to_string().into() };
    match (settings, &config.root) {
        (SettingsError::AgentName { name, .. }, _)
            if let Some((name, _)) = config.agents.get_key_value(name.as_str()) =>
        {
            config.text.at(name.span(), error)
        }
        (SettingsError::UnknownRoot(name), Some(root)) => {
            let right = nearest(name, config.agents.keys().map(|name| name.get_ref().as_str()));
            let hint = right.map(|right| format!("; did you mean {right:?}?")).unwrap_or_default();
            config.text.at(root.span(), format!("{error}{hint}"))
        }
        (SettingsError::TrustedProxy(text) | SettingsError::CorsOrigin(text), _)
            if let Some(entry) = (config.trusted_proxies.iter().chain(&config.cors.origins))
                .find(|entry| entry.get_ref() == text) =>
        {
            config.text.at(entry.span(), error)
        }
        (SettingsError::Tls { .. }, _) if let Some(table) = &config.tls => {
            config.text.at(table.span(), error)
        }
        _ => error.to_string().into(),
    }
}
