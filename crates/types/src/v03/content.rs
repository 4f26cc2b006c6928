//! Parts, messages and artifacts in 0.3.

use serde::{Deserialize, Serialize};

use super::{convert, nullable};
use crate::proto_json::Base64;
use crate::{self as model, Content, Json, Metadata};

/// 0.3 data must be an object. The official SDKs carry other values as `{"value": ...}` with this mark.
const WRAPPED: &str = "data_part_compat";

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "PartFields", into = "PartFields")]
pub(super) struct Part(model::Part);

#[derive(Default, Serialize, Deserialize)]
struct PartFields {
    #[serde(default)]
    kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<FileFields>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Json>,
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "Metadata::is_empty")]
    metadata: Metadata,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FileFields {
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<Base64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    uri: Option<String>,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "String::is_empty")]
    name: String,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "String::is_empty")]
    mime_type: String,
}

#[derive(Deserialize)]
struct WrappedData {
    value: Json,
}

pub(super) fn wrap_data(data: Json, metadata: &mut Metadata) -> Json {
    if data.is_object() {
        return data;
    }
    metadata.insert(WRAPPED.to_owned(), serde_json::Value::Bool(true).into());
    data.in_object("value")
}

pub(crate) fn unwrap_data(data: Json, metadata: &mut Metadata) -> Json {
    let wrapped = metadata.get(WRAPPED).is_some_and(|mark| mark.as_str() == "true");
    let Some(Ok(wrapper)) = wrapped.then(|| data.to::<WrappedData>()) else { return data };
    metadata.remove(WRAPPED);
    wrapper.value
}

impl TryFrom<PartFields> for Part {
    type Error = &'static str;

    fn try_from(fields: PartFields) -> Result<Self, Self::Error> {
        let PartFields { kind, text, file, data, mut metadata } = fields;
        let part = match (kind.as_str(), text, file, data) {
            ("text" | "", Some(text), None, None) => model::Part::text(text),
            ("data" | "", None, None, Some(data)) => {
                model::Part::data(unwrap_data(data, &mut metadata))
            }
            ("file" | "", None, Some(file), None) => match (file.bytes, file.uri) {
                (Some(bytes), None) => Ok(model::Part::raw(bytes.0)),
                (None, Some(uri)) => Ok(model::Part::url(uri)),
                _ => Err("a file needs exactly one of `bytes` and `uri`"),
            }?
            .with_filename(file.name)
            .with_media_type(file.mime_type),
            _ => {
                return Err(
                    "a part needs a `kind` of text, file or data, and the field of that name",
                );
            }
        };
        Ok(Self(model::Part { metadata, ..part }))
    }
}

impl From<Part> for PartFields {
    fn from(Part(part): Part) -> Self {
        let model::Part { content, mut metadata, filename, media_type } = part;
        let file = FileFields { name: filename, mime_type: media_type, ..FileFields::default() };
        let none = Self::default();
        let (kind, fields) = match content {
            Content::Text(text) => ("text", Self { text: Some(text), ..none }),
            Content::Raw(raw) => (
                "file",
                Self { file: Some(FileFields { bytes: Some(Base64(raw)), ..file }), ..none },
            ),
            Content::Url(url) => {
                ("file", Self { file: Some(FileFields { uri: Some(url), ..file }), ..none })
            }
            Content::Data(data) => {
                ("data", Self { data: Some(wrap_data(data, &mut metadata)), ..none })
            }
        };
        Self { kind: kind.to_owned(), metadata, ..fields }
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

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    User,
    Agent,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename = "message", rename_all = "camelCase")]
pub(crate) struct Message {
    message_id: String,
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "String::is_empty")]
    context_id: String,
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "String::is_empty")]
    task_id: String,
    role: Role,
    parts: Vec<Part>,
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "Metadata::is_empty")]
    metadata: Metadata,
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "Vec::is_empty")]
    extensions: Vec<String>,
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "Vec::is_empty")]
    reference_task_ids: Vec<String>,
}

impl From<model::Message> for Message {
    fn from(message: model::Message) -> Self {
        Self {
            message_id: message.message_id,
            context_id: message.context_id,
            task_id: message.task_id,
            role: if message.role == model::Role::Agent { Role::Agent } else { Role::User },
            parts: convert(message.parts),
            metadata: message.metadata,
            extensions: message.extensions,
            reference_task_ids: message.reference_task_ids,
        }
    }
}

impl From<Message> for model::Message {
    fn from(message: Message) -> Self {
        Self {
            message_id: message.message_id,
            context_id: message.context_id,
            task_id: message.task_id,
            role: match message.role {
                Role::User => model::Role::User,
                Role::Agent => model::Role::Agent,
            },
            parts: convert(message.parts),
            metadata: message.metadata,
            extensions: message.extensions,
            reference_task_ids: message.reference_task_ids,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Artifact {
    artifact_id: String,
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "String::is_empty")]
    name: String,
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "String::is_empty")]
    description: String,
    parts: Vec<Part>,
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "Metadata::is_empty")]
    metadata: Metadata,
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "Vec::is_empty")]
    extensions: Vec<String>,
}

impl From<model::Artifact> for Artifact {
    fn from(artifact: model::Artifact) -> Self {
        let model::Artifact { artifact_id, name, description, parts, metadata, extensions } =
            artifact;
        Self { artifact_id, name, description, parts: convert(parts), metadata, extensions }
    }
}

impl From<Artifact> for model::Artifact {
    fn from(artifact: Artifact) -> Self {
        let Artifact { artifact_id, name, description, parts, metadata, extensions } = artifact;
        Self { artifact_id, name, description, parts: convert(parts), metadata, extensions }
    }
}
