//! What a schema takes, whichever draft or spelling it is in.

use duta_schema::for_callers;
use duta_types::ExactJson;
use serde_json::{Value, json};

use super::{Schema, sample};

/// The input as a skill would get it, or what its sender is told.
fn checked(schema: &Value, input: &Value) -> Result<Value, String> {
    let mut input = ExactJson::from(input.clone());
    Schema::new(schema).check(&mut input).map_err(|faults| faults.to_string())?;
    Ok(input.value)
}

fn object(properties: Value) -> Value {
    json!({ "type": "object", "properties": properties, "additionalProperties": false })
}

#[test]
fn a_null_counts_as_no_value_where_the_field_cannot_be_null() {
    let row = object(json!({ "n": { "type": "integer" } }));
    let mut schema = object(json!({
        "q": { "type": "string" },
        "limit": { "type": "integer" },
        "mode": { "enum": ["sea", "air"] },
        "either": { "anyOf": [{ "type": "string" }, { "$ref": "#/$defs/row" }] },
        "both": { "allOf": [{ "type": ["string", "null"] }, { "type": "string" }] },
        "rows": { "type": "array", "items": { "$ref": "#/$defs/row" } },
        "note": { "type": ["string", "null"] },
        "maybe": { "anyOf": [{ "$ref": "#/$defs/row" }, { "type": "null" }] },
        "any": {},
    }));
    (schema["$defs"], schema["required"]) = (json!({ "row": row }), json!(["q"]));
    let input = json!({
        "q": "a", "limit": null, "mode": null, "either": null, "both": null,
        "rows": [{ "n": null }, { "n": "2" }], "note": null, "maybe": null, "any": null,
    });
    let expected =
        json!({ "q": "a", "rows": [{}, { "n": 2 }], "note": null, "maybe": null, "any": null });
    assert_eq!(checked(&schema, &input), Ok(expected));
    for (input, fault) in [
        (json!({ "q": null }), "`q` is missing"),
        (json!({ "q": "a", "nots": null }), "there is no field `nots`"),
        (json!({ "q": "a", "rows": [null] }), "`rows.0` is wrong"),
    ] {
        let said = checked(&schema, &input).unwrap_err();
        assert!(said.contains(fault), "{said}");
    }
}

#[test]
fn leaving_out_a_null_changes_no_other_fields_type() {
    let schema = object(
        json!({ "a": { "type": "integer" }, "b": { "anyOf": [{ "type": "integer" }, {}] } }),
    );
    assert_eq!(checked(&schema, &json!({ "a": null, "b": "2" })), Ok(json!({ "b": "2" })));
}

#[test]
fn a_rust_field_with_a_default_may_be_given_as_null() {
    #[derive(schemars::JsonSchema, serde::Deserialize, Debug, PartialEq)]
    struct Search {
        #[serde(default)]
        limit: u32,
        after: Option<String>,
    }
    let schema = schemars::schema_for!(Search).into();
    let input = checked(&schema, &json!({ "limit": null, "after": null })).unwrap();
    assert_eq!(serde_json::from_value(input).ok(), Some(Search { limit: 0, after: None }));
}

