//! The changes that apply to any skill, whatever its source.
//!
//! A new change is a function from a skill to a skill. [`SkillSettings`](super::SkillSettings) holds
//! those that the operator asks for, and they run in order after the skill has got its policy.

use std::fmt;
use std::sync::Arc;

use duta_engine::{Profile, SkillProfile};
use duta_trust::secrets::Redactor;

use super::PublishError;
use crate::{Skill, SkillCatalog};

/// One change to a skill, under the name of the setting that asks for it.
#[derive(Clone)]
pub struct Transform {
    setting: &'static str,
    change: Arc<dyn Fn(Skill) -> Result<Skill, String> + Send + Sync>,
}

impl Transform {
    /// A transform that runs `change`, whose error says why it does not suit the skill.
    ///
    /// It runs again on the source's own skill each time that the agent is made anew.
    pub fn new(
        setting: &'static str,
        change: impl Fn(Skill) -> Result<Skill, String> + Send + Sync + 'static,
    ) -> Self {
        Self { setting, change: Arc::new(change) }
    }

    pub(super) fn apply(&self, skill: Skill) -> Result<Skill, PublishError> {
        let (id, setting) = (skill.id().to_owned(), Some(self.setting));
        (self.change)(skill).map_err(|reason| PublishError::Skill { id, setting, reason })
    }
}

impl fmt::Debug for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.setting)
    }
}

/// Hides a source's secrets in all that its catalog shows, and in all that its skills will show.
///
/// It runs once for each catalog and before the operator's transforms, whose text needs no redaction.
pub(super) fn redact_catalog(mut catalog: SkillCatalog) -> SkillCatalog {
    let Some(redactor) = &catalog.redactor else { return catalog };
    let Profile { name, description, version, .. } = &mut catalog.profile;
    let reasons = catalog.omitted.iter_mut().map(|(_, reason)| reason);
    let notes = catalog.warnings.iter_mut().chain(&mut catalog.stated_address).chain(reasons);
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
