//! The link for connecting an account, as MCP hosts get it.

use serde_json::{Value, json};

use super::accounts::Setup;
use super::{calling_as, key_of};
use crate::call::mock::ok;
use crate::mcp_server::official::{Driver, on_every_client, text};
use crate::serve::http::{state, until};

on_every_client!(is_asked_to_open_the_link_and_gets_the_result_of_one_write);

async fn is_asked_to_open_the_link_and_gets_the_result_of_one_write(language: &str, era: &str) {
    let setup = Setup::new("").await;
    let served = setup.serve().await;
    let headers = json!({ "Authorization": format!("Bearer {}", key_of("acme")) });
    let mut client = Driver::start(language, era, &served.url, headers).await;
    assert_eq!(client.call("book", json!({ "seat": "declined" })).await["isError"], true);
    let acme = calling_as(&served, "acme");
    until(async || state(&acme.get("/tasks").await.json["tasks"][0]) == "CANCELED").await;

    client
        .0
        .write(json!({ "operation": "call", "name": "book", "arguments": {}, "answers": [null] }))
        .await;
    let question = next_line(&mut client).await["question"].take();
    assert_eq!(question["mode"], "url");
    setup.api.reply(ok(json!({ "seat": "7A" })));
    setup.provider.browse(question["url"].as_str().unwrap(), Some("ann")).await;
    let result = next_line(&mut client).await;
    assert!(text(&result["result"]).contains("7A"), "{result}");
    assert_eq!(setup.api.seen().len(), 1);
}

/// The driver's next line that is not a note of progress.
async fn next_line(client: &mut Driver) -> Value {
    loop {
        let line = client.0.read().await;
        if line["progress"].is_null() {
            return line;
        }
    }
}

#[tokio::test]
async fn a_host_that_opens_no_links_gets_the_link_as_text_and_the_result_by_the_task_tool() {
    let setup = Setup::new("").await;
    let served = setup.serve().await;
    let call = async |name: &str, arguments| {
        let params = json!({ "name": name, "arguments": arguments });
        let request =
            json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
        text(&calling_as(&served, "acme").call("POST /mcp", request).await.json["result"])
    };
    let said = call("look", json!({})).await;
    let link = said.lines().find(|line| line.starts_with("http")).unwrap();
    let task = said.split(r#""task_id": ""#).nth(1).unwrap().split('"').next().unwrap();
    setup.api.reply(ok(json!({ "seat": "7A" })));
    setup.provider.browse(link, Some("ann")).await;
    assert!(call("duta_task", json!({ "task_id": task, "action": "get" })).await.contains("7A"));
}
