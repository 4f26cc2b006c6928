//! Taking up a changed configuration while the server runs. A file that is wrong only takes
//! credentials away.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use duta::{Agent as _, Service};
use duta_engine::ReplaceableAgent;
use duta_engine::ext::*;
use duta_server::ServiceExt;
use tokio::signal::unix::{Signal, SignalKind, signal};
use toml::{Spanned, Table, Value};

use super::admission::Admission;
use super::flags::Flags;
use super::upstream;
use crate::config::{Agent, Config, Listed, Origin};
use crate::problem::Problem;

/// Polled, since editors and Kubernetes swap files and links, which watching a file misses.
const CHECK_PERIOD: Duration = Duration::from_millis(500);

const UNCHANGED: &str = "the last configuration stays in use";

/// A change that has been checked, and that cannot fail.
pub(super) type Commit = Box<dyn FnOnce()>;

/// An agent that is being served.
pub(super) trait Revisable: Send {
    fn served(&self) -> ReplaceableAgent;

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
    admission: Admission,
    agents: Agents,
    /// The file that the server was started with.
    first: Origin,
    /// The table that is in force for each agent.
    tables: Table,
    /// Whether the admin listener is on. It is opened only at start.
    has_admin: bool,
    /// The keys that differ from `first`, as of the last file that could be read whole.
    awaiting_restart: Vec<String>,
}

impl Running {
    pub(super) fn new(service: Service, agents: Agents, config: &Config) -> Self {
        let (first, tables) = (config.origin.clone(), config.origin.agent_tables());
        let has_admin = config.admin.is_some() || may_need_approval(&agents);
        let admission = Admission::new(service.clone(), config);
        Self { service, admission, agents, first, tables, has_admin, awaiting_restart: Vec::new() }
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
            let failure = match &read {
                Ok(text) => self.take_up(text, &mut running).err(),
                Err(error) => {
                    Some(format!("{UNCHANGED}: cannot read {}: {error}", self.file.display()))
                }
            };
            running
                .service
                .state()
                .record_reload(failure.clone(), running.awaiting_restart.clone());
            match failure {
                None => tracing::info!("the configuration was reloaded"),
                Some(why) => tracing::error!("{why:?}"),
            }
            tried = read;
        }
    }

    /// Applies as much of `text` as is safe. The error says what is not in force, and why.
    fn take_up(&self, text: &str, running: &mut Running) -> Result<(), String> {
        let why = match self.reload(text, running) {
            Ok(held) if held.is_empty() => return Ok(()),
            Ok(held) => {
                return Err(format!(
                    "the configuration was reloaded only in part: the new rules and settings of {} \
                     are NOT in force, since its `sources` changed too; restart, or put those back",
                    held.join(", ")
                ));
            }
            Err(why) => why,
        };
        let narrowed =
            Listed::parse(text).map(|it| running.admission.narrow(&it, self.flags.public));
        Err(match narrowed {
            Some(Ok(())) => format!(
                "{UNCHANGED}, less any credential or scope that the file no longer lists: {why}"
            ),
            Some(Err(also)) => format!("{UNCHANGED}, with all of its credentials ({also}): {why}"),
            None => format!("{UNCHANGED}, with its credentials, since the file is not TOML: {why}"),
        })
    }

    /// Returns the agents whose changed tables could not be applied.
    fn reload(&self, text: &str, running: &mut Running) -> Result<Vec<String>, Problem> {
        let config = self.flags.apply(Config::parse(text, &self.file)?)?;
        if config.agents.is_empty() {
            return Err("the new one has no agent".into());
        }
        let fixed = config.origin.fixed_keys_changed_from(&running.first);
        if !fixed.is_empty() {
            tracing::warn!("these have changed, but need a restart: {}", fixed.join(", "));
        }
        running.awaiting_restart = fixed;
        let (tables, mut commits) = (config.origin.agent_tables(), Vec::new());
        let mut held = Vec::new();
        for (name, new) in &config.agents {
            let id = name.get_ref();
            let (Some(agent), Some(was), Some(table)) =
                (running.agents.get(id), running.tables.get(id), tables.get(id))
            else {
                continue;
            };
            if beside_sources(was) == beside_sources(table) {
                continue;
            }
            // Tables that were written for other sources might leave the running ones unguarded.
            if was.get("sources") != table.get("sources") {
                held.push(format!("agents.{id}"));
                continue;
            }
            upstream::source(name, new, &config)?;
            commits.push((id, table, agent.revise(name, new, &config)?));
        }
        running.admission.replace(&config)?;
        for (id, table, commit) in commits {
            commit();
            running.tables.insert(id.clone(), table.clone());
        }
        config.auth.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        if !running.has_admin && may_need_approval(&running.agents) {
            tracing::error!(
                "`approval` is in force, but the admin listener opens only at start: calls will \
                 wait, and nobody can grant them until a restart"
            );
        }
        Ok(held)
    }
}

fn beside_sources(agent: &Value) -> Vec<(&String, &Value)> {
    agent.as_table().into_iter().flatten().filter(|(key, _)| *key != "sources").collect()
}

fn may_need_approval(agents: &Agents) -> bool {
    let mut skills = agents.values().flat_map(|agent| agent.served().profile().skills);
    skills.any(|skill| skill.policy.may_need_approval())
}
