//! Turns the parts of a task or a message into a tool's result.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use duta_engine::REPEAT;
use duta_types::{Content, Json, Part, Task, TaskState};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rmcp::model::{ContentBlock, Resource, ResourceContents};
use serde::Serialize;

use super::version::McpVersion;
use super::{payment, task_tool};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

/// A tool's result. Unlike `rmcp`'s type, it keeps the numbers of a structured result as they were
/// written.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ToolResult {
    content: Vec<ContentBlock>,
    #[serde(skip_serializing_if = "Option::is_none")]
    structured_content: Option<Json>,
    is_error: bool,
}

impl ToolResult {
    pub(super) fn text(text: impl Into<String>) -> Self {
        Self { content: vec![ContentBlock::text(text)], ..Self::default() }
    }

    /// Marks the result as an error. The structured content is dropped, since some clients check
    /// even an error against the tool's output schema.
    pub(super) fn into_error(self) -> Self {
        Self { is_error: true, structured_content: None, ..self }
    }

    pub(super) fn of_message(parts: &[Part], version: McpVersion) -> Self {
        Self::of(&[parts], version, true)
    }

    /// The result of a task. If the task has not ended, the result says how to continue it.
    pub(super) fn of_task(task: &Task, version: McpVersion) -> Self {
        let mut result = Self::of_state(task, version);
        if task.metadata.contains_key(REPEAT) {
            let note =
                "This call is a repeat. Nothing was run again: this is the first call's result.";
            result.content.push(ContentBlock::text(note));
        }
        result
    }

    fn of_state(task: &Task, version: McpVersion) -> Self {
        let state = task.status.state;
        if let Some(required) = payment::required(task) {
            let mut result = Self::text(required.as_str()).into_error();
            result.structured_content = Some(required.clone());
            let how = (!state.is_terminal()).then(|| task_tool::next_step_hint(task));
            result.content.extend(how.map(ContentBlock::text));
            return result;
        }
        let mut groups: Vec<&[Part]> = task.artifacts.iter().map(|it| &*it.parts).collect();
        if !state.is_settled() {
            groups.clear();
        }
        let is_done = state == TaskState::Completed;
        let mut result = Self::of(&groups, version, is_done);
        if let Some(message) = &task.status.message {
            // A failed task has its reason as an artifact too.
            let status_text =
                message.parts.iter().filter(|it| !it.as_text().is_some_and(|it| result.has(it)));
            let status_text: Vec<_> = status_text.cloned().collect();
            let status_text = Self::of(&[&status_text], version, is_done && groups.is_empty());
            result.content.extend(status_text.content);
            result.structured_content =
                result.structured_content.or(status_text.structured_content);
        }
        let closing_text = match state {
            TaskState::Completed => return result,
            TaskState::Canceled => Some("The task was canceled.".to_owned()),
            TaskState::Rejected => Some("The agent declined the task.".to_owned()),
            TaskState::Failed => result.content.is_empty().then(|| "The task failed.".to_owned()),
            _ => Some(task_tool::next_step_hint(task)),
        };
        result.content.extend(closing_text.map(ContentBlock::text));
        result.into_error()
    }

    /// Each group holds the parts of one artifact or message. Adjacent texts in a group are chunks
    /// of one text, and are joined.
    fn of(groups: &[&[Part]], version: McpVersion, may_structure: bool) -> Self {
        let parts = || groups.iter().copied().flatten();
        let mut result = Self::default();
        let are_texts = |a: &Part, b: &Part| a.as_text().and(b.as_text()).is_some();
        for run in groups.iter().flat_map(|group| group.chunk_by(are_texts)) {
            let texts = run.iter().filter_map(Part::as_text);
            result.content.extend(match run[0].as_text() {
                Some(_) => Some(ContentBlock::text(String::from_iter(texts))),
                None => file(&run[0], version),
            });
        }
        let data: Vec<_> = parts().filter_map(Part::as_data).collect();
        if let [lone] = data[..]
            && may_structure
            && (lone.is_object() || version.is_stateless())
        {
            result.structured_content = Some(lone.clone());
            if parts().any(|part| part.as_text().is_some()) {
                return result;
            }
        }
        let unshown: Vec<_> = match data[..] {
            [lone] if result.has(lone.as_str()) || result.has(&lone.pretty()) => Vec::new(),
            _ => data.iter().map(|data| ContentBlock::text(data.as_str())).collect(),
        };
        result.content.extend(unshown);
        result
    }

    /// Whether one of the result's texts contains `text` as whole lines.
    fn has(&self, text: &str) -> bool {
        self.content.iter().filter_map(ContentBlock::as_text).any(|block| {
            let mut starts = block.text.match_indices('\n').map(|(at, _)| at + 1).chain([0]);
            starts.any(|start| {
                let rest = block.text[start..].strip_prefix(text);
                rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('\n'))
            })
        })
    }
}

fn file(part: &Part, version: McpVersion) -> Option<ContentBlock> {
    let name = if part.filename.is_empty() { "file" } else { &part.filename };
    let stated = Some(&*part.media_type).filter(|stated| !stated.is_empty());
    let bytes = match &part.content {
        Content::Raw(bytes) => bytes,
        Content::Url(url) if version.has_links() => {
            let mut link = Resource::new(url, name);
            link.mime_type = stated.map(str::to_owned);
            return Some(ContentBlock::resource_link(link));
        }
        Content::Url(url) => return Some(ContentBlock::text(url)),
        _ => return None,
    };
    let media_type = stated.unwrap_or("application/octet-stream");
    let essence = duta_types::essence(media_type).to_ascii_lowercase();
    let is_text =
        essence.starts_with("text/") || essence.ends_with("json") || essence.ends_with("xml");
    let uri = || format!("attachment:{}", utf8_percent_encode(name, ESCAPED));
    let resource = match str::from_utf8(bytes) {
        _ if essence.starts_with("image/") => {
            return Some(ContentBlock::image(BASE64_STANDARD.encode(bytes), media_type));
        }
        _ if essence.starts_with("audio/") => {
            return Some(ContentBlock::audio(BASE64_STANDARD.encode(bytes), media_type));
        }
        Ok(text) if is_text => ResourceContents::text(text, uri()),
        _ => ResourceContents::blob(BASE64_STANDARD.encode(bytes), uri()),
    };
    Some(ContentBlock::resource(resource.with_mime_type(media_type)))
}
