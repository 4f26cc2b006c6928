//! The kinds of value that a schema allows.

use serde_json::{Map, Value};

use crate::local_pointer;

/// How many schemas are read for one place. References may form cycles, or multiply at each step.
pub(super) const MAX_VISITS: usize = 400;

/// A set of JSON's types. The empty string is apart from other text, since APIs such as Stripe's
/// allow it beside a field's own type, to unset that field.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Kinds(u8);

impl Kinds {
    pub(super) const NONE: Self = Self(0);
    pub(super) const OBJECT: Self = Self(1);
    pub(super) const ARRAY: Self = Self(2);
    pub(super) const TEXT: Self = Self(4);
    pub(super) const FRACTION: Self = Self(8);
    pub(super) const INTEGER: Self = Self(16);
    pub(super) const BOOLEAN: Self = Self(32);
    pub(super) const EMPTY: Self = Self(64);
    pub(super) const NULL: Self = Self(128);
    pub(super) const ALL: Self = Self(u8::MAX);

    /// The types that a field may be listed with. Of those that it allows, it gets the first.
    pub(super) const TYPES: [(Self, &str); 6] = [
        (Self::OBJECT, "object"),
        (Self::ARRAY, "array"),
        (Self::TEXT, "string"),
        (Self::FRACTION, "number"),
        (Self::INTEGER, "integer"),
        (Self::BOOLEAN, "boolean"),
    ];

    pub(super) fn of_value(value: &Value) -> Self {
        match value {
            Value::Object(_) => Self::OBJECT,
            Value::Array(_) => Self::ARRAY,
            Value::String(text) if text.is_empty() => Self::EMPTY,
            Value::String(_) => Self::TEXT,
            Value::Number(number) if number.is_f64() => Self::FRACTION,
            Value::Number(_) => Self::INTEGER,
            Value::Bool(_) => Self::BOOLEAN,
            Value::Null => Self::NULL,
        }
    }

    /// The kinds that `schema` allows. Its references are read from `root`.
    pub(super) fn of_schema(schema: &Value, root: &Value) -> Self {
        Self::read(schema, root, &mut { MAX_VISITS })
    }

    fn read(schema: &Value, root: &Value, visits: &mut usize) -> Self {
        let Some(keywords) = schema.as_object().filter(|_| *visits > 0) else {
            return if *schema == false { Self::NONE } else { Self::ALL };
        };
        *visits -= 1;
        let mut kinds = Self::stated(keywords);
        for part in referenced(schema, root).into_iter().chain(list(keywords, "allOf")) {
            kinds = kinds.and(Self::read(part, root, visits));
        }
        for branches in ["anyOf", "oneOf"].map(|keyword| list(keywords, keyword)) {
            let union = branches.iter().map(|it| Self::read(it, root, visits)).reduce(Self::or);
            kinds = kinds.and(union.unwrap_or(Self::ALL));
        }
        kinds
    }

    /// What a schema's own keywords say. Authors often leave `type` out beside `properties`.
    fn stated(keywords: &Map<String, Value>) -> Self {
        let has = |keyword| keywords.contains_key(keyword);
        let typed = match keywords.get("type") {
            Some(Value::Array(names)) => names.iter().map(Self::named).fold(Self::NONE, Self::or),
            Some(name) => Self::named(name),
            None if has("properties") || has("additionalProperties") => Self::OBJECT,
            None if has("items") || has("prefixItems") => Self::ARRAY,
            None => Self::ALL,
        };
        let listed = values(keywords).and_then(|it| it.iter().map(Self::of_value).reduce(Self::or));
        listed.map(|it| typed.and(it)).filter(|it| *it != Self::NONE).unwrap_or(typed)
    }

    fn named(name: &Value) -> Self {
        match name.as_str().unwrap_or_default() {
            "string" => Self::TEXT.or(Self::EMPTY),
            "number" => Self::FRACTION.or(Self::INTEGER),
            "null" => Self::NULL,
            name => Self::TYPES.iter().find(|it| it.1 == name).map_or(Self::ALL, |it| it.0),
        }
    }

    pub(super) fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    /// Whether it has any of `other`.
    pub(super) fn has(self, other: Self) -> bool {
        self.and(other) != Self::NONE
    }

    /// Whether the schema says nothing of the value's type.
    pub(super) fn is_any(self) -> bool {
        self.or(Self::NULL) == Self::ALL
    }
}

pub(super) fn referenced<'a>(schema: &Value, root: &'a Value) -> Option<&'a Value> {
    root.pointer(&local_pointer(schema)?)
}

pub(super) fn list<'a>(keywords: &'a Map<String, Value>, keyword: &str) -> &'a [Value] {
    keywords.get(keyword).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// The only values that a schema's own keywords allow, if they name them.
pub(super) fn values(keywords: &Map<String, Value>) -> Option<&[Value]> {
    let listed = || keywords.get("enum")?.as_array().map(Vec::as_slice);
    keywords.get("const").map(std::slice::from_ref).or_else(listed)
}
