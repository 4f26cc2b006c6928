//! Duta's JSON and protobuf, held against the official Rust types.

use a2a_pb::{protojson as official, protojson_conv};
use duta_types::grpc::Rpc;
use duta_types::{Operation, ProtoJson, Request, Response, StreamResponse, Version, decode};
use proptest::prelude::*;
use prost::Message;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::documents::{event, send};

const JSON: ProtoJson = ProtoJson(Version::V1_0);

fn rpc(operation: Operation) -> Rpc {
    Rpc::of(operation, Version::V1_0).unwrap()
}

/// As JSON whose numbers are doubles, which is all that the official types can hold.
fn rounded(value: &impl Serialize) -> Value {
    fn round(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(round),
            Value::Object(fields) => fields.values_mut().for_each(round),
            Value::Number(number) => {
                let double = number.as_f64().unwrap();
                let small = double.fract() == 0.0 && double.abs() < 2e15;
                *value = if small { json!(double as i64) } else { json!(double) };
            }
            _ => {}
        }
    }
    let mut value = serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap();
    round(&mut value);
    value
}

/// Checks that `T` reads `ours` as one message from its JSON and from its frame, and that what `T`
/// then writes in either form is `ours` again.
fn agree<T, M: Serialize>(
    ours: &M,
    frame: &[u8],
    from_protobuf: impl Fn(&[u8]) -> M,
    from_json: impl Fn(&[u8]) -> M,
) where
    T: Message + Default + Serialize + DeserializeOwned,
{
    let json = rounded(ours);
    let theirs: T = serde_json::from_value(json.clone()).unwrap();
    assert_eq!(frame[..5], [&[0][..], &(frame.len() as u32 - 5).to_be_bytes()].concat());
    // Not compared as `T`, whose JSON reader makes `null` a value of no kind.
    assert_eq!(rounded(&T::decode(&frame[5..]).unwrap()), rounded(&theirs));
    assert_eq!(rounded(&from_protobuf(&theirs.encode_to_vec())), json);
    assert_eq!(rounded(&from_json(&serde_json::to_vec(&theirs).unwrap())), json);
}

fn request<T>(operation: Operation, json: &str)
where
    T: Message + Default + Serialize + DeserializeOwned,
{
    let (ours, mut frame) = (Request::decode(operation, json.as_bytes()).unwrap(), Vec::new());
    assert_eq!(rounded(&ours), rounded(&serde_json::from_str::<Value>(json).unwrap()));
    rpc(operation).write_request(&mut frame, ours.clone()).unwrap();
    let from_protobuf = |bytes: &[u8]| rpc(operation).read_request(bytes).unwrap();
    agree::<T, _>(&ours, &frame, from_protobuf, |json| JSON.read_request(operation, json).unwrap());
}

fn response<T>(operation: Operation, json: Value)
where
    T: Message + Default + Serialize + DeserializeOwned,
{
    let (ours, mut frame) =
        (Response::decode(operation, json.to_string().as_bytes()).unwrap(), Vec::new());
    assert_eq!(rounded(&ours), json);
    rpc(operation).write_response(&mut frame, ours.clone()).unwrap();
    let from_protobuf = |bytes: &[u8]| rpc(operation).read_response(bytes).unwrap();
    agree::<T, _>(&ours, &frame, from_protobuf, |json| {
        JSON.read_response(operation, json).unwrap()
    });
}

proptest! {
    #[test]
    fn any_event_is_the_same_to_both(event in event(false)) {
        let (rpc, mut frame) = (rpc(Operation::SubscribeToTask), Vec::new());
        let ours: StreamResponse = decode(event.canonical().as_bytes()).unwrap();
        rpc.write_event(&mut frame, ours.clone(), false).unwrap();
        let from_protobuf = |bytes: &[u8]| rpc.read_event(bytes).unwrap();
        agree::<official::StreamResponse, _>(&ours, &frame, from_protobuf, |json| decode(json).unwrap());
    }

    #[test]
    fn any_send_is_the_same_to_both(send in send(false)) {
        request::<official::SendMessageRequest>(Operation::SendMessage, &send.canonical());
    }

    #[test]
    fn any_send_survives_the_sdk_s_own_model(send in send(false)) {
        let ours = rounded(&Request::decode(Operation::SendMessage, send.canonical().as_bytes()).unwrap());
        let model: a2a::SendMessageRequest = protojson_conv::from_value(ours.clone()).unwrap();
        let back = protojson_conv::to_value(&model).unwrap().to_string();
        prop_assert_eq!(rounded(&Request::decode(Operation::SendMessage, back.as_bytes()).unwrap()), ours);
    }

    /// Two messages run together are one: lists add up, inner messages merge, and a oneof's last wins.
    #[test]
    fn messages_run_together_merge_alike(first in event(false), second in event(false)) {
        let rpc = rpc(Operation::SubscribeToTask);
        let bytes = [first, second].map(|event| {
            let mut frame = Vec::new();
            rpc.write_event(&mut frame, decode(event.canonical().as_bytes()).unwrap(), false).unwrap();
            frame.split_off(5)
        });
        let merged = official::StreamResponse::decode(&*bytes.concat()).unwrap().encode_to_vec();
        prop_assert_eq!(rpc.read_event(&bytes.concat()).unwrap(), rpc.read_event(&merged).unwrap());
    }

    #[test]
    fn damaged_bytes_are_refused_or_read_alike(send in send(false), at: prop::sample::Index, byte: u8) {
        let (rpc, mut frame) = (rpc(Operation::SendMessage), Vec::new());
        rpc.write_request(&mut frame, Request::decode(rpc.operation, send.canonical().as_bytes()).unwrap()).unwrap();
        let mut bytes = frame.split_off(5);
        *at.get_mut(&mut bytes) = byte;
        if let (Ok(ours), Ok(theirs)) = (rpc.read_request(&bytes), official::SendMessageRequest::decode(&*bytes)) {
            prop_assert_eq!(rpc.read_request(&theirs.encode_to_vec()), Ok(ours));
        }
    }
}

