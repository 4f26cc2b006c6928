//! Long tasks, cancels, questions and unknown outcomes.

use axum::body::Body;
use axum::response::Response;
use futures_util::stream;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::sync::oneshot;

use super::host::{Host, stream, whole};
use crate::call::mock::*;
use crate::call::shell::{Shell, in_time};

fn working() -> Response {
    stream(&[json!({ "task": task("WORKING", &[]) })], Then::StayOpen)
}

/// A working task, which comes only when the sender says so. The receiver hears of the request.
fn held_back() -> (Response, oneshot::Receiver<()>, oneshot::Sender<()>) {
    let ((arrive, arrived), (release, released)) = (oneshot::channel(), oneshot::channel());
    let event = stream::once(async {
        arrive.send(()).unwrap();
        released.await.map(|()| format!("data: {}\n\n", json!({ "task": task("WORKING", &[]) })))
    });
    (working().map(|_| Body::from_stream(event)), arrived, release)
}

#[tokio::test]
async fn a_long_task_is_handed_back_by_an_id_that_outlives_the_process() {
    let mock = Mock::agent(&[REST], [working(), whole(task("COMPLETED", &["a", "b"]))]).await;
    let mut host = Host::start(&format!("-a {} --timeout 1ms", mock.url)).await;
    let waiting = host.send(0).await;
    waiting.says("still working").says(host.tool(0, "get")["name"].as_str().unwrap());
    assert!(!waiting.failed);
    assert_eq!(host.close().await.code, 0);

    let mut host = Host::start(&format!("-a {}", mock.url)).await;
    host.call(0, "get", waiting.task()).await.says("completed the task").says("\n| ab");
    assert!(!mock.lines().concat().contains("cancel"));
}

#[tokio::test]
async fn a_call_canceled_before_its_task_has_an_id_still_cancels_the_task() {
    let (reply, arrived, release) = held_back();
    let mock = Mock::agent(&[REST], [reply, ok(task("CANCELED", &[]))]).await;
    let mut host = Host::start(&format!("-a {}", mock.url)).await;
    host.begin(0, "send", json!({ "text": "hi" })).await;
    in_time(arrived).await.unwrap();
    host.cancel().await;
    // Messages are read in order, so the cancel has been by the time that this is answered.
    host.list().await;
    release.send(()).unwrap();
    host.close().await;
    assert_eq!(mock.lines(), ["POST /message:stream", "POST /tasks/t:cancel"]);
}

#[tokio::test]
async fn a_host_that_goes_away_in_mid_call_leaves_the_task_running() {
    for signal in [None, Some(Signal::TERM)] {
        let mock = Mock::agent(&[REST], [working(), ok(task("CANCELED", &[]))]).await;
        let mut host = Host::start(&format!("-a {}", mock.url)).await;
        host.begin(0, "send", json!({ "text": "hi" })).await;
        host.progress().await;
        let child = &mut host.server.child;
        let stdin = child.stdin.take();
        match signal {
            Some(signal) => {
                kill_process(Pid::from_raw(child.id().unwrap().cast_signed()).unwrap(), signal)
                    .unwrap();
            }
            None => drop(stdin),
        }
        assert!(in_time(child.wait()).await.unwrap().success());
        assert_eq!(mock.lines(), ["POST /message:stream"]);
    }
}

#[tokio::test]
async fn giving_up_on_reading_a_task_leaves_it_running() {
    let mock = Mock::agent(&[REST], [whole(task("INPUT_REQUIRED", &[])), working()]).await;
    let mut host = Host::start(&format!("-a {}", mock.url)).await;
    let task = host.send(0).await.task();
    host.begin(0, "get", task).await;
    host.progress().await;
    host.cancel().await;
    host.close().await;
    assert_eq!(mock.calls().len(), 2, "{:?}", mock.lines());
}

#[tokio::test]
async fn an_answer_is_not_met_with_the_question_that_it_answers() {
    let events = ["INPUT_REQUIRED", "COMPLETED"].map(|state| json!({ "task": task(state, &[]) }));
    let replies = [whole(task("INPUT_REQUIRED", &[])), stream(&events, Then::Close)];
    let mock = Mock::agent(&[REST], replies).await;
    let mut host = Host::start(&format!("-a {} --timeout 1ms", mock.url)).await;
    let mut answer = host.send(0).await.task();
    answer["data"] = json!({ "n": 9_007_199_254_740_993_u64 });
    host.call(0, "continue", answer.clone()).await.says("completed the task");
    let sent = mock.calls()[1].json()["message"].take();
    assert_eq!((&sent["taskId"], &sent["parts"][0]["data"]), (&json!("t"), &answer["data"]));
}

#[tokio::test]
async fn a_lost_or_junk_answer_is_an_unknown_outcome_and_nothing_is_sent_again() {
    for reply in [stream(&[], Then::Break), status(502, json!("gone")), ok(json!("junk"))] {
        let mock = Mock::agent(&[REST, RPC], [reply]).await;
        let mut host = Host::start(&format!("-a {}", mock.url)).await;
        assert!(host.send(0).await.says("The outcome is unknown").failed);
        assert_eq!(mock.calls().len(), 1);
    }
}

#[tokio::test]
async fn a_task_that_the_agent_forgets_is_still_named() {
    let mock = Mock::agent(&[REST], [whole(task("WORKING", &[]))]).await;
    let mut host = Host::start(&format!("-a {}", mock.url)).await;
    assert!(host.send(0).await.says("could not be followed").says("\ntask_id: ").failed);
}

#[tokio::test]
async fn wrong_arguments_are_explained_and_reach_no_agent() {
    let mock = Mock::agent(&[REST], []).await;
    let mut host = Host::start(&format!("-a {}", mock.url)).await;
    for (verb, arguments, why) in [
        ("send", json!({ "text": "" }), "give `text` or `data`"),
        ("send", json!({ "message": "hi" }), "expected one of `text`"),
        ("continue", json!({ "text": "hi" }), "missing field `task_id`"),
        ("get", json!({ "task_id": "t" }), "no such `task_id`"),
    ] {
        assert!(host.call(0, verb, arguments).await.says(why).failed);
    }
    assert!(mock.calls().is_empty());

    let ran = Shell::new().run(&format!("mcp -a {}", mock.url)).await;
    assert_eq!((ran.code, &*ran.stdout), (0, ""), "stdin was closed from the start");
}
