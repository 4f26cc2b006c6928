//! A Rust function as a skill. Its schema comes from the type of its argument.

use std::sync::Arc;

use duta_engine::{Failure, Policy, SkillProfile, Turn};
use duta_types::{ExactJson, Json};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::call_context::CallContext;
use crate::definition::SkillDefinition;
use crate::{Skill, result};

/// The one field of a skill whose argument is not a struct or a map.
const VALUE: &str = "value";

impl Skill {
    /// A skill that runs `function`, which also gets the [`Turn`], to see the caller or show progress.
    ///
    /// The fields of `I` are the skill's. `()` has none, and any other type that is not an object is
    /// one field, `value`. A string that is returned is the result's text; anything else is JSON.
    pub fn new<I, O, F>(
        id: impl Into<String>,
        description: impl Into<String>,
        policy: Policy,
        function: impl Fn(I, Turn) -> F + Send + Sync + 'static,
    ) -> Self
    where
        I: DeserializeOwned + JsonSchema,
        O: Serialize,
        F: Future<Output = Result<O, Failure>> + Send + 'static,
    {
        let (schema, argument) = schema_of::<I>();
        let handler = move |input: ExactJson, context: CallContext| {
            let CallContext { turn, skill, filter, footer, is_read_only, .. } = context;
            // The argument is read from the JSON text, in which no number has been rounded.
            let argument = serde_json::from_str(&input.render(argument(&input.value)));
            let task = turn.task_id().to_owned();
            let work = argument.map(|argument| function(argument, turn));
            Box::pin(async move {
                let output =
                    work.map_err(|error| format!("The input cannot be used: {error}"))?.await?;
                let json = Json::of(&output)
                    .map_err(|error| format!("The result is not JSON: {error}"))?;
                let outcome = match json.to::<String>() {
                    Ok(text) => {
                        filter.text(text).map(|it| result::text(it.content, &(it.note + &footer)))
                    }
                    Err(_) => filter
                        .json(json)
                        .map(|it| result::json(it.content, &task, &(it.note + &footer))),
                };
                outcome.map_err(|unreadable| unreadable.failure(&skill.id, is_read_only))
            }) as _
        };
        let profile = SkillProfile::new(id, description, policy);
        SkillDefinition::with_schema(profile, &schema, Arc::new(handler)).into_skill()
    }
}

/// The schema of an input, and where in such an input the `I` is.
fn schema_of<I: JsonSchema>() -> (Value, fn(&Value) -> &Value) {
    let mut schema = schemars::schema_for!(I);
    schema.remove("$schema");
    schema.remove("title");
    let mut object = json!({ "type": "object", "properties": {}, "additionalProperties": false });
    match schema.get("type").map(Value::as_str) {
        None | Some(Some("object")) => {
            // A misspelt optional field would otherwise be dropped without a word.
            let open = [
                "additionalProperties",
                "unevaluatedProperties",
                "allOf",
                "anyOf",
                "oneOf",
                "$ref",
            ];
            if schema.get("properties").is_some()
                && open.iter().all(|key| schema.get(*key).is_none())
            {
                schema.insert("additionalProperties".to_owned(), false.into());
            }
            (schema.into(), |input| input)
        }
        Some(Some("null")) => (object, |_| &Value::Null),
        Some(_) => {
            if let Some(definitions) = schema.remove("$defs") {
                object["$defs"] = definitions;
            }
            object["properties"][VALUE] = schema.into();
            object["required"] = json!([VALUE]);
            (object, |input| &input[VALUE])
        }
    }
}
