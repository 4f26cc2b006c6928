//! One reload of a server that runs: what is put in force, and what happens when that fails.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use duta_engine::ext::*;
use duta_openapi::DocumentWatch;
use duta_runtime::ServerUpdate;
use duta_server::{Service, ServiceExt};
use duta_skills::redaction;
use duta_types::Timestamp;
use tokio::time::timeout;
use toml::{Table, Value};

use super::Overrides;
use super::credentials::ActiveCredentials;
use super::narrowing::UncheckedFile;
use super::served::ServedRecord;
use crate::digest::KeyDigests;
use crate::file::{Config, ConfigText, FIXED_KEYS};
use crate::last_good::LastGood;
use crate::serving::{Loading, NextAgent, ServedAgents, key_files, locate};
use crate::{ConfigError, warnings};

/// If loading takes longer than this, the credentials that the file no longer lists go meanwhile.
const REVOKE_AFTER: Duration = Duration::from_secs(1);
/// How long one document may hold up a new version of the file.
const DOCUMENT_WAIT: Duration = Duration::from_secs(5);
const UNCHANGED: &str = "the last configuration stays in use";

/// Why a reload is made.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ReloadCause {
    /// The operator has asked for it.
    Signal,
    File,
    Document,
    /// It is time to try the sources that have failed again.
    Retry,
}

pub(super) struct RunningServer {
    service: Service,
    overrides: Overrides,
    is_public: bool,
    credentials: ActiveCredentials,
    agents: ServedAgents,
    last_good: LastGood,
    record: ServedRecord,
    /// The file that the server was started with, and the [`FIXED_KEYS`] in it.
    first: (ConfigText, Table),
    /// Whether the admin listener is on. It is opened only at start.
    has_admin: bool,
    public_url: Option<String>,
    /// The documents that the last reload has tried, if it failed. A change of one may mend it.
    tried: Vec<Arc<DocumentWatch>>,
    /// The keys and certificates that the last file which could be read names.
    pub(super) key_files: Vec<PathBuf>,
    warnings: Vec<String>,
    /// Why the last version of the file was not put in force, if it was not.
    refusal: Option<String>,
}

impl RunningServer {
    pub(super) fn new(
        service: Service,
        agents: ServedAgents,
        config: &Config,
        overrides: Overrides,
        is_public: bool,
    ) -> Self {
        let mut fixed = config.expanded.clone();
        fixed.retain(|key, _| FIXED_KEYS.contains(&key));
        agents.failures().iter().for_each(|failure| tracing::error!("{failure:?}"));
        let mut running = Self {
            refusal: None,
            credentials: ActiveCredentials::new(service.clone(), config),
            has_admin: config.admin.is_some() || may_need_approval(&service),
            last_good: LastGood::of(config),
            record: ServedRecord::default(),
            first: (config.text.clone(), fixed),
            public_url: config.public_url.clone(),
            tried: Vec::new(),
            key_files: key_files(config),
            warnings: config.auth.warnings(),
            service,
            overrides,
            is_public,
            agents,
        };
        running.record.note_sources(&running.agents, &running.service);
        running.note_failure();
        running.note_file_is_read(Instant::now());
        running
    }

    /// Logs what has changed in the skills, and keeps the last good documents and the status current.
    pub(super) fn note_what_is_served(&mut self) {
        self.record.update(&self.agents, &self.last_good, &self.service);
        self.note_failure();
    }

    /// Tells operators that all which the files held at this `time` has been tried.
    pub(super) fn note_file_is_read(&self, time: Instant) {
        self.service.state().update_config_status(|status| status.read = Some(time));
    }

    /// Tells operators what is not in force at present, and returns that.
    fn note_failure(&self) -> Option<String> {
        let failure = self.refusal.clone().or_else(|| {
            let failures = self.agents.failures().join("\n");
            (!failures.is_empty())
                .then(|| format!("the configuration is in force only in part: {failures}"))
        });
        let failure = failure.map(redaction::redact);
        self.service.state().update_config_status(|status| status.failure.clone_from(&failure));
        failure
    }

    pub(super) fn documents(&self) -> Vec<Arc<DocumentWatch>> {
        let sources = self.agents.by_name.values().flat_map(|agent| &agent.sources);
        sources
            .filter_map(|source| source.watch.clone())
            .chain(self.tried.iter().cloned())
            .collect()
    }

    pub(super) fn has_unwatched_failure(&self) -> bool {
        let mut sources = self.agents.by_name.values().flat_map(|agent| &agent.sources);
        sources.any(|source| source.failure.is_some() && source.watch.is_none())
    }

    /// Applies as much of the file's `text` as is safe, and says how that went. With no text, the
    /// file is as it was at start. This may be dropped at any point, for a newer text.
    pub(super) async fn reload(
        &mut self,
        text: Option<Result<String, String>>,
        cause: ReloadCause,
    ) {
        self.refusal = match text.unwrap_or_else(|| Ok(self.first.0.as_str().to_owned())) {
            Ok(text) => self.apply(&text, cause).await.err(),
            Err(why) => Some(format!("{UNCHANGED}: {why}")),
        };
        self.note_what_is_served();
        let failure = self.note_failure();
        self.service.state().update_config_status(|status| {
            status.reloaded = Some(Timestamp::now());
            status.failures += u64::from(failure.is_some());
        });
        match failure {
            None => tracing::info!("the configuration was reloaded"),
            Some(why) => tracing::error!("{why:?}"),
        }
    }

