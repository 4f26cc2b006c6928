//! `/mcp`, over plain HTTP.

mod access;
mod compact;
mod going_on;
mod hanging_up;
mod listed_form;
mod protocol;
mod results;
mod tools;

use serde_json::{Value, json};

use crate::http::{Events, Http, Reply};

/// A client of 2026-07-28, or of 2025-11-25 if it has no capabilities to state.
#[derive(Clone)]
pub(crate) struct Mcp {
    http: Http,
    capabilities: Option<Value>,
}

impl Mcp {
    pub(crate) fn new(http: &Http) -> Self {
        Self { capabilities: Some(json!({})), ..Self::speaking(http, "2026-07-28") }
    }

    fn speaking(http: &Http, version: &str) -> Self {
        let http = http.without("a2a-version").with("mcp-protocol-version", version);
        Self { http: http.with("accept", "application/json"), capabilities: None }
    }

    /// One that has shaken hands.
    async fn old(http: &Http) -> Self {
        let mut old = Self::speaking(http, "2025-11-25");
        let reply = old.rpc("initialize", json!({ "protocolVersion": "2025-11-25" })).await;
        old.http =
            old.http.with("mcp-session-id", reply.headers["mcp-session-id"].to_str().unwrap());
        old
    }

    fn with(mut self, capability: &str, value: Value) -> Self {
        self.capabilities.as_mut().unwrap()[capability] = value;
        self
    }

    fn with_forms(self) -> Self {
        self.with("elicitation", json!({}))
    }

    fn with_tasks(self) -> Self {
        self.with("extensions", json!({ "io.modelcontextprotocol/tasks": {} }))
    }

    fn request(&self, method: &str, mut params: Value) -> (Http, Value) {
        let mut http = self.http.clone();
        if let Some(capabilities) = &self.capabilities {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!("2026-07-28");
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = capabilities.clone();
            http = http.with("mcp-method", method);
            if let Some(name) = params["name"].as_str().or(params["taskId"].as_str()) {
                http = http.with("mcp-name", name);
            }
        }
        (http, json!({ "jsonrpc": "2.0", "id": 7, "method": method, "params": params }))
    }

    pub(crate) async fn rpc(&self, method: &str, params: Value) -> Reply {
        let (http, body) = self.request(method, params);
        http.call("POST /mcp", body).await
    }

    async fn result(&self, method: &str, params: Value) -> Value {
        let mut reply = self.rpc(method, params).await;
        assert!(reply.json["result"].is_object(), "{reply:?}");
        reply.json["result"].take()
    }

    async fn code(&self, method: &str, params: Value) -> Value {
        self.rpc(method, params).await.json["error"]["code"].take()
    }

    async fn call(&self, name: &str, arguments: Value) -> Value {
        self.result("tools/call", json!({ "name": name, "arguments": arguments })).await
    }

    /// Calls as a program does that wants all of the data and files.
    async fn call_for_all(&self, name: &str, arguments: Value) -> Value {
        let meta = json!({ "duta/wholeResult": true });
        self.result("tools/call", json!({ "name": name, "arguments": arguments, "_meta": meta }))
            .await
    }

    /// Calls an agent that has no skills.
    pub(crate) async fn say(&self, text: &str) -> Value {
        self.result("tools/call", saying(text)).await
    }

    async fn stream(&self, text: &str) -> Events {
        self.try_stream(text).await.expect("a stream")
    }

    pub(crate) async fn try_stream(&self, text: &str) -> Option<Events> {
        let mut params = saying(text);
        params["_meta"] = json!({ "progressToken": "p" });
        let (http, body) = self.request("tools/call", params);
        http.with("accept", "application/json, text/event-stream")
            .try_events("POST /mcp", body)
            .await
    }

    async fn names(&self) -> Vec<String> {
        let list = self.result("tools/list", json!({})).await;
        let tools = list["tools"].as_array().unwrap().iter();
        tools.map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }
}

pub(crate) fn saying(text: &str) -> Value {
    json!({ "name": "default", "arguments": { "text": text } })
}

pub(crate) fn text(result: &Value) -> String {
    let blocks = result["content"].as_array().unwrap_or_else(|| panic!("{result}")).iter();
    blocks.filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n")
}

fn task_id(result: &Value) -> &str {
    result["_meta"]["duta/taskId"].as_str().unwrap_or_else(|| panic!("{result}"))
}

/// The first JSON object in a reply's text, as a model would copy it.
fn example(result: &Value) -> Value {
    let text = text(result);
    let from = &text[text.find('{').unwrap()..];
    serde_json::Deserializer::from_str(from).into_iter().next().unwrap().unwrap()
}
