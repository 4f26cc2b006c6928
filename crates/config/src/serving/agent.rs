//! One agent of the file: loading its sources, and changing its settings while it is served.

use duta_engine::ext::PolicyExt;
use duta_engine::{Agent, ReplaceableAgent, StartContext};
use duta_runtime::Server;
use duta_skills::publish::{
    LoadedSources, Publication, PublishError, PublishHooks, PublishReport, Selection,
};
use duta_skills::{LoadContext, Skills, Source};
use duta_sources::upstream::{ConnectedUpstream, UpstreamAgent};
use toml::Spanned;

use super::payments::PaymentWrappers;
use super::settings::{agent_settings, card_settings, upstream_access};
use super::source;
use crate::ConfigError;
use crate::file::agent::ListingForm;
use crate::file::{AgentTable, ConfigText, SourceTable};

/// How an operator publishes the skills that have effects.
pub const HOW_TO_ALLOW_WRITES: &str = "give each a table, [agents.NAME.skills.ID], say `publish = true` in the table of a selector, or publish all with --allow-writes (`allow_writes = true`)";

/// What one version of the file says of one agent.
#[derive(Clone)]
pub(crate) struct AgentConfig {
    pub(crate) name: Spanned<String>,
    pub(crate) table: AgentTable,
    pub(crate) text: ConfigText,
}

/// An agent that is being served.
pub(crate) enum ServedAgent {
    Skills { publication: Publication, payments: Box<PaymentWrappers> },
    Upstream { connection: ConnectedUpstream, served: ReplaceableAgent },
}

/// A change that has been checked, so that making it cannot fail.
pub(crate) type PreparedChange = Box<dyn FnOnce(&mut ServedAgent) + Send>;

/// How a new version of the file differs from the one in force, for one agent.
pub(crate) struct AgentChanges {
    /// Whether any key beside `sources` differs.
    pub(crate) has_new_settings: bool,
    /// The position of each source that differs, and whether it does so only in its credentials.
    pub(crate) sources: Vec<(usize, bool)>,
}

/// What the file adds each time that an agent's skills are published.
struct FileHooks {
    config: AgentConfig,
    payments: PaymentWrappers,
}

impl ServedAgent {
    /// Loads the agent's sources in the file, and then its `extra_sources`.
    pub(super) async fn load(
        config: AgentConfig,
        extra_sources: Vec<Box<dyn Source>>,
        payments: &PaymentWrappers,
        context: &LoadContext,
    ) -> Result<(Self, PublishReport), ConfigError> {
        let AgentConfig { name, table, text } = &config;
        if let Some((address, source)) = config.upstream(extra_sources.len())? {
            let (connection, agent) = config.connect(address, source, context).await?;
            let report = connection.report(&agent);
            let served = ReplaceableAgent::new(agent);
            return Ok((Self::Upstream { connection, served }, report));
        }
        let sources = table.sources.iter().map(|table| source::source(table, text));
        let sources =
            sources.chain(extra_sources.into_iter().map(Ok)).collect::<Result<Vec<_>, _>>()?;
        let sources =
            LoadedSources::load(&sources, context).await.map_err(|it| config.locate(it))?;
        let selection = sources.select(agent_settings(name.get_ref(), table));
        let (selection, hooks) = config.check(selection, payments)?;
        let (publication, report) = sources.publish(selection, hooks);
        Ok((Self::Skills { publication, payments: Box::new(payments.clone()) }, report))
    }

