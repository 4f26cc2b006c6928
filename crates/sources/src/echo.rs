//! The `echo` source.

use std::sync::Arc;

use duta_engine::{Outcome, Policy, SkillProfile};
use duta_types::Part;

use crate::Skill;
use crate::skill::Work;

/// A skill whose artifact repeats the message's parts.
pub fn skill(id: &str) -> Skill {
    let mut profile =
        SkillProfile::new(id, "Repeats the parts of the message.", Policy::read_only());
    profile.card.input_modes = ["text/plain", "application/json", "*/*"].map(str::to_owned).into();
    profile.card.output_modes = profile.card.input_modes.clone();
    Skill::without_schema(
        profile,
        Work::Message(Arc::new(|mut parts, job| {
            parts.extend((!job.footer.is_empty()).then(|| Part::text(job.footer)));
            Box::pin(std::future::ready(Ok(Outcome::result(parts))))
        })),
    )
}
