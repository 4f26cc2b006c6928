//! ID tokens, where the server's audience is also a client's id. Each shape is a provider's own.

use duta::Auth;
use duta::types::ErrorKind;
use serde_json::{Value, json};

use super::issuer::{Issuer, over};
use super::{Visitor, lenient};
use crate::host::Host;

const APP: &str = "6e74172b-be56-4843-9ff4-e66a39bb12e3";
const API: &str = "api://freight";

async fn start() -> (Host, impl Fn(Value) -> String) {
    let issuer = Issuer::start().await;
    let [app, api] = [APP, API].map(|audience| duta::Issuer::new(&issuer.url, audience));
    let host = Host::start(lenient(Auth::default().issuer(app).issuer(api))).await;
    (host, move |claims| {
        let claims = over(issuer.claims(json!({ "aud": APP })), claims);
        issuer.key.sign(json!({ "typ": "JWT" }), &claims)
    })
}

#[tokio::test]
async fn an_id_token_signs_nobody_in() {
    let (host, token) = start().await;
    for claims in [
        // Entra ID: version 2 with roles, the same after a refresh, and version 1.
        json!({ "tid": "t", "ver": "2.0", "nonce": "n", "name": "Ann", "roles": ["member"] }),
        json!({ "tid": "t", "ver": "2.0" }),
        json!({ "tid": "t", "ver": "1.0", "amr": ["pwd"], "unique_name": "ann", "upn": "ann" }),
        // Azure AD B2C, Google twice, Auth0, Okta, Cognito and Keycloak.
        json!({ "ver": "1.0", "tfp": "B2C_1_in", "auth_time": 1 }),
        json!({ "azp": APP, "nonce": "n" }),
        json!({ "azp": APP, "email": "ann@example.com" }),
        json!({ "nickname": "ann", "sid": "s" }),
        json!({ "ver": 1, "idp": "i", "auth_time": 1, "amr": ["pwd"] }),
        json!({ "token_use": "id" }),
        json!({ "typ": "ID", "azp": APP }),
        // One from a hybrid flow, and a logout token.
        json!({ "c_hash": "h", "scope": "member" }),
        json!({ "events": { "http://schemas.openid.net/event/backchannel-logout": {} } }),
    ] {
        let visitor = Visitor::bearing(&host, &token(claims.clone())).await;
        let reply = visitor.assert_refused("who", ErrorKind::Unauthenticated).await;
        assert!(reply.text.contains("it is an ID token"), "{claims}: {reply:?}");
    }
}

#[tokio::test]
async fn an_access_token_that_looks_much_like_one_still_signs_in() {
    let (host, token) = start().await;
    for claims in [
        // Entra ID: for a user and for a program, in each version.
        json!({ "tid": "t", "ver": "2.0", "azp": APP, "scp": "member", "name": "Ann", "sid": "s" }),
        json!({ "tid": "t", "ver": "1.0", "aud": API, "appid": APP, "scp": "member", "upn": "ann" }),
        json!({ "tid": "t", "ver": "2.0", "azp": APP, "roles": ["member"] }),
        json!({ "tid": "t", "ver": "1.0", "appid": "other" }),
        // Azure AD B2C and older Keycloak repeat the nonce.
        json!({ "ver": "1.0", "tfp": "B2C_1_in", "azp": APP, "nonce": "n", "auth_time": 1 }),
        json!({ "typ": "Bearer", "azp": APP, "nonce": "n", "preferred_username": "ann" }),
        // Okta, Cognito, Auth0 with no scope, Supabase, and a workload's token.
        json!({ "ver": 1, "cid": APP, "scp": ["member"], "auth_time": 1 }),
        json!({ "aud": null, "token_use": "access", "client_id": APP, "auth_time": 1 }),
        json!({ "azp": "other", "gty": "client-credentials" }),
        json!({ "email": "ann@example.com", "amr": [{ "method": "otp" }], "session_id": "s" }),
        json!({ "aud": API, "name": "billing" }),
        json!({}),
    ] {
        let http = host.http.with("authorization", &format!("Bearer {}", token(claims.clone())));
        assert_eq!(http.get("/tasks").await.status, 200, "{claims}");
    }
}