    /// Checks what a new version of the file says of the agent, and loads the sources that need it.
    pub(crate) async fn prepare_change(
        &self,
        config: AgentConfig,
        changes: AgentChanges,
        context: &LoadContext,
        server: &StartContext,
    ) -> Result<PreparedChange, ConfigError> {
        let (upstream, AgentConfig { name, table, text }) = (config.upstream(0)?, &config);
        let (publication, payments) = match (self, upstream) {
            (Self::Skills { publication, payments }, _) => (publication.clone(), payments),
            (Self::Upstream { served, .. }, Some((address, source)))
                if !changes.sources.is_empty() =>
            {
                let ((connection, agent), served) =
                    (config.connect(address, source, context).await?, served.clone());
                connection.report(&agent).log();
                return Ok(Box::new(move |old| {
                    served.replace(agent);
                    *old = Self::Upstream { connection, served };
                }));
            }
            (Self::Upstream { connection, served }, _) => {
                let agent = connection.agent(&upstream_access(table), card_settings(table));
                let (agent, served) =
                    (agent.map_err(|why| text.at(name.span(), why))?, served.clone());
                return Ok(Box::new(move |_| served.replace(agent)));
            }
        };
        let mut sources = Vec::new();
        for (index, only_in_credentials) in changes.sources {
            let source = source::source(&table.sources[index], text)?;
            let change = publication.prepare_source(index, &*source, only_in_credentials, context);
            sources.push(change.await.map_err(|error| config.locate(error))?);
        }
        if !changes.has_new_settings && sources.iter().all(|change| change.catalog().is_none()) {
            return Ok(Box::new(move |_| publication.change_sources(sources)));
        }
        let selection = publication.select(agent_settings(name.get_ref(), table), &sources);
        let (selection, hooks) = config.check(selection, payments)?;
        let loaded = sources.iter().filter_map(|change| Some(change.catalog()?.profile.clone()));
        for profile in Vec::from_iter(loaded) {
            server.run_hooks(&profile).await?;
        }
        Ok(Box::new(move |_| publication.replace(selection, sources, hooks)))
    }

    /// Takes away the credentials that these callers have at the source at `index`.
    pub(crate) fn remove_callers(&self, index: usize, names: &[String]) {
        match self {
            Self::Skills { publication, .. } => publication.remove_callers(index, names),
            Self::Upstream { connection, .. } => connection.remove_callers(names),
        }
    }

    /// Adds the agent to `server`, or makes a server of it if there is none yet.
    pub(super) fn add_to(&self, server: Option<Server>, name: &str) -> Server {
        fn add(server: Option<Server>, name: &str, agent: impl Agent) -> Server {
            match server {
                Some(server) => server.agent(name, agent),
                None => Server::named(name, agent),
            }
        }
        match self {
            Self::Skills { publication, .. } => add(server, name, publication.agent()),
            Self::Upstream { served, .. } => add(server, name, served.clone()),
        }
    }

    /// What is published at present, unless the agent is an upstream.
    pub(super) fn report(&self) -> Option<PublishReport> {
        match self {
            Self::Skills { publication, .. } => Some(publication.report()),
            Self::Upstream { .. } => None,
        }
    }

    pub(crate) fn may_need_approval(&self) -> bool {
        let profile = match self {
            Self::Skills { publication, .. } => publication.agent().profile(),
            Self::Upstream { served, .. } => served.profile(),
        };
        profile.skills.iter().any(|skill| skill.policy.may_need_approval())
    }
}

impl AgentConfig {
    /// Connects to the upstream at `address`, which is the agent's one `source`.
    async fn connect(
        &self,
        address: &str,
        source: &Spanned<SourceTable>,
        context: &LoadContext,
    ) -> Result<(ConnectedUpstream, UpstreamAgent), ConfigError> {
        let Self { name, table, text } = self;
        let (access, locate) =
            (upstream_access(table), |error| source::locate(&error, source, text));
        let upstream = source::upstream(address, source, text)?.access(access.clone());
        let connection =
            ConnectedUpstream::connect(&upstream, name.get_ref(), context).await.map_err(locate)?;
        let agent = connection.agent(&access, card_settings(table)).map_err(locate)?;
        Ok((connection, agent))
    }

