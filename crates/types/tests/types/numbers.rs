//! Free-form JSON keeps its numbers exact, as text and as a tree.

use duta_types::{Exact, Json, JsonError, MAX_DEPTH, Part, decode};
use proptest::prelude::*;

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
    Exact::parse(text).unwrap().to_json().unwrap().to_string()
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
fn numbers_that_a_tree_would_confuse_are_refused() {
    let (a, b) = ("0.10000000000000000001", "0.1");
    assert!(matches!(Exact::parse(&format!("[{a},{b}]")), Err(JsonError::Indistinct(..))));
    for (kept, grafted) in [(a, b), (b, a)] {
        let grafting = Exact::parse(kept).unwrap().graft(Exact::parse(grafted).unwrap());
        assert!(matches!(grafting, Err(JsonError::Indistinct(..))), "{kept} {grafted}");
    }
    assert_eq!(through_a_tree(&format!("[{a},{a}]")), format!("[{a},{a}]"));
}

#[test]
fn a_tree_that_is_too_deep_names_the_limit() {
    let levels = MAX_DEPTH + 1;
    let nested = "[".repeat(levels) + &"]".repeat(levels);
    assert!(matches!(Exact::parse(&nested), Err(JsonError::TooDeep)));
}

#[test]
fn one_long_spelling_of_a_number_does_not_lengthen_its_others() {
    let short = "0.10000000000000000001";
    let text = format!("[{short}{}{}]", "0".repeat(4000), format!(",{short}").repeat(200));
    assert!(Exact::parse(&text).unwrap().to_json().unwrap().as_str().len() < text.len());
}
