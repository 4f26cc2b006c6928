//! Who is calling. Anyone can write `Duta-Caller`, so it counts only beside the gateway's secret.

use axum::extract::{FromRequestParts, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::StatusCode;
use http::request::Parts;
use sha2::{Digest, Sha256};

use super::DemoError;

/// Kept as a digest, so that the time a comparison takes says nothing about it.
#[derive(Clone, PartialEq)]
pub(super) struct Secret([u8; 32]);

impl Secret {
    pub(super) fn new(secret: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(secret).into())
    }
}

/// The caller that the gateway signed in, such as `key:acme`.
#[derive(Clone)]
pub(super) struct Member(pub(super) String);

pub(super) async fn admit(
    State(secret): State<Secret>,
    mut request: Request,
    next: Next,
) -> Result<Response, DemoError> {
    if request.headers().get("gateway-secret").map(Secret::new) != Some(secret) {
        return Err(DemoError(StatusCode::UNAUTHORIZED, "call this API through its agent".into()));
    }
    if let Some(caller) = request.headers().get("duta-caller").and_then(|name| name.to_str().ok()) {
        let member = Member(caller.to_owned());
        request.extensions_mut().insert(member);
    }
    Ok(next.run(request).await)
}

impl<S: Sync> FromRequestParts<S> for Member {
    type Rejection = DemoError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, DemoError> {
        let anonymous = || DemoError(StatusCode::UNAUTHORIZED, "this is for members".into());
        parts.extensions.remove().ok_or_else(anonymous)
    }
}
