//! Parts, messages and artifacts in 0.3's proto.

use serde::{Deserialize, Serialize};

use super::message;
use crate::proto_json::Base64;
use crate::v03::content::{unwrap_data, wrap_data};
use crate::v03::convert;
use crate::{self as model, Content, Json, Metadata, Role};

pub(crate) const NEEDS_CONTENT: &str = "a part needs exactly one of `text`, `file` and `data`";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "PartFields", into = "PartFields")]
pub(crate) struct Part(model::Part);

message!(PartFields {
    text: Option<String> = "text",
    file: Option<FilePart> = "file",
    data: Option<DataPart> = "data",
    metadata: Metadata = "metadata",
});

message!(FilePart {
    file_with_uri: Option<String> = "fileWithUri",
    file_with_bytes: Option<Base64> = "fileWithBytes",
    mime_type: String = "mimeType",
    name: String = "name",
});

message!(DataPart { data: Option<Json> = "data" });

impl TryFrom<PartFields> for Part {
    type Error = &'static str;

    fn try_from(fields: PartFields) -> Result<Self, Self::Error> {
        let PartFields { text, file, data, mut metadata } = fields;
        let part = match (text, file, data) {
            (Some(text), None, None) => Ok(model::Part::text(text)),
            (None, None, Some(DataPart { data })) => match data {
                Some(data) if !data.is_object() => Err("`data.data` must be an object"),
                Some(data) => Ok(model::Part::data(unwrap_data(data, &mut metadata))),
                None => Ok(model::Part::data(serde_json::json!({}))),
            },
            (None, Some(file), None) => match (file.file_with_bytes, file.file_with_uri) {
                (Some(bytes), None) => Ok(model::Part::raw(bytes.0)),
                (None, Some(uri)) => Ok(model::Part::url(uri)),
                _ => Err("a file needs exactly one of `fileWithBytes` and `fileWithUri`"),
            }
            .map(|part| part.with_filename(file.name).with_media_type(file.mime_type)),
            _ => Err(NEEDS_CONTENT),
        };
        Ok(Self(model::Part { metadata, ..part? }))
    }
}

impl From<Part> for PartFields {
    fn from(Part(part): Part) -> Self {
        let model::Part { content, metadata, filename, media_type } = part;
        let file = FilePart { name: filename, mime_type: media_type, ..FilePart::default() };
        let mut fields = Self { metadata, ..Self::default() };
        match content {
            Content::Text(text) => fields.text = Some(text),
            Content::Raw(raw) => {
                fields.file = Some(FilePart { file_with_bytes: Some(Base64(raw)), ..file });
            }
            Content::Url(url) => fields.file = Some(FilePart { file_with_uri: Some(url), ..file }),
            Content::Data(data) => {
                fields.data = Some(DataPart { data: Some(wrap_data(data, &mut fields.metadata)) });
            }
        }
        fields
    }
}

impl From<model::Part> for Part {
    fn from(part: model::Part) -> Self {
        Self(part)
    }
}

impl From<Part> for model::Part {
    fn from(part: Part) -> Self {
        part.0
    }
}

message!(Message {
    message_id: String = "messageId",
    context_id: String = "contextId",
    task_id: String = "taskId",
    role: Role = "role",
    content: Vec<Part> = "content",
    metadata: Metadata = "metadata",
    extensions: Vec<String> = "extensions",
});

impl From<model::Message> for Message {
    fn from(message: model::Message) -> Self {
        let model::Message { message_id, context_id, task_id, role, metadata, extensions, .. } =
            message;
        let content = convert(message.parts);
        Self { message_id, context_id, task_id, role, content, metadata, extensions }
    }
}

impl From<Message> for model::Message {
    fn from(message: Message) -> Self {
        let Message { message_id, context_id, task_id, role, content, metadata, extensions } =
            message;
        let (parts, unset) = (convert(content), Self::default());
        Self { message_id, context_id, task_id, role, parts, metadata, extensions, ..unset }
    }
}

message!(Artifact {
    artifact_id: String = "artifactId",
    name: String = "name",
    description: String = "description",
    parts: Vec<Part> = "parts",
    metadata: Metadata = "metadata",
    extensions: Vec<String> = "extensions",
});

same_as_model!(Artifact = model::Artifact { artifact_id, name, description, metadata, extensions } lists { parts });
