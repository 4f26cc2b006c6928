//! AIP's data items, as the parts of the model.

use serde::{Deserialize, Serialize};

use crate::proto_json::Base64;
use crate::v03::{unwrap_data, wrap_data};
use crate::{Content, Json, Metadata, Part};

/// A text, a file or an object. Other data is wrapped in an object, as in A2A 0.3.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "ItemFields", into = "ItemFields")]
pub struct DataItem(Part);

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ItemFields {
    #[serde(rename = "type")]
    kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mime_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    uri: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<Base64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<Metadata>,
}

impl DataItem {
    /// An item for each of `parts`.
    pub fn all(parts: Vec<Part>) -> Vec<Self> {
        parts.into_iter().map(Self).collect()
    }
}

impl From<DataItem> for Part {
    fn from(item: DataItem) -> Self {
        item.0
    }
}

impl TryFrom<ItemFields> for DataItem {
    type Error = &'static str;

    fn try_from(fields: ItemFields) -> Result<Self, Self::Error> {
        let ItemFields { kind, text, data, name, mime_type, uri, bytes, metadata } = fields;
        let mut metadata = metadata.unwrap_or_default();
        let content = match (&*kind, text, data, uri, bytes) {
            ("text", Some(text), None, None, None) => Content::Text(text),
            ("data", None, Some(data), None, None) => {
                Content::Data(unwrap_data(data, &mut metadata))
            }
            ("file", None, None, Some(uri), None) => Content::Url(uri),
            ("file", None, None, None, Some(bytes)) => Content::Raw(bytes.0),
            ("file", ..) => return Err("a file needs exactly one of `bytes` and `uri`"),
            _ => return Err("an item needs a `type` of text, file or data, and only that content"),
        };
        let (filename, media_type) = (name.unwrap_or_default(), mime_type.unwrap_or_default());
        Ok(Self(Part { content, metadata, filename, media_type }))
    }
}

impl From<DataItem> for ItemFields {
    fn from(DataItem(Part { content, mut metadata, filename, media_type }): DataItem) -> Self {
        let [name, mime_type] =
            [filename, media_type].map(|it| Some(it).filter(|it| !it.is_empty()));
        let of_kind = |kind: &str| Self { kind: kind.to_owned(), ..Self::default() };
        let fields = match content {
            Content::Text(text) => Self { text: Some(text), ..of_kind("text") },
            Content::Data(data) => {
                Self { data: Some(wrap_data(data, &mut metadata)), ..of_kind("data") }
            }
            Content::Url(uri) => Self { uri: Some(uri), name, mime_type, ..of_kind("file") },
            Content::Raw(raw) => {
                Self { bytes: Some(Base64(raw)), name, mime_type, ..of_kind("file") }
            }
        };
        Self { metadata: Some(metadata).filter(|it| !it.is_empty()), ..fields }
    }
}
