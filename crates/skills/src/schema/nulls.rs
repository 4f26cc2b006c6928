//! Leaves out the nulls that stand for "no value". Models send one for every optional field.

use serde_json::Value;

use super::view::SchemaView;

/// Removes each null from a field that the schema names and that cannot be null, at any depth.
///
/// A null under an unknown name stays, so that a misspelt field is still refused.
pub(super) fn drop_nulls(value: &mut Value, view: &SchemaView<'_>) {
    match value {
        _ if view.is_empty() => {}
        Value::Object(fields) => fields.retain(|name, field| {
            if field.is_object() || field.is_array() {
                drop_nulls(field, &view.field(name));
            }
            !(field.is_null() && view.refuses_null_in(name))
        }),
        Value::Array(items) => {
            let any = view.items();
            for (index, item) in items.iter_mut().enumerate() {
                drop_nulls(item, view.position(index).as_ref().unwrap_or(&any));
            }
        }
        _ => {}
    }
}
