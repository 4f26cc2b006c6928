//! An issuer that changes its keys, or is down.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::json;

use super::issuer::{AUDIENCE, Issuer, Key};
use super::{lenient, no_lockout};
use crate::host::{Host, keys};
use crate::http::until;

async fn status(host: &Host, token: &str) -> u16 {
    host.http.with("authorization", &format!("Bearer {token}")).get("/tasks").await.status
}

#[tokio::test]
async fn a_new_key_works_at_once_and_a_withdrawn_one_stops_even_for_a_remembered_token() {
    let issuer = Issuer::start().await;
    let host = Host::start(lenient(issuer.auth())).await;
    let (old, next) = (issuer.token(json!({})), Key::new("second"));
    assert_eq!(status(&host, &old).await, 200);
    issuer.state.lock().keys = vec![next.public()];
    let new = next.sign(json!({}), &issuer.claims(json!({})));
    assert_eq!(join_all((0..8).map(|_| status(&host, &new))).await, [200; 8]);
    assert_eq!(status(&host, &old).await, 401);
}

#[tokio::test]
async fn unknown_key_ids_cannot_flood_the_issuer() {
    let issuer = Issuer::start().await;
    let host = Host::start(lenient(issuer.auth())).await;
    assert_eq!(status(&host, &issuer.token(json!({}))).await, 200);
    let (before, started) = (issuer.state.lock().requests, Instant::now());
    for n in 0..200 {
        let token = issuer.key.sign(json!({ "kid": n.to_string() }), &issuer.claims(json!({})));
        assert_eq!(status(&host, &token).await, 401);
    }
    let allowed = 2 * (1 + started.elapsed().as_secs() as usize / 10);
    assert!((1..=allowed).contains(&(issuer.state.lock().requests - before)));
}

#[tokio::test]
async fn cached_keys_serve_while_the_issuer_is_down_until_they_are_too_old() {
    let (issuer, mut limits) = (Issuer::start().await, no_lockout());
    limits.max_key_age = Duration::from_secs(1);
    let patient = Host::start(lenient(issuer.auth())).await;
    let strict = Host::start(lenient(issuer.auth()).request_limits(limits)).await;
    let token = issuer.token(json!({}));
    until(async || status(&patient, &token).await == 200 && status(&strict, &token).await == 200)
        .await;

    issuer.state.lock().is_down = true;
    until(async || status(&strict, &token).await == 503).await;
    let unknown = Key::new("other").sign(json!({}), &issuer.claims(json!({})));
    assert_eq!(status(&patient, &unknown).await, 401);
    assert_eq!(status(&patient, &issuer.token(json!({ "sub": "bob" }))).await, 200);

    issuer.state.lock().is_down = false;
    until(async || status(&strict, &token).await == 200).await;
}

#[tokio::test]
async fn an_issuer_that_is_down_at_start_stops_nobody_else_and_locks_nobody_out() {
    let issuer = Issuer::start().await;
    issuer.state.lock().is_down = true;
    let auth = keys().issuer(duta::Issuer::new(&issuer.url, AUDIENCE));
    let host = Host::start(lenient(auth).request_limits(Default::default())).await;
    let token = issuer.token(json!({}));
    for _ in 0..40 {
        assert_eq!(status(&host, &token).await, 503);
    }
    assert_eq!(status(&host, "key of a").await, 200);
    issuer.state.lock().is_down = false;
    until(async || status(&host, &token).await == 200).await;
}

#[tokio::test]
async fn metadata_cannot_speak_for_another_issuer_or_point_at_a_private_address() {
    let elsewhere = Issuer::start().await;
    for member in ["issuer", "jwks_uri"] {
        let issuer = Issuer::start().await;
        issuer.state.lock().metadata[member] = elsewhere.state.lock().metadata[member].clone();
        let host = Host::start(lenient(issuer.auth())).await;
        assert_eq!(status(&host, &issuer.token(json!({}))).await, 503);
    }
    assert_eq!(elsewhere.state.lock().requests, 0);
}
