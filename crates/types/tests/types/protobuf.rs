//! Protobuf by itself: 0.3's, which the official Rust types lack, and bytes that are odd or hostile.

use duta_types::grpc::{FrameDecoder, Rpc, read_status, service};
use duta_types::{
    Error, ErrorKind, Operation, ProtoJson, Request, Response, StreamResponse, Version, decode,
};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::documents::event;

fn rpc(version: Version) -> Rpc {
    Rpc::of(Operation::SubscribeToTask, version).unwrap()
}

/// A length-delimited record.
fn record(number: u8, value: &[u8]) -> Vec<u8> {
    let mut record = vec![number << 3 | 2];
    prost::encode_length_delimiter(value.len(), &mut record).unwrap();
    [&record, value].concat()
}

/// What a `google.protobuf.Value` is read as, inside a message's data part.
fn read_value(value: &[u8]) -> Result<String, ErrorKind> {
    match rpc(Version::V1_0).read_event(&record(2, &record(5, &record(4, value)))) {
        Ok(StreamResponse::Message(message)) => Ok(message.parts[0].as_data().unwrap().to_string()),
        other => Err(other.unwrap_err().kind()),
    }
}

fn without_references(event: &str) -> StreamResponse {
    decode(event.replace("\"referenceTaskIds\"", "\"unknown\"").as_bytes()).unwrap()
}

proptest! {
    #[test]
    fn an_event_of_0_3_comes_back_from_its_json_exactly(event in event(true), last: bool) {
        let (event, mut json) = (without_references(&event.canonical()), Vec::new());
        ProtoJson(Version::V0_3).write_event(&mut json, event.clone(), last);
        prop_assert_eq!(ProtoJson(Version::V0_3).read_event(&json), Ok(event));
    }

    #[test]
    fn an_event_is_the_same_from_either_version_s_bytes_however_they_arrive(event in event(true), piece in 1..64_usize) {
        let [new, old] = [Version::V1_0, Version::V0_3].map(|version| {
            let (mut body, mut frames, mut read) = (Vec::new(), FrameDecoder::new(1 << 20), Vec::new());
            for last in [false, true] {
                rpc(version).write_event(&mut body, without_references(&event.canonical()), last).unwrap();
            }
            for piece in body.chunks(piece) {
                frames.push(piece.to_vec().into());
                while let Some(frame) = frames.pop().unwrap() {
                    read.push(rpc(version).read_event(&frame.message).unwrap());
                }
            }
            assert!(frames.is_empty() && read.len() == 2);
            read
        });
        prop_assert_eq!(new, old);
    }

    #[test]
    fn the_model_is_written_directly_as_it_would_be_by_way_of_serde(event in event(false)) {
        let event: StreamResponse = decode(event.canonical().as_bytes()).unwrap();
        let (mut json, mut frame) = (Vec::new(), Vec::new());
        ProtoJson(Version::V1_0).write_event(&mut json, event.clone(), false);
        prop_assert_eq!(String::from_utf8(json).unwrap(), serde_json::to_string(&event).unwrap());

        let methods = service(Version::V1_0).methods;
        let method = methods.iter().find(|method| method.name == "SubscribeToTask").unwrap();
        let direct = rpc(Version::V1_0).write_event(&mut frame, event.clone(), false);
        prop_assert_eq!(direct.map(|()| frame.split_off(5)).ok(), method.response.encode(&event).ok());
    }

    #[test]
    fn any_finite_double_is_read_back_as_itself(bits: u64) {
        let read = read_value(&[&[0x11][..], &bits.to_le_bytes()].concat()).map(|text| text.parse().unwrap());
        let double = Some(f64::from_bits(bits)).filter(|double| double.is_finite());
        prop_assert_eq!(read, double.ok_or(ErrorKind::Parse));
    }
}

#[test]
fn whole_doubles_are_integers_and_those_that_json_lacks_are_refused() {
    let read = |double: f64| read_value(&[&[0x11][..], &double.to_le_bytes()].concat());
    for (double, text) in [(2.0, "2"), (-0.0, "0"), (2.5, "2.5"), (-1e20, "-100000000000000000000")]
    {
        assert_eq!(read(double).unwrap(), text);
    }
    assert_eq!(
        [read(f64::NAN), read(f64::INFINITY)],
        [Err(ErrorKind::Parse), Err(ErrorKind::Parse)]
    );
}

#[test]
fn nesting_is_refused_at_its_limit_however_far_it_goes_on() {
    let nested = |levels| (0..levels).fold(vec![0x08, 0], |inner, _| record(6, &record(1, &inner)));
    assert_eq!(read_value(&nested(120)).unwrap(), "[".repeat(120) + "null" + &"]".repeat(120));
    assert_eq!(read_value(&nested(20_000)), Err(ErrorKind::Parse));
}

