//! From tasks and their events straight to the bytes of A2A 1.0, since nearly every reply is one.
//!
//! The bytes are those that their ProtoJSON would give, and a test holds the two together.

use super::from_json;
use super::record::Writer;
use crate::{
    Artifact, Content, Error, ListTasksResponse, Message, Metadata, Part, SendMessageResponse,
    StreamResponse, Task, TaskArtifactUpdateEvent, TaskStatus, TaskStatusUpdateEvent,
};

type Written = Result<(), Error>;

/// A part of the model that is a message of `lf.a2a.v1`.
pub(crate) trait Fields {
    fn write(&self, out: &mut Writer) -> Written;

    /// Appends the message.
    fn append_to(&self, out: &mut Vec<u8>) -> Written {
        let mut writer = Writer::with_capacity(512);
        self.write(&mut writer).map(|()| writer.finish(out))
    }
}

impl Fields for SendMessageResponse {
    fn write(&self, out: &mut Writer) -> Written {
        match self {
            Self::Task(task) => out.messages(1, [task]),
            Self::Message(message) => out.messages(2, [message]),
        }
    }
}

impl Fields for StreamResponse {
    fn write(&self, out: &mut Writer) -> Written {
        match self {
            Self::Task(task) => out.messages(1, [task]),
            Self::Message(message) => out.messages(2, [message]),
            Self::StatusUpdate(update) => out.messages(3, [update]),
            Self::ArtifactUpdate(update) => out.messages(4, [update]),
        }
    }
}

impl Fields for ListTasksResponse {
    fn write(&self, out: &mut Writer) -> Written {
        out.messages(1, &self.tasks)?;
        out.text(2, &self.next_page_token);
        out.number(3, self.page_size.into());
        out.number(4, self.total_size.into());
        Ok(())
    }
}

impl Fields for Task {
    fn write(&self, out: &mut Writer) -> Written {
        let Self { id, context_id, status, artifacts, history, metadata } = self;
        out.text(1, id);
        out.text(2, context_id);
        out.messages(3, [status])?;
        out.messages(4, artifacts)?;
        out.messages(5, history)?;
        out.metadata(6, metadata)
    }
}

impl Fields for TaskStatus {
    fn write(&self, out: &mut Writer) -> Written {
        let Self { state, message, timestamp } = self;
        out.number(1, state.number().into());
        out.messages(2, message)?;
        timestamp.iter().for_each(|time| out.nested(3, |out| out.timestamp(*time)));
        Ok(())
    }
}

impl Fields for Message {
    fn write(&self, out: &mut Writer) -> Written {
        out.text(1, &self.message_id);
        out.text(2, &self.context_id);
        out.text(3, &self.task_id);
        out.number(4, self.role.number().into());
        out.messages(5, &self.parts)?;
        out.metadata(6, &self.metadata)?;
        out.texts(7, &self.extensions);
        out.texts(8, &self.reference_task_ids);
        Ok(())
    }
}

impl Fields for Artifact {
    fn write(&self, out: &mut Writer) -> Written {
        let Self { artifact_id, name, description, parts, metadata, extensions } = self;
        out.text(1, artifact_id);
        out.text(2, name);
        out.text(3, description);
        out.messages(4, parts)?;
        out.metadata(5, metadata)?;
        out.texts(6, extensions);
        Ok(())
    }
}

impl Fields for Part {
    fn write(&self, out: &mut Writer) -> Written {
        let Self { content, metadata, filename, media_type } = self;
        match content {
            Content::Text(text) => out.bytes(1, text.as_bytes()),
            Content::Raw(bytes) => out.bytes(2, bytes),
            Content::Url(url) => out.bytes(3, url.as_bytes()),
            Content::Data(data) => out.nested(4, |out| from_json::value(out, data))?,
        }
        out.metadata(5, metadata)?;
        out.text(6, filename);
        out.text(7, media_type);
        Ok(())
    }
}

impl Fields for TaskStatusUpdateEvent {
    fn write(&self, out: &mut Writer) -> Written {
        let Self { task_id, context_id, status, metadata } = self;
        out.text(1, task_id);
        out.text(2, context_id);
        out.messages(3, [status])?;
        out.metadata(4, metadata)
    }
}

impl Fields for TaskArtifactUpdateEvent {
    fn write(&self, out: &mut Writer) -> Written {
        let Self { task_id, context_id, artifact, append, last_chunk, metadata } = self;
        out.text(1, task_id);
        out.text(2, context_id);
        out.messages(3, [artifact])?;
        out.number(4, (*append).into());
        out.number(5, (*last_chunk).into());
        out.metadata(6, metadata)
    }
}

/// Fields that are left out at their defaults.
impl Writer {
    fn text(&mut self, number: u32, text: &str) {
        if !text.is_empty() {
            self.bytes(number, text.as_bytes());
        }
    }

    fn texts(&mut self, number: u32, texts: &[String]) {
        texts.iter().for_each(|text| self.bytes(number, text.as_bytes()));
    }

    fn number(&mut self, number: u32, value: i64) {
        if value != 0 {
            self.varint(number, value.cast_unsigned());
        }
    }

    pub(super) fn timestamp(&mut self, time: crate::Timestamp) {
        (1..).zip(time.parts()).for_each(|(number, part)| self.number(number, part));
    }

    fn messages<'a, T: Fields + 'a>(
        &mut self,
        number: u32,
        messages: impl IntoIterator<Item = &'a T>,
    ) -> Written {
        messages.into_iter().try_for_each(|message| self.nested(number, |out| message.write(out)))
    }

    /// A `google.protobuf.Struct`.
    fn metadata(&mut self, number: u32, metadata: &Metadata) -> Written {
        if metadata.is_empty() {
            return Ok(());
        }
        self.nested(number, |out| {
            metadata.iter().try_for_each(|(key, value)| {
                out.nested(1, |entry| {
                    entry.bytes(1, key.as_bytes());
                    entry.nested(2, |out| from_json::value(out, value))
                })
            })
        })
    }
}
