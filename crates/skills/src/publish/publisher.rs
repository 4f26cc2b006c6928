//! The builder by which a Rust program publishes sources.

use std::fmt;

use duta_engine::Listing;
use duta_net::EgressRule;

use super::{
    Access, AgentSettings, LoadedSources, PublishError, PublishHooks, SkillSettings, SourceAgent,
};
use crate::{LoadContext, Source, SourceLimits};

/// Builds one agent from the skills of APIs, MCP servers, commands, Rust functions and an
/// upstream.
///
/// It has the same defaults as `duta serve`:
///
/// - An operation or tool with effects is withheld, unless its source allows writes or
///   [`configure`](Self::configure) names it.
/// - Where single skills of a source are withheld or restricted, its new ones are withheld too.
/// - The skills of a source that has a credential need a signed-in caller.
/// - A source's secrets are redacted from the card and from tasks.
/// - A URL that a caller or a remote document supplies must be a public address.
#[derive(Default)]
#[must_use]
pub struct Publisher {
    settings: AgentSettings,
    sources: Vec<Box<dyn Source>>,
    limits: SourceLimits,
    egress_allow: Vec<EgressRule>,
}

struct NoHooks;

impl PublishHooks for NoHooks {}

impl Publisher {
    /// An agent with no sources yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the name on the card. By default an agent with one source takes that source's name.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.settings.card.name = Some(name.into());
        self
    }

    /// Sets the description on the card, which has the same default as the name.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.settings.card.description = Some(description.into());
        self
    }

    /// Sets the version on the card, which has the same default as the name.
    pub fn version(mut self, version: impl Into<String>) -> Self {
        self.settings.card.version = Some(version.into());
        self
    }

    /// Sets whether the card and the list of tools name every skill, or lead to a search for them.
    pub fn listing(mut self, listing: Listing) -> Self {
        self.settings.card.listing = Some(listing);
        self
    }

    /// Adds the skills of a source: an `OpenApi`, an `Mcp`, an `Exec`, an `Upstream`, or the
    /// functions of a [`Skills`](crate::Skills).
    pub fn source(mut self, source: impl Source) -> Self {
        self.sources.push(Box::new(source));
        self
    }

    /// Says who may call any skill of the agent. Its scopes and rules hold beside each skill's own, and
    /// `public(true)` opens only the read-only skills.
    pub fn access(mut self, access: Access) -> Self {
        self.settings.access = access;
        self
    }

    /// Sets the settings for an id, or for a selector such as `tag:issue method:POST`. `settings` may be
    /// just an [`Access`].
    ///
    /// An exact id publishes its skill even if that has effects. The restrictions of all settings that
    /// match a skill add up. Otherwise the exact id wins, and then the later selector.
    pub fn configure(mut self, id: impl Into<String>, settings: impl Into<SkillSettings>) -> Self {
        let id = id.into();
        self.settings.skills.retain(|(earlier, _)| *earlier != id);
        self.settings.skills.push((id, settings.into()));
        self
    }

    /// Replaces the limits on the sources.
    pub fn limits(self, limits: SourceLimits) -> Self {
        Self { limits, ..self }
    }

    /// Lets callers and remote documents name these private addresses.
    pub fn egress_allow(self, rules: impl IntoIterator<Item = EgressRule>) -> Self {
        Self { egress_allow: rules.into_iter().collect(), ..self }
    }

    /// Loads the sources, and returns the agent. Warnings, and what was left out, go to `tracing`.
    pub async fn publish(self) -> Result<SourceAgent, PublishError> {
        if self.settings.access.read_only.is_some() {
            let why = "`read_only` cannot be said of a whole agent; say it with `configure`";
            return Err(PublishError::Access(why.to_owned()));
        }
        let context = LoadContext::new(self.limits, self.egress_allow)
            .map_err(|error| PublishError::Outbound(error.to_string()))?;
        let sources = LoadedSources::load(&self.sources, &context).await?;
        let selection =
            sources.select(AgentSettings { name: "agent".to_owned(), ..self.settings })?;
        let publication = sources.publish(selection, NoHooks);
        publication.report().log();
        Ok(publication.agent())
    }
}

impl fmt::Debug for Publisher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sources = Vec::from_iter(self.sources.iter().map(|source| source.kind()));
        f.debug_struct("Publisher").field("sources", &sources).finish_non_exhaustive()
    }
}
