//! What the card, the challenges and the resource metadata say about signing in.

use duta::{Auth, Policy, Server, Skill, Skills};
use serde_json::{Value, json};

use super::issuer::{AUDIENCE, Issuer, over};
use super::{Visitor, challenge, lenient};
use crate::host::{Host, keys};
use crate::http::until;
use crate::mcp::Mcp;

const CARD: &str = "/.well-known/agent-card.json";
const METADATA: &str = "/.well-known/oauth-protected-resource";

fn desk(auth: Auth) -> Server {
    let policy = Policy::effects().scopes(["member"]);
    let book = Skill::new("book", "Books", policy, async |text: String, _| Ok(text));
    Server::named("desk", Skills::new("Desk", "Books.").skill(book)).auth(auth)
}

fn names(card: &Value) -> Vec<&str> {
    card["securitySchemes"].as_object().unwrap().keys().map(String::as_str).collect()
}

#[tokio::test]
async fn the_card_has_the_flows_of_the_issuer_s_metadata_once_that_can_be_read() {
    let issuer = Issuer::start().await;
    let at = |path: &str| format!("{}{path}", issuer.url);
    let endpoints = json!({
        "token_endpoint": at("/token"),
        "authorization_endpoint": at("/authorize"),
        "device_authorization_endpoint": at("/device"),
        "grant_types_supported": ["client_credentials"],
    });
    let metadata = over(issuer.state.lock().metadata.take(), endpoints);
    issuer.state.lock().metadata = metadata;
    issuer.state.lock().is_down = true;
    let host = Host::start(desk(issuer.auth())).await;
    assert_eq!(names(&host.http.get(CARD).await.json), ["bearer", "openId"]);

    issuer.state.lock().is_down = false;
    until(async || host.http.get(CARD).await.text.contains("oauthClient")).await;
    let new = host.http.get(CARD).await.json;
    let old = host.http.without("a2a-version").get(CARD).await.json;
    assert_eq!(names(&new), ["bearer", "oauthClient", "oauthDevice", "openId"]);
    let flows = &new["securitySchemes"]["oauthClient"]["oauth2SecurityScheme"]["flows"];
    assert_eq!(flows["clientCredentials"]["tokenUrl"], at("/token"));
    assert!(flows["clientCredentials"]["scopes"]["member"].is_string());
    let schemes = &old["securitySchemes"];
    assert_eq!(
        (&schemes["oauthClient"]["type"], &schemes["oauthClient"]["flows"]),
        (&json!("oauth2"), flows)
    );
    assert_eq!(schemes["openId"]["openIdConnectUrl"], at("/.well-known/openid-configuration"));
    assert_eq!(old["skills"][0]["security"][2], json!({ "oauthClient": ["member"] }));

    let visitor = Visitor::bearing(&host, &issuer.token(json!({ "scope": "member" }))).await;
    for client in &visitor.clients {
        let card = client.extended_card().await.unwrap();
        assert_eq!((card.skills.len(), card.security_schemes.len()), (1, 4));
    }
}

#[tokio::test]
async fn an_issuer_that_is_no_openid_provider_is_not_declared_as_one() {
    let issuer = Issuer::start().await;
    issuer.state.lock().metadata_path = "/.well-known/oauth-authorization-server";
    let host = Host::start(desk(issuer.auth())).await;
    until(async || names(&host.http.get(CARD).await.json) == ["bearer"]).await;
    let bearer = format!("Bearer {}", issuer.token(json!({})));
    assert_eq!(host.http.with("authorization", &bearer).get("/tasks").await.status, 200);
}

#[tokio::test]
async fn a_challenge_leads_to_the_metadata_of_the_resource_that_the_audience_names() {
    let issuer = Issuer::start().await;
    for part in ["", "/mcp", "/desk/mcp"] {
        let audience = format!("{AUDIENCE}{part}");
        let auth = Auth::default().public(true).issuer(duta::Issuer::new(&issuer.url, &audience));
        let host = Host::start(desk(auth).public_url(AUDIENCE)).await;
        let call = json!({ "name": "book", "arguments": {} });
        let reply = Mcp::new(&host.http).rpc("tools/call", call).await;
        let at = format!("{AUDIENCE}{METADATA}{}", if part == "/mcp" { part } else { "" });
        let wanted = format!(r#"Bearer realm="duta", scope="member", resource_metadata="{at}""#);
        assert_eq!((reply.status, challenge(&reply)), (401, &*wanted));
        let metadata = json!({
            "resource": audience,
            "authorization_servers": [issuer.url],
            "bearer_methods_supported": ["header"],
            "scopes_supported": ["member"],
        });
        assert_eq!(host.http.get(&format!("{METADATA}{part}")).await.json, metadata);
        // A token for any other part would be refused.
        for other in ["/nobody", "/mcp", "/desk", "/desk/mcp"].into_iter().filter(|it| *it != part)
        {
            assert_eq!(host.http.get(&format!("{METADATA}{other}")).await.status, 404);
        }
    }

    let host = Host::start(lenient(keys())).await;
    assert_eq!(challenge(&host.http.get("/tasks").await), r#"Bearer realm="duta""#);
    assert_eq!(host.http.get(METADATA).await.status, 404);
}
