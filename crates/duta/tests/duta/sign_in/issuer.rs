//! An issuer whose keys, tokens and health are the test's to decide.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use axum::Router;
use axum::http::{StatusCode, Uri};
use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use duta::Auth;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub(super) const AUDIENCE: &str = "https://agents.example";

pub(super) struct Key(String, EcdsaKeyPair);

pub(super) struct Issuer {
    pub(super) url: String,
    pub(super) key: Key,
    pub(super) state: Arc<Mutex<State>>,
}

pub(super) struct State {
    pub(super) metadata: Value,
    pub(super) metadata_path: &'static str,
    pub(super) keys: Vec<Value>,
    pub(super) is_down: bool,
    pub(super) requests: usize,
}

impl Key {
    pub(super) fn new(id: &str) -> Self {
        Self(id.to_owned(), EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap())
    }

    pub(super) fn public(&self) -> Value {
        let (x, y) = self.1.public_key().as_ref()[1..].split_at(32);
        json!({ "kty": "EC", "crv": "P-256", "kid": self.0, "n": null, "x": BASE64.encode(x), "y": BASE64.encode(y) })
    }

    /// `header` goes over that of an access token.
    pub(super) fn sign(&self, header: Value, claims: &Value) -> String {
        let header = over(json!({ "alg": "ES256", "typ": "at+jwt", "kid": self.0 }), header);
        let signed = [&header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
        let signature = self.1.sign(&SystemRandom::new(), signed.as_bytes()).unwrap();
        format!("{signed}.{}", BASE64.encode(signature))
    }
}

impl Issuer {
    pub(super) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, key) = (format!("http://{}", listener.local_addr().unwrap()), Key::new("first"));
        let state = Arc::new(Mutex::new(State {
            metadata: json!({ "issuer": url, "jwks_uri": format!("{url}/keys") }),
            metadata_path: "/.well-known/openid-configuration",
            keys: vec![json!({ "kty": "oct", "k": "c2VjcmV0", "kid": "shared" }), key.public()],
            is_down: false,
            requests: 0,
        }));
        let shared = Arc::clone(&state);
        let answer = async move |uri: Uri| {
            let mut state = shared.lock();
            state.requests += 1;
            match uri.path() {
                _ if state.is_down => Err(StatusCode::BAD_GATEWAY),
                "/keys" => Ok(json!({ "keys": state.keys }).to_string()),
                path if path == state.metadata_path => Ok(state.metadata.to_string()),
                _ => Err(StatusCode::NOT_FOUND),
            }
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        Self { url, key, state }
    }

    pub(super) fn auth(&self) -> Auth {
        Auth::default().issuer(duta::Issuer::new(&self.url, AUDIENCE))
    }

    /// Good claims about `ann`, with `changes`.
    pub(super) fn claims(&self, changes: Value) -> Value {
        over(
            json!({ "iss": self.url, "sub": "ann", "aud": AUDIENCE, "exp": now() + 3600 }),
            changes,
        )
    }

    pub(super) fn token(&self, changes: Value) -> String {
        self.key.sign(json!({}), &self.claims(changes))
    }
}

pub(super) fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

/// A `null` removes its member.
pub(super) fn over(mut base: Value, changes: Value) -> Value {
    let members = base.as_object_mut().unwrap();
    members.extend(changes.as_object().unwrap().clone());
    members.retain(|_, value| !value.is_null());
    base
}
