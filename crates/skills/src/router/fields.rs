//! `duta_fields`: an input that chooses the fields of a result, and that no handler sees as a field.

use duta_engine::SkillProfile;
use duta_types::ExactJson;
use serde_json::{Value, json};

use crate::schema::Schema;
use crate::shaping::check_path;

/// The name of the input.
pub const FIELDS: &str = "duta_fields";
const MAX_PATHS: usize = 100;

/// Lists the field on the card, if the skill takes fields.
pub(crate) fn advertise_fields(profile: &mut SkillProfile) {
    let schema = profile.input_schema.as_ref().and_then(|schema| schema.to().ok());
    let Some(Value::Object(mut schema)) = schema else { return };
    if let Value::Object(fields) = schema.entry("properties").or_insert(json!({})) {
        fields.entry(FIELDS).or_insert(json!({
            "type": "array",
            "items": { "type": "string" },
            "description": "The fields of the result to show, such as \"user.login\", or \"*\" for all.",
        }));
    }
    profile.input_schema = Some(Value::from(schema).into());
}

/// Takes the paths out of `input`, unless the skill has a field of that name itself.
pub(super) fn take(input: &mut ExactJson, schema: &Schema) -> Result<Option<Vec<String>>, String> {
    let Some(given) = input.value.get(FIELDS).filter(|_| schema.field(FIELDS).is_none()) else {
        return Ok(None);
    };
    let paths: Option<Vec<_>> = match given {
        Value::Null => Some(Vec::new()),
        // In `key=value` text, a list is most easily written with commas.
        Value::String(text) => Some(text.split(',').map(|path| path.trim().to_owned()).collect()),
        Value::Array(paths) => paths.iter().map(|path| path.as_str().map(str::to_owned)).collect(),
        _ => None,
    };
    let paths = paths.filter(|paths| paths.len() <= MAX_PATHS).ok_or_else(|| {
        format!(
            "`{FIELDS}` must be a list of at most {MAX_PATHS} paths, such as [\"title\", \
             \"user.login\"]. Nothing was run."
        )
    })?;
    for path in paths.iter().filter(|path| *path != "*") {
        check_path(path).map_err(|why| format!("In `{FIELDS}`, {why}. Nothing was run."))?;
    }
    if let Some(fields) = input.value.as_object_mut() {
        fields.retain(|name, _| name != FIELDS);
    }
    Ok(Some(paths).filter(|paths| !paths.is_empty()))
}
