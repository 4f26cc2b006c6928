//! One agent of the file as it is served, and making its next form from a new version of the file.

use std::collections::HashMap;
use std::sync::Arc;

use duta_engine::{Agent, AnyAgent, Profile, ReplaceableAgent};
use duta_runtime::Server;
use duta_server::SourceStatus;
use duta_skills::publish::{Publication, PublishReport, SourceSummary, Verdict};
use duta_skills::{Source, redaction};
use duta_sources::upstream::ConnectedUpstream;
use toml::Spanned;

use super::Loading;
use super::agent_config::AgentConfig;
use super::served_source::ServedSource;
use super::settings::agent_settings;
use super::sources::{NextSources, SourcePlan};
use super::version::SettingsVersion;
use crate::ConfigError;
use crate::digest::{AgentDigest, SETTINGS, SkillDigest, SourceDigest};
use crate::file::SourceTable;

/// An agent that is being served.
#[derive(Clone)]
pub(crate) struct ServedAgent {
    form: AgentForm,
    settings: SettingsVersion,
    /// Its sources in the file. Those that a Rust program has added come after them.
    pub(crate) sources: Vec<ServedSource>,
}

#[derive(Clone)]
enum AgentForm {
    Skills(Publication),
    Upstream { connection: Arc<ConnectedUpstream>, served: ReplaceableAgent },
}

/// The next form of an agent. It has been checked, so putting it in force cannot fail.
pub(crate) struct NextAgent {
    pub(crate) agent: ServedAgent,
    /// The profiles whose hooks must run before it is served.
    pub(crate) unstarted: Vec<Profile>,
    /// What changes an agent that is being served. A new one needs only to be added to the server.
    pub(crate) change: Option<Box<dyn FnOnce() + Send>>,
}

impl NextAgent {
    /// Loads what `config` says that the `served` agent, if there is one, does not have already.
    /// Only an agent that is new can be given `extra_sources`.
    pub(super) async fn prepare(
        config: AgentConfig,
        served: Option<&ServedAgent>,
        extra_sources: &[Box<dyn Source>],
        loading: &Loading<'_>,
    ) -> Result<Self, ConfigError> {
        let settings = SettingsVersion::of(loading.config, config.name.get_ref(), &config.table);
        let has_new_settings = served.is_none_or(|served| served.settings != settings);
        let earlier = served.map_or(&[][..], |served| &served.sources);
        let plan = SourcePlan::new(&config, earlier, has_new_settings, loading)?;
        if let Some(served) = served.filter(|_| !has_new_settings && plan.changes_nothing()) {
            return Ok(Self { agent: served.clone(), unstarted: Vec::new(), change: None });
        }
        let kept_extras = served.map_or(0, ServedAgent::extra_sources);
        if let Some(upstream) = config.upstream(extra_sources.len() + kept_extras)? {
            return Self::of_upstream(&config, upstream, served, settings, &plan, loading).await;
        }
        let publication = served.and_then(|served| match &served.form {
            AgentForm::Skills(publication) => Some(publication),
            AgentForm::Upstream { .. } => None,
        });
        let select = |next: &NextSources| {
            let selection =
                next.loaded.select(agent_settings(config.name.get_ref(), &config.table));
            config.check(selection, &loading.payments)
        };
        let mut next = plan.load(publication, extra_sources, None).await?;
        if let Some(served) = served.filter(|_| !has_new_settings && next.keeps_all) {
            let agent = ServedAgent { sources: next.served, ..served.clone() };
            let change = Box::new(|| next.loaded.renew_only());
            return Ok(Self { agent, unstarted: Vec::new(), change: Some(change) });
        }
        let (selection, hooks) = match select(&next) {
            Ok(selected) => selected,
            // A document may have lost an operation that the settings name.
            Err(error) if next.has_new_document && !loading.context.is_dry_run => {
                let refused = Some((&error, &next.served[..]));
                let Ok(earlier) = plan.load(publication, extra_sources, refused).await else {
                    return Err(error);
                };
                next = earlier;
                select(&next).map_err(|_| error)?
            }
            Err(error) => return Err(error),
        };
        let NextSources { loaded, served: sources, .. } = next;
        let agent =
            |publication| ServedAgent { form: AgentForm::Skills(publication), settings, sources };
        Ok(match publication {
            Some(publication) => Self {
                agent: agent(publication.clone()),
                unstarted: loaded.new_profiles(),
                change: Some(Box::new(|| drop(loaded.publish(selection, hooks)))),
            },
            None => Self::new(agent(loaded.publish(selection, hooks))),
        })
    }

