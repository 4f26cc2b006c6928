//! The `echo` source.

use std::sync::Arc;

use duta_engine::{Outcome, Policy, Profile, SkillProfile};
use duta_skills::publish::plain_policy;
use duta_skills::{
    LoadContext, LoadedSource, Skill, SkillCatalog, SkillDefinition, SkillHandler, Source,
    SourceError,
};
use duta_types::Part;
use futures_util::future::BoxFuture;

/// A source whose one skill repeats what it is sent.
#[derive(Debug)]
pub struct Echo {
    /// The id of the skill.
    pub id: String,
    /// Whether the skill counts as read-only. Benchmarks turn this off to measure work with effects.
    pub is_read_only: bool,
}

impl Source for Echo {
    fn kind(&self) -> &'static str {
        "echo"
    }

    fn load<'a>(&'a self, _: &'a LoadContext) -> BoxFuture<'a, Result<LoadedSource, SourceError>> {
        let policy = plain_policy(self.is_read_only);
        let profile = Profile::new("Echo", "Repeats what it is sent.");
        let catalog = SkillCatalog::new(profile, vec![skill(&self.id).with_policy(policy)]);
        Box::pin(async move { Ok(SkillCatalog { allows_writes: true, ..catalog }.into()) })
    }
}

/// A skill whose artifact repeats the message's parts.
pub fn skill(id: &str) -> Skill {
    let mut profile =
        SkillProfile::new(id, "Repeats the parts of the message.", Policy::read_only());
    profile.card.input_modes = ["text/plain", "application/json", "*/*"].map(str::to_owned).into();
    profile.card.output_modes = profile.card.input_modes.clone();
    SkillDefinition::without_schema(
        profile,
        SkillHandler::Message(Arc::new(|mut parts, context| {
            parts.extend((!context.footer.is_empty()).then(|| Part::text(context.footer)));
            Box::pin(std::future::ready(Ok(Outcome::result(parts))))
        })),
    )
    .into_skill()
}
