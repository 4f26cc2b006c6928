//! The shape of a result: text first, since most frameworks show their model nothing else.

pub(crate) mod excerpt;
mod outline;

use duta_engine::Outcome;
use duta_types::{Json, Part, wrapped_text};

/// The key in a result's metadata that has the call for the next page of its list.
pub const NEXT_PAGE: &str = "nextPage";
/// The text of a JSON result that is larger than this has only a part of it.
pub const TEXT_BYTES: usize = 32 << 10;

/// A result that is text.
pub fn text(text: String, footer: &str) -> Outcome {
    Outcome::result([text + footer])
}

/// The result of `task`, which is JSON, as both text and data.
pub fn json(json: Json, task: &str, footer: &str) -> Outcome {
    Outcome::result([Part::text(readable(&json, task) + footer), data(json)])
}

/// The text form of the result of `task`, which must also have `json` as its [`data`] part.
pub fn readable(json: &Json, task: &str) -> String {
    match json.as_str() {
        whole if whole.len() <= TEXT_BYTES => whole.to_owned(),
        whole => excerpt::preview(whole, task),
    }
}

/// The object or list whose text is in `data`, as the Python SDKs of MCP wrap a tool's text.
pub fn unwrapped(data: &Json) -> Option<Json> {
    let text = wrapped_text(data)?;
    Json::parse(&text).ok().filter(|json| json.as_str().starts_with(['{', '[']))
}

/// The text that goes before a result that is a file.
pub fn about_file(file: &Part) -> String {
    let name = if file.filename.is_empty() { String::new() } else { format!(" {}", file.filename) };
    format!("The result is the attached file{name} ({}, {} bytes).", file.media_type, file.size())
}

/// The data part of a JSON result.
pub fn data(json: Json) -> Part {
    Part::data(json).with_media_type("application/json")
}
