//! Lays an operation's parameters and body out as one object, and writes that object's schema.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::body::BodySpec;
use super::field::{FieldKind, FieldSpec};
use super::object::BodyObject;
use crate::call::{BODY, BodyEncoder, BodyFormat, Parameter, upload_schema};
use crate::error::Reason;
use crate::schema::{
    SchemaBuilder, SchemaId, add_note, clean_description, coerce, is_small_example,
};

/// The most entries of a `dependentRequired`, which grows with the square of an object.
const MAX_DEPENDENCIES: usize = 1000;

pub(super) struct AssembledInput {
    pub(super) schema: Value,
    pub(super) body: Option<BodyEncoder>,
    /// What the schema left of its memory budget.
    pub(super) unspent: usize,
}

pub(super) fn assemble<'a>(
    parameters: &mut [(Parameter, FieldSpec<'a>)],
    body: Option<BodySpec<'a>>,
    mut schemas: SchemaBuilder<'a, '_>,
) -> Result<AssembledInput, Reason> {
    let object = body.as_ref().and_then(|body| body.object.as_ref());
    let collides =
        |field: &FieldSpec| parameters.iter().any(|(parameter, _)| parameter.field == field.name);
    let is_flat = object.is_some_and(|object| !object.fields.iter().any(collides));
    let whole = body.as_ref().filter(|_| !is_flat).map(|body| &body.whole);
    // The fields of a form under `body` are still written one by one, since some may be files.
    let object = object
        .filter(|_| is_flat || body.as_ref().is_some_and(|body| body.format != BodyFormat::Json));
    let taken = object.iter().filter(|_| is_flat).flat_map(|object| &object.fields).chain(whole);
    rename(parameters, taken.map(|field| field.name.clone()).collect());

    let top = parameters.iter().map(|(_, field)| field).chain(whole.filter(|_| object.is_none()));
    let top = add(top, &mut schemas);
    let inner = add(object.iter().flat_map(|object| &object.fields), &mut schemas);
    let others = object.and_then(|object| object.others.clone()).map(|shape| schemas.add(shape));
    schemas.explore()?;

    let mut schema = closed_object();
    write(&top, true, &mut schema, &mut schemas);
    if let (Some(body), Some(object)) = (&body, object) {
        let mut nested = closed_object();
        let target = if is_flat { &mut schema } else { &mut nested };
        let is_sent = body.whole.is_required || !is_flat;
        write(&inner, is_sent, target, &mut schemas);
        write_rules(object, is_sent, target);
        if let Some(others) = others.map(|id| schemas.write(id)) {
            target["additionalProperties"] =
                if others.is_empty() { true.into() } else { others.into() };
        }
        if !is_flat {
            put(&mut schema, BODY, nested, body.whole.is_required);
        }
    }
    let unspent = schemas.unspent();
    let definitions = schemas.into_definitions();
    if !definitions.is_empty() {
        schema["$defs"] = definitions.into();
    }
    let body = body.map(|BodySpec { format, media_type, encodings, whole, .. }| BodyEncoder {
        format,
        media_type,
        is_flat,
        is_required: whole.is_required,
        encodings,
    });
    Ok(AssembledInput { schema, body, unspent })
}

/// Gives each parameter whose name is taken the name of its place as well: `id_query`.
fn rename(parameters: &mut [(Parameter, FieldSpec)], mut taken: HashSet<String>) {
    let clashing =
        parameters.iter_mut().filter(|(parameter, _)| !taken.insert(parameter.field.clone()));
    for (parameter, field) in clashing.collect::<Vec<_>>() {
        while !taken.insert(parameter.field.clone()) {
            parameter.field = format!("{}_{}", parameter.field, parameter.place.name());
        }
        field.name.clone_from(&parameter.field);
    }
}

type AddedField<'f, 'a> = (&'f FieldSpec<'a>, Vec<SchemaId>);

fn add<'f, 'a>(
    fields: impl Iterator<Item = &'f FieldSpec<'a>>,
    schemas: &mut SchemaBuilder<'a, '_>,
) -> Vec<AddedField<'f, 'a>> {
    let added = fields.map(|field| {
        let shapes = field
            .shapes
            .iter()
            .filter(|_| matches!(field.kind, FieldKind::Value | FieldKind::Items));
        (field, shapes.map(|shape| schemas.add(shape.clone())).collect())
    });
    added.collect()
}

fn write(
    fields: &[AddedField],
    may_require: bool,
    object: &mut Value,
    schemas: &mut SchemaBuilder,
) {
    for (field, ids) in fields {
        let mut choices: Vec<Map<_, _>> = ids.iter().map(|&id| schemas.write(id)).collect();
        choices.dedup();
        let mut schema = match field.kind {
            FieldKind::Value if choices.len() == 1 => choices.remove(0).into(),
            FieldKind::Value => json!({ "anyOf": choices }),
            FieldKind::Items => json!({ "type": "array", "items": choices.remove(0) }),
            FieldKind::Text => json!({ "type": "string" }),
            FieldKind::Upload => upload_schema(),
            FieldKind::Uploads => json!({ "type": "array", "items": upload_schema() }),
        };
        annotate(field, &mut schema);
        put(object, &field.name, schema, may_require && field.is_required);
    }
}

fn annotate(field: &FieldSpec, schema: &mut Value) {
    let shape = &field.shapes[0];
    if matches!(field.kind, FieldKind::Upload | FieldKind::Uploads) {
        let about = field.description.or(shape.text("description")).and_then(clean_description);
        if let Some(about) = about {
            schema["title"] = about;
        }
        return;
    }
    if let Some(description) = field.description.and_then(clean_description) {
        schema["description"] = description;
    }
    if let Some(note) = &field.note {
        add_note(schema, note);
    }
    let types = match field.kind {
        FieldKind::Text => vec!["string"],
        FieldKind::Items => vec!["array"],
        _ => shape.types(),
    };
    if let Some(example) = field
        .example
        .filter(|example| is_small_example(example))
        .and_then(|example| coerce(example, &types))
    {
        schema["examples"] = json!([example]);
    }
}

/// Writes what `object` requires beyond its own required fields.
fn write_rules(object: &BodyObject, is_sent: bool, schema: &mut Value) {
    if is_sent && !object.alternatives.is_empty() {
        let alternatives = object.alternatives.iter().map(|names| json!({ "required": names }));
        schema["anyOf"] = alternatives.collect();
    }
    // An optional body needs its required fields only once it has any field.
    let required = object.fields.iter().filter(|field| field.is_required);
    let required: Vec<_> = required.map(|field| field.name.as_str()).collect();
    if !is_sent && !required.is_empty() && required.len() * object.fields.len() <= MAX_DEPENDENCIES
    {
        let dependencies =
            object.fields.iter().map(|field| (field.name.as_str(), required.clone()));
        schema["dependentRequired"] = dependencies.collect();
    }
}

fn closed_object() -> Value {
    json!({ "type": "object", "properties": {}, "additionalProperties": false })
}

fn put(object: &mut Value, name: &str, schema: Value, is_required: bool) {
    object["properties"][name] = schema;
    if is_required {
        match &mut object["required"] {
            Value::Array(names) => names.push(name.into()),
            absent => *absent = json!([name]),
        }
    }
}
