//! `duta_describe`: the whole of one skill.

use duta_engine::{Failure, Outcome};
use duta_types::clip;
use duta_types::listing::DESCRIBE;
use serde_json::{Value, json};

use crate::call_context::CallContext;
use crate::definition::SkillDefinition;
use crate::directory::{refusal, whole};

pub(super) fn skill() -> SkillDefinition {
    let schema = json!({
        "type": "object",
        "properties": {
            "skill": { "type": "string", "description": "The skill's id.", "examples": [duta_types::listing::SEARCH] },
        },
        "required": ["skill"],
        "additionalProperties": false,
    });
    let description = "Gives one skill's whole input, with each field's description, and the \
                       fields of its result.";
    super::define(DESCRIBE, "Describe a skill", description, &schema, run)
}

async fn run(input: Value, context: CallContext) -> Result<Outcome, Failure> {
    let (id, caller) = (input["skill"].as_str().unwrap_or_default().trim(), context.turn.caller());
    let Some(skill) = context.directory.get(id) else {
        let (id, directory) = (clip(id, 200), context.directory.indexed().await);
        return Err(Failure::new(directory.explain(&id, caller).unwrap_or_else(|| {
            format!("There is no skill `{}`. {}", clip(&id, 60), directory.suggest(&id, caller))
        })));
    };
    match refusal(skill, caller) {
        Some(why) => Err(Failure::new(format!("You may not use `{id}`: {why}."))),
        None => Ok(Outcome::result([whole(skill)])),
    }
}
