//! The JSON-RPC envelope, version numbers, and a peer's errors.

use duta_types::jsonrpc::{RequestEnvelope, write_error};
use duta_types::{Error, ErrorJson, ErrorKind, Operation, Version};
use serde_json::json;

/// The start of the reply that refuses `body`.
fn refusal(body: &str) -> String {
    let (id, error) = RequestEnvelope::read(body.as_bytes()).unwrap_err();
    let mut out = Vec::new();
    write_error(&mut out, &id, &error);
    let reply = String::from_utf8(out).unwrap();
    format!("{} {}", reply.split(r#","error""#).next().unwrap(), error.kind().code())
}

#[test]
fn a_refusal_repeats_the_id_exactly_where_there_is_one() {
    for (body, id, code) in [
        (r#"{"jsonrpc":"2.0","id":9007199254740993}"#, "9007199254740993", -32600),
        (r#"{"jsonrpc":"1.0","id":1.0,"method":"GetTask"}"#, "1.0", -32600),
        (r#"{"jsonrpc":"2.0","id":"a","method":7}"#, r#""a""#, -32600),
        (r#"{"jsonrpc":"2.0","id":{},"method":"GetTask"}"#, "null", -32600),
        (r#"{"jsonrpc":"2.0","id":1"#, "null", -32700),
        ("7", "null", -32600),
        ("[]", "null", -32600),
        (r#"["2.0",1,"GetTask",{}]"#, "null", -32600),
        ("\u{feff}[\"2.0\",1,\"GetTask\",{}]", "null", -32600),
    ] {
        assert_eq!(refusal(body), format!(r#"{{"jsonrpc":"2.0","id":{id} {code}"#), "{body}");
    }
}

#[test]
fn a_method_tells_its_operation_and_version() {
    let operation = |method| {
        let body = json!({ "jsonrpc": "2.0", "id": 1, "method": method }).to_string();
        RequestEnvelope::read(body.as_bytes()).unwrap().operation().map_err(|error| error.kind())
    };
    assert_eq!(operation("SubscribeToTask"), Ok((Operation::SubscribeToTask, Version::V1_0)));
    assert_eq!(operation("tasks/resubscribe"), Ok((Operation::SubscribeToTask, Version::V0_3)));
    assert_eq!(operation("tasks/list"), Err(ErrorKind::MethodNotFound));
}

#[test]
fn a_patch_number_is_ignored_and_any_other_version_is_32009() {
    assert_eq!(["1.0.7", "0.3.0"].map(str::parse), [Ok(Version::V1_0), Ok(Version::V0_3)]);
    for text in ["99.0", "1.2", "0.30", "1", "latest"] {
        assert_eq!(text.parse::<Version>().unwrap_err().kind().code(), -32009, "{text}");
    }
}

#[test]
fn a_peers_error_goes_by_its_reason_then_its_code_then_its_status() {
    let reason = json!([{ "@type": "other" }, { "reason": "TASK_NOT_CANCELABLE" }]);
    for (error, status, expected) in [
        (json!({ "code": 409, "details": reason }), 409, ErrorKind::TaskNotCancelable),
        (json!({ "code": -32603, "data": reason }), 200, ErrorKind::TaskNotCancelable),
        (json!({ "code": -32001, "data": "text" }), 500, ErrorKind::TaskNotFound),
        (json!({ "code": 401 }), 401, ErrorKind::Unauthenticated),
        (json!("Bad gateway"), 502, ErrorKind::Unavailable),
        (json!({ "code": -1 }), 200, ErrorKind::Internal),
    ] {
        assert_eq!(Error::from_peer(&error, status).kind(), expected, "{error}");
    }
}

#[test]
fn a_peers_message_is_cut_short_between_characters() {
    let error = Error::from_peer(&json!({ "message": "€".repeat(100_000) }), 500);
    assert!(error.message().len() < 3000 && error.message().ends_with("€…"));
}
