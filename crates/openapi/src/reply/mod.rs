//! What an API answered: its status, the headers that a caller may see, and its content.

mod content;
mod events;
mod field;
mod headers;

use std::time::Duration;

use duta_net::Response;
use http::{HeaderValue, Method, StatusCode};
use mime::Mime;
use url::Url;

pub(crate) use content::is_json;
pub use content::{Content, File};
pub use events::{Event, Events};
pub use headers::Headers;

use crate::CallError;
use crate::call::Plan;

/// What the document says that an operation answers.
pub(crate) struct Responses {
    pub(crate) accept: HeaderValue,
    /// The media types of its successes.
    pub(crate) media_types: Vec<Mime>,
    /// The names of the headers of any of its responses, in lower case.
    pub(crate) headers: Vec<String>,
    /// Whether 303 See Other is one of its responses.
    pub(crate) has_see_other: bool,
}

/// An answer that is no failure. It is not always a result: see its `status`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Reply {
    /// A 2xx, a 304, or the 303 of a write that declares one.
    pub status: StatusCode,
    /// The headers that are passed on.
    pub headers: Headers,
    /// The body. For a `HEAD` the headers are here instead, as JSON.
    pub content: Content,
    /// The address that answered, which may hold credentials.
    pub url: Url,
    /// The status of the last redirect, if it led to another resource than the one asked for.
    pub redirect: Option<StatusCode>,
    /// How long the API wants to be left alone.
    pub retry_after: Option<Duration>,
}

impl Plan {
    /// Reads the `response` to a request with `method` for the path `asked`.
    pub(crate) async fn read(
        &self,
        method: &Method,
        asked: &str,
        response: Response,
        token: Option<&HeaderValue>,
    ) -> Result<Reply, CallError> {
        let (status, url, retry_after) =
            (response.status(), response.url().clone(), response.retry_after());
        let mut headers = Headers::of(&response, self, method == Method::HEAD);
        let redirect = response.last_redirect().filter(|redirect| {
            *redirect == StatusCode::SEE_OTHER
                || url.path().trim_end_matches('/') != asked.trim_end_matches('/')
        });
        let is_from_elsewhere = redirect.is_some();
        let redact = |text: &str| self.endpoint.redact(text, token, &self.server);
        let place = headers.url("location").map(|url| redact(url.path()));
        let content = match (status.as_u16(), place) {
            (200..300, _) if method == Method::HEAD => {
                Content::Json(std::mem::take(&mut headers).to_value().into())
            }
            (200..300, _) => {
                let media_type = content::media_type(response.headers());
                let content = content::read(response, self.endpoint.max_reply).await?;
                let is_odd = |media_type: &Mime| {
                    self.responses.is_undeclared_page(media_type, &content, is_from_elsewhere)
                };
                let is_sign_in = is_from_elsewhere && is_sign_in(url.path()) && !is_sign_in(asked);
                if let Some(media_type) = media_type.filter(|it| is_sign_in || is_odd(it)) {
                    let media_type = media_type.essence_str().to_owned();
                    let place = is_from_elsewhere.then(|| redact(url.path()));
                    return Err(CallError::Undeclared { media_type, place });
                }
                content
            }
            (304, _) => Content::Empty,
            (303, Some(_)) if self.responses.has_see_other => Content::Empty,
            (300..400, Some(place)) => return Err(CallError::Redirected { status, place }),
            _ => {
                let excerpt = content::excerpt(response, redact).await;
                let headers = redact(&headers.to_string());
                return Err(CallError::Status { status, excerpt, headers, retry_after });
            }
        };
        Ok(Reply { status, headers, content, url, redirect, retry_after })
    }
}

fn is_sign_in(path: &str) -> bool {
    let last = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    matches!(&*last.to_ascii_lowercase().replace(['-', '_'], ""), "login" | "signin" | "sso")
}

impl Responses {
    /// Whether `content` is a page for people, such as a sign-in page, that stands in the place of
    /// the operation's result. Documents often say JSON of any reply, so data and files pass.
    fn is_undeclared_page(&self, found: &Mime, content: &Content, is_from_elsewhere: bool) -> bool {
        let Content::Text(text) = content else { return false };
        let is_html = matches!(found.essence_str(), "text/html" | "application/xhtml+xml");
        let covers = |declared: &Mime| match declared.essence_str() {
            // Generators write these where they know nothing.
            "*/*" | "application/octet-stream" => !(is_html && is_from_elsewhere),
            "text/*" => found.type_() == mime::TEXT,
            declared => declared == found.essence_str(),
        };
        let says_nothing = self.media_types.is_empty();
        match (is_html, is_from_elsewhere) {
            _ if self.media_types.iter().any(covers) => false,
            (true, true) => true,
            // Frameworks call any bare string HTML.
            (true, false) => !says_nothing && text.trim_start().starts_with('<'),
            (false, true) => !says_nothing && found.essence_str() == "text/plain",
            (false, false) => false,
        }
    }
}
