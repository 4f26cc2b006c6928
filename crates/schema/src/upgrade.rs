//! Rewrites a schema of any draft, or with the mistakes that authors make, as valid JSON Schema 2020-12.
//!
//! What cannot be understood is dropped. That only lets more through, and whoever wrote the schema
//! still checks what they are sent.

use serde_json::{Map, Value, json};

use crate::references;
use crate::spelling::{is_usable_pattern, type_name};
use crate::walk::{self, LISTS, MAPS, SINGLES};

/// The drafts in which nothing beside a `$ref` counts.
const OLD_DRAFTS: [&str; 4] = ["draft-03", "draft-04", "draft-06", "draft-07"];

/// The drafts that clients can be expected to read.
const USUAL_DRAFTS: [&str; 2] = ["/draft-07/", "/2020-12/"];

/// What is kept beside a `$ref` of an old draft, because it restricts nothing.
const BESIDE_REFERENCE: [&str; 7] =
    ["$ref", "title", "description", "default", "examples", "definitions", "nullable"];

/// The schema to show to callers: as it is `written`, unless more than its `$schema` must change.
pub fn for_callers(written: &Value) -> Value {
    let upgraded = upgrade(written.clone());
    let draft = written["$schema"].as_str();
    let is_usual = draft.is_some_and(|draft| USUAL_DRAFTS.iter().any(|it| draft.contains(it)));
    let mut bare = written.clone();
    bare.as_object_mut().and_then(|keywords| keywords.remove("$schema"));
    if is_usual && bare == upgraded { written.clone() } else { upgraded }
}

/// Rewrites `schema` as valid JSON Schema 2020-12.
pub fn upgrade(mut schema: Value) -> Value {
    let draft = schema["$schema"].as_str().unwrap_or_default();
    let is_old = OLD_DRAFTS.iter().any(|old| draft.contains(old));
    if let Value::Object(keywords) = &mut schema {
        Upgrade { is_old }.keywords(keywords);
    }
    references::resolve(&mut schema);
    walk::each_mut(&mut schema, &mut allow_null);
    schema
}

#[derive(Clone, Copy)]
struct Upgrade {
    is_old: bool,
}

impl Upgrade {
    /// Upgrades what stands where a schema should. Returns whether a rule in it was lost.
    fn schema(self, schema: &mut Value) -> bool {
        match schema {
            Value::Bool(_) => false,
            Value::Object(keywords) => {
                if self.is_old && keywords.get("$ref").is_some_and(Value::is_string) {
                    keywords.retain(|key, _| BESIDE_REFERENCE.contains(&key.as_str()));
                }
                self.keywords(keywords)
            }
            // Authors write `"name": "string"`.
            other => {
                let kind = type_name(other).filter(|_| other.is_string());
                *other = kind.map_or(json!({}), |kind| json!({ "type": kind }));
                kind.is_none()
            }
        }
    }

    fn keywords(self, keywords: &mut Map<String, Value>) -> bool {
        keywords.remove("$schema");
        rename_keywords(keywords);
        gather_required(keywords);
        let mut is_loosened = drop_malformed(keywords);
        let mut loosened_under = Vec::new();
        walk::children_mut(keywords, &mut |keyword, child| {
            if self.schema(child) {
                loosened_under.push(keyword);
            }
        });
        // Under these keywords, a schema that lets more through makes the whole refuse more.
        for keyword in loosened_under {
            is_loosened = true;
            match keyword {
                "not" | "if" => drop(keywords.remove(keyword)),
                "contains" => drop(keywords.remove("maxContains")),
                "oneOf" => rename(keywords, "oneOf", "anyOf"),
                _ => {}
            }
        }
        is_loosened
    }
}

/// Gives the keywords of earlier drafts the names and forms that they have now.
fn rename_keywords(keywords: &mut Map<String, Value>) {
    if keywords.get("items").is_some_and(Value::is_array) {
        rename(keywords, "items", "prefixItems");
        rename(keywords, "additionalItems", "items");
    }
    for (bound, exclusive) in [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")] {
        if keywords.get(exclusive).is_some_and(Value::is_boolean)
            && keywords.remove(exclusive) == Some(true.into())
        {
            rename(keywords, bound, exclusive);
        }
    }
    if let Some(Value::Object(dependencies)) = keywords.remove("dependencies") {
        for (name, needed) in dependencies {
            let keyword = if needed.is_array() { "dependentRequired" } else { "dependentSchemas" };
            if let Value::Object(all) = keywords.entry(keyword).or_insert(json!({})) {
                all.insert(name, needed);
            }
        }
    }
    rename(keywords, "$recursiveRef", "$ref");
    rename(keywords, "$dynamicRef", "$ref");
    rename(keywords, "x-nullable", "nullable");
    keywords.remove("$recursiveAnchor");
}

