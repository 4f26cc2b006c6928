//! Every tool of real APIs, and of `duta mcp`, against what MCP hosts are reported to refuse.

use std::collections::HashSet;
use std::path::Path;

use serde_json::{Value, json};

use crate::call::shell::Shell;
use crate::gitea::Gitea;
use crate::harness::Served;
use crate::mcp_host::host::Host;
use crate::serve::admin::installed;
use crate::serve::http::Http;

/// Serves every operation of `document`. None is called, and its address is a closed port.
pub(super) async fn serve(shell: &Shell, document: &Path, listing: &str) -> Served {
    let config = format!(
        "[agents.api]\nlisting = '{listing}'\n[agents.api.skills.'*']\npublish = true\n\
         [[agents.api.sources]]\nopenapi = {document:?}\nbase_url = 'http://127.0.0.1:1'\n"
    );
    Served::config(shell, &config).await
}

/// The tools, and the size of the reply that lists them.
pub(super) async fn list(served: &Served) -> (Vec<Value>, usize) {
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" });
    let reply = Http::new(&served.url).call("POST /mcp", request).await;
    (reply.json["result"]["tools"].as_array().unwrap().clone(), reply.text.len())
}

async fn assert_lists(document: &Path, at_least: usize) {
    let (tools, _) = list(&serve(&Shell::new(), document, "full").await).await;
    assert!(tools.len() >= at_least, "{} tools", tools.len());
    assert_taken(&tools);
}

#[tokio::test]
async fn every_host_takes_every_tool_of_github() {
    assert_lists(&installed("documents", "github.json"), 1_200).await;
}

#[tokio::test]
async fn every_host_takes_every_tool_of_stripe() {
    assert_lists(&installed("documents", "stripe.json"), 440).await;
}

#[tokio::test]
async fn every_host_takes_every_tool_of_twilio() {
    assert_lists(&installed("documents", "twilio.json"), 190).await;
}

#[tokio::test]
async fn every_host_takes_every_tool_of_gitea() {
    let shell = Shell::new();
    let gitea = Gitea::start(&shell, &["ann"]).await;
    let document = Http::new(&gitea.url).get("/swagger.v1.json").await.text;
    assert_lists(&shell.write("gitea.json", document), 460).await;
}

#[tokio::test]
async fn every_host_takes_the_tools_of_duta_mcp() {
    let demo = Served::start(&Shell::new(), "demo").await;
    let mut host = Host::start(&format!("-a {}", demo.url)).await;
    assert_taken(&host.tools);
    let data = r#"{"weight_kg": 2, "mode": "air"}"#;
    host.call(0, "send", json!({ "skill": "quote", "data": data }))
        .await
        .says("completed the task");
}

pub(super) fn assert_taken(tools: &[Value]) {
    let mut names = HashSet::new();
    for tool in tools {
        let (name, schema) = (tool["name"].as_str().unwrap(), &tool["inputSchema"]);
        assert!(is_name(name, "_-") && names.insert(name), "{name}");
        assert!(name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_'), "{name}");
        let description = tool["description"].as_str().unwrap().encode_utf16().count();
        assert!((1..=1_024).contains(&description), "{name}: {description}");
        assert!(schema["type"] == "object" && schema["properties"].is_object(), "{name}");
        assert!(schema.to_string().len() <= 16_384, "{name}");
        assert!(jsonschema::draft7::meta::is_valid(schema), "{name}");
        assert!(jsonschema::draft202012::meta::is_valid(schema), "{name}");
        assert_plain(schema, name, 0);
    }
}

fn is_name(name: &str, signs: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
}

/// `objects` is how many objects are around `schema`.
fn assert_plain(schema: &Value, at: &str, objects: usize) {
    let kind = schema["type"].as_str().unwrap_or_else(|| panic!("{at} has no single type"));
    let own: &[&str] = match kind {
        "object" => &["properties", "required"],
        "array" => &["items", "minItems", "maxItems"],
        "string" => &["enum", "format", "pattern", "minLength", "maxLength"],
        "integer" | "number" => &["format", "minimum", "maximum"],
        "boolean" => &[],
        _ => panic!("{at} has the type {kind}"),
    };
    for keyword in schema.as_object().unwrap().keys().map(String::as_str) {
        let is_common = ["type", "title", "description", "default"].contains(&keyword);
        assert!(is_common || own.contains(&keyword), "{at} has {keyword}");
    }
    assert!(objects <= 5, "{at} is too deep");
    let format = schema["format"].as_str();
    assert!(format.is_none_or(|it| ["date-time", "int32", "int64"].contains(&it)), "{at}");
    let pattern = schema["pattern"].as_str().unwrap_or_default();
    assert!(["(?=", "(?!", "(?<", r"\p"].iter().all(|it| !pattern.contains(it)), "{at}");
    if let Some(values) = schema["enum"].as_array() {
        let is_word = |value: &Value| value.as_str().is_some_and(|it| !it.is_empty());
        assert!(!values.is_empty() && values.iter().all(is_word), "{at}");
    }
    if kind == "array" {
        assert_plain(&schema["items"], &format!("{at}[]"), objects);
    }
    for name in schema["required"].as_array().into_iter().flatten() {
        assert!(schema["properties"].get(name.as_str().unwrap()).is_some(), "{at}: {name}");
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        assert!(is_name(name, "_.-"), "{at}.{name}");
        assert_plain(field, &format!("{at}.{name}"), objects + 1);
    }
}
