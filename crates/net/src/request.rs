//! An outbound request.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use url::Url;

use crate::error::origin;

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
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Request({} {})", self.method, origin(&self.url))
    }
}