    /// The address and table of the agent's upstream, if it has one. This refuses the keys that do
    /// not suit the agent's kind.
    fn upstream(
        &self,
        extra_sources: usize,
    ) -> Result<Option<(&str, &Spanned<SourceTable>)>, ConfigError> {
        let Self { name, table: agent, text } = self;
        let found =
            agent.sources.iter().find_map(|it| Some((&*it.get_ref().upstream.as_ref()?.0.0, it)));
        let (span, why) = match (found, agent.skills.keys().next()) {
            (Some((_, source)), _) if agent.sources.len() + extra_sources > 1 => (
                source.span(),
                "an `upstream` must be its agent's only source; give it an agent of its own",
            ),
            (Some(_), Some(id)) => (
                id.span(),
                "an upstream picks its own skill, so no rule can be kept for one; put it on the agent",
            ),
            (Some(_), _) if let Some(checkout) = &agent.checkout => {
                (checkout.span(), "an upstream picks its own skill, so it cannot have a `checkout`")
            }
            (Some(_), _)
                if let Some(listing) = &agent.listing
                    && *listing.get_ref() == ListingForm::Compact =>
            {
                (
                    listing.span(),
                    "Duta cannot search an upstream's skills, so its `listing` cannot be compact",
                )
            }
            (Some(_), _) if agent.public == Some(true) && !agent.scopes.is_empty() => (
                name.span(),
                "an agent cannot be `public` and need `scopes`; remove one of the two",
            ),
            _ => return Ok(found),
        };
        Err(text.at(span, why))
    }

    /// Checks the agent's prices and checkout against the skills that were selected.
    fn check(
        self,
        selection: Result<Selection, PublishError>,
        payments: &PaymentWrappers,
    ) -> Result<(Selection, FileHooks), ConfigError> {
        let selection = selection.map_err(|error| self.locate(error))?;
        let payments = payments.for_agent(&self.table, &selection.report, &self.text)?;
        Ok((selection, FileHooks { config: self, payments }))
    }

    /// Points `error` at the line that caused it, or else at the agent's name.
    fn locate(&self, error: PublishError) -> ConfigError {
        let Self { name, table: agent, text } = self;
        let span = match &error {
            PublishError::Source { index, error, .. }
                if let Some(table) = agent.sources.get(*index) =>
            {
                return source::locate(error, table, text);
            }
            PublishError::AllWithheld { first, .. } => {
                let why = format!(
                    "nothing is published, since every operation has effects, as `{first}` does: {HOW_TO_ALLOW_WRITES}"
                );
                return text.at(name.span(), why);
            }
            PublishError::Filter { index, key, entry, .. } => {
                agent.sources.get(*index).map(Spanned::get_ref).and_then(|source| {
                    let list =
                        if *key == "include" { source.include.as_ref()? } else { &source.exclude };
                    list.iter().find(|it| it.get_ref() == entry).map(Spanned::span)
                })
            }
            PublishError::DuplicateSkill { index, .. } => {
                agent.sources.get(*index).map(Spanned::span)
            }
            PublishError::Skill { id, setting, .. } => {
                agent.skills.get_key_value(id.as_str()).and_then(|(id, table)| match setting {
                    Some("example") => table.example.as_ref().map(Spanned::span),
                    Some("continue_url") => table.continue_url.as_ref().map(Spanned::span),
                    Some("id") => table.id.as_ref().map(Spanned::span),
                    Some("set") => table.set.as_ref().map(Spanned::span),
                    Some("hide") => table.hide.as_ref().map(Spanned::span),
                    Some("fields") => table.fields.as_ref().map(Spanned::span),
                    Some("timeout") => table.timeout.as_ref().map(Spanned::span),
                    Some("job") => table.job.as_ref().map(Spanned::span),
                    _ => Some(id.span()),
                })
            }
            _ => None,
        };
        text.at(span.unwrap_or(name.span()), error)
    }
}

impl PublishHooks for FileHooks {
    fn serve(&self, skills: Skills, report: &PublishReport, served: &ReplaceableAgent) {
        self.payments.serve(skills, &self.config.table, report, served);
    }

    fn describe(&self, error: PublishError) -> String {
        self.config.locate(error).to_string()
    }
}
