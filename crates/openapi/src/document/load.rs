//! Reads a document's first file, and then every file that a request depends on.
//!
//! A further file that cannot be read is no error here. The operations that need it are omitted.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use duta_net::{Connector, NetError, NetErrorKind, Request, UrlSource};
use duta_types::MAX_VALUES;
use futures_util::{StreamExt, stream};
use http::header::{ACCEPT, HeaderMap, HeaderValue};
use serde_json::Value;
use tokio::io::AsyncReadExt;
use url::Url;

use super::subtypes::{Subtypes, mapped_reference};
use super::watch::FileRequest;
use super::{ApiDocument, DocumentFile, SCHEMA_LOCATIONS, parse::parse};
use crate::error::DocumentError;
use crate::options::without_credentials;
use crate::{ApiOptions, DocumentLocation, DocumentReading, DocumentWatch};

const MAX_FILES: usize = 10_000;
/// A parsed value takes more memory than its text, so the size limit also bounds their number.
const BYTES_PER_VALUE: usize = 16;
const CONCURRENT_READS: usize = 8;
const FETCH_TIMEOUT: Duration = Duration::from_secs(60);

/// Keywords under which a `$ref` is data, or has no bearing on a request.
const UNNEEDED: [&str; 7] =
    ["callbacks", "example", "value", "dataValue", "default", "enum", "const"];

/// Keywords whose members have names that an author chose, and which may look like keywords.
const NAMED: [&str; 7] = [
    "properties",
    "patternProperties",
    "dependentSchemas",
    "$defs",
    "definitions",
    "encoding",
    "examples",
];

/// The index of the file that holds a `$ref`, the `$ref`, and whether it names a response.
type PendingReference = (usize, String, bool);

impl ApiDocument {
    pub(crate) async fn load(
        location: &DocumentLocation,
        options: &ApiOptions,
        connector: &Connector,
    ) -> Result<Self, DocumentError> {
        let (url, typed_origin) = match location {
            DocumentLocation::File(path) => (file_url(path)?, None),
            DocumentLocation::Url(url) => (url.clone(), Some(url.origin())),
        };
        let values_left = (options.max_document / BYTES_PER_VALUE).max(MAX_VALUES);
        let mut loader =
            DocumentLoader { options, connector, bytes_left: options.max_document, values_left };
        let (found_at, bytes) = loader.read(&url, UrlSource::Operator).await?;
        let first = loader.parse_file(found_at, &bytes)?;
        let addresses = HashMap::from([(url, Ok(0)), (first.url.clone(), Ok(0))]);
        let mut document =
            Self { files: vec![first], addresses, typed_origin, subtypes: Subtypes::default() };
        document.load_references(loader).await?;
        document.subtypes = Subtypes::of(&document);
        Ok(document)
    }

    /// Parses one file, without loading the files that it refers to.
    #[cfg(feature = "fuzz")]
    pub(crate) fn of_bytes(bytes: &[u8]) -> Result<Self, DocumentError> {
        let (url, root) = (file_url(Path::new("/api"))?, parse(bytes, "api", &mut { MAX_VALUES })?);
        let (files, subtypes) = (vec![DocumentFile::new(url, root)], Subtypes::default());
        let mut document = Self { files, addresses: HashMap::new(), typed_origin: None, subtypes };
        document.subtypes = Subtypes::of(&document);
        Ok(document)
    }

    async fn load_references(
        &mut self,
        mut loader: DocumentLoader<'_>,
    ) -> Result<(), DocumentError> {
        let mut seen = HashSet::new();
        let mut pending = vec![(0, "#/paths".to_owned(), false)];
        loop {
            let wanted = self.walk(&mut pending, &mut seen);
            if wanted.is_empty() {
                return Ok(());
            }
            if self.addresses.len() + wanted.len() > MAX_FILES {
                let cause = format!("it refers to more than {MAX_FILES} files");
                return Err(DocumentError::new(cause, "bundle it into one"));
            }
            let wanted: Vec<_> = wanted.into_iter().map(|url| (self.trust(&url), url)).collect();
            let mut reads = stream::iter(wanted)
                .map(move |(trust, url)| async move { (loader.read(&url, trust).await, url) })
                .buffered(CONCURRENT_READS);
            while let Some((read, url)) = reads.next().await {
                let place = match read {
                    Ok((_, bytes)) if bytes.len() > loader.bytes_left => {
                        return Err(loader.too_large());
                    }
                    Ok((found_at, bytes)) => loader.parse_file(found_at, &bytes),
                    Err(problem) => Err(problem),
                };
                let place = place.map(|file| {
                    self.addresses.entry(file.url.clone()).or_insert(Ok(self.files.len()));
                    self.files.push(file);
                    self.files.len() - 1
                });
                self.addresses.insert(url.clone(), place.map_err(|cause| cause.of(&name(&url))));
            }
        }
    }

