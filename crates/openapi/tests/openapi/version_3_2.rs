//! What OpenAPI 3.2 adds to a request. Expected queries and cookies are the specification's own.

use duta_openapi::{Api, ApiOptions};
use serde_json::{Value, json};

use crate::mock::*;

const FORM: &str = "application/x-www-form-urlencoded";

fn whole_query(media_type: &str, media: Value) -> Value {
    get("/foo", json!([{ "name": "v", "in": "querystring", "content": { media_type: media } }]))
}

#[tokio::test]
async fn query_reads_with_a_body_and_other_methods_are_sent_as_they_are_written() {
    let mock = Mock::start().await;
    let body =
        json!({ "content": { "application/json": { "schema": { "properties": { "q": {} } } } } });
    let additional = json!({ "COPY": {}, "Purge": {}, "TRACK": {}, "CONNECT": {}, "A B": {} });
    let item = json!({ "query": { "requestBody": body }, "additionalOperations": additional });
    let api = load(openapi(json!({ "/a": item })), mock.options()).await.unwrap();
    assert_eq!((ids(&api), api.omitted.len()), (vec!["copy_a", "purge_a", "query_a"], 3));
    for (id, input, method, body) in [
        ("query_a", json!({ "q": 1 }), "QUERY", r#"{"q":1}"#),
        ("copy_a", json!({}), "COPY", ""),
        ("purge_a", json!({}), "Purge", ""),
    ] {
        let seen = mock.sent(find(&api, id), input).await;
        assert_eq!((seen.method.as_str(), seen.text()), (method, body));
        assert_eq!(find(&api, id).read_only, method == "QUERY");
    }
}

#[tokio::test]
async fn a_querystring_parameter_is_the_whole_query_in_its_media_type() {
    let mock = Mock::start().await;
    let deep = json!({ "schema": { "properties": { "f": {} } }, "encoding": { "f": { "style": "deepObject" } } });
    for (media_type, media, value, expected) in [
        (
            FORM,
            json!({}),
            json!({ "bar": true, "foo": "a + b", "z": null }),
            "bar=true&foo=a%20%2B%20b",
        ),
        (FORM, deep, json!({ "f": { "k": 1 } }), "f%5Bk%5D=1"),
        ("application/json", json!({}), json!({ "flag": null }), "%7B%22flag%22%3Anull%7D"),
        ("application/jsonpath", json!({}), json!("$.a.b[1:1]"), "%24.a.b%5B1%3A1%5D"),
        ("text/plain", json!({}), json!("a[0]=1&b=#"), "a%5B0%5D=1&b=%23"),
    ] {
        let operation = mock.operation(whole_query(media_type, media)).await;
        let seen = mock.sent(&operation, json!({ "v": value })).await;
        assert_eq!(seen.target, format!("/foo?{expected}"));
        assert_eq!(mock.sent(&operation, "{}").await.target, "/foo");
    }
}

#[tokio::test]
async fn a_querystring_cannot_set_what_the_operator_configured() {
    let mock = Mock::start().await;
    for (media_type, good, bad) in [
        (FORM, json!({ "a": 1 }), json!({ "key": "mine" })),
        ("text/plain", json!("a=1"), json!("a=1&key=mine")),
    ] {
        let options = ApiOptions { base_url: mock.url.join("?key=k").ok(), ..mock.options() };
        let api = load(whole_query(media_type, json!({})), options).await.unwrap();
        let operation = &api.operations[0];
        assert_eq!(mock.sent(operation, json!({ "v": good })).await.target, "/foo?key=k&a=1");
        assert_says(
            call(operation, json!({ "v": bad })).await.unwrap_err(),
            &["may not set `key`"],
        );
    }
}

#[tokio::test]
async fn the_cookie_style_escapes_nothing_and_cannot_start_another_cookie() {
    let mock = Mock::start().await;
    let document = get("/", json!([{ "name": "v", "in": "cookie", "style": "cookie" }]));
    let options = ApiOptions { headers: headers(&[("cookie", "sid=1")]), ..mock.options() };
    let operation = load(document, options).await.unwrap().operations.remove(0);
    let input = json!({ "v": { "code": 42, "greeting": "Hello%2C world!" } });
    let expected = "sid=1; code=42; greeting=Hello%2C world!";
    assert_eq!(mock.sent(&operation, input).await.header("cookie"), Some(expected));
    for (value, cause) in [
        (json!("a; sid=2"), "cannot hold a `;`"),
        (json!("a sid=2"), "may not set `sid`"),
        (json!({ " sid ": 2 }), "may not set `sid`"),
        (json!("a\r\nb"), "control characters"),
    ] {
        assert_says(call(&operation, json!({ "v": value })).await.unwrap_err(), &[cause]);
    }
}

#[tokio::test]
async fn a_media_type_may_be_a_reference_and_an_example_a_data_value() {
    let shared = json!({ "$ref": "#/components/mediaTypes/Thing" });
    let mut document = post("application/json", shared.clone());
    let parameter =
        json!({ "name": "p", "in": "query", "content": { "application/json": shared } });
    document["paths"]["/things"]["parameters"] = json!([parameter]);
    document["components"]["mediaTypes"]["Thing"] = json!({
        "schema": { "properties": { "a": { "type": "integer" } } },
        "examples": { "one": { "dataValue": { "a": 7 } } },
    });
    let api = load(document, uncalled()).await.unwrap();
    let properties = &api.operations[0].input_schema["properties"];
    assert_eq!(properties["a"], json!({ "type": "integer", "examples": [7] }));
    assert_eq!(properties["p"]["examples"], json!([{ "a": 7 }]));
}

#[tokio::test]
async fn a_sequence_is_an_array_that_is_sent_item_by_item() {
    let mock = Mock::start().await;
    let item = json!({ "type": "object", "required": ["a"] });
    let lines = "{\"a\":1}\n{\"a\":2}\n";
    for (media_type, media, expected) in [
        ("application/jsonl", json!({ "itemSchema": item }), lines),
        ("application/x-ndjson", json!({ "schema": { "type": "array", "items": item } }), lines),
        ("application/x-ndjson", json!({ "schema": item }), lines),
        ("application/json-seq", json!({ "itemSchema": item }), "\x1e{\"a\":1}\n\x1e{\"a\":2}\n"),
    ] {
        let operation = mock.operation(post(media_type, media)).await;
        let seen = mock.sent(&operation, json!({ "body": [{ "a": 1 }, { "a": 2 }] })).await;
        assert_eq!((seen.header("content-type"), seen.text()), (Some(media_type), expected));
        assert!(!accepts(&operation, &json!({ "body": [{}] })));
    }
}

#[tokio::test]
async fn self_is_the_base_of_references_and_not_of_servers() {
    let published = Mock::serving(&[("/docs/far", "name: far\nin: query")]).await;
    let own = published.url.join("/docs/api").unwrap();
    let references = [format!("{own}#/x-own"), own.join("near").unwrap().into(), "far".into()];
    let mut document = get("/a", references.iter().map(|it| json!({ "$ref": it })).collect());
    document["$self"] = own.as_str().into();
    document["servers"] = json!([{ "url": "./v1" }]);
    document["x-own"] = json!({ "name": "own", "in": "query" });
    let files = [("/copy/api", &*document.to_string()), ("/copy/near", "name: near\nin: query")];
    let copy = Mock::serving(&files).await;
    let api =
        Api::load(&copy.location("/copy/api"), ApiOptions::default(), &published.allowed()).await;
    let api = api.unwrap();
    assert_eq!(fields(&api.operations[0]), ["far", "near", "own"]);
    assert_eq!(api.base_url, copy.url.join("/copy/v1").unwrap());
    assert_eq!(published.requests().len(), 1);
}
