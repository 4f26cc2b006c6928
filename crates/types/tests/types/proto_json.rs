//! 1.0 JSON: read as ProtoJSON defines it, and written in its canonical form.

use duta_types::{
    Content, ErrorKind, GetTaskRequest, Json, ListTasksResponse, MAX_DEPTH, Message, Part,
    SendMessageRequest, StreamResponse, TaskStatus, decode,
};
use proptest::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::documents::{event, send, spelling};

fn rewritten<T: DeserializeOwned + Serialize>(json: &str) -> String {
    serde_json::to_string(&decode::<T>(json.as_bytes()).unwrap()).unwrap()
}

fn refusal<T: DeserializeOwned + std::fmt::Debug>(json: &str) -> (ErrorKind, String) {
    let error = decode::<T>(json.as_bytes()).unwrap_err();
    (error.kind(), error.to_string())
}

proptest! {
    #[test]
    fn every_spelling_of_an_event_is_written_in_the_canonical_one(
        event in event(false), how in spelling()
    ) {
        prop_assert_eq!(rewritten::<StreamResponse>(&event.canonical()), event.canonical());
        prop_assert_eq!(rewritten::<StreamResponse>(&event.spell(how)), event.canonical());
    }

    #[test]
    fn every_spelling_of_a_send_is_written_in_the_canonical_one(
        send in send(false), how in spelling()
    ) {
        prop_assert_eq!(rewritten::<SendMessageRequest>(&send.canonical()), send.canonical());
        prop_assert_eq!(rewritten::<SendMessageRequest>(&send.spell(how)), send.canonical());
    }

    #[test]
    fn a_document_that_is_cut_short_is_a_parse_error(
        send in send(false), at in any::<prop::sample::Index>()
    ) {
        let json = send.canonical().into_bytes();
        let error = decode::<SendMessageRequest>(&json[..at.index(json.len())]).unwrap_err();
        prop_assert_eq!(error.kind(), ErrorKind::Parse);
    }

    #[test]
    fn a_damaged_document_is_refused_or_reads_as_something_that_can_be_written(
        event in event(false), at in any::<prop::sample::Index>(), byte in any::<u8>()
    ) {
        let mut json = event.canonical().into_bytes();
        *at.get_mut(&mut json) = byte;
        match decode::<StreamResponse>(&json) {
            Ok(read) => prop_assert_eq!(decode(&serde_json::to_vec(&read).unwrap()), Ok(read)),
            Err(error) => prop_assert!(
                matches!(error.kind(), ErrorKind::Parse | ErrorKind::InvalidParams)
            ),
        }
    }
}

