//! 0.3 on JSON-RPC: its own shapes, and no loss of what it can say.

use duta_types::jsonrpc::{RequestEnvelope, RequestId, ResponseEnvelope, write_call, write_event};
use duta_types::{
    Error, Operation, Request, SendMessageRequest, StreamResponse, Version, decode, v03,
};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::documents::{event, send};

fn read_call(body: &[u8]) -> Result<Request, Error> {
    let call = RequestEnvelope::read(body).unwrap();
    call.request(Operation::SendMessage, Version::V0_3)
}

fn read_send(params: Value) -> Result<SendMessageRequest, Error> {
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "message/send", "params": params });
    let Request::SendMessage(send) = read_call(call.to_string().as_bytes())? else { panic!() };
    Ok(send)
}

fn with_parts(parts: Value) -> Value {
    json!({ "message": { "kind": "message", "messageId": "m", "role": "user", "parts": parts } })
}

fn written(event: StreamResponse, last: bool) -> Vec<u8> {
    let mut out = Vec::new();
    write_event(&mut out, &RequestId::default(), event, last, Version::V0_3);
    out
}

fn in_0_3(event: Value, last: bool) -> Value {
    let out = written(decode(event.to_string().as_bytes()).unwrap(), last);
    serde_json::from_slice::<Value>(&out).unwrap()["result"].take()
}

proptest! {
    #[test]
    fn an_event_comes_back_as_it_went(event in event(true), last in any::<bool>()) {
        let event: StreamResponse = decode(event.canonical().as_bytes()).unwrap();
        let out = written(event.clone(), last);
        let result = decode::<ResponseEnvelope>(&out).unwrap().result.unwrap();
        prop_assert_eq!(v03::read_result(result.get().as_bytes()), Ok(event));
    }

    #[test]
    fn a_send_comes_back_as_it_went(send in send(true)) {
        let request = Request::SendMessage(decode(send.canonical().as_bytes()).unwrap());
        prop_assert_eq!(read_call(&write_call(1, &request, Version::V0_3).unwrap()), Ok(request));
    }
}

#[test]
fn parts_are_tagged_and_data_that_is_no_object_is_wrapped() {
    let parts = json!([
        { "text": "a" },
        { "raw": "+/8=", "filename": "f", "mediaType": "x/y" },
        { "url": "u" },
        { "data": { "n": 1 } },
        { "data": [1] },
    ]);
    let expected = json!({ "kind": "message", "messageId": "m", "role": "agent", "parts": [
        { "kind": "text", "text": "a" },
        { "kind": "file", "file": { "bytes": "+/8=", "name": "f", "mimeType": "x/y" } },
        { "kind": "file", "file": { "uri": "u" } },
        { "kind": "data", "data": { "n": 1 } },
        { "kind": "data", "data": { "value": [1] }, "metadata": { "data_part_compat": true } },
    ]});
    let message = json!({ "message": { "messageId": "m", "role": "ROLE_AGENT", "parts": parts } });
    assert_eq!(in_0_3(message, false), expected);
}

#[test]
fn states_have_their_old_names_and_the_last_update_is_final() {
    let names = "unknown submitted working completed failed canceled input-required rejected \
                 auth-required";
    for (number, name) in names.split(' ').enumerate() {
        let update = json!({ "taskId": "t", "contextId": "c", "status": { "state": number } });
        let last = number > 2;
        let expected = json!({
            "kind": "status-update", "taskId": "t", "contextId": "c",
            "status": { "state": name }, "final": last,
        });
        assert_eq!(in_0_3(json!({ "statusUpdate": update }), last), expected);
    }
}

#[test]
fn a_send_blocks_unless_it_says_otherwise_and_a_written_one_always_says() {
    for (configuration, at_once) in
        [(json!(null), false), (json!({}), false), (json!({ "blocking": false }), true)]
    {
        let mut params = with_parts(json!([{ "kind": "text", "text": "a" }]));
        params["configuration"] = configuration;
        let send = read_send(params).unwrap();
        assert_eq!(send.configuration.return_immediately, at_once);
        let call = write_call(1, &Request::SendMessage(send), Version::V0_3).unwrap();
        let call: Value = serde_json::from_slice(&call).unwrap();
        assert_eq!(call["params"]["configuration"], json!({ "blocking": !at_once }));
    }
}

#[test]
fn nulls_read_as_unset_and_a_time_with_no_zone_as_utc() {
    let status = json!({ "state": "working", "timestamp": "2026-01-31T09:30:00Z" });
    let sparse = json!({ "kind": "task", "id": "t", "status": status });
    let full = json!({
        "kind": "task", "id": "t", "artifacts": null, "history": null, "metadata": null,
        "status": { "state": "working", "message": null, "timestamp": "2026-01-31T09:30:00" },
    });
    let read = |task: Value| v03::read_result(task.to_string().as_bytes()).unwrap();
    assert_eq!(read(full), read(sparse));
}

#[test]
fn a_part_that_is_not_one_thing_is_refused_by_its_path() {
    for part in [
        json!({ "kind": "text" }),
        json!({ "kind": "data", "text": "a" }),
        json!({ "kind": "file", "file": {} }),
        json!({ "kind": "file", "file": { "bytes": "", "uri": "u" } }),
    ] {
        let error = read_send(with_parts(json!([part]))).unwrap_err().to_string();
        assert!(error.starts_with("message.parts[0]: "), "{error}");
    }
}
