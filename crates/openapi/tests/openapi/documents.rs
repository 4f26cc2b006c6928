//! Documents as people save them, the ids of their operations, and what is said about wrong ones.

use duta_openapi::{Api, ApiOptions, DocumentLocation};
use serde_json::json;

use crate::mock::*;

const YAML: &str = "\
openapi: 3.0
info:
  title: Fret aérien 货运
  version: 1.2
x-shared: &country
  type: string
  enum: [NO, on, 007]
paths:
  /tarif/{pays}:
    get:
      operationId: tarif
      tags: [rates]
      description: |
        Première ligne.
        Seconde ligne.
      parameters:
        - name: pays
          in: path
          schema:
            <<: *country
            example: NO
      responses:
        200:
          description: OK
";

#[tokio::test]
async fn line_ends_a_byte_order_mark_and_bare_status_codes_make_no_difference() {
    for text in [YAML.to_owned(), YAML.replace('\n', "\r\n"), format!("\u{feff}{YAML}")] {
        let api = load(text, uncalled()).await.unwrap();
        assert_eq!((api.title.as_str(), api.version.as_str()), ("Fret aérien 货运", "1.2"));
        let operation = find(&api, "tarif");
        assert_eq!(operation.description, "Première ligne.\nSeconde ligne.");
        assert_eq!(
            (operation.name.as_str(), &operation.tags[..]),
            ("GET /tarif/{pays}", &["rates".to_owned()][..])
        );
        let expected = json!({ "type": "string", "enum": ["NO", "on", "007"], "examples": ["NO"] });
        assert_eq!(operation.input_schema["properties"]["pays"], expected);
    }
    let json = format!("\u{feff}{:#}", get("/é", json!([]))).replace('\n', "\r\n");
    assert_eq!(ids(&load(json, uncalled()).await.unwrap()), ["get_é"]);
}

#[tokio::test]
async fn a_document_saved_as_utf_16_is_read() {
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes = Vec::from_iter(format!("\u{feff}{YAML}").encode_utf16().flat_map(order));
        let api = load_files(&[("api", &bytes)], uncalled()).await.unwrap();
        assert_eq!(api.title, "Fret aérien 货运");
    }
}

#[tokio::test]
async fn a_wrong_document_gets_the_place_the_cause_and_the_fix() {
    let deep = format!("{{\"a\":{}", "[".repeat(100_000));
    let deep_yaml = "- ".repeat(100_000);
    let wrong: [(&[u8], &[&str]); 11] = [
        (b"{\n  \"openapi\": \"3.0.0\",,\n}", &["line 2, column 22", "not valid JSON", "correct"]),
        (b"openapi: 3.0.0\npaths:\n  /a: b: c\n", &["line 3", "not valid YAML", "correct"]),
        (b"openapi: 3.0.0\ninfo: caf\xe9\n", &["line 2, column 10", "not UTF-8", "save"]),
        (b"<!doctype html><title>Swagger UI</title>", &["web page", "/openapi.json"]),
        (b"", &["no `openapi` or `swagger` field"]),
        (b"swagger: '1.2'", &["version 1.2", "convert"]),
        (b"openapi: 3.1.0", &["no `paths`"]),
        (b"openapi: 3.1.0\npaths: {}", &["no operations"]),
        (b"openapi: 3.1.0\npaths: {/a: {get: 1}}", &["GET /a", "not a mapping", "indentation"]),
        (deep_yaml.as_bytes(), &["line 1", "not valid YAML"]),
        (deep.as_bytes(), &["line 1", "recursion"]),
    ];
    for (bytes, pieces) in wrong {
        let error = load_files(&[("shop", bytes)], uncalled()).await.unwrap_err();
        assert_says(&error, &["shop"]);
        assert_says(error, pieces);
    }
}

