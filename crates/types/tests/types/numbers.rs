//! Free-form JSON keeps its numbers exact, as text and as a tree.

use duta_types::{ExactJson, Json, JsonError, MAX_DEPTH, Part, decode};
use proptest::prelude::*;
use serde_json::Value;

use crate::documents::{json, number};

/// The sign, the significant digits and the exponent: equal for equal numbers, and only for them.
fn value_of(literal: &str) -> (bool, String, i64) {
    let (mantissa, exponent) = literal.split_once(['e', 'E']).unwrap_or((literal, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{}{fraction}", whole.trim_start_matches('-'));
    let trimmed = digits.trim_end_matches('0');
    if trimmed.is_empty() {
        return Default::default();
    }
    let shift = (digits.len() - trimmed.len()) as i64 - fraction.len() as i64;
    let significant = trimmed.trim_start_matches('0').to_owned();
    (literal.starts_with('-'), significant, exponent.parse::<i64>().unwrap() + shift)
}

fn through_a_tree(text: &str) -> String {
    ExactJson::parse(text).unwrap().to_json().unwrap().to_string()
}

proptest! {
    #[test]
    fn text_is_kept_as_written_and_indenting_it_changes_nothing_else(text in json()) {
        let read = Json::parse(&text).unwrap();
        prop_assert_eq!(read.as_str(), &text);
        let on_windows = read.pretty().replace('\n', "\r\n");
        prop_assert_eq!(Json::parse(&on_windows).unwrap(), read);
    }

    #[test]
    fn a_number_keeps_its_value_through_a_tree(literal in number()) {
        prop_assert_eq!(value_of(&through_a_tree(&literal)), value_of(&literal));
    }

    #[test]
    fn close_numbers_are_each_written_as_they_came_and_round_as_they_would_alone(
        literals in prop::collection::vec(r"-?(0\.1|2\.0)(0{14,16}[1-9]{1,2})?", 1..40),
    ) {
        let text = format!("[{}]", literals.join(","));
        let mut imported = ExactJson::default();
        let items = literals.iter().map(|it| imported.import_tree(ExactJson::parse(it).unwrap()).unwrap());
        imported.value = items.collect();
        let mut again = ExactJson::from(Value::from([0.1, 2.0]));
        again.value = again.import_tree(imported.clone()).unwrap();
        for exact in [ExactJson::parse(&text).unwrap(), imported, again] {
            prop_assert_eq!(exact.render(&exact.value), &*text);
            prop_assert_eq!(&*exact.rounded(), &text.parse::<Value>().unwrap());
        }
    }

    #[test]
    fn an_integer_keeps_its_spelling_through_a_tree(literal in "-?[1-9][0-9]{0,24}0{0,40}") {
        prop_assert_eq!(through_a_tree(&literal), literal);
    }
}

#[test]
fn one_stays_one_and_nothing_is_rounded_in_a_part() {
    let part = r#"{"data":{"n":1,"f":1.0,"big":9007199254740993,"huge":1e999,"z":-0}}"#;
    assert_eq!(serde_json::to_string(&decode::<Part>(part.as_bytes()).unwrap()).unwrap(), part);
}

#[test]
fn numbers_that_round_to_one_double_are_kept_apart() {
    let text = r#"{"a":0.1,"b":0.10000000000000001,"c":[0.10000000000000001,1e-999,0.0]}"#;
    let exact = ExactJson::parse(text).unwrap();
    assert!(exact.has_close_numbers());
    assert_eq!(exact.to_json().unwrap().as_str(), text);
    assert_eq!(exact.render(&exact.value["b"].clone()), "0.10000000000000001");

    let ids = (0..100_000).map(|n| (10_u128.pow(30) + n).to_string());
    let ids = format!("[{}]", ids.collect::<Vec<_>>().join(","));
    assert!(through_a_tree(&ids) == ids);

    let largest = "[1.7976931348623157e308,1.79769313486231571e308]";
    assert!(matches!(ExactJson::parse(largest), Err(JsonError::Indistinct(..))));
}

/// The digest of a message is stored, and is made from this spelling.
#[test]
fn equal_numbers_share_their_shortest_spelling() {
    let long = format!("1{}", "0".repeat(40));
    for (text, written) in [
        ("[0.10,1E-1,2.50,1e20]", "[0.1,0.1,2.5,100000000000000000000]"),
        ("[0.100000000000000010,0.10000000000000001]", "[0.10000000000000001,0.10000000000000001]"),
        (&*format!("[{long},1e40]"), &*through_a_tree("[1e40,1e40]")),
    ] {
        assert_eq!(through_a_tree(text), written);
        assert!(!ExactJson::parse(text).unwrap().has_close_numbers());
    }
}

#[test]
fn a_tree_that_is_too_deep_names_the_limit() {
    let levels = MAX_DEPTH + 1;
    let nested = "[".repeat(levels) + &"]".repeat(levels);
    assert!(matches!(ExactJson::parse(&nested), Err(JsonError::TooDeep)));
}

#[test]
fn one_long_spelling_of_a_number_does_not_lengthen_its_others() {
    let short = "0.10000000000000000001";
    let text = format!("[{short}{}{}]", "0".repeat(4000), format!(",{short}").repeat(200));
    assert!(ExactJson::parse(&text).unwrap().to_json().unwrap().as_str().len() < text.len());
}

#[test]
fn json_that_could_not_be_read_back_is_refused() {
    for key in ["$serde_json::private::RawValue", r"\u0024serde_json::private::RawValue"] {
        let text = format!(r#"{{"b":{{"{key}":"[1]"}}}}"#);
        assert!(serde_json::from_str::<duta_types::Json>(&text).is_err());
        assert!(duta_types::Json::parse(&text).is_err());
    }
}
