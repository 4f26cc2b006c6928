//! Parts as the console shows them. Data goes as text, so that no browser rounds its numbers.

use duta_types::{Content, Part, text_around};
use serde::Serialize;

const SHOWN_BYTES: usize = 32 << 10;
const SHOWN_PARTS: usize = 50;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PartView {
    kind: &'static str,
    text: String,
    is_cut: bool,
    bytes: usize,
    filename: String,
    media_type: String,
}

#[derive(Serialize)]
pub(super) struct PartsView {
    shown: Vec<PartView>,
    /// How many parts are left out.
    omitted: usize,
}

impl PartsView {
    pub(super) fn of(mut parts: Vec<Part>) -> Self {
        // A text that has nothing but its data keeps its place, by which parts are downloaded.
        for next in 1..parts.len().min(SHOWN_PARTS) {
            let pair = parts[next - 1].as_text().zip(parts[next].as_data());
            if let Some(text) = pair.and_then(|(text, data)| text_around(text, data)) {
                parts[next - 1].content = Content::Text(text);
            }
        }
        let omitted = parts.len().saturating_sub(SHOWN_PARTS);
        Self { shown: parts.into_iter().take(SHOWN_PARTS).map(PartView::of).collect(), omitted }
    }
}

impl PartView {
    fn of(Part { content, filename, media_type, .. }: Part) -> Self {
        let (kind, bytes, mut text) = match content {
            Content::Text(text) => ("text", text.len(), text),
            Content::Url(url) => ("url", url.len(), url),
            Content::Raw(raw) => ("file", raw.len(), String::new()),
            // Indenting can make deep data a hundred times as long.
            Content::Data(data) if data.as_str().len() > SHOWN_BYTES => {
                ("data", data.as_str().len(), data.to_string())
            }
            Content::Data(data) => ("data", data.as_str().len(), data.pretty()),
            _ => ("file", 0, String::new()),
        };
        let is_cut = text.len() > SHOWN_BYTES;
        text.truncate(text.floor_char_boundary(SHOWN_BYTES));
        Self { kind, text, is_cut, bytes, filename, media_type }
    }
}

/// Puts text that came in chunks together again.
pub(super) fn join_text_chunks(parts: Vec<Part>) -> Vec<Part> {
    let mut whole: Vec<Part> = Vec::new();
    for part in parts {
        match (whole.last_mut().map(|last| &mut last.content), &part.content) {
            (Some(Content::Text(text)), Content::Text(more)) => text.push_str(more),
            _ => whole.push(part),
        }
    }
    whole
}

pub(super) fn bytes_of(part: Part) -> Vec<u8> {
    match part.content {
        Content::Text(text) | Content::Url(text) => text.into(),
        Content::Raw(raw) => raw.into(),
        Content::Data(data) => data.as_str().into(),
        _ => Vec::new(),
    }
}
