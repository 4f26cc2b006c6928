//! A minimal MCP host, which also holds `duta mcp` to writing nothing but JSON-RPC on stdout.

use std::process::Stdio;

use axum::response::Response;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::call::mock::{Then, sse};
use crate::call::shell::{Ran, Shell, in_time};

/// A child process that takes and gives one JSON value a line.
pub(crate) struct Piped {
    pub(crate) child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Piped {
    pub(crate) fn start(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    pub(crate) async fn write(&mut self, value: Value) {
        let stdin = self.child.stdin.as_mut().unwrap();
        stdin.write_all(format!("{value}\n").as_bytes()).await.unwrap();
    }

    pub(crate) async fn read(&mut self) -> Value {
        let line = in_time(self.lines.next_line()).await.unwrap().expect("it ended early");
        serde_json::from_str(&line).unwrap()
    }
}

pub(crate) struct Host {
    pub(crate) server: Piped,
    pub(crate) tools: Vec<Value>,
    requests: u32,
}

/// The result of a tool call.
#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) text: String,
    pub(crate) failed: bool,
}

impl Host {
    /// Runs `duta mcp FLAGS`.
    pub(crate) async fn start(flags: &str) -> Self {
        Self::within(&Shell::new(), flags).await
    }

    pub(crate) async fn within(shell: &Shell, flags: &str) -> Self {
        let server = Piped::start(&mut shell.command(&format!("mcp {flags}")));
        let mut host = Self { server, tools: Vec::new(), requests: 0 };
        let client = json!({ "name": "test", "version": "1" });
        let hello =
            json!({ "protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": client });
        host.request("initialize", hello).await;
        assert_eq!(host.result().await["protocolVersion"], "2024-11-05");
        host.notify("notifications/initialized", json!({})).await;
        host.list().await;
        host
    }

    pub(crate) async fn list(&mut self) {
        self.request("tools/list", json!({})).await;
        self.tools = serde_json::from_value(self.result().await["tools"].take()).unwrap();
    }

    /// The tool for `verb` of the agent at that place on the command line.
    pub(crate) fn tool(&self, agent: usize, verb: &str) -> &Value {
        let named = |tool: &&Value| tool["name"].as_str().unwrap().starts_with(verb);
        self.tools.iter().filter(named).nth(agent).unwrap()
    }

    pub(crate) async fn call(&mut self, agent: usize, verb: &str, arguments: Value) -> Reply {
        self.begin(agent, verb, arguments).await;
        Reply::of(&self.result().await)
    }

    pub(crate) async fn send(&mut self, agent: usize) -> Reply {
        self.call(agent, "send", json!({ "text": "hi" })).await
    }

    pub(crate) async fn begin(&mut self, agent: usize, verb: &str, arguments: Value) {
        let (name, meta) =
            (&self.tool(agent, verb)["name"], json!({ "progressToken": self.requests }));
        let params = json!({ "name": name, "arguments": arguments, "_meta": meta });
        self.request("tools/call", params).await;
    }

    pub(crate) async fn progress(&mut self) -> String {
        self.server.read().await["params"]["message"].as_str().unwrap().to_owned()
    }

    /// Cancels the last request.
    pub(crate) async fn cancel(&mut self) {
        self.notify("notifications/cancelled", json!({ "requestId": self.requests })).await;
    }

    /// Closes stdin, and waits for the end.
    pub(crate) async fn close(self) -> Ran {
        Ran::of(self.server.child).await
    }

    async fn request(&mut self, method: &str, params: Value) {
        self.requests += 1;
        let id = self.requests;
        self.server
            .write(json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }))
            .await;
    }

    async fn notify(&mut self, method: &str, params: Value) {
        self.server.write(json!({ "jsonrpc": "2.0", "method": method, "params": params })).await;
    }

    async fn result(&mut self) -> Value {
        loop {
            let mut message = self.server.read().await;
            assert_eq!(message["jsonrpc"], "2.0");
            if message["id"] == self.requests {
                assert!(message["error"].is_null(), "{message}");
                return message["result"].take();
            }
        }
    }
}

impl Reply {
    pub(crate) fn of(result: &Value) -> Self {
        let text = result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{result}"));
        Self { text: text.to_owned(), failed: result["isError"] == true }
    }

    /// The arguments that name its task.
    pub(crate) fn task(&self) -> Value {
        json!({ "task_id": field(&self.text, "task_id") })
    }

    #[track_caller]
    pub(crate) fn says(&self, text: &str) -> &Self {
        assert!(self.text.contains(text), "no {text:?} in {self:?}");
        self
    }
}

pub(crate) fn field<'a>(text: &'a str, name: &str) -> &'a str {
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    value.unwrap_or_else(|| panic!("no {name} in {text}"))
}

/// A mock's stream on HTTP+JSON.
pub(crate) fn stream(events: &[Value], then: Then) -> Response {
    sse(events.iter().map(|event| format!("data: {event}\n\n")).collect(), then)
}

/// A stream that holds one task, and ends.
pub(crate) fn whole(task: Value) -> Response {
    stream(&[json!({ "task": task })], Then::Close)
}