    async fn of_upstream(
        config: &AgentConfig,
        (address, table): (&str, &Spanned<SourceTable>),
        before: Option<&ServedAgent>,
        settings: SettingsVersion,
        plan: &SourcePlan<'_>,
        loading: &Loading<'_>,
    ) -> Result<Self, ConfigError> {
        let in_force = before.and_then(|before| match &before.form {
            AgentForm::Upstream { connection, served } => {
                Some((connection, served, &before.sources[0]))
            }
            AgentForm::Skills(_) => None,
        });
        let new = ServedSource::new(plan.version(0).clone());
        let (connection, source) = match in_force {
            Some((connection, _, old)) if plan.changes_nothing() => {
                (Arc::clone(connection), old.clone())
            }
            _ => {
                let connected = config.connect(address, table, &loading.context).await?;
                match in_force.zip(connected.warning()) {
                    Some(((connection, _, old), why))
                        if !connection.summary().is_pending && old.may_stand_in_for(&new) =>
                    {
                        (Arc::clone(connection), old.standing_in_for(&new, why))
                    }
                    _ => {
                        let unanswered = connected.warning().map(str::to_owned);
                        (Arc::new(connected), ServedSource { unanswered, ..new })
                    }
                }
            }
        };
        let upstream = config.upstream_agent(&connection)?;
        let agent = |served| ServedAgent {
            form: AgentForm::Upstream { connection, served },
            settings,
            sources: vec![source],
        };
        Ok(match in_force.map(|(_, served, _)| served.clone()) {
            Some(served) => Self {
                agent: agent(served.clone()),
                unstarted: Vec::new(),
                change: Some(Box::new(move || served.replace(upstream))),
            },
            None => Self::new(agent(ReplaceableAgent::new(upstream))),
        })
    }

    fn new(agent: ServedAgent) -> Self {
        Self { unstarted: vec![agent.agent().profile()], agent, change: None }
    }
}

impl ServedAgent {
    pub(crate) fn agent(&self) -> AnyAgent {
        match &self.form {
            AgentForm::Skills(publication) => AnyAgent::new(publication.agent()),
            AgentForm::Upstream { served, .. } => AnyAgent::new(served.clone()),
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
        match &self.form {
            AgentForm::Skills(publication) => add(server, name, publication.agent()),
            AgentForm::Upstream { served, .. } => add(server, name, served.clone()),
        }
    }

    /// Takes away the credentials that these callers have at the source at `index`.
    pub(crate) fn remove_callers(&self, index: usize, names: &[String]) {
        match &self.form {
            AgentForm::Skills(publication) => publication.remove_callers(index, names),
            AgentForm::Upstream { connection, .. } => connection.remove_callers(names),
        }
    }

    /// What is published at present.
    pub(crate) fn report(&self) -> PublishReport {
        match &self.form {
            AgentForm::Skills(publication) => publication.report(),
            AgentForm::Upstream { connection, served } => connection.report(served.profile()),
        }
    }

    /// How each of its sources has loaded.
    pub(crate) fn source_statuses(&self, agent: &str) -> Vec<SourceStatus> {
        let status = |(index, SourceSummary { name, address, is_pending })| {
            let problem = self.sources.get::<usize>(index).and_then(|it| it.problem(is_pending));
            SourceStatus { agent: agent.into(), name, address, is_loaded: !is_pending, problem }
        };
        self.summaries().into_iter().enumerate().map(status).collect()
    }

    /// What the operator is told of each source that is not served as the file says.
    pub(super) fn failures(&self) -> impl Iterator<Item = String> {
        let sources = self.sources.iter().zip(self.summaries());
        sources.filter_map(|(source, summary)| source.failure_text(summary.is_pending))
    }

    pub(super) fn digest(&self) -> AgentDigest {
        let sources = self.sources.iter().zip(self.summaries()).map(|(source, summary)| {
            let (address, keys) =
                (redaction::redact(summary.address), source.version.key_digests());
            (summary.name.to_string(), SourceDigest { address, keys })
        });
        let report = self.report();
        let origins = report.skills.iter().filter_map(|skill| match &skill.verdict {
            Verdict::Published { id, tables, .. } => {
                Some((id.as_str(), (&skill.route, &tables[..])))
            }
            _ => None,
        });
        let origins = HashMap::<_, _>::from_iter(origins);
        let skills = self.agent().profile().skills.into_iter().map(|skill| {
            let (route, tables) =
                origins.get(skill.card.id.as_str()).copied().unwrap_or((&None, &[]));
            let settings = SETTINGS.map(|key| {
                let values =
                    tables.iter().filter_map(|table| self.settings.skill_setting(table, key));
                format!("{:?}", Vec::from_iter(values))
            });
            let digest =
                SkillDigest::new(&skill, route.as_ref().map(ToString::to_string), settings);
            (skill.card.id, digest)
        });
        AgentDigest { sources: sources.collect(), skills: skills.collect() }
    }

    /// How many sources a Rust program has added to it.
    pub(super) fn extra_sources(&self) -> usize {
        self.summaries().len() - self.sources.len()
    }

    fn summaries(&self) -> Vec<SourceSummary> {
        match &self.form {
            AgentForm::Skills(publication) => publication.sources(),
            AgentForm::Upstream { connection, .. } => vec![connection.summary()],
        }
    }
}
