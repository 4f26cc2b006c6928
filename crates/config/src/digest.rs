//! Digests of what a configuration publishes and of its keys, by which two versions are compared.

use std::collections::{BTreeMap, BTreeSet};

use duta_engine::SkillProfile;
use duta_engine::ext::*;
use duta_types::Json;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use toml::Table;

use crate::file::{Config, FIXED_KEYS};
use crate::last_good::LastGood;

/// What a skill's profile says, in the order of its digests.
const ASPECTS: [&str; 7] = ["description", "input", "result", "effects", "access", "rules", "cost"];
/// The keys of a skill's tables that its profile need not show. Their digests come next.
pub(crate) const SETTINGS: [&str; 7] =
    ["price", "set", "hide", "fields", "timeout", "job", "continue_url"];
/// How many of one agent's skills are named.
const MAX_NAMED: usize = 500;

/// What one version of a configuration serves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ConfigDigest {
    /// The keys at the top of the file, other than `agents`.
    pub(crate) keys: KeyDigests,
    pub(crate) agents: BTreeMap<String, AgentDigest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct AgentDigest {
    pub(crate) sources: BTreeMap<String, SourceDigest>,
    pub(crate) skills: BTreeMap<String, SkillDigest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SourceDigest {
    /// Where its calls go. This is empty if it calls nothing, or has not loaded.
    pub(crate) address: String,
    pub(crate) keys: KeyDigests,
}

/// A digest of the value of each key of a table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct KeyDigests(BTreeMap<String, u32>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SkillDigest {
    /// The method and path of an API's operation.
    route: Option<String>,
    aspects: Vec<u32>,
}

impl SkillDigest {
    /// `settings` has the text of each of the [`SETTINGS`].
    pub(crate) fn new(skill: &SkillProfile, route: Option<String>, settings: [String; 7]) -> Self {
        let SkillProfile { card, policy, input_schema, output_schema, .. } = skill;
        let schema = |schema: &Option<Json>| schema.iter().map(Json::as_str).collect();
        let aspects: [String; ASPECTS.len()] = [
            format!("{:?}", (&card.name, &card.description, &card.tags)),
            schema(input_schema),
            schema(output_schema),
            policy.is_read_only().to_string(),
            format!("{:?}", (policy.is_public(), policy.required_scopes())),
            format!("{:?}", policy.rules()),
            format!("{:?}", policy.stated_cost()),
        ];
        Self { route, aspects: aspects.into_iter().chain(settings).map(digest).collect() }
    }

    fn changes_from(&self, before: &Self) -> String {
        let pairs = self.aspects.iter().zip(&before.aspects).zip(ASPECTS.iter().chain(&SETTINGS));
        let changed =
            pairs.filter(|((new, old), _)| new != old).map(|(_, name)| (*name).to_owned());
        let route = self.route.as_deref().filter(|_| self.route != before.route);
        let route = route.map(|route| format!("operation, which is now {route:?}"));
        Vec::from_iter(changed.chain(route)).join(", ")
    }
}

impl KeyDigests {
    pub(crate) fn of(table: &Table) -> Self {
        let keys = table.iter().filter(|(key, _)| *key != "agents");
        Self(keys.map(|(key, value)| (key.clone(), digest(format!("{value:?}")))).collect())
    }

    fn changed_from<'a>(&'a self, before: &'a Self) -> impl Iterator<Item = &'a str> {
        pairs(&before.0, &self.0).filter(|(_, old, new)| old != new).map(|(key, ..)| key.as_str())
    }
}

impl ConfigDigest {
    /// What a server last served from the data directory of `config`, if one has.
    pub fn last_served(config: &Config) -> Option<Self> {
        LastGood::of(config).digest()
    }

    /// A line for each key, agent, source and skill that is not as it was `before`.
    pub fn changes_from(&self, before: &Self) -> Vec<String> {
        let keys =
            self.keys.changed_from(&before.keys).map(|key| match FIXED_KEYS.contains(&key) {
                true => format!("`{key}` changed, which needs a restart"),
                false => format!("`{key}` changed"),
            });
        let mut lines = Vec::from_iter(keys);
        for (agent, old, new) in pairs(&before.agents, &self.agents) {
            let changes = match (old, new) {
                (Some(old), Some(new)) => {
                    [new.changed_sources(old), new.changed_skills(old)].concat()
                }
                (None, Some(new)) if new.skills.len() == 1 => {
                    vec!["added, with 1 skill".to_owned()]
                }
                (None, Some(new)) => vec![format!("added, with {} skills", new.skills.len())],
                (_, None) => vec!["removed".to_owned()],
            };
            lines.extend(changes.iter().map(|change| format!("{agent}: {change}")));
        }
        lines
    }
}

impl AgentDigest {
    /// A source that has come or gone is not named, since its skills are.
    fn changed_sources(&self, before: &Self) -> Vec<String> {
        let mut lines = Vec::new();
        for (name, old, new) in pairs(&before.sources, &self.sources) {
            let Some((old, new)) = old.zip(new) else { continue };
            let keys = Vec::from_iter(new.keys.changed_from(&old.keys)).join("`, `");
            if !keys.is_empty() {
                lines.push(format!("the source {name} changed in `{keys}`"));
            }
            if new.address != old.address && !new.address.is_empty() {
                lines.push(format!("the calls of the source {name} now go to {:?}", new.address));
            }
        }
        lines
    }

    fn changed_skills(&self, before: &Self) -> Vec<String> {
        let mut changed = pairs(&before.skills, &self.skills).filter(|(_, old, new)| old != new);
        let line = |(id, old, new): (&String, Option<&SkillDigest>, Option<&SkillDigest>)| {
            let id = id.escape_debug();
            match (old, new) {
                (Some(old), Some(new)) => {
                    format!("`{id}` changed in its {}", new.changes_from(old))
                }
                (None, _) => format!("`{id}` added"),
                (_, None) => format!("`{id}` removed"),
            }
        };
        let mut lines = Vec::from_iter(changed.by_ref().take(MAX_NAMED).map(line));
        if let more @ 1.. = changed.count() {
            lines.push(format!("{more} more skills added, removed or changed"));
        }
        lines
    }
}

/// It is short, so that it shows a change and cannot give a secret back.
fn digest(text: String) -> u32 {
    let [a, b, c, d, ..] = <[u8; 32]>::from(Sha256::digest(text));
    u32::from_be_bytes([a, b, c, d])
}

/// Each key of either map, with its value in both.
fn pairs<'a, T>(
    old: &'a BTreeMap<String, T>,
    new: &'a BTreeMap<String, T>,
) -> impl Iterator<Item = (&'a String, Option<&'a T>, Option<&'a T>)> {
    let keys = BTreeSet::from_iter(old.keys().chain(new.keys()));
    keys.into_iter().map(|key| (key, old.get(key), new.get(key)))
}