    /// Follows `pending` as far as the files at hand go, leaves in it the references that wait for
    /// another file, and returns those files.
    fn walk(
        &self,
        pending: &mut Vec<PendingReference>,
        seen: &mut HashSet<PendingReference>,
    ) -> BTreeSet<Url> {
        let mut wanted = BTreeSet::new();
        let mut waiting = Vec::new();
        while let Some((file, reference, is_response)) = pending.pop() {
            let from = self.root_of(file);
            if let Ok(Some(url)) = from.file_named_by(&reference)
                && !self.addresses.contains_key(&url)
            {
                wanted.insert(url);
                waiting.push((file, reference, is_response));
            } else if let Ok(target) = from.resolve(&reference) {
                let mut need = |file: usize, reference: &str, is_response: bool| {
                    if seen.insert((file, reference.to_owned(), is_response)) {
                        pending.push((file, reference.to_owned(), is_response));
                    }
                };
                // Only a response's header names and media types are needed, not its schemas.
                if is_response {
                    target.text("$ref").into_iter().for_each(|next| need(target.file, next, true));
                    continue;
                }
                let keys_are_names =
                    SCHEMA_LOCATIONS.iter().any(|location| reference.ends_with(location));
                each_reference(target.value, keys_are_names, &mut |found| match found {
                    DocumentDependency::Reference(reference) => need(target.file, reference, false),
                    DocumentDependency::Response(reference) => need(target.file, reference, true),
                    // Nothing leads from a parent to its subtypes, so any named schema may be one.
                    DocumentDependency::Discriminator => {
                        for location in SCHEMA_LOCATIONS {
                            need(0, &format!("#{location}"), false);
                            need(target.file, &format!("#{location}"), false);
                        }
                    }
                });
            }
        }
        *pending = waiting;
        wanted
    }
}

/// What makes a call depend on another part of the document.
enum DocumentDependency<'a> {
    Reference(&'a str),
    Response(&'a str),
    Discriminator,
}

fn each_reference(value: &Value, keys_are_names: bool, found: &mut impl FnMut(DocumentDependency)) {
    for item in value.as_array().into_iter().flatten() {
        each_reference(item, false, found);
    }
    for (key, member) in value.as_object().into_iter().flatten() {
        match (key.as_str(), member) {
            ("$ref", Value::String(reference)) => found(DocumentDependency::Reference(reference)),
            _ if keys_are_names => each_reference(member, false, found),
            ("responses", Value::Object(responses)) => {
                let references =
                    responses.values().filter_map(|response| response["$ref"].as_str());
                references.for_each(|reference| found(DocumentDependency::Response(reference)));
            }
            ("discriminator", _) if value.get("oneOf").or(value.get("anyOf")).is_none() => {
                found(DocumentDependency::Discriminator);
                let mapped = member["mapping"].as_object().into_iter().flat_map(|it| it.values());
                for target in mapped.chain([&member["defaultMapping"]]).filter_map(Value::as_str) {
                    found(DocumentDependency::Reference(&mapped_reference(target)));
                }
            }
            (key, _) if key.starts_with("x-") || UNNEEDED.contains(&key) => {}
            (key, _) => each_reference(member, NAMED.contains(&key), found),
        }
    }
}

#[derive(Clone, Copy)]
struct DocumentLoader<'a> {
    options: &'a ApiOptions,
    connector: &'a Connector,
    /// How many more bytes the document may have.
    bytes_left: usize,
    /// How many more values the document may have.
    values_left: usize,
}

