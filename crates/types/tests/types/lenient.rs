//! A peer's harmless slips are passed over, and nothing is guessed.

use std::collections::BTreeMap;

use duta_types::{
    Binding, Json, LenientReader, Operation, ProtoJson, Response, StreamResponse, Version, decode,
    jsonrpc,
};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::documents::event;

const READERS: [LenientReader; 3] = [
    LenientReader(Binding::JsonRpc, Version::V1_0),
    LenientReader(Binding::JsonRpc, Version::V0_3),
    LenientReader(Binding::HttpJson, Version::V0_3),
];

/// What every reader makes of `event`, in 1.0's spelling.
#[track_caller]
fn read(event: &Value) -> Value {
    let [first, others @ ..] =
        READERS.map(|it| json!(it.read_event(event.to_string().as_bytes()).unwrap()));
    assert!(others.iter().all(|other| *other == first), "{first} {others:?}");
    first
}

fn status(status: Value) -> Value {
    read(&json!({ "kind": "task", "id": "t", "status": status }))["task"]["status"].take()
}

proptest! {
    #[test]
    fn an_event_in_the_other_version_s_shape_loses_nothing(event in event(true)) {
        let canonical = event.canonical();
        let event: StreamResponse = decode(canonical.as_bytes()).unwrap();
        let mut old = Vec::new();
        jsonrpc::write_event(&mut old, &Default::default(), event.clone(), false, Version::V0_3);
        let old = decode::<jsonrpc::ResponseEnvelope>(&old).unwrap().result.unwrap().get().as_bytes();
        prop_assert_eq!(READERS[0].read_event(old), Ok(Some(event.clone())));
        prop_assert_eq!(READERS[1].read_event(canonical.as_bytes()), Ok(Some(event.clone())));
        let mut proto = Vec::new();
        ProtoJson(Version::V0_3).write_event(&mut proto, event, false);
        // With its outer name in capitals, the whole event goes to the lenient reader.
        let mut proto: BTreeMap<String, Json> = decode(&proto).unwrap();
        let strict = READERS[2].read_event(&serde_json::to_vec(&proto).unwrap());
        proto = proto.into_iter().map(|(name, value)| (name.to_uppercase(), value)).collect();
        prop_assert_eq!(READERS[2].read_event(&serde_json::to_vec(&proto).unwrap()), strict);
    }
}

#[test]
fn a_time_is_read_in_any_usual_spelling_and_else_left_out() {
    let time = |time: &Value| status(json!({ "state": "working", "timestamp": time }));
    for given in [
        json!("2025-01-01T00:00:00"),
        json!("2025-01-01T00:00:00.000000"),
        json!("2025-01-01 00:00:00"),
        json!("2025-01-01"),
        json!("2025-01-01T00:00:00Z"),
        json!("2025-01-01T00:00:00+00:00Z"),
        json!("2025-01-01T01:00:00+0100"),
        json!("2024-12-31 19:00:00-05:00"),
        json!("2025-01-01 00:00:00 +0000 UTC"),
        json!("2025-01-01T01:00+01:00[Europe/Paris]"),
        json!("Wed, 01 Jan 2025 00:00:00 GMT"),
        json!(1_735_689_600),
        json!(1_735_689_600.0),
        json!(1_735_689_600_000_u64),
        json!({ "seconds": 1_735_689_600 }),
    ] {
        assert_eq!(time(&given)["timestamp"], "2025-01-01T00:00:00.000Z", "{given}");
    }
    for given in [json!(""), json!("yesterday"), json!(true), json!(1e30)] {
        assert_eq!(time(&given), json!({ "state": "TASK_STATE_WORKING" }), "{given}");
    }
}

#[test]
fn a_state_is_read_in_any_case_and_version() {
    for (given, name) in [
        ("COMPLETED", "COMPLETED"),
        ("TaskState.completed", "COMPLETED"),
        ("input_required", "INPUT_REQUIRED"),
        ("AuthRequired", "AUTH_REQUIRED"),
        ("cancelled", "CANCELED"),
        ("TASK_STATE_CANCELLED", "CANCELED"),
        ("TASK_STATE_CANCELED", "CANCELED"),
    ] {
        assert_eq!(status(json!({ "state": given }))["state"], format!("TASK_STATE_{name}"));
    }
}

#[test]
fn names_nulls_missing_ids_and_missing_kinds_are_no_obstacle() {
    let parts = json!([
        { "type": "text", "text": "a", "data": null, "file": null },
        null,
        { "kind": "text" },
        { "kind": "data", "text": "", "data": { "snake_case": null } },
        { "file": { "uri": "u", "bytes": null, "mime_type": "x/y" } },
    ]);
    let history = json!([{ "role": "assistant", "parts": [{ "text": "b" }] }]);
    let task = json!({
        "id": 7, "context_id": "c", "metadata": null, "history": history,
        "status": { "state": "completed", "message": "done" }, "artifacts": [{ "parts": parts }],
    });
    let said = |text| json!({ "messageId": "", "role": "ROLE_AGENT", "parts": [{ "text": text }] });
    let expected = json!({
        "id": "7", "contextId": "c", "history": [said("b")],
        "status": { "state": "TASK_STATE_COMPLETED", "message": said("done") },
        "artifacts": [{ "artifactId": "", "parts": [
            { "text": "a" }, { "text": "" }, { "data": { "snake_case": null } },
            { "url": "u", "mediaType": "x/y" },
        ]}],
    });
    assert_eq!(read(&task)["task"], expected);
    for (reader, body) in READERS.into_iter().zip([json!({ "task": task }), task.clone(), task]) {
        let body = body.to_string().into_bytes();
        let answer = |operation| json!(reader.read_response(operation, &body).unwrap());
        assert_eq!(answer(Operation::GetTask), expected);
        assert_eq!(answer(Operation::SendMessage)["task"], expected);
    }
}

#[test]
fn one_task_s_slip_does_not_cost_a_whole_page() {
    let status = json!({ "state": "TASK_STATE_WORKING", "timestamp": "2025-01-01T00:00:00" });
    let page = json!({ "tasks": [{ "id": "t", "status": status }], "totalSize": "1" }).to_string();
    assert!(ProtoJson(Version::V1_0).read_response(Operation::ListTasks, page.as_bytes()).is_err());
    let read = READERS[0].read_response(Operation::ListTasks, page.as_bytes());
    let Ok(Response::Tasks(page)) = read else { panic!("{read:?}") };
    assert_eq!((&*page.tasks[0].id, page.total_size), ("t", 1));
}

#[test]
fn an_event_of_an_unknown_kind_is_none() {
    for event in [
        json!({}),
        json!({ "heartbeat": {} }),
        json!({ "status": "alive" }),
        json!({ "kind": "log", "taskId": "t", "status": { "state": "failed" } }),
    ] {
        assert_eq!(read(&event), Value::Null, "{event}");
    }
}

#[test]
fn what_would_take_a_guess_is_refused_by_its_path() {
    let with_part = |part| json!({ "artifactUpdate": { "artifact": { "parts": [part] } } });
    for (event, path) in [
        (json!({ "task": { "id": "t", "status": { "state": "done" } } }), "task.status.state: "),
        (with_part(json!({ "kind": "video" })), "artifactUpdate.artifact.parts[0]: "),
        (with_part(json!({ "text": "a", "data": {} })), "artifactUpdate.artifact.parts[0]: "),
    ] {
        for reader in READERS {
            let error = reader.read_event(event.to_string().as_bytes()).unwrap_err();
            assert!(error.message().starts_with(path), "{error}");
        }
    }
}
