//! The changes that apply to any skill, whatever its source.
//!
//! A new change is a function from a skill to a skill. [`SkillSettings`](super::SkillSettings) holds
//! those that the operator asks for, and they run in order after the skill has got its policy.

use std::fmt;
use std::sync::Arc;

use duta_engine::{Profile, SkillProfile};
use duta_trust::secrets::Redactor;

use super::PublishError;
use crate::shaping::MissingField;
use crate::{Skill, SkillCatalog};

/// One change to a skill, under the name of the setting that asks for it.
#[derive(Clone)]
pub struct Transform {
    setting: &'static str,
    change: Arc<dyn Fn(Skill, TableKind) -> Result<Skill, TransformError> + Send + Sync>,
    pub(super) restricts: bool,
    pub(super) renames: bool,
}

/// How the settings that hold a transform name the skill.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableKind {
    /// By its exact id.
    Id,
    /// By a selector, which may match skills of many shapes.
    Selector,
}

/// Why a transform did not change a skill.
#[derive(Debug)]
pub enum TransformError {
    /// The skill has nothing for it to change. Under a selector the skill is published unchanged, and
    /// this is an error only if it holds for every skill that the selector publishes.
    Inapplicable(String),
    /// Like `Inapplicable`, but under a selector the skill goes on as this error has it, or is
    /// withheld.
    NoSuchField(Box<MissingField>),
    /// The skill must not be published with these settings.
    Invalid(String),
}

impl Transform {
    /// A transform that runs `change`, whose error says why it does not suit the skill.
    ///
    /// It runs again on the source's own skill each time that the agent is made anew.
    pub fn new(
        setting: &'static str,
        change: impl Fn(Skill) -> Result<Skill, String> + Send + Sync + 'static,
    ) -> Self {
        Self::selective(setting, move |skill, _| change(skill).map_err(TransformError::Invalid))
    }

    /// Like [`Self::new`], for a change that may suit only some of the skills of a selector.
    pub fn selective(
        setting: &'static str,
        change: impl Fn(Skill, TableKind) -> Result<Skill, TransformError> + Send + Sync + 'static,
    ) -> Self {
        Self { setting, change: Arc::new(change), restricts: false, renames: false }
    }

    /// Says that it keeps something from callers. On an exact id, it then has the new skills of that
    /// source withheld, since they would lack it.
    pub fn restricting(self) -> Self {
        Self { restricts: true, ..self }
    }

    /// Says that it changes the skill's id, and so is refused on a selector.
    pub fn renaming(self) -> Self {
        Self { renames: true, ..self }
    }

    pub(super) fn apply(&self, skill: Skill, kind: TableKind) -> Result<Skill, TransformError> {
        (self.change)(skill, kind)
    }

    /// An error about this setting, in the settings for `key`.
    pub(super) fn error(&self, key: &str, reason: String) -> PublishError {
        PublishError::Skill { id: key.to_owned(), setting: Some(self.setting), reason }
    }
}

impl fmt::Debug for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.setting)
    }
}

/// Gives each skill of a `catalog` that has just been loaded what its whole source has.
pub(super) fn prepare_catalog(mut catalog: SkillCatalog) -> SkillCatalog {
    for Skill(skill) in &mut catalog.skills {
        skill.caller_check.clone_from(&catalog.caller_check);
        skill.source.clone_from(&catalog.route);
    }
    redact_catalog(catalog)
}

/// Hides a source's secrets in all that its catalog shows, and in all that its skills will show.
///
/// It runs once for each catalog and before the operator's transforms, whose text needs no redaction.
fn redact_catalog(mut catalog: SkillCatalog) -> SkillCatalog {
    let Some(redactor) = &catalog.redactor else { return catalog };
    let Profile { name, description, version, .. } = &mut catalog.profile;
    let reasons = catalog.omitted.iter_mut().map(|(_, reason)| reason);
    let notes = catalog.warnings.iter_mut().chain(&mut catalog.stated_address).chain(reasons);
    let notes = notes.chain(&mut catalog.origin);
    redact_all([name, description, version].into_iter().chain(notes), redactor);
    for Skill(skill) in &mut catalog.skills {
        let SkillProfile { card, input_schema, output_schema, .. } = &mut skill.profile;
        let texts = [&mut card.name, &mut card.description].into_iter().chain(&mut card.examples);
        redact_all(texts, redactor);
        input_schema.iter_mut().chain(output_schema).for_each(|schema| redactor.json(schema));
        skill.redactor = Some(Arc::clone(redactor));
    }
    catalog
}

fn redact_all<'a>(texts: impl Iterator<Item = &'a mut String>, redactor: &Redactor) {
    texts.for_each(|text| *text = redactor.text(text).into_owned());
}