impl DocumentLoader<'_> {
    /// The bytes at `url`, and where they were found.
    async fn read(self, url: &Url, trust: UrlSource) -> Result<(Url, Bytes), DocumentError> {
        let watch = match &self.options.reading {
            DocumentReading::Direct => None,
            DocumentReading::Watched(watch) => Some(&**watch),
            DocumentReading::Copied(copy) => {
                return copy.get(url).ok_or_else(|| unreadable("the last good copy lacks it"));
            }
        };
        let (found_at, bytes, headers) = match url.scheme() {
            "file" => (url.clone(), self.read_local(url, watch).await?, HeaderMap::new()),
            _ => self.fetch(url, trust, watch).await?,
        };
        watch.inspect(|watch| watch.has_read(url, &found_at, &bytes, &headers));
        Ok((found_at, bytes))
    }

    async fn read_local(
        self,
        url: &Url,
        watch: Option<&DocumentWatch>,
    ) -> Result<Bytes, DocumentError> {
        let path = url.to_file_path().map_err(|()| unreadable("it is on another host"))?;
        watch.inspect(|watch| watch.opening(url, path.clone()));
        let file = tokio::fs::File::open(path).await.map_err(unreadable)?;
        let mut bytes = Vec::new();
        let most = (self.options.max_document as u64).saturating_add(1);
        file.take(most).read_to_end(&mut bytes).await.map_err(unreadable)?;
        Ok(bytes.into())
    }

    async fn fetch(
        self,
        url: &Url,
        trust: UrlSource,
        watch: Option<&DocumentWatch>,
    ) -> Result<(Url, Bytes, HeaderMap), DocumentError> {
        let ApiOptions { base_url, max_document: limit, .. } = self.options;
        let accept = HeaderValue::from_static("application/json, application/yaml, */*;q=0.5");
        let request = Request::get(url.clone()).timeout(FETCH_TIMEOUT).follow_redirects();
        let is_signed_in = base_url.as_ref().is_some_and(|base| base.origin() == url.origin());
        if let Some(watch) = watch {
            let (request, connector) =
                (request.clone().header(ACCEPT, accept.clone()), self.connector.clone());
            watch.requesting(FileRequest {
                request,
                trust,
                is_signed_in,
                connector,
                limit: *limit,
            });
        }
        let request = match is_signed_in {
            true => request.headers(self.options.secret_headers()),
            false => request,
        };
        let failed = |error: NetError| match error.kind() {
            NetErrorKind::TooLarge => self.too_large(),
            NetErrorKind::Refused => {
                DocumentError::new(error.to_string(), "add it to egress.allow")
            }
            _ => DocumentError::new(
                error.to_string(),
                "check the address, and that its server is up",
            ),
        };
        let response = self.connector.send(request.header(ACCEPT, accept), trust).await;
        let response = response.map_err(failed)?;
        let fix = match response.status().as_u16() {
            200..300 => {
                let (found_at, headers) = (response.url().clone(), response.headers().clone());
                return Ok((found_at, response.bytes(*limit).await.map_err(failed)?, headers));
            }
            401 | 403 => "set headers and a base_url on the same origin, or save it as a file",
            _ => "check the address",
        };
        Err(DocumentError::new(format!("the server answered {}", response.status()), fix))
    }

    fn parse_file(&mut self, url: Url, bytes: &[u8]) -> Result<DocumentFile, DocumentError> {
        self.bytes_left =
            self.bytes_left.checked_sub(bytes.len()).ok_or_else(|| self.too_large())?;
        let root = parse(bytes, url.path(), &mut self.values_left)?;
        Ok(DocumentFile::new(url, root))
    }

    fn too_large(self) -> DocumentError {
        let limit = self.options.max_document;
        let cause = format!("the document is larger than the limit of {limit} bytes");
        DocumentError::new(cause, "raise limits.max_document, or publish a part of it")
    }
}

fn file_url(path: &Path) -> Result<Url, DocumentError> {
    let path = std::path::absolute(path).map_err(unreadable)?;
    Url::from_file_path(path).map_err(|()| unreadable("the path has no URL"))
}

fn unreadable(cause: impl std::fmt::Display) -> DocumentError {
    DocumentError::new(
        format!("cannot be read: {cause}"),
        "check the path, or give a URL its http:// or https://",
    )
}

fn name(url: &Url) -> String {
    match url.to_file_path() {
        Ok(path) if url.scheme() == "file" => path.display().to_string(),
        _ => without_credentials(url).into(),
    }
}
