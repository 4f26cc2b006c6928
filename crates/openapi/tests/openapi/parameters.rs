//! Parameters in every place and style, and paths that stay on their route.

use duta_openapi::CallError;
use percent_encoding::percent_decode_str;
use proptest::prelude::*;
use serde_json::json;

use crate::mock::*;

const VALUES: [&str; 3] = [r#""a""#, r#"["a","b"]"#, r#"{"x":1,"y":2}"#];

#[tokio::test]
async fn each_style_spells_a_string_an_array_and_an_object_as_openapi_says() {
    let mock = Mock::start().await;
    for (place, style, explode, expected) in [
        ("path", "simple", false, ["/a", "/a,b", "/x,1,y,2"]),
        ("path", "simple", true, ["/a", "/a,b", "/x=1,y=2"]),
        ("path", "label", false, ["/.a", "/.a,b", "/.x,1,y,2"]),
        ("path", "label", true, ["/.a", "/.a.b", "/.x=1.y=2"]),
        ("path", "matrix", false, ["/;v=a", "/;v=a,b", "/;v=x,1,y,2"]),
        ("path", "matrix", true, ["/;v=a", "/;v=a;v=b", "/;x=1;y=2"]),
        ("query", "form", false, ["/?v=a", "/?v=a,b", "/?v=x,1,y,2"]),
        ("query", "form", true, ["/?v=a", "/?v=a&v=b", "/?x=1&y=2"]),
        ("query", "spaceDelimited", false, ["/?v=a", "/?v=a%20b", "/?v=x%201%20y%202"]),
        ("query", "pipeDelimited", false, ["/?v=a", "/?v=a%7Cb", "/?v=x%7C1%7Cy%7C2"]),
        (
            "query",
            "deepObject",
            true,
            ["/?v=a", "/?v%5B0%5D=a&v%5B1%5D=b", "/?v%5Bx%5D=1&v%5By%5D=2"],
        ),
        ("header", "simple", false, ["a", "a,b", "x,1,y,2"]),
        ("header", "simple", true, ["a", "a,b", "x=1,y=2"]),
        ("cookie", "form", false, ["v=a", "v=a,b", "v=x,1,y,2"]),
        ("cookie", "form", true, ["v=a", "v=a; v=b", "x=1; y=2"]),
    ] {
        let parameter = json!({ "name": "v", "in": place, "style": style, "explode": explode });
        let operation = mock
            .operation(get(if place == "path" { "/{v}" } else { "/" }, json!([parameter])))
            .await;
        for (value, expected) in VALUES.iter().zip(expected) {
            let seen = mock.sent(&operation, format!(r#"{{"v":{value}}}"#)).await;
            let written = seen.header("v").or(seen.header("cookie")).unwrap_or(&seen.target);
            assert_eq!(written, expected, "{parameter}");
        }
    }
}

#[tokio::test]
async fn arrays_repeat_by_default_in_3_and_are_joined_by_default_in_2() {
    let mock = Mock::start().await;
    let input = json!({ "v": ["a", "b,c"] });
    let operation = mock.operation(get("/", json!([{ "name": "v", "in": "query" }]))).await;
    assert_eq!(mock.sent(&operation, &input).await.target, "/?v=a&v=b%2Cc");
    for (format, expected) in [
        (None, "/?v=a,b%2Cc"),
        (Some("multi"), "/?v=a&v=b%2Cc"),
        (Some("ssv"), "/?v=a%20b%2Cc"),
        (Some("tsv"), "/?v=a%09b%2Cc"),
        (Some("pipes"), "/?v=a%7Cb%2Cc"),
    ] {
        let parameter =
            json!({ "name": "v", "in": "query", "type": "array", "collectionFormat": format });
        let document =
            json!({ "swagger": "2.0", "paths": { "/": { "get": { "parameters": [parameter] } } } });
        assert_eq!(mock.sent(&mock.operation(document).await, &input).await.target, expected);
    }
}

#[tokio::test]
async fn numbers_stay_exact_and_nulls_are_left_out() {
    let mock = Mock::start().await;
    let query = |name| json!({ "name": name, "in": "query" });
    let filter = json!({ "name": "f", "in": "query", "content": { "application/json": {} } });
    let operation =
        mock.operation(get("/{id}", json!([query("a"), query("b"), query("c"), filter]))).await;
    let input =
        r#"{"id":9007199254740993,"a":0.12345678901234567890123,"b":null,"c":false,"f":[1]}"#;
    let expected = "/9007199254740993?a=0.12345678901234567890123&c=false&f=%5B1%5D";
    assert_eq!(mock.sent(&operation, input).await.target, expected);
}

#[tokio::test]
async fn allow_reserved_keeps_slashes_but_never_starts_another_parameter() {
    let mock = Mock::start().await;
    let operation = mock
        .operation(get("/", json!([{ "name": "v", "in": "query", "allowReserved": true }])))
        .await;
    assert_eq!(
        mock.sent(&operation, json!({ "v": "a/b:c&d=e#f" })).await.target,
        "/?v=a/b:c%26d%3De%23f"
    );
}

#[tokio::test]
async fn a_path_value_never_leaves_its_route() {
    let mock = Mock::start().await;
    let paths = json!({
        "/users/{id}": { "get": { "operationId": "user" } },
        "/users/all": { "get": {} },
        "/users/{id}/secrets": { "get": {} },
    });
    let api = load(openapi(paths), mock.options()).await.unwrap();
    let user = find(&api, "user");
    for id in [
        "../other",
        "..",
        ".",
        "",
        "/",
        "a/../../b",
        "..\\other",
        "..;",
        "all",
        "all/",
        "7/secrets",
    ] {
        let error = call(user, json!({ "id": id })).await.unwrap_err();
        assert!(matches!(error, CallError::Input(_)), "{id}");
        assert_says(error, &["`id`"]);
    }
    assert!(mock.requests().is_empty());
    for (id, expected) in [
        ("a/b", "/users/a%2Fb"),
        ("%2e%2e", "/users/%252e%252e"),
        ("a?b#c", "/users/a%3Fb%23c"),
        ("a..b", "/users/a..b"),
    ] {
        assert_eq!(mock.sent(user, json!({ "id": id })).await.target, expected);
    }
}

#[tokio::test]
async fn a_header_value_cannot_start_another_header() {
    let mock = Mock::start().await;
    let operation = mock.operation(get("/", json!([{ "name": "X-Note", "in": "header" }]))).await;
    let error =
        call(&operation, json!({ "X-Note": "a\r\nDuta-Caller: key:root" })).await.unwrap_err();
    assert_says(error, &["`X-Note`", "control characters"]);
    assert_eq!(
        mock.sent(&operation, json!({ "X-Note": "Zoë" })).await.header("x-note"),
        Some("Zoë")
    );
}

#[tokio::test]
async fn one_name_in_two_places_makes_two_fields() {
    let mock = Mock::start().await;
    let parameters = json!([{ "name": "id", "in": "query" }, { "name": "id", "in": "path" }]);
    let operation = mock.operation(get("/{id}", parameters)).await;
    assert_eq!(mock.sent(&operation, json!({ "id": 1, "id_query": 2 })).await.target, "/1?id=2");
}

#[tokio::test]
async fn an_operation_amends_the_parameters_of_its_path() {
    let shared = json!([{ "name": "a", "in": "query", "required": true }, { "name": "b", "in": "query", "required": true }]);
    let item =
        json!({ "parameters": shared, "get": { "parameters": [{ "name": "a", "in": "query" }] } });
    let api = load(openapi(json!({ "/": item })), uncalled()).await.unwrap();
    assert_eq!(fields(&api.operations[0]), ["a", "b"]);
    assert_eq!(api.operations[0].input_schema["required"], json!(["b"]));
}

#[tokio::test]
async fn a_query_in_the_path_is_sent_and_a_fragment_is_not() {
    let mock = Mock::start().await;
    let parameters = json!([{ "name": "op", "in": "query" }, { "name": "q", "in": "query" }]);
    let operation = mock.operation(get("/a?op=list#second", parameters)).await;
    assert_eq!(fields(&operation), ["q"]);
    assert_eq!(mock.sent(&operation, json!({ "q": 1 })).await.target, "/a?op=list&q=1");
}

#[tokio::test]
async fn a_variable_in_the_query_of_a_path_is_a_query_parameter() {
    let mock = Mock::start().await;
    let parameters = json!([{ "name": "text", "in": "path" }, { "name": "n", "in": "query" }]);
    let operation = mock.operation(get("/a?q={text}&op=find&n={n}", parameters)).await;
    let seen = mock.sent(&operation, json!({ "text": "x&y", "n": 2 })).await;
    assert_eq!(seen.target, "/a?op=find&q=x%26y&n=2");
}

#[test]
fn any_text_arrives_as_the_one_value_that_it_was_given_for() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let mock = runtime.block_on(Mock::start());
    let operation =
        runtime.block_on(mock.operation(get("/a/{p}/b", json!([{ "name": "q", "in": "query" }]))));
    proptest!(|(path in "[^./\\\\;]\\PC{0,12}", query in any::<String>())| {
        let outcome = runtime.block_on(call(&operation, json!({ "p": path, "q": query })));
        prop_assume!(!matches!(outcome, Err(CallError::Input(_))) || !path.contains(['/', '\\']));
        prop_assert!(outcome.is_ok());
        let url = mock.url.join(&mock.requests().pop().unwrap().target).unwrap();
        let segments = url.path_segments().unwrap().map(|one| percent_decode_str(one).decode_utf8_lossy());
        prop_assert_eq!(segments.collect::<Vec<_>>(), ["a", &path, "b"]);
        prop_assert_eq!(url.query_pairs().collect::<Vec<_>>(), [("q".into(), query.as_str().into())]);
    });
}

#[tokio::test]
async fn a_null_inside_an_object_or_an_array_is_left_out() {
    let mock = Mock::start().await;
    for (style, explode, value, expected) in [
        ("deepObject", true, json!({ "a": 1, "b": null }), "/?v%5Ba%5D=1"),
        ("form", true, json!({ "a": 1, "b": null }), "/?a=1"),
        ("form", false, json!([1, null, 2]), "/?v=1,2"),
        ("form", false, json!({ "b": null }), "/"),
    ] {
        let parameter = json!({ "name": "v", "in": "query", "style": style, "explode": explode });
        let operation = mock.operation(get("/", json!([parameter]))).await;
        assert_eq!(mock.sent(&operation, json!({ "v": value })).await.target, expected);
    }
}

#[tokio::test]
async fn an_idempotency_key_may_be_given_and_is_never_required() {
    let mock = Mock::start().await;
    for name in ["Idempotency-Key", "idempotency-key"] {
        let parameter = json!({ "name": name, "in": "header", "required": true });
        let operation = mock.operation(get("/", json!([parameter]))).await;
        assert!(accepts(&operation, &json!({})));
        assert_eq!(mock.sent(&operation, json!({ name: "k" })).await.header(name), Some("k"));
    }
}
