//! Turns the parts of a task or a message into a tool's result.

use duta_engine::REPEAT;
use duta_types::{
    BySerde, EXCERPT_NOTICE, Json, ObjectWriter, Part, Task, TaskState, WriteJson, has_lines,
    shows_data,
};
use rmcp::model::ContentBlock;

use super::version::McpVersion;
use super::{file, payment, task_tool};

/// Some hosts show their model both the text and the structured content. Up to this size that costs little.
const SMALL_DATA_BYTES: usize = 1 << 10;
/// Claude Desktop fails a call whose result is over a megabyte.
const MAX_CONTENT_BYTES: usize = 990_000;

/// What decides the form of a client's results.
#[derive(Clone, Copy)]
pub(super) struct ResultForm {
    pub(super) version: McpVersion,
    /// Whether the client has asked for all of the data and files, as a program does.
    pub(super) is_whole: bool,
    /// Whether the client has a tool with which to read on in a result whose text is shortened.
    pub(super) reads_on: bool,
    pub(super) data: DataUse,
}

/// When the called tool's data goes beside its text, as structured content.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum DataUse {
    #[default]
    WhenSmall,
    /// The tool has an output schema, so clients refuse a result that has no structured content.
    Always,
    /// The text says more than the data, and several hosts would show their model only the data.
    Never,
}

/// A tool's result. Unlike `rmcp`'s type, it keeps the numbers of a structured result as they were
/// written.
#[derive(Default)]
pub(super) struct ToolResult {
    content: Vec<ContentBlock>,
    structured_content: Option<Json>,
    is_error: bool,
}

impl WriteJson for ToolResult {
    fn write_json(&self, out: &mut Vec<u8>) {
        ObjectWriter::write(out, |result| {
            result.add("content", &Vec::from_iter(self.content.iter().map(Block)));
            result.add_if_set("structuredContent", &self.structured_content);
            result.add("isError", &self.is_error);
        });
    }
}

/// Writes a block. Its text, if it has one, is most of a result.
struct Block<'a>(&'a ContentBlock);

impl WriteJson for Block<'_> {
    fn write_json(&self, out: &mut Vec<u8>) {
        let Some(block) = self.0.as_text() else { return BySerde(self.0).write_json(out) };
        ObjectWriter::write(out, |object| {
            object.add("type", "text");
            object.add("text", &block.text);
        });
    }
}

