//! Letting web pages of other origins call. With no origin listed, browsers let none.
//!
//! This does not use the layer of `tower-http`, which answers every `OPTIONS` itself with a 200,
//! whatever its origin. Here only a listed origin's preflight is answered before admission, with a 204.

use http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS,
    ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use url::Url;

use crate::SettingsError;
use crate::reply::{self, Reply};

pub(crate) const ANY_ORIGIN: &str = "*";
const EXPOSED: &str =
    "A2A-Extensions, X-A2A-Extensions, ETag, Mcp-Session-Id, Retry-After, WWW-Authenticate";

/// Cookies sign nobody in here, so `Access-Control-Allow-Credentials` is never sent.
#[derive(Clone)]
pub(crate) struct Cors(Vec<String>);

impl Cors {
    pub(crate) fn new(origins: &[String]) -> Result<Self, SettingsError> {
        let origin = |text: &String| match Url::parse(text) {
            _ if text == ANY_ORIGIN => Ok(text.clone()),
            Ok(url)
                if url.as_str() == url.origin().ascii_serialization() + "/"
                    && !text.contains('*') =>
            {
                Ok(url.origin().ascii_serialization())
            }
            _ => Err(SettingsError::CorsOrigin(text.clone())),
        };
        origins.iter().map(origin).collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn allows(&self, origin: &HeaderValue) -> bool {
        self.0.iter().any(|listed| listed == ANY_ORIGIN || listed == origin)
    }

    /// The answer to a browser that asks before it calls, if its page may.
    pub(crate) fn preflight(&self, head: &Parts) -> Option<Reply> {
        let asks = head.method == Method::OPTIONS
            && head.headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD);
        head.headers.get(ORIGIN).filter(|origin| asks && self.allows(origin))?;
        let mut reply = reply::json(StatusCode::NO_CONTENT, "");
        let headers = reply.headers_mut();
        headers.insert(ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, DELETE"));
        headers.insert(ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("7200"));
        if let Some(wanted) = head.headers.get(ACCESS_CONTROL_REQUEST_HEADERS) {
            headers.insert(ACCESS_CONTROL_ALLOW_HEADERS, wanted.clone());
        }
        Some(reply)
    }

    /// Lets the page that made the request read `reply`, if it may.
    pub(crate) fn permit(&self, head: &Parts, reply: &mut Reply) {
        if self.0.is_empty() {
            return;
        }
        let headers = reply.headers_mut();
        headers.append(VARY, HeaderValue::from_static("Origin"));
        if let Some(origin) = head.headers.get(ORIGIN).filter(|origin| self.allows(origin)) {
            headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
            headers.insert(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(EXPOSED));
        }
    }
}
