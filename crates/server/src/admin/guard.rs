//! Authenticates requests to the admin listener, and sets the security headers of its replies.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{ConnectInfo, Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use duta_engine::Caller;
use duta_engine::ext::*;
use duta_types::{Error, ErrorKind};
use http::HeaderValue;
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

use super::{Admin, AdminError, AdminSettings};
use crate::{ServerState, ServiceExt, SettingsError};

const METRICS_PATH: &str = "/metrics";

const SECURITY_HEADERS: [(&str, &str); 7] = [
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

impl AdminSettings {
    /// Refuses a token that is weak or is also a caller's API key, and a host that is not a plain
    /// name.
    pub fn check(&self, state: &ServerState) -> Result<(), SettingsError> {
        self.check_form()?;
        let config = state.authenticator.config();
        match self.tokens().find(|(_, token)| config.has_key(&digest(token))) {
            Some((key, _)) => Err(SettingsError::Auth(format!(
                "`{key}` is also a caller's API key; give it one of its own"
            ))),
            None => Ok(()),
        }
    }
}

/// Checks `Host` and `Origin` and adds the security headers, on every route and static file.
pub(super) async fn check_origin(
    State(admin): State<Arc<Admin>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match admin.settings.check_host_and_origin(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(error) => AdminError(error).into_response(),
    };
    for (name, value) in SECURITY_HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Requires a bearer token. No cookie is accepted, so a web page cannot make a browser sign in.
pub(super) async fn authenticate(
    State(admin): State<Arc<Admin>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    let refusal = match has_token(&admin, &request, peer.ip()) {
        Ok(true) => return next.run(request).await,
        Ok(false) => "send the token in the data directory's admin.json, as a bearer token",
        Err(too_many) => return AdminError(too_many).into_response(),
    };
    let mut response = AdminError(Error::new(ErrorKind::Unauthenticated, refusal)).into_response();
    response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    response
}

fn has_token(admin: &Admin, request: &Request, address: IpAddr) -> Result<bool, Error> {
    let header = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    let sent = header.and_then(|value| value.split_once(' '));
    let sent = sent.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let Some(sent) = sent.map(|(_, token)| digest(token)) else { return Ok(false) };
    // A reload may have made the same token a caller's API key, and then it is refused here.
    let is = |token: &str| {
        digest(token) == sent && !admin.service.state().authenticator.config().has_key(&sent)
    };
    let reloaded = admin.service.state().reloads.admin.read();
    let settings = reloaded.as_ref().unwrap_or(&admin.settings);
    let is_set = |token: &Option<SecretString>| token.iter().any(|it| is(it.expose_secret()));
    // Every token is too long to guess, so a right token is accepted even when its address has used
    // up its failed sign-ins.
    if is(&admin.access.token) || is_set(&settings.token) {
        return Ok(true);
    } else if is_set(&settings.metrics_token) {
        return Ok(request.uri().path() == METRICS_PATH);
    }
    admin.failures.count(Caller::anonymous(address).owner(), Instant::now())?;
    tracing::info!(%address, "a sign-in to the admin listener was refused");
    Ok(false)
}

/// Tokens are compared by digest, so that the time of a comparison reveals nothing about them.
fn digest(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}
