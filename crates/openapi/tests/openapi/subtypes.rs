//! Bodies that name a parent with a `discriminator`, and are sent as one of its subtypes.

use serde_json::{Map, Value, json};

use crate::mock::*;

fn to(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

fn extending(parent: &str, properties: Value) -> Value {
    json!({ "allOf": [to(parent), { "properties": properties }] })
}

/// A document whose one body is `body`, with pets that are told apart by `discriminator`.
fn pets(body: Value, discriminator: Value) -> Value {
    let pet = json!({
        "properties": { "kind": { "type": "string" }, "name": { "type": "string" } },
        "required": ["kind"],
        "additionalProperties": false,
        "discriminator": discriminator,
    });
    let mut document = post("application/json", json!({ "schema": body }));
    document["components"]["schemas"] = json!({
        "Pet": pet,
        "Cat": extending("Pet", json!({ "lives": { "type": "integer" }, "size": { "type": "string" } })),
        "Horse": extending("Pet", json!({ "height": { "type": "number" }, "size": { "type": "integer" } })),
        "Pony": extending("Horse", json!({ "rider": { "type": "string" } })),
        "Stable": { "properties": { "doors": {} } },
    });
    document
}

fn by_kind() -> Value {
    json!({ "propertyName": "kind" })
}

#[tokio::test]
async fn the_fields_of_subtypes_are_listed_and_sent() {
    let mock = Mock::start().await;
    let mapping = json!({ "nag": "#/components/schemas/Horse", "puss": "Cat" });
    let mapped = pets(to("Pet"), json!({ "propertyName": "kind", "mapping": mapping }));
    let body = json!({ "name": "pet", "in": "body", "schema": to("Pet") });
    let swagger = json!({
        "swagger": "2.0",
        "paths": { "/": { "post": { "parameters": [body] } } },
        "definitions": pets(to("Pet"), json!("kind"))["components"]["schemas"],
    });
    for (document, kind) in [
        (pets(to("Pet"), by_kind()).to_string(), "Horse"),
        (mapped.to_string(), "nag"),
        (swagger.to_string().replace("components/schemas", "definitions"), "Horse"),
    ] {
        let operation = mock.operation(document).await;
        assert_eq!(fields(&operation), ["height", "kind", "lives", "name", "rider", "size"]);
        let note = &operation.input_schema["properties"]["kind"]["description"];
        assert_says(note, &[&format!("`{kind}` adds `height`, `size`."), "`Pony` adds"]);
        let input = json!({ "kind": kind, "height": 1.6, "size": 2 });
        assert_eq!(mock.sent(&operation, &input).await.text(), input.to_string());
        assert!(accepts(&operation, &json!({ "kind": "Cat", "size": "S" })));
        assert!(!accepts(&operation, &json!({ "kind": kind, "height": "tall" })));
        assert!(!accepts(&operation, &json!({ "kind": kind, "doors": 2 })));
    }
}

#[tokio::test]
async fn a_parent_inside_a_body_or_an_array_has_them_too() {
    let mock = Mock::start().await;
    let body = json!({ "properties": { "best": to("Pet"), "all": { "items": to("Pet") } } });
    let operation = mock.operation(pets(body, by_kind())).await;
    assert_says(&operation.input_schema["$defs"]["Pet"], &["`Horse` adds `height`"]);
    let horse = json!({ "kind": "Horse", "height": 1.6, "size": 2 });
    let input = json!({ "best": horse, "all": [horse, { "kind": "Cat", "size": "S" }] });
    assert_eq!(mock.sent(&operation, &input).await.text(), input.to_string());
    assert!(!accepts(&operation, &json!({ "all": [{ "kind": "Cat", "size": true }] })));
}

#[tokio::test]
async fn a_subtype_has_the_fields_of_its_own_subtypes_and_not_of_its_siblings() {
    let api = load(pets(to("Horse"), by_kind()), uncalled()).await.unwrap();
    assert_eq!(fields(&api.operations[0]), ["height", "kind", "name", "rider", "size"]);
}

#[tokio::test]
async fn a_discriminator_can_be_sent_although_it_is_undescribed_or_read_only() {
    for properties in [json!({ "name": {} }), json!({ "name": {}, "kind": { "readOnly": true } })] {
        let mut document = pets(to("Cat"), by_kind());
        document["components"]["schemas"]["Pet"] =
            json!({ "properties": properties, "discriminator": by_kind() });
        let api = load(document, uncalled()).await.unwrap();
        assert_eq!(fields(&api.operations[0]), ["kind", "lives", "name", "size"]);
    }
}

#[tokio::test]
async fn subtypes_are_found_in_files_that_only_a_mapping_or_the_components_name() {
    let mut document = post("application/json", json!({ "schema": { "$ref": "pet.yaml" } }));
    document["components"]["schemas"] = json!({ "Horse": { "$ref": "horse.yaml" } });
    let document = document.to_string();
    let files: [(&str, &[u8]); 5] = [
        ("api", document.as_bytes()),
        ("pet.yaml", b"properties: {kind: {}}\ndiscriminator: {propertyName: kind, mapping: {cat: cat.yaml}, defaultMapping: ./other}"),
        ("cat.yaml", b"allOf: [{$ref: pet.yaml}, {properties: {lives: {}}}]"),
        ("horse.yaml", b"allOf: [{$ref: pet.yaml}, {properties: {height: {}}}]"),
        ("other", b"properties: {species: {}}"),
    ];
    let api = load_files(&files, uncalled()).await.unwrap();
    assert_eq!(fields(&api.operations[0]), ["height", "kind", "lives", "species"]);
}

#[tokio::test]
async fn with_a_broken_subtype_or_too_many_the_body_takes_any_field() {
    let many = (0..2000).map(|n| (n.to_string(), extending("Pet", json!({ n.to_string(): {} }))));
    let broken = ("Fox".to_owned(), extending("Pet", json!({ "den": to("Nowhere") })));
    for more in [Map::from_iter(many), Map::from_iter([broken])] {
        let mut document = pets(to("Pet"), by_kind());
        document["components"]["schemas"].as_object_mut().unwrap().extend(more);
        let api = load(document, uncalled()).await.unwrap();
        assert!(accepts(&api.operations[0], &json!({ "kind": "Fox", "den": 1 })));
        assert!(!accepts(&api.operations[0], &json!({ "den": 1 })));
    }
}

#[tokio::test]
async fn a_field_that_is_described_only_under_a_condition_is_listed() {
    let schema = json!({
        "properties": { "country": {} },
        "if": { "properties": { "country": { "const": "US" } } },
        "then": { "properties": { "zip": {} } },
        "else": { "properties": { "postcode": {} } },
        "dependentSchemas": { "zip": { "properties": { "state": {} } } },
    });
    let api =
        load(post("application/json", json!({ "schema": schema })), uncalled()).await.unwrap();
    assert_eq!(fields(&api.operations[0]), ["country", "postcode", "state", "zip"]);
}
