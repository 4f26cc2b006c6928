//! A peer's messages, artifacts and parts, in the shapes of any version.

use super::LenientReader;
use super::object::PeerObject;
use crate::proto_json::Base64;
use crate::v03::unwrap_data;
use crate::{Artifact, Binding, Error, ErrorKind, Json, Message, Metadata, Part, Role, Version};

impl LenientReader {
    pub(super) fn message(self, message: &PeerObject<'_>) -> Result<Message, Error> {
        let role = match message.enum_name("role", "role").as_deref() {
            Some("user") => Role::User,
            Some("agent" | "assistant" | "model") => Role::Agent,
            _ => message.or_default("role").unwrap_or_default(),
        };
        let parts = if message.has("parts") { "parts" } else { "content" };
        Ok(Message {
            message_id: message.id("messageId")?,
            context_id: message.id("contextId")?,
            task_id: message.id("taskId")?,
            role,
            parts: message.list(parts, |part| self.part(part))?,
            metadata: message.or_default("metadata")?,
            extensions: message.or_default("extensions")?,
            reference_task_ids: message.or_default("referenceTaskIds")?,
        })
    }

    pub(super) fn artifact(self, artifact: &PeerObject<'_>) -> Result<Artifact, Error> {
        Ok(Artifact {
            artifact_id: artifact.id("artifactId")?,
            name: artifact.or_default("name")?,
            description: artifact.or_default("description")?,
            parts: artifact.list("parts", |part| self.part(part))?,
            metadata: artifact.or_default("metadata")?,
            extensions: artifact.or_default("extensions")?,
            start_generation: artifact.or_unset("startGeneration"),
            end_generation: artifact.or_unset("endGeneration"),
            role: artifact.or_unset("role"),
            updated_at: artifact.time("updatedAt"),
        })
    }

    /// A part whose content is not known, or is two things, is an error, since a result would be lost.
    fn part(self, part: &PeerObject<'_>) -> Result<Part, Error> {
        let mut metadata = part.or_default("metadata")?;
        let text: Option<String> = part.get("text")?;
        let mut contents = Vec::from_iter(part.object("file", file)?);
        contents.extend(part.get::<Base64>("raw")?.map(|raw| Part::raw(raw.0)));
        contents.extend(part.get::<String>("url")?.map(Part::url));
        contents.extend(self.data(part, &mut metadata)?.map(Part::data));
        // Some writers leave out an empty text, and others write one beside the real content.
        if text.as_ref().is_some_and(|text| !text.is_empty()) || contents.is_empty() {
            let is_text = || part.enum_name("kind", "").is_some_and(|kind| kind == "text");
            contents.extend(text.or_else(|| is_text().then(String::new)).map(Part::text));
        }
        if contents.is_empty() && part.is_null("data") {
            contents.push(Part::data(serde_json::Value::Null));
        }
        let Ok([found]) = <[Part; 1]>::try_from(contents) else {
            return Err(Error::new(ErrorKind::InvalidParams, "needs one text, file or data"));
        };
        Ok(Part {
            content: found.content,
            metadata,
            filename: part.get("filename")?.unwrap_or(found.filename),
            media_type: part.get("mediaType")?.unwrap_or(found.media_type),
        })
    }

    fn data(self, part: &PeerObject<'_>, metadata: &mut Metadata) -> Result<Option<Json>, Error> {
        // 0.3's proto has the data one level further in, and its parts have no `kind`.
        let is_nested = self.1 == Version::V0_3 && self.0 != Binding::JsonRpc && !part.has("kind");
        let nested = is_nested.then(|| part.object("data", |it| it.get("data")).ok()??).flatten();
        let data: Option<Json> = nested.or(part.get("data")?);
        Ok(data.map(|data| unwrap_data(data, metadata)))
    }
}

/// Reads the `file` of a part in 0.3, on any binding.
fn file(file: &PeerObject<'_>) -> Result<Part, Error> {
    let bytes: Option<Base64> = file.get("bytes")?.or(file.get("fileWithBytes")?);
    let uri: Option<String> = file.get("uri")?.or(file.get("fileWithUri")?);
    let part = match (bytes, uri.filter(|uri| !uri.is_empty())) {
        (Some(bytes), None) => Part::raw(bytes.0),
        (bytes, Some(uri)) if bytes.as_ref().is_none_or(|it| it.0.is_empty()) => Part::url(uri),
        _ => return Err(Error::new(ErrorKind::InvalidParams, "needs either `bytes` or `uri`")),
    };
    let (name, media_type): (String, String) =
        (file.or_default("name")?, file.or_default("mimeType")?);
    Ok(part.with_filename(name).with_media_type(media_type))
}
