//! Changes a value's type to the one that its schema wants, where that loses nothing.
//!
//! `key=value` text has only strings, and clients that hold data in protobuf have only doubles.

use duta_types::ExactJson;
use serde_json::Value;

use super::view::{SchemaView, type_of};

/// Writes whole doubles as integers where an integer is wanted, and with `convert` changes types too.
pub(super) fn coerce(input: &mut ExactJson, view: &SchemaView<'_>, convert: bool) {
    let mut value = input.value.take();
    Coercion { numbers: input, convert }.visit(&mut value, view, &view.types());
    input.value = value;
}

struct Coercion<'a> {
    numbers: &'a mut ExactJson,
    convert: bool,
}

impl Coercion<'_> {
    fn visit(&mut self, value: &mut Value, view: &SchemaView<'_>, types: &[&str]) {
        match value {
            _ if view.is_empty() => {}
            Value::Object(fields) => {
                for (name, field) in fields {
                    let view = view.field(name);
                    self.visit(field, &view, &view.types());
                }
            }
            Value::Array(items) => {
                let (any, any_types) = (view.items(), view.items().types());
                for (index, item) in items.iter_mut().enumerate() {
                    match view.position(index) {
                        Some(view) => self.visit(item, &view, &view.types()),
                        None => self.visit(item, &any, &any_types),
                    }
                }
            }
            _ => self.scalar(value, types),
        }
    }

    fn scalar(&mut self, value: &mut Value, types: &[&str]) {
        let wants = |kind| types.contains(&kind) || kind == "integer" && types.contains(&"number");
        if self.convert && !wants(type_of(value)) {
            let converted = match &*value {
                Value::String(text) => self.literal(text).filter(|literal| match literal {
                    Value::Number(_) => wants("integer"),
                    other => other.is_boolean() && wants("boolean"),
                }),
                // A fraction has several spellings, and nothing says which one was meant.
                Value::Number(number) if !number.is_f64() && wants("string") => {
                    Some(number.to_string().into())
                }
                _ => None,
            };
            *value = converted.unwrap_or_else(|| value.take());
        }
        if let Value::Number(number) = value
            && wants("integer")
            && !wants("number")
            && let Some(integer) = self.numbers.as_integer(number)
        {
            *number = integer;
        }
    }

    /// The JSON literal that `text` spells. `"007"` and `" 7"` spell none.
    fn literal(&mut self, text: &str) -> Option<Value> {
        let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte));
        self.numbers.import_tree(ExactJson::parse(Some(text).filter(|_| plain)?).ok()?).ok()
    }
}
