//! A real OAuth issuer, `oidc-provider`. `testing/interop/oidc/README.md` lists its clients and scopes.

use std::path::Path;
use std::process::Stdio;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use duta_net::{Connector, Egress, Request, UrlSource};
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::harness::Served;

/// It is stopped when this is dropped.
pub(crate) struct Provider {
    /// The issuer.
    pub(crate) url: String,
    _process: Served,
}

impl Provider {
    pub(crate) async fn start() -> Self {
        Self::with_lifetime(600).await
    }

    /// One whose access tokens last this many seconds.
    pub(crate) async fn with_lifetime(seconds: u32) -> Self {
        let home = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/interop/oidc");
        assert!(
            home.join("provider.js").exists(),
            "no OAuth issuer: run testing/interop/oidc/setup"
        );
        let mut command = Command::new("node");
        command.arg(home.join("provider.js")).arg(seconds.to_string());
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let process = Served::spawn(command).await;
        Self { url: process.url.clone(), _process: process }
    }

    /// An access token for `client` itself, by client credentials.
    pub(crate) async fn token(&self, client: &str, resource: &str, scope: &str) -> String {
        let form = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("grant_type", "client_credentials"), ("client_id", client)])
            .extend_pairs([("resource", resource), ("scope", scope)])
            .append_pair("client_secret", &format!("{client}-secret"))
            .finish();
        let reply = self.post("/token", "application/x-www-form-urlencoded", form).await;
        reply["access_token"].as_str().unwrap_or_else(|| panic!("{reply}")).to_owned()
    }

    /// An access token with these claims, over a valid `iss`, `iat` and `exp`.
    pub(crate) async fn mint(&self, claims: Value) -> String {
        let token = self.post("/test/mint", "application/json", claims.to_string()).await;
        token.as_str().unwrap().to_owned()
    }

    /// Opens `url` as a browser would, and there signs in as `user`, or else declines. Returns
    /// the last page.
    pub(crate) async fn browse(&self, url: &str, user: Option<&str>) -> String {
        let visit = json!({ "url": url, "user": user }).to_string();
        self.post("/test/browse", "application/json", visit).await.as_str().unwrap().to_owned()
    }

    /// How many grants have been revoked.
    pub(crate) async fn revocations(&self) -> Value {
        self.post("/test/revocations", "application/json", String::new()).await
    }

    /// The private key of the client `signer`, in PEM.
    pub(crate) async fn client_key(&self, algorithm: &str) -> String {
        let key = self.post("/test/key", "application/json", json!(algorithm).to_string()).await;
        key.as_str().unwrap().to_owned()
    }

    /// The `client`, `type`, `scope` and `resource` of each token request that was granted.
    pub(crate) async fn grants(&self) -> Vec<Value> {
        let grants = self.post("/test/grants", "application/json", String::new()).await;
        serde_json::from_value(grants).unwrap()
    }

    async fn post(&self, path: &str, media_type: &'static str, body: String) -> Value {
        let request = Request::new(Method::POST, format!("{}{path}", self.url).parse().unwrap())
            .header(CONTENT_TYPE, HeaderValue::from_static(media_type))
            .body(body);
        let connector = Connector::new(Egress::default()).unwrap();
        let reply = connector.send(request, UrlSource::Operator).await.unwrap();
        serde_json::from_slice(&reply.bytes(1 << 20).await.unwrap()).unwrap()
    }
}

/// What a JWT says, unverified.
pub(crate) fn claims(token: &str) -> Value {
    let payload = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap()).unwrap();
    serde_json::from_slice(&payload).unwrap()
}

#[tokio::test]
async fn the_issuer_binds_a_token_to_the_resource_that_was_asked_for() {
    let provider = Provider::start().await;
    let issued = claims(&provider.token("service", "https://agent.example", "read").await);
    assert_eq!([&issued["aud"], &issued["scope"]], ["https://agent.example", "read"]);
    assert_eq!(claims(&provider.mint(json!({ "sub": "user" })).await)["iss"], provider.url);
    provider.browse(&format!("{}/device", provider.url), None).await;
    assert_eq!(provider.grants().await.len(), 1);
}
