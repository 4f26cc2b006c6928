//! The JSON Schema of a skill's input: checking against it, and describing it.

mod coerce;
mod errors;
pub(crate) mod field_list;
mod nulls;
mod pattern;
mod sample;
#[cfg(test)]
mod tests;
mod view;

use std::sync::OnceLock;

use duta_engine::Policy;
use duta_engine::ext::*;
use duta_types::{Error, ExactJson, Json};
use jsonschema::Validator;
use serde_json::{Map, Value};

pub(crate) use errors::InputErrors;
pub(crate) use sample::sample;

use view::SchemaView;

/// For an input with more values than this, only the first error is reported.
const MAX_EXPLAINED: usize = 2000;

/// Ends a pattern that has `\w`, so that text beyond ASCII matches it too.
///
/// In JSON Schema that class has only ASCII, but in Python, .NET and Rust it has every letter, and a
/// schema does not say which language enforces it.
const OR_BEYOND_ASCII: &str = r"|[^\x00-\x7F]";

/// The schema of an input. It is compiled when it is first used, because a large API has thousands
/// of schemas and most are never needed.
pub struct Schema {
    json: Json,
    tree: OnceLock<Value>,
    validator: OnceLock<Result<Validator, String>>,
}

impl Schema {
    pub(crate) fn new(schema: &Value) -> Self {
        Self { json: Json::from(schema), tree: OnceLock::new(), validator: OnceLock::new() }
    }

    pub(crate) fn json(&self) -> &Json {
        &self.json
    }

    /// Checks `input`, after leaving out the nulls that mean no value and coercing what loses nothing.
    pub(crate) fn check(&self, input: &mut ExactJson) -> Result<(), InputErrors> {
        let validator = self.validator().map_err(InputErrors::unusable)?;
        // An input that is valid as it stands keeps its types, whatever else it could be read as.
        let was_valid = validator.is_valid(&input.rounded()) || {
            nulls::drop_nulls(&mut input.value, &self.view());
            validator.is_valid(&input.rounded())
        };
        coerce::coerce(input, &self.view(), !was_valid);
        if was_valid || validator.is_valid(&input.rounded()) {
            return Ok(());
        }
        // The validator gathers all errors before it gives one, and a large input may have millions.
        let rounded = input.rounded();
        let errors = match has_at_most(&input.value, &mut { MAX_EXPLAINED }) {
            true => validator.iter_errors(&rounded).collect(),
            false => Vec::from_iter(validator.validate(&rounded).err()),
        };
        Err(InputErrors::new(errors.into_iter(), input, self))
    }

    /// Refuses a key that could be taken for another that this schema or a rule of `policy` names.
    pub(crate) fn check_spelling(&self, input: &ExactJson, policy: &Policy) -> Result<(), Error> {
        policy.check_spelling(&input.value, &self.view())
    }

    /// Says why the schema cannot be compiled, if it cannot.
    pub fn compile_error(&self) -> Option<&str> {
        self.validator().err()
    }

    fn validator(&self) -> Result<&Validator, &str> {
        let compile = || {
            let mut schema = self.tree().clone();
            duta_schema::each_mut(&mut schema, &mut widen_pattern);
            jsonschema::draft202012::new(&schema)
        };
        let compiled = self.validator.get_or_init(|| compile().map_err(|error| error.to_string()));
        compiled.as_ref().map_err(String::as_str)
    }

    pub(crate) fn field(&self, name: &str) -> Option<&Value> {
        self.tree().get("properties")?.get(name)
    }

    pub(crate) fn field_names(&self) -> impl Iterator<Item = &str> {
        self.tree()["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str())
    }

    /// Whether it declares no field, and invites none.
    pub(crate) fn is_empty(&self) -> bool {
        let invites = |keyword| self.tree().get(keyword).is_some_and(|it| *it != false);
        let keywords =
            ["additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref"];
        self.field_names().next().is_none() && !keywords.into_iter().any(invites)
    }

    /// The name of the only field, if there is just one and it is a string.
    pub(crate) fn lone_string(&self) -> Option<&str> {
        let mut names = self.field_names();
        let name = names.next().filter(|_| names.next().is_none())?;
        let types = self.view().field(name).types();
        (types.contains(&"string") && types.iter().all(|kind| matches!(*kind, "string" | "null")))
            .then_some(name)
    }

    fn view(&self) -> SchemaView<'_> {
        SchemaView::new(self.tree())
    }

    /// The schema as JSON Schema 2020-12, whichever draft it was written in.
    pub(crate) fn tree(&self) -> &Value {
        self.tree.get_or_init(|| duta_schema::upgrade(self.json.to().unwrap_or_default()))
    }
}

fn widen_pattern(keywords: &mut Map<String, Value>) {
    if let Some(Value::String(pattern)) = keywords.get_mut("pattern")
        && pattern.contains(r"\w")
    {
        pattern.push_str(OR_BEYOND_ASCII);
    }
}

fn has_at_most(value: &Value, values: &mut usize) -> bool {
    *values = values.saturating_sub(1);
    let items = value.as_array().into_iter().flatten();
    let mut inner = items.chain(value.as_object().into_iter().flat_map(|fields| fields.values()));
    *values > 0 && inner.all(|value| has_at_most(value, values))
}
