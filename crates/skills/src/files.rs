//! File parts as the fields of an input that take a file.

use std::time::Duration;

use duta_engine::{Failure, HumanSize};
use duta_net::{Connector, NetErrorKind, Request, UrlSource};
use duta_types::{Content, Error, ErrorKind, ExactJson, Part, clip, file_base64};
use serde_json::{Value, json};

const FETCH_TIMEOUT: Duration = Duration::from_secs(60);

/// The fields of a skill that take files, and the way to fetch one that is given by its URL.
#[derive(Clone)]
pub struct UploadFields {
    /// The name of each field, and whether it takes several files.
    fields: Vec<(String, bool)>,
    connector: Connector,
    /// The most bytes to fetch for one call.
    max_bytes: usize,
}

pub(crate) fn is_file(part: &Part) -> bool {
    matches!(part.content, Content::Raw(_) | Content::Url(_))
}

/// Puts each of `files` in the field that its metadata names as `field`, or else in the only one
/// that is free. It refuses a file that has no place, and a URL that could never be fetched.
pub(crate) fn attach<'a>(
    skill_id: &str,
    file_fields: Option<&UploadFields>,
    input: Option<&'a mut ExactJson>,
    files: Vec<Part>,
) -> Result<Option<&'a mut ExactJson>, Error> {
    match (file_fields, input) {
        (Some(fields), Some(input)) if input.value.is_object() => {
            files.into_iter().try_for_each(|file| fields.place(file, &mut input.value))?;
            fields
                .uploads(&mut input.value)
                .into_iter()
                .try_for_each(|upload| fields.url(upload).map(drop))?;
            Ok(Some(input))
        }
        (_, input) if files.is_empty() => Ok(input),
        _ => Err(Error::new(
            ErrorKind::ContentTypeNotSupported,
            format!("`{skill_id}` takes text or data, and no files"),
        )),
    }
}

impl UploadFields {
    /// Finds the file fields in the schema of an OpenAPI operation.
    pub fn of(schema: &Value, connector: &Connector, max_bytes: usize) -> Option<Self> {
        let is_upload =
            |schema: &Value| schema["properties"]["base64"]["contentEncoding"] == "base64";
        let fields = schema["properties"].as_object()?.iter().filter_map(|(name, field)| {
            let several = is_upload(&field["items"]);
            (several || is_upload(field)).then(|| (name.clone(), several))
        });
        let fields: Vec<_> = fields.collect();
        (!fields.is_empty()).then(|| Self { fields, connector: connector.clone(), max_bytes })
    }

    /// Replaces each URL in `input` with the file that it names.
    pub async fn fetch(&self, input: &mut Value) -> Result<(), Failure> {
        let mut room = self.max_bytes;
        for upload in self.uploads(input) {
            let Some(url) = self.url(upload).map_err(|error| error.to_string())? else { continue };
            let failed = |why: &str| {
                Failure::new(format!("A file could not be fetched, so nothing was sent: {why}."))
            };
            let request = Request::get(url).follow_redirects().timeout(FETCH_TIMEOUT);
            let response = self
                .connector
                .send(request, UrlSource::Untrusted)
                .await
                .map_err(|error| failed(&error.to_string()))?;
            if !response.status().is_success() {
                return Err(failed(&format!("its server answered {}", response.status())));
            }
            let bytes = response.bytes(room).await.map_err(|error| match error.kind() {
                NetErrorKind::TooLarge => failed(&format!(
                    "the files are larger than {} (limits.max_reply)",
                    HumanSize(self.max_bytes)
                )),
                _ => failed(&error.to_string()),
            })?;
            room -= bytes.len();
            upload["base64"] = file_base64::encode(&bytes).into();
        }
        Ok(())
    }

    fn place(&self, file: Part, input: &mut Value) -> Result<(), Error> {
        let named = file.metadata.get("field").and_then(|name| name.to::<String>().ok());
        let mut free = self.fields.iter().filter(|(name, several)| {
            named.as_ref().is_none_or(|named| named == name)
                && (input[name].is_null() || *several && input[name].is_array())
        });
        let (Some((name, several)), None) = (free.next(), free.next()) else {
            let names: Vec<_> = self.fields.iter().map(|(name, _)| format!("`{name}`")).collect();
            let problem = format!(
                "a file has no one free field to go in; the skill takes {}, which a part's metadata can name as `field`",
                names.join(", ")
            );
            return Err(Error::field("message.parts", problem));
        };
        let mut upload = match file.content {
            Content::Raw(bytes) => json!({ "base64": file_base64::encode(&bytes) }),
            Content::Url(url) => json!({ "url": url }),
            _ => return Ok(()),
        };
        for (key, text) in [("filename", file.filename), ("mediaType", file.media_type)] {
            if !text.is_empty() {
                upload[key] = text.into();
            }
        }
        match &mut input[name] {
            Value::Array(uploads) => uploads.push(upload),
            empty => *empty = if *several { json!([upload]) } else { upload },
        }
        Ok(())
    }

    fn uploads<'a>(&self, input: &'a mut Value) -> Vec<&'a mut Value> {
        let given = input.as_object_mut().into_iter().flatten();
        let files = given.filter(|(name, _)| self.fields.iter().any(|(field, _)| field == *name));
        let uploads = files.flat_map(|(_, value)| match value {
            Value::Array(several) => several.as_mut_slice(),
            one => std::slice::from_mut(one),
        });
        uploads.collect()
    }

    fn url(&self, upload: &Value) -> Result<Option<url::Url>, Error> {
        let Some(text) = upload["url"].as_str() else { return Ok(None) };
        let refuse =
            |why: String| Error::field("message.parts", format!("a file cannot be fetched: {why}"));
        let url =
            text.parse().map_err(|_| refuse(format!("{:?} is not a URL", clip(text, 100))))?;
        self.connector
            .check(&url, UrlSource::Untrusted)
            .map_err(|error| refuse(error.to_string()))?;
        Ok(Some(url))
    }
}
