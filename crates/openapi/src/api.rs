//! An API as its document describes it.

use duta_trust::secrets::Secrets;
use url::Url;

use crate::ApiOperation;

/// An HTTP API, ready to be called.
#[derive(Debug)]
#[non_exhaustive]
pub struct Api {
    /// The title, on one line. Like the next two fields, it is empty if the document lacks it.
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
    /// The headers that its document declares to be API keys.
    pub key_headers: Vec<http::HeaderName>,
    /// The operations that can be called. There is at least one, and their ids are distinct.
    pub operations: Vec<ApiOperation>,
    /// The operations that cannot be called.
    pub omitted: Vec<OmittedOperation>,
    /// What the operator should know, although the API loaded.
    pub warnings: Vec<String>,
}

/// An operation that was left out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OmittedOperation {
    /// The id that it would have had.
    pub id: String,
    /// Its method and path, and what about it could not be mapped.
    pub reason: String,
}
