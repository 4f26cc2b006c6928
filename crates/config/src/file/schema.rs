//! The file's JSON Schema, and the schemas of the values that have their own parsers.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::Value;

use super::Config;
use super::payments::Price;
use super::values::{ApprovalRule, ByteCount, CommandWords, Count, McpAddress, Parsed, TimeSpan};

/// The JSON Schema of `duta.toml`. It is in draft 7, which is the newest that TOML editors read.
pub fn schema() -> Schema {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let settings = settings.with_transform(RecursiveTransform(without_null));
    settings.into_generator().into_root_schema_for::<Config>()
}

/// Where the file may have `key`, in words. A name of the user's is NAME.
pub(crate) fn places_of(key: &str) -> Vec<String> {
    let (schema, mut places) = (schema(), Vec::new());
    let mut unseen = vec![(schema.as_value(), String::new(), false)];
    while let Some((table, path, is_list)) = unseen.pop() {
        let under =
            |name| if path.is_empty() { String::from(name) } else { format!("{path}.{name}") };
        for (name, inner) in table["properties"].as_object().into_iter().flatten() {
            unseen.push((inner, under(name.as_str()), false));
        }
        unseen.extend(table.get("additionalProperties").map(|inner| (inner, under("NAME"), false)));
        unseen.extend(table.get("items").map(|inner| (inner, path.clone(), true)));
        places.extend(table["properties"].get(key).map(|_| match is_list {
            _ if path.is_empty() => "above the first table".to_owned(),
            true => format!("under [[{path}]]"),
            false => format!("under [{path}]"),
        }));
    }
    places
}

/// In TOML an optional key is left out, and never null.
fn without_null(schema: &mut Schema) {
    if schema.get("default").is_some_and(Value::is_null) {
        schema.remove("default");
    }
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|name| name != "null");
        if let [only] = &types[..] {
            let only = only.clone();
            schema.insert("type".to_owned(), only);
        }
    }
}

macro_rules! schemas {
    ($($name:ident $(<$parameter:ident>)? => $schema:tt,)+) => {$(
        impl$(<$parameter>)? JsonSchema for $name$(<$parameter>)? {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )+};
}

schemas! {
    Parsed<T> => { "type": "string" },
    CommandWords => { "type": ["string", "array"], "items": { "type": "string" }, "minItems": 1 },
    McpAddress => { "type": ["string", "array"], "items": { "type": "string" }, "minItems": 1 },
    ApprovalRule => { "type": ["boolean", "string"] },
    Count => { "type": "integer", "minimum": 1, "maximum": u32::MAX },
    ByteCount => { "type": ["integer", "string"], "minimum": 1 },
    TimeSpan => { "type": ["number", "string"], "exclusiveMinimum": 0 },
    Price => { "type": ["integer", "string"], "minimum": 1 },
}
