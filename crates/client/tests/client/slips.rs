//! Agents that stray from the protocol: odd events, errors in mid-stream, and answers in the history.

use axum::response::Response;
use duta_client::ClientError;
use duta_types::{StreamResponse, Task, TaskExt, TaskState};
use serde_json::{Value, json};

use crate::mock::*;

const OLD_REST: (&str, &str) = ("HTTP+JSON", "0.3");
const WIRES: [(&str, &str); 4] = [RPC, REST, OLD, OLD_REST];

/// A result as `wire` carries it. The client takes 1.0's shapes in 0.3 too.
fn on(wire: (&str, &str), body: Value) -> Value {
    if wire.0 == "JSONRPC" { result(body) } else { body }
}

fn event(wire: (&str, &str), body: Value) -> String {
    format!("data: {}\n\n", on(wire, body))
}

fn update(state: &str) -> Value {
    json!({ "statusUpdate": { "taskId": "t", "status": { "state": format!("TASK_STATE_{state}") } } })
}

/// A stream that opens with a working task, and goes on with `rest`.
fn working(wire: (&str, &str), rest: &str) -> Response {
    sse(event(wire, json!({ "task": task("WORKING", &[]) })) + rest, Then::Close)
}

async fn events(mock: &Mock) -> Result<Vec<StreamResponse>, ClientError> {
    let (mut stream, mut events) = (mock.client().await.stream("go").await?, Vec::new());
    while let Some(event) = stream.next().await {
        events.push(event?);
    }
    Ok(events)
}

fn fold(events: &[StreamResponse]) -> Task {
    let mut task = Task::default();
    events.iter().for_each(|event| task.apply(event.clone()));
    task
}

fn said(task: &Task) -> String {
    task.status.message.as_ref().unwrap().text()
}

#[tokio::test]
async fn an_event_of_an_unknown_kind_is_skipped_wherever_it_comes() {
    for wire in WIRES {
        let odd = event(wire, json!({ "kind": "thought", "message": "hm" }))
            + &event(wire, json!({ "usageUpdate": { "tokens": 3 } }))
            + "event: notice\ndata: still here\n\ndata: [DONE]\n\n"
            + "data: {\"jsonrpc\": \"2.0\", \"method\": \"ping\"}\n\n";
        let opening = event(wire, json!({ "task": task("WORKING", &["a"]) }));
        let text = format!("{odd}{opening}{odd}{}", event(wire, update("COMPLETED")));
        let mock = Mock::agent(&[wire], [sse(text, Then::Close)]).await;
        let events = events(&mock).await.unwrap();
        assert_eq!((events.len(), fold(&events).status.state), (2, TaskState::Completed));
    }
}

#[tokio::test]
async fn an_error_event_s_text_is_shown_at_once_and_is_the_reason_of_a_task_that_gives_none() {
    for wire in WIRES {
        for error in [
            r#"data: {"id": 1, "error": {"code": -32603, "message": "model overloaded"}}"#,
            r#"data: {"error": {"code": 500, "message": "Internal", "data": "model overloaded"}}"#,
            r#"data: {"error": "model overloaded"}"#,
            r#"data: {"kind": "error", "message": "model overloaded"}"#,
            "event: error\ndata: {\"code\": -32603, \"message\": \"model overloaded\"}",
            "event: error\ndata: {\"reason\": \"model overloaded\"}",
            "event: error\ndata: model overloaded",
        ] {
            let replies = [
                working(wire, &format!("{error}\n\n")),
                sse(String::new(), Then::Close),
                ok(on(wire, task("FAILED", &[]))),
            ];
            let events = events(&Mock::agent(&[wire], replies).await).await.unwrap();
            for (count, state) in [(2, TaskState::Working), (3, TaskState::Failed)] {
                let task = fold(&events[..count]);
                assert_eq!(task.status.state, state);
                assert!(said(&task).contains("model overloaded"), "{wire:?} {error}: {task:?}");
            }
        }
    }
}

#[tokio::test]
async fn an_error_event_is_named_if_the_task_is_then_lost_and_dropped_if_it_completes() {
    let broken = || working(RPC, "event: error\ndata: model overloaded\n\n");
    let mock = Mock::agent(&[RPC], [broken(), ok(failure(-32001)), ok(failure(-32001))]).await;
    let error = events(&mock).await.unwrap_err().to_string();
    assert!(error.ends_with("reported an error: model overloaded"), "{error}");

    let replies = [broken(), ok(failure(-32601)), ok(result(task("COMPLETED", &["a"])))];
    let done = fold(&events(&Mock::agent(&[RPC], replies).await).await.unwrap());
    assert_eq!((done.text(), done.status.message), ("a".to_owned(), None));
}

#[tokio::test]
async fn an_answer_that_is_only_in_the_history_is_read_after_the_stream() {
    let say = |role, text| json!({ "messageId": text, "role": role, "parts": [{ "text": text }] });
    let mut done = task("COMPLETED", &[]);
    done["history"] = json!([say("ROLE_USER", "go"), say("ROLE_AGENT", "42")]);
    for wire in WIRES {
        let stream = working(wire, &event(wire, update("COMPLETED")));
        let sent = ok(on(wire, json!({ "task": done })));
        let mock = Mock::agent(&[wire], [stream, ok(on(wire, done.clone())), sent]).await;
        assert_eq!(fold(&events(&mock).await.unwrap()).answer_in_history().unwrap().text(), "42");
        assert_eq!(mock.client().await.send("go").await.unwrap().text(), "42");
        let read = &mock.calls()[1];
        let states_a_length = format!("{}{}", read.line, read.body).contains("historyLength");
        assert_eq!(states_a_length, wire.1 == "0.3");
    }
}

#[tokio::test]
async fn artifacts_with_no_ids_do_not_replace_each_other() {
    let chunk = |text, append| {
        let artifact = json!({ "parts": [{ "text": text }] });
        event(REST, json!({ "artifactUpdate": { "artifact": artifact, "append": append } }))
    };
    let rest = [chunk("a", true), chunk("b", true), chunk("c", false)].concat();
    let stream = working(REST, &(rest + &event(REST, update("COMPLETED"))));
    assert_eq!(fold(&events(&Mock::agent(&[REST], [stream]).await).await.unwrap()).text(), "ab\nc");
}
