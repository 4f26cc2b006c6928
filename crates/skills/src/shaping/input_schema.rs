//! Finds a field in the schema of an input, and takes it out of the schema that callers see.

use duta_schema::{FieldNames, local_pointer};
use serde_json::{Value, json};

use super::path::inside;

/// How many references and compositions are followed at one place. They can go round in circles.
const MAX_STEPS: usize = 256;

/// One name of the path to a field of an input.
#[derive(Clone)]
pub(super) struct PathStep {
    pub(super) name: String,
    pub(super) is_list: bool,
    /// The fields that are declared beside it.
    pub(super) siblings: Vec<String>,
}

/// The steps to the field at `path`. It must be declared, unless it is inside an object that
/// declares no field at all.
pub(super) fn find(place: &FieldNames, path: &str) -> Option<Vec<PathStep>> {
    let fields = place.fields();
    let (name, inner, rest) = fields
        .iter()
        .filter_map(|(name, inner)| Some((*name, inner, inside(path, name)?)))
        .max_by_key(|(name, ..)| name.len())?;
    let siblings = fields.iter().map(|(name, _)| (*name).to_owned()).collect();
    let first = PathStep { name: name.to_owned(), is_list: inner.is_list(), siblings };
    let free =
        |name: &str| PathStep { name: name.to_owned(), is_list: false, siblings: Vec::new() };
    let others = match rest {
        "" => Vec::new(),
        _ if inner.is_open() && inner.fields().is_empty() => rest.split('.').map(free).collect(),
        _ => find(inner, rest)?,
    };
    Some([vec![first], others].concat())
}

/// Takes the field at the end of `steps` out of `schema`.
pub(super) fn remove(schema: &mut Value, steps: &[PathStep]) {
    let root = schema.clone();
    remove_in(schema, steps, &root, &mut { MAX_STEPS });
    drop_unused_definitions(schema);
}

fn remove_in(schema: &mut Value, steps: &[PathStep], root: &Value, budget: &mut usize) {
    let ([step, rest @ ..], Some(left)) = (steps, budget.checked_sub(1)) else { return };
    *budget = left;
    // Other places may share the definition, so this place gets a copy.
    let target = local_pointer(schema).and_then(|pointer| root.pointer(&pointer)).cloned();
    let Value::Object(keywords) = schema else { return };
    if let Some(Value::Object(mut target)) = target {
        keywords.remove("$ref");
        target.remove("$defs");
        match target.keys().any(|it| keywords.contains_key(it) && it != "description") {
            true => push(keywords.entry("allOf").or_insert(json!([])), target.into()),
            false => keywords.extend(target),
        }
        return remove_in(schema, steps, root, budget);
    }
    // These count the field, or show it. The whole input is checked against them afterwards.
    for keyword in ["minProperties", "examples", "example", "default", "if", "then", "else"] {
        keywords.remove(keyword);
    }
    if let Some(alternatives) = keywords.remove("oneOf") {
        keywords.entry("anyOf").or_insert(alternatives);
    }
    for (keyword, value) in keywords.iter_mut() {
        let parts = match (keyword.as_str(), value) {
            ("allOf" | "anyOf", Value::Array(parts)) => &mut parts[..],
            ("items", items) => std::slice::from_mut(items),
            _ => continue,
        };
        parts.iter_mut().for_each(|part| remove_in(part, steps, root, budget));
    }
    let name = step.name.as_str();
    let fields = keywords.get_mut("properties").and_then(Value::as_object_mut);
    let is_needed = match (fields, rest) {
        (Some(fields), [_, ..]) if fields.contains_key(name) => {
            let field = &mut fields[name];
            remove_in(field, rest, root, budget);
            if step.is_list {
                return;
            }
            // The object is now always sent, so the caller must give what else it requires.
            requires_fields(field)
        }
        (Some(fields), _) => {
            fields.remove(name);
            false
        }
        (None, _) => false,
    };
    let mut required = keywords.remove("required").unwrap_or(json!([]));
    if let Some(Value::Object(dependencies)) = keywords.get_mut("dependentRequired") {
        let implied = dependencies.remove(name).unwrap_or_default();
        implied.as_array().into_iter().flatten().for_each(|it| push(&mut required, it.clone()));
        dependencies.values_mut().for_each(|names| pull(names, name));
    }
    match is_needed {
        true => push(&mut required, name.into()),
        false => pull(&mut required, name),
    }
    if required != json!([]) {
        keywords.insert("required".to_owned(), required);
    }
}

fn requires_fields(schema: &Value) -> bool {
    let parts = |keyword: &str| schema[keyword].as_array().map_or(&[][..], Vec::as_slice);
    !parts("required").is_empty()
        || parts("allOf").iter().chain(parts("anyOf")).any(requires_fields)
}

/// A definition that was copied may be left with no use, and would still show the field.
fn drop_unused_definitions(schema: &mut Value) {
    let text = schema.to_string();
    let is_plain =
        |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    if let Some(Value::Object(definitions)) = schema.get_mut("$defs") {
        definitions.retain(|name, _| {
            !is_plain(name) || ['"', '/'].iter().any(|end| text.contains(&format!("/{name}{end}")))
        });
    }
}

fn push(list: &mut Value, item: Value) {
    if let Some(items) = list.as_array_mut().filter(|items| !items.contains(&item)) {
        items.push(item);
    }
}

fn pull(list: &mut Value, name: &str) {
    list.as_array_mut().into_iter().for_each(|names| names.retain(|it| it != name));
}
