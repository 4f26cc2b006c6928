//! JSON as Python's `json.dumps` writes it, with sorted keys and every number a float.

use std::collections::BTreeMap;

use serde_json::Value;

pub(super) fn dumps(value: &Value) -> String {
    match value {
        Value::Object(members) => {
            let sorted: BTreeMap<_, _> = members.iter().collect();
            let members =
                sorted.iter().map(|(key, value)| format!("{}:{}", string(key), dumps(value)));
            format!("{{{}}}", members.collect::<Vec<_>>().join(","))
        }
        Value::Array(items) => {
            format!("[{}]", items.iter().map(dumps).collect::<Vec<_>>().join(","))
        }
        Value::String(text) => string(text),
        other => other.as_f64().map_or_else(|| other.to_string(), float),
    }
}

fn string(text: &str) -> String {
    let mut ascii = String::new();
    for unit in Value::from(text).to_string().encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..=b'~') => ascii.push(byte.into()),
            _ => ascii.push_str(&format!("\\u{unit:04x}")),
        }
    }
    ascii
}

/// Rust uses an exponent at the same sizes as Python, and only spells it differently.
fn float(number: f64) -> String {
    let text = format!("{number:?}");
    match text.split_once('e').map(|(digits, power)| (digits, power.parse::<i32>())) {
        Some((digits, Ok(power))) => format!("{digits}e{power:+03}"),
        _ => text,
    }
}
