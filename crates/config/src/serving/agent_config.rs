//! What one version of the file says of one agent, and where in the file an error of that agent is.

use duta_engine::ReplaceableAgent;
use duta_skills::publish::{PublishError, PublishHooks, PublishReport, Selection};
use duta_skills::{LoadContext, Skills};
use duta_sources::upstream::{ConnectedUpstream, UpstreamAgent};
use toml::Spanned;

use super::payments::PaymentWrappers;
use super::settings::{card_settings, upstream_access};
use super::source;
use crate::ConfigError;
use crate::file::agent::ListingForm;
use crate::file::{AgentTable, ConfigText, SourceTable};

/// How an operator publishes the skills that have effects.
pub const HOW_TO_ALLOW_WRITES: &str = "give each a table, [agents.NAME.skills.ID], say `publish = true` in the table of a selector, or publish all with --allow-writes (`allow_writes = true`)";

/// What one version of the file says of one agent.
#[derive(Clone)]
pub(super) struct AgentConfig {
    pub(super) name: Spanned<String>,
    pub(super) table: AgentTable,
    pub(super) text: ConfigText,
}

/// What the file adds each time that an agent's skills are published.
pub(super) struct FileHooks {
    config: AgentConfig,
    payments: PaymentWrappers,
}

impl AgentConfig {
    /// Connects to the upstream at `address`, which is the agent's one `source`.
    pub(super) async fn connect(
        &self,
        address: &str,
        source: &Spanned<SourceTable>,
        context: &LoadContext,
    ) -> Result<ConnectedUpstream, ConfigError> {
        let Self { name, table, text } = self;
        let access = upstream_access(name.get_ref(), table);
        let mut upstream = source::upstream(address, source, text)?.access(access);
        if source.get_ref().aip {
            upstream = upstream.aip(table.aip_id.as_ref().unwrap_or(name.get_ref()));
        }
        let connected = ConnectedUpstream::connect(&upstream, name.get_ref(), context).await;
        connected.map_err(|error| source::locate(&error, source, text))
    }

    /// The agent that stands in front of the upstream of `connection`.
    pub(super) fn upstream_agent(
        &self,
        connection: &ConnectedUpstream,
    ) -> Result<UpstreamAgent, ConfigError> {
        let Self { name, table, text } = self;
        let agent = connection.agent(&upstream_access(name.get_ref(), table), card_settings(table));
        agent.map_err(|why| text.at(name.span(), why))
    }

    /// The address and table of the agent's upstream, if it has one. This refuses the keys that do
    /// not suit the agent's kind.
    pub(super) fn upstream(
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
    pub(super) fn check(
        &self,
        selection: Result<Selection, PublishError>,
        payments: &PaymentWrappers,
    ) -> Result<(Selection, FileHooks), ConfigError> {
        let selection = selection.map_err(|error| self.locate(error))?;
        let payments = payments.for_agent(&self.table, &selection.report, &self.text)?;
        Ok((selection, FileHooks { config: self.clone(), payments }))
    }

    /// Points `error` at the line that caused it, or else at the agent's name.
    pub(super) fn locate(&self, error: PublishError) -> ConfigError {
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