impl Block<'_> {
    fn written_bytes(&self) -> usize {
        let mut out = Vec::new();
        self.write_json(&mut out);
        out.len()
    }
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

    /// Changes each of its texts.
    pub(super) fn reworded(mut self, reword: impl Fn(&str) -> String) -> Self {
        for block in &mut self.content {
            if let Some(text) = block.as_text().map(|it| reword(&it.text)) {
                *block = ContentBlock::text(text);
            }
        }
        self
    }

    pub(super) fn of_message(parts: &[Part], form: ResultForm) -> Self {
        Self::of(&[parts], form, true).fitted(form)
    }

    /// The result of a task. If the task has not ended, the result says how to continue it.
    pub(super) fn of_task(task: &Task, form: ResultForm) -> Self {
        let mut result = Self::of_state(task, form).fitted(form);
        if task.metadata.contains_key(REPEAT) {
            let note =
                "This call is a repeat. Nothing was run again: this is the first call's result.";
            result.content.push(ContentBlock::text(note));
        }
        result
    }

    fn of_state(task: &Task, form: ResultForm) -> Self {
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
        let mut result = Self::of(&groups, form, is_done);
        if let Some(message) = &task.status.message {
            // A failed task has its reason as an artifact too.
            let status_text =
                message.parts.iter().filter(|it| !it.as_text().is_some_and(|it| result.has(it)));
            let status_text: Vec<_> = status_text.cloned().collect();
            let status_text = Self::of(&[&status_text], form, is_done && groups.is_empty());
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
    fn of(groups: &[&[Part]], form: ResultForm, may_structure: bool) -> Self {
        let parts = || groups.iter().copied().flatten();
        let mut result = Self::default();
        let are_texts = |a: &Part, b: &Part| a.as_text().and(b.as_text()).is_some();
        for run in groups.iter().flat_map(|group| group.chunk_by(are_texts)) {
            let texts = run.iter().filter_map(Part::as_text);
            result.content.extend(match run[0].as_text() {
                // Claude's API refuses a block of text that is blank.
                Some(_) => Some(String::from_iter(texts))
                    .filter(|it| !it.trim().is_empty())
                    .map(ContentBlock::text),
                None => file::block(&run[0], form),
            });
        }
        if form.data == DataUse::Never && !form.is_whole && !result.content.is_empty() {
            return result;
        }
        let data: Vec<_> = parts().filter_map(Part::as_data).collect();
        if let [lone] = data[..]
            && may_structure
            && (lone.is_object() || form.version.is_stateless())
            && (form.is_whole
                || form.data == DataUse::Always
                || (lone.as_str().len() <= SMALL_DATA_BYTES && !result.has_notice_before(lone)))
        {
            result.structured_content = Some(lone.clone());
            if parts().filter_map(Part::as_text).any(|text| !text.trim().is_empty()) {
                return result;
            }
        }
        let is_shown = |text: &str, data| {
            shows_data(text, data)
                && ((form.reads_on && !form.is_whole) || !text.contains(EXCERPT_NOTICE))
        };
        let unshown: Vec<_> = match data[..] {
            [lone] if result.texts().any(|text| is_shown(text, lone)) => Vec::new(),
            _ => data.iter().map(|data| ContentBlock::text(data.as_str())).collect(),
        };
        result.content.extend(unshown);
        result
    }

    /// Whether the text says something before it repeats `data`, such as that this is only a page.
    /// Several hosts show their model only the structured content, if there is any.
    fn has_notice_before(&self, data: &Json) -> bool {
        self.texts().any(|text| has_lines(text, data.as_str()) && !text.starts_with(data.as_str()))
    }

    /// Gives the result some content if it has none, and no more than every host takes.
    fn fitted(mut self, form: ResultForm) -> Self {
        if self.content.is_empty() {
            self.content.push(ContentBlock::text("Done. The result was empty."));
        }
        // JSON writes one byte of text as six at most, which spares most results the measuring.
        let bound = |block: &ContentBlock| Some(6 * block.as_text()?.text.len());
        let bound: Option<usize> = self.content.iter().map(bound).sum();
        if form.is_whole || bound.is_some_and(|bytes| bytes <= MAX_CONTENT_BYTES) {
            return self;
        }
        let (mut room, mut is_cut) = (MAX_CONTENT_BYTES, false);
        self.content.retain_mut(|block| {
            let mut bytes = Block(block).written_bytes();
            is_cut |= bytes > room;
            // Half of the room is left for what follows, such as the way to go on with the task.
            while bytes > room
                && let Some(text) = block.as_text().map(|it| &it.text).filter(|it| it.len() > 1_000)
            {
                let kept = text.floor_char_boundary((text.len() / 2).min(room / 2));
                *block = ContentBlock::text(format!("{}…", &text[..kept]));
                bytes = Block(block).written_bytes();
            }
            room.checked_sub(bytes).map(|left| room = left).is_some()
        });
        if is_cut {
            // It goes first, since some hosts show only the start of a long result.
            let note = "This result is too large, and only a part is shown. The stored task has all \
                        of it, and `duta task download` saves that.";
            self.content.insert(0, ContentBlock::text(note));
        }
        self
    }

    /// Whether one of the result's texts contains `text` as whole lines.
    fn has(&self, text: &str) -> bool {
        self.texts().any(|own| has_lines(own, text))
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        self.content.iter().filter_map(ContentBlock::as_text).map(|block| block.text.as_str())
    }
}
