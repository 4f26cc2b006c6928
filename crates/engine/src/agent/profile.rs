//! An agent's own part of its card. The server adds addresses, sign-in and capabilities.

use duta_types::{AgentExtension, AgentProvider, AgentSkill, Json};
use sha2::{Digest, Sha256};

use super::Policy;

/// What an agent says about itself.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// A name for people.
    pub name: String,
    /// What it does. Often the only text that a calling model sees.
    pub description: String,
    /// The description, less what it says of how to write a message, if it says that.
    #[doc(hidden)]
    pub purpose: Option<String>,
    /// Its own version.
    pub version: String,
    /// Who runs it.
    pub provider: Option<AgentProvider>,
    /// Where its documentation is.
    pub documentation_url: Option<String>,
    /// The media types that it reads.
    pub input_modes: Vec<String>,
    /// The media types that it writes.
    pub output_modes: Vec<String>,
    /// Whether the server refuses a message that has other media types. By default it does.
    pub checks_modes: bool,
    /// The extensions that it uses.
    pub extensions: Vec<AgentExtension>,
    /// What it can do. With none, the card lists one skill that stands for the whole agent.
    pub skills: Vec<SkillProfile>,
    /// The scopes that its configuration names, also for skills that are not offered just now.
    #[doc(hidden)]
    pub configured_scopes: Vec<String>,
}

impl Profile {
    /// An agent that reads and writes text and JSON.
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        let modes = vec!["text/plain".to_owned(), "application/json".to_owned()];
        Self {
            name: name.into(),
            description: description.into(),
            purpose: None,
            version: "1.0.0".to_owned(),
            provider: None,
            documentation_url: None,
            input_modes: modes.clone(),
            output_modes: modes,
            checks_modes: true,
            extensions: Vec::new(),
            skills: Vec::new(),
            configured_scopes: Vec::new(),
        }
    }

    /// Adds a skill.
    pub fn with_skill(mut self, skill: SkillProfile) -> Self {
        self.skills.push(skill);
        self
    }
}

/// One skill, as the card is to show it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SkillProfile {
    /// Its entry in the card, less the security requirements.
    pub card: AgentSkill,
    /// Who may use it. This only informs the card: the policy that is enforced is the plan's.
    pub policy: Policy,
    /// The JSON Schema of its input.
    pub input_schema: Option<Json>,
    /// The JSON Schema of its result's data part, which every success must then have.
    pub output_schema: Option<Json>,
    /// What MCP hosts are told of its effects.
    pub hints: Hints,
    /// Whether its input is best sent as `{"skill": ..., "input": ...}`.
    #[doc(hidden)]
    pub reads_calls: bool,
}

/// What a skill says of its effects, as MCP's tool annotations do. Nothing is enforced by them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hints {
    /// Whether it may change or delete what exists, and not just add.
    pub destructive: Option<bool>,
    /// Whether a second call with the same input changes nothing more.
    pub idempotent: Option<bool>,
    /// Whether it reaches beyond a closed set of things, as a web search does.
    pub open_world: Option<bool>,
}

impl SkillProfile {
    /// Stands for an agent that lists no skill, since the protocol wants at least one.
    #[doc(hidden)]
    pub fn whole(name: &str, description: &str, policy: Policy) -> Self {
        let mut whole = Self::new("default", description, policy);
        name.clone_into(&mut whole.card.name);
        whole
    }

    /// A skill that is named after its id.
    pub fn new(id: impl Into<String>, description: impl Into<String>, policy: Policy) -> Self {
        let mut card = AgentSkill::default();
        card.id = id.into();
        card.name = card.id.clone();
        card.description = description.into();
        Self {
            card,
            policy,
            input_schema: None,
            output_schema: None,
            hints: Hints::default(),
            reads_calls: false,
        }
    }

    /// The media type that marks a data part as this skill's input.
    pub fn media_type(&self) -> String {
        let id = &self.card.id;
        let plain =
            |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || matches!(c, '_' | '-');
        let lower = id.chars().map(|c| c.to_ascii_lowercase());
        let mut name: String = lower.map(|c| if plain(c) { c } else { '-' }).take(96).collect();
        // Media types are short and ignore case, so two ids can come to one name.
        if name != *id {
            name = format!("{name}.{}", hex::encode(&Sha256::digest(id)[..4]));
        }
        format!("application/vnd.duta.{name}.v1+json")
    }
}
