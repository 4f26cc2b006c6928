//! Tasks, messages and events in the text format.

use std::io;

use duta_types::{
    Artifact, Content, Message, Metadata, Part, StreamResponse, Task, TaskExt, TaskStatus,
    text_around,
};

use super::text::TextWriter;

pub(super) struct Renderer {
    pub(super) page: TextWriter,
    verbose: bool,
    /// The artifact whose parts were the last thing written.
    open_artifact: Option<String>,
}

impl Renderer {
    pub(super) fn new(verbose: bool) -> Self {
        Self { page: TextWriter::default(), verbose, open_artifact: None }
    }

    pub(super) fn task(&mut self, task: &Task, with_history: bool) -> io::Result<()> {
        self.identity(task)?;
        if let Some(time) = task.status.timestamp {
            self.page.field("Updated", time)?;
        }
        if let Some(generation) = task.generation.known() {
            self.page.field("Generation", generation)?;
        }
        self.metadata(&task.metadata)?;
        let history = if with_history || self.verbose { &task.history[..] } else { &[] };
        for message in history {
            self.page.field("History", message.role.name())?;
            self.parts("Text", &message.parts)?;
        }
        if history.is_empty() {
            self.answer(task, &TaskStatus::default())?;
        }
        // Some agents give a reason both as a status and as an artifact, for callers that read only one.
        let repeats = |said: &Message| task.artifacts.iter().any(|it| it.parts == said.parts);
        if self.verbose || !task.status.message.as_ref().is_some_and(repeats) {
            self.status_message(&task.status)?;
        }
        task.artifacts.iter().try_for_each(|artifact| self.artifact(artifact, &artifact.parts))
    }

    pub(super) fn message(&mut self, message: &Message) -> io::Result<()> {
        self.open_artifact = None;
        self.page.field("Message ID", &message.message_id)?;
        self.page.field("Task ID", &message.task_id)?;
        self.page.field("Context ID", &message.context_id)?;
        self.metadata(&message.metadata)?;
        self.parts("Text", &message.parts)
    }

    /// Writes what `event` adds to the task as it was `before`.
    pub(super) fn event(&mut self, before: &Task, event: &StreamResponse) -> io::Result<()> {
        match event {
            StreamResponse::Task(task) => {
                for artifact in &task.artifacts {
                    let id = &artifact.artifact_id;
                    let known = before.artifacts.iter().find(|known| known.artifact_id == *id);
                    match known.and_then(|known| added(&known.parts, &artifact.parts)) {
                        Some(parts) => self.chunk(artifact, &parts)?,
                        None => self.artifact(artifact, &artifact.parts)?,
                    }
                }
                self.answer(task, &before.status)?;
                self.progress(&before.status, &task.status)
            }
            StreamResponse::StatusUpdate(update) => self.progress(&before.status, &update.status),
            StreamResponse::ArtifactUpdate(update) if update.append => {
                self.chunk(&update.artifact, &update.artifact.parts)
            }
            StreamResponse::ArtifactUpdate(update) => {
                self.artifact(&update.artifact, &update.artifact.parts)
            }
            StreamResponse::Message(message) => self.message(message),
            StreamResponse::MessageUpdate(update) => {
                self.open_artifact = None;
                self.parts("Received", &update.message.parts)
            }
            StreamResponse::Error(error) => {
                self.open_artifact = None;
                self.page.field("Refused", format!("{} {}", error.code, error.message))
            }
            _ => Ok(()),
        }
    }

    /// Writes the task's id, context and state, which the next command needs.
    pub(super) fn identity(&mut self, task: &Task) -> io::Result<()> {
        self.open_artifact = None;
        self.page.field("Task ID", &task.id)?;
        self.page.field("Context ID", &task.context_id)?;
        self.page.field("State", task.status.state.name())?;
        if task.metadata.contains_key(duta_engine::REPEAT) {
            self.page.field("Repeat", "the message had come before, and did not run again")?;
        }
        Ok(())
    }

