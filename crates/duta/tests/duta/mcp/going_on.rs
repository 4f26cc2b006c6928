//! Progress, cancels, questions and long work.

use std::time::Duration;

use duta::RequestLimits;
use serde_json::{Value, json};

use super::{Mcp, example, saying, task_id, text};
use crate::host::Host;
use crate::http::{message, until};
use crate::puppet::Puppet;

/// The call that was `asked` a question, again, with a response to that.
fn answering(asked: &Value, action: &str, answer: &str) -> Value {
    let key = asked["inputRequests"].as_object().unwrap().keys().next().unwrap();
    let mut again = saying("ask");
    again["requestState"] = asked["requestState"].clone();
    again["inputResponses"] = json!({ key: { "action": action, "content": { "answer": answer } } });
    again
}

#[tokio::test]
async fn status_updates_are_progress_and_the_result_ends_the_stream() {
    let puppet = Puppet::new();
    let host = Host::start(puppet.server()).await;
    let mut events = Mcp::new(&host.http).stream("approve").await;
    let progress = json!({ "progressToken": "p", "progress": 1, "message": "ask the boss" });
    assert_eq!(events.next().await.unwrap().1["params"], progress);
    puppet.release();
    let rest = events.rest().await;
    assert_eq!((rest.len(), text(&rest[0].1["result"]).as_str()), (1, "approved"));
}

#[tokio::test]
async fn an_older_client_cancels_its_own_call_and_no_other() {
    let puppet = Puppet::new();
    let host = Host::start(puppet.server()).await;
    let (one, other) = (Mcp::old(&host.http).await, Mcp::old(&host.http).await);
    let (mut cancelled, mut kept) = (one.stream("approve").await, other.stream("approve").await);
    cancelled.next().await.unwrap();
    let notice = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 7 } });
    assert_eq!(one.http.call("POST /mcp", notice).await.status, 202);
    assert!(text(&cancelled.rest().await.pop().unwrap().1["result"]).ends_with("was canceled."));
    until(async || puppet.stops() == 1).await;
    puppet.release();
    assert_eq!(text(&kept.rest().await.pop().unwrap().1["result"]), "approved");
}

#[tokio::test]
async fn a_request_state_outlives_a_restart_and_works_once() {
    let puppet = Puppet::new();
    let host = Host::start(puppet.server()).await;
    let first = Mcp::new(&host.http).with_forms().say("ask").await;
    assert_eq!(first["resultType"], "input_required");
    assert_eq!(first["inputRequests"]["question-1"]["params"]["message"], "which?");

    let host = Host::start_in(host.stop().await, puppet.server()).await;
    let mcp = Mcp::new(&host.http).with_forms();
    let second = mcp.result("tools/call", answering(&first, "accept", "again ask")).await;
    assert_eq!(mcp.code("tools/call", answering(&first, "accept", "late")).await, -32602);
    let done = mcp.result("tools/call", answering(&second, "accept", "recall")).await;
    assert!(text(&done).starts_with("\"again ask\" after"), "{done}");
    assert_eq!(mcp.code("tools/call", answering(&second, "accept", "recall")).await, -32602);
    assert_eq!(puppet.runs(), 3);
}

/// This is what stops the second of two answers that both find the question open.
#[tokio::test]
async fn the_engine_refuses_an_answer_to_an_earlier_round() {
    let host = Host::start(Puppet::new().server()).await;
    let id = host.http.say("ask").await["task"]["id"].take();
    for status in [200, 400] {
        let mut answer = message(json!({ "text": "ask" }));
        answer["taskId"] = id.clone();
        let request = json!({ "message": answer, "metadata": { "duta/round": 1 } });
        assert_eq!(host.http.call("POST /message:send", request).await.status, status);
    }
}

