//! Properties of the text forms of a call.

use proptest::prelude::*;
use serde_json::Value;

use super::scan;
use crate::key_value::examples;

fn calls(text: &str) -> Vec<(Option<String>, Value, bool)> {
    let calls = scan::calls(text, |word| word == "quote").unwrap_or_default();
    calls.into_iter().map(|call| (call.skill, call.input.value, call.is_whole_part)).collect()
}

fn inputs() -> impl Strategy<Value = Value> {
    let text = prop_oneof![
        any::<String>(),
        "[a-z `'\"{}=\n]{0,12}",
        "[a.,;!?:-]{1,3}",
        Just("quote a=1".to_owned())
    ];
    prop::collection::btree_map("[a-zé_]{1,6}", text, 1..4)
        .prop_map(|fields| fields.into_iter().collect())
}

proptest! {
    #[test]
    fn every_example_reads_back_as_its_one_call(input in inputs()) {
        let examples = examples("quote", &input);
        prop_assert_eq!(examples.len(), 2);
        for example in examples {
            let call = |whole| vec![(Some("quote".to_owned()), input.clone(), whole)];
            prop_assert_eq!(calls(&example), call(true));
            prop_assert_eq!(calls(&format!("Context: {{'a': 1}}\r\nPlease run {example}\r\nThanks.")), call(false));
            prop_assert_eq!(calls(&format!("{example}\n\n{example}")).len(), 2);
            if !example.contains("```") {
                prop_assert_eq!(calls(&format!("```json\n{example}\n```\n")), call(true));
            }
        }
    }

    #[test]
    fn no_text_panics_or_yields_more_than_two_calls(text in r#"(quote|a=|\{|\}|"skill"|"input"|:|"|'|“|`|```|\n| |é|1|\[){0,24}"#) {
        prop_assert!(calls(&text).len() <= 2);
    }
}
