//! What an agent that strays from the protocol says reaches the user of each command, and an
//! upstream's caller.

use std::fs::File;

use axum::response::Response;
use serde_json::{Value, json};

use super::mock::*;
use super::shell::{Ran, Shell};
use crate::harness::Served;
use crate::mcp_host::host::{Host, stream};
use crate::serve::http::{Http, state, text};

fn opening() -> Value {
    let mut task = task("WORKING", &[]);
    task["status"]["timestamp"] = "2025-01-01T00:00:00".into();
    json!({ "task": task })
}

fn answered(state: &str) -> Value {
    let say = |role, text| json!({ "role": role, "parts": [{ "text": text }] });
    let mut task = task(state, &[]);
    task["history"] = json!([say("ROLE_USER", "hi"), say("ROLE_AGENT", "Forty-two.")]);
    task
}

/// What `duta send --stream`, `duta chat` and `duta mcp` show of `replies`, and an upstream's task.
async fn shown(replies: impl Fn() -> Vec<Response>) -> ([String; 3], Value) {
    let agent = async || {
        let mock = Mock::agent(&[REST], []).await;
        replies().into_iter().for_each(|reply| mock.reply(reply));
        mock.url
    };
    let sent = Shell::of(&agent().await).run("send hi --stream").await;
    let shell = Shell::of(&agent().await);
    let input = File::open(shell.write("input", "hi\n")).unwrap();
    let chat = Ran::of(shell.command("chat").stdin(input).spawn().unwrap()).await;
    let tool = Host::start(&format!("-a {}", agent().await)).await.send(0).await;
    let shell = Shell::new();
    let served = Served::start(&shell, &format!("serve --upstream {}", agent().await)).await;
    let task = Http::new(&served.url).say("hi").await["task"].take();
    ([sent.stdout + &sent.stderr, chat.stdout + &chat.stderr, tool.text], task)
}

#[tokio::test]
async fn an_answer_or_a_question_that_is_only_in_the_history_is_shown() {
    for ending in ["COMPLETED", "INPUT_REQUIRED"] {
        let status = json!({ "state": format!("TASK_STATE_{ending}") });
        let last = json!({ "statusUpdate": { "taskId": "t", "status": status } });
        let events = [opening(), json!({ "kind": "thought" }), last];
        let (outputs, task) =
            shown(|| vec![stream(&events, Then::Close), ok(answered(ending))]).await;
        for output in outputs {
            assert_eq!(output.matches("Forty-two.").count(), 1, "{output}");
        }
        assert_eq!(state(&task), ending);
        assert_eq!(text(&task["status"]), "Forty-two.");
        assert_eq!(text(&task), if ending == "COMPLETED" { "Forty-two." } else { "" });

        let mock = Mock::agent(&[REST], [ok(opening()), ok(answered(ending))]).await;
        let polled = Shell::of(&mock.url).run("send hi").await.stdout;
        assert!(polled.contains("Text:\n  Forty-two.\n"), "{polled}");
    }
}

#[tokio::test]
async fn the_text_of_an_error_event_is_shown_whatever_becomes_of_the_task() {
    let error = json!({ "error": { "code": 500, "message": "The model is overloaded." } });
    let lost = json!({ "error": { "code": 404, "details": [{ "reason": "TASK_NOT_FOUND" }] } });
    let broken = || stream(&[opening(), error.clone()], Then::Close);
    let cases: [&dyn Fn() -> Vec<Response>; 3] = [
        &|| vec![broken(), stream(&[json!({ "task": task("FAILED", &[]) })], Then::Close)],
        &|| vec![broken(), status(404, lost.clone()), status(404, lost.clone())],
        &|| vec![stream(std::slice::from_ref(&error), Then::Close)],
    ];
    for replies in cases {
        let (outputs, task) = shown(replies).await;
        assert_eq!(state(&task), "FAILED");
        for output in outputs.into_iter().chain([text(&task)]) {
            assert!(output.contains("The model is overloaded."), "{output}");
        }
    }
}

#[tokio::test]
async fn a_time_with_no_zone_is_shown_in_utc() {
    let mock = Mock::agent(&[REST], [ok(opening()["task"].take())]).await;
    let shown = Shell::of(&mock.url).text("task get t").await;
    assert!(shown.contains("Updated: 2025-01-01T00:00:00.000Z"), "{shown}");
}
