//! An outbound request, and what a redirect leaves of it.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Method, StatusCode};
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
    /// The body.
    pub body: Bytes,
    /// The time allowed for everything, from DNS to the last byte of the reply.
    pub timeout: Option<Duration>,
    /// Whether redirects are followed. If not, a redirect is a reply like any other.
    pub follow_redirects: bool,
    /// Whether it goes in HTTP/2, by prior knowledge or by ALPN, and not in HTTP/1.1.
    pub http2_only: bool,
}

impl Request {
    /// A request with no headers, body or timeout, that follows no redirect.
    pub fn new(method: Method, url: Url) -> Self {
        let (headers, body) = Default::default();
        Self {
            method,
            url,
            headers,
            body,
            timeout: None,
            follow_redirects: false,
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

    /// Follows redirects. No hop carries a credential, and one to another origin counts as supplied.
    pub fn follow_redirects(self) -> Self {
        Self { follow_redirects: true, ..self }
    }

    /// Insists on HTTP/2, as gRPC does.
    pub fn http2_only(self) -> Self {
        Self { http2_only: true, ..self }
    }

    /// Becomes the request that a redirect to `target` asks for (RFC 9110 §15.4).
    pub(crate) fn redirect(&mut self, status: StatusCode, mut target: Url) {
        let becomes_get = match status.as_u16() {
            301 | 302 => self.method == Method::POST,
            303 => self.method != Method::HEAD,
            _ => false,
        };
        if becomes_get {
            self.method = Method::GET;
            self.body.clear();
            self.drop_headers(|name, _| name.as_str().starts_with("content-"));
        }
        let bound = [header::AUTHORIZATION, header::PROXY_AUTHORIZATION, header::COOKIE];
        self.drop_headers(|name, value| value.is_sensitive() || bound.contains(name));
        // Only a URL with no host refuses these, and that is never dialled.
        let _ = (target.set_username(""), target.set_password(None));
        if target.origin() != self.url.origin() {
            self.headers.remove(header::HOST);
        }
        self.url = target;
    }

    fn drop_headers(&mut self, unwanted: impl Fn(&HeaderName, &HeaderValue) -> bool) {
        let kept = self.headers.iter().filter(|(name, value)| !unwanted(name, value));
        self.headers = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Request({} {})", self.method, origin(&self.url))
    }
}
