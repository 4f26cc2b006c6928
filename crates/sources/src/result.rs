//! The shape of a result: text first, since most frameworks show their model nothing else.

use duta_engine::Outcome;
use duta_types::{Json, Part};

/// JSON up to this size is indented in the text. Beyond it, nobody reads by eye.
const INDENTED_BYTES: usize = 4 << 10;
/// No model takes more, and the largest reply twice over would not fit in a task.
const REPEATED_BYTES: usize = 1 << 20;

pub(crate) fn text(text: String, footer: &str) -> Outcome {
    Outcome::result([text + footer])
}

pub(crate) fn json(json: Json, footer: &str) -> Outcome {
    Outcome::result([Part::text(readable(&json) + footer), data(json)])
}

pub(crate) fn readable(json: &Json) -> String {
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

pub(crate) fn about_file(file: &Part) -> String {
    let name = if file.filename.is_empty() { String::new() } else { format!(" {}", file.filename) };
    format!("The result is the attached file{name} ({}, {} bytes).", file.media_type, file.size())
}

pub(crate) fn data(json: Json) -> Part {
    Part::data(json).with_media_type("application/json")
}
