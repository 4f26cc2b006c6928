//! What the operations of one API share: the way out, the credentials, and each other's routes.

use std::cmp::Reverse;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use duta_net::{Connector, Trust};
use http::header::COOKIE;
use http::{HeaderMap, Method};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::Route;
use super::style::Escape;
use crate::Options;

/// Shorter values, such as a version or a language, are no secrets and occur in any text.
const SHORTEST_SECRET: usize = 4;

pub(crate) struct Endpoint {
    pub(super) connector: Connector,
    pub(crate) headers: HeaderMap,
    pub(super) max_reply: usize,
    /// Of every operation in the document, whether or not it can be called.
    routes: Vec<(Method, Route)>,
    /// Each spelling of each credential, the longest first.
    secrets: Vec<String>,
}

/// The address under which an operation's path lies.
#[derive(Clone)]
pub(crate) struct Server {
    pub(crate) url: Url,
    pub(crate) trust: Trust,
}

impl Endpoint {
    pub(crate) fn new(
        options: &Options,
        connector: &Connector,
        routes: Vec<(Method, Route)>,
    ) -> Self {
        let spellings = |secret: String| {
            let escaped = Escape::All.apply(&secret);
            [secret.replace('/', "\\/"), escaped, secret]
        };
        let secrets = secrets(options).into_iter().filter(|secret| secret.len() >= SHORTEST_SECRET);
        let mut secrets: Vec<_> = secrets.flat_map(spellings).collect();
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        let (headers, max_reply) = (options.secret_headers(), options.max_reply);
        Self { connector: connector.clone(), headers, max_reply, routes, secrets }
    }

    pub(super) fn routes(&self, method: &Method) -> impl Iterator<Item = &Route> {
        // Servers answer `HEAD` from their `GET` routes.
        let serves = move |other: &Method| {
            other == method || (method == Method::HEAD && other == Method::GET)
        };
        self.routes.iter().filter(move |(other, _)| serves(other)).map(|(_, route)| route)
    }

    /// The configured cookies, each as `name=value`.
    pub(crate) fn cookies(&self) -> impl Iterator<Item = &str> {
        let headers = self.headers.get_all(COOKIE).into_iter();
        let headers = headers.filter_map(|value| str::from_utf8(value.as_bytes()).ok());
        headers.flat_map(|header| header.split(';')).map(str::trim).filter(|pair| !pair.is_empty())
    }

    /// `text` without the credentials and the address that an error page may repeat.
    pub(super) fn redact(&self, text: &str, server: &Server) -> String {
        let hide = |text: String, secret: &String| text.replace(secret, "[hidden]");
        let text = self.secrets.iter().fold(text.to_owned(), hide);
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

/// The configured values, and the parts of them that an API may quote alone.
fn secrets(options: &Options) -> Vec<String> {
    let mut secrets = Vec::new();
    for (name, value) in &options.headers {
        let value = String::from_utf8_lossy(value.as_bytes());
        if name == COOKIE {
            let cookies = value.split(';').filter_map(|cookie| cookie.split_once('='));
            secrets.extend(cookies.map(|(_, value)| value.to_owned()));
        } else if let Some((_scheme, token)) = value.split_once(' ') {
            secrets.push(token.to_owned());
            let basic = BASE64_STANDARD.decode(token).ok().and_then(|b| String::from_utf8(b).ok());
            secrets.extend(basic.iter().flat_map(|basic| basic.splitn(2, ':')).map(str::to_owned));
        }
        secrets.push(value.into_owned());
    }
    if let Some(url) = &options.base_url {
        let [user, password] = [url.username(), url.password().unwrap_or_default()]
            .map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned());
        if !user.is_empty() || !password.is_empty() {
            secrets.extend([BASE64_STANDARD.encode(format!("{user}:{password}")), user, password]);
        }
        secrets.extend(url.query_pairs().map(|(_, value)| value.into_owned()));
    }
    secrets
}
