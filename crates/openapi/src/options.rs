//! What the operator says about an API: where its document is, and how to call it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use http::{HeaderMap, HeaderName};
use url::Url;

use crate::{DocumentCopy, DocumentWatch};

/// Where an OpenAPI document is read from.
#[derive(Clone, PartialEq, Eq)]
pub enum DocumentLocation {
    /// In a file.
    File(PathBuf),
    /// At an HTTP address that the operator typed.
    Url(Url),
}

impl DocumentLocation {
    /// Takes an `http` or `https` URL as it is, and anything else as a path from `directory`.
    pub fn new(text: &str, directory: &Path) -> Self {
        match Url::parse(text) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Self::Url(url),
            _ => Self::File(directory.join(text)),
        }
    }
}

impl fmt::Display for DocumentLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Url(url) => without_credentials(url).fmt(f),
        }
    }
}

/// How a load gets the files of its document.
#[derive(Clone, Default)]
pub enum DocumentReading {
    /// From where they are.
    #[default]
    Direct,
    /// The same, and this is told of each.
    Watched(Arc<DocumentWatch>),
    /// From this copy alone.
    Copied(Arc<DocumentCopy>),
}

/// What the operator says about an API, beyond its document.
#[derive(Clone)]
pub struct ApiOptions {
    /// Replaces every server that the document names, path included. Its query goes with each call.
    pub base_url: Option<Url>,
    /// Sent with each call, and for the document if that is on the origin of `base_url`.
    pub headers: HeaderMap,
    /// The headers that calls will be given beside those, such as a token. No input may set them.
    pub per_call_headers: Vec<HeaderName>,
    /// The most bytes that the document's files may have together.
    pub max_document: usize,
    /// The most bytes that a reply may have, decompressed.
    pub max_reply: usize,
    /// How the document is read.
    pub reading: DocumentReading,
}

impl ApiOptions {
    /// Whether calls carry any header of the operator's.
    pub(crate) fn has_headers(&self) -> bool {
        !self.headers.is_empty() || !self.per_call_headers.is_empty()
    }

    /// The headers, marked so that they neither print nor follow a redirect.
    pub(crate) fn secret_headers(&self) -> HeaderMap {
        let mut headers = self.headers.clone();
        headers.values_mut().for_each(|value| value.set_sensitive(true));
        headers
    }
}

impl Default for ApiOptions {
    fn default() -> Self {
        Self {
            base_url: None,
            headers: HeaderMap::new(),
            per_call_headers: Vec::new(),
            max_document: 64 << 20,
            max_reply: 32 << 20,
            reading: DocumentReading::Direct,
        }
    }
}

pub(crate) fn without_credentials(url: &Url) -> Url {
    let mut url = url.clone();
    // These fail only for a URL with no host, which has no user or password to remove.
    let _ = (url.set_username(""), url.set_password(None));
    url.set_query(None);
    url.set_fragment(None);
    url
}
