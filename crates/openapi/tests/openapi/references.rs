//! `$ref`s: circular, across files, remote and broken.

use duta_openapi::{Api, ApiOptions};
use serde_json::{Map, Value, json};

use crate::mock::*;

fn to(name: impl std::fmt::Display) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

/// `GET /sound` needs nothing, and `GET /needy` needs the parameter at `reference`.
fn needing(reference: &str) -> String {
    openapi(json!({ "/sound": { "get": {} }, "/needy": { "get": { "parameters": [{ "$ref": reference }] } } })).to_string()
}

const PARAMETER: &str = "name: q\nin: query\n";

#[tokio::test]
async fn a_circular_schema_checks_input_to_any_depth() {
    let mut document = post("application/json", json!({ "schema": to("Node") }));
    let node = json!({ "properties": { "n": { "type": "integer" }, "next": to("Node") } });
    document["components"] = json!({ "schemas": { "Node": node } });
    let api = load(document, uncalled()).await.unwrap();
    let chain = |last| (0..60).fold(json!({ "n": last }), |next, _| json!({ "next": next }));
    assert!(accepts(&api.operations[0], &chain(json!(1))));
    assert!(!accepts(&api.operations[0], &chain(json!("one"))));
}

#[tokio::test]
async fn a_large_circular_document_loads_without_blowing_up() {
    const COUNT: usize = 5000;
    let schema = |n: usize| {
        let next = |step: usize| to((n * step + 1) % COUNT);
        let choice = json!({ "oneOf": [next(3), next(5)] });
        json!({ "properties": { "a": next(1), "b": next(2), "c": choice, "n": { "type": "integer" } } })
    };
    let mut document = post("application/json", json!({ "schema": to(1) }));
    document["components"]["schemas"] = (0..COUNT).map(|n| (n.to_string(), schema(n))).collect();
    let api = load(&document, uncalled()).await.unwrap();
    let operation = &api.operations[0];
    assert!(operation.input_schema.to_string().len() < document.to_string().len() / 2);
    assert!(accepts(operation, &(0..100).fold(json!({}), |inner, _| json!({ "a": inner }))));
    assert!(!accepts(operation, &json!({ "a": { "b": { "n": "one" } } })));
}

#[tokio::test]
async fn schemas_that_double_at_each_step_or_are_their_own_parts_do_no_harm() {
    for keyword in ["allOf", "oneOf"] {
        let mut schemas: Map<_, _> =
            (0..60).map(|n| (n.to_string(), json!({ keyword: [to(n + 1), to(n + 1)] }))).collect();
        schemas.insert("60".into(), json!({ keyword: [to(0)] }));
        let mut document = post("application/json", json!({ "schema": to(0) }));
        document["components"]["schemas"] = schemas.into();
        let api = load(document, uncalled()).await.unwrap();
        assert!(accepts(&api.operations[0], &json!({ "body": 1 })), "{keyword}");
    }
}

