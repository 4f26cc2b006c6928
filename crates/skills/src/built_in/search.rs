//! `duta_search`: the skills that fit a request in plain words.

use duta_engine::{Failure, Outcome};
use duta_types::Part;
use duta_types::listing::SEARCH;
use serde_json::{Value, json};

use crate::call_context::CallContext;
use crate::definition::SkillDefinition;
use crate::directory::Page;
use crate::key_value::examples;
use crate::result;

pub(super) fn skill() -> SkillDefinition {
    let schema = json!({
        "type": "object",
        "properties": {
            "query": {
                "type": "string",
                "description": "What you want to do, as an action and its object, in the language of the skills. Leave it out to list them all.",
            },
            "cursor": {
                "type": "string",
                "pattern": "^[0-9]{0,9}$",
                "description": "Where to go on, as an earlier reply gave it.",
            },
        },
        "additionalProperties": false,
    });
    let description = "Finds the skills for what you want to do. The best come with their fields \
                       and a call to send.";
    let mut skill = super::define(SEARCH, "Search the skills", description, &schema, run);
    skill.profile.card.examples = examples(SEARCH, &json!({ "query": "what you want to do" }));
    skill
}

async fn run(input: Value, context: CallContext) -> Result<Outcome, Failure> {
    let query = input["query"].as_str().unwrap_or_default();
    let start = input["cursor"].as_str().and_then(|cursor| cursor.parse().ok()).unwrap_or(0);
    let directory = context.directory.indexed().await;
    let Page { text, ids, next } = directory.search(query, start, context.turn.caller());
    let mut data = json!({ "skills": ids });
    next.into_iter().for_each(|next| data["cursor"] = next.to_string().into());
    Ok(Outcome::result([Part::text(text), result::data(data.into())]))
}
