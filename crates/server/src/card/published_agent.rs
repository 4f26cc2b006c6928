//! An agent's cards and MCP tools, which are rebuilt when its profile or the ways to sign in
//! change.

use std::collections::HashSet;
use std::sync::Arc;

use duta_engine::ext::*;
use duta_engine::{AnyAgent, Profile, SkillProfile};
use duta_types::{AgentExtension, Budget, is_extension_uri};
use parking_lot::RwLock;
use serde_json::json;

use super::AgentCards;
use crate::admission::Authenticator;
#[cfg(feature = "mcp")]
use crate::binding::Catalog;
use crate::{Extension, Settings, SettingsError};

/// What the server adds to the card of each of its agents.
pub(crate) struct CardContext {
    pub(crate) settings: Settings,
    pub(crate) authenticator: Arc<Authenticator>,
    pub(crate) hooks: Vec<Arc<dyn Extension>>,
}

pub(crate) struct PublishedAgent {
    name: Arc<str>,
    agent: AnyAgent,
    server: Arc<CardContext>,
    /// The cards, with the revisions of the agent and of the authentication settings that they were
    /// built from.
    current: RwLock<([u64; 2], Arc<AgentCards>)>,
    /// The tools, with the agent's revision that they were built from. They are built on first use.
    #[cfg(feature = "mcp")]
    tools: RwLock<Option<(u64, Arc<Catalog>)>>,
}

impl PublishedAgent {
    pub(crate) fn new(
        name: Arc<str>,
        agent: AnyAgent,
        server: Arc<CardContext>,
    ) -> Result<Self, SettingsError> {
        let revision = [agent.revision(), server.authenticator.revision()];
        let current = RwLock::new((revision, server.cards(&name, &agent)?));
        Ok(Self {
            name,
            agent,
            server,
            current,
            #[cfg(feature = "mcp")]
            tools: RwLock::default(),
        })
    }

    pub(crate) fn agent(&self) -> &AnyAgent {
        &self.agent
    }

    pub(crate) fn profile(&self) -> Profile {
        self.agent.profile()
    }

    #[cfg(feature = "mcp")]
    pub(crate) fn tools(&self) -> Arc<Catalog> {
        let revision = self.agent.revision();
        if let Some((made_from, tools)) = &*self.tools.read()
            && *made_from == revision
        {
            return Arc::clone(tools);
        }
        let mut kept = self.tools.write();
        kept.take_if(|(made_from, _)| *made_from != revision);
        let make = || (revision, Arc::new(Catalog::new(self.agent.profile())));
        Arc::clone(&kept.get_or_insert_with(make).1)
    }

    pub(crate) fn cards(&self) -> Arc<AgentCards> {
        let revision = [self.agent.revision(), self.server.authenticator.revision()];
        if let (made_from, cards) = &*self.current.read()
            && *made_from == revision
        {
            return Arc::clone(cards);
        }
        let (made_from, cards) = &mut *self.current.write();
        if std::mem::replace(made_from, revision) != revision {
            match self.server.cards(&self.name, &self.agent) {
                Ok(changed) => *cards = changed,
                Err(error) => tracing::error!("the last good card stays in use: {error}"),
            }
        }
        Arc::clone(cards)
    }
}

impl CardContext {
    fn cards(&self, name: &str, agent: &AnyAgent) -> Result<Arc<AgentCards>, SettingsError> {
        let Self { settings, authenticator, hooks } = self;
        let mut profile = agent.profile();
        profile.extensions.extend(hooks.iter().map(|hook| hook.declare()));
        declare_costs(&mut profile);
        check(name, &profile)?;
        Ok(Arc::new(AgentCards::new(profile, settings, &authenticator.config(), hooks)))
    }
}

/// Declares the budget extension only if some skill has a cost, since a card has little room to
/// spare. A caller's budget is enforced either way.
fn declare_costs(profile: &mut Profile) {
    let cost =
        |skill: &SkillProfile| Some((skill.card.id.clone(), json!(skill.policy.stated_cost()?)));
    let costs: serde_json::Map<_, _> = profile.skills.iter().filter_map(cost).collect();
    if !costs.is_empty() {
        let mut extension = AgentExtension::new(Budget::EXTENSION);
        extension.params.insert("costs".to_owned(), serde_json::Value::from(costs).into());
        profile.extensions.retain(|other| other.uri != extension.uri);
        profile.extensions.push(extension);
    }
}

fn check(name: &str, profile: &Profile) -> Result<(), SettingsError> {
    let (mut uris, mut ids) = (HashSet::new(), HashSet::new());
    let mut extensions = profile.extensions.iter();
    if let Some(bad) = extensions.find(|one| !is_extension_uri(&one.uri) || !uris.insert(&one.uri))
    {
        return Err(SettingsError::Extension(bad.uri.clone()));
    }
    match profile.skills.iter().find(|skill| !ids.insert(&skill.card.id)) {
        Some(skill) => Err(SettingsError::DuplicateSkill {
            agent: name.to_owned(),
            skill: skill.card.id.clone(),
        }),
        None => Ok(()),
    }
}
