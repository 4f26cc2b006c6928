//! Protobuf by itself: 0.3's, which the official Rust types lack, and bytes that are odd or hostile.

use duta_types::grpc::{Frames, Rpc, read_status, service, write_frame};
use duta_types::{ErrorKind, Operation, ProtoJson, StreamResponse, Version, decode};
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
            let (mut body, mut frames, mut read) = (Vec::new(), Frames::new(1 << 20), Vec::new());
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

        let methods = service(Version::V1_0).methods();
        let method = methods.iter().find(|method| method.0 == "SubscribeToTask").unwrap();
        let direct = rpc(Version::V1_0).write_event(&mut frame, event.clone(), false);
        prop_assert_eq!(direct.map(|()| frame).ok(), write_frame(method.2, &event).ok());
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
    let mut frames = Frames::new(100);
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
