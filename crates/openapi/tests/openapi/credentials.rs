//! What the API is told about who calls, and what a caller can never set or see.

use axum::response::{IntoResponse, Redirect};
use duta_openapi::{Api, ApiCallContext, ApiOptions};
use duta_types::ExactJson;
use http::StatusCode;
use serde_json::json;

use crate::mock::*;

fn with_token(options: ApiOptions) -> ApiOptions {
    ApiOptions {
        headers: headers(&[("Authorization", "Bearer tok/en-Y"), ("X-Tenant", "north")]),
        ..options
    }
}

#[tokio::test]
async fn the_api_sees_the_configured_credentials_and_never_the_callers() {
    let mock = Mock::start().await;
    let names = [
        "Authorization",
        "x-tenant",
        "X_Tenant",
        "Duta-Caller",
        "duta_caller",
        "Host",
        "X-Api-Key",
        "X-HTTP-Method-Override",
    ];
    let mut document = get(
        "/",
        names.map(|name| json!({ "name": name, "in": "header", "required": true })).into(),
    );
    document["components"] = json!({ "securitySchemes": { "key": { "type": "apiKey", "in": "header", "name": "x-api-key" } } });
    let api = load(document, with_token(mock.options())).await.unwrap();
    assert!(api.has_credentials && fields(&api.operations[0]).is_empty());

    let input =
        ExactJson::from(names.iter().map(|&name| (name, "X")).collect::<serde_json::Value>());
    for caller in [Some("key:acme"), None] {
        api.operations[0]
            .call(&input, ApiCallContext { caller, ..ApiCallContext::default() })
            .await
            .unwrap();
        let seen = mock.requests().pop().unwrap();
        assert_eq!(seen.header("authorization"), Some("Bearer tok/en-Y"));
        assert_eq!(seen.header("duta-caller"), caller);
        assert!(seen.headers.values().all(|value| value != "X"), "{seen:?}");
    }
}

#[tokio::test]
async fn a_key_in_the_base_url_or_a_cookie_is_sent_and_cannot_be_replaced() {
    let mock = Mock::start().await;
    let parameter = |name, place| json!({ "name": name, "in": place });
    let parameters = json!([
        parameter("key", "query"),
        parameter("sid", "cookie"),
        parameter("q", "query"),
        parameter("c", "cookie")
    ]);
    let base_url = mock.url.join("/v1?key=s3cret").ok();
    let options = ApiOptions {
        base_url,
        headers: headers(&[("Cookie", "sid=s3cret")]),
        ..ApiOptions::default()
    };
    let api = load(get("/a", parameters), options).await.unwrap();
    assert!(!format!("{api:?}").contains("s3cret"));
    let operation = &api.operations[0];
    assert_eq!(fields(operation), ["c", "q"]);

    let seen = mock.sent(operation, json!({ "q": 1, "c": "x; sid=mine" })).await;
    assert_eq!(seen.target, "/v1/a?key=s3cret&q=1");
    assert_eq!(seen.header("cookie"), Some("sid=s3cret; c=x%3B%20sid%3Dmine"));
    assert_says(
        call(operation, json!({ "q": { "key": 1 } })).await.unwrap_err(),
        &["`q` may not set `key`"],
    );
    assert_says(
        call(operation, json!({ "c": { "sid": 1 } })).await.unwrap_err(),
        &["`c` may not set `sid`"],
    );
}

#[tokio::test]
async fn what_the_document_declares_as_its_key_is_a_secret_whatever_its_name() {
    let mut document = get("/", json!([]));
    let key = |place, name| json!({ "type": "apiKey", "in": place, "name": name });
    document["components"] =
        json!({ "securitySchemes": { "a": key("query", "user"), "b": key("header", "X-Id") } });
    let base_url = "http://api.invalid/?user=first&team=third".parse().ok();
    let options = ApiOptions { base_url, headers: headers(&[("x-id", "second")]), ..uncalled() };
    let redactor = load(document, options).await.unwrap().keys.redactor();
    assert_eq!(redactor.text("first second third"), "[hidden] [hidden] third");
}

