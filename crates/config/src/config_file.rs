//! A whole `duta.toml`, served from a Rust program.

use std::fmt;
use std::path::{Path, PathBuf};

use duta_engine::Agent;
use duta_runtime::{BoundServer, Server};
use duta_server::{Extension, Service};
use duta_skills::Source;
use duta_types::AgentCard;

use crate::file::Config;
use crate::{Assembly, AssemblyOptions, ConfigError, Reloader, ServedAgents, locate, warnings};

/// A `duta.toml`, which it serves as `duta serve` does. Rust may add sources, agents and extensions.
///
/// The file and its OpenAPI documents are reloaded whenever they change, until the server stops. Warnings go to `tracing`.
#[must_use]
pub struct ConfigFile {
    path: PathBuf,
    config: Config,
    options: AssemblyOptions,
    additions: Vec<Box<dyn FnOnce(Server) -> Server + Send>>,
}

impl ConfigFile {
    /// Reads the file and checks its keys. No source is loaded yet.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref().to_owned();
        let config = Config::read(&path)?;
        Ok(Self { path, config, options: AssemblyOptions::default(), additions: Vec::new() })
    }

    /// Adds a source, such as the functions of a `Skills`, to the file's agent of this name.
    ///
    /// That agent's `skills` tables apply to the source's skills too.
    pub fn source(mut self, agent: &str, source: impl Source) -> Self {
        self.options.extra_sources.entry(agent.to_owned()).or_default().push(Box::new(source));
        self
    }

    /// Adds an agent at `/NAME`, beside those of the file.
    pub fn agent(mut self, name: &str, agent: impl Agent) -> Self {
        let name = name.to_owned();
        self.additions.push(Box::new(move |server| server.agent(&name, agent)));
        self
    }

    /// Adds an extension to each agent.
    pub fn extension(mut self, extension: impl Extension) -> Self {
        self.additions.push(Box::new(|server| server.extension(extension)));
        self
    }

    /// Loads every source, and returns each agent's name and card, as `duta serve --dry-run` does.
    ///
    /// No port or store is opened. A source that does not answer is an error.
    pub async fn cards(mut self) -> Result<Vec<(String, AgentCard)>, ConfigError> {
        self.options.is_dry_run = true;
        let (server, _) = self.assemble().await?;
        server.cards(self.config.listen_address()).map_err(|error| locate(error, &self.config))
    }

    /// Serves at the file's `listen` until `SIGTERM` or Ctrl-C, and then lets running tasks finish.
    pub async fn listen(self) -> Result<(), ConfigError> {
        self.bind().await?.run().map_err(|error| error.to_string())?.await;
        Ok(())
    }

    /// Loads the sources, and opens the file's port and store. See [`Server::bind`].
    pub async fn bind(mut self) -> Result<BoundServer, ConfigError> {
        let (server, agents) = self.assemble().await?;
        let server = server.bind(self.config.listen_address()).await;
        let server = server.map_err(|error| locate(error, &self.config))?;
        Reloader::new(Some(self.path)).spawn(server.service(), agents, &self.config);
        Ok(server)
    }

    /// Returns the agents as a `tower` service, and ignores `listen`. See [`Server::service`].
    pub async fn service(mut self) -> Result<Service, ConfigError> {
        let (server, agents) = self.assemble().await?;
        let service = server.service().await.map_err(|error| locate(error, &self.config))?;
        Reloader::new(Some(self.path)).spawn(&service, agents, &self.config);
        Ok(service)
    }

    async fn assemble(&mut self) -> Result<(Server, ServedAgents), ConfigError> {
        let options = std::mem::take(&mut self.options);
        let Assembly { server, agents } = Assembly::load(&self.config, options).await?;
        let reports = agents.reports();
        warnings(&self.config, &reports).iter().for_each(|warning| tracing::warn!("{warning}"));
        reports.iter().for_each(|(_, report)| report.log());
        Ok((self.additions.drain(..).fold(server, |server, add| add(server)), agents))
    }
}

impl fmt::Debug for ConfigFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConfigFile").field("path", &self.path).finish_non_exhaustive()
    }
}
