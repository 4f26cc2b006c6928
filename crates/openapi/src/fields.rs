//! The name and type of each field of an input, kept for use after the schema has been handed on.

use serde_json::Value;

/// The top-level fields of an operation's input.
#[derive(Debug)]
pub(crate) struct InputFields(pub(crate) Vec<InputField>);

#[derive(Debug)]
pub(crate) struct InputField {
    pub(crate) name: String,
    pub(crate) kind: InputType,
    pub(crate) is_required: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum InputType {
    Number,
    Boolean,
    Text,
    Array,
    Other,
}

impl InputFields {
    pub(crate) fn of(schema: &Value) -> Self {
        let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
        let field = |(name, schema): (&String, _)| InputField {
            name: name.clone(),
            kind: kind(schema),
            is_required: required.iter().any(|required| required == name),
        };
        Self(schema["properties"].as_object().into_iter().flatten().map(field).collect())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&InputField> {
        self.0.iter().find(|field| field.name == name)
    }

    pub(crate) fn kind(&self, name: &str) -> InputType {
        self.get(name).map_or(InputType::Other, |field| field.kind)
    }

    /// Converts `value`, which may come from a URL, to the type of the field `name`.
    pub(crate) fn typed(&self, name: &str, value: Value) -> Value {
        match (self.kind(name), value) {
            (InputType::Text, Value::Number(number)) => number.to_string().into(),
            (InputType::Number | InputType::Boolean | InputType::Other, Value::String(text)) => {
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
fn kind(schema: &Value) -> InputType {
    let alternatives = schema["anyOf"].as_array().into_iter().flatten();
    let types = [schema].into_iter().chain(alternatives).map(|schema| &schema["type"]);
    let mut names =
        types.flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
    match names.find_map(|name| name.as_str().filter(|name| *name != "null")) {
        Some("integer" | "number") => InputType::Number,
        Some("boolean") => InputType::Boolean,
        Some("string") => InputType::Text,
        Some("array") => InputType::Array,
        _ => InputType::Other,
    }
}
