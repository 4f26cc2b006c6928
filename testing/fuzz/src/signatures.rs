//! A signed request's headers, one a line. None holds for a key that has signed nothing.

use std::sync::LazyLock;

use duta_trust::http_signature::{RequestTarget, check_digest};
use duta_trust::{Jwk, JwkExt, web_bot_auth};
use duta_types::Timestamp;
use http::{HeaderMap, Method};

static KEY: LazyLock<Jwk> = LazyLock::new(|| {
    Jwk::from_ed25519_x("WGZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmY").expect("it has 32 bytes")
});

pub fn fuzz(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let lines = text.lines().filter_map(|line| line.split_once(": "));
    let headers: HeaderMap =
        lines.filter_map(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?))).collect();
    let url = "https://agent.example/tasks?a=1".parse().expect("it is a URL");
    let target = RequestTarget { method: &Method::POST, url: &url };
    let _ = (web_bot_auth::claimed_signer(&headers), check_digest(&headers, b""));
    if let Ok((signature, _)) = web_bot_auth::read(target, &headers, Timestamp::from_millis(1000)) {
        assert!(signature.verify(&KEY).is_err());
    }
}