#[test]
fn a_map_is_the_same_text_in_any_order_and_unknown_fields_are_skipped() {
    let entry = |key: &str, text: &str| {
        record(1, &[record(1, key.as_bytes()), record(2, &record(3, text.as_bytes()))].concat())
    };
    let unknown = [record(15, b"\xff"), vec![0x78, 1], vec![0x7d, 0, 0, 0, 0]].concat();
    let fields = [entry("b", "old"), unknown, entry("a", "1"), entry("b", "2")].concat();
    assert_eq!(read_value(&record(5, &fields)).unwrap(), r#"{"a":"1","b":"2"}"#);
}

#[test]
fn a_frame_is_refused_by_the_length_that_it_states() {
    let mut frames = FrameDecoder::new(100);
    frames.push(vec![0, 0, 0, 0, 101].into());
    assert_eq!(frames.pop().unwrap_err().kind(), ErrorKind::TooLarge);
}

#[test]
fn a_status_with_no_details_goes_by_the_name_in_its_message_or_else_by_its_code() {
    for (code, message, operation, kind) in [
        ("12", "TaskNotCancelableError: no", Operation::CancelTask, ErrorKind::TaskNotCancelable),
        ("9", "no", Operation::CancelTask, ErrorKind::TaskNotCancelable),
        ("12", "no", Operation::GetPushConfig, ErrorKind::PushNotificationNotSupported),
        ("5", "50%", Operation::GetTask, ErrorKind::TaskNotFound),
        ("99", "no", Operation::GetTask, ErrorKind::Internal),
    ] {
        let trailers: Value =
            json!({ "grpc-status": code, "grpc-message": message, "grpc-status-details-bin": "!" });
        let error = read_status(operation, |name| trailers[name].as_str().map(str::as_bytes));
        let error = error.unwrap().unwrap_err();
        assert_eq!((error.kind(), error.message()), (kind, message));
    }
}

/// This is why data is not decoded with `prost_types`.
#[test]
fn data_is_read_deeper_than_prost_s_own_value_allows() {
    let in_object =
        |inner: Vec<u8>, _| record(5, &record(1, &[record(1, b"a"), record(2, &inner)].concat()));
    let value = (0..34).fold(vec![0x08, 0], in_object);
    assert!(<prost_types::Value as prost::Message>::decode(&*value).is_err());
    assert_eq!(read_value(&value).unwrap(), r#"{"a":"#.repeat(34) + "null" + &"}".repeat(34));
}

#[test]
fn an_object_that_could_not_be_read_back_as_json_is_refused() {
    let field = [record(1, b"$serde_json::private::RawValue"), record(2, &[0x08, 0])].concat();
    assert_eq!(read_value(&record(5, &record(1, &field))), Err(ErrorKind::InvalidParams));
}

#[test]
fn data_that_a_part_states_twice_is_merged() {
    let list = |text: &str| record(4, &record(6, &record(1, &record(3, text.as_bytes()))));
    let event = record(2, &record(5, &[list("a"), list("b")].concat()));
    let Ok(StreamResponse::Message(message)) = rpc(Version::V1_0).read_event(&event) else {
        panic!()
    };
    assert_eq!(message.parts[0].as_data().unwrap().as_str(), r#"["a","b"]"#);
}

/// Reading a request as its ProtoJSON is what HTTP+JSON does.
fn assert_read_as_its_json_is(version: Version, message: &[u8]) -> Result<Request, Error> {
    let rpc = Rpc::of(Operation::SendMessage, version).unwrap();
    let json = rpc.request_json(message);
    let by_json = json.and_then(|json| ProtoJson(version).read_request(rpc.operation, &json));
    assert_eq!(rpc.read_request(message), by_json);
    by_json
}

#[test]
fn a_request_is_refused_in_the_same_words_and_at_the_same_depth_as_its_json() {
    for (version, parts, deepest) in
        [(Version::V1_0, "parts", 123), (Version::V0_3, "content", 122)]
    {
        let read = |message: Value| {
            let send = service(version).methods[0].request;
            assert_read_as_its_json_is(
                version,
                &send.encode(&json!({ "message": message })).unwrap(),
            )
        };
        let refusal = read(json!({ parts: [{ "text": "" }, {}] })).unwrap_err();
        assert!(refusal.message().starts_with(&format!("message.{parts}[1]: a part needs")));

        let nested = |levels| json!({ "data": (0..levels).fold(json!(1), |inner, _| json!({ "a": inner })) });
        assert!(read(json!({ parts: [{ "data": nested(deepest) }] })).is_ok());
        assert!(read(json!({ parts: [{ "data": nested(deepest + 2) }] })).is_err());
        for levels in 120..130 {
            let _ = read(json!({ parts: [{ "data": nested(levels) }] }));
            let _ = read(json!({ parts: [{ "text": "", "metadata": nested(levels) }] }));
            let _ = read(json!({ parts: [{ "text": "" }], "metadata": nested(levels) }));
        }

        let unknown_role = record(if version == Version::V1_0 { 2 } else { 1 }, &[4 << 3, 7]);
        let refusal = assert_read_as_its_json_is(version, &unknown_role).unwrap_err();
        assert!(refusal.message().starts_with("message.role: "));
    }
}

#[test]
fn a_large_request_is_refused_at_its_first_empty_part_and_is_not_decoded() {
    for (version, message, contents) in [(Version::V1_0, 2, 1..=4), (Version::V0_3, 1, 1..=3)] {
        // Each kind of content, after a field that is none. Of 0.3's, a file needs an address.
        let filled = contents.map(|number| {
            let value = if number == 2 { record(1, b"u") } else { Vec::new() };
            record(5, &[record(15, b""), record(number, &value)].concat())
        });
        let filled = record(message, &Vec::from_iter(filled).concat().repeat(2000));
        assert!(assert_read_as_its_json_is(version, &filled).is_ok());

        for empty in [record(5, b""), record(5, &record(15, b""))] {
            let request = [filled.clone(), record(message, &empty.repeat(1000))].concat();
            let refusal = assert_read_as_its_json_is(version, &request).unwrap_err();
            // Decoding would reach the malformed end, and report that.
            let request = [filled.clone(), record(message, &empty.repeat(1 << 20)), vec![0xff]];
            let send = Rpc::of(Operation::SendMessage, version).unwrap();
            assert_eq!(send.read_request(&request.concat()), Err(refusal));
        }
    }
}

#[test]
fn every_request_and_response_of_0_3_comes_back_from_its_bytes() {
    use Operation::*;
    let webhook = json!({
        "taskId": "t", "id": "w", "url": "u", "token": "k",
        "authentication": { "scheme": "Bearer", "credentials": "c" },
    });
    let message = json!({ "messageId": "m", "role": "ROLE_USER", "parts": [{ "data": [1] }] });
    let task =
        json!({ "id": "t", "status": { "state": "TASK_STATE_CANCELED", "message": message } });
    let send = json!({ "message": message, "configuration": { "historyLength": 2, "returnImmediately": true } });
    let card = json!({
        "name": "n", "skills": [{ "id": "s", "securityRequirements": [{ "schemes": { "a": { "list": ["x"] } } }] }],
        "supportedInterfaces": [{ "url": "u", "protocolBinding": "GRPC", "protocolVersion": "0.3" }],
        "securitySchemes": { "a": { "oauth2SecurityScheme": { "flows": { "clientCredentials": { "tokenUrl": "t" } } } } },
    });
    for (operation, request, response) in [
        (SendMessage, send.clone(), json!({ "task": task })),
        (SendMessage, send, json!({ "message": message })),
        (GetTask, json!({ "id": "t", "historyLength": 1 }), task.clone()),
        (CancelTask, json!({ "id": "t" }), task),
        (CreatePushConfig, webhook.clone(), webhook.clone()),
        (GetPushConfig, json!({ "taskId": "t", "id": "w" }), webhook.clone()),
        (
            ListPushConfigs,
            json!({ "taskId": "t", "pageSize": 2, "pageToken": "p" }),
            json!({ "configs": [webhook] }),
        ),
        (DeletePushConfig, json!({ "taskId": "t", "id": "w" }), json!({})),
        (GetExtendedAgentCard, json!({}), card),
    ] {
        let rpc = Rpc::of(operation, Version::V0_3).unwrap();
        let request = Request::decode(operation, request.to_string().as_bytes()).unwrap();
        let response = Response::decode(operation, response.to_string().as_bytes()).unwrap();
        let (mut asked, mut answered) = (Vec::new(), Vec::new());
        rpc.write_request(&mut asked, request.clone()).unwrap();
        rpc.write_response(&mut answered, response.clone()).unwrap();
        assert_eq!(rpc.read_request(&asked[5..]), Ok(request));
        assert_eq!(rpc.read_response(&answered[5..]), Ok(response));
    }
}

#[cfg(feature = "server")]
#[test]
fn reflection_finds_each_kind_of_symbol_and_only_in_the_versions_that_are_served() {
    use prost::Message;
    use tonic_reflection::pb::v1::ServerReflectionResponse;
    use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;

    let is_found = |versions: &[Version], symbol: &str| {
        let reflection = duta_types::grpc::reflection::Reflection::new(versions);
        let frame = reflection.respond(&record(4, symbol.as_bytes())).unwrap();
        let response = ServerReflectionResponse::decode(&frame[5..]).unwrap().message_response;
        matches!(response, Some(MessageResponse::FileDescriptorResponse(_)))
    };
    for symbol in
        ["A2AService", "A2AService.GetTask", "Task", "TaskStatusUpdateEvent.final", "Role"]
    {
        let symbol = format!("a2a.v1.{symbol}");
        assert!(is_found(&[Version::V1_0, Version::V0_3], &symbol), "{symbol}");
        assert!(
            !is_found(&[Version::V1_0], &symbol) && !is_found(&[Version::V0_3], &(symbol + "s"))
        );
    }
    assert!(is_found(&[Version::V1_0], "google.rpc.ErrorInfo"));
}
