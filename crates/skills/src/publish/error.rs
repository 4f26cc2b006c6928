//! Why an agent cannot be published.

use crate::SourceError;

/// Why an agent cannot be published.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PublishError {
    /// The outbound connections that sources share cannot be set up.
    #[error("{0}")]
    Outbound(String),
    /// A source could not be loaded.
    #[error("{error}")]
    #[non_exhaustive]
    Source {
        /// The source's position among the agent's sources, from 0.
        index: usize,
        /// The cause.
        error: SourceError,
    },
    /// Two sources have a skill with the same id.
    #[error("an earlier source also has a skill `{id}`; tell them apart with `skill` or `prefix`")]
    #[non_exhaustive]
    DuplicateSkill {
        /// The position of the later source, from 0.
        index: usize,
        /// The id.
        id: String,
    },
    /// An entry of a source's `include` or `exclude` is wrong, or matches nothing.
    #[error("in `{key}`, {reason}")]
    #[non_exhaustive]
    Filter {
        /// The source's position among the agent's sources, from 0.
        index: usize,
        /// `include` or `exclude`.
        key: &'static str,
        /// The id or selector.
        entry: String,
        /// What is wrong.
        reason: String,
    },
    /// The access of the whole agent is wrong.
    #[error("{0}")]
    Access(String),
    /// The settings of a skill are wrong, or no source has that skill.
    #[error("{reason}")]
    #[non_exhaustive]
    Skill {
        /// The id or selector that the settings were given for.
        id: String,
        /// The setting at fault, such as `example`, if it is a single one.
        setting: Option<&'static str>,
        /// What is wrong.
        reason: String,
    },
    /// Every skill has effects, and none of them was allowed.
    #[error(
        "nothing is published, since every operation has effects, as `{first}` does: name each with `Publisher::configure`, or publish all with `allow_writes`"
    )]
    #[non_exhaustive]
    AllWithheld {
        /// The id of the first such skill.
        first: String,
    },
    /// The agent would have no skill.
    #[error("the agent publishes no skill")]
    NoSkills,
}

impl PublishError {
    pub(super) fn skill(id: &str, reason: String) -> Self {
        Self::Skill { id: id.to_owned(), setting: None, reason }
    }
}
