//! From a configuration to a server.

use std::sync::Arc;

use duta::{Agent, Server, ServerError, SettingsError, Tls};
use duta_net::Connector;
use duta_server::AdminSettings;
use duta_sources::nearest;
use tokio::sync::Semaphore;
use toml::Spanned;

use super::publish::{self, Report};
use super::reload::{Agents, Revisable};
use super::source::Loader;
use super::trade::Trade;
use super::upstream;
use crate::config::{self, Config};
use crate::problem::Problem;

/// Returns the server, what there is to say about each of its agents, and a hold on each. With
/// `insist`, a source that does not answer is an error.
pub(super) async fn server(
    config: &Config,
    insist: bool,
) -> Result<(Server, Vec<(String, Report)>, Agents), Problem> {
    let auth = config.auth.build(&config.origin)?;
    let egress = || config.egress.allow.iter().map(|rule| rule.0.clone());
    let loader = Loader {
        origin: &config.origin,
        variables: &config.variables,
        job_timeout: config.limits.job_timeout(),
        connector: Connector::new(egress().collect()).map_err(|error| error.to_string())?,
        api_options: config.limits.on_apis(),
        mcp_limits: config.limits.on_mcp_servers(),
        insist,
        command_slots: Arc::new(Semaphore::new(config.limits.max_commands())),
    };
    let trade = Trade::new(config)?;
    let (mut server, mut reports, mut agents) = (None::<Server>, Vec::new(), Agents::new());
    check_sources(config)?;
    for (name, agent) in &config.agents {
        let (agent, report): (Box<dyn Revisable>, _) = match upstream::source(name, agent, config)?
        {
            Some(source) => {
                let (agent, report) =
                    upstream::agent(name.get_ref(), agent, source, config, insist).await?;
                (Box::new(agent), report)
            }
            None => {
                let (agent, report) = publish::agent(name, agent, &loader, trade.clone()).await?;
                (Box::new(agent), report)
            }
        };
        server = Some(add(server, name.get_ref(), agent.served()));
        agents.insert(name.get_ref().clone(), agent);
        reports.push((name.get_ref().clone(), report));
    }
    let server = server.ok_or(
        "the configuration has no agent; add [[agents.NAME.sources]], as `duta init` shows",
    )?;
    let mut server = server
        .auth(auth)
        .webhooks(config.webhooks.unwrap_or(true))
        .audit(config.audit.unwrap_or(true))
        .admin_settings(AdminSettings {
            token: config.admin_token.as_deref().map(Into::into),
            metrics_token: config.metrics_token.as_deref().map(Into::into),
            hosts: config.admin_hosts.clone(),
        })
        .egress_allow(egress())
        .trusted_proxies(config.trusted_proxies.iter().map(Spanned::get_ref))
        .cors_origins(config.cors.origins.iter().map(Spanned::get_ref))
        .request_limits(config.limits.on_requests())
        .task_limits(config.limits.on_tasks());
    if let Some(config::Tls { cert, key, client_ca }) = config.tls.as_ref().map(Spanned::get_ref) {
        let directory = config.origin.directory();
        let tls = Tls::from_files(directory.join(cert), directory.join(key));
        server =
            server.tls(client_ca.iter().fold(tls, |tls, ca| tls.client_ca(directory.join(ca))));
    }
    if let Some(address) = &config.admin {
        server = server.admin(&address.0.0);
    }
    if let Some(root) = &config.root {
        server = server.root(root.get_ref());
    }
    if let Some(url) = &config.public_url {
        server = server.public_url(url);
    }
    if let Some(versions) = &config.versions {
        server = server.versions(versions.iter().map(|version| version.0));
    }
    if let Some(directory) = &config.data_dir {
        server = server.data_dir(directory);
    }
    if let Some(url) = &config.database {
        server = server.database(url.0.clone());
    }
    Ok((server, reports, agents))
}

/// A misspelt name in the heading of a skill's table makes an agent with no source.
fn check_sources(config: &Config) -> Result<(), Problem> {
    let with =
        |some: bool| config.agents.iter().filter(move |(_, it)| it.sources.is_empty() != some);
    let Some((name, _)) = with(false).next() else { return Ok(()) };
    let right = nearest(name.get_ref(), with(true).map(|(name, _)| name.get_ref().as_str()));
    let hint = right.map(|right| format!(", or did you mean `{right}`?")).unwrap_or_default();
    let why = format!("the agent `{name}` has no source; add [[agents.{name}.sources]]{hint}");
    Err(config.origin.at(name.span(), why))
}

fn add(server: Option<Server>, name: &str, agent: impl Agent) -> Server {
    match server {
        None => Server::named(name, agent),
        Some(server) => server.agent(name, agent),
    }
}

/// Gives a refusal of the server's its place in the file, where it has one.
pub(super) fn place(error: ServerError, config: &Config) -> Problem {
    if let ServerError::Listen { address, .. } = &error {
        let port = |address: &str| address.rsplit(':').next().map(str::to_owned);
        let is_admin = config.admin.as_ref().is_some_and(|it| port(&it.0.0) == port(address));
        let flag = if is_admin { "--admin" } else { "--listen" };
        return format!("{error}; choose another address with {flag}").into();
    }
    let ServerError::Settings(settings) = &error else { return error.into() };
    match (settings, &config.root) {
        (SettingsError::AgentName { name, .. }, _)
            if let Some((name, _)) = config.agents.get_key_value(name.as_str()) =>
        {
            config.origin.at(name.span(), error)
        }
        (SettingsError::UnknownRoot(name), Some(root)) => {
            let right = nearest(name, config.agents.keys().map(|name| name.get_ref().as_str()));
            let hint = right.map(|right| format!("; did you mean {right:?}?")).unwrap_or_default();
            config.origin.at(root.span(), format!("{error}{hint}"))
        }
        (SettingsError::TrustedProxy(text) | SettingsError::CorsOrigin(text), _)
            if let Some(entry) = (config.trusted_proxies.iter().chain(&config.cors.origins))
                .find(|entry| entry.get_ref() == text) =>
        {
            config.origin.at(entry.span(), error)
        }
        (SettingsError::Tls { .. }, _) if let Some(table) = &config.tls => {
            config.origin.at(table.span(), error)
        }
        _ => error.into(),
    }
}
