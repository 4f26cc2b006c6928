//! The audit trail's format.

use duta_trust::audit::{Filter, Record};
use serde_json::{Value, json};

#[test]
fn any_text_stays_text_in_a_record_of_one_line() {
    for text in ["plain", "é 😀", "\",\"caller\":\"root", "a\\", "a\n{\"time\":", "\0", "\u{7f}"]
    {
        let actors = [text.to_owned()];
        let line =
            Record { caller: text, actors: &actors, outcome: "ok", ..Record::default() }.line();
        let time = "1970-01-01T00:00:00.000Z";
        let wanted = json!({ "time": time, "caller": text, "actors": [text], "outcome": "ok" });
        assert_eq!(serde_json::from_slice::<Value>(&line).unwrap(), wanted);
        assert_eq!(line.iter().position(|byte| *byte == b'\n'), Some(line.len() - 1));
        let of = |caller: &str| Filter { caller: Some(caller.to_owned()), ..Filter::default() };
        assert!(of(text).admits(&line) && !of("root").admits(&line));
    }
}

#[test]
fn a_peers_id_that_could_be_content_is_digested_and_can_still_be_asked_for() {
    for id in ["dear Ada, your password is", &"x".repeat(129)] {
        let line = Record { peer_task_id: id, ..Record::default() }.line();
        assert!(!str::from_utf8(&line).unwrap().contains(id));
        assert!(Filter { task: Some(id.to_owned()), ..Filter::default() }.admits(&line));
    }
}