#[tokio::test]
async fn a_failure_shows_neither_a_credential_nor_the_apis_address() {
    let mock = Mock::answering(|seen| {
        let (token, host) = (seen.header("authorization").unwrap(), seen.header("host").unwrap());
        let body = format!("bad {token} (tok\\/en-Y, tok%2Fen-Y) for http://{host}/a on {host}");
        (StatusCode::UNAUTHORIZED, body).into_response()
    })
    .await;
    let api = load(get("/a", json!([])), with_token(mock.options())).await.unwrap();
    let error = call(&api.operations[0], "{}").await.unwrap_err().to_string();
    assert_eq!(
        error,
        "the API answered 401 Unauthorized: bad [hidden] ([hidden], [hidden]) for /a on [api]"
    );
}

#[tokio::test]
async fn a_redirect_elsewhere_is_guarded_and_carries_no_credential() {
    let other = Mock::start().await;
    let target = other.url.to_string();
    let mock = Mock::answering(move |_| Redirect::temporary(&target).into_response()).await;
    let files = Mock::serving(&[("/api", &get("/", json!([])).to_string())]).await;
    let call = async |connector| {
        let api = Api::load(&files.location("/api"), with_token(mock.options()), &connector)
            .await
            .unwrap();
        api.operations[0]
            .call(
                &json!({}).into(),
                ApiCallContext { caller: Some("key:acme"), ..ApiCallContext::default() },
            )
            .await
    };
    let refusal = call(connector()).await.unwrap_err().to_string();
    assert_eq!(refusal, "the API redirected to an address that is not allowed");
    assert!(other.requests().is_empty());

    call(other.allowed()).await.unwrap();
    let seen = other.requests().pop().unwrap();
    assert_eq!(
        ["authorization", "x-tenant", "duta-caller"].map(|name| seen.header(name)),
        [None; 3]
    );
}

#[tokio::test]
async fn the_document_is_fetched_with_credentials_only_from_the_base_urls_origin() {
    let mock = Mock::serving(&[("/api", &get("/", json!([])).to_string())]).await;
    for (options, expected) in
        [(mock.options(), Some("north")), (uncalled(), None), (ApiOptions::default(), None)]
    {
        Api::load(&mock.location("/api"), with_token(options), &connector()).await.unwrap();
        assert_eq!(mock.requests().pop().unwrap().header("x-tenant"), expected);
    }
}

#[tokio::test]
async fn a_document_cannot_choose_where_credentials_go() {
    let mut document = openapi(json!({
        "/a": { "get": {} },
        "/b": { "get": { "servers": [{ "url": "https://other.invalid" }] } },
    }));
    document["servers"] = json!([{ "url": "https://api.invalid" }]);
    let api = load(&document, with_token(ApiOptions::default())).await.unwrap();
    assert_eq!(ids(&api), ["get_a"]);
    assert_says(&api.omitted[0].reason, &["GET /b", "https://other.invalid", "headers"]);

    let mock = Mock::serving(&[("/api", &document.to_string())]).await;
    let error =
        Api::load(&mock.location("/api"), with_token(ApiOptions::default()), &connector()).await;
    assert_says(error.unwrap_err(), &["https://api.invalid", "base_url"]);
}

#[tokio::test]
async fn an_api_that_needs_a_credential_says_so_when_none_is_configured() {
    let mut document = get("/", json!([]));
    document["components"] = json!({ "securitySchemes": { "key": { "type": "apiKey", "in": "header", "name": "X-Key" } } });
    document["security"] = json!([{ "key": [] }]);
    assert_says(&load(&document, uncalled()).await.unwrap().warnings[0], &["set X-Key"]);
    assert!(load(&document, with_token(uncalled())).await.unwrap().warnings.is_empty());
    document["security"] = json!([{ "key": [] }, {}]);
    assert!(load(&document, uncalled()).await.unwrap().warnings.is_empty());
}
