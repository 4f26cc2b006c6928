//! The AI Catalog, served and read, against the crate `ai-catalog`.

use axum::Router;
use axum::routing::get;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;

use super::{neighbour, rows};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::http::Http;

const CARD: &str = "application/a2a-agent-card+json";
const CATALOG: &str = "application/ai-catalog+json";

#[tokio::test]
async fn the_catalog_is_valid_and_lists_only_the_agents_that_its_reader_may_use() {
    let shell = Shell::new();
    let config = "auth.public = true
        auth.api_keys = [{ caller = 'a', key = 'member', scopes = ['member'] }, { caller = 'b', key = 'other' }]
        agents.open.sources = [{ echo = true }]
        agents.closed = { scopes = ['member'], sources = [{ echo = true }] }";
    let served = Served::config(&shell, config).await;
    let anyone = Http::new(&served.url);
    let (member, other) = (anyone.with("x-api-key", "member"), anyone.with("x-api-key", "other"));
    for (reader, names) in
        [(anyone, &["open"][..]), (other, &["open"]), (member, &["closed", "open"])]
    {
        let reply = reader.get("/.well-known/ai-catalog.json").await;
        assert_eq!(reply.headers["content-type"], CATALOG);
        shell.write("work/catalog.json", &reply.text);
        let read: Value =
            serde_json::from_str(&neighbour(&shell, &["catalog", "catalog.json"]).await.unwrap())
                .unwrap();
        let urls = names.iter().map(|name| {
            format!("{}/{name}/.well-known/agent-card.json", served.url.trim_end_matches('/'))
        });
        assert_eq!(rows(&read["entries"], "url"), Vec::from_iter(urls));
    }
    let found = shell.json(&format!("discover {}", served.url)).await;
    assert_eq!(
        rows(&found["agents"], "method record signature"),
        ["ai-catalog urn:air:127.0.0.1:agent:open verified"]
    );
}

#[tokio::test]
async fn a_linked_catalog_is_followed_into_nested_ones_and_each_wrong_entry_is_reported() {
    let shell = Shell::new();
    let served = Served::start(&shell, "serve --echo").await;
    let card_url = format!("{}/.well-known/agent-card.json", served.url.trim_end_matches('/'));
    let card =
        Http::new(&served.url).without("a2a-version").get("/.well-known/agent-card.json").await;
    let digest = |text: &str| format!("sha256:{}", hex::encode(Sha256::digest(text)));
    let written = json!({ "specVersion": "1.0", "entries": [
        { "identifier": "urn:air:a.test:pinned", "type": CARD, "url": card_url, "digest": digest(&card.text) },
        { "identifier": "urn:air:a.test:stale", "type": CARD, "url": card_url, "digest": digest("another") },
        { "identifier": "urn:air:a.test:inline", "type": CARD, "data": card.json },
        { "identifier": "urn:air:a.test:tool", "type": "application/mcp-server-card+json", "url": card_url },
    ] });
    shell.write("work/catalog.json", written.to_string());
    let inner = neighbour(&shell, &["catalog", "catalog.json"]).await.unwrap();
    let outer = json!({ "specVersion": "1.0", "entries": [
        { "identifier": "inner", "type": CATALOG, "url": "inner.json" },
        { "identifier": "circle", "type": CATALOG, "url": "outer.json" },
        { "identifier": "neither", "type": CARD },
    ] });

    let page =
        "<!-- <link rel=ai-catalog href=/wrong> --><LINK href='/c/outer.json' rel='x AI-Catalog'>";
    for (link, page) in
        [("</a>; rel=next, </c/outer.json>; rel=\"ai-catalog\"", ""), ("</a>; rel=next", page)]
    {
        let (inner, outer) = (inner.clone(), outer.to_string());
        let routes = Router::new().route("/", get(async move || ([("link", link)], page)));
        let routes = routes
            .route("/c/outer.json", get(async move || outer))
            .route("/c/inner.json", get(async move || inner));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let line = format!("discover {}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, routes).into_future());

        let found = shell.json(&format!("{line} --egress-allow 127.0.0.1")).await;
        assert_eq!(
            rows(&found["agents"], "record digest"),
            ["urn:air:a.test:inline absent", "urn:air:a.test:pinned verified"]
        );
        let problems = rows(&found["problems"], "message");
        assert!(
            problems.len() == 2
                && problems[0].contains("exactly one")
                && problems[1].contains("its digest"),
            "{found}"
        );
        let guarded = shell.json(&line).await;
        assert!(guarded["problems"].to_string().contains("--egress-allow"), "{guarded}");
    }
}
