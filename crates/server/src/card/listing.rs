//! An agent's cards, made again whenever its profile, or who may sign in, has changed.

use std::collections::HashSet;
use std::sync::Arc;

use duta_engine::{AnyAgent, Profile, SkillProfile};
use duta_types::{AgentExtension, Budget};
use parking_lot::RwLock;
use serde_json::json;

use super::Cards;
use crate::admission::Gate;
#[cfg(feature = "mcp")]
use crate::binding::Catalog;
use crate::{Extension, Settings, SettingsError};

pub(crate) struct Listing {
    name: Arc<str>,
    agent: AnyAgent,
    settings: Arc<Settings>,
    gate: Arc<Gate>,
    hooks: Vec<Arc<dyn Extension>>,
    /// With the revisions, of the agent and of the gate, that they were made from.
    current: RwLock<([u64; 2], Arc<Cards>)>,
    /// Likewise, once they have been asked for.
    #[cfg(feature = "mcp")]
    tools: RwLock<Option<(u64, Arc<Catalog>)>>,
}

impl Listing {
    pub(crate) fn new(
        name: Arc<str>,
        agent: AnyAgent,
        settings: Arc<Settings>,
        gate: Arc<Gate>,
        hooks: &[Arc<dyn Extension>],
    ) -> Result<Self, SettingsError> {
        let current = RwLock::new((
            [agent.revision(), gate.revision()],
            make(&name, &agent, &settings, &gate, hooks)?,
        ));
        Ok(Self {
            name,
            agent,
            settings,
            gate,
            hooks: hooks.to_vec(),
            current,
            #[cfg(feature = "mcp")]
            tools: RwLock::default(),
        })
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

    pub(crate) fn cards(&self) -> Arc<Cards> {
        let revision = [self.agent.revision(), self.gate.revision()];
        if let (made_from, cards) = &*self.current.read()
            && *made_from == revision
        {
            return Arc::clone(cards);
        }
        let (made_from, cards) = &mut *self.current.write();
        if std::mem::replace(made_from, revision) != revision {
            match make(&self.name, &self.agent, &self.settings, &self.gate, &self.hooks) {
                Ok(changed) => *cards = changed,
                Err(error) => tracing::error!("the last good card stays in use: {error}"),
            }
        }
        Arc::clone(cards)
    }
}

fn make(
    name: &str,
    agent: &AnyAgent,
    settings: &Settings,
    gate: &Gate,
    hooks: &[Arc<dyn Extension>],
) -> Result<Arc<Cards>, SettingsError> {
    let mut profile = agent.profile();
    profile.extensions.extend(hooks.iter().map(|hook| hook.declare()));
    declare_costs(&mut profile);
    check(name, &profile)?;
    Ok(Arc::new(Cards::new(profile, settings, &gate.roster(), hooks)))
}

/// A budget is kept whether or not this is on the card, which has little room to spare.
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
    if let Some(bad) = extensions.find(|one| !one.fits_header() || !uris.insert(&one.uri)) {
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
