//! A shape's own keywords, from any version of OpenAPI, as valid JSON Schema 2020-12.
//!
//! A keyword whose value is malformed is dropped, so that one mistake does not omit an operation.

use std::collections::HashMap;

use duta_schema::spelling::is_usable_pattern;
use duta_types::clip;
use serde_json::{Map, Value, json};

use super::Shape;

/// The longest description of a field, in characters.
const MAX_DESCRIPTION: usize = 1000;

const COUNTS: [&str; 6] =
    ["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"];

/// Remembers which patterns the validator accepts, since documents repeat theirs.
#[derive(Default)]
pub(crate) struct PatternCache(HashMap<String, bool>);

impl PatternCache {
    pub(super) fn usable(&mut self, pattern: &str) -> bool {
        *self.0.entry(pattern.to_owned()).or_insert_with(|| is_usable_pattern(pattern))
    }
}

/// The `type` keyword alone.
pub(super) fn kind(shape: &Shape) -> Map<String, Value> {
    let kind = match &types(shape)[..] {
        [] => return Map::new(),
        [one] => json!(one),
        several => json!(several),
    };
    Map::from_iter([("type".to_owned(), kind)])
}

/// The keywords that describe a value without restricting it.
pub(super) fn annotations(shape: &Shape) -> Map<String, Value> {
    let mut out = Map::new();
    let types = types(shape);
    for key in ["title", "description"] {
        out.extend(shape.text(key).and_then(clean_description).map(|text| (key.to_owned(), text)));
    }
    if let Some(default) = shape.get("default").and_then(|node| coerce(node.value, &types)) {
        out.insert("default".into(), default);
    }
    let listed = shape.get("examples").and_then(|node| node.value.as_array()).into_iter().flatten();
    let single = ["example", "x-example"].into_iter().filter_map(|key| shape.get(key));
    let examples = single.map(|node| node.value).chain(listed);
    let examples: Vec<_> = examples.filter_map(|example| coerce(example, &types)).take(3).collect();
    if !examples.is_empty() {
        out.insert("examples".into(), examples.into());
    }
    if shape.flag("deprecated") {
        out.insert("deprecated".into(), true.into());
    }
    out
}

/// The keywords, other than `type`, that restrict a value without leading to another schema.
pub(super) fn rules(shape: &Shape, patterns: &mut PatternCache) -> Map<String, Value> {
    let mut out = Map::new();
    let mut put = |key: &str, value: Option<Value>| out.extend(value.map(|v| (key.to_owned(), v)));
    let number = |key| coerce(shape.get(key)?.value, &["number"]);

    for key in ["format", "contentEncoding", "contentMediaType"] {
        put(key, shape.text(key).map(Value::from));
    }
    put("enum", members(shape));
    put(
        "const",
        shape.part_with("const").and_then(|part| coerce(&part.value["const"], &types(shape))),
    );
    put("pattern", shape.text("pattern").filter(|text| patterns.usable(text)).map(Value::from));
    for (bound, exclusive) in [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")] {
        // Before 3.1, the exclusive keyword is a switch on the bound beside it.
        if shape.part_with(bound).is_some_and(|part| part.flag(exclusive) == Some(true)) {
            put(exclusive, number(bound));
        } else {
            put(bound, number(bound));
            put(exclusive, number(exclusive));
        }
    }
    put("multipleOf", number("multipleOf").filter(|step| step.as_f64() > Some(0.0)));
    for key in COUNTS {
        put(key, number(key).filter(Value::is_u64));
    }
    put("uniqueItems", shape.flag("uniqueItems").then_some(true.into()));
    put("not", if shape.is_impossible() { Some(json!({})) } else { negation(shape) });
    out
}

/// A description, trimmed and capped, unless it is blank.
pub(crate) fn clean_description(text: &str) -> Option<Value> {
    let text = text.trim();
    (!text.is_empty()).then(|| clip(text, MAX_DESCRIPTION).into())
}

/// Puts `note` at the end of the description of `schema`.
pub(crate) fn add_note(schema: &mut Value, note: &str) {
    let note = clip(note, MAX_DESCRIPTION);
    schema["description"] = match schema["description"].as_str() {
        Some(own) => format!("{own}\n\n{note}").into(),
        None => note.into(),
    };
}

/// Converts `value` to one of `types`, since authors quote numbers and leave numeric strings bare.
pub(crate) fn coerce(value: &Value, types: &[&str]) -> Option<Value> {
    let fits = |value: &Value| {
        types.iter().any(|kind| match *kind {
            "string" => value.is_string(),
            "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
            "number" => value.is_number(),
            "boolean" => value.is_boolean(),
            "array" => value.is_array(),
            "object" => value.is_object(),
            _ => value.is_null(),
        })
    };
    match value {
        _ if types.is_empty() || fits(value) => Some(value.clone()),
        Value::String(text) => serde_json::from_str(text).ok().filter(fits),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string().into()).filter(fits),
        _ => None,
    }
}

fn types(shape: &Shape) -> Vec<&'static str> {
    let mut types = shape.types();
    if shape.is_nullable() && !types.is_empty() && !types.contains(&"null") {
        types.push("null");
    }
    types
}

fn members(shape: &Shape) -> Option<Value> {
    let types = types(shape);
    let listed = shape.get("enum")?.value.as_array()?;
    let mut members: Vec<_> = listed.iter().filter_map(|member| coerce(member, &types)).collect();
    if members.is_empty() {
        return None;
    }
    if shape.is_nullable() && !members.contains(&Value::Null) {
        members.push(Value::Null);
    }
    Some(members.into())
}

/// A `not` that can be kept word for word. Loosening what it negates would refuse good input.
fn negation(shape: &Shape) -> Option<Value> {
    let negated = shape.get("not")?.follow().ok()?.value;
    let plain = |key: &String| matches!(key.as_str(), "type" | "enum" | "const" | "required");
    let kept =
        negated.as_object()?.keys().all(plain) && jsonschema::draft202012::meta::is_valid(negated);
    kept.then(|| negated.clone())
}
