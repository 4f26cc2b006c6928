//! The console in headless Chromium. The steps are in `testing/interop/console`.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;
use tokio::process::Command;

use super::operators::operator;
use super::{TOKEN, Watched, console_address, installed};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::http::message;
use crate::serve::inbox::Inbox;
use crate::serve::scratch::Scratch;

const MARKUP: &str = r#"<img src=x onerror="alert(1)"><script>alert(2)</script>"#;

pub(crate) async fn browse(script: &str, arguments: &[&str]) {
    let mut node = Command::new("node");
    // Each of its steps gives up by itself.
    let ran = node.arg(installed("console", script)).args(arguments).kill_on_drop(true).output();
    let ran = ran.await.unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
}

#[tokio::test]
async fn in_the_demo_a_skill_runs_from_its_form_its_task_arrives_and_an_approval_is_granted() {
    let demo = Served::start(&Shell::new(), "demo").await;
    browse("demo.js", &[&console_address(&demo).await]).await;
}

#[tokio::test]
async fn markup_shows_as_text_a_file_downloads_and_an_approver_sees_every_digit() {
    let server = Watched::start(
        r#"
        agents.open.sources = [{ echo = true }]
        agents.held = { sources = [{ exec = ["cat"] }], skills.run.approval = true }
        "#,
    )
    .await;
    let mut hostile = message(json!({ "text": MARKUP }));
    hostile["parts"].as_array_mut().unwrap().extend([
        json!({ "url": "javascript:alert(1)", "mediaType": "image/png" }),
        json!({ "raw": STANDARD.encode(MARKUP), "mediaType": "text/html", "filename": "page.html" }),
    ]);
    let sent = server.callers.call("POST /open/message:send", json!({ "message": hostile })).await;
    assert_eq!(sent.status, 200, "{sent:?}");
    let input = format!(
        r#"{{"amount":9007199254740993,"rate":1.10,"to":"a{}b","note":{}}}"#,
        '\u{202e}',
        json!(MARKUP)
    );
    let request = json!({ "message": message(json!({ "data": 0 })) }).to_string();
    let request = request.replace(r#""data":0"#, &format!(r#""data":{input}"#));
    let held = server.callers.call("POST /held/message:send", request).await.json;

    browse("markup.js", &[&server.admin_url, TOKEN, MARKUP]).await;
    let id = held["task"]["id"].as_str().unwrap();
    let denied = server.callers.get(&format!("/held/tasks/{id}")).await.text;
    assert!(denied.contains("The call was not approved. Too much."), "{denied}");
}

#[tokio::test]
async fn a_compact_agents_skills_are_all_shown_and_are_searched_by_the_operators_keywords() {
    let sources = (0..10).map(|n| format!("{{ echo = true, skill = 'job{n}' }}"));
    let server = Watched::start(&format!(
        "[agents.a]\nlisting = 'compact'\nsources = [{}]\nskills.job7.keywords = ['wage']",
        Vec::from_iter(sources).join(", ")
    ))
    .await;
    browse("search.js", &[&server.admin_url, TOKEN]).await;
}

#[tokio::test]
async fn a_named_operator_finds_decides_cancels_and_retries_in_lists_that_hold_still() {
    let (inbox, (token, table)) = (Inbox::start().await, operator("night-shift").await);
    let server = Watched::start(&format!(
        r#"
        egress.allow = ["{}"]
        limits.webhook_retries = "1 ms"
        auth.api_keys = [{{ caller = "acme", key = "acme" }}]
        [agents.a]
        sources = [
            {{ skill = "say", echo = true }},
            {{ skill = "book", exec = ["cat"] }},
            {{ skill = "wait", exec = ["sleep", "600"] }},
        ]
        skills.book.approval = true
        {table}"#,
        inbox.url("").replace("http://", "")
    ))
    .await;
    browse("operating.js", &[&server.admin_url, &token, &server.served.url, &inbox.url("/down")])
        .await;
}

#[tokio::test]
async fn among_197_skills_one_is_linked_to_filled_in_and_run_once_by_a_double_click() {
    let (api, shell) = (Inbox::start().await, Shell::new());
    let list = |n| (format!("/lists/{n}"), json!({ "get": { "operationId": format!("list{n}") } }));
    let mut paths = serde_json::Map::from_iter((0..196).map(list));
    let text = json!({ "type": "string" });
    let address = json!({ "type": "object", "required": ["city"], "properties": { "city": text, "street": text } });
    let properties = json!({ "weight": { "type": "number" }, "note": text, "address": address });
    let schema = json!({ "type": "object", "required": ["weight"], "properties": properties });
    let book = json!({
        "operationId": "book",
        "description": "Books a **parcel**. Give its `weight`.",
        "requestBody": { "required": true, "content": { "application/json": { "schema": schema } } },
    });
    paths.insert("/taken".to_owned(), json!({ "post": book }));
    let document =
        json!({ "openapi": "3.1.0", "servers": [{ "url": api.url("") }], "paths": paths });
    let file = shell.write("work/api.json", document.to_string());
    let config = format!("agents.a.sources = [{{ openapi = {file:?}, allow_writes = true }}]");
    let server = Watched::start(&config).await;

    browse("forms.js", &[&server.admin_url, TOKEN]).await;
    let booked = Vec::from_iter(api.posts("/taken").into_iter().map(|post| post.json));
    assert_eq!(
        booked,
        [json!({ "weight": 0.5, "note": "a, \"b\"", "address": { "city": "Oslo" } })]
    );
}

#[tokio::test]
async fn one_replica_s_console_follows_grants_and_cancels_the_tasks_of_another() {
    let config = format!(
        "database = '{}'
        auth.api_keys = [{{ caller = 'acme', key = 'acme' }}]
        [agents.a]
        sources = [{{ skill = 'book', exec = ['cat'] }}, {{ skill = 'wait', exec = ['sleep', '600'] }}]
        skills.book.approval = true",
        Scratch::new().await.url()
    );
    let (first, second) = (Watched::start(&config).await, Watched::start(&config).await);
    let acme = first.callers.with("x-api-key", "acme");
    let booked = acme.begin(r#"{"skill":"book","input":"a table"}"#).await;
    let waiting = acme.begin(r#"{"skill":"wait","input":"long"}"#).await;
    acme.once(&waiting, "WORKING").await;

    browse("replicas.js", &[&second.admin_url, TOKEN]).await;
    acme.once(&booked, "COMPLETED").await;
    acme.once(&waiting, "CANCELED").await;
}
