//! Reads the headers that both the bindings and the card look at.

use std::borrow::Cow;

use http::HeaderName;
use http::header::AsHeaderName;
use http::request::Parts;

const VERSION_HEADER: &str = "a2a-version";
/// The name is parsed once, since a name that is given as text is validated for each request.
static VERSION_NAME: HeaderName = HeaderName::from_static(VERSION_HEADER);

/// The `A2A-Version` header, or else the query parameter.
pub(crate) fn stated_version(head: &Parts) -> Option<Cow<'_, str>> {
    header(head, &VERSION_NAME).or_else(|| {
        let mut pairs = form_urlencoded::parse(head.uri.query()?.as_bytes());
        let pair = pairs
            .find(|(name, value)| name.eq_ignore_ascii_case(VERSION_HEADER) && !value.is_empty());
        pair.map(|(_, value)| value)
    })
}

/// The value of a header as text, unless it is missing or empty.
pub(crate) fn header(head: &Parts, name: impl AsHeaderName) -> Option<Cow<'_, str>> {
    let value = head.headers.get(name).filter(|value| !value.is_empty())?;
    Some(value.to_str().map_or_else(|_| String::from_utf8_lossy(value.as_bytes()), Cow::from))
}
