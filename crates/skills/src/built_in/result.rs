//! `duta_result`: reads on in the stored result of an earlier task.

use duta_engine::ext::*;
use duta_engine::{Failure, Outcome};
use duta_types::listing::RESULT;
use duta_types::{ExactJson, Json, Part, Task};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call_context::CallContext;
use crate::definition::SkillDefinition;
use crate::result::excerpt::{PREVIEW_BYTES, Position, ROWS_BYTES, StoredResult};
use crate::result::{NEXT_PAGE, TEXT_BYTES};
use crate::router::{FIELDS, advertise_fields};

#[derive(Deserialize)]
struct ReadRequest {
    task: String,
    #[serde(default)]
    from: usize,
    #[serde(default)]
    offset: usize,
}

pub(super) fn skill() -> SkillDefinition {
    let description = "Reads on in a large result, or picks fields from it, without running its \
                       call again. Use it when a result says so.";
    let schema = json!({
        "type": "object",
        "properties": {
            "task": { "type": "string", "description": "The task that has the result" },
            "from": { "type": "integer", "minimum": 0, "description": "How many rows to skip" },
            "offset": { "type": "integer", "minimum": 0, "description": "How many bytes of that row to skip" },
        },
        "required": ["task"],
        "additionalProperties": false,
    });
    let mut skill = super::define(RESULT, "Read on in a result", description, &schema, read);
    advertise_fields(&mut skill.profile);
    skill
}

async fn read(input: Value, context: CallContext) -> Result<Outcome, Failure> {
    let CallContext { turn, filter, .. } = context;
    let ReadRequest { task: id, from, offset } = serde_json::from_value(input)
        .map_err(|error| format!("The input cannot be used: {error}"))?;
    let task = turn.visible_task(&id).await?.ok_or(
        "You have no task with that id here. Copy the call from the result, or make the first call \
         again if its task has been removed.",
    )?;
    let (parts, data) = result_of(&task).ok_or("That task has no JSON result.")?;
    let data = crate::result::unwrapped(data).unwrap_or_else(|| data.clone());
    let mut shown = filter.json(data).map_err(|why| why.failure(RESULT, true))?;
    // Whoever has named only fields that are not there is not sent all the others.
    let has_missed = !shown.is_narrowed && !shown.note.is_empty();
    if shown.note.contains(" has no ") {
        shown.note +=
            " A field that the first call did not show is not stored, and takes a new call.";
    }
    let whole = shown.content.as_str();
    let (text, is_last) = match whole.len() <= TEXT_BYTES {
        true => (format!("This is all of the stored result.\n\n{whole}"), true),
        false => StoredResult::new(whole, &id, filter.asked().filter(|_| !has_missed))
            .read(Position { from, offset }, if has_missed { PREVIEW_BYTES } else { ROWS_BYTES })?,
    };
    let next = next_page(parts, filter.asked()).filter(|_| is_last).map(|call| {
        format!("\n\nThe stored result is not the whole list. For the next page, send:\n{call}")
    });
    Ok(crate::result::text(text, &(shown.note + &next.unwrap_or_default())))
}

/// The parts of the task's last result that is JSON, and its data.
fn result_of(task: &Task) -> Option<(&[Part], &Json)> {
    let mut results = task.artifacts.iter().rev().map(|artifact| &artifact.parts[..]);
    results.find_map(|parts| Some((parts, parts.iter().find_map(Part::as_data)?)))
}

/// The call for the page after the one in `parts`, with the `fields` that the caller now wants.
fn next_page(parts: &[Part], fields: Option<&[String]>) -> Option<Json> {
    let call = parts.iter().find_map(|part| part.metadata.get(NEXT_PAGE))?;
    let mut call = ExactJson::parse(call.as_str()).ok()?;
    let input = call.value.get_mut("input")?.as_object_mut()?;
    input.extend(fields.map(|paths| (FIELDS.to_owned(), paths.into())));
    call.to_json().ok()
}
