//! Keeps the schema of a result true once fields are left out. Clients of MCP check results by it.

use std::collections::HashSet;

use duta_schema::{each_mut, local_pointer, pointer_token};
use serde_json::{Map, Value};

use super::path::{inside, is_wrapper};

/// The keywords that an object or a list may no longer satisfy once it has lost members.
const FRAGILE: [&str; 12] = [
    "minProperties",
    "dependentRequired",
    "dependentSchemas",
    "dependencies",
    "unevaluatedProperties",
    "uniqueItems",
    "contains",
    "not",
    "if",
    "then",
    "else",
    "discriminator",
];

/// Lets a value lack each field for whose name `may_lack` is true, at any depth.
pub(super) fn relax(schema: &mut Value, may_lack: impl Fn(&str) -> bool) {
    each_mut(schema, &mut |keywords: &mut Map<String, Value>| {
        if let Some(Value::Array(required)) = keywords.get_mut("required") {
            required.retain(|name| !name.as_str().is_some_and(&may_lack));
        }
        let has_members = |value: &Value| value.is_object() || value.is_array();
        keywords.retain(|keyword, value| match keyword.as_str() {
            "required" => value.as_array().is_none_or(|names| !names.is_empty()),
            "const" => !has_members(value),
            "enum" => !value.as_array().is_some_and(|all| all.iter().any(has_members)),
            keyword => !FRAGILE.contains(&keyword),
        });
        // What told the alternatives apart may be gone.
        if let Some(alternatives) = keywords.remove("oneOf") {
            keywords.entry("anyOf").or_insert(alternatives);
        }
    });
}

/// Takes the field at `path` out of the schema of a result.
pub(super) fn hide(schema: &mut Value, path: &str) {
    relax(schema, |name| {
        path.strip_suffix(name).is_some_and(|it| it.is_empty() || it.ends_with('.'))
    });
    for (pointer, name) in places(schema, path) {
        let Some(Value::Object(object)) = schema.pointer_mut(&pointer) else { continue };
        // The same definition may serve another place, which keeps the field.
        object.remove("additionalProperties");
        object.get_mut("properties").and_then(Value::as_object_mut).map(|it| it.remove(&name));
    }
}

/// The pointer of each schema that declares the end of `path`, and the name that it has there.
fn places(root: &Value, path: &str) -> Vec<(String, String)> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    let mut unseen = vec![(String::new(), path, true)];
    while let Some((at, rest, is_top)) = unseen.pop() {
        let Some(schema) = root.pointer(&at).filter(|_| seen.insert((at.clone(), rest))) else {
            continue;
        };
        unseen.extend(local_pointer(schema).map(|target| (target, rest, is_top)));
        unseen.push((format!("{at}/items"), rest, false));
        for keyword in ["allOf", "anyOf"] {
            let parts = 0..schema[keyword].as_array().map_or(0, Vec::len);
            unseen.extend(parts.map(|index| (format!("{at}/{keyword}/{index}"), rest, is_top)));
        }
        let Some(fields) = schema["properties"].as_object() else { continue };
        for name in fields.keys() {
            let field = format!("{at}/properties/{}", pointer_token(name));
            match inside(rest, name) {
                Some("") => found.push((at.clone(), name.clone())),
                Some(rest) => unseen.push((field, rest, false)),
                None if is_top && is_wrapper(name, fields.len()) => {
                    unseen.push((field, rest, true))
                }
                None => {}
            }
        }
    }
    found
}