#[tokio::test]
async fn a_document_that_is_not_there_is_named_without_its_secrets() {
    let directory = tempfile::tempdir().unwrap();
    let missing =
        Api::load(&DocumentLocation::new("none.yaml", directory.path()), uncalled(), &connector())
            .await;
    assert_says(missing.unwrap_err(), &["none.yaml: cannot be read", "check the path"]);

    let mock = Mock::serving(&[]).await;
    let missing =
        Api::load(&mock.location("/api?key=s3cret"), ApiOptions::default(), &connector()).await;
    let expected = format!("{}api: the server answered 404 Not Found; check the address", mock.url);
    assert_eq!(missing.unwrap_err().to_string(), expected);
}

#[tokio::test]
async fn a_yaml_bound_may_be_larger_than_64_bits() {
    let text = YAML.replace("<<: *country", "maximum: 18446744073709552000");
    let api = load(text, uncalled()).await.unwrap();
    assert!(accepts(&api.operations[0], &json!({ "pays": u64::MAX })));
    assert!(!accepts(&api.operations[0], &json!({ "pays": 2e19 })));
}

#[tokio::test]
async fn an_alias_bomb_is_refused() {
    let level =
        |n: usize| format!("l{n}: &l{n} [{}]\n", vec![format!("*l{}", n - 1); 10].join(", "));
    let bomb = format!("{YAML}l0: &l0 x\n{}", (1..12).map(level).collect::<String>());
    assert_says(load(bomb, uncalled()).await.unwrap_err(), &["aliases repeat too much"]);
}

#[tokio::test]
async fn a_document_has_values_in_proportion_to_its_limit() {
    let mut dense = openapi(json!({ "/a": { "get": {} } })).to_string();
    dense.insert_str(1, &format!(r#""x-dense": [{}0],"#, "0,".repeat(1_100_000)));
    let within = async |max_document| load(&dense, ApiOptions { max_document, ..uncalled() }).await;
    assert_eq!(ids(&within(18_000_000).await.unwrap()), ["get_a"]);
    assert_says(within(17_000_000).await.unwrap_err(), &["too many values", "max_document"]);
}

#[tokio::test]
async fn every_operation_has_an_id_of_its_own() {
    let paths = json!({
        "/a/{id}": { "get": {}, "head": {}, "delete": { "operationId": "repos/delete" } },
        "/b": { "get": { "operationId": "get_a_id" } },
        "/c": { "put": { "operationId": "repos/delete" } },
        "x-note": { "get": {} },
    });
    let api = load(openapi(paths), uncalled()).await.unwrap();
    assert_eq!(ids(&api), ["get_a_id", "get_a_id_2", "head_a_id", "put_c", "repos/delete"]);
    assert_eq!(find(&api, "get_a_id").name, "GET /b");
    assert_says(&api.warnings[0], &["PUT /c", "repos/delete", "put_c"]);
    for operation in &api.operations {
        assert_eq!(
            operation.read_only,
            operation.name.starts_with(['G', 'H']),
            "{}",
            operation.name
        );
    }
}

#[tokio::test]
async fn an_operation_that_cannot_be_mapped_is_left_out_with_its_reason() {
    let xml = json!({ "content": { "application/xml": { "schema": { "type": "object" } } } });
    let with = |parameter| json!({ "get": { "parameters": [parameter] } });
    for (path, item, cause) in [
        ("/b", json!({ "post": { "requestBody": xml } }), "application/xml"),
        ("/b", json!({ "trace": {} }), "credentials"),
        ("/b", with(json!({ "name": "q" })), "parameter 1 needs both"),
        ("/b", with(json!({ "name": "q", "in": "url" })), "`q` is in `url`"),
        ("/b", with(json!({ "name": "a b", "in": "header" })), "no header can have that name"),
        ("/b", with(json!({ "name": "q", "in": "query", "style": "odd" })), "style `odd`"),
        ("/b/{id", json!({ "get": {} }), "unclosed"),
        ("/b", json!({ "gett": {} }), "`gett` is no method"),
        ("/b", json!([]), "not a mapping"),
    ] {
        let api =
            load(openapi(json!({ "/a": { "get": {} }, path: item })), uncalled()).await.unwrap();
        assert_eq!(ids(&api), ["get_a"]);
        assert_says(&api.omitted[0].reason, &[path, cause]);
    }
}
