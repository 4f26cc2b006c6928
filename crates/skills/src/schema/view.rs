//! All that a schema says about one place in an input, through its references and compositions.

use std::collections::HashSet;

use duta_trust::DeclaredFields;
use percent_encoding::percent_decode_str;
use serde_json::Value;

/// A schema that fans out further than this is viewed in part. The validator still sees all of it.
const MAX_PARTS: usize = 64;

/// How many schemas are asked whether one field may be null. References can go round in circles.
const MAX_STEPS: usize = 512;

#[derive(Clone)]
pub(super) struct SchemaView<'a> {
    root: &'a Value,
    parts: Vec<&'a Value>,
    /// Whether it follows only the first of several alternatives.
    narrow: bool,
}

impl<'a> SchemaView<'a> {
    /// A view of every alternative at once.
    pub(super) fn new(root: &'a Value) -> Self {
        Self { root, parts: Vec::new(), narrow: false }.of([root])
    }

    /// A view of one way to satisfy the schema.
    pub(super) fn narrow(root: &'a Value) -> Self {
        Self { root, parts: Vec::new(), narrow: true }.of([root])
    }

    fn of(&self, schemas: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut parts: Vec<_> = schemas.into_iter().collect();
        let mut next = 0;
        while let Some(&part) = parts.get(next).filter(|_| parts.len() < MAX_PARTS) {
            let members = |keyword| part[keyword].as_array().into_iter().flatten();
            let alternatives =
                |keyword| members(keyword).take(if self.narrow { 1 } else { MAX_PARTS });
            let inner = members("allOf").chain(alternatives("anyOf")).chain(alternatives("oneOf"));
            for schema in self.target(part).into_iter().chain(inner) {
                if !parts.iter().any(|known| std::ptr::eq(*known, schema)) {
                    parts.push(schema);
                }
            }
            next += 1;
        }
        Self { parts, ..*self }
    }

