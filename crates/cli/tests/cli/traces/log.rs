//! The server's log, as text and as JSON.

use serde_json::{Value, json};

use super::{TRACE, traced, with_webhook};
use crate::call::mock::{Mock, RPC};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::http::message;
use crate::serve::inbox::Inbox;

const REPEATER: &str = "agents.a.sources = [{ exec = ['sh', '-c', 'cat >&2'], read_only = true }]";

fn lines(log: &str) -> Vec<Value> {
    log.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}

#[track_caller]
fn saying<'a>(lines: &'a [Value], words: &str) -> &'a Value {
    let says = |line: &&Value| line["message"].as_str().unwrap().contains(words);
    lines.iter().find(says).unwrap_or_else(|| panic!("no {words:?} in {lines:?}"))
}

#[tokio::test]
async fn each_json_line_about_a_task_names_it_and_its_trace() {
    let (inbox, upstream) = (Inbox::start().await, Mock::agent(&[RPC], []).await);
    let shell = Shell::new().with("DUTA_LOG_FORMAT", "json").with("DUTA_LOG", "debug");
    let config = format!(
        "egress.allow = ['127.0.0.1']\n{REPEATER}\nagents.b.sources = [{{ upstream = '{}' }}]",
        upstream.url
    );
    let served = Served::config(&shell, &config).await;
    let (http, request) = (traced(&served), with_webhook(&inbox.url("/gone")));
    let first = http.call("POST /a/message:send", request).await.json;
    let request = json!({ "message": message(json!({ "text": "go" })) });
    let second = http.call("POST /b/message:send", request).await.json;
    served.logged("given up").await;
    served.logged("stderr: ").await;

    let lines = lines(&served.stop().await.stderr);
    for (words, level, reply) in [
        ("stderr: ", "info", &first),
        ("a webhook is given up", "warn", &first),
        ("a turn has ended", "debug", &first),
        ("a call was answered", "debug", &first),
        ("the upstream failed", "warn", &second),
    ] {
        let line = saying(&lines, words);
        assert_eq!([&line["level"], &line["trace_id"]], [level, TRACE], "{line}");
        assert_eq!(line["task_id"], reply["task"]["id"].as_str().unwrap(), "{line}");
    }
    let call = saying(&lines, "a call was answered");
    assert_eq!([&call["operation"], &call["agent"]], ["SendMessage", "a"]);
}

#[tokio::test]
async fn what_is_said_at_start_is_json_too() {
    let shell = Shell::new().with("DUTA_LOG_FORMAT", "json");
    let ran = shell.run("serve --openapi missing.yaml --listen 127.0.0.1:0").await;
    assert_eq!(saying(&lines(&ran.stderr), "missing.yaml")["level"], "error");
}

#[tokio::test]
async fn a_caller_can_forge_no_line_and_the_log_has_no_key_to_an_anonymous_task() {
    for format in ["text", "json"] {
        let shell = Shell::new().with("DUTA_LOG_FORMAT", format).with("DUTA_LOG", "debug");
        let served = Served::config(&shell, &format!("auth.public = true\n{REPEATER}")).await;
        let (http, forged) = (traced(&served), "\r\nFORGED \u{1b}[2J\u{9b}\u{2028}\u{202e} end");
        let id = http.say(forged).await["task"]["id"].as_str().unwrap().to_owned();
        http.get(&format!("/tasks/{id}")).await;
        http.rpc("GetTask", json!({ "id": forged })).await;
        served.logged(" end").await;

        let log = served.stop().await.stderr;
        let line = log.lines().find(|line| line.contains("FORGED")).unwrap();
        assert!(line.contains("stderr: ") && line.contains(TRACE) && line.contains(&id[..16]));
        assert!(log.chars().all(|c| c == '\n' || c == ' ' || c.is_ascii_graphic()), "{log:?}");
        assert!(!log.contains(&id[16..]), "{log}");
    }
}
