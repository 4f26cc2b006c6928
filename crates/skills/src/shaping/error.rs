//! Why a setting cannot shape a skill.

use std::fmt;

use crate::wording::list;
use crate::{Skill, SkillDefinition, nearest};

/// Why `id`, `set`, `hide` or `fields` cannot be applied to a skill.
#[derive(Debug, thiserror::Error)]
pub enum ShapingError {
    /// The skill has no such field. Among the skills that a selector matches, that is no mistake.
    #[error("{0}")]
    NoSuchField(Box<MissingField>),
    /// The setting is wrong.
    #[error("{0}")]
    Invalid(String),
}

/// A path that names no field of a skill.
///
/// The nearest field is looked for only when this is displayed, since a selector may match
/// thousands of skills.
#[derive(Debug)]
pub struct MissingField {
    setting: &'static str,
    path: String,
    is_optional: bool,
    skill: Skill,
}

impl ShapingError {
    pub(super) fn no_such_field(setting: &'static str, path: &str, skill: SkillDefinition) -> Self {
        let plain = path.strip_suffix('?');
        let (path, is_optional) = (plain.unwrap_or(path).to_owned(), plain.is_some());
        let skill = skill.into_skill();
        Self::NoSuchField(Box::new(MissingField { setting, path, is_optional, skill }))
    }
}

impl MissingField {
    /// The path, if `set` was to fill it in for every skill. The skill may take that value from its
    /// caller under another name.
    pub(crate) fn unset_path(&self) -> Option<&str> {
        (self.setting == "set" && !self.is_optional).then_some(&self.path)
    }

    /// The skill to go on with, where the missing field is no mistake.
    ///
    /// It still hides the path, in case its source sends more than it declares. Of `fields`, it has
    /// those that it declares.
    pub fn into_skill(self) -> Skill {
        self.skill
    }
}

impl fmt::Display for MissingField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { setting, path, skill: Skill(skill), .. } = self;
        let (side, known) = match *setting {
            "set" => ("input", skill.input_paths()),
            _ => ("result", skill.declared_result_paths()),
        };
        write!(
            f,
            "`{setting}` names `{path}`, but the {side} of `{}` has no such field",
            skill.id()
        )?;
        let last = |path: &'_ str| path.rsplit('.').next().map(str::to_owned);
        let paths = || known.iter().map(String::as_str);
        let around = paths().find(|it| it.ends_with(&format!(".{path}")));
        let as_deep = paths().filter(|it| it.split('.').count() == path.split('.').count());
        let right = around
            .or_else(|| nearest(path, as_deep))
            .or_else(|| paths().find(|it| last(it) == last(path)));
        match right {
            Some(right) => write!(f, "; did you mean `{right}`?")?,
            None if known.is_empty() => f.write_str(", nor any other.")?,
            None => write!(f, "; it has {}.", list(known.iter(), 12))?,
        }
        match side {
            "result" => write!(f, " If it is sent without being declared, write `{path}?`"),
            _ => Ok(()),
        }
    }
}
