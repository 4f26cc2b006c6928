//! Half a surrogate pair becomes U+FFFD, wherever JSON is read.

use duta_types::{ExactJson, Json, Message, Part, decode};
use proptest::prelude::*;
use serde_json::{Value, json};

proptest! {
    #[test]
    fn any_escapes_read_as_their_utf_16_does(
        units in prop::collection::vec(prop_oneof![0xd7fe_u16..0xe002, Just(0x5c), Just(0x75)], 0..8),
        upper in any::<bool>(),
    ) {
        let escape = |unit: &u16| match unit {
            0x5c => r"\\".to_owned(),
            0x75 => "ud800".to_owned(),
            _ if upper => format!("\\u{unit:04X}"),
            _ => format!("\\u{unit:04x}"),
        };
        let string = units.iter().map(escape).collect::<String>();
        let read = String::from_utf16_lossy(&units).replace('u', "ud800");
        let (text, expected) = (format!(r#"{{ "{string}": "{string}" }}"#), json!({ &read: read }));
        prop_assert_eq!(&Json::parse(&text).unwrap().to::<Value>().unwrap(), &expected);
        prop_assert_eq!(&ExactJson::parse(&text).unwrap().value, &expected);
        prop_assert_eq!(&decode::<Value>(text.as_bytes()).unwrap(), &expected);
    }
}

#[test]
fn a_stored_part_is_written_without_it() {
    let stored = r#"{"data":["cut \ud83d","\ud83d\ude00"],"metadata":{"k":"\ude00"}}"#;
    let part: Part = serde_json::from_str(stored).unwrap();
    let written = r#"{"data":["cut \ufffd","\ud83d\ude00"],"metadata":{"k":"\ufffd"}}"#;
    assert_eq!(serde_json::to_string(&part).unwrap(), written);
}

#[test]
fn a_message_that_holds_one_is_read_or_refused_for_its_real_fault() {
    let read = |second: &str| {
        decode::<Message>(format!(r#"{{"parts":[{{"text":"cut \ud83d"}},{second}]}}"#).as_bytes())
    };
    let message = read(r#"{"data":{"n":1.50}}"#).unwrap();
    assert_eq!(message.text(), "cut \u{fffd}");
    assert_eq!(message.parts[1].as_data().unwrap().as_str(), r#"{"n":1.50}"#);
    assert!(read(r#"{"text":1}"#).unwrap_err().message().starts_with("parts[1].text: "));
}
