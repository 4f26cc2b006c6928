//! Each version's schemas, as JSON Schema 2020-12.

use duta_openapi::ApiOperation;
use serde_json::{Value, json};

use crate::mock::*;

async fn taking(schema: Value, schemas: Value) -> ApiOperation {
    let mut document = post("application/json", json!({ "schema": schema }));
    document["components"]["schemas"] = schemas;
    load(document, uncalled()).await.unwrap().operations.remove(0)
}

#[tokio::test]
async fn each_versions_keywords_mean_what_they_meant_there() {
    for (schema, good, bad) in [
        (json!({ "type": "string", "nullable": true }), json!(null), json!(1)),
        (json!({ "type": "string", "x-nullable": true }), json!(null), json!(1)),
        (json!({ "type": ["string", "null"] }), json!(null), json!(1)),
        (json!({ "type": "string" }), json!(""), json!(null)),
        (json!({ "type": "string", "enum": ["a"], "nullable": true }), json!(null), json!("b")),
        (json!({ "oneOf": [{ "type": "string" }], "nullable": true }), json!(null), json!(1)),
        (json!({ "minimum": 0, "exclusiveMinimum": true }), json!(0.1), json!(0)),
        (json!({ "maximum": 1, "exclusiveMaximum": false }), json!(1), json!(1.1)),
        (json!({ "exclusiveMinimum": 0 }), json!(0.1), json!(0)),
        (
            json!({ "const": 9_007_199_254_740_993_u64 }),
            json!(9_007_199_254_740_993_u64),
            json!(9_007_199_254_740_992_u64),
        ),
        (json!({ "prefixItems": [{ "type": "string" }] }), json!(["a", 1]), json!([1])),
        (json!({ "not": { "type": "string" } }), json!(1), json!("a")),
        (json!({ "properties": { "a": { "required": true } } }), json!({ "a": 1 }), json!({})),
        (json!({ "type": ["String", "int"] }), json!(1), json!(1.5)),
        (json!({ "type": "string", "pattern": "^[[:alpha:]]+$" }), json!("ab"), json!(1)),
        (json!({ "type": "string", "pattern": "/[a-z]+/i" }), json!("AB"), json!(1)),
        (json!({ "pattern": "^a+$" }), json!("aa"), json!("b")),
        (json!({ "type": "string", "enum": [1, 2] }), json!("1"), json!("3")),
        (
            json!({ "type": "string", "pattern": "(", "minLength": "2", "required": true }),
            json!("ab"),
            json!("a"),
        ),
    ] {
        let operation = taking(json!({ "properties": { "v": schema } }), json!({})).await;
        assert!(accepts(&operation, &json!({ "v": good })), "{schema} refuses {good}");
        assert!(!accepts(&operation, &json!({ "v": bad })), "{schema} accepts {bad}");
    }
}

#[tokio::test]
async fn all_of_is_merged_and_read_only_fields_are_not_asked_for() {
    let base = json!({ "properties": { "id": { "readOnly": true }, "name": {} }, "required": ["id", "name"] });
    let more = json!({ "properties": { "age": { "type": "integer" } }, "required": ["age"] });
    let schema = json!({ "allOf": [{ "$ref": "#/components/schemas/Base" }, more] });
    let operation = taking(schema, json!({ "Base": base })).await;
    assert_eq!(fields(&operation), ["age", "name"]);
    assert!(
        accepts(&operation, &json!({ "name": "Rex", "age": 1 }))
            && !accepts(&operation, &json!({ "age": 1 }))
    );
}

#[tokio::test]
async fn a_choice_of_objects_has_the_fields_of_them_all() {
    let to = |name: &str| json!({ "$ref": format!("#/components/schemas/{name}") });
    let kind = |name: &str, field: &str| {
        let own = json!({ "properties": { "kind": { "enum": [name] }, field: { "type": "integer" } }, "required": [field] });
        json!({ "allOf": [to("Pet"), own] })
    };
    let pet = json!({ "oneOf": [to("Cat"), to("Dog")], "required": ["kind"], "discriminator": { "propertyName": "kind" } });
    let operation = taking(
        to("Pet"),
        json!({ "Pet": pet, "Cat": kind("cat", "lives"), "Dog": kind("dog", "tricks") }),
    )
    .await;
    assert_eq!(fields(&operation), ["kind", "lives", "tricks"]);
    for (input, expected) in [
        (json!({ "kind": "cat", "lives": 9 }), true),
        (json!({ "kind": "dog", "tricks": 2 }), true),
        (json!({ "kind": "cat" }), false),
        (json!({ "lives": 9 }), false),
        (json!({ "kind": "fox", "lives": 1 }), false),
    ] {
        assert_eq!(accepts(&operation, &input), expected, "{input}");
    }
}

#[tokio::test]
async fn examples_defaults_and_descriptions_reach_the_fields() {
    let schema = json!({ "properties": { "a": { "type": "integer" }, "b": { "example": "x", "default": "y" } } });
    let mut document = post(
        "application/json",
        json!({ "schema": schema, "examples": { "one": { "value": { "a": 7 } } } }),
    );
    let parameter = json!({ "name": "q", "in": "query", "description": "Why", "example": 1, "schema": { "type": "string" } });
    document["paths"]["/things"]["parameters"] = json!([parameter]);
    let expected = json!({
        "q": { "type": "string", "description": "Why", "examples": ["1"] },
        "a": { "type": "integer", "examples": [7] },
        "b": { "default": "y", "examples": ["x"] },
    });
    assert_eq!(
        load(document, uncalled()).await.unwrap().operations[0].input_schema["properties"],
        expected
    );
}
