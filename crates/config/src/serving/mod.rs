//! Turns a configuration into a server.

mod agent;
mod payments;
mod settings;
mod sign_in;
mod source;
mod warnings;

use std::collections::BTreeMap;
use std::sync::Arc;

use duta_runtime::{Server, ServerError};
use duta_server::{Auth, SettingsError, Tls};
use duta_skills::publish::PublishReport;
use duta_skills::{LoadContext, Source, nearest};
use toml::Spanned;

pub use agent::HOW_TO_ALLOW_WRITES;
pub(crate) use agent::{AgentChanges, AgentConfig, ServedAgent};
use payments::PaymentWrappers;
pub use sign_in::SignInSummary;
pub use source::{NOT_FOR_MCP, NOT_FOR_OPENAPI};
pub use warnings::warnings;

use crate::ConfigError;
use crate::file::operators::build_operators;
use crate::file::{Config, TlsTable};

/// A configuration whose sources have been loaded.
pub struct Assembly {
    /// The server, which has opened neither its port nor its store.
    pub server: Server,
    /// Each agent's name, and what the operator is told about it.
    pub reports: Vec<(String, PublishReport)>,
    /// The handles that a [`Reloader`](crate::Reloader) needs.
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
    pub extra_sources: BTreeMap<String, Vec<Box<dyn Source>>>,
}

/// The agents of a configuration, by name.
pub struct ServedAgents {
    pub(crate) by_name: BTreeMap<String, ServedAgent>,
    /// What their sources were loaded with.
    pub(crate) context: LoadContext,
}

impl ServedAgents {
    /// Brings `reports` up to date. Only once the store is open is it known which skills are new.
    pub fn update(&self, reports: &mut [(String, PublishReport)]) {
        for (name, report) in reports {
            if let Some(current) = self.by_name.get(name).and_then(ServedAgent::report) {
                *report = current;
            }
        }
    }
}

impl Assembly {
    /// Loads the sources of each agent in turn, and stops at the first error.
    pub async fn load(config: &Config, mut options: AssemblyOptions) -> Result<Self, ConfigError> {
        let auth = config.auth.build(&config.text)?;
        let operators = build_operators(&config.operators, &config.text)?;
        let egress_allow = config.egress.allow.iter().map(|rule| rule.0.clone()).collect();
        let context = LoadContext::new(config.limits.on_sources(), egress_allow)
            .map_err(|error| error.to_string())?;
        let context = LoadContext {
            variables: Arc::new(config.variables.clone()),
            is_dry_run: options.is_dry_run,
            show_progress: options.show_progress.unwrap_or(context.show_progress),
            ..context
        };
        let payments = PaymentWrappers::new(config)?;
        check_sources(config, &options)?;

        let (mut server, mut reports, mut agents) = (None, Vec::new(), BTreeMap::new());
        for (key, table) in &config.agents {
            let name = key.get_ref();
            let agent =
                AgentConfig { name: key.clone(), table: table.clone(), text: config.text.clone() };
            let extra_sources = options.extra_sources.remove(name).unwrap_or_default();
            let (agent, report) =
                ServedAgent::load(agent, extra_sources, &payments, &context).await?;
            server = Some(agent.add_to(server, name));
            agents.insert(name.clone(), agent);
            reports.push((name.clone(), report));
        }
        let server = server.ok_or(
            "the configuration has no agent; add [[agents.NAME.sources]], as `duta init` shows",
        )?;
        let server = operators.iter().fold(server, |it, one| it.operator(&*one.name, one.sha256));
        Ok(Self {
            server: configure(server, auth, config),
            reports,
            agents: ServedAgents { by_name: agents, context },
        })
    }
}

/// Gives `server` the settings that belong to no single agent.
fn configure(server: Server, auth: Auth, config: &Config) -> Server {
    let mut server = server
        .auth(auth)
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
    if let Some(versions) = &config.versions {
        server = server.versions(versions.iter().map(|version| version.0));
    }
    server
}

/// Refuses an agent with no source, which a misspelt name in the heading of a skill's table makes,
/// and a source with no agent.
fn check_sources(config: &Config, options: &AssemblyOptions) -> Result<(), ConfigError> {
    let extra = &options.extra_sources;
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
            has_source == (!agent.sources.is_empty() || extra.contains_key(name.get_ref()))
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
