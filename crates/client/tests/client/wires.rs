//! What goes out on each wire, and how replies and errors are read.

use axum::response::IntoResponse;
use duta_client::ClientErrorKind::*;
use duta_types::{
    ErrorKind, GetTaskRequest, Json, ListTasksRequest, Message, Part, SendMessageRequest,
    SendMessageResponse, TaskState,
};
use serde_json::json;

use crate::mock::*;

fn state(reply: &SendMessageResponse) -> TaskState {
    let SendMessageResponse::Task(task) = reply else { panic!("no task: {reply:?}") };
    task.status.state
}

#[tokio::test]
async fn a_send_states_its_version_and_gets_a_fresh_message_id() {
    let done = || ok(result(json!({ "task": task("COMPLETED", &["hi"]) })));
    let mock = Mock::agent(&[RPC], [done(), done()]).await;
    let client = mock.client().await;
    for _ in 0..2 {
        assert_eq!(client.send("hello").await.unwrap().text(), "hi");
    }
    let calls = mock.calls();
    let id = |call: usize| calls[call].json()["params"]["message"]["messageId"].clone();
    let message =
        json!({ "messageId": id(0), "role": "ROLE_USER", "parts": [{ "text": "hello" }] });
    assert_eq!(calls[0].json()["params"], json!({ "message": message }));
    assert_eq!(calls[0].header("a2a-version"), Some("1.0"));
    assert_ne!(id(0), id(1));
}

#[tokio::test]
async fn a_send_in_0_3_says_blocking_and_follows_a_task_that_is_still_in_progress() {
    let replies = ["submitted", "unknown", "working", "completed"];
    let mock = Mock::agent(&[OLD], replies.map(|state| ok(result(old_task(state))))).await;
    let reply = mock.client().await.send("hello").await.unwrap();
    assert_eq!(state(&reply), TaskState::Completed);
    assert_eq!(mock.methods(), ["message/send", "tasks/get", "tasks/get", "tasks/get"]);
    assert_eq!(mock.calls()[0].json()["params"]["configuration"], json!({ "blocking": true }));
    assert_eq!(mock.calls()[0].header("a2a-version"), Some("0.3"));
}

#[tokio::test]
async fn a_send_returns_at_a_pause_or_at_once_if_asked_to() {
    let sent = |state| ok(json!({ "task": task(state, &[]) }));
    let replies = [sent("WORKING"), ok(task("AUTH_REQUIRED", &[])), sent("WORKING")];
    let mock = Mock::agent(&[REST], replies).await;
    let client = mock.client().await;
    assert_eq!(state(&client.send("hello").await.unwrap()), TaskState::AuthRequired);
    let mut request = SendMessageRequest::from("hello");
    request.configuration.return_immediately = true;
    assert_eq!(state(&client.send(request).await.unwrap()), TaskState::Working);
    assert_eq!(mock.lines(), ["POST /message:send", "GET /tasks/t", "POST /message:send"]);
}

