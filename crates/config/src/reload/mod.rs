//! Applies a changed configuration while the server runs. A file that is wrong can only revoke
//! credentials.

mod changes;
mod credentials;
mod narrowing;
mod watch;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use duta_server::{Service, ServiceExt};
use tokio::signal::unix::Signal;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::ConfigError;
use crate::file::Config;
use crate::serving::{AgentConfig, ServedAgent, ServedAgents};
use changes::{AgentVersion, ConfigVersion};
use credentials::ActiveCredentials;
use narrowing::UncheckedFile;
use watch::ConfigWatch;

const CHECK_PERIOD: Duration = Duration::from_millis(500);

const UNCHANGED: &str = "the last configuration stays in use";

/// Applies the program's own settings, such as flags, to each new version of the file.
type Overrides = Box<dyn Fn(Config) -> Result<Config, String> + Send + Sync>;

/// Reads a server's file again whenever it changes, or a file that it names does.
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
    first: ConfigVersion,
    /// The version that is in force for each agent.
    in_force: HashMap<String, AgentVersion>,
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
        let (first, watch) =
            (ConfigVersion::of(config), ConfigWatch::new(self.file.clone(), config));
        let running = RunningServer {
            service: service.clone(),
            credentials: ActiveCredentials::new(service.clone(), config),
            has_admin: config.admin.is_some() || may_need_approval(&agents),
            agents,
            in_force: first.agents.clone(),
            first,
            awaiting_restart: Vec::new(),
        };
        tokio::spawn(service.engine().until_closed(self.follow(watch, running)));
    }

    async fn follow(mut self, mut watch: ConfigWatch, mut running: RunningServer) {
        loop {
            let is_asked = match &mut self.signal {
                Some(signal) => timeout(CHECK_PERIOD, signal.recv()).await.is_ok(),
                None => {
                    sleep(CHECK_PERIOD).await;
                    false
                }
            };
            let Ok((read, looked)) = spawn_blocking(move || (watch.look(is_asked), watch)).await
            else {
                return;
            };
            watch = looked;
            let failure = match read {
                None => continue,
                Some(Ok(text)) => self.apply(&text, &mut running).await.err(),
                Some(Err(why)) => Some(format!("{UNCHANGED}: {why}")),
            };
            let awaiting_restart = running.awaiting_restart.clone();
            running.service.state().record_reload(failure.clone(), awaiting_restart);
            match failure {
                None => tracing::info!("the configuration was reloaded"),
                Some(why) => tracing::error!("{why:?}"),
            }
        }
    }

    /// Applies as much of `text` as is safe. The error says what is not in force, and why.
    async fn apply(&self, text: &str, running: &mut RunningServer) -> Result<(), String> {
        let reloaded = self.reload(text, running).await;
        if reloaded.as_ref().is_ok_and(Vec::is_empty) {
            return Ok(());
        }
        let file = UncheckedFile::parse(text, self.file.parent().unwrap_or(Path::new("")));
        file.iter().for_each(|file| running.remove_unlisted_callers(file));
        let why = match reloaded {
            Ok(held) => {
                return Err(format!(
                    "the configuration was reloaded only in part: the new rules, credentials and \
                     settings of {} are NOT in force, since it has gained or lost a source; restart, \
                     or put its `sources` back",
                    held.join(", ")
                ));
            }
            Err(why) => why,
        };
        let narrowed = file.map(|it| running.credentials.narrow(&it, self.is_public));
        Err(match narrowed {
            Some(Ok(())) => format!(
                "{UNCHANGED}, less any credential or scope that the file no longer lists: {why}"
            ),
            Some(Err(also)) => format!("{UNCHANGED}, with all of its credentials ({also}): {why}"),
            None => format!("{UNCHANGED}, with its credentials, since the file is not TOML: {why}"),
        })
    }

    /// Returns the agents whose changed tables could not be applied.
    async fn reload(
        &self,
        text: &str,
        running: &mut RunningServer,
    ) -> Result<Vec<String>, ConfigError> {
        let config = (self.overrides)(Config::parse(text, &self.file)?)?;
        if config.agents.is_empty() {
            return Err("the new one has no agent".into());
        }
        let version = ConfigVersion::of(&config);
        let fixed = version.fixed_keys_changed_from(&running.first);
        if !fixed.is_empty() {
            tracing::warn!("these have changed, but need a restart: {}", fixed.join(", "));
        }
        running.awaiting_restart = fixed;
        running.agents.context.variables = Arc::new(config.variables.clone());
        let (mut prepared, mut held) = (Vec::new(), Vec::new());
        for (name, table) in &config.agents {
            let id = name.get_ref();
            let (Some(agent), Some(old), Some(new)) =
                (running.agents.by_name.get(id), running.in_force.get(id), version.agents.get(id))
            else {
                continue;
            };
            let changes = new.changes_from(old);
            // Tables that were written for other sources might leave the running ones unguarded.
            if new.kinds() != old.kinds() {
                held.push(format!("agents.{id}"));
            } else if let Some(index) = new.newly_shared_source(old) {
                let why = "each caller had its own credential at this source, and now all would \
                           share one. Write `callers = {}` to admit nobody, or restart if that is meant";
                return Err(config.text.at(table.sources[index].span(), why));
            } else if changes.has_new_settings || !changes.sources.is_empty() {
                let config = AgentConfig {
                    name: name.clone(),
                    table: table.clone(),
                    text: config.text.clone(),
                };
                let (context, server) =
                    (&running.agents.context, running.service.start_context(id));
                prepared.push((
                    id,
                    new,
                    agent.prepare_change(config, changes, context, &server).await?,
                ));
            }
        }
        running.credentials.replace(&config)?;
        for (id, version, change) in prepared {
            running.agents.by_name.get_mut(id).map(change);
            running.in_force.insert(id.clone(), version.clone());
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

impl RunningServer {
    /// Takes away each credential in a source's `callers` that `file` no longer lists.
    fn remove_unlisted_callers(&mut self, file: &UncheckedFile) {
        for (name, agent) in &self.agents.by_name {
            let Some(version) = self.in_force.get_mut(name) else { continue };
            let by_source = version.take_unlisted_callers(name, file).into_iter().enumerate();
            for (index, callers) in by_source.filter(|(_, callers)| !callers.is_empty()) {
                tracing::warn!(agent = name, ?callers, "these callers have lost their credential");
                agent.remove_callers(index, &callers);
            }
        }
    }
}

fn may_need_approval(agents: &ServedAgents) -> bool {
    agents.by_name.values().any(ServedAgent::may_need_approval)
}
