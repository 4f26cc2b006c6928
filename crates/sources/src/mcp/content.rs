//! A tool's result, as the parts of an artifact: text, then data, then files and links.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use duta_engine::{Failure, Outcome};
use duta_skills::{CallContext, Filtered, ResultFilter, UnreadableReply, result};
use duta_types::{Content, EXCERPT_NOTICE, Json, Part, clip, text_around, wrapped_text};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::{Value, json};

use super::error::McpError;
use super::message;
use super::tool::McpTool;

const ERROR_CHARS: usize = 8000;

#[derive(Default)]
struct ResultContent {
    texts: Vec<String>,
    /// The files and the links.
    files: Vec<Part>,
}

pub(super) fn outcome(
    tool: &McpTool,
    result: Value,
    context: &CallContext,
) -> Result<Outcome, Failure> {
    let CallContext { turn, skill, filter, footer, is_read_only, .. } = context;
    let invalid = || tool.failure(&McpError::InvalidMessage, true, context);
    let result: CallToolResult = serde_json::from_value(result).map_err(|_| invalid())?;
    let mut content = ResultContent::default();
    result.content.into_iter().try_for_each(|block| content.add(block)).ok_or_else(invalid)?;
    let ResultContent { texts, files } = content;
    let text = texts.join("\n");
    let structured = result.structured_content.filter(|data| !data.is_null());
    let structured =
        structured.map(|data| message::unpack(&data).ok_or_else(invalid)).transpose()?;
    if result.is_error == Some(true) {
        let said = [&*text].into_iter().chain(structured.as_ref().map(Json::as_str));
        let settings = &tool.server.lister.settings;
        let said = Vec::from_iter(said.filter(|it| !it.is_empty()).map(|it| settings.redact(it)));
        let why = said.iter().find_map(|text| filter.quote(text));
        let why = why.or_else(|| said.first().map(|text| filter.quote_or_excuse(text)));
        let why = clip(why.as_deref().unwrap_or("it gave no reason"), ERROR_CHARS);
        return Err(Failure::new(format!("`{}` failed: {why}", skill.id)));
    }
    let in_text = || Json::parse(&text).ok().filter(|_| text.trim_start().starts_with(['{', '[']));
    // The Python SDKs give each item of a list as a text of its own.
    let in_texts = || {
        let are_rows = texts.len() > 1 && texts.iter().all(|it| it.trim_start().starts_with('{'));
        are_rows.then(|| Json::parse(&format!("[{}]", texts.join(","))).ok())?
    };
    let data = structured.or_else(in_text).or_else(in_texts);
    if data.is_none() && tool.promises_data {
        return Err(invalid());
    }
    let unreadable = |it: UnreadableReply| it.failure(&skill.id, *is_read_only);
    let Filtered { content: (text, data), note, .. } =
        filtered(text, data, filter).map_err(unreadable)?;
    let (mut mentions, mut shown) = (Vec::new(), Vec::new());
    for file in files {
        let (mention, file) = filtered_file(file, filter).map_err(unreadable)?;
        mentions.push(mention);
        shown.extend(file);
    }
    let text = match &data {
        Some(data) if text.is_empty() || repeats(&text, data) => {
            result::readable(data, turn.task_id())
        }
        // Another Duta's excerpt names a task of its own, which this server's callers cannot read.
        Some(data)
            if text.contains(EXCERPT_NOTICE)
                && let Some(others) = text_around(&text, data) =>
        {
            (result::readable(data, turn.task_id()) + "\n\n" + &others).trim_end().to_owned()
        }
        Some(data)
            if text.len() > result::TEXT_BYTES
                && let Some(json) = result::unwrapped(data) =>
        {
            result::readable(&json, turn.task_id())
        }
        None if text.is_empty() && mentions.is_empty() => "Done. The result was empty.".to_owned(),
        _ => text,
    };
    let lines: Vec<_> =
        [text].into_iter().filter(|text| !text.is_empty()).chain(mentions).collect();
    let text = Part::text(lines.join("\n") + &note + footer);
    Ok(Outcome::result([text].into_iter().chain(data.map(result::data)).chain(shown)))
}

/// Whether `text` only repeats `data`. The Python SDKs put a result that is no object in `result`,
/// and give each item of a list as a text of its own.
fn repeats(text: &str, data: &Json) -> bool {
    if !text.trim_start().starts_with(['{', '[']) {
        return false;
    } else if Json::parse(text).is_ok_and(|json| json == *data) {
        return true;
    }
    let values = serde_json::Deserializer::from_str(text).into_iter();
    let (Ok(values), Ok(data)) = (values.collect::<Result<Vec<Value>, _>>(), data.to::<Value>())
    else {
        return false;
    };
    let wrapped = data.as_object().filter(|it| it.len() == 1).and_then(|it| it.get("result"));
    let is_same = |data: &Value| {
        values == std::slice::from_ref(data) || data.as_array().is_some_and(|rows| *rows == values)
    };
    is_same(&data) || wrapped.is_some_and(is_same)
}

/// What a caller may see of a result's `text` and `data`. Text is left out where it may repeat a
/// field that the data has lost.
fn filtered(
    text: String,
    data: Option<Json>,
    filter: &ResultFilter,
) -> Result<Filtered<(String, Option<Json>)>, UnreadableReply> {
    let Some(data) = data else { return Ok(filter.text(text)?.map(|text| (text, None))) };
    if let Some(result) = filter.prunes().then(|| wrapped_text(&data)).flatten() {
        let wrap = |result: String| (result.clone(), Some(json!({ "result": result }).into()));
        return Ok(filter.text(result)?.map(wrap));
    }
    let data = filter.json(data)?;
    let keeps_text = !filter.hides() && !data.is_narrowed;
    let text = if keeps_text { filter.links(&text).into_owned() } else { String::new() };
    Ok(data.map(|data| (text, Some(data))))
}

/// A line on a file or a link, for callers that read only text, and what they may see of its part.
fn filtered_file(
    mut file: Part,
    filter: &ResultFilter,
) -> Result<(String, Option<Part>), UnreadableReply> {
    match &mut file.content {
        Content::Url(url) => {
            let shown = filter.links(url);
            let mention = format!("Link: {shown} ({})", filter.links(&file.filename));
            // A part's URL must be absolute.
            let is_whole = shown == *url;
            return Ok((mention, is_whole.then_some(file)));
        }
        Content::Raw(bytes) if filter.hides() => {
            let text = String::from_utf8(bytes.to_vec()).map_err(|_| UnreadableReply)?;
            *bytes = filter.hiding_only().text(text)?.content.into();
        }
        _ => {}
    }
    let (name, size) = (format!("file {}", file.filename), file.size());
    Ok((format!("Attached: {} ({}, {size} bytes).", name.trim_end(), file.media_type), Some(file)))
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
        self.files.push(Part::raw(bytes).with_media_type(media_type).with_filename(name));
        Some(())
    }
}
