//! The fuzz target for the text forms of a call.

use super::scan;
use crate::key_value::examples;

/// Each call that is found in `text` reads back from the examples that are made of it.
pub fn fuzz(text: &str) {
    let calls = |text: &str| scan::calls(text, |word| word == "quote").unwrap_or_default();
    for call in calls(text) {
        let input = &call.input.value;
        let _ = call.input.to_json();
        for example in examples("quote", input).into_iter().filter(|_| input.is_object()) {
            let again = Vec::from_iter(calls(&example).into_iter().map(|call| call.skill));
            assert_eq!(again, [Some("quote".to_owned())], "{example}");
        }
    }
}
