//! Who gets in to the admin listener, and what a browser may do with its replies.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{ConnectInfo, Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use duta_engine::Caller;
use duta_types::{Error, ErrorKind};
use http::header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use http::uri::{Authority, Uri};
use http::{HeaderMap, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

use super::{Admin, Refused};
use crate::{SettingsError, Site};

const MIN_TOKEN_BYTES: usize = crate::LONG_KEY_BYTES;
const METRICS_PATH: &str = "/metrics";

const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    // `no-referrer` would have a browser send `Origin: null` with the console's own posts.
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// The ways in to an admin listener, beside the token in `admin.json`.
#[derive(Clone, Debug, Default)]
pub struct AdminSettings {
    /// Opens all of it.
    pub token: Option<SecretString>,
    /// Opens `/metrics` alone.
    pub metrics_token: Option<SecretString>,
    /// The names that it is reached by. Addresses and `localhost` need no listing.
    pub hosts: Vec<String>,
}

impl AdminSettings {
    /// Refuses a token that is weak or a caller's, and a host that is no name.
    pub fn check(&self, site: &Site) -> Result<(), SettingsError> {
        self.check_form()?;
        match self.tokens().find(|(_, token)| site.authenticator.config().has_key(&digest(token))) {
            Some((key, _)) => Err(SettingsError::Auth(format!(
                "`{key}` is also a caller's API key; give it one of its own"
            ))),
            None => Ok(()),
        }
    }

    /// The part of [`Self::check`] that does not depend on who the callers are.
    pub fn check_form(&self) -> Result<(), SettingsError> {
        let refuse = |why: String| Err(SettingsError::Auth(why));
        for (key, token) in self.tokens() {
            if token.len() < MIN_TOKEN_BYTES || !token.bytes().all(|it| it.is_ascii_graphic()) {
                return refuse(format!(
                    "`{key}` must be at least {MIN_TOKEN_BYTES} characters of ASCII, with no space; \
                     `openssl rand -hex 32` makes one"
                ));
            }
        }
        let plain = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c);
        match self.hosts.iter().find(|host| host.is_empty() || !host.chars().all(plain)) {
            Some(host) => refuse(format!(
                "{host:?} in `admin_hosts` must be a name like \"ops.example.com\", with no port"
            )),
            None => Ok(()),
        }
    }

    fn tokens(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let all = [("admin_token", &self.token), ("metrics_token", &self.metrics_token)];
        all.into_iter().filter_map(|(key, token)| Some((key, token.as_ref()?.expose_secret())))
    }

    fn lists(&self, host: &str) -> bool {
        self.hosts.iter().any(|listed| listed.eq_ignore_ascii_case(host))
    }

    /// A web page can point a name of its own at this listener, but not an address.
    fn check_place(&self, headers: &HeaderMap) -> Result<(), Error> {
        let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let host = host.filter(|host| {
            let name = host.host();
            name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || name.eq_ignore_ascii_case("localhost")
                || self.lists(name)
        });
        let is_own = |origin: &HeaderValue| {
            Uri::try_from(origin.as_bytes()).is_ok_and(|origin| {
                origin.authority() == host.as_ref()
                    || origin.host().is_some_and(|it| self.lists(it))
            })
        };
        let foreign = match host {
            None => "Host",
            Some(_) if !headers.get_all(ORIGIN).iter().all(is_own) => "Origin",
            Some(_) => return Ok(()),
        };
        let message = format!(
            "this request's {foreign} is foreign; if the name is this listener's, list it in `admin_hosts`"
        );
        Err(Error::new(ErrorKind::PermissionDenied, message))
    }
}

/// Stands before every route, the console's own files included.
pub(super) async fn shield(
    State(admin): State<Arc<Admin>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match admin.settings.check_place(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(error) => Refused(error).into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Only a header signs in, so no web page can make a browser do it.
pub(super) async fn sign_in(
    State(admin): State<Arc<Admin>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    let refusal = match has_token(&admin, &request, peer.ip()) {
        Ok(true) => return next.run(request).await,
        Ok(false) => "send the token in the data directory's admin.json, as a bearer token",
        Err(too_many) => return Refused(too_many).into_response(),
    };
    let mut response = Refused(Error::new(ErrorKind::Unauthenticated, refusal)).into_response();
    response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    response
}

fn has_token(admin: &Admin, request: &Request, address: IpAddr) -> Result<bool, Error> {
    let header = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    let sent = header.and_then(|value| value.split_once(' '));
    let sent = sent.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let Some(sent) = sent.map(|(_, token)| digest(token)) else { return Ok(false) };
    // A reload may since have made a caller's key of it.
    let is = |token: &str| {
        digest(token) == sent && !admin.service.site().authenticator.config().has_key(&sent)
    };
    let reloaded = admin.service.site().reloads.admin.read();
    let settings = reloaded.as_ref().unwrap_or(&admin.settings);
    let is_set = |token: &Option<SecretString>| token.iter().any(|it| is(it.expose_secret()));
    // Every token is too long to guess, so others' failures are no reason to refuse a right one.
    if is(&admin.access.token) || is_set(&settings.token) {
        return Ok(true);
    } else if is_set(&settings.metrics_token) {
        return Ok(request.uri().path() == METRICS_PATH);
    }
    admin.failures.count(Caller::anonymous(address).owner(), Instant::now())?;
    tracing::info!(%address, "a sign-in to the admin listener was refused");
    Ok(false)
}

/// Tokens are compared by digest, so that the time which that takes tells nothing of them.
fn digest(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}