#[tokio::test]
async fn a_question_is_asked_again_until_it_is_answered_or_declined() {
    let host = Host::start(Puppet::new().server()).await;
    let mcp = Mcp::new(&host.http).with_forms();
    let asked = mcp.say("ask").await;
    let mut silent = answering(&asked, "accept", "");
    silent["inputResponses"] = json!({});
    assert_eq!(mcp.result("tools/call", silent).await, asked);
    assert_eq!(mcp.code("tools/call", answering(&asked, "perhaps", "")).await, -32602);
    assert_eq!(mcp.result("tools/call", answering(&asked, "decline", "")).await["isError"], true);
    host.http.once(task_id(&asked), "CANCELED").await;
}

#[tokio::test]
async fn a_client_with_no_forms_is_told_how_to_answer_even_after_a_restart() {
    let host = Host::start(Puppet::new().server()).await;
    let mut old = Mcp::old(&host.http).await;
    let asked = old.say("ask").await;
    assert!(asked["isError"] == true && text(&asked).starts_with("which?"), "{asked}");

    let host = Host::start_in(host.stop().await, Puppet::new().server()).await;
    old.http = Mcp::speaking(&host.http, "2025-11-25").http.with("mcp-session-id", "an old one");
    let looked =
        old.call("duta_task", json!({ "task_id": task_id(&asked), "action": "get" })).await;
    assert_eq!(looked, asked);
    let done = old.call("duta_task", example(&asked)).await;
    assert_eq!((text(&done).as_str(), task_id(&done)), ("YOUR ANSWER", task_id(&asked)));
}

async fn impatient(puppet: &Puppet) -> Host {
    let mut limits = RequestLimits::default();
    limits.tool_wait = Duration::ZERO;
    Host::start(puppet.server().request_limits(limits)).await
}

#[tokio::test]
async fn a_client_with_no_tasks_is_told_how_to_get_or_cancel_long_work() {
    let puppet = Puppet::new();
    let host = impatient(&puppet).await;
    let mcp = Mcp::new(&host.http);
    let begun = mcp.say("hold").await;
    assert!(text(&mcp.call("duta_task", example(&begun)).await).contains("still running"));
    puppet.release();
    until(async || text(&mcp.call("duta_task", example(&begun)).await) == "released").await;

    let unwanted = mcp.say("hold").await;
    let cancel = json!({ "task_id": task_id(&unwanted), "action": "cancel" });
    assert_eq!(mcp.call("duta_task", cancel).await["isError"], false);
    host.http.once(task_id(&unwanted), "CANCELED").await;
}

#[tokio::test]
async fn long_work_is_a_task_that_can_ask_fail_and_be_cancelled() {
    let puppet = Puppet::new();
    let host = impatient(&puppet).await;
    let mcp = Mcp::new(&host.http).with_forms().with_tasks();
    let once = async |task: &Value, status: &str| {
        let get = async || mcp.result("tasks/get", json!({ "taskId": task["taskId"] })).await;
        until(async || get().await["status"] == status).await;
        get().await
    };
    let update = async |task: &Value, key: &str, answer: &str| {
        let responses = json!({ key: { "action": "accept", "content": { "answer": answer } } });
        mcp.result("tasks/update", json!({ "taskId": task["taskId"], "inputResponses": responses }))
            .await
    };

    let task = mcp.say("ask").await;
    assert_eq!((&task["resultType"], &task["status"]), (&json!("task"), &json!("working")));
    let waiting = once(&task, "input_required").await;
    assert_eq!(waiting["createdAt"], task["createdAt"]);
    assert_eq!(waiting["inputRequests"]["question-1"]["method"], "elicitation/create");
    update(&task, "question-9", "fail").await;
    update(&task, "question-1", "hold").await;
    once(&task, "working").await;
    puppet.release();
    assert_eq!(text(&once(&task, "completed").await["result"]), "released");

    assert_eq!(once(&mcp.say("fail").await, "completed").await["result"]["isError"], true);
    let task = mcp.say("hold").await;
    mcp.result("tasks/cancel", json!({ "taskId": task["taskId"] })).await;
    once(&task, "cancelled").await;
}
