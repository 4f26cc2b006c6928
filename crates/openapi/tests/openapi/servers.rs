//! Where calls go.

use duta_openapi::{Api, ApiOptions};
use serde_json::{Value, json};

use crate::mock::*;

fn served_by(server: Value) -> Value {
    json!({ "openapi": "3.1.0", "servers": [server], "paths": { "/a": { "get": {} } } })
}

#[tokio::test]
async fn a_files_server_is_called_with_its_variables_filled_in() {
    let mock = Mock::start().await;
    let variables =
        json!({ "port": { "default": mock.url.port() }, "v": { "enum": ["v2", "v1"] } });
    let document =
        served_by(json!({ "url": "http://127.0.0.1:{port}/{v}/", "variables": variables }));
    let api = load(document, ApiOptions::default()).await.unwrap();
    assert_eq!(mock.sent(&api.operations[0], "{}").await.target, "/v2/a");
    assert!(!api.has_credentials);
}

#[tokio::test]
async fn a_relative_or_missing_server_is_read_from_the_documents_address() {
    let paths = json!({ "/a": { "get": {} } });
    for (document, expected) in [
        (served_by(json!({ "url": "/v1" })), "/v1"),
        (served_by(json!({ "url": "v1" })), "/docs/v1"),
        (openapi(paths.clone()), "/"),
        (json!({ "swagger": "2.0", "basePath": "/v1", "paths": paths }), "/v1"),
    ] {
        let mock = Mock::serving(&[("/docs/api?token=1", &document.to_string())]).await;
        let api =
            Api::load(&mock.location("/docs/api?token=1"), ApiOptions::default(), &connector())
                .await;
        assert_eq!(api.unwrap().base_url, mock.url.join(expected).unwrap());
    }
}

#[tokio::test]
async fn swagger_2_prefers_https() {
    for (schemes, expected) in
        [(json!(["http", "https"]), "https"), (json!(["http"]), "http"), (json!([]), "https")]
    {
        let document = json!({ "swagger": "2.0", "host": "api.invalid", "schemes": schemes, "paths": { "/": { "get": {} } } });
        assert_eq!(
            load(document, ApiOptions::default()).await.unwrap().base_url.scheme(),
            expected
        );
    }
}

#[tokio::test]
async fn a_file_without_a_whole_server_asks_for_a_base_url() {
    for (document, cause) in [
        (get("/", json!([])), "names no server"),
        (served_by(json!({ "url": "/v1" })), "/v1 is not a whole URL"),
        (served_by(json!({ "url": "https://{tenant}.invalid" })), "without a default"),
        (served_by(json!({ "url": "ftp://api.invalid" })), "not ftp"),
    ] {
        assert_says(
            load(document, ApiOptions::default()).await.unwrap_err(),
            &[cause, "--base-url"],
        );
    }
}

#[tokio::test]
async fn an_operation_may_have_its_own_server_and_a_base_url_replaces_them_all() {
    let (own, given) = (Mock::start().await, Mock::start().await);
    let mut document = served_by(json!({ "url": "https://api.invalid/v1" }));
    document["paths"]["/a"]["servers"] = json!([{ "url": own.url.as_str() }]);
    let api = load(&document, ApiOptions::default()).await.unwrap();
    assert_eq!(own.sent(&api.operations[0], "{}").await.target, "/a");

    let api = load(&document, given.options()).await.unwrap();
    assert_eq!(given.sent(&api.operations[0], "{}").await.target, "/a");
    assert_says(&api.warnings[0], &["/v1", "404"]);
}

#[tokio::test]
async fn a_fetched_document_cannot_name_a_private_server_unless_it_is_allowed() {
    let private = Mock::start().await;
    let mock =
        Mock::serving(&[("/api", &served_by(json!({ "url": private.url.as_str() })).to_string())])
            .await;
    let refused = Api::load(&mock.location("/api"), ApiOptions::default(), &connector()).await;
    assert_says(refused.unwrap_err(), &["not a public address", "--base-url"]);
    let api =
        Api::load(&mock.location("/api"), ApiOptions::default(), &private.allowed()).await.unwrap();
    assert_eq!(private.sent(&api.operations[0], "{}").await.target, "/a");
}

#[tokio::test]
async fn an_operation_of_swagger_2_has_its_own_schemes() {
    let mock = Mock::start().await;
    let only = |scheme| json!({ "get": { "schemes": [scheme] } });
    let document = json!({
        "swagger": "2.0",
        "host": mock.url.authority(),
        "basePath": "/v1",
        "schemes": ["https"],
        "paths": { "/plain": only("http"), "/secure": only("https"), "/socket": only("wss") },
    });
    let api = load(&document, ApiOptions::default()).await.unwrap();
    assert_eq!(mock.sent(find(&api, "get_plain"), "{}").await.target, "/v1/plain");
    assert_says(&api.omitted[0].reason, &["/socket", "not wss"]);

    let options = ApiOptions { headers: headers(&[("x-key", "s3cret")]), ..ApiOptions::default() };
    assert_eq!(ids(&load(&document, options).await.unwrap()), ["get_secure"]);
}
