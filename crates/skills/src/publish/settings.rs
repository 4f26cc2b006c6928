//! What the operator says of an agent and its skills. It holds for whatever the sources come to offer.

use std::time::Duration;

use duta_engine::{Listing, Profile};
use duta_types::AgentProvider;
use serde_json::Value;

use super::{Access, Transform, TransformError};
use crate::Skill;

/// The settings of one agent.
#[derive(Clone, Debug, Default)]
pub struct AgentSettings {
    /// The name that the agent is served under. Its card uses this name if it gets no other.
    pub name: String,
    /// What its card says.
    pub card: CardSettings,
    /// Who may call any of its skills.
    pub access: Access,
    /// The settings for each id or selector, in the order in which they were written.
    pub skills: Vec<(String, SkillSettings)>,
}

/// What an agent's card says in place of what its source says.
#[derive(Clone, Debug, Default)]
pub struct CardSettings {
    /// The agent's name for people.
    pub name: Option<String>,
    /// What the agent does.
    pub description: Option<String>,
    /// The agent's own version.
    pub version: Option<String>,
    /// Where people read about the agent.
    pub documentation_url: Option<String>,
    /// Who runs the agent.
    pub provider: Option<AgentProvider>,
    /// How its skills are listed.
    pub listing: Option<Listing>,
}

impl CardSettings {
    /// Replaces each field of `profile` that is set here.
    pub fn apply(&self, profile: &mut Profile) {
        for (field, given) in [
            (&mut profile.name, &self.name),
            (&mut profile.description, &self.description),
            (&mut profile.version, &self.version),
        ] {
            if let Some(given) = given {
                field.clone_from(given);
            }
        }
        profile.documentation_url =
            self.documentation_url.clone().or(profile.documentation_url.take());
        profile.provider = self.provider.clone().or(profile.provider.take());
        profile.listing = self.listing.unwrap_or(profile.listing);
    }
}

/// The settings of one skill, or of all that a selector matches, like a `skills` table in `duta.toml`.
///
/// A skill with effects is published once its exact id has settings, even empty ones. A selector
/// publishes it only with [`publish(true)`](Self::publish).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SkillSettings {
    pub(super) publish: Option<bool>,
    pub(super) access: Access,
    pub(super) transforms: Vec<Transform>,
}

impl SkillSettings {
    /// Publishes the skill as its source describes it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says whether the skill is offered at all.
    pub fn publish(self, publish: bool) -> Self {
        Self { publish: Some(publish), ..self }
    }

    /// Says who may call the skill.
    pub fn access(self, access: Access) -> Self {
        Self { access, ..self }
    }

    /// Replaces the skill's name on the card.
    pub fn name(self, name: impl Into<String>) -> Self {
        let name = name.into();
        Transform::new("name", move |skill| Ok(skill.with_name(&name))).add_to(self)
    }

    /// Replaces the skill's description on the card.
    pub fn description(self, description: impl Into<String>) -> Self {
        let text = description.into();
        Transform::new("description", move |skill| Ok(skill.with_description(&text))).add_to(self)
    }

    /// Adds words or phrases that a search finds the skill by, to those of any other settings.
    pub fn keywords(self, keywords: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let keywords = Vec::from_iter(keywords.into_iter().map(Into::<String>::into));
        Transform::new("keywords", move |skill| Ok(skill.with_keywords(&keywords))).add_to(self)
    }

    /// Shows `input` in the skill's examples. See [`Skill::with_example`].
    pub fn example(self, input: Value) -> Self {
        let change = move |skill: Skill, _| {
            let changed = skill.with_example(input.clone());
            changed.map_err(|why| {
                TransformError::Inapplicable(format!("the example would not run: {why}"))
            })
        };
        Transform::selective("example", change).add_to(self)
    }

    /// Sets how long the skill's source may be silent in a call, in place of the source's own timeout.
    pub fn timeout(self, timeout: Duration) -> Self {
        let change = move |Skill(mut skill): Skill, _| match &mut skill.source {
            _ if timeout.is_zero() => {
                Err(TransformError::Invalid("`timeout` must be above zero".to_owned()))
            }
            Some(source) => {
                source.timeout = Some(timeout);
                Ok(Skill(skill))
            }
            None => Err(TransformError::Inapplicable(
                "`timeout` applies only to a skill of an API, an MCP server or a command"
                    .to_owned(),
            )),
        };
        Transform::selective("timeout", change).add_to(self)
    }

    /// Ends each result with a link. See [`Skill::with_continue_url`].
    pub fn continue_url(self, template: impl Into<String>) -> Self {
        let template = template.into();
        let change = move |skill: Skill, _| {
            let changed = skill.with_continue_url(&template);
            changed.map_err(|why| {
                TransformError::Inapplicable(format!("`continue_url` cannot be used: {why}"))
            })
        };
        Transform::selective("continue_url", change).add_to(self)
    }
}

impl SkillSettings {
    /// Whether they withhold their skills, or keep something of them from some caller.
    pub(super) fn restricts(&self) -> bool {
        let has_restricting_transform = self.transforms.iter().any(|it| it.restricts);
        self.publish == Some(false) || self.access.restricts() || has_restricting_transform
    }

    /// Whether they say `publish = false` and nothing else.
    pub(super) fn only_withholds(&self) -> bool {
        self.publish == Some(false) && self.access == Access::new() && self.transforms.is_empty()
    }

    pub(super) fn renaming(&self) -> Option<&Transform> {
        self.transforms.iter().find(|transform| transform.renames)
    }
}

impl From<Access> for SkillSettings {
    fn from(access: Access) -> Self {
        Self::new().access(access)
    }
}

impl Transform {
    /// Returns `settings` with this transform after their others.
    pub fn add_to(self, mut settings: SkillSettings) -> SkillSettings {
        settings.transforms.push(self);
        settings
    }
}