    /// Writes a change of status. The first state and the last are left to [`Self::identity`].
    fn progress(&mut self, before: &TaskStatus, now: &TaskStatus) -> io::Result<()> {
        let started = *before != TaskStatus::default();
        if started && now.state != before.state && !now.state.is_settled() {
            self.open_artifact = None;
            self.page.field("State", now.state.name())?;
        }
        if now.message == before.message { Ok(()) } else { self.status_message(now) }
    }

    /// Writes the answer that a settled task has only in its history, unless `shown` had it.
    fn answer(&mut self, task: &Task, shown: &TaskStatus) -> io::Result<()> {
        let is_new = |it: &&Message| shown.message.as_ref().is_none_or(|old| old.parts != it.parts);
        let answer = task.answer_in_history().filter(|_| task.status.state.is_settled());
        answer.filter(is_new).map_or(Ok(()), |answer| self.said("Text", answer))
    }

    fn said(&mut self, label: &'static str, message: &Message) -> io::Result<()> {
        self.open_artifact = None;
        self.page.close()?;
        self.parts(label, &message.parts)
    }

    fn status_message(&mut self, status: &TaskStatus) -> io::Result<()> {
        status.message.as_ref().map_or(Ok(()), |message| self.said("Status", message))
    }

    fn chunk(&mut self, artifact: &Artifact, parts: &[Part]) -> io::Result<()> {
        if parts.is_empty() || self.open_artifact.as_ref() == Some(&artifact.artifact_id) {
            return self.parts("Text", parts);
        }
        self.artifact(artifact, parts)
    }

    fn artifact(&mut self, artifact: &Artifact, parts: &[Part]) -> io::Result<()> {
        let Artifact { artifact_id, name, .. } = artifact;
        self.open_artifact = Some(artifact_id.clone());
        self.page.close()?;
        self.page.field("Artifact", if name.is_empty() { artifact_id } else { name })?;
        if self.verbose {
            self.page.field("Artifact ID", artifact_id)?;
            self.page.field("Description", &artifact.description)?;
        }
        self.metadata(&artifact.metadata)?;
        self.parts("Text", parts)
    }

    fn parts(&mut self, text_label: &'static str, parts: &[Part]) -> io::Result<()> {
        for (number, part) in (1..).zip(parts) {
            let around = parts
                .get(number)
                .filter(|_| !self.verbose)
                .and_then(|next| text_around(part.as_text()?, next.as_data()?));
            if around.as_ref().is_some_and(String::is_empty) {
                continue;
            }
            if self.verbose {
                self.page.field("Part", number)?;
                self.metadata(&part.metadata)?;
            }
            // An artifact's text parts are chunks of one text, but each part of a message stands alone.
            if self.open_artifact.is_none() {
                self.page.close()?;
            }
            let is_file = matches!(part.content, Content::Raw(_) | Content::Url(_));
            if is_file && part.filename.is_empty() {
                self.page.field("File", "(no name)")?;
            }
            if is_file || self.verbose {
                self.page.field("File", &part.filename)?;
                self.page.field("Media type", &part.media_type)?;
            }
            match &part.content {
                Content::Text(text) => {
                    self.page.extend(text_label, around.as_ref().unwrap_or(text))?
                }
                Content::Data(data) => self.page.block("Data", &data.pretty())?,
                Content::Url(url) => self.page.field("URL", url)?,
                _ => self.page.field("Size", format_args!("{} bytes", part.size()))?,
            }
        }
        Ok(())
    }

    fn metadata(&mut self, metadata: &Metadata) -> io::Result<()> {
        if !self.verbose || metadata.is_empty() {
            return Ok(());
        }
        self.page.field("Metadata", serde_json::to_string(metadata)?)
    }
}

/// What `now` has after `before`, if it begins with that. An agent may have joined text chunks.
fn added(before: &[Part], now: &[Part]) -> Option<Vec<Part>> {
    if let Some(rest) = now.strip_prefix(before) {
        return Some(rest.to_vec());
    }
    let text = |parts: &[Part]| parts.iter().map(Part::as_text).collect::<Option<String>>();
    let (before, now) = (text(before)?, text(now)?);
    let rest = now.strip_prefix(&before)?;
    Some((!rest.is_empty()).then(|| Part::text(rest)).into_iter().collect())
}
