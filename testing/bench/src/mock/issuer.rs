//! An issuer of access tokens.

use std::net::SocketAddr;
use std::time::SystemTime;

use axum::routing::get;
use axum::{Json, Router};
use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use ed25519_compact::KeyPair;
use serde_json::json;

const AUDIENCE: &str = "https://agents.example.com";

pub(crate) struct Issuer {
    url: String,
    keys: KeyPair,
}

impl Issuer {
    pub(super) fn new(address: SocketAddr) -> Self {
        Self { url: format!("http://{address}"), keys: KeyPair::generate() }
    }

    pub(super) fn routes(&self) -> Router {
        let key = json!({ "kty": "OKP", "crv": "Ed25519", "kid": "1", "x": BASE64.encode(*self.keys.pk) });
        Router::new().route("/keys", get(Json(json!({ "keys": [key] }))))
    }

    /// The configuration that makes Duta take its tokens.
    pub(crate) fn config(&self) -> String {
        let url = &self.url;
        format!(
            "auth.issuers = [{{ url = '{url}', jwks_url = '{url}/keys', audience = '{AUDIENCE}' }}]\n"
        )
    }

    pub(crate) fn token(&self) -> String {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let header = json!({ "alg": "EdDSA", "kid": "1", "typ": "at+jwt" });
        let claims = json!({
            "iss": self.url, "sub": "acme", "aud": AUDIENCE, "scope": "member", "iat": now, "exp": now + 86_400,
        });
        let signed = [header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
        format!("{signed}.{}", BASE64.encode(*self.keys.sk.sign(&signed, None)))
    }
}
