//! Parts: the text, files and data inside messages and artifacts.

use bytes::Bytes;
use serde::de::{Error as _, IgnoredAny};
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::proto_json::{Base64, JsonStr, set_once};
use crate::{Json, Metadata, ObjectWriter, WriteJson};

pub(crate) const NEEDS_CONTENT: &str =
    "a part needs exactly one of `text`, `raw`, `url` and `data`";

/// One piece of a message or an artifact.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Part {
    /// What it holds.
    pub content: Content,
    /// Free-form fields.
    pub metadata: Metadata,
    /// The name of the file that it holds.
    pub filename: String,
    /// The content's media type.
    pub media_type: String,
}

/// What a [`Part`] holds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Content {
    /// Text.
    Text(String),
    /// A file's bytes.
    Raw(Bytes),
    /// Where a file is.
    Url(String),
    /// Any JSON value.
    Data(Json),
}

/// A media type without its parameters. It may be a bare word such as `text`, as cards have them.
pub fn essence(media_type: &str) -> &str {
    media_type.split(';').next().unwrap_or_default().trim()
}

impl Part {
    /// A text part.
    pub fn text(text: impl Into<String>) -> Self {
        Content::Text(text.into()).into()
    }

    /// A data part.
    pub fn data(data: impl Into<Json>) -> Self {
        Content::Data(data.into()).into()
    }

    /// A file, by its bytes.
    pub fn raw(bytes: impl Into<Bytes>) -> Self {
        Content::Raw(bytes.into()).into()
    }

    /// A file, by its address.
    pub fn url(url: impl Into<String>) -> Self {
        Content::Url(url.into()).into()
    }

    /// Sets the media type.
    pub fn with_media_type(self, media_type: impl Into<String>) -> Self {
        Self { media_type: media_type.into(), ..self }
    }

    /// Sets the file name.
    pub fn with_filename(self, filename: impl Into<String>) -> Self {
        Self { filename: filename.into(), ..self }
    }

    /// Adds a metadata field.
    pub fn with_metadata(mut self, key: impl Into<String>, value: impl Into<Json>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// The text, if this is a text part.
    pub fn as_text(&self) -> Option<&str> {
        match &self.content {
            Content::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The data, if this is a data part.
    pub fn as_data(&self) -> Option<&Json> {
        match &self.content {
            Content::Data(data) => Some(data),
            _ => None,
        }
    }

    /// The size of the content in bytes.
    pub fn size(&self) -> usize {
        match &self.content {
            Content::Text(text) | Content::Url(text) => text.len(),
            Content::Raw(bytes) => bytes.len(),
            Content::Data(data) => data.as_str().len(),
        }
    }
}

impl From<Content> for Part {
    fn from(content: Content) -> Self {
        Self {
            content,
            metadata: Metadata::new(),
            filename: String::new(),
            media_type: String::new(),
        }
    }
}

impl From<String> for Part {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<&str> for Part {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

impl Serialize for Part {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        match &self.content {
            Content::Text(text) => map.serialize_entry("text", text)?,
            Content::Raw(bytes) => map.serialize_entry("raw", &Base64(bytes.clone()))?,
            Content::Url(url) => map.serialize_entry("url", url)?,
            Content::Data(data) => map.serialize_entry("data", data)?,
        }
        if !self.metadata.is_empty() {
            map.serialize_entry("metadata", &self.metadata)?;
        }
        for (name, value) in [("filename", &self.filename), ("mediaType", &self.media_type)] {
            if !value.is_empty() {
                map.serialize_entry(name, value)?;
            }
        }
        map.end()
    }
}

impl WriteJson for Part {
    fn write_json(&self, out: &mut Vec<u8>) {
        ObjectWriter::write(out, |members| {
            match &self.content {
                Content::Text(text) => members.add("text", text),
                Content::Raw(bytes) => members.add("raw", &Base64(bytes.clone())),
                Content::Url(url) => members.add("url", url),
                Content::Data(data) => members.add("data", data),
            }
            members.add_if_set("metadata", &self.metadata);
            members.add_if_set("filename", &self.filename);
            members.add_if_set("mediaType", &self.media_type);
        });
    }
}

proto_message!(@object Part, |map| {
    let wrong = || A::Error::custom(NEEDS_CONTENT);
    let (mut content, mut metadata, mut filename, mut media_type) = (None, None, None, None);
    while let Some(JsonStr(key)) = map.next_key()? {
        let mut found = None;
        match &*key {
            "text" => found = map.next_value::<Option<_>>()?.map(Content::Text),
            "raw" => found = map.next_value::<Option<Base64>>()?.map(|raw| Content::Raw(raw.0)),
            "url" => found = map.next_value::<Option<_>>()?.map(Content::Url),
            // For a `google.protobuf.Value`, `null` is a value like any other.
            "data" => found = Some(Content::Data(map.next_value()?)),
            "metadata" => set_once(&mut metadata, map.next_value::<Option<_>>()?, "metadata")?,
            "filename" => set_once(&mut filename, map.next_value::<Option<_>>()?, "filename")?,
            "mediaType" | "media_type" => {
                set_once(&mut media_type, map.next_value::<Option<_>>()?, "mediaType")?;
            }
            _ => drop(map.next_value::<IgnoredAny>()?),
        }
        if found.is_some_and(|found| content.replace(found).is_some()) {
            return Err(wrong());
        }
    }
    Ok(Part {
        content: content.ok_or_else(wrong)?,
        metadata: metadata.flatten().unwrap_or_default(),
        filename: filename.flatten().unwrap_or_default(),
        media_type: media_type.flatten().unwrap_or_default(),
    })
});