#[tokio::test]
async fn numbers_stay_exact_in_both_directions() {
    let data = r#"{"n":1,"big":9007199254740993,"long":0.12345678901234567890123}"#;
    let new = format!(r#"{{"message":{{"role":"ROLE_AGENT","parts":[{{"data":{data}}}]}}}}"#);
    let parts = format!(r#""parts":[{{"kind":"data","data":{data}}}]"#);
    let old = format!(r#"{{"kind":"message","messageId":"m","role":"agent",{parts}}}"#);
    let wrapped = |result| format!(r#"{{"jsonrpc":"2.0","id":1,"result":{result}}}"#);
    for (wire, reply) in [(RPC, wrapped(&new)), (OLD, wrapped(&old)), (REST, new.clone())] {
        let mock = Mock::agent(&[wire], [reply.into_response()]).await;
        let message = Message::user([Part::data(Json::parse(data).unwrap())]);
        let reply = mock.client().await.send(message.clone()).await.unwrap();
        assert!(matches!(reply, SendMessageResponse::Message(it) if it.parts == message.parts));
        assert!(mock.calls()[0].body.contains(data));
    }
}

#[tokio::test]
async fn ids_and_filters_stay_text_in_a_url() {
    let replies = [ok(task("WORKING", &[])), ok(task("CANCELED", &[])), ok(json!({}))];
    let mock = Mock::agent(&[REST], replies).await;
    let client = mock.client().await;
    let mut get = GetTaskRequest::from("../a b?c#d");
    get.history_length = Some(0);
    client.get_task(get).await.unwrap();
    client.cancel_task("t:subscribe").await.unwrap();
    let mut list = ListTasksRequest::default();
    (list.context_id, list.status) = ("a&b=c".to_owned(), TaskState::Working);
    client.list_tasks(list).await.unwrap();
    assert_eq!(kind(client.get_task("..").await), Protocol(ErrorKind::InvalidParams));
    let expected = [
        "GET /tasks/..%2Fa%20b%3Fc%23d?historyLength=0",
        "POST /tasks/t%3Asubscribe:cancel",
        "GET /tasks?contextId=a%26b%3Dc&status=TASK_STATE_WORKING",
    ];
    assert_eq!(mock.lines(), expected);
}

#[tokio::test]
async fn the_interfaces_tenant_is_on_every_request() {
    let task = || task("CANCELED", &[]);
    for (wire, reply, line, pointer) in [
        (RPC, result(task()), "POST /base/", "/params/tenant"),
        (REST, task(), "POST /base/acme/tasks/t:cancel", "/tenant"),
    ] {
        let mock = Mock::agent(&[wire], [ok(reply)]).await;
        mock.edit_card(|card| {
            card["supportedInterfaces"][0]["tenant"] = json!("acme");
            card["supportedInterfaces"][0]["url"] = json!(format!("{}/base/", mock.url));
        });
        mock.client().await.cancel_task("t").await.unwrap();
        assert_eq!(mock.lines(), [line]);
        assert_eq!(mock.calls()[0].json().pointer(pointer).unwrap(), "acme");
    }
}

#[tokio::test]
async fn listing_in_0_3_is_refused_without_a_call() {
    let mock = Mock::agent(&[OLD], []).await;
    let listed = mock.client().await.list_tasks(ListTasksRequest::default()).await;
    assert_eq!((kind(listed), mock.calls().len()), (Protocol(ErrorKind::UnsupportedOperation), 0));
}

#[tokio::test]
async fn an_error_goes_by_its_reason_whatever_its_http_status() {
    for (code, expected) in [
        (409, ErrorKind::TaskNotCancelable),
        (415, ErrorKind::ContentTypeNotSupported),
        (502, ErrorKind::InvalidAgentResponse),
    ] {
        let details = json!([{ "reason": expected.reason(), "domain": "a2a-protocol.org" }]);
        let body = json!({ "error": { "code": code, "message": "no", "details": details } });
        let mock = Mock::agent(&[REST], [status(code, body)]).await;
        assert_eq!(kind(mock.client().await.cancel_task("t").await), Protocol(expected));
    }
}

#[tokio::test]
async fn a_json_rpc_error_goes_by_its_code_unless_http_refused_the_caller() {
    for (code, body, expected) in [
        (200, failure(-32001), ErrorKind::TaskNotFound),
        (500, failure(-32002), ErrorKind::TaskNotCancelable),
        (401, failure(-32001), ErrorKind::Unauthenticated),
        (403, json!("Forbidden"), ErrorKind::PermissionDenied),
    ] {
        let mock = Mock::agent(&[RPC], [status(code, body)]).await;
        assert_eq!(kind(mock.client().await.cancel_task("t").await), Protocol(expected));
    }
}

#[tokio::test]
async fn extensions_are_asked_for_in_each_versions_header_and_only_those_count_as_activated() {
    for (wire, header, reply) in [
        (REST, "a2a-extensions", task("WORKING", &[])),
        (OLD, "x-a2a-extensions", result(old_task("working"))),
    ] {
        let mock = Mock::agent(&[wire], [with_header(ok(reply), header, "urn:b, urn:c")]).await;
        let builder = mock.builder().extension("urn:a").header("A2A-Extensions", "urn:b");
        let client = builder.connect().await.unwrap();
        assert!(client.activated_extensions().is_empty());
        client.get_task("t").await.unwrap();
        assert_eq!(mock.calls()[0].header(header), Some("urn:a,urn:b"));
        assert_eq!(client.activated_extensions(), ["urn:b"]);
        assert_eq!(kind(mock.builder().extension("a\nb").connect().await), InvalidOption);
    }
}

#[tokio::test]
async fn bytes_are_read_in_either_alphabet_and_under_either_media_type() {
    let mut done = task("COMPLETED", &[]);
    done["artifacts"] =
        json!([{ "artifactId": "a", "parts": [{ "raw": "+/8=" }, { "raw": "-_8" }] }]);
    let reply = ([("content-type", "application/a2a+json")], done.to_string()).into_response();
    let task = Mock::agent(&[REST], [reply]).await.client().await.get_task("t").await.unwrap();
    assert_eq!(task.artifacts[0].parts, [Part::raw(vec![0xfb, 0xff]), Part::raw(vec![0xfb, 0xff])]);
}

#[tokio::test]
async fn a_success_that_is_not_a2a_is_an_invalid_response() {
    let deep = "[".repeat(10_000);
    for wire in [RPC, REST, OLD] {
        for body in ["", "<html>", "{}", r#"{"result":{}}"#, r#"{"result":null}"#, &deep] {
            let mock = Mock::agent(&[wire], [body.to_owned().into_response()]).await;
            let got = kind(mock.client().await.get_task("t").await);
            assert_eq!(got, Protocol(ErrorKind::InvalidAgentResponse), "{wire:?} {body:.20}");
        }
    }
}
