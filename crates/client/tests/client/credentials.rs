//! Where credentials go, and where a card or a redirect may lead the client.

use duta_client::ClientErrorKind::*;
use duta_client::{Client, ClientBuilder};
use serde_json::{Value, json};

use crate::mock::*;

fn signed_in(mock: &Mock) -> [ClientBuilder; 3] {
    let builder = || mock.builder();
    [builder().bearer("secret"), builder().api_key("secret"), builder().header("X-Own", "secret")]
}

fn saw_secret(mock: &Mock) -> bool {
    format!("{:?}", mock.seen()).contains("secret")
}

async fn wanting_key(scheme: Value) -> Mock {
    let mock = Mock::agent(&[REST], [ok(task("WORKING", &[]))]).await;
    mock.edit_card(|card| card["securitySchemes"] = json!({ "key": scheme }));
    mock
}

async fn call_with_key(scheme: Value) -> Seen {
    let mock = wanting_key(scheme).await;
    mock.builder().api_key("a&b").connect().await.unwrap().get_task("t").await.unwrap();
    mock.calls().remove(0)
}

#[tokio::test]
async fn an_api_key_goes_where_a_card_of_either_version_says() {
    let old = |place, name| json!({ "type": "apiKey", "in": place, "name": name });
    let new = json!({ "apiKeySecurityScheme": { "location": "header", "name": "X-Partner" } });
    let in_header = call_with_key(new).await;
    assert_eq!((in_header.header("x-partner"), in_header.header("x-api-key")), (Some("a&b"), None));
    assert_eq!(call_with_key(old("query", "k")).await.line, "GET /tasks/t?k=a%26b");
    assert_eq!(call_with_key(old("cookie", "k")).await.header("cookie"), Some("k=a&b"));
    let undeclared = call_with_key(json!({ "type": "http", "scheme": "bearer" })).await;
    assert_eq!(undeclared.header("x-api-key"), Some("a&b"));
}

#[tokio::test]
async fn a_card_cannot_put_the_key_in_a_header_that_steers_or_is_logged() {
    for name in ["Host", "Content-Length", "User-Agent", "X_Forwarded_For", "A2A-Version", "a\nb"] {
        let mock = wanting_key(json!({ "type": "apiKey", "in": "header", "name": name })).await;
        assert_eq!(kind(mock.builder().api_key("key").connect().await), InvalidCard, "{name}");
    }
}

#[tokio::test]
async fn a_card_that_names_another_origin_gets_no_credential_there_until_it_is_trusted() {
    let (a, b) = (Mock::start().await, Mock::start().await);
    a.serve_card(card(&b.url, &[REST]));
    for builder in signed_in(&a) {
        assert_eq!(kind(builder.connect().await), UntrustedOrigin);
    }
    b.reply(ok(task("WORKING", &[])));
    a.client().await.get_task("t").await.unwrap();
    assert!(!saw_secret(&b));

    b.reply(ok(task("WORKING", &[])));
    let trusting = a.builder().bearer("secret").trust_origin(&b.url).connect().await.unwrap();
    trusting.get_task("t").await.unwrap();
    assert!(saw_secret(&b));
}

#[tokio::test]
async fn an_interface_at_home_is_used_before_a_better_one_that_would_lose_the_credentials() {
    let (a, b) = (Mock::agent(&[RPC, REST], []).await, Mock::start().await);
    a.edit_card(|card| card["supportedInterfaces"][0]["url"] = json!(b.url));
    let client = a.builder().bearer("secret").connect().await.unwrap();
    assert_eq!(client.interface().url, a.url);
}

#[tokio::test]
async fn loopback_names_are_one_origin_for_a_card_from_loopback() {
    let mock = Mock::agent(&[REST], [ok(task("WORKING", &[]))]).await;
    let by_name = Client::builder(mock.url.replace("127.0.0.1", "localhost")).bearer("secret");
    by_name.connect().await.unwrap().get_task("t").await.unwrap();
    assert_eq!(mock.calls()[0].header("authorization"), Some("Bearer secret"));
}

#[tokio::test]
async fn a_card_that_moved_to_a_private_address_needs_allowing_and_gets_no_credential() {
    let (a, b) = (Mock::start().await, Mock::agent(&[REST], []).await);
    (0..10).for_each(|_| a.reply(redirect(&format!("{}{CARD}", b.url))));
    assert_eq!(kind(a.builder().card().await), AddressRefused);
    assert!(b.seen().is_empty());
    for builder in signed_in(&a) {
        let allowed = builder.egress_allow(b.url.trim_start_matches("http://"));
        assert_eq!(kind(allowed.connect().await), UntrustedOrigin);
    }
    assert_eq!((b.seen().len(), saw_secret(&a), saw_secret(&b)), (3, true, false));
}

#[tokio::test]
async fn a_call_follows_a_redirect_only_without_credentials() {
    let (a, b) = (Mock::agent(&[REST], []).await, Mock::start().await);
    for builder in signed_in(&a) {
        a.reply(redirect(&b.url));
        let client = builder.egress_allow("127.0.0.1").connect().await.unwrap();
        assert_eq!(kind(client.get_task("t").await), Unreachable);
    }
    assert!(b.seen().is_empty());
    a.reply(redirect("/moved"));
    a.reply(ok(task("WORKING", &[])));
    assert_eq!(a.client().await.get_task("t").await.unwrap().id, "t");
}

#[tokio::test]
async fn a_credential_cannot_add_a_header_and_is_never_printed() {
    let mock = Mock::agent(&[REST], []).await;
    let error = mock.builder().bearer("secret\r\nX-Admin: 1").connect().await.unwrap_err();
    assert_eq!((error.kind(), mock.seen().len()), (InvalidOption, 0));
    assert!(!format!("{error:?}").contains("secret"));
    for builder in signed_in(&mock) {
        let client = builder.clone().connect().await.unwrap();
        assert!(!format!("{builder:?} {client:?}").contains("secret"));
    }
}
