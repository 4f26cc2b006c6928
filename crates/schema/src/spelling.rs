//! The types and patterns of a JSON Schema, as authors write them who think in another language.

use serde_json::{Value, json};

/// The type of JSON Schema that one word of a `type` stands for.
pub fn type_name(word: &Value) -> Option<&'static str> {
    const NAMES: [(&str, &[&str]); 7] = [
        ("string", &["string", "str", "text"]),
        ("integer", &["integer", "int", "int32", "int64", "long"]),
        ("number", &["number", "float", "double"]),
        ("boolean", &["boolean", "bool"]),
        ("array", &["array", "list"]),
        ("object", &["object", "dict", "map"]),
        ("null", &["null", "none"]),
    ];
    // An unquoted `null` in YAML is not the word.
    let word = if word.is_null() { "null" } else { word.as_str()? };
    let means = |spellings: &[&str]| spellings.iter().any(|it| it.eq_ignore_ascii_case(word));
    NAMES.into_iter().find(|(_, spellings)| means(spellings)).map(|(name, _)| name)
}

/// Whether the validator reads `pattern` as its author meant it. One that it would misread must be
/// left to the server, or it would refuse good input.
pub fn is_usable_pattern(pattern: &str) -> bool {
    !is_literal(pattern)
        && !is_foreign(pattern)
        && jsonschema::draft202012::new(&json!({ "pattern": pattern })).is_ok()
}

/// Whether it is written as in a program, such as `/^a+$/i`. That compiles, and matches nothing.
fn is_literal(pattern: &str) -> bool {
    let after_last_slash = pattern.strip_prefix('/').and_then(|rest| rest.rsplit_once('/'));
    pattern.starts_with("/^")
        || after_last_slash.is_some_and(|(_, flags)| flags.chars().all(|c| "gimsux".contains(c)))
}

/// Whether it has what compiles with another meaning: a class inside a class, as POSIX, Java and
/// .NET have them, or an escaped angle bracket, which the validator takes for the edge of a word.
fn is_foreign(pattern: &str) -> bool {
    let (mut in_class, mut characters) = (false, pattern.chars());
    while let Some(character) = characters.next() {
        let rest = characters.as_str();
        match character {
            '\\' if rest.starts_with(['<', '>']) => return true,
            // A class such as `\\d` was escaped once too often.
            '\\' if !in_class && [r"\d", r"\w", r"\s"].iter().any(|it| rest.starts_with(it)) => {
                return true;
            }
            '\\' => _ = characters.next(),
            '[' if in_class => return true,
            '[' => in_class = true,
            ']' => in_class = false,
            _ => {}
        }
    }
    false
}