#[tokio::test]
async fn references_are_read_from_the_file_in_which_they_stand() {
    let files: [(&str, &[u8]); 4] = [
        ("api.yaml", b"openapi: 3.0.3\npaths:\n  /a: {$ref: 'my paths/a.yaml'}\ncomponents: {a/b: {type: integer}}"),
        ("my paths/a.yaml", b"post: {requestBody: {content: {application/json: {schema: {$ref: '../x.json#/X'}}}}}"),
        ("x.json", br#"{"X": {"properties": {"value": {"$ref": "y.yaml"}}}}"#),
        ("y.yaml", b"properties:\n  back: {$ref: 'x.json#/X'}\n  n: {$ref: 'api.yaml#/components/a~1b'}"),
    ];
    let api = load_files(&files, uncalled()).await.unwrap();
    let input = |n| json!({ "value": { "back": { "value": { "n": n } } } });
    assert!(
        accepts(&api.operations[0], &input(json!(1)))
            && !accepts(&api.operations[0], &input(json!("1")))
    );
}

#[tokio::test]
async fn a_schema_can_be_named_by_its_id_or_anchor() {
    let properties =
        json!({ "a": { "$ref": "#count" }, "b": { "$ref": "urn:example:box#/$defs/side" } });
    let mut document = post("application/json", json!({ "schema": { "properties": properties } }));
    document["components"]["schemas"] = json!({
        "Count": { "$anchor": "count", "type": "integer" },
        "Box": { "$id": "urn:example:box", "$defs": { "side": { "type": "number" } } },
    });
    let api = load(document, uncalled()).await.unwrap();
    assert_eq!(
        api.operations[0].input_schema["properties"],
        json!({ "a": { "type": "integer" }, "b": { "type": "number" } })
    );
}

#[tokio::test]
async fn a_broken_reference_costs_only_the_operation_that_needs_it() {
    for (reference, cause) in [
        ("#/nowhere", "nothing is defined there"),
        ("#/paths/~1needy/get/parameters/0", "only leads to more $refs"),
        ("missing.yaml", "missing.yaml: cannot be read"),
        ("wrong.yaml", "wrong.yaml, line 1"),
    ] {
        let api = load_files(
            &[("api", needing(reference).as_bytes()), ("wrong.yaml", b"a: b: c")],
            uncalled(),
        )
        .await
        .unwrap();
        assert_eq!((ids(&api), api.omitted[0].id.as_str()), (vec!["get_sound"], "get_needy"));
        assert_says(&api.omitted[0].reason, &["GET /needy", reference, cause]);
    }
}

#[tokio::test]
async fn a_remote_reference_is_a_supplied_address_unless_it_is_on_the_typed_origin() {
    let other = Mock::serving(&[("/q", PARAMETER)]).await;
    let remote = needing(other.url.join("/q").unwrap().as_str());
    let mock =
        Mock::serving(&[("/near", &needing("q")), ("/q", PARAMETER), ("/far", &remote)]).await;
    let fetch = async |path, connector| {
        Api::load(&mock.location(path), ApiOptions::default(), &connector).await.unwrap()
    };
    assert_eq!(fields(find(&fetch("/near", connector()).await, "get_needy")), ["q"]);

    for api in [fetch("/far", connector()).await, load(&remote, uncalled()).await.unwrap()] {
        assert_says(&api.omitted[0].reason, &["not a public address"]);
    }
    assert!(other.requests().is_empty());
    assert_eq!(fields(find(&fetch("/far", other.allowed()).await, "get_needy")), ["q"]);
}

#[tokio::test]
async fn a_fetched_document_never_reads_a_local_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, PARAMETER).unwrap();
    let document = needing(url::Url::from_file_path(&file).unwrap().as_str());
    assert!(load(&document, uncalled()).await.unwrap().omitted.is_empty());
    let mock = Mock::serving(&[("/api", &document)]).await;
    let api = Api::load(&mock.location("/api"), ApiOptions::default(), &connector()).await.unwrap();
    assert_says(&api.omitted[0].reason, &["may not read local files"]);
}

#[tokio::test]
async fn a_response_is_fetched_and_files_that_no_call_needs_are_not() {
    let operation =
        json!({ "responses": { "200": { "$ref": "reply" } }, "x-samples": { "$ref": "sample" } });
    let reply = json!({ "content": { "text/csv": { "schema": { "$ref": "schema" } } } });
    let document = openapi(json!({ "/": { "get": operation } })).to_string();
    let mock = Mock::serving(&[("/api", &document), ("/reply", &reply.to_string())]).await;
    let api = Api::load(&mock.location("/api"), ApiOptions::default(), &connector()).await.unwrap();
    assert_eq!(
        (mock.requests().len(), api.operations[0].output_types()),
        (2, vec!["text/csv".into()])
    );
}

#[tokio::test]
async fn the_size_limit_counts_all_files_together() {
    let document = needing("q");
    let files = [("api", document.as_bytes()), ("q", PARAMETER.as_bytes())];
    let within =
        async |max_document| load_files(&files, ApiOptions { max_document, ..uncalled() }).await;
    assert!(within(document.len() + PARAMETER.len()).await.unwrap().omitted.is_empty());
    for limit in [document.len() + PARAMETER.len() - 1, 10] {
        assert_says(within(limit).await.unwrap_err(), &[&format!("{limit} bytes"), "max_document"]);
    }
}

#[tokio::test]
async fn a_reference_is_followed_wherever_it_plainly_leads() {
    let count = json!({ "type": "integer" });
    let within = |reference: &str| json!({ "items": { "$ref": reference } });
    let nested = json!({ "items": { "$ref": "#/$defs/n" }, "$defs": { "n": count } });
    let relative = json!({ "$id": "https://a.invalid/list", "items": { "$ref": "count" } });
    for schema in [
        within("#/definitions/Count"),
        within("#components/schemas/Count"),
        within("#old"),
        nested,
        relative,
    ] {
        let mut document = post("application/json", json!({ "schema": schema }));
        document["components"]["schemas"] = json!({
            "Count": { "$id": "https://a.invalid/count", "type": "integer" },
            "Old": { "id": "#old", "type": "integer" },
        });
        let api = load(document, uncalled()).await.unwrap();
        assert_eq!(
            api.operations[0].input_schema["properties"]["body"]["items"], count,
            "{schema}"
        );
    }
}
