//! One pass over the agents of a configuration, at the start or in a reload.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use duta_openapi::DocumentWatch;
use duta_runtime::Server;
use duta_skills::LoadContext;
use parking_lot::Mutex;

use super::agent_config::AgentConfig;
use super::payments::PaymentWrappers;
use super::{ExtraSources, NextAgent, ServedAgent, check_sources, configure};
use crate::file::Config;
use crate::file::operators::build_operators;
use crate::last_good::LastGood;
use crate::{ConfigDigest, ConfigError};

/// How long one document may hold up the start of a server that could serve without it.
const START_WAIT: Duration = Duration::from_secs(10);

/// What all the agents of one version of the file are loaded with.
pub(crate) struct Loading<'a> {
    pub(super) config: &'a Config,
    pub(crate) context: LoadContext,
    pub(super) payments: PaymentWrappers,
    pub(super) last_good: LastGood,
    pub(super) is_start: bool,
    /// How long the server of a document may take to send it, if the source can be done without.
    pub(crate) document_wait: Duration,
    /// Whether the sources that have failed are tried again, although nothing of theirs has changed.
    pub(crate) retries_failed_sources: bool,
    last_served: OnceLock<ConfigDigest>,
    /// The watch of each document that has been read, or tried.
    watches: Mutex<Vec<Arc<DocumentWatch>>>,
}

impl<'a> Loading<'a> {
    pub(super) fn at_start(config: &'a Config) -> Result<Self, ConfigError> {
        let egress_allow = config.egress.allow.iter().map(|rule| rule.0.clone()).collect();
        let context = LoadContext::new(config.limits.on_sources(), egress_allow)
            .map_err(|error| error.to_string())?;
        Ok(Self {
            config,
            context: LoadContext { variables: Arc::new(config.variables.clone()), ..context },
            payments: PaymentWrappers::new(config)?,
            last_good: LastGood::of(config),
            is_start: true,
            document_wait: START_WAIT,
            retries_failed_sources: false,
            last_served: OnceLock::new(),
            watches: Mutex::default(),
        })
    }

    /// For a server that runs with this `last_good` folder, and whose sources were loaded with `before`.
    pub(crate) fn for_reload(
        config: &'a Config,
        before: &LoadContext,
        last_good: LastGood,
    ) -> Result<Self, ConfigError> {
        let mut loading = Self { is_start: false, last_good, ..Self::at_start(config)? };
        loading.context.command_slots = before.command_slots.clone();
        if loading.context.egress_allow == before.egress_allow {
            loading.context.connector = before.connector.clone();
        }
        Ok(loading)
    }

    /// The server that the file describes, and the next form of each of its agents. None of the
    /// `served` agents changes yet.
    pub(crate) async fn prepare(
        &self,
        served: &BTreeMap<String, ServedAgent>,
        extra_sources: &ExtraSources,
    ) -> Result<(Server, BTreeMap<String, NextAgent>), ConfigError> {
        let Config { auth, operators, text, .. } = self.config;
        let (auth, operators) = (auth.build(text)?, build_operators(operators, text)?);
        let has_client_ca =
            self.config.tls.as_ref().is_some_and(|tls| tls.get_ref().client_ca.is_some());
        if let Some(table) = self.config.auth.ans.as_ref().filter(|_| !has_client_ca) {
            return Err(text.at(
                table.span(),
                "`auth.ans` verifies client certificates, so it needs `tls.client_ca`",
            ));
        }
        check_sources(self.config, extra_sources, served)?;
        let (mut server, mut agents) = (None, BTreeMap::new());
        for (key, table) in &self.config.agents {
            let name = key.get_ref();
            let agent = AgentConfig { name: key.clone(), table: table.clone(), text: text.clone() };
            let extra_sources = extra_sources.get(name).map_or(&[][..], Vec::as_slice);
            let next = NextAgent::prepare(agent, served.get(name), extra_sources, self).await?;
            server = Some(next.agent.add_to(server, name));
            agents.insert(name.clone(), next);
        }
        let server = server.ok_or(
            "the configuration has no agent; add [[agents.NAME.sources]], as `duta init` shows",
        )?;
        let server = operators.iter().fold(server, |it, one| it.operator(&*one.name, one.sha256));
        Ok((configure(server.auth(auth), self.config), agents))
    }

    pub(crate) fn take_watches(&self) -> Vec<Arc<DocumentWatch>> {
        std::mem::take(&mut self.watches.lock())
    }

    pub(super) fn new_watch(&self) -> Arc<DocumentWatch> {
        Arc::clone(self.watches.lock().push_mut(Arc::default()))
    }

    pub(super) fn has_several_sources(&self) -> bool {
        self.config.agents.values().flat_map(|agent| &agent.sources).nth(1).is_some()
    }

    /// Whether an agent of this name has been served from the data directory, now or when it was last used.
    pub(super) fn has_served(&self, agent: &str) -> bool {
        self.last_served
            .get_or_init(|| self.last_good.digest().unwrap_or_default())
            .agents
            .contains_key(agent)
    }
}
