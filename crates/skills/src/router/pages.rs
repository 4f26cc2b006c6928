//! `duta_pages`: an input that any skill with fields takes, and that its handler never sees as a field.

use duta_engine::SkillProfile;
use duta_types::ExactJson;
use serde_json::{Value, json};

use crate::schema::Schema;

/// The name of the input.
pub const PAGES: &str = "duta_pages";
/// The most pages that one call gathers.
pub const MAX_PAGES: u32 = 1000;

/// Lists the field on the card, for a skill with this input `schema` whose results come in pages.
pub fn advertise_pages(profile: &mut SkillProfile, mut schema: Value) {
    schema["properties"][PAGES] = json!({
        "type": "integer",
        "minimum": 1,
        "description": "How many pages to gather into one result.",
    });
    profile.input_schema = Some(schema.into());
}

/// Takes the number of pages out of `input`, unless the skill has a field of that name itself.
pub(super) fn take(input: &mut ExactJson, schema: &Schema) -> Result<Option<u32>, String> {
    let Some(given) = input.value.get(PAGES).filter(|_| schema.field(PAGES).is_none()) else {
        return Ok(None);
    };
    let number = given.as_f64().or_else(|| given.as_str()?.parse::<u32>().ok().map(f64::from));
    let pages = match number.filter(|number| *number >= 1.0 && number.fract() == 0.0) {
        Some(number) => Some((number as u32).min(MAX_PAGES)),
        None if given.is_null() => None,
        None => {
            return Err(format!("`{PAGES}` must be a whole number from 1 up. Nothing was run."));
        }
    };
    if let Some(fields) = input.value.as_object_mut() {
        fields.retain(|name, _| name != PAGES);
    }
    Ok(pages)
}
