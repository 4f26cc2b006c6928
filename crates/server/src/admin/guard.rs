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

use super::settings::{FILE_OPERATOR, MIN_TOKEN_BYTES, TOKEN_OPERATOR, digest};
use super::{Admin, AdminError, AdminSettings};
use crate::admission::AuthConfig;
use crate::{ServiceExt, SettingsError};

const METRICS_PATH: &str = "/metrics";

/// Who has signed in, as the audit trail is to name them.
#[derive(Clone)]
pub(super) struct OperatorName(pub(super) Arc<str>);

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
    pub(crate) fn check(&self, config: &AuthConfig) -> Result<(), SettingsError> {
        self.check_form()?;
        let tokens = self.tokens().map(|(key, token)| (format!("`{key}`"), digest(token)));
        let named =
            self.operators.iter().map(|it| (format!("the token of `{}`", it.name), it.sha256));
        match tokens.chain(named).find(|(_, digest)| config.has_key(digest)) {
            Some((token, _)) => Err(SettingsError::Auth(format!(
                "{token} is also a caller's API key; give it one of its own"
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
    let checked = admin.service.state().admin.read().check_host_and_origin(request.headers());
    let mut response = match checked {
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
    mut request: Request,
    next: Next,
) -> Response {
    let refusal = match token_holder(&admin, &request, peer.ip()) {
        Ok(Some(name)) => {
            request.extensions_mut().insert(OperatorName(name));
            return next.run(request).await;
        }
        Ok(None) => {
            "send an operator's token, or the one in the data directory's admin.json, as a bearer token"
        }
        Err(too_many) => return AdminError(too_many).into_response(),
    };
    let mut response = AdminError(Error::new(ErrorKind::Unauthenticated, refusal)).into_response();
    response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    response
}

/// The name of whoever holds the request's token, if that token opens the request's route.
fn token_holder(
    admin: &Admin,
    request: &Request,
    address: IpAddr,
) -> Result<Option<Arc<str>>, Error> {
    let header = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    let sent = header.and_then(|value| value.split_once(' '));
    let Some((_, token)) = sent.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
        return Ok(None);
    };
    let (sent, state) = (digest(token), admin.service.state());
    // A token of this length cannot be guessed, so it is accepted even when its address has used up
    // its failed sign-ins. A reload may have made it a caller's API key, and then it is refused.
    if token.len() >= MIN_TOKEN_BYTES && !state.authenticator.config().has_key(&sent) {
        let settings = state.admin.read();
        let is = |token: &Option<SecretString>| {
            token.iter().any(|it| digest(it.expose_secret()) == sent)
        };
        if digest(&admin.access.token) == sent {
            return Ok(Some(FILE_OPERATOR.into()));
        } else if is(&settings.token) {
            return Ok(Some(TOKEN_OPERATOR.into()));
        } else if is(&settings.metrics_token) {
            return Ok((request.uri().path() == METRICS_PATH).then(Arc::default));
        } else if let Some(operator) = settings.operators.iter().find(|it| it.sha256 == sent) {
            return Ok(Some(Arc::clone(&operator.name)));
        }
    }
    state.authenticator.admin_failures.count(Caller::anonymous(address).owner(), Instant::now())?;
    tracing::info!(%address, "a sign-in to the admin listener was refused");
    Ok(None)
}