/// Renames a keyword, or drops it if the new name is taken.
fn rename(keywords: &mut Map<String, Value>, old: &str, new: &str) {
    if let Some(value) = keywords.remove(old) {
        keywords.entry(new).or_insert(value);
    }
}

/// Makes one list of `required` and of the properties that say `required: true`, as in draft 3.
fn gather_required(keywords: &mut Map<String, Value>) {
    let listed = keywords.remove("required");
    let properties = keywords.get("properties").and_then(Value::as_object).into_iter().flatten();
    let marked = properties.filter(|(_, it)| it["required"] == true).map(|(name, _)| name.as_str());
    let list = listed.as_ref().and_then(Value::as_array);
    let mut names = Vec::new();
    for name in list.into_iter().flatten().filter_map(Value::as_str).chain(marked) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    if list.is_some() || !names.is_empty() {
        let names = json!(names);
        keywords.insert("required".to_owned(), names);
    }
}

/// Drops the keywords whose values the validator would refuse or misread, and says if it did.
fn drop_malformed(keywords: &mut Map<String, Value>) -> bool {
    let count = keywords.len();
    if let Some(patterns) = keywords.get("patternProperties").and_then(Value::as_object)
        && !patterns.keys().all(|pattern| is_usable_pattern(pattern))
    {
        // Without the patterns there is no telling which properties are additional.
        for keyword in ["patternProperties", "additionalProperties", "unevaluatedProperties"] {
            keywords.remove(keyword);
        }
    }
    keywords.retain(|keyword, value| match keyword.as_str() {
        "type" => respell_type(value).is_some(),
        "pattern" => value.as_str().is_some_and(is_usable_pattern),
        "enum" => value.as_array().is_some_and(|members| !members.is_empty()),
        // These are read when the references are resolved.
        "$ref" | "$id" => value.is_string(),
        key if LISTS.contains(&key) => value.as_array().is_some_and(|list| !list.is_empty()),
        key if MAPS.contains(&key) => value.is_object(),
        key if SINGLES.contains(&key) => !value.is_null(),
        key => jsonschema::draft202012::meta::is_valid(&json!({ key: value })),
    });
    keywords.len() < count
}

/// `None` if one of its words names no type, as draft 3's `any` does.
fn respell_type(kind: &mut Value) -> Option<()> {
    let Value::Array(words) = kind else {
        *kind = type_name(kind).filter(|_| !kind.is_null())?.into();
        return Some(());
    };
    let mut names = Vec::new();
    for word in words {
        let name = type_name(word)?;
        if !names.contains(&name) {
            names.push(name);
        }
    }
    *kind = Some(names).filter(|names| !names.is_empty())?.into();
    Some(())
}

/// Says what OpenAPI's `nullable: true` says, in the words of JSON Schema.
fn allow_null(keywords: &mut Map<String, Value>) {
    if keywords.remove("nullable") != Some(true.into()) {
        return;
    }
    if let Some(only) = keywords.remove("const") {
        keywords.insert("enum".to_owned(), json!([only]));
    }
    if let Some(kind) = keywords.get_mut("type").filter(|kind| kind.is_string()) {
        *kind = json!([kind.take()]);
    }
    let only_null = json!({ "type": "null" });
    let mut or_null = |schema: &mut Value| *schema = json!({ "anyOf": [schema.take(), only_null] });
    if let Some(reference) = keywords.remove("$ref")
        && let Value::Array(parts) = keywords.entry("allOf").or_insert(json!([]))
    {
        parts.push(json!({ "$ref": reference }));
    }
    if let Some(Value::Array(parts)) = keywords.get_mut("allOf") {
        parts.iter_mut().for_each(&mut or_null);
    }
    let additions = [
        ("type", &json!("null")),
        ("enum", &Value::Null),
        ("anyOf", &only_null),
        ("oneOf", &only_null),
    ];
    for (keyword, addition) in additions {
        if let Some(Value::Array(members)) = keywords.get_mut(keyword)
            && !members.contains(addition)
        {
            members.push(addition.clone());
        }
    }
}
