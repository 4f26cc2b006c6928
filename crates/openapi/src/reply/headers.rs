//! Which of a reply's headers a caller is shown, and in what form.

use std::fmt;

use duta_net::Response;
use duta_types::clip;
use http::HeaderValue;
use serde_json::Value;
use url::Url;

use super::header_syntax;

/// The headers whose value is an address.
const ADDRESSES: [&str; 4] =
    ["operation-location", "azure-asyncoperation", "location", "content-location"];

/// These headers are passed on whether or not the operation declares them.
const USEFUL: [&str; 4] = ["link", "etag", "retry-after", "content-range"];

/// A header whose name has one of these is a count or a position in a list.
const PAGING: [&str; 7] =
    ["total", "count", "page", "pagination", "cursor", "hasmore", "continuation"];

/// These headers are never passed on: they hold the operator's session, or describe the connection.
const PRIVATE: [&str; 11] = [
    "set-cookie",
    "set-cookie2",
    "authorization",
    "authentication-info",
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "transfer-encoding",
    "trailer",
    "upgrade",
    "via",
];

const MAX_VALUE_CHARS: usize = 8000;

/// The headers of a reply that are passed on, by their names in lower case.
///
/// An address in them is shown without the API's origin, and without the configured query.
#[derive(Clone, Debug, Default)]
pub struct ReplyHeaders {
    shown: Vec<(String, String)>,
    /// The whole addresses, by the name of their header. The next page's is under `link`.
    urls: Vec<(String, Url)>,
    /// Whether a `Link` header names other pages of a list.
    pub(crate) has_page_links: bool,
}

impl ReplyHeaders {
    /// Selects the commonly useful headers and those that `is_wanted` names, except the private
    /// ones. `show` gives the form of an address that a caller may see.
    pub(crate) fn of(
        response: &Response,
        is_wanted: impl Fn(&str) -> bool,
        show: &impl Fn(&Url) -> String,
    ) -> Self {
        let is_paging =
            |word: &str| PAGING.iter().any(|it| word.starts_with(it)) && word != "country";
        let is_passed = |name: &str| {
            let is_known = ADDRESSES.contains(&name)
                || USEFUL.contains(&name)
                || name.split('-').any(is_paging);
            (is_known || is_wanted(name)) && !PRIVATE.contains(&name)
        };
        let mut headers = Self::default();
        for name in response.headers().keys().filter(|name| is_passed(name.as_str())) {
            let values = response.headers().get_all(name).into_iter().map(text_of);
            let (name, value) = (name.as_str(), Vec::from_iter(values).join(", "));
            let value = match name {
                "link" => headers.read_links(&value, response.url(), show),
                _ if ADDRESSES.contains(&name) => {
                    let Ok(url) = response.url().join(&value) else { continue };
                    let shown = show(&url);
                    headers.urls.push((name.to_owned(), url));
                    shown
                }
                _ => value,
            };
            headers.shown.push((name.to_owned(), clip(&value, MAX_VALUE_CHARS)));
        }
        headers
    }

    fn read_links(&mut self, value: &str, base: &Url, show: &impl Fn(&Url) -> String) -> String {
        let mut shown = Vec::new();
        for (target, parameters) in header_syntax::links(value) {
            let Ok(url) = base.join(target) else { continue };
            shown.push(format!("<{}>{parameters}", show(&url)));
            let is = |relation| header_syntax::has_relation(parameters, relation);
            self.has_page_links |=
                ["next", "prev", "previous", "first", "last"].into_iter().any(is);
            if is("next") {
                self.urls.push(("link".to_owned(), url));
            }
        }
        shown.join(", ")
    }

    /// The value of the header `name`, as it is shown.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|(known, _)| *known == name).map(|(_, value)| value)
    }

    /// The whole address that the header `name` gives.
    pub fn url(&self, name: &str) -> Option<&Url> {
        self.urls.iter().find(|(known, _)| known == name).map(|(_, url)| url)
    }

    /// Where a 202 says to look for its job.
    pub fn job_url(&self) -> Option<&Url> {
        ADDRESSES.into_iter().find_map(|name| self.url(name))
    }

    /// Each name and value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.shown.iter().map(|(name, value)| (&**name, &**value))
    }

    /// Whether no header is passed on.
    pub fn is_empty(&self) -> bool {
        self.shown.is_empty()
    }

    /// The headers as a JSON object.
    pub fn to_value(&self) -> Value {
        self.iter().collect()
    }
}

/// Writes one line for each header.
impl fmt::Display for ReplyHeaders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.iter().map(|(name, value)| format!("{name}: {value}"));
        f.write_str(&Vec::from_iter(lines).join("\n"))
    }
}

/// HTTP's own charset is Latin-1, but most servers write UTF-8.
pub(super) fn text_of(value: &HeaderValue) -> String {
    let bytes = value.as_bytes();
    str::from_utf8(bytes)
        .map_or_else(|_| encoding_rs::mem::decode_latin1(bytes).into(), str::to_owned)
}
