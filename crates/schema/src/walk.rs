//! Visits the schemas that are nested inside a schema.

use serde_json::{Map, Value};

/// The keywords whose value is one schema.
pub(crate) const SINGLES: [&str; 11] = [
    "additionalProperties",
    "contains",
    "contentSchema",
    "else",
    "if",
    "items",
    "not",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];

/// The keywords whose value is a list of schemas.
pub(crate) const LISTS: [&str; 4] = ["allOf", "anyOf", "oneOf", "prefixItems"];

/// The keywords whose value has schemas by name. Schemas that were copied out of an OpenAPI
/// document have `components`, with `schemas` in it, and both are read as if they were keywords.
pub(crate) const MAPS: [&str; 6] =
    ["$defs", "definitions", "dependentSchemas", "patternProperties", "properties", "schemas"];

const COMPONENTS: &str = "components";

/// Calls `visit` with each schema that is directly inside one, and the keyword that it is under.
pub(crate) fn children_mut(
    keywords: &mut Map<String, Value>,
    visit: &mut impl FnMut(&'static str, &mut Value),
) {
    for (key, value) in keywords {
        let among = |list: &[&'static str]| list.iter().copied().find(|keyword| keyword == key);
        if let Some(keyword) = among(&SINGLES).or(among(&[COMPONENTS])) {
            visit(keyword, value);
        } else if let Some(keyword) = among(&LISTS) {
            value.as_array_mut().into_iter().flatten().for_each(|item| visit(keyword, item));
        } else if let Some(keyword) = among(&MAPS) {
            value.as_object_mut().into_iter().flatten().for_each(|(_, it)| visit(keyword, it));
        }
    }
}

/// Calls `visit` with `schema` and every schema in it, the inner ones first.
pub fn each_mut(schema: &mut Value, visit: &mut impl FnMut(&mut Map<String, Value>)) {
    if let Value::Object(keywords) = schema {
        children_mut(keywords, &mut |_, child| each_mut(child, visit));
        visit(keywords);
    }
}

/// The JSON pointers of `schema` and of every schema in it, the outer ones first.
pub(crate) fn pointers(schema: &Value) -> Vec<String> {
    let mut found = vec![(String::new(), schema)];
    let mut next = 0;
    while let Some((at, schema)) = found.get(next).cloned() {
        for (key, value) in schema.as_object().into_iter().flatten() {
            let key = key.as_str();
            if SINGLES.contains(&key) || key == COMPONENTS {
                found.push((format!("{at}/{key}"), value));
            } else if LISTS.contains(&key) {
                let items = value.as_array().into_iter().flatten().enumerate();
                found.extend(items.map(|(index, item)| (format!("{at}/{key}/{index}"), item)));
            } else if MAPS.contains(&key) {
                let below = |name| format!("{at}/{key}/{}", pointer_token(name));
                let members = value.as_object().into_iter().flatten();
                found.extend(members.map(|(name, it)| (below(name), it)));
            }
        }
        next += 1;
    }
    found.into_iter().map(|(pointer, _)| pointer).collect()
}

/// Escapes `key` as one token of a JSON pointer (RFC 6901).
pub fn pointer_token(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}
