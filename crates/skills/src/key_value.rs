//! The `key=value` form of an input.
//!
//! A value is a bare word, text in single quotes, or a JSON string, array or object. A bare word is
//! a string until the schema says otherwise.

use duta_types::{ExactJson, JsonError, clip};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

/// Whether `text` begins with `key=`.
pub(crate) fn starts(text: &str) -> bool {
    key(text).is_some()
}

/// Reads the pairs at the start of `text`, and returns what follows them.
///
/// They must run to the end of a line: in `q=running shoes`, the rest may be meant as a part of the value.
pub(crate) fn read(mut text: &str) -> Result<(ExactJson, &str), String> {
    let (mut input, mut fields) = (ExactJson::default(), Map::new());
    while let Some((key, rest)) = key(text.trim_start()) {
        let unreadable = |why: String| format!("the value of `{}` {why}", clip(key, 60));
        let (value, rest) = value(rest, &mut input).map_err(unreadable)?;
        if fields.insert(key.to_owned(), value).is_some() {
            return Err(format!("`{}` is given twice", clip(key, 60)));
        }
        text = rest;
    }
    let tail = text.lines().next().unwrap_or_default().trim();
    if !tail.is_empty() {
        return Err(format!(
            "`{}` is not key=value (put a value with spaces in double quotes)",
            clip(tail, 60)
        ));
    }
    input.value = fields.into();
    Ok((input, text))
}

/// The call of `skill` with `input` as JSON text, and as `key=value` text if it has such a form.
pub(crate) fn examples(skill: &str, input: &Value) -> Vec<String> {
    let envelope = format!(r#"{{"skill": {}, "input": {input}}}"#, Value::from(skill));
    [envelope].into_iter().chain(write(skill, input)).collect()
}

/// `skill key=value ...`, if all of `input` can be written so and reads back the same.
fn write(skill: &str, input: &Value) -> Option<String> {
    let fields = input.as_object().filter(|fields| !fields.is_empty() && is_word(skill))?;
    let pairs = fields.iter().map(|(name, value)| match value {
        _ if !name.chars().all(is_key_char) || name.is_empty() => None,
        // Quoted in a sentence, a bare word's last dot could be the sentence's own.
        Value::String(text) if is_word(text) && !text.ends_with('.') => {
            Some(format!("{name}={text}"))
        }
        Value::String(_) | Value::Number(_) | Value::Bool(_) => Some(format!("{name}={value}")),
        _ => None,
    });
    Some(format!("{skill} {}", pairs.collect::<Option<Vec<_>>>()?.join(" ")))
}

/// Splits the JSON value that `text` begins with from what follows it.
pub(crate) fn json_prefix(text: &str) -> Result<(ExactJson, &str), JsonError> {
    let mut reader = serde_json::Deserializer::from_str(text);
    let raw: &RawValue = serde::Deserialize::deserialize(&mut reader)?;
    Ok((ExactJson::parse(raw.get())?, &text[raw.get().len()..]))
}

fn key(text: &str) -> Option<(&str, &str)> {
    let (key, rest) = text.split_at(text.find(|c| !is_key_char(c))?);
    rest.strip_prefix('=').filter(|_| !key.is_empty()).map(|rest| (key, rest))
}

fn value<'a>(text: &'a str, numbers: &mut ExactJson) -> Result<(Value, &'a str), String> {
    if text.starts_with(['"', '[', '{']) {
        let json =
            json_prefix(text).and_then(|(json, rest)| Ok((numbers.import_tree(json)?, rest)));
        return json.map_err(|error| format!("is not valid JSON ({error})"));
    }
    // Phones and word processors curl the quotes that people type.
    for (open, close) in [('\'', '\''), ('“', '”'), ('‘', '’')] {
        if let Some(quoted) = text.strip_prefix(open) {
            let (value, rest) = quoted.split_once(close).ok_or("lacks its closing quote")?;
            return Ok((value.into(), rest));
        }
    }
    match text.split_at(text.find(char::is_whitespace).unwrap_or(text.len())) {
        ("", _) => Err("is missing (for an empty one, write \"\")".to_owned()),
        (word, _) if word.ends_with([',', ';']) => {
            Err("ends with a comma or semicolon (part pairs with spaces alone, or put it in double quotes)".to_owned())
        }
        (word, rest) => Ok((word.into(), rest)),
    }
}

fn is_key_char(c: char) -> bool {
    c.is_alphanumeric() || "_-.$[]".contains(c)
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "_-./:@+".contains(c))
}
