//! What an API answered: its status, the headers that a caller may see, and its content.

pub(crate) mod content;
mod events;
mod header_syntax;
mod headers;

use std::time::Duration;

use http::{HeaderValue, StatusCode};
use mime::Mime;
use url::Url;

pub(crate) use content::is_json;
pub use content::{ReplyContent, ReplyFile};
pub use events::{ReplyEvent, ReplyEvents};
pub use headers::ReplyHeaders;

/// The `Accept` header for a resource whose media types are unknown.
pub(crate) const ACCEPT_ANY: HeaderValue = HeaderValue::from_static("application/json, */*;q=0.8");

/// What the document says that an operation answers.
pub(crate) struct DeclaredResponses {
    pub(crate) accept: HeaderValue,
    /// The media types of its successes.
    pub(crate) media_types: Vec<Mime>,
    /// The names of the headers of any of its responses, in lower case.
    pub(crate) headers: Vec<String>,
    /// Whether 303 See Other is one of its responses.
    pub(crate) has_see_other: bool,
}

/// A reply that is not an error. It does not always carry a result: see its `status`.
#[derive(Debug)]
#[non_exhaustive]
pub struct ApiReply {
    /// A 2xx, a 304, or the 303 of a write that declares one.
    pub status: StatusCode,
    /// The headers that are passed on.
    pub headers: ReplyHeaders,
    /// The body. For a `HEAD` the headers are here instead, as JSON.
    pub content: ReplyContent,
    /// The address that answered, which may hold credentials.
    pub url: Url,
    /// The status of the last redirect, if it led to another resource than the one asked for.
    pub redirect: Option<StatusCode>,
    /// How long the API asks callers to wait before they retry.
    pub retry_after: Option<Duration>,
}

impl DeclaredResponses {
    /// Whether `content` is a page for people, such as a sign-in page, that stands in the place of
    /// the operation's result. Documents often say JSON of any reply, so data and files pass.
    pub(crate) fn is_undeclared_page(
        &self,
        found: &Mime,
        content: &ReplyContent,
        is_redirected: bool,
    ) -> bool {
        let ReplyContent::Text(text) = content else { return false };
        let is_html = matches!(found.essence_str(), "text/html" | "application/xhtml+xml");
        let covers = |declared: &Mime| match declared.essence_str() {
            // Generators write these where they know nothing.
            "*/*" | "application/octet-stream" => !(is_html && is_redirected),
            "text/*" => found.type_() == mime::TEXT,
            declared => declared == found.essence_str(),
        };
        let says_nothing = self.media_types.is_empty();
        match (is_html, is_redirected) {
            _ if self.media_types.iter().any(covers) => false,
            (true, true) => true,
            // Frameworks label any bare string as HTML.
            (true, false) => !says_nothing && text.trim_start().starts_with('<'),
            (false, true) => !says_nothing && found.essence_str() == "text/plain",
            (false, false) => false,
        }
    }
}
