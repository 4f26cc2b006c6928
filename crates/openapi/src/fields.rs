//! What is kept of an input's schema once that has been handed on: each field's name and type.

use serde_json::Value;

/// The top-level fields of an operation's input.
#[derive(Debug)]
pub(crate) struct Fields(pub(crate) Vec<Field>);

#[derive(Debug)]
pub(crate) struct Field {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    pub(crate) is_required: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Number,
    Boolean,
    Text,
    Array,
    Other,
}

impl Fields {
    pub(crate) fn of(schema: &Value) -> Self {
        let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
        let field = |(name, schema): (&String, _)| Field {
            name: name.clone(),
            kind: kind(schema),
            is_required: required.iter().any(|required| required == name),
        };
        Self(schema["properties"].as_object().into_iter().flatten().map(field).collect())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Field> {
        self.0.iter().find(|field| field.name == name)
    }

    pub(crate) fn kind(&self, name: &str) -> Kind {
        self.get(name).map_or(Kind::Other, |field| field.kind)
    }

    /// `value`, which may come from a URL, in the type that the field `name` has.
    pub(crate) fn typed(&self, name: &str, value: Value) -> Value {
        match (self.kind(name), value) {
            (Kind::Text, Value::Number(number)) => number.to_string().into(),
            (Kind::Number | Kind::Boolean | Kind::Other, Value::String(text)) => {
                let is_plain = |literal: &Value| {
                    (literal.is_i64() || literal.is_boolean())
                        && literal.to_string().len() == text.len()
                };
                text.parse().ok().filter(is_plain).unwrap_or(text.into())
            }
            (_, value) => value,
        }
    }
}

/// The first type that `schema` or one of its alternatives names, null aside.
fn kind(schema: &Value) -> Kind {
    let alternatives = schema["anyOf"].as_array().into_iter().flatten();
    let types = [schema].into_iter().chain(alternatives).map(|schema| &schema["type"]);
    let mut names =
        types.flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
    match names.find_map(|name| name.as_str().filter(|name| *name != "null")) {
        Some("integer" | "number") => Kind::Number,
        Some("boolean") => Kind::Boolean,
        Some("string") => Kind::Text,
        Some("array") => Kind::Array,
        _ => Kind::Other,
    }
}
