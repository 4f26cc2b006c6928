//! An outbound request.

use std::fmt;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_LENGTH, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};
use http_body_util::Full;
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use crate::NetError;
use crate::error::origin;

/// The value of `User-Agent`.
pub(crate) const DUTA: HeaderValue =
    HeaderValue::from_static(concat!("duta/", env!("CARGO_PKG_VERSION")));

/// An HTTP request.
#[derive(Clone)]
#[non_exhaustive]
pub struct Request {
    /// The method.
    pub method: Method,
    /// The address. Its user name and password, if any, are sent as Basic authentication.
    pub url: Url,
    /// The headers. Mark a credential with [`HeaderValue::set_sensitive`].
    pub headers: HeaderMap,
    /// The pairs of the address's query that are credentials, as in `key=VALUE`.
    pub query_credentials: Option<String>,
    /// The body.
    pub body: Bytes,
    /// The time allowed for everything, from DNS to the last byte of the reply.
    pub timeout: Option<Duration>,
    /// Whether redirects are followed. If not, a redirect is a reply like any other.
    pub follow_redirects: bool,
    /// Whether it has no effects, and so is sent again if its connection breaks before any reply.
    pub is_repeatable: bool,
    /// Whether it goes in HTTP/2, by prior knowledge or by ALPN, and not in HTTP/1.1.
    pub http2_only: bool,
}

impl Request {
    /// A request with no headers, body or timeout, that follows no redirect.
    pub fn new(method: Method, url: Url) -> Self {
        Self {
            method,
            url,
            headers: HeaderMap::new(),
            query_credentials: None,
            body: Bytes::new(),
            timeout: None,
            follow_redirects: false,
            is_repeatable: false,
            http2_only: false,
        }
    }

    /// A `GET`.
    pub fn get(url: Url) -> Self {
        Self::new(Method::GET, url)
    }

    /// Sets one header.
    pub fn header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.insert(name, value);
        self
    }

    /// Sets these headers.
    pub fn headers(mut self, headers: HeaderMap) -> Self {
        self.headers.extend(headers);
        self
    }

    /// Sets the body.
    pub fn body(self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Sets the timeout.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Follows redirects; a write follows only 307 and 308. Credentials stay on their origin, and
    /// an address on another origin counts as untrusted.
    pub fn follow_redirects(self) -> Self {
        Self { follow_redirects: true, ..self }
    }

    /// Says that it has no effects, so that it is sent again if a kept connection was just closed.
    pub fn repeatable(self) -> Self {
        Self { is_repeatable: true, ..self }
    }

    /// Uses HTTP/2 only, as gRPC needs.
    pub fn http2_only(self) -> Self {
        Self { http2_only: true, ..self }
    }

    /// The request as it is sent to `uri`.
    pub(crate) fn to_http(&self, uri: Uri) -> http::Request<Full<Bytes>> {
        let mut request = http::Request::new(Full::new(self.body.clone()));
        (*request.method_mut(), *request.uri_mut()) = (self.method.clone(), uri);
        let headers = request.headers_mut();
        headers.clone_from(&self.headers);
        headers.entry(ACCEPT).or_insert(const { HeaderValue::from_static("*/*") });
        headers.entry(USER_AGENT).or_insert(DUTA);
        if let Some(credentials) = basic_credentials(&self.url) {
            headers.entry(AUTHORIZATION).or_insert(credentials);
        }
        // Some servers answer 411 to these methods without a length.
        if self.body.is_empty() && matches!(self.method.as_str(), "POST" | "PUT" | "PATCH") {
            headers.insert(CONTENT_LENGTH, 0.into());
        }
        request
    }
}

/// `url` without its user, password and fragment, which are never in a request's target.
pub(crate) fn uri_of(url: &Url) -> Result<Uri, NetError> {
    let (scheme, rest) = (url.scheme(), &url[Position::BeforeHost..Position::AfterQuery]);
    [scheme, "://", rest].concat().try_into().map_err(|error| NetError::cannot_connect(&error, url))
}

fn basic_credentials(url: &Url) -> Option<HeaderValue> {
    let password = url.password().or((!url.username().is_empty()).then_some(""))?;
    let [user, password] =
        [url.username(), password].map(|text| Vec::from_iter(percent_decode_str(text)));
    let encoded = BASE64_STANDARD.encode([user, password].join(&b':'));
    let mut value = HeaderValue::try_from(format!("Basic {encoded}")).ok()?;
    value.set_sensitive(true);
    Some(value)
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Request({} {})", self.method, origin(&self.url))
    }
}
