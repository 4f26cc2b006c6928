//! The parts that A2A's structured input extension adds to a question.

use duta_types::Part;
use serde_json::json;

use crate::schema::{InputErrors, Schema};

pub(crate) const STRUCTURED_INPUT: &str =
    "https://github.com/a2aproject/experimental-ext-structured-input/tree/main/v1";

/// What each question of a task that waits for input must carry.
pub(crate) fn schema_part(schema: &Schema) -> Part {
    let part = Part::data(schema.json().clone()).with_media_type("application/schema+json");
    part.with_metadata(STRUCTURED_INPUT, json!({ "type": "input_schema" }))
}

pub(crate) fn errors_part(errors: &InputErrors) -> Part {
    let errors = Part::data(json!({ "valid": false, "errors": errors.units }));
    errors.with_metadata(STRUCTURED_INPUT, json!({ "type": "validation_error" }))
}
