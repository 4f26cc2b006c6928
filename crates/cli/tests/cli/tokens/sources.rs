//! Client credentials, in the library and in sources.

use duta::{Client, ClientErrorKind, OAuth};
use serde_json::{Value, json};

use super::{bearer, sent};
use crate::call::mock::*;
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::provider::Provider;
use crate::serve::http::{Http, state, text};

fn table(provider: &Provider, more: &str) -> String {
    format!(
        "oauth = {{ issuer = '{}', client_id = 'service', client_secret = 'service-secret', scopes = ['read']{more} }}",
        provider.url
    )
}

#[tokio::test]
async fn the_library_keeps_a_token_and_says_when_it_gets_none() {
    let provider = Provider::start().await;
    let mock = Mock::agent(&[REST], [(); 2].map(|()| ok(task("COMPLETED", &[])))).await;
    let builder = |secret| {
        Client::builder(&mock.url)
            .oauth(OAuth::client_credentials(&provider.url, "service", secret).scope("read"))
    };
    let client = builder("service-secret").connect().await.unwrap();
    for _ in 0..2 {
        client.get_task("t").await.unwrap();
    }
    assert_eq!(sent(&mock), ["service", &mock.url, "read"]);
    assert_eq!(provider.grants().await.len(), 1);
    let shown = format!("{client:?}");
    assert!(!shown.contains("service-secret") && !shown.contains(&bearer(&mock)));
    assert_eq!(kind(builder("wrong").connect().await), ClientErrorKind::NoToken);
}

#[tokio::test]
async fn an_api_gets_a_token_that_is_kept_until_it_is_refused() {
    let (provider, api, shell) = (Provider::start().await, Mock::start().await, Shell::new());
    let paths = json!({ "/a": { "get": { "operationId": "look", "responses": {} } } });
    shell.write(
        "work/api.json",
        json!({ "openapi": "3.1.0", "info": { "title": "A" }, "paths": paths }).to_string(),
    );
    let oauth = table(&provider, ", resource = 'https://api.example'");
    let config =
        format!("[[agents.a.sources]]\nopenapi = 'api.json'\nbase_url = '{}'\n{oauth}", api.url);
    let served = Served::config(&shell, &config).await;
    let http = Http::new(&served.url);
    for (refusals, grants) in [(0, 1), (0, 1), (1, 2)] {
        (0..refusals).for_each(|_| api.reply(status(401, Value::Null)));
        api.reply(ok(json!({})));
        assert_eq!(state(&http.say("look").await["task"]), "COMPLETED");
        assert_eq!(provider.grants().await.len(), grants);
    }
    assert_eq!(sent(&api), ["service", "https://api.example", "read"]);

    api.reply(status(400, json!({ "error": bearer(&api) })));
    assert!(text(&http.say("look").await["task"]).contains("[hidden]"));
}

#[tokio::test]
async fn an_upstream_gets_a_token_for_its_own_address() {
    let (provider, shell) = (Provider::start().await, Shell::new());
    let mock = Mock::agent(&[REST], [ok(json!({ "task": task("COMPLETED", &["done"]) }))]).await;
    let config =
        format!("[[agents.a.sources]]\nupstream = '{}'\n{}", mock.url, table(&provider, ""));
    let served = Served::config(&shell, &config).await;
    assert_eq!(text(&Http::new(&served.url).say("hi").await["task"]), "done");
    assert_eq!(sent(&mock), ["service", &mock.url, "read"]);
}

#[tokio::test]
async fn an_mcp_server_that_needs_a_token_gets_one() {
    let (provider, back, front) = (Provider::start().await, Shell::new(), Shell::new());
    let config = format!(
        "[[auth.issuers]]\nurl = '{}'\naudience = 'urn:tools'\n[[agents.a.sources]]\necho = true",
        provider.url
    );
    let tools = Served::config(&back, &config).await;
    let (url, oauth) =
        (tools.url.trim_end_matches('/'), table(&provider, ", resource = 'urn:tools'"));
    front.write("work/duta.toml", format!("[[agents.a.sources]]\nmcp = '{url}/mcp'\n{oauth}"));
    assert_eq!(front.text("serve --dry-run").await.matches("\"id\": \"echo\"").count(), 1);
    assert_eq!(provider.grants().await.len(), 1);
}

#[tokio::test]
async fn a_table_that_cannot_work_is_refused_at_start() {
    let (shell, upstream) = (Shell::new(), "upstream = 'http://127.0.0.1:9'");
    for (source, keys, expected) in [
        (upstream, "", "exactly one of"),
        (upstream, "issuer = 'http://login.example',", "https"),
        (upstream, "issuer = 'https://login.example', grant = 'id_jag',", "target"),
        (upstream, "issuer = 'https://login.example', grant = 'token_exchange',", "`approval`"),
        ("echo = true", "issuer = 'https://login.example',", "does not apply"),
    ] {
        let oauth = format!("oauth = {{ {keys} client_id = 'a', client_secret = 'hunter2' }}");
        let rule = if expected == "`approval`" { "agents.a.approval = true\n" } else { "" };
        shell.write("work/duta.toml", format!("{rule}[[agents.a.sources]]\n{source}\n{oauth}"));
        let ran = shell.run("serve --dry-run").await;
        assert!(
            ran.code != 0 && ran.stderr.contains(expected) && !ran.stderr.contains("hunter2"),
            "{ran:?}"
        );
    }
}
