//! The skills that every router has beside its agent's own. A new one is a file here, and a line in
//! [`ALL`].

mod describe;
mod result;
mod search;

use std::sync::{Arc, LazyLock};

use duta_engine::{Failure, Outcome, Policy, SkillProfile};
use serde_json::Value;

use crate::call_context::CallContext;
use crate::definition::SkillDefinition;

const ALL: &[fn() -> SkillDefinition] = &[search::skill, describe::skill, result::skill];

/// How many of a router's skills are built in. They come first.
pub(crate) const COUNT: usize = ALL.len();

pub(crate) fn skills() -> &'static [SkillDefinition] {
    static SKILLS: LazyLock<Vec<SkillDefinition>> =
        LazyLock::new(|| ALL.iter().map(|make| make()).collect());
    &SKILLS
}

/// A read-only skill that is open to whoever may see the agent. `run` gets an input that fits `schema`.
fn define<F>(
    id: &str,
    name: &str,
    description: &str,
    schema: &Value,
    run: fn(Value, CallContext) -> F,
) -> SkillDefinition
where
    F: Future<Output = Result<Outcome, Failure>> + Send + 'static,
{
    let mut profile = SkillProfile::new(id, description, Policy::read_only());
    name.clone_into(&mut profile.card.name);
    profile.hints.open_world = Some(false);
    SkillDefinition::with_schema(
        profile,
        schema,
        Arc::new(move |input, context| Box::pin(run(input.value, context))),
    )
}
