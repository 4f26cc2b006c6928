//! A skill, as users of the library see it.

use std::fmt;

use duta_engine::{Failure, Policy};
use duta_types::ExactJson;
use serde_json::Value;

use crate::continue_url::{ContinueUrl, LinkError};
use crate::definition::SkillDefinition;
use crate::key_value::examples;

/// Something that [`Skills`](crate::Skills) can be asked to do.
#[derive(Clone)]
pub struct Skill(pub(crate) SkillDefinition);

impl Skill {
    /// Its id.
    pub fn id(&self) -> &str {
        self.0.id()
    }

    /// Whether it has effects, and who may call it.
    pub fn policy(&self) -> &Policy {
        self.0.policy()
    }

    /// Replaces its policy.
    pub fn with_policy(mut self, policy: Policy) -> Self {
        self.0.profile.policy = policy;
        self
    }

    /// Replaces its name for people, which is its id at first.
    pub fn with_name(mut self, name: impl Into<String>) -> Self {
        self.0.profile.card.name = name.into();
        self
    }

    /// Replaces its description.
    pub fn with_description(mut self, description: impl Into<String>) -> Self {
        self.0.profile.card.description = description.into();
        self
    }

    /// Adds words or phrases that a search finds it by. Callers are not shown them.
    pub fn with_keywords(mut self, keywords: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.keywords.extend(keywords.into_iter().map(Into::into));
        self
    }

    /// Shows `input` in its examples, in place of one made from its schema. The input must be valid.
    pub fn with_example(mut self, input: Value) -> Result<Self, Failure> {
        if let Some(schema) = self.0.schema() {
            schema
                .check(&mut ExactJson::from(input.clone()))
                .map_err(|errors| errors.to_string())?;
        }
        self.0.profile.card.examples = examples(self.id(), &input);
        Ok(self)
    }

    /// Ends each result with a link at which a person can go on. `{name}` is that field of the input.
    pub fn with_continue_url(mut self, template: &str) -> Result<Self, LinkError> {
        self.0.continue_url = Some(ContinueUrl::new(template, self.0.full_schema())?);
        Ok(self)
    }
}

impl fmt::Debug for Skill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl SkillDefinition {
    /// Takes `skill` apart.
    pub fn of(skill: Skill) -> Self {
        skill.0
    }

    /// Wraps the parts as a skill.
    pub fn into_skill(self) -> Skill {
        Skill(self)
    }
}
