//! Tells whether a result's text already shows its data, so that no reader is given both.

use serde_json::Value;

use super::{Json, JsonExt};

/// Duta shortens the text of no data that is smaller than this.
const SHORTENED_BYTES: usize = 30_000;

/// Whether `text` holds `data`, or is the shortened form that Duta makes of a long result.
pub fn shows_data(text: &str, data: &Json) -> bool {
    // A shortened text names the built-in skill and the input that give the rest.
    let is_shortened = data.as_str().len() > SHORTENED_BYTES && text.contains("duta_");
    is_shortened
        || has_lines(text, data.as_str())
        || has_lines(text, &data.pretty())
        || data.to_tree().is_ok_and(|data| starts_with_value(text, &data))
}

/// Whether `text` contains `lines` as whole lines.
pub fn has_lines(text: &str, lines: &str) -> bool {
    let mut starts = text.match_indices('\n').map(|(at, _)| at + 1).chain([0]);
    starts.any(|start| {
        let rest = text[start..].strip_prefix(lines);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('\n'))
    })
}

/// MCP servers space their JSON in other ways, and Python's wrap it in `{"result": ...}`.
fn starts_with_value(text: &str, data: &Value) -> bool {
    let wrapped = data.as_object().filter(|it| it.len() == 1).and_then(|it| it.get("result"));
    let first = serde_json::Deserializer::from_str(text).into_iter::<Value>().next();
    first.and_then(Result::ok).is_some_and(|first| first == *data || Some(&first) == wrapped)
        || wrapped.and_then(Value::as_str).is_some_and(|it| has_lines(text, it))
}