    /// The error says why the file is not in force, and what of it is.
    async fn apply(&mut self, text: &str, cause: ReloadCause) -> Result<(), String> {
        let Err(why) = self.replace(text, cause).await else { return Ok(()) };
        let file = UncheckedFile::parse(text, self.first.0.directory());
        file.iter().for_each(|file| self.remove_unlisted_callers(file));
        Err(match file.map(|file| self.credentials.narrow(&file, self.is_public)) {
            Some(Ok(())) => format!(
                "{UNCHANGED}, with none of the file's new restrictions. Only the credentials that the \
                 file no longer lists, and their scopes, are gone: {why}"
            ),
            Some(Err(also)) => format!("{UNCHANGED}, with all of its credentials ({also}): {why}"),
            None => format!(
                "{UNCHANGED}, with its credentials, since the file is empty or not TOML: {why}"
            ),
        })
    }

    /// Puts the whole of `text` in force, or nothing of it.
    async fn replace(&mut self, text: &str, cause: ReloadCause) -> Result<(), ConfigError> {
        let config = (self.overrides)(Config::parse(text, self.first.0.path())?)?;
        self.key_files = key_files(&config);
        self.note_fixed_keys(&config);
        let mut loading =
            Loading::for_reload(&config, &self.agents.context, self.last_good.clone())?;
        loading.retries_failed_sources = matches!(cause, ReloadCause::Signal | ReloadCause::Retry);
        // A slow document must load in the end, so it has its time when no new rule waits for it.
        loading.document_wait = match cause {
            ReloadCause::Signal | ReloadCause::File => DOCUMENT_WAIT,
            ReloadCause::Document | ReloadCause::Retry => Duration::MAX,
        };
        let prepared = self.revoking_meanwhile(text, self.prepare(&config, &loading)).await;
        self.tried = loading.take_watches();
        let (update, agents) = prepared?;

        self.tried.clear();
        let context = loading.context;
        context.command_slots.resize(context.limits.max_commands);
        let changed = agents.into_iter().map(|(name, NextAgent { agent, change, .. })| {
            change.into_iter().for_each(|change| change());
            (name, agent)
        });
        self.agents = ServedAgents {
            by_name: changed.collect(),
            context,
            keys: KeyDigests::of(&config.expanded),
        };
        update.apply();
        self.credentials.note_in_force(&config);
        self.public_url.clone_from(&config.public_url);
        self.record.mark_stale();
        self.warn_of(&config);
        Ok(())
    }

    async fn prepare(
        &self,
        config: &Config,
        loading: &Loading<'_>,
    ) -> Result<(ServerUpdate, BTreeMap<String, NextAgent>), ConfigError> {
        let (server, agents) = loading.prepare(&self.agents.by_name, &BTreeMap::new()).await?;
        let is_added_in_rust = |name: &str| !self.agents.by_name.contains_key(name);
        let update = ServerUpdate::prepare(server, &self.service, is_added_in_rust);
        let update = update.map_err(|error| locate(error, config))?;
        for (name, NextAgent { agent, unstarted, .. }) in &agents {
            // The links by which people connect accounts are made from the public URL.
            let restarted = (config.public_url != self.public_url).then(|| agent.agent().profile());
            for profile in unstarted.iter().chain(&restarted) {
                update.start_context(name).run_hooks(profile).await?;
            }
        }
        Ok((update, agents))
    }

    /// Waits for `work`. A source that is slow to load must not keep a revoked credential working.
    async fn revoking_meanwhile<T>(&self, text: &str, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        if let Ok(done) = timeout(REVOKE_AFTER, &mut work).await {
            return done;
        }
        let file = UncheckedFile::parse(text, self.first.0.directory());
        let _ = file.map(|file| self.credentials.narrow(&file, self.is_public));
        work.await
    }

    fn note_fixed_keys(&self, config: &Config) {
        let mut changed = Vec::new();
        for key in FIXED_KEYS {
            match [&self.first.1, &config.expanded].map(|file| file.get(key)) {
                [Some(Value::Table(old)), Some(Value::Table(new))] => {
                    let inner = BTreeSet::from_iter(old.keys().chain(new.keys())).into_iter();
                    let inner = inner.filter(|inner| old.get(*inner) != new.get(*inner));
                    changed.extend(inner.map(|inner| format!("{key}.{inner}")));
                }
                [old, new] => changed.extend((old != new).then(|| key.to_owned())),
            }
        }
        if !changed.is_empty() {
            tracing::warn!("these have changed, but need a restart: {}", changed.join(", "));
        }
        self.service.state().update_config_status(|status| status.awaiting_restart = changed);
    }

    /// Logs the warnings that the last file did not get.
    fn warn_of(&mut self, config: &Config) {
        let all = warnings(config, &self.agents.reports());
        let new = all.iter().filter(|warning| !self.warnings.contains(warning));
        new.for_each(|warning| tracing::warn!("{warning}"));
        self.warnings = all;
        if !self.has_admin && may_need_approval(&self.service) {
            tracing::error!(
                "`approval` is in force, but the admin listener opens only at start: calls will \
                 wait, and nobody can grant them until a restart"
            );
        }
    }

    /// Takes away each credential in a source's `callers` that `file` no longer lists.
    fn remove_unlisted_callers(&mut self, file: &UncheckedFile) {
        for (name, agent) in &mut self.agents.by_name {
            for index in 0..agent.sources.len() {
                let count = agent.sources.len();
                let is_listed = |caller: &str| file.lists_caller(name, index, count, caller);
                let callers = agent.sources[index].take_callers(is_listed);
                if !callers.is_empty() {
                    tracing::warn!(
                        agent = name,
                        ?callers,
                        "these callers have lost their credential"
                    );
                    agent.remove_callers(index, &callers);
                }
            }
        }
    }
}

fn may_need_approval(service: &Service) -> bool {
    let state = service.state();
    let mut skills = state.agents().flat_map(|(_, agent)| agent.profile().skills);
    skills.any(|skill| skill.policy.may_need_approval())
}
