//! Parts, messages and artifacts in 0.3.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::nullable;
use crate::proto_json::Base64;
use crate::{self as model, BySerde, Content, Json, Metadata, ObjectWriter, WriteJson};

/// 0.3 data must be an object. The official SDKs carry other values as `{"value": ...}` with this mark.
const WRAPPED: &str = "data_part_compat";

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "PartFields", into = "PartFields")]
pub(super) struct Part(model::Part);

#[derive(Default, Serialize, Deserialize)]
struct PartFields {
    #[serde(default)]
    kind: Cow<'static, str>,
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

pub(crate) fn wrap_data(data: Json, metadata: &mut Metadata) -> Json {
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
        let part = match (&*kind, text, file, data) {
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
        let model::Part { content, metadata, filename: name, media_type: mime_type } = part;
        let file = |bytes, uri| Some(FileFields { bytes, uri, name, mime_type });
        let mut fields = Self { kind: "file".into(), metadata, ..Self::default() };
        match content {
            Content::Raw(raw) => fields.file = file(Some(Base64(raw)), None),
            Content::Url(url) => fields.file = file(None, Some(url)),
            Content::Text(text) => (fields.kind, fields.text) = ("text".into(), Some(text)),
            Content::Data(data) => {
                fields.kind = "data".into();
                fields.data = Some(wrap_data(data, &mut fields.metadata));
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

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    User,
    Agent,
}

impl From<model::Role> for Role {
    fn from(role: model::Role) -> Self {
        if role == model::Role::Agent { Self::Agent } else { Self::User }
    }
}

impl From<Role> for model::Role {
    fn from(role: Role) -> Self {
        match role {
            Role::User => Self::User,
            Role::Agent => Self::Agent,
        }
    }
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

same_as_model!(Message = model::Message {
    message_id, context_id, task_id, role, metadata, extensions, reference_task_ids
} lists { parts });

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Artifact {
    artifact_id: String,
    #[serde(default, deserialize_with = "nullable")]
    name: String,
    #[serde(default, deserialize_with = "nullable")]
    description: String,
    parts: Vec<Part>,
    #[serde(default, deserialize_with = "nullable")]
    metadata: Metadata,
    #[serde(default, deserialize_with = "nullable")]
    extensions: Vec<String>,
}

same_as_model!(Artifact = model::Artifact { artifact_id, name, description, metadata, extensions } lists { parts });

impl WriteJson for Artifact {
    fn write_json(&self, out: &mut Vec<u8>) {
        ObjectWriter::write(out, |fields| {
            fields.add("artifactId", &self.artifact_id);
            fields.add_if_set("name", &self.name);
            fields.add_if_set("description", &self.description);
            fields.add("parts", &self.parts);
            fields.add_if_set("metadata", &self.metadata);
            fields.add_if_set("extensions", &self.extensions);
        });
    }
}

impl WriteJson for Part {
    fn write_json(&self, out: &mut Vec<u8>) {
        let PartFields { kind, text, file, data, metadata } = self.clone().into();
        ObjectWriter::write(out, |fields| {
            fields.add("kind", &*kind);
            fields.add_if_set("text", &text);
            file.into_iter().for_each(|file| fields.add("file", &BySerde(file)));
            fields.add_if_set("data", &data);
            fields.add_if_set("metadata", &metadata);
        });
    }
}