#[test]
fn every_field_of_the_other_requests_is_the_same_to_both() {
    use Operation::*;
    request::<official::GetTaskRequest>(GetTask, r#"{"tenant":"a","id":"t","historyLength":0}"#);
    request::<official::ListTasksRequest>(
        ListTasks,
        r#"{"tenant":"a","contextId":"c","status":"TASK_STATE_CANCELED","pageSize":-1,"pageToken":"p",
            "historyLength":0,"statusTimestampAfter":"1969-12-31T23:59:59.250Z","includeArtifacts":false}"#,
    );
    request::<official::CancelTaskRequest>(
        CancelTask,
        r#"{"tenant":"a","id":"t","metadata":{"":0}}"#,
    );
    request::<official::SubscribeToTaskRequest>(SubscribeToTask, r#"{"tenant":"a","id":"t"}"#);
    request::<official::TaskPushNotificationConfig>(CreatePushConfig, &webhook().to_string());
    let one = r#"{"tenant":"a","taskId":"t","id":"w"}"#;
    request::<official::GetTaskPushNotificationConfigRequest>(GetPushConfig, one);
    request::<official::DeleteTaskPushNotificationConfigRequest>(DeletePushConfig, one);
    request::<official::ListTaskPushNotificationConfigsRequest>(
        ListPushConfigs,
        r#"{"tenant":"a","taskId":"t","pageSize":2,"pageToken":"p"}"#,
    );
    request::<official::GetExtendedAgentCardRequest>(GetExtendedAgentCard, r#"{"tenant":"a"}"#);
}

fn webhook() -> Value {
    let authentication = json!({ "scheme": "Bearer", "credentials": "c" });
    json!({ "tenant": "a", "id": "w", "taskId": "t", "url": "u", "token": "k", "authentication": authentication })
}

#[test]
fn every_field_of_the_other_responses_is_the_same_to_both() {
    let task = json!({ "id": "t", "status": { "state": "TASK_STATE_WORKING" } });
    response::<official::SendMessageResponse>(Operation::SendMessage, json!({ "task": task }));
    response::<official::ListTasksResponse>(
        Operation::ListTasks,
        json!({ "tasks": [task], "nextPageToken": "n", "pageSize": 1, "totalSize": 300 }),
    );
    response::<official::ListTaskPushNotificationConfigsResponse>(
        Operation::ListPushConfigs,
        json!({ "configs": [webhook()], "nextPageToken": "n" }),
    );

    let oauth = |flow: &str, mut fields: Value| {
        (fields["refreshUrl"], fields["scopes"]) =
            (json!("r"), json!({ "read": "", "write": "w" }));
        let scheme =
            json!({ "description": "d", "flows": { flow: fields }, "oauth2MetadataUrl": "m" });
        json!({ "oauth2SecurityScheme": scheme })
    };
    let schemes = json!({
        "a": { "apiKeySecurityScheme": { "description": "d", "location": "header", "name": "n" } },
        "b": { "httpAuthSecurityScheme": { "description": "d", "scheme": "s", "bearerFormat": "f" } },
        "c": { "openIdConnectSecurityScheme": { "description": "d", "openIdConnectUrl": "u" } },
        "d": { "mtlsSecurityScheme": { "description": "d" } },
        "e": oauth("authorizationCode", json!({ "authorizationUrl": "a", "tokenUrl": "t", "pkceRequired": true })),
        "f": oauth("clientCredentials", json!({ "tokenUrl": "t" })),
        "g": oauth("implicit", json!({ "authorizationUrl": "a" })),
        "h": oauth("password", json!({ "tokenUrl": "t" })),
        "i": oauth("deviceCode", json!({ "deviceAuthorizationUrl": "a", "tokenUrl": "t" })),
    });
    let needs = json!([{ "schemes": { "a": {}, "e": { "list": ["read"] } } }]);
    let skill = json!({
        "id": "i", "name": "n", "description": "d", "tags": ["t"], "examples": ["e"],
        "inputModes": ["i"], "outputModes": ["o"], "securityRequirements": needs,
    });
    let extension =
        json!({ "uri": "u", "description": "d", "required": true, "params": { "p": [1] } });
    let card = json!({
        "name": "n", "description": "d", "version": "v", "documentationUrl": "", "iconUrl": "i",
        "supportedInterfaces": [{ "url": "u", "protocolBinding": "GRPC", "tenant": "a", "protocolVersion": "1.0" }],
        "provider": { "url": "u", "organization": "o" },
        "capabilities": { "streaming": true, "pushNotifications": false, "extensions": [extension], "extendedAgentCard": true },
        "securitySchemes": schemes, "securityRequirements": needs,
        "defaultInputModes": ["i"], "defaultOutputModes": ["o"], "skills": [skill],
        "signatures": [{ "protected": "p", "signature": "s", "header": { "kid": "k" } }],
    });
    response::<official::AgentCard>(Operation::GetExtendedAgentCard, card);
}
