//! Redacts a source's secrets in all that a turn shows or stores.

use std::borrow::Cow;
use std::sync::Arc;

use duta_trust::secrets::Redactor;
use duta_types::{Artifact, Content, Metadata, Part};

use super::{Emission, Failure, Outcome, StatusContent};

/// The redaction of one turn.
pub(crate) struct Redaction {
    pub(super) redactor: Arc<Redactor>,
    /// The text that is held back, by the id of its artifact. The end of a chunk is held back when
    /// it could be the start of a secret that the next chunk completes.
    held: Vec<(String, Part)>,
}

impl Redaction {
    pub(crate) fn new(redactor: Arc<Redactor>) -> Self {
        Self { redactor, held: Vec::new() }
    }

    pub(crate) fn emission(&mut self, emission: &mut Emission) {
        match emission {
            Emission::Progress(note) | Emission::AwaitingAuthorization(note) => self.note(note),
            Emission::Artifact { artifact, append, last_chunk } => {
                self.prepend_held(artifact, *append);
                self.artifact(artifact);
                if !*last_chunk {
                    self.hold_back(artifact);
                }
            }
            Emission::Bookmark(json) | Emission::Job(json) => self.redactor.json(json),
            Emission::Delegated(_) | Emission::Protection(_) | Emission::Queued(_) => {}
        }
    }

    pub(crate) fn end(&self, end: &mut Result<Outcome, Failure>) {
        match end {
            Ok(Outcome { result, message, memo, .. }) => {
                result.iter_mut().for_each(|artifact| self.artifact(artifact));
                self.note(message);
                memo.iter_mut().for_each(|memo| self.redactor.json(memo));
            }
            Err(Failure { reason, cause, .. }) => {
                self.text(reason);
                cause.iter_mut().for_each(|cause| self.text(cause));
            }
        }
    }

    /// Emits the text that was held back, now that no more chunks can follow.
    pub(crate) fn remainder(&mut self) -> impl Iterator<Item = Emission> {
        self.held.drain(..).map(|(id, part)| {
            let mut artifact = Artifact::new([part]);
            artifact.artifact_id = id;
            Emission::Artifact { artifact, append: true, last_chunk: false }
        })
    }

    /// Puts the text that was held back from an artifact in front of its next chunk.
    fn prepend_held(&mut self, chunk: &mut Artifact, append: bool) {
        let Some(index) = self.held.iter().position(|(id, _)| *id == chunk.artifact_id) else {
            return;
        };
        let (_, held) = self.held.swap_remove(index);
        match (&held.content, chunk.parts.first_mut().map(|part| &mut part.content)) {
            _ if !append => {}
            (Content::Text(start), Some(Content::Text(text))) => text.insert_str(0, start),
            (Content::Raw(start), Some(Content::Raw(bytes))) => {
                *bytes = [&start[..], bytes].concat().into();
            }
            _ => chunk.parts.insert(0, held),
        }
    }

    fn hold_back(&mut self, chunk: &mut Artifact) {
        let Some(last) = chunk.parts.last_mut() else { return };
        let end = match &mut last.content {
            Content::Text(text) => {
                Part::text(text.split_off(self.redactor.unfinished(text.as_bytes())))
            }
            Content::Raw(bytes) => Part::raw(bytes.split_off(self.redactor.unfinished(bytes))),
            _ => return,
        };
        if end.size() > 0 {
            let end = end.with_media_type(&last.media_type).with_filename(&last.filename);
            self.held.push((chunk.artifact_id.clone(), end));
        }
    }

    fn artifact(&self, artifact: &mut Artifact) {
        self.text(&mut artifact.name);
        self.text(&mut artifact.description);
        self.metadata(&mut artifact.metadata);
        artifact.parts.iter_mut().for_each(|part| self.part(part));
    }

    fn note(&self, note: &mut StatusContent) {
        self.metadata(&mut note.metadata);
        note.parts.iter_mut().for_each(|part| self.part(part));
    }

    fn part(&self, part: &mut Part) {
        self.text(&mut part.filename);
        self.metadata(&mut part.metadata);
        match &mut part.content {
            Content::Text(text) | Content::Url(text) => self.text(text),
            Content::Data(json) => self.redactor.json(json),
            Content::Raw(bytes) => {
                if let Cow::Owned(redacted) = self.redactor.bytes(bytes) {
                    *bytes = redacted.into();
                }
            }
            _ => {}
        }
    }

    fn metadata(&self, metadata: &mut Metadata) {
        metadata.values_mut().for_each(|value| self.redactor.json(value));
    }

    pub(super) fn text(&self, text: &mut String) {
        if let Cow::Owned(redacted) = self.redactor.text(text) {
            *text = redacted;
        }
    }
}

#[cfg(test)]
mod tests {
    use duta_trust::secrets::Secrets;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_secret_is_hidden_wherever_chunks_cut_it(size in 1_usize..30) {
            let mut secrets = Secrets::default();
            secrets.add("sk-live/0123456789");
            let mut redaction = Redaction::new(secrets.redactor().into());
            let whole = "a sk-live/0123456789 b sk-live%2F0123456789 c sk-li";
            let chunks = whole.as_bytes().chunks(size).enumerate().map(|(index, bytes)| {
                let artifact = Artifact::new([str::from_utf8(bytes).unwrap()]);
                let mut chunk = Emission::Artifact { artifact, append: index > 0, last_chunk: false };
                redaction.emission(&mut chunk);
                chunk
            });
            let chunks = Vec::from_iter(chunks);
            let mut redacted = String::new();
            for chunk in chunks.into_iter().chain(redaction.remainder()) {
                let Emission::Artifact { artifact, .. } = chunk else { unreachable!() };
                redacted.extend(artifact.parts.iter().filter_map(Part::as_text));
            }
            prop_assert_eq!(redacted, "a [hidden] b [hidden] c sk-li");
        }
    }
}
