//! Tells whether a result's text already shows its data, so that no reader is given both.

use serde_json::Value;

use super::{Json, JsonExt};

/// How the paragraph starts that says that the next one is only a part of the data beside it.
pub const EXCERPT_NOTICE: &str = "This text has only a part of the result.";

/// `text` without what it repeats of `data`, if it repeats any. Agents repeat their data for callers
/// that read only text.
pub fn text_around(text: &str, data: &Json) -> Option<String> {
    let is_data = |text: &str| Json::parse(text).is_ok_and(|json| json == *data);
    if is_data(text) || wrapped_text(data).is_some_and(|wrapped| wrapped == text) {
        return Some(String::new());
    }
    let mut follows_notice = false;
    let others = text.split("\n\n").filter(|paragraph| {
        let is_notice = paragraph.starts_with(EXCERPT_NOTICE);
        !(std::mem::replace(&mut follows_notice, is_notice) || is_notice || is_data(paragraph))
    });
    Some(Vec::from_iter(others).join("\n\n")).filter(|others| others.len() < text.len())
}

/// Whether `text` holds `data`, or is the shortened form that Duta makes of a long result.
pub fn shows_data(text: &str, data: &Json) -> bool {
    text.split("\n\n").any(|paragraph| paragraph.starts_with(EXCERPT_NOTICE))
        || has_lines(text, data.as_str())
        || has_lines(text, &data.pretty())
        || data.to_tree().is_ok_and(|data| starts_with_value(text, &data))
}

/// The text in `{"result": TEXT}`, which is how the Python SDKs of MCP repeat a tool's text as data.
pub fn wrapped_text(data: &Json) -> Option<String> {
    serde_json::from_str(data.as_str().strip_prefix(r#"{"result":"#)?.strip_suffix('}')?).ok()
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
