//! Applies a changed configuration while the server runs. A file that is wrong can only revoke
//! credentials.

mod changes;
mod credentials;
mod narrowing;

use std::path::PathBuf;
use std::time::Duration;

use duta_server::{Service, ServiceExt};
use duta_trust::text_file;
use tokio::signal::unix::Signal;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use toml::{Table, Value};

use crate::ConfigError;
use crate::file::{Config, ConfigText};
use crate::serving::{AgentConfig, ServedAgent, ServedAgents};
use credentials::ActiveCredentials;
use narrowing::UncheckedFile;

/// The file is polled, because editors and Kubernetes swap files and links, which a watch would miss.
const CHECK_PERIOD: Duration = Duration::from_millis(500);

const UNCHANGED: &str = "the last configuration stays in use";

/// Applies the program's own settings, such as flags, to each new version of the file.
type Overrides = Box<dyn Fn(Config) -> Result<Config, String> + Send + Sync>;

/// Reads a server's file again whenever it changes.
pub struct Reloader {
    file: PathBuf,
    overrides: Overrides,
    /// Whether the overrides admit anonymous callers.
    is_public: bool,
    signal: Option<Signal>,
}

/// What a reload changes.
struct RunningServer {
    service: Service,
    credentials: ActiveCredentials,
    agents: ServedAgents,
    /// The file that the server was started with.
    first: ConfigText,
    /// The table that is in force for each agent.
    tables: Table,
    /// Whether the admin listener is on. It is opened only at start.
    has_admin: bool,
    /// The keys that differ from `first`, as of the last file that could be read whole.
    awaiting_restart: Vec<String>,
}

impl Reloader {
    /// A reloader that takes the file as it is.
    pub fn new(file: PathBuf) -> Self {
        Self { file, overrides: Box::new(Ok), is_public: false, signal: None }
    }

    /// Passes each new version through `overrides`. `is_public` says whether those admit anonymous
    /// callers, which must be known even when the file cannot be used.
    pub fn with_overrides(
        self,
        is_public: bool,
        overrides: impl Fn(Config) -> Result<Config, String> + Send + Sync + 'static,
    ) -> Self {
        Self { overrides: Box::new(overrides), is_public, ..self }
    }

    /// Also reloads at once on `signal`, whether or not the file has changed.
    pub fn on_signal(self, signal: Signal) -> Self {
        Self { signal: Some(signal), ..self }
    }

    /// Follows the file until `service` has stopped. `config` is what that was started with.
    pub fn spawn(self, service: &Service, agents: ServedAgents, config: &Config) {
        let running = RunningServer {
            service: service.clone(),
            credentials: ActiveCredentials::new(service.clone(), config),
            has_admin: config.admin.is_some() || may_need_approval(&agents),
            agents,
            first: config.text.clone(),
            tables: config.text.agent_tables(),
            awaiting_restart: Vec::new(),
        };
        tokio::spawn(service.engine().until_closed(self.follow(running)));
    }

    async fn follow(mut self, mut running: RunningServer) {
        let mut tried = Ok(running.first.as_str().to_owned());
        let mut last = tried.clone();
        loop {
            let is_asked = match &mut self.signal {
                Some(signal) => timeout(CHECK_PERIOD, signal.recv()).await.is_ok(),
                None => {
                    sleep(CHECK_PERIOD).await;
                    false
                }
            };
            let file = self.file.clone();
            let read = spawn_blocking(move || text_file::read(&file)).await;
            let read = read.unwrap_or_else(|error| Err(error.into()));
            let read =
                read.map(|text| text.replace("\r\n", "\n")).map_err(|error| error.to_string());
            // A file that is half written may be valid, and lack a rule. So it must first stay the same
            // for one period.
            let is_settled = std::mem::replace(&mut last, read.clone()) == read;
            if !is_asked && (!is_settled || read == tried) {
                continue;
            }
            let failure = match &read {
                Ok(text) => self.apply(text, &mut running).err(),
                Err(error) => {
                    Some(format!("{UNCHANGED}: cannot read {}: {error}", self.file.display()))
                }
            };
            let awaiting_restart = running.awaiting_restart.clone();
            running.service.state().record_reload(failure.clone(), awaiting_restart);
            match failure {
                None => tracing::info!("the configuration was reloaded"),
                Some(why) => tracing::error!("{why:?}"),
            }
            tried = read;
        }
    }

    /// Applies as much of `text` as is safe. The error says what is not in force, and why.
    fn apply(&self, text: &str, running: &mut RunningServer) -> Result<(), String> {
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
        let narrowed = UncheckedFile::parse(text, running.first.directory())
            .map(|it| running.credentials.narrow(&it, self.is_public));
        Err(match narrowed {
            Some(Ok(())) => format!(
                "{UNCHANGED}, less any credential or scope that the file no longer lists: {why}"
            ),
            Some(Err(also)) => format!("{UNCHANGED}, with all of its credentials ({also}): {why}"),
            None => format!("{UNCHANGED}, with its credentials, since the file is not TOML: {why}"),
        })
    }

    /// Returns the agents whose changed tables could not be applied.
    fn reload(&self, text: &str, running: &mut RunningServer) -> Result<Vec<String>, ConfigError> {
        let config = (self.overrides)(Config::parse(text, &self.file)?)?;
        if config.agents.is_empty() {
            return Err("the new one has no agent".into());
        }
        let fixed = config.text.fixed_keys_changed_from(&running.first);
        if !fixed.is_empty() {
            tracing::warn!("these have changed, but need a restart: {}", fixed.join(", "));
        }
        running.awaiting_restart = fixed;
        let (tables, mut changes) = (config.text.agent_tables(), Vec::new());
        let mut held = Vec::new();
        for (name, new) in &config.agents {
            let id = name.get_ref();
            let (Some(agent), Some(was), Some(table)) =
                (running.agents.0.get(id), running.tables.get(id), tables.get(id))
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
            let new =
                AgentConfig { name: name.clone(), table: new.clone(), text: config.text.clone() };
            changes.push((id, table, agent.prepare_change(new)?));
        }
        running.credentials.replace(&config)?;
        for (id, table, change) in changes {
            change();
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

fn may_need_approval(agents: &ServedAgents) -> bool {
    agents.0.values().any(ServedAgent::may_need_approval)
}