#[test]
fn both_base64_alphabets_are_read_padded_or_not() {
    for text in ["+/8=", "+/8", "-_8=", "-_8", r"+\/8="] {
        let part = decode::<Part>(format!(r#"{{"raw":"{text}"}}"#).as_bytes()).unwrap();
        assert_eq!(part.content, Content::Raw(vec![0xfb, 0xff].into()), "{text}");
    }
    assert!(refusal::<Part>(r#"{"raw":"a"}"#).1.contains("not base64"));
}

#[test]
fn an_integer_may_have_any_spelling_that_is_whole_and_fits() {
    let request = |length| format!(r#"{{"id":"t","historyLength":{length}}}"#);
    for length in ["100", "100.0", "1e2", r#""100""#, r#""1e2""#] {
        assert_eq!(rewritten::<GetTaskRequest>(&request(length)), request("100"));
    }
    for length in ["1.5", "2147483648", "-2147483649", "true", r#""""#, r#""NaN""#, r#"" 1""#] {
        let (kind, message) = refusal::<GetTaskRequest>(&request(length));
        assert!(
            kind == ErrorKind::InvalidParams && message.starts_with("historyLength: "),
            "{message}"
        );
    }
}

#[test]
fn a_time_is_written_in_utc_with_three_six_or_nine_digits() {
    let status = |time| format!(r#"{{"state":"TASK_STATE_WORKING","timestamp":"{time}"}}"#);
    for (given, written) in [
        ("2026-01-31T10:30:00+01:00", "2026-01-31T09:30:00.000Z"),
        ("2026-01-31T09:30:00.1234Z", "2026-01-31T09:30:00.123400Z"),
        ("0001-01-01T00:00:00.000000001Z", "0001-01-01T00:00:00.000000001Z"),
    ] {
        assert_eq!(rewritten::<TaskStatus>(&status(given)), status(written));
    }
    for given in ["2026-01-31T09:30:00", "2026-02-30T09:30:00Z", "2026-01-31", "yesterday"] {
        assert!(refusal::<TaskStatus>(&status(given)).1.starts_with("timestamp: "), "{given}");
    }
}

#[test]
fn null_is_a_value_for_data_and_metadata_and_unset_elsewhere() {
    let part = r#"{"data":null,"metadata":{"k":null}}"#;
    assert_eq!(rewritten::<Part>(part), part);
    assert_eq!(rewritten::<Part>(r#"{"text":null,"url":"u"}"#), r#"{"url":"u"}"#);
    assert_eq!(refusal::<Message>(r#"{"parts":[null]}"#).0, ErrorKind::InvalidParams);
}

#[test]
fn required_fields_are_written_even_when_empty() {
    let empty = r#"{"tasks":[],"nextPageToken":"","pageSize":0,"totalSize":0}"#;
    assert_eq!(rewritten::<ListTasksResponse>("{}"), empty);
}

#[test]
fn a_wrong_field_is_named_by_its_path() {
    for (message, expected) in [
        (r#"{"parts":[{"text":"a"},{"text":1}]}"#, "message.parts[1].text: invalid type"),
        (r#"{"parts":[{}]}"#, "message.parts[0]: a part needs exactly one"),
        (r#"{"parts":[{"text":"a","url":"b"}]}"#, "message.parts[0]: a part needs exactly one"),
        (r#"{"role":"user"}"#, "ROLE_USER, ROLE_AGENT"),
        (r#"{"role":3}"#, "message.role: invalid value"),
        (r#"{"messageId":"a","message_id":"b"}"#, "message: duplicate field `messageId`"),
        ("[]", "message: invalid type"),
    ] {
        let (kind, why) = refusal::<SendMessageRequest>(&format!(r#"{{"message":{message}}}"#));
        assert!(kind == ErrorKind::InvalidParams && why.contains(expected), "{why}");
    }
}

#[test]
fn nesting_is_refused_one_level_past_the_limit_wherever_it_is() {
    let nested = |levels: usize| "[".repeat(levels) + &"]".repeat(levels);
    for field in ["data", r#"text":"a","unknown"#] {
        let part = |levels| format!(r#"{{"{field}":{}}}"#, nested(levels));
        decode::<Part>(part(MAX_DEPTH - 1).as_bytes()).unwrap();
        for levels in [MAX_DEPTH, 100_000] {
            let (kind, why) = refusal::<Part>(&part(levels));
            assert!(kind == ErrorKind::Parse && why.contains("128"), "{why}");
        }
    }
    assert!(
        Json::parse(&nested(MAX_DEPTH)).is_ok() && Json::parse(&nested(MAX_DEPTH + 1)).is_err()
    );
    let in_a_string = format!(r#"{{"text":"\"{}"}}"#, "[".repeat(1000));
    assert_eq!(rewritten::<Part>(&in_a_string), in_a_string);
}

#[test]
fn a_byte_order_mark_is_passed_over_and_other_bad_text_is_a_parse_error() {
    assert_eq!(rewritten::<Part>("\u{feff}{\"text\":\"é\"}\r\n"), r#"{"text":"é"}"#);
    for bad in [&b"{\"text\":\"\xff\"}"[..], b"{\"data\":\"\xff\"}", b"{\"text\":\"a\"} x", b""] {
        assert_eq!(decode::<Part>(bad).unwrap_err().kind(), ErrorKind::Parse);
    }
}
