//! A digest of each skill that is published, by which two versions are compared skill by skill.

use std::collections::{BTreeMap, BTreeSet};

use duta_engine::SkillProfile;
use duta_engine::ext::*;
use duta_types::Json;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::file::Config;
use crate::last_good::LastGood;

/// What a skill's profile says, in the order of its digests.
const ASPECTS: [&str; 7] = ["description", "input", "result", "effects", "access", "rules", "cost"];
/// The keys of a skill's tables that its profile need not show. Their digests come next.
pub(crate) const SETTINGS: [&str; 7] =
    ["price", "set", "hide", "fields", "timeout", "job", "continue_url"];
/// How many of one agent's skills are named.
const MAX_NAMED: usize = 500;

/// The skills of all agents, by the agent's name and then by id.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PublishedSkills(pub(crate) BTreeMap<String, AgentSkills>);

pub(crate) type AgentSkills = BTreeMap<String, SkillDigest>;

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
        let digest = |text: String| {
            let [a, b, c, d, ..] = <[u8; 32]>::from(Sha256::digest(text));
            u32::from_be_bytes([a, b, c, d])
        };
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

impl PublishedSkills {
    /// Those that a server last served from the data directory of `config`, if one has.
    pub fn last_served(config: &Config) -> Option<Self> {
        LastGood::of(config).skills()
    }

    /// A line for each agent and each skill that is not as it was `before`.
    pub fn changes_from(&self, before: &Self) -> Vec<String> {
        let mut lines = Vec::new();
        for (agent, old, new) in pairs(&before.0, &self.0) {
            match (old, new) {
                (Some(old), Some(new)) => lines.extend(changed_skills(agent, old, new)),
                (None, Some(new)) if new.len() == 1 => {
                    lines.push(format!("{agent}: added, with 1 skill"))
                }
                (None, Some(new)) => {
                    lines.push(format!("{agent}: added, with {} skills", new.len()))
                }
                (_, None) => lines.push(format!("{agent}: removed")),
            }
        }
        lines
    }
}

fn changed_skills(agent: &str, old: &AgentSkills, new: &AgentSkills) -> Vec<String> {
    let mut changed = pairs(old, new).filter(|(_, old, new)| old != new);
    let line = |(id, old, new): (&String, Option<&SkillDigest>, Option<&SkillDigest>)| {
        let id = id.escape_debug();
        match (old, new) {
            (Some(old), Some(new)) => {
                format!("{agent}: `{id}` changed in its {}", new.changes_from(old))
            }
            (None, _) => format!("{agent}: `{id}` added"),
            (_, None) => format!("{agent}: `{id}` removed"),
        }
    };
    let mut lines = Vec::from_iter(changed.by_ref().take(MAX_NAMED).map(line));
    if let more @ 1.. = changed.count() {
        lines.push(format!("{agent}: {more} more skills added, removed or changed"));
    }
    lines
}

/// Each key of either map, with its value in both.
fn pairs<'a, T>(
    old: &'a BTreeMap<String, T>,
    new: &'a BTreeMap<String, T>,
) -> impl Iterator<Item = (&'a String, Option<&'a T>, Option<&'a T>)> {
    let keys = BTreeSet::from_iter(old.keys().chain(new.keys()));
    keys.into_iter().map(|key| (key, old.get(key), new.get(key)))
}
