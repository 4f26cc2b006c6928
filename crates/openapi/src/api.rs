//! An API as its document describes it, and what is needed to load one.

use std::fmt;
use std::path::{Path, PathBuf};

use duta_net::Connector;
use duta_trust::secrets::Secrets;
use http::HeaderMap;
use url::Url;

use crate::document::Document;
use crate::{LoadError, Operation, mapping};

/// An HTTP API, ready to be called.
#[derive(Debug)]
#[non_exhaustive]
pub struct Api {
    /// Its title, on one line. Empty if the document gives none, as are the next two.
    pub title: String,
    /// What it is for.
    pub description: String,
    /// The version of the API, not that of OpenAPI.
    pub version: String,
    /// Where calls go, without any credential that was configured in the address.
    pub base_url: Url,
    /// Whether calls carry something configured: a header, or a user or query in the base URL.
    pub has_credentials: bool,
    /// The configured values that its document declares to be API keys.
    pub keys: Secrets,
    /// The operations that can be called. There is at least one, and their ids are distinct.
    pub operations: Vec<Operation>,
    /// The operations that cannot.
    pub omitted: Vec<Omitted>,
    /// What the operator should know, although the API loaded.
    pub warnings: Vec<String>,
}

impl Api {
    /// Reads the document at `location`, and the files that its operations refer to.
    pub async fn load(
        location: &Location,
        options: Options,
        connector: &Connector,
    ) -> Result<Self, LoadError> {
        let failed = |problem| LoadError::new(location, problem);
        let document = Document::load(location, &options, connector).await.map_err(failed)?;
        mapping::map(&document, options, connector).map_err(failed)
    }
}

/// An operation that was left out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Omitted {
    /// The id that it would have had.
    pub id: String,
    /// Its method and path, and what about it could not be mapped.
    pub reason: String,
}

/// Where a document is.
#[derive(Clone, PartialEq, Eq)]
pub enum Location {
    /// In a file.
    File(PathBuf),
    /// At an HTTP address that the operator typed.
    Url(Url),
}

impl Location {
    /// An `http` or `https` URL as it is, and anything else as a path from `directory`.
    pub fn new(text: &str, directory: &Path) -> Self {
        match Url::parse(text) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Self::Url(url),
            _ => Self::File(directory.join(text)),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Url(url) => without_credentials(url).fmt(f),
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Location({self})")
    }
}

/// What the operator says about an API, beyond its document.
#[derive(Clone)]
pub struct Options {
    /// Replaces every server that the document names, path included. Its query goes with each call.
    pub base_url: Option<Url>,
    /// Sent with each call, and for the document if that is on the origin of `base_url`.
    pub headers: HeaderMap,
    /// Whether each call will be given an `Authorization` of its own.
    pub has_token: bool,
    /// The most bytes that the document's files may have together.
    pub max_document: usize,
    /// The most bytes that a reply may have, decompressed.
    pub max_reply: usize,
}

impl Options {
    /// The headers, marked so that they neither print nor follow a redirect.
    pub(crate) fn secret_headers(&self) -> HeaderMap {
        let mut headers = self.headers.clone();
        headers.values_mut().for_each(|value| value.set_sensitive(true));
        headers
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            base_url: None,
            headers: HeaderMap::new(),
            has_token: false,
            max_document: 64 << 20,
            max_reply: 32 << 20,
        }
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("base_url", &self.base_url.as_ref().map(without_credentials))
            .field("headers", &self.secret_headers())
            .finish_non_exhaustive()
    }
}

pub(crate) fn without_credentials(url: &Url) -> Url {
    let mut url = url.clone();
    // Only a URL with no host refuses these, and that has neither.
    let _ = (url.set_username(""), url.set_password(None));
    url.set_query(None);
    url.set_fragment(None);
    url
}
