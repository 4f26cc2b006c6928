//! The figures by skill, source and caller, and the wrong tries.

use serde_json::{Value, json};

use super::browser::browse;
use super::{TOKEN, Watched};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::inbox::Inbox;

/// Two callers make good, failing and wrong calls of an API. An upstream is there, and then goes.
async fn busy_server() -> Watched {
    let (api, shell, behind) = (Inbox::start().await, Shell::new(), Shell::new());
    let upstream = Served::start(&behind, "serve --echo").await;
    let weight = json!({ "name": "weight", "in": "query", "required": true, "schema": { "type": "number" } });
    let paths = json!({
        "/taken": { "post": { "operationId": "book", "parameters": [weight] } },
        "/down": { "post": { "operationId": "track" } },
    });
    let document =
        json!({ "openapi": "3.1.0", "servers": [{ "url": api.url("") }], "paths": paths });
    shell.write("work/api.json", document.to_string());
    let config = format!(
        "auth.api_keys = [{{ caller = 'acme', key = 'acme' }}, {{ caller = 'zeta', key = 'zeta' }}]
        agents.shop.sources = [{{ openapi = 'api.json', allow_writes = true }}]
        agents.front.sources = [{{ upstream = '{}' }}]",
        upstream.url
    );
    let server = Watched::start_in(shell, &config).await;
    upstream.kill().await;
    for (caller, agent, skill, input) in [
        ("acme", "shop", "book", json!({ "weight": 1 })),
        ("acme", "shop", "book", json!({ "weight": 2 })),
        ("zeta", "shop", "track", json!({})),
        ("acme", "shop", "book", json!({ "weight": "heavy" })),
        ("zeta", "shop", "book", json!({ "weight": "<b>light</b>" })),
        ("zeta", "shop", "cancel", json!({})),
        ("zeta", "front", "echo", json!({})),
    ] {
        let text = json!({ "skill": skill, "input": input }).to_string();
        let request = json!({ "message": crate::serve::http::message(json!({ "text": text })) });
        let http = server.callers.with("x-api-key", caller);
        assert_eq!(http.call(&format!("POST /{agent}/message:send"), request).await.status, 200);
    }
    server
}

#[tokio::test]
async fn turns_are_counted_by_skill_source_and_caller_and_an_api_s_replies_by_status() {
    let server = busy_server().await;
    let scrape = server.admin.get("/metrics").await.text;
    for line in [
        r#"duta_calls_total{agent="shop",operation="SendMessage",skill="track",outcome="answered"} 1"#,
        r#"duta_skill_turns_total{agent="shop",skill="book",state="completed"} 2"#,
        r#"duta_skill_turn_duration_seconds_count{agent="shop",skill="book"} 2"#,
        r#"duta_source_turns_total{agent="shop",source="openapi",state="failed"} 1"#,
        r#"duta_source_turns_total{agent="front",source="upstream",state="failed"} 1"#,
        r#"duta_source_responses_total{agent="shop",source="openapi",status="503"} 1"#,
        r#"duta_caller_turns_total{caller="key:zeta",state="failed"} 2"#,
    ] {
        assert!(scrape.lines().any(|it| it == line), "no {line} in {scrape}");
    }
    assert!(!scrape.contains("cancel\""), "{scrape}");
}

#[tokio::test]
async fn wrong_tries_that_made_no_task_are_kept_and_the_commonest_come_first() {
    let server = busy_server().await;
    let tries = server.admin.get("/api/traffic").await.json["wrongTries"].take();
    let summary = |it: &Value| json!([it["skill"], it["count"], it["callers"]]);
    let commonest = Value::from_iter(tries["commonest"].as_array().unwrap().iter().map(summary));
    assert_eq!(commonest, json!([["book", 2, 2], [null, 1, 1]]), "{tries}");
    assert_eq!(tries["latest"][0]["problems"][0], "there is no skill `cancel`");
    assert!(tries["latest"][2]["sent"].to_string().contains("heavy"), "{tries}");
}

#[tokio::test]
async fn the_health_page_leads_from_a_failed_upstream_to_its_cause() {
    let server = busy_server().await;
    browse("health.js", &[&server.admin_url, TOKEN]).await;
}
