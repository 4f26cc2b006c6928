//! Callers who share an address with one that keeps sending a bad credential.

use serde_json::json;

use super::http::Http;
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::provider::Provider;

const AUDIENCE: &str = "https://agents.example";
const LONG: &str = "a-key-of-16-char";

#[tokio::test]
async fn failures_from_an_address_stop_its_short_keys_and_no_token_or_long_key() {
    let (provider, shell) = (Provider::start().await, Shell::new());
    let config = format!(
        "auth.issuers = [{{ url = {:?}, audience = {AUDIENCE:?} }}]
         auth.api_keys = [{{ caller = 'a', key = '{LONG}' }}, {{ caller = 'b', key = 'short' }},
                          {{ caller = 'c', key = 'a.b.c' }}]
         limits.failed_sign_ins = ['30/day']
         agents.a.sources = [{{ echo = true }}]",
        provider.url
    );
    let served = Served::config(&shell, &config).await;
    let status = async |credential: &str| {
        let bearer = format!("Bearer {credential}");
        Http::new(&served.url).with("authorization", &bearer).get("/tasks").await.status
    };
    for _ in 0..30 {
        assert_eq!(status("the-old-key-of-one-partner").await, 401);
    }
    let token = provider.token("service", AUDIENCE, "member").await;
    let expired = provider.mint(json!({ "sub": "ann", "aud": AUDIENCE, "exp": 1 })).await;
    for (credential, wanted) in [
        (LONG, 200),
        (&token, 200),
        // Its holder must learn that it is time to renew.
        (&expired, 401),
        // A right guess looks like a wrong one.
        ("short", 429),
        ("a.b.c", 429),
        ("wrong", 429),
        ("the-old-key-of-one-partner", 429),
    ] {
        assert_eq!(status(credential).await, wanted, "{credential}");
    }
    for binding in ["JSONRPC", "HTTP+JSON", "GRPC"] {
        shell
            .text(&format!("send -a {} --api-key {LONG} --transport {binding} hi", served.url))
            .await;
    }
    assert_eq!(served.stop().await.stderr.matches("a sign-in was refused").count(), 31);
}
