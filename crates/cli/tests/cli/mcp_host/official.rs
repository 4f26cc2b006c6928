//! The official Python and TypeScript clients, in both eras of MCP, on real agents.

use std::path::Path;

use serde_json::{Value, json};
use tokio::process::Command;

use super::host::{Piped, Reply, field};
use crate::call::shell::Shell;
use crate::harness::Served;

#[tokio::test]
async fn python_in_2026() {
    drive("python", "new", "2026-07-28").await;
}

#[tokio::test]
async fn python_in_2025() {
    drive("python", "old", "2025-11-25").await;
}

#[tokio::test]
async fn typescript_in_2026() {
    drive("js", "new", "2026-07-28").await;
}

#[tokio::test]
async fn typescript_in_2025() {
    drive("js", "old", "2025-11-25").await;
}

async fn drive(language: &str, era: &str, version: &str) {
    let shell = Shell::new();
    let demo = Served::start(&shell, "demo").await;
    // It ends when its pipe does.
    let slow = Served::start(&shell, "serve --exec \"sh -c 'while echo; do sleep 1; done'\"").await;
    let mut client = driver(language, era, &["-a", &demo.url, "-a", &slow.url]);
    assert_eq!(client.read().await["version"], version);

    let tools = order(&mut client, json!({ "operation": "list" })).await.0["tools"].take();
    assert_eq!(tools.as_array().unwrap().len(), 8);
    assert!(tools[0]["description"].as_str().unwrap().contains("\n| Skill quote: "), "{tools}");
    let [send, answer, get, cancel, send_slow, _, get_slow, _] =
        std::array::from_fn(|place| &tools[place]["name"]);

    let partial = json!({ "skill": "quote", "data": { "weight_kg": 7 } });
    let asked = call(&mut client, send, partial.clone()).await;
    asked.says("needs more input").says(answer.as_str().unwrap());
    let mut rest = asked.task();
    rest["data"] = json!({ "mode": "sea" });
    let done = call(&mut client, answer, rest).await;
    done.says("completed the task").says("\"total_usd\":17.4");
    assert_eq!(call(&mut client, get, asked.task()).await.text, done.text);

    let asked = call(&mut client, send, partial).await;
    call(&mut client, cancel, asked.task()).await.says("canceled the task");

    let arguments = json!({ "text": "go" });
    let given_up =
        json!({ "operation": "call", "name": send_slow, "arguments": arguments, "cancel": true });
    let (_, progress) = order(&mut client, given_up).await;
    let task = json!({ "task_id": field(&progress, "task_id") });
    call(&mut client, get_slow, task).await.says("canceled the task");
}

fn driver(language: &str, era: &str, flags: &[&str]) -> Piped {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let installed = root.join(format!("target/interop/mcp-clients-{language}"));
    assert!(installed.join("pins").exists(), "run testing/interop/mcp-clients/setup");
    let (program, script) = match language {
        "python" => {
            (installed.join("bin/python"), root.join("testing/interop/mcp-clients/driver.py"))
        }
        _ => ("node".into(), installed.join("driver.js")),
    };
    let mut command = Command::new(program);
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    Piped::start(command.arg(script).args([era, env!("CARGO_BIN_EXE_duta"), "mcp"]).args(flags))
}

async fn call(client: &mut Piped, name: &Value, arguments: Value) -> Reply {
    let call = json!({ "operation": "call", "name": name, "arguments": arguments });
    let reply = Reply::of(&order(client, call).await.0);
    assert!(!reply.failed, "{reply:?}");
    reply
}

/// The result, and the messages of the progress before it.
async fn order(client: &mut Piped, order: Value) -> (Value, String) {
    client.write(order).await;
    let mut progress = String::new();
    loop {
        let mut line = client.read().await;
        assert!(line["error"].is_null(), "{line}");
        match line["progress"]["message"].as_str() {
            Some(message) => progress.extend([message, "\n"]),
            None => return (line["result"].take(), progress),
        }
    }
}
