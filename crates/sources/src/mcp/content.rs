//! A tool's result, as the parts of an artifact: text, then data, then files and links.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use duta_engine::{Failure, Outcome};
use duta_skills::result;
use duta_types::{Json, Part, clip};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;

use super::error::McpError;
use super::message;
use super::tool::McpTool;

const ERROR_CHARS: usize = 8000;

#[derive(Default)]
struct ResultContent {
    texts: Vec<String>,
    /// A line on each of `files`, for callers that read only text.
    mentions: Vec<String>,
    files: Vec<Part>,
}

pub(super) fn outcome(tool: &McpTool, result: Value, footer: &str) -> Result<Outcome, Failure> {
    let invalid = || tool.failure(&McpError::InvalidMessage, true);
    let result: CallToolResult = serde_json::from_value(result).map_err(|_| invalid())?;
    let mut content = ResultContent::default();
    result.content.into_iter().try_for_each(|block| content.add(block)).ok_or_else(invalid)?;
    let ResultContent { texts, mentions, files } = content;
    let text = texts.join("\n");
    let structured = result.structured_content.filter(|data| !data.is_null());
    let structured =
        structured.map(|data| message::unpack(&data).ok_or_else(invalid)).transpose()?;
    if result.is_error == Some(true) {
        let said = [&*text].into_iter().chain(structured.as_ref().map(Json::as_str));
        let why = said.into_iter().find(|text| !text.is_empty()).unwrap_or("it gave no reason");
        let why = tool.server.lister.settings.endpoint.redact(why);
        return Err(Failure::new(format!("`{}` failed: {}", tool.id, clip(&why, ERROR_CHARS))));
    }
    let in_text = || Json::parse(&text).ok().filter(|_| text.trim_start().starts_with(['{', '[']));
    let data = structured.or_else(in_text);
    if data.is_none() && tool.promises_data {
        return Err(invalid());
    }
    let text = match &data {
        Some(data) if text.is_empty() => result::readable(data),
        None if text.is_empty() && files.is_empty() => "Done. The result was empty.".to_owned(),
        _ => text,
    };
    let lines: Vec<_> =
        [text].into_iter().filter(|text| !text.is_empty()).chain(mentions).collect();
    let text = Part::text(lines.join("\n") + footer);
    Ok(Outcome::result([text].into_iter().chain(data.map(result::data)).chain(files)))
}

impl ResultContent {
    /// `None` if the block is not valid.
    fn add(&mut self, block: ContentBlock) -> Option<()> {
        match block {
            ContentBlock::Text(text) => self.texts.push(text.text),
            ContentBlock::Image(image) => self.attach(&image.data, Some(image.mime_type), "")?,
            ContentBlock::Audio(audio) => self.attach(&audio.data, Some(audio.mime_type), "")?,
            ContentBlock::Resource(embedded) => match embedded.resource {
                ResourceContents::TextResourceContents { text, .. } => self.texts.push(text),
                ResourceContents::BlobResourceContents { blob, mime_type, uri, .. } => {
                    self.attach(&blob, mime_type, uri.rsplit('/').next().unwrap_or_default())?;
                }
                _ => return None,
            },
            ContentBlock::ResourceLink(link) => {
                self.mentions.push(format!("Link: {} ({})", link.uri, link.name));
                let part = Part::url(link.uri).with_filename(link.name);
                self.files.push(part.with_media_type(link.mime_type.unwrap_or_default()));
            }
            _ => return None,
        }
        Some(())
    }

    fn attach(&mut self, base64: &str, media_type: Option<String>, name: &str) -> Option<()> {
        let bytes = STANDARD_NO_PAD.decode(base64.replace(['\n', '\r', '='], "")).ok()?;
        let media_type = media_type.unwrap_or_else(|| "application/octet-stream".to_owned());
        let file = format!("file {name}");
        let size = bytes.len();
        self.mentions.push(format!("Attached: {} ({media_type}, {size} bytes).", file.trim_end()));
        self.files.push(Part::raw(bytes).with_media_type(media_type).with_filename(name));
        Some(())
    }
}
