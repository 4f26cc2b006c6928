//! The shape of a result: text first, since most frameworks show their model nothing else.

use duta_engine::Outcome;
use duta_types::{Json, Part};

/// JSON up to this size is indented in the text. Beyond it, nobody reads by eye.
const INDENTED_BYTES: usize = 4 << 10;
/// The most JSON that the text repeats. No model reads more, and a task cannot hold the largest
/// reply twice.
const REPEATED_BYTES: usize = 1 << 20;

/// A result that is text.
pub fn text(text: String, footer: &str) -> Outcome {
    Outcome::result([text + footer])
}

/// A result that is JSON, as both text and data.
pub fn json(json: Json, footer: &str) -> Outcome {
    Outcome::result([Part::text(readable(&json) + footer), data(json)])
}

/// The text form of a JSON result.
pub fn readable(json: &Json) -> String {
    let whole = json.as_str();
    match whole.len() {
        ..=INDENTED_BYTES => json.pretty(),
        size if size <= REPEATED_BYTES => whole.to_owned(),
        size => {
            let start = &whole[..whole.floor_char_boundary(REPEATED_BYTES)];
            format!("{start}…\n\nThis text is cut short. The data part has all {size} bytes.")
        }
    }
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
