//! Taking up a changed configuration while the server runs. All of a change applies, or none.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use duta::Service;
use duta_engine::Replaceable;
use tokio::signal::unix::{Signal, SignalKind, signal};
use toml::{Spanned, Table};

use super::flags::Flags;
use super::upstream;
use crate::config::{Agent, Config, Origin};
use crate::problem::Problem;

/// Polled, since editors and Kubernetes swap files and links, which watching a file misses.
const CHECK_PERIOD: Duration = Duration::from_millis(500);

/// A change that has been checked, and that cannot fail.
pub(super) type Commit = Box<dyn FnOnce()>;

/// An agent that is being served.
pub(super) trait Revisable: Send {
    fn served(&self) -> Replaceable;

    /// Checks what a new configuration says of it. That has the same sources.
    fn revise(
        &self,
        name: &Spanned<String>,
        new: &Agent,
        config: &Config,
    ) -> Result<Commit, Problem>;
}

pub(super) type Agents = BTreeMap<String, Box<dyn Revisable>>;

pub(crate) struct Reloader {
    flags: Flags,
    file: PathBuf,
    hangups: Signal,
}

/// What a reload changes.
pub(super) struct Running {
    service: Service,
    agents: Agents,
    /// The file that the server was started with.
    first: Origin,
    /// The table that is in force for each agent.
    tables: Table,
}

impl Running {
    pub(super) fn new(service: Service, agents: Agents, config: &Config) -> Self {
        Self { service, agents, first: config.origin.clone(), tables: config.origin.agent_tables() }
    }
}

impl Reloader {
    /// Catches `SIGHUP` from now on. `None` if there is no file that can be read again.
    pub(super) fn new(flags: Flags) -> Result<Option<Self>, Problem> {
        let Some(file) = flags.file().filter(|file| file.is_file()).map(PathBuf::from) else {
            return Ok(None);
        };
        let hangups = signal(SignalKind::hangup())
            .map_err(|error| format!("cannot catch SIGHUP: {error}"))?;
        Ok(Some(Self { flags, file, hangups }))
    }

    /// Never resolves.
    pub(super) async fn follow(mut self, mut running: Running) {
        let mut tried = Ok(running.first.text().to_owned());
        let mut last = tried.clone();
        loop {
            let is_asked = tokio::time::timeout(CHECK_PERIOD, self.hangups.recv()).await.is_ok();
            let read = tokio::fs::read_to_string(&self.file).await;
            let read =
                read.map(|text| text.replace("\r\n", "\n")).map_err(|error| error.to_string());
            // A file that is half written may be valid, and lack a rule. So it must hold still first.
            let is_settled = std::mem::replace(&mut last, read.clone()) == read;
            if !is_asked && (!is_settled || read == tried) {
                continue;
            }
            let outcome = match &read {
                Ok(text) => self.reload(text, &mut running),
                Err(error) => Err(format!("cannot read {}: {error}", self.file.display()).into()),
            };
            match outcome {
                Ok(()) => tracing::info!("the configuration was reloaded"),
                Err(why) => {
                    tracing::error!("the last configuration stays in use: {:?}", why.to_string());
                }
            }
            tried = read;
        }
    }

    fn reload(&self, text: &str, running: &mut Running) -> Result<(), Problem> {
        let config = self.flags.apply(Config::parse(text, &self.file)?)?;
        if config.agents.is_empty() {
            return Err("the new one has no agent".into());
        }
        let fixed = config.origin.fixed_keys_changed_from(&running.first);
        if !fixed.is_empty() {
            tracing::warn!("these have changed, but need a restart: {}", fixed.join(", "));
        }
        let auth = config.auth.build(&config.origin)?;
        let (tables, mut commits) = (config.origin.agent_tables(), Vec::new());
        for (name, new) in &config.agents {
            let id = name.get_ref();
            // Tables that were written for other sources might leave the running ones unguarded.
            if let (Some(agent), Some(was), Some(table)) =
                (running.agents.get(id), running.tables.get(id), tables.get(id))
                && was != table
                && was.get("sources") == table.get("sources")
            {
                upstream::source(name, new, &config)?;
                commits.push((id, table, agent.revise(name, new, &config)?));
            }
        }
        running.service.site().replace_auth(auth).map_err(|error| error.to_string())?;
        for (id, table, commit) in commits {
            commit();
            running.tables.insert(id.clone(), table.clone());
        }
        Ok(())
    }
}
