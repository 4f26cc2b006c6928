//! Path values that keep their slashes, and still stay on their own route.

use duta_openapi::CallError;
use serde_json::{Value, json};

use crate::mock::*;

fn with_pattern(name: &str, pattern: &str) -> Value {
    json!([{ "name": name, "in": "path", "schema": { "type": "string", "pattern": pattern } }])
}

#[tokio::test]
async fn a_variable_for_several_segments_keeps_its_slashes_and_its_bare_name() {
    let mock = Mock::start().await;
    let named = |name| json!([{ "name": name, "in": "path" }]);
    for (variable, parameters) in [
        ("+name", json!([])),
        ("+name", named("name")),
        ("+name", named("+name")),
        ("name=shelves/*", named("name")),
        ("name=shelves/*", named("name=shelves/*")),
        ("name=shelves/**", named("name")),
        ("name=**", named("name")),
        ("name+", named("name")),
        ("*name", named("name")),
        ("name:path", named("name")),
        ("name: .+", named("name")),
        ("name:[a-z]{1,9}/.+?", named("name")),
        ("name", with_pattern("name", "^shelves/[^/]+$")),
        ("name", with_pattern("name", r"^(shelves|racks)\/.+$")),
        ("name", json!([{ "name": "name", "in": "path", "x-multi-segment": true }])),
    ] {
        let operation = mock.operation(get(&format!("/v1/{{{variable}}}:get"), parameters)).await;
        assert_eq!(fields(&operation), ["name"], "{variable}");
        for (name, expected) in [("shelves/7", "shelves/7"), ("shelves/?#%", "shelves/%3F%23%25")] {
            let seen = mock.sent(&operation, json!({ "name": name })).await;
            assert_eq!(seen.target, format!("/v1/{expected}:get"), "{variable}");
        }
    }
}

#[tokio::test]
async fn any_other_variable_is_one_segment() {
    let mock = Mock::start().await;
    for (path, parameters) in [
        ("/{name=*}", json!([])),
        ("/{name:[^/]+}", json!([])),
        ("/{name}", with_pattern("name", "^[^/]")),
        ("/{name}", json!([{ "name": "name", "in": "path", "allowReserved": true }])),
    ] {
        let operation = mock.operation(get(path, parameters)).await;
        assert_eq!(mock.sent(&operation, json!({ "name": "a/b" })).await.target, "/a%2Fb");
    }
}

#[tokio::test]
async fn a_value_with_slashes_never_leaves_its_route() {
    let mock = Mock::start().await;
    let paths = json!({
        "/v1/{+name}": { "get": { "operationId": "any" } },
        "/v1/{+parent}/keys": { "get": {} },
        "/v1/{name=shelves/*}:export": { "get": {} },
        "/v1/admin/{id}/": { "get": {} },
        "/v1/{vault}/items": { "get": { "parameters": with_pattern("vault", "^vaults/[^/]+$") } },
        "/v2/{name=shelves/*}": { "get": { "operationId": "shelf" } },
        "/v3/{name=shelves/**}": { "get": { "operationId": "below" } },
    });
    let api = load(openapi(paths), mock.options()).await.unwrap();
    for (id, name, cause) in [
        ("any", "a/../../b", "`..`"),
        ("any", "a/..;/b", "`..`"),
        ("any", "a\\..\\b", "`..`"),
        ("any", "//", "empty"),
        ("any", "shelves/7/keys", "another operation"),
        ("any", "shelves//7/keys/", "another operation"),
        ("any", "shelves/7:export", "another operation"),
        ("any", "admin/7", "another operation"),
        ("any", "vaults/7/items", "another operation"),
        ("shelf", "shelves/..", "`..`"),
        ("shelf", "shelves/7/books", "the form `shelves/*`"),
        ("shelf", "users/7", "the form `shelves/*`"),
    ] {
        let error = call(find(&api, id), json!({ "name": name })).await.unwrap_err();
        assert!(matches!(error, CallError::Input(_)), "{name}");
        assert_says(error, &["`name`", cause]);
    }
    assert!(mock.requests().is_empty());
    for (id, name, expected) in [
        ("any", "shelves/7/items", "/v1/shelves/7/items"),
        ("any", "a/%2e%2e/b", "/v1/a/%252e%252e/b"),
        ("below", "shelves", "/v3/shelves"),
        ("below", "shelves/7/books/1", "/v3/shelves/7/books/1"),
    ] {
        assert_eq!(mock.sent(find(&api, id), json!({ "name": name })).await.target, expected);
    }
}

#[tokio::test]
async fn a_uri_template_may_list_optional_query_parameters() {
    let mock = Mock::start().await;
    let operation = mock.operation(get("/a/{id}{?q,limit}", json!([]))).await;
    assert_eq!(mock.sent(&operation, json!({ "id": 1, "q": "x" })).await.target, "/a/1?q=x");
}
