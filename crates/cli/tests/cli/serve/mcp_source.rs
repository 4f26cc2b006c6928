//! The `mcp` source, against the servers under `testing/interop/mcp-servers`.

mod children;
mod faults;
mod losses;
mod pages;
mod publishing;
mod questions;
mod sdks;
mod sessions;
mod transports;

use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::http::{Http, in_time, message, state, text, until};
use crate::call::shell::Shell;
use crate::harness::Served;

/// A server's folder, and its process unless that is Duta's to start.
pub(crate) struct Site {
    pub(crate) shell: Shell,
    /// The value of `mcp`.
    pub(super) place: Value,
    child: Option<Child>,
}

impl Site {
    /// `line` is a file of `testing/interop/mcp-servers` and its arguments.
    pub(crate) async fn new(line: &str) -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let installed = root.join("target/interop/mcp-servers");
        assert!(installed.join("js/pins").exists(), "run testing/interop/mcp-servers/setup");
        let (file, arguments) = line.split_once(' ').unwrap();
        let python = if file == "server_v2.py" { "python-2" } else { "python-1" };
        let start = match file.ends_with(".js") {
            true => ["node".into(), installed.join("js").join(file)],
            false => [
                installed.join(python).join("bin/python"),
                root.join("testing/interop/mcp-servers").join(file),
            ],
        };
        let words = start.iter().map(|path| path.to_str().unwrap()).chain(arguments.split(' '));
        let (shell, words) = (Shell::new(), words.collect::<Vec<_>>());
        if arguments.starts_with("stdio") {
            return Self { shell, place: json!(words), child: None };
        }
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(shell.path("work")).env("TOKEN", "s3cret-token");
        command.stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
        let mut child = command.spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let url = in_time(lines.next_line()).await.unwrap().expect("the server did not start");
        Self { shell, place: url.into(), child: Some(child) }
    }

    /// A configuration of the one source, with `more` after its first key.
    pub(crate) fn config(&self, more: &str) -> String {
        format!("[[agents.a.sources]]\nmcp = {}\n{more}", self.place)
    }

    /// Publishes all its tools, and waits until they are on the card.
    pub(crate) async fn serve(&self, more: &str) -> (Served, Http) {
        let config = self.config(&format!("allow_writes = true\n{more}"));
        let served = Served::config(&self.shell, &config).await;
        let http = Http::new(&served.url);
        until(async || skills(&http).await.len() > 1).await;
        (served, http)
    }

    /// The messages of this method that the mock has got.
    pub(crate) fn seen(&self, method: &str) -> Vec<Value> {
        let seen = std::fs::read_to_string(self.shell.path("work/seen")).unwrap_or_default();
        let seen = seen.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        seen.filter(|message| message["method"] == method).collect()
    }

    /// The process ids of the mock's children, in the order in which they started.
    fn children(&self) -> Vec<i32> {
        let starts = self.seen("START").into_iter();
        starts.map(|start| start["pid"].as_i64().unwrap().try_into().unwrap()).collect()
    }

    fn calls_of(&self, tool: &str) -> usize {
        self.seen("tools/call").iter().filter(|call| call["params"]["name"] == tool).count()
    }
}

async fn skills(http: &Http) -> Vec<String> {
    let card = http.get("/.well-known/agent-card.json").await.json;
    let skills = card["skills"].as_array().unwrap().iter();
    skills.map(|skill| skill["id"].as_str().unwrap().to_owned()).collect()
}

async fn once_listed(http: &Http, id: &str) {
    until(async || skills(http).await.iter().any(|listed| listed == id)).await;
}

async fn follow_up(http: &Http, reply: &Value, part: Value) -> Value {
    let mut message = message(part);
    message["taskId"] = reply["task"]["id"].clone();
    http.send(message).await
}

async fn answer(http: &Http, reply: &Value, text: &str) -> Value {
    follow_up(http, reply, json!({ "text": text })).await
}

async fn say_in(http: &Http, context: &str, text: &str) -> Value {
    let mut message = message(json!({ "text": text }));
    message["contextId"] = context.into();
    http.send(message).await
}

async fn cancel(http: &Http, id: &str) {
    assert_eq!(state(&http.call(&format!("POST /tasks/{id}:cancel"), "{}").await.json), "CANCELED");
}

#[track_caller]
fn result(reply: &Value) -> String {
    assert_eq!(state(reply), "COMPLETED", "{reply}");
    text(reply)
}

#[track_caller]
fn assert_failed(reply: &Value, cause: &str) {
    assert_eq!(state(reply), "FAILED", "{reply}");
    assert!(text(reply).contains(cause) && !text(reply).contains("127.0.0.1"), "{reply}");
}

#[track_caller]
fn assert_asks(reply: &Value, words: &str) {
    assert_eq!(state(reply), "INPUT_REQUIRED", "{reply}");
    let parts = &reply["task"]["status"]["message"]["parts"];
    assert!(parts[0]["text"].as_str().unwrap().contains(words), "{reply}");
    assert_eq!(parts[1]["mediaType"], "application/schema+json", "{reply}");
}
