//! Describes a tool in the one form that every MCP host takes, and reads its arguments back.
//!
//! A host that refuses one tool usually refuses the whole list, and each model's API takes another
//! part of JSON Schema. So a tool is listed with the part that they share, and the rest is said in
//! descriptions. Calls are still checked against the true schema.

mod arguments;
mod kinds;
mod names;
mod notes;
mod place;
mod render;

use std::collections::BTreeMap;

use serde_json::{Map, Value};

pub use arguments::RepeatedField;
pub use names::{tool_name, with_tool_name_characters};

use crate::{each_mut, for_callers, upgrade};

/// The longest description that OpenAI takes, in UTF-16 units or in characters.
const DESCRIPTION_UNITS: usize = 1_024;
/// How much more of a longer description goes into the schema.
const OVERFLOW_BYTES: usize = 4_500;

/// A tool's description and input schema, as they are listed.
pub struct ListedTool {
    /// The description, which is short enough for every host.
    pub description: String,
    /// The schema of the arguments.
    pub input_schema: Map<String, Value>,
    /// The way back from that schema to the true one.
    pub mapping: ArgumentMapping,
}

/// Turns arguments that follow a listed schema into arguments for the true schema.
pub struct ArgumentMapping {
    schema: Value,
    /// The listed name of each field that is not listed under its true name.
    renamed: BTreeMap<String, String>,
    /// Whether some field is listed as a string, and takes a number or a boolean for other text.
    has_quoted_scalars: bool,
}

impl ListedTool {
    /// Lists a tool whose arguments are an object that fits `schema`, which may be of any draft.
    pub fn new(description: &str, schema: Value) -> Self {
        let (description, overflow) = split_description(description.trim());
        let overflow = (!overflow.is_empty()).then(|| {
            format!(
                "The tool's description goes on:\n{}",
                notes::shortened(overflow, OVERFLOW_BYTES)
            )
        });
        let schema = upgrade(schema);
        let (input_schema, render::Changes { renamed, has_quoted_scalars }) =
            render::root(&schema, overflow);
        let mapping = ArgumentMapping { schema, renamed, has_quoted_scalars };
        Self { description: description.to_owned(), input_schema, mapping }
    }
}

/// An output schema that clients can compile, which they do for the whole list at once.
pub fn output_schema(schema: &Value) -> Value {
    let mut schema = for_callers(schema);
    each_mut(&mut schema, &mut |keywords| {
        keywords.retain(|keyword, value| {
            keyword != "pattern" || value.as_str().is_some_and(notes::is_plain_pattern)
        });
    });
    // Older clients refuse the list if a field's schema is `true` or `false`.
    let fields = schema.get_mut("properties").and_then(Value::as_object_mut);
    for field in fields.into_iter().flat_map(Map::values_mut) {
        if let Value::Bool(allows) = *field {
            *field = if allows { Map::new().into() } else { serde_json::json!({ "not": {} }) };
        }
    }
    schema
}

/// Splits between lines where it can, so that a mark at the start of a line stays with that line.
fn split_description(text: &str) -> (&str, &str) {
    let mut units = 0;
    let Some((end, _)) = text.char_indices().find(|(_, character)| {
        units += character.len_utf16();
        units > DESCRIPTION_UNITS
    }) else {
        return (text, "");
    };
    let start = &text[..end];
    let sentence_end = || start.rfind(". ").map(|at| at + 1);
    let (head, rest) = text.split_at(start.rfind('\n').or_else(sentence_end).unwrap_or(end));
    (head.trim_end(), rest.trim_start())
}