    fn target(&self, schema: &Value) -> Option<&'a Value> {
        let fragment = schema["$ref"].as_str()?.strip_prefix('#')?;
        self.root.pointer(&percent_decode_str(fragment).decode_utf8_lossy())
    }

    /// Whether the field `name` is described, and none of its descriptions lets it be null.
    pub(super) fn refuses_null_in(&self, name: &str) -> bool {
        let mut schemas = self.all("properties").filter_map(|all| all.get(name)).peekable();
        schemas.peek().is_some() && schemas.all(|it| self.refuses_null(it, &mut { MAX_STEPS }))
    }

    /// Once it has no `steps` left, it takes null to be allowed and leaves that to the validator.
    fn refuses_null(&self, schema: &Value, steps: &mut usize) -> bool {
        let Some(left) = steps.checked_sub(1) else { return false };
        *steps = left;
        let list = |keyword: &str| schema[keyword].as_array();
        let mut refuses = |inner: &Value| self.refuses_null(inner, steps);
        schema == false
            || schema["type"].as_str().is_some_and(|kind| kind != "null")
            || list("type").is_some_and(|kinds| kinds.iter().all(|kind| kind != "null"))
            || list("enum").is_some_and(|members| !members.contains(&Value::Null))
            || schema.get("const").is_some_and(|only| !only.is_null())
            || schema["not"].as_object().is_some_and(|it| {
                it.is_empty() || it.get("type").is_some_and(|kind| kind == "null")
            })
            || self.target(schema).is_some_and(&mut refuses)
            || list("allOf").is_some_and(|parts| parts.iter().any(&mut refuses))
            || ["anyOf", "oneOf"].into_iter().filter_map(list).any(|it| it.iter().all(&mut refuses))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    pub(super) fn field(&self, name: &str) -> Self {
        let declared = |part: &&'a Value| {
            part["properties"].get(name).or_else(|| part.get("additionalProperties"))
        };
        self.of(self.parts.iter().filter_map(declared))
    }

    pub(super) fn items(&self) -> Self {
        self.of(self.all("items"))
    }

    /// The item at `index` of a tuple, if the schema has one there.
    pub(super) fn position(&self, index: usize) -> Option<Self> {
        Some(self.of(self.all("prefixItems").filter_map(|items| items.get(index))))
            .filter(|view| !view.is_empty())
    }

    pub(super) fn keyword(&self, keyword: &'static str) -> Option<&'a Value> {
        self.all(keyword).next()
    }

    pub(super) fn required(&self) -> Vec<&'a str> {
        self.all("required")
            .filter_map(Value::as_array)
            .flatten()
            .filter_map(Value::as_str)
            .collect()
    }

    /// The values that are listed as the only ones allowed.
    pub(super) fn choices(&self) -> impl Iterator<Item = &'a Value> {
        self.all("enum").filter_map(Value::as_array).flatten().chain(self.all("const"))
    }

    /// The types that are named or implied. None means any.
    pub(super) fn types(&self) -> Vec<&'a str> {
        let listed = self.all("type").filter_map(Value::as_array).flatten();
        let named = self.all("type").chain(listed);
        let mut types = Vec::new();
        for kind in named
            .filter_map(Value::as_str)
            .chain(self.choices().take(8).map(|choice| -> &str { type_of(choice) }))
        {
            if !types.contains(&kind) {
                types.push(kind);
            }
        }
        types
    }

    /// The types of which any value is taken, and not just listed ones.
    pub(super) fn open_types(&self) -> Vec<&'a str> {
        let is_open = |kind: &&str| {
            let is_of_kind = |part: &&&Value| {
                part["type"] == **kind
                    || part["type"].as_array().is_some_and(|all| all.iter().any(|it| it == kind))
            };
            let is_listed = |part: &&Value| part.get("enum").or(part.get("const")).is_some();
            let has_alternatives = self.all("anyOf").chain(self.all("oneOf")).next().is_some();
            let has_choices = self
                .choices()
                .any(|it| type_of(it) == *kind || it.is_number() && *kind == "number");
            !has_choices
                || (has_alternatives
                    && self.parts.iter().skip(1).filter(is_of_kind).any(|it| !is_listed(it)))
        };
        self.types().into_iter().filter(is_open).collect()
    }

    /// The format of a string here. Each way to say that it is base64 gives that word.
    pub(super) fn format(&self) -> Option<&'a str> {
        match self.keyword("contentEncoding").or(self.keyword("format"))?.as_str()? {
            "byte" | "bytes" => Some("base64"),
            format => Some(format),
        }
    }

    /// The names of the fields that are described or required, each once.
    pub(super) fn field_names(&self) -> Vec<&'a str> {
        let mut seen = HashSet::new();
        let described = self.all("properties").filter_map(Value::as_object).flatten();
        let names = described.map(|(name, _)| name.as_str()).chain(self.required());
        names.filter(|name| seen.insert(*name)).collect()
    }

    /// The fields that are required, whichever alternative is taken.
    pub(super) fn always_required(&self) -> Vec<&'a str> {
        let mut required = self.required();
        let choices = self.all("anyOf").chain(self.all("oneOf")).filter_map(Value::as_array);
        for alternatives in choices {
            let views = alternatives.iter().map(|schema| self.of([schema]));
            // An alternative such as null is no object, and so has no say.
            let is_object =
                |view: &Self| view.types().is_empty() || view.types().contains(&"object");
            let lists = Vec::from_iter(views.filter(is_object).map(|view| view.required()));
            for name in
                lists.iter().flatten().filter(|name| !lists.iter().all(|it| it.contains(name)))
            {
                // It stays if the object also requires it outside of the alternatives.
                if let Some(at) = required.iter().position(|it| it == name) {
                    required.remove(at);
                }
            }
        }
        required
    }

    fn all(&self, keyword: &'static str) -> impl Iterator<Item = &'a Value> {
        self.parts.iter().filter_map(move |part| part.get(keyword))
    }
}

impl DeclaredFields for SchemaView<'_> {
    fn names(&self) -> Vec<&str> {
        self.field_names()
    }

    fn field(&self, name: &str) -> Self {
        SchemaView::field(self, name)
    }

    fn item(&self, index: usize) -> Self {
        self.position(index).unwrap_or_else(|| self.items())
    }
}

pub(super) fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}