#[test]
fn each_drafts_keywords_mean_what_they_meant_there() {
    let to = |pointer: &str| json!({ "$ref": pointer });
    let text = json!({ "type": "string" });
    let cases = json!([
        [{ "minimum": 0, "exclusiveMinimum": true }, 0.5, 0],
        [{ "maximum": 1, "exclusiveMaximum": false }, 1, 2],
        [{ "multipleOf": 0.01 }, 19.99, 0.001],
        [{ "items": [text], "additionalItems": false }, ["a"], ["a", "b"]],
        [{ "items": [text, to("#/properties/v/items/0")] }, ["a", "b"], ["a", {}]],
        [{ "items": [true, to("#/properties/v/items/0")], "additionalItems": text }, [1, {}], [1, 1, {}]],
        [{ "dependencies": { "a": ["b"], "c": { "required": ["d"] } } }, { "a": 1, "b": 1 }, { "c": 1 }],
        [{ "properties": { "a": { "required": true }, "b": { "required": false } } }, { "a": 1 }, {}],
        [{ "required": ["a", "a"] }, { "a": 1 }, {}],
        [{ "properties": { "a": "string" } }, { "a": "x" }, { "a": {} }],
        [{ "type": "string", "enum": ["a"], "nullable": true }, null, "b"],
        [{ "$ref": "#/definitions/count", "nullable": true }, null, "b"],
        [{ "allOf": [to("#/definitions/count")], "nullable": true }, null, "b"],
        [{ "type": "STRING" }, "a", {}],
        [{ "type": ["int", "None"] }, null, "a"],
        [{ "type": "any", "minLength": 2 }, {}, "a"],
        [{ "type": "string", "description": null, "examples": "a", "enum": [], "anyOf": [] }, "a", {}],
        [{ "type": "string", "format": "uri" }, "a/b", {}],
        [to("#/definitions/count"), 1, "a"],
        [to("#/$defs/count"), 1, "a"],
        [to("#count"), 1, "a"],
        [to("#/components/schemas/Größe in kg"), 1, 0],
        [{ "items": to("#/$defs/own"), "$defs": { "own": text } }, ["a"], [{}]],
        [{ "$id": "https://a.invalid/v", "items": to("w"), "$defs": { "w": { "$id": "https://a.invalid/w", "type": "string" } } }, ["a"], [{}]],
        [{ "type": "array", "items": { "$recursiveRef": "#" } }, [{ "v": [] }], [{ "v": 1 }]],
        [{ "type": "array", "items": to("https://a.invalid/item.json") }, [1], {}],
        [{ "type": "array", "items": to("#/nowhere") }, [1], {}],
        [{ "type": "string", "not": { "pattern": "(" } }, "a", {}],
        [{ "oneOf": [{ "type": "string", "pattern": "(" }, { "const": "a" }] }, "a", {}],
        [{ "type": "object", "patternProperties": { "(": {} }, "additionalProperties": false }, { "a": 1 }, []],
    ]);
    let drafts = [
        "http://json-schema.org/draft-03/schema#",
        "http://json-schema.org/draft-04/schema#",
        "http://json-schema.org/draft-06/schema",
        "https://json-schema.org/draft-07/schema#",
        "https://json-schema.org/draft/2019-09/schema",
        "https://json-schema.org/draft/2020-12/schema",
        "https://schemas.invalid/our-own",
    ];
    for case in cases.as_array().unwrap() {
        for draft in drafts {
            let mut schema = object(json!({ "v": case[0] }));
            schema["$schema"] = draft.into();
            schema["definitions"] = json!({ "count": { "id": "#count", "type": "integer" } });
            let weight = json!({ "minimum": 0, "exclusiveMinimum": true });
            schema["components"] = json!({ "schemas": { "Größe in kg": weight } });
            let (good, bad) = (json!({ "v": case[1] }), json!({ "v": case[2] }));
            for schema in [&schema, &for_callers(&schema)] {
                assert_eq!(checked(schema, &good).as_ref(), Ok(&good), "{schema}");
                assert!(checked(schema, &bad).is_err(), "{schema} takes {bad}");
            }
        }
    }
}

#[test]
fn a_pattern_of_another_dialect_refuses_nothing_that_it_matches_there() {
    for (pattern, text) in [
        (r"\A[a-z]+\Z", "abc"),
        (r"^(?P<year>\d{4})$", "2030"),
        (r"(?i)^abc$", "ABC"),
        (r"^a{,3}$", "aa"),
        (r"^[\w-.]+$", "a-b.c"),
        (r"^[[:alpha:]]+$", "abc"),
        (r"^[a-z&&[^b]]+$", "ac"),
        (r"^\p{Alnum}++$", "a1"),
        (r"^\Qa.b\E$", "a.b"),
        (r"^\<a\>$", "<a>"),
        (r"^\\d+$", "12"),
        (r"/^abc$/i", "ABC"),
        (r"/[a-z]+/", "abc"),
        (r"^\w+$", "Müller"),
        (r"^(?=.*\d)[a-z\d]+\Z", "a1"),
    ] {
        let (schema, input) =
            (object(json!({ "v": { "pattern": pattern } })), json!({ "v": text }));
        assert_eq!(checked(&schema, &input), Ok(input), "{pattern}");
    }
    let said = checked(&object(json!({ "v": { "pattern": r"^\w+$" } })), &json!({ "v": "a b" }));
    assert_eq!(said.unwrap_err(), r#"`v` is wrong: "a b" does not match "^\w+$""#);
}

#[test]
fn callers_see_a_usual_schema_as_it_is_written_and_any_other_upgraded() {
    let mut schema = object(json!({ "n": { "type": "integer", "minimum": 5 } }));
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    assert_eq!(for_callers(&schema), schema);

    schema["properties"]["n"]["exclusiveMinimum"] = true.into();
    schema["properties"]["n"]["required"] = true.into();
    let mut expected = object(json!({ "n": { "type": "integer", "exclusiveMinimum": 5 } }));
    expected["required"] = json!(["n"]);
    assert_eq!(for_callers(&schema), expected);
    assert_eq!(sample(&expected), json!({ "n": 6 }));
}
