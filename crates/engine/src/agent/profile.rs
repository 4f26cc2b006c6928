//! An agent's own part of its card. The server adds addresses, sign-in and capabilities.

use std::any::Any;
use std::sync::Arc;

use duta_types::{AgentExtension, AgentProvider, AgentSkill, Json};
use sha2::{Digest, Sha256};

use super::Policy;

/// What an agent says about itself.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// A name for people.
    pub name: String,
    /// What the agent does. This is often the only text that a calling model sees.
    pub description: String,
    pub(crate) purpose: Option<String>,
    /// The agent's own version.
    pub version: String,
    /// Who runs the agent.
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
    /// The agent's skills. With none, the card lists one skill that stands for the whole agent.
    pub skills: Vec<SkillProfile>,
    /// How its skills are listed. Only an agent of `Skills` or of sources can be compact.
    pub listing: Listing,
    pub(crate) configured_scopes: Vec<String>,
    attachments: Vec<Arc<dyn Any + Send + Sync>>,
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
            listing: Listing::Auto,
            configured_scopes: Vec::new(),
            attachments: Vec::new(),
        }
    }

    /// Adds a skill.
    pub fn with_skill(mut self, skill: SkillProfile) -> Self {
        self.skills.push(skill);
        self
    }
}

/// The parts of a profile that only Duta's own sources set.
#[easy_ext::ext(ProfileExt)]
impl Profile {
    /// The description without its advice on how to write a message, which an MCP host does not need.
    pub fn purpose(&self) -> &str {
        self.purpose.as_deref().unwrap_or(&self.description)
    }

    /// Sets the purpose, before advice on how to write a message is added to the description.
    pub fn set_purpose(&mut self, purpose: String) {
        self.purpose = Some(purpose);
    }

    /// Sets the scopes that the configuration names, even for skills that are not offered now.
    pub fn set_configured_scopes(&mut self, scopes: Vec<String>) {
        self.configured_scopes = scopes;
    }

    /// Adds a value for the server to find by its type, such as a [`StartHook`](crate::StartHook).
    /// It reaches the server through any wrapper that passes the profile on.
    pub fn attach<T: Any + Send + Sync>(&mut self, value: T) {
        self.attachments.push(Arc::new(value));
    }

    /// Adds all that is attached to `other`.
    pub fn attach_all_of(&mut self, other: &Profile) {
        self.attachments.extend_from_slice(&other.attachments);
    }

    /// The attached values of type `T`.
    pub fn attached<T: Any>(&self) -> impl Iterator<Item = &T> {
        self.attachments.iter().filter_map(|value| value.downcast_ref())
    }
}

/// The ids of the skills that an agent withholds because they are new. It is
/// [attached](ProfileExt::attach) to the profile, for the console.
#[derive(Clone, Debug)]
pub struct NewSkills(pub Vec<String>);

/// Whether an agent's card and list of tools name every skill, or lead to a search for them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Listing {
    /// They are compact if there are more than 128 skills to show, and else full.
    #[default]
    Auto,
    /// They name every skill.
    Full,
    /// They are at most 10 KB each, and lead to `duta_search`.
    Compact,
}

/// The skills that Duta adds to an agent, such as `duta_search`. They are [attached](ProfileExt::attach)
/// to its profile and are not among its own skills, since a listing shows them only where they help.
#[derive(Clone, Debug)]
pub struct BuiltInSkills(pub Vec<SkillProfile>);

/// One skill, as the card is to show it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SkillProfile {
    /// The skill's entry in the card, without the security requirements.
    pub card: AgentSkill,
    /// Who may use the skill. This only informs the card: the policy that is enforced is the
    /// plan's.
    pub policy: Policy,
    /// The JSON Schema of its input.
    pub input_schema: Option<Json>,
    /// The JSON Schema of its result's data part, which every success must then have.
    pub output_schema: Option<Json>,
    /// What MCP hosts are told of its effects.
    pub hints: Hints,
    pub(crate) reads_calls: bool,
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
        // Media types are short and ignore case, so a hash keeps two ids from sharing one name.
        if name != *id {
            name = format!("{name}.{}", hex::encode(&Sha256::digest(id)[..4]));
        }
        format!("application/vnd.duta.{name}.v1+json")
    }
}

/// The parts of a skill's profile that only Duta's own sources and server use.
#[easy_ext::ext(SkillProfileExt)]
impl SkillProfile {
    /// A skill that stands for an agent which lists none, since the protocol requires at least one.
    pub fn whole(name: &str, description: &str, policy: Policy) -> Self {
        let mut whole = Self::new("default", description, policy);
        name.clone_into(&mut whole.card.name);
        whole
    }

    /// Whether the skill's input is best sent as `{"skill": ..., "input": ...}`.
    pub fn reads_calls(&self) -> bool {
        self.reads_calls
    }

    /// Says that the skill's input is best sent as `{"skill": ..., "input": ...}`.
    pub fn set_reads_calls(&mut self) {
        self.reads_calls = true;
    }
}
