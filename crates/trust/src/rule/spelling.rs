//! Keys of an input that a rule would read as one field, and whoever does the work as another.
//!
//! Go's `encoding/json` and .NET match a key to a field whatever its case. Protobuf's JSON takes both
//! `weight_kg` and `weightKg`, PHP reads `weight.kg` as the first, and forms read `ids[]` as `ids`.
//! PHP and programs in C end a name at a NUL.

use std::collections::HashMap;

use duta_types::{clip, fold_case};
use serde_json::{Map, Value};

use super::Rule;

/// What a schema says of one place in an input.
pub trait DeclaredFields: Sized {
    /// The fields of an object there.
    fn names(&self) -> Vec<&str>;
    /// The place of one of its fields.
    fn field(&self, name: &str) -> Self;
    /// The place of an item, if there is an array.
    fn item(&self, index: usize) -> Self;
}

/// The fields at the top of an input, with nothing known of what lies in them.
impl DeclaredFields for &[String] {
    fn names(&self) -> Vec<&str> {
        self.iter().map(String::as_str).collect()
    }

    fn field(&self, _: &str) -> Self {
        &[]
    }

    fn item(&self, _: usize) -> Self {
        &[]
    }
}

/// A key that could be taken for another.
#[derive(Debug, thiserror::Error)]
#[error("has the key `{}`, which could be taken for `{}`; spell each field exactly, and only once", clip(.0, 60), clip(.1, 60))]
pub struct AmbiguousKey(String, String);

/// Refuses two keys of one object that differ only by case, unless both are declared, and a key that
/// is another spelling of one that is declared or that one of `rules` looks for.
pub fn check_spelling(
    input: &Value,
    declared: &impl DeclaredFields,
    rules: &[&Rule],
) -> Result<(), AmbiguousKey> {
    check(input, declared, rules, &mut Vec::new())
}

fn check<'a>(
    value: &'a Value,
    declared: &impl DeclaredFields,
    rules: &[&Rule],
    path: &mut Vec<Option<&'a str>>,
) -> Result<(), AmbiguousKey> {
    if let Value::Object(fields) = value {
        let ruled = Vec::from_iter(rules.iter().flat_map(|rule| rule.compiled.keys.at(path)));
        check_keys(fields, &declared.names(), &ruled)?;
    }
    let has_keys = |value: &Value| value.is_object() || value.is_array();
    for (key, inner) in value.as_object().into_iter().flatten().filter(|it| has_keys(it.1)) {
        path.push(Some(key));
        check(inner, &declared.field(key), rules, path)?;
        path.pop();
    }
    let items = value.as_array().into_iter().flatten().enumerate();
    for (index, inner) in items.filter(|it| has_keys(it.1)) {
        path.push(None);
        check(inner, &declared.item(index), rules, path)?;
        path.pop();
    }
    Ok(())
}

fn check_keys(
    fields: &Map<String, Value>,
    declared: &[&str],
    ruled: &[&str],
) -> Result<(), AmbiguousKey> {
    let mut folded = HashMap::new();
    for key in fields.keys().map(String::as_str).filter(|key| !declared.contains(key)) {
        let ruled = if ruled.contains(&key) { &[] } else { ruled };
        let known = declared.iter().chain(ruled).copied().find(|name| resembles(key, name));
        if let Some(other) = known.or_else(|| folded.insert(String::from_iter(fold_case(key)), key))
        {
            return Err(AmbiguousKey(key.to_owned(), other.to_owned()));
        }
    }
    Ok(())
}

fn resembles(key: &str, name: &str) -> bool {
    let stem = key.trim_start_matches(['[', ']']).split(['[', ']', '\0']).next().unwrap_or(key);
    letters(key).eq(letters(name)) || (stem.len() < key.len() && letters(stem).eq(letters(name)))
}

/// A name without its case and separators. A leading mark is kept, as in `_id`.
fn letters(name: &str) -> impl Iterator<Item = char> {
    let all = fold_case(name.trim()).enumerate();
    all.filter(|(at, c)| *at == 0 || !matches!(c, '_' | '-' | '.' | ' ')).map(|(_, c)| c)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn is_refused(rule: &str, declared: &[&str], input: &Value) -> bool {
        let declared = Vec::from_iter(declared.iter().map(|name| (*name).to_owned()));
        check_spelling(input, &&declared[..], &[&rule.parse().unwrap()]).is_err()
    }

    #[test]
    fn another_spelling_of_a_key_is_refused_wherever_the_rule_looks_for_it() {
        for (rule, input) in [
            ("!has(input.a.weightKg)", json!({ "a": { "weightkg": 1 } })),
            ("!has(input.a.weightKg)", json!({ "a": { "weight_kg": 1 } })),
            ("!has(input.a.weightKg)", json!({ "a": { "weightKg[]": 1 } })),
            ("!has(input.a.weightKg)", json!({ "a": { "weightKg\0x": 1 } })),
            ("!has(input.a) || input.a.n < 1", json!({ "A": { "n": 1 } })),
            ("!('force' in input['a'])", json!({ "a": { "Force": 1 } })),
            ("input.rows.all(it, !has(it.size))", json!({ "rows": [{}, { "ſize": 1 }] })),
            ("!has(input.rows[0].kind)", json!({ "rows": [{ "\u{212a}ind": 1 }] })),
            ("input.all(key, key != 'force')", json!({ "FORCE": 1 })),
            ("['a', 'force'].all(key, !(key in input))", json!({ "FORCE": 1 })),
            ("input.rows.filter(it, true).all(it, !has(it.n))", json!({ "rows": [{ "N": 1 }] })),
            ("input.a != {'force': true}", json!({ "a": { "Force": true } })),
            ("true", json!([{ "deep": { "é": 1, "É": 2 } }])),
        ] {
            assert!(is_refused(rule, &[], &input), "{rule}: {input}");
        }
        assert!(is_refused("true", &["weightKg"], &json!({ "weightkg": 1 })));
    }

    #[test]
    fn a_key_that_is_declared_or_lies_elsewhere_is_left_alone() {
        for (rule, input) in [
            ("input.name == 'air'", json!({ "name": 1, "Air": 1, "tags": { "Name": 1 } })),
            ("caller.name == 'a' && 'b' in caller.scopes", json!({ "Name": 1, "B": 1 })),
            ("has(input.id)", json!({ "_id": 1, "a[x]": 1, "a[y]": 1, "Maße": 1, "Masse": 1 })),
            ("has(input.a_b) || has(input.aB)", json!({ "a_b": 1 })),
        ] {
            assert!(!is_refused(rule, &[], &input), "{rule}: {input}");
        }
        assert!(!is_refused("has(input.id)", &["id", "ID"], &json!({ "id": 1, "ID": 2 })));
    }
}
