//! What the operations of one API share: the connector, the credentials, the routes and servers.

use duta_net::{Connector, UrlSource, is_public_host, remove_query_pairs};
use duta_trust::secrets::{HIDDEN, Redactor, Secrets};
use http::header::COOKIE;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use url::{Position, Url};

use super::PathTemplate;
use super::route_index::RouteIndex;
use crate::ApiOptions;

pub(crate) struct ApiEndpoint {
    pub(crate) connector: Connector,
    /// The configured headers, for a call that brings none of its own.
    pub(crate) headers: HeaderMap,
    pub(crate) per_call_headers: Vec<HeaderName>,
    pub(crate) max_reply: usize,
    /// The route of every operation in the document, whether or not it can be called.
    pub(super) routes: RouteIndex,
    /// Removes the configured secrets from error pages.
    redactor: Redactor,
}

/// The address under which an operation's path lies.
#[derive(Clone)]
pub(crate) struct ApiServer {
    pub(crate) url: Url,
    pub(crate) trust: UrlSource,
}

impl ApiEndpoint {
    pub(crate) fn new(
        options: &ApiOptions,
        connector: &Connector,
        routes: Vec<(Method, PathTemplate)>,
    ) -> Self {
        let mut secrets = Secrets::default();
        options.base_url.iter().for_each(|url| secrets.add_url(url));
        for (name, value) in &options.headers {
            secrets.add_named(name.as_str(), &String::from_utf8_lossy(value.as_bytes()));
        }
        let redactor = secrets.strict_redactor();
        let (headers, max_reply) = (options.secret_headers(), options.max_reply);
        let per_call_headers = options.per_call_headers.clone();
        Self {
            connector: connector.clone(),
            headers,
            per_call_headers,
            max_reply,
            routes: RouteIndex::new(routes),
            redactor,
        }
    }

    /// The configured cookies, each as `name=value`.
    pub(crate) fn cookies(&self) -> impl Iterator<Item = &str> {
        cookies(&self.headers)
    }

    /// `text` without the credentials and the address that an error page may repeat.
    pub(crate) fn redact(
        &self,
        text: &str,
        token: Option<&HeaderValue>,
        server: &ApiServer,
    ) -> String {
        let token = token.and_then(|header| header.to_str().ok()?.rsplit(' ').next());
        token.inspect(|token| self.redactor.add_token(token));
        let text = self.redactor.text(text);
        let origin = server.url.origin().ascii_serialization();
        let text = text.replace(&origin, "").replace(&origin.replace('/', "\\/"), "");
        // A bare name such as `orders` is also a word, and means nothing to an outsider.
        [Position::AfterPort, Position::AfterHost]
            .map(|end| &server.url[Position::BeforeHost..end])
            .into_iter()
            .filter(|host| host.contains(['.', ':']))
            .fold(text, |text, host| text.replace(host, "[api]"))
    }
}

/// The cookies among `headers`, each as `name=value`.
pub(super) fn cookies(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let headers = headers.get_all(COOKIE).into_iter();
    let headers = headers.filter_map(|value| str::from_utf8(value.as_bytes()).ok());
    headers.flat_map(|header| header.split(';')).map(str::trim).filter(|pair| !pair.is_empty())
}

impl ApiServer {
    /// How far to trust `url`, which this server has named in a reply.
    pub(crate) fn trust_in(&self, url: &Url) -> UrlSource {
        if url.origin() == self.url.origin() { self.trust } else { UrlSource::Untrusted }
    }

    /// `url` without the operator's credentials, and without its origin if that is this server's.
    pub(crate) fn relative(&self, url: &Url) -> String {
        let mut url = url.clone();
        remove_query_pairs(&mut url, self.url.query().unwrap_or_default());
        match url.origin() == self.url.origin() {
            // Two slashes at the start would be read back as a host.
            true if url.path().starts_with("//") => format!("/.{}", &url[Position::BeforePath..]),
            true => url[Position::BeforePath..].to_owned(),
            false => {
                // These fail only for a URL with no host, which has no user or password to remove.
                let _ = (url.set_username(""), url.set_password(None));
                url.into()
            }
        }
    }

    /// The reverse of [`Self::relative`]. A secret in this server's path was redacted when the
    /// address was stored, and is put back.
    pub(crate) fn absolute(&self, relative: &str) -> Option<Url> {
        let mut url = self.url.join(relative).ok()?;
        if url.origin() == self.url.origin() && url.path().contains(HIDDEN) {
            let mut own = self.url.path().split('/');
            let restored = url
                .path()
                .split('/')
                .map(|segment| own.next().filter(|_| segment.contains(HIDDEN)).unwrap_or(segment));
            url.set_path(&Vec::from_iter(restored).join("/"));
        }
        Some(url)
    }

    /// `url` as a caller may see it: like [`Self::relative`], and also without an internal origin.
    pub(crate) fn show(&self, url: &Url) -> String {
        let is_bare_name = url.domain().is_some_and(|name| !name.contains('.'));
        let mut own = self.url.clone();
        own.set_path(url.path());
        own.set_query(url.query());
        let is_internal = url.has_host() && (is_bare_name || !is_public_host(url));
        self.relative(if is_internal { &own } else { url })
    }
}
