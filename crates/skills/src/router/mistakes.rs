//! What the operator is told of a message that could not be run.

use duta_engine::Mistake;
use duta_types::clip;

use super::call::RouteError;
use crate::definition::SkillDefinition;
use crate::directory::Directory;

/// A call of `skill` that has these `problems`.
pub(super) fn in_call(skill: &SkillDefinition, problems: Vec<String>) -> Mistake {
    Mistake { skill: Some(skill.id().into()), problems }
}

/// A message that holds no call that can be run.
pub(super) fn in_message(directory: &Directory, error: &RouteError) -> Mistake {
    let at = |index: &usize| Some(&directory.skills[*index]);
    let (skill, problem) = match error {
        RouteError::NoCall => (None, "the message names no skill"),
        RouteError::UnknownSkill(name) => {
            (None, &*format!("there is no skill `{}`", clip(name, 60)))
        }
        RouteError::Unreadable(name, _) => {
            (name.as_ref().and_then(|name| directory.get(name)), "the call cannot be read")
        }
        RouteError::TwoCalls => (None, "the message holds more than one call"),
        RouteError::NoInput(skill) => (at(skill), "the message is not a call"),
        RouteError::Embedded(skill) => (at(skill), "a call with effects has other text around it"),
        RouteError::StrayData(skill) => (at(skill), "the message has data beside its call"),
    };
    Mistake { skill: skill.map(|skill| skill.id().into()), problems: vec![problem.to_owned()] }
}
