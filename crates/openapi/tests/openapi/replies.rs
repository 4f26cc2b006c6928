//! What a call gives for each kind of reply.

use std::io::Write;

use axum::response::IntoResponse;
use duta_openapi::{ApiOptions, ApiReply, CallError, ReplyContent};
use flate2::{Compression, write::GzEncoder};
use http::StatusCode;
use serde_json::{Value, json};

use crate::mock::*;

const MAX_REPLY: usize = 100_000;

async fn reply(status: u16, pairs: &[(&str, &str)], body: &[u8]) -> Result<ApiReply, CallError> {
    reply_to(get("/", json!([])), status, pairs, body).await
}

async fn reply_to(
    document: Value,
    status: u16,
    pairs: &[(&str, &str)],
    body: &[u8],
) -> Result<ApiReply, CallError> {
    let parts = (StatusCode::from_u16(status).unwrap(), headers(pairs), body.to_vec());
    let mock = Mock::answering(move |_| {
        let (status, headers, body) = parts.clone();
        (status, headers, axum::body::Body::from(body)).into_response()
    })
    .await;
    let api = load(document, ApiOptions { max_reply: MAX_REPLY, ..mock.options() }).await.unwrap();
    call(&api.operations[0], "{}").await
}

/// The kind of a reply's content, and the content or a file's name.
fn described(reply: Result<ApiReply, CallError>) -> String {
    match reply.unwrap().content {
        ReplyContent::Text(text) => format!("text {text}"),
        ReplyContent::Json(json) => format!("json {json}"),
        ReplyContent::File(file) => format!("{} {:?} {:?}", file.media_type, file.name, file.bytes),
        other => format!("{other:?}"),
    }
}

async fn typed(media_type: &str, body: &[u8]) -> String {
    described(reply(200, &[("content-type", media_type)], body).await)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[tokio::test]
async fn json_keeps_its_numbers() {
    let text = r#"{"n":1,"big":123456789012345678901234567890,"price":1.10}"#;
    for media_type in ["application/json", "application/hal+json; charset=utf-8"] {
        let body = format!("\u{feff}{text}\n");
        assert_eq!(typed(media_type, body.as_bytes()).await, format!("json {text}"));
    }
    assert_eq!(described(reply(200, &[], b"[1]").await), "json [1]");
    assert_eq!(typed("text/html", b"[1]").await, "json [1]");
}

#[tokio::test]
async fn json_that_is_cut_off_fails_and_json_that_could_not_be_stored_is_text() {
    let cut = reply(200, &[("content-type", "application/json")], br#"[{"a":12"#).await;
    assert!(matches!(cut, Err(CallError::CutOff)), "{cut:?}");
    let reserved = r#"[{"$serde_json::private::RawValue":"1"}]"#;
    assert_eq!(typed("application/json", reserved.as_bytes()).await, format!("text {reserved}"));
}

#[tokio::test]
async fn plain_text_is_text_in_its_own_charset() {
    assert_eq!(typed("text/plain", b"42").await, "text 42");
    assert_eq!(typed("text/csv; charset=ISO-8859-1", b"caf\xe9").await, "text café");
    assert_eq!(typed("application/atom+xml", b"<a/>").await, "text <a/>");
    assert_eq!(typed("application/json", b"OK").await, "text OK");
    assert_eq!(described(reply(204, &[], b"").await), "Empty");
    assert_eq!(described(reply(304, &[], b"").await), "Empty");
}

#[tokio::test]
async fn anything_else_is_a_file_with_a_bare_name() {
    for (disposition, name) in [
        ("inline", None),
        ("attachment; filename=a.png", Some("a.png")),
        ("attachment;FileName=my label (1).png", Some("my label (1).png")),
        ("attachment; filename=\"a;\\\"é\\\".png\"; size=4", Some("a;\"é\".png")),
        ("attachment; filename=\"../../my label.png\"", Some("my label.png")),
        ("attachment; filename=\"e.png\"; filename*=UTF-8''%C3%A9.png", Some("é.png")),
        ("attachment; filename*=iso-8859-1'fr'%E9.png", Some("é.png")),
        ("attachment; filename=\"..\"", None),
    ] {
        let headers = [("content-type", "image/png"), ("content-disposition", disposition)];
        let expected = format!(r#"image/png {name:?} b"\x89PNG""#);
        assert_eq!(described(reply(200, &headers, b"\x89PNG").await), expected);
    }
    assert_eq!(typed("text/plain", b"caf\xe9").await, r#"text/plain None b"caf\xe9""#);
    let unnamed =
        reply_to(get("/a%20b.pdf", json!([])), 200, &[("content-type", "application/pdf")], b"%")
            .await;
    assert_eq!(described(unnamed), r#"application/pdf Some("a b.pdf") b"%""#);
}

#[tokio::test]
async fn a_text_file_keeps_its_name_too() {
    let headers =
        [("content-type", "text/csv"), ("content-disposition", "attachment; filename=a.csv")];
    assert_eq!(described(reply(200, &headers, b"a,b").await), r#"text/csv Some("a.csv") b"a,b""#);
}

#[tokio::test]
async fn useful_and_declared_headers_are_passed_on_and_a_head_gives_all_but_cookies() {
    let sent = [
        ("etag", "\"v1\""),
        ("location", "http://10.0.0.5:8000/things/7?v=2"),
        ("x-total-count", "3"),
        ("x-quota", "9"),
        ("x-backend", "node-4"),
        ("set-cookie", "session=1"),
    ];
    let responses = json!({ "201": { "headers": { "X-Quota": {}, "Set-Cookie": {} } } });
    let document = |method: &str| openapi(json!({ "/": { method: { "responses": responses } } }));
    let passed = reply_to(document("post"), 201, &sent, b"").await.unwrap().headers.to_value();
    assert_eq!(
        passed,
        json!({ "etag": "\"v1\"", "location": "/things/7?v=2", "x-total-count": "3", "x-quota": "9" })
    );

    let head = described(reply_to(document("head"), 200, &sent, b"four").await);
    assert_says(&head, &[r#""x-backend":"node-4""#, r#""content-length":"4""#]);
    assert!(!head.contains("session"), "{head}");
}

#[tokio::test]
async fn a_web_page_is_a_result_only_where_the_operation_declares_one() {
    let page = async |declared: &str, body: &str| {
        let responses = json!({ "200": { "content": { declared: {} } } });
        let document = openapi(json!({ "/": { "get": { "responses": responses } } }));
        reply_to(document, 200, &[("content-type", "text/html")], body.as_bytes()).await
    };
    assert_says(page("application/json", "<p>Sign in").await.unwrap_err(), &["does not declare"]);
    assert_eq!(described(page("text/html", "<p>Hello").await), "text <p>Hello");
    assert_eq!(described(page("application/json", "OK").await), "text OK");
}

#[tokio::test]
async fn a_compressed_reply_is_read_up_to_the_limit() {
    let headers = [("content-type", "text/plain"), ("content-encoding", "gzip")];
    let text = "a".repeat(MAX_REPLY);
    assert_eq!(
        described(reply(200, &headers, &gzip(text.as_bytes())).await),
        format!("text {text}")
    );
    let error = reply(200, &headers, &gzip(&[0; MAX_REPLY + 1])).await.unwrap_err();
    assert_says(error, &["100000 bytes", "max_reply"]);
}

#[tokio::test]
async fn a_404_or_a_500_is_a_failure_with_the_start_of_its_body() {
    let failure = async |status, media_type, body: &[u8]| {
        reply(status, &[("content-type", media_type)], body).await.unwrap_err().to_string()
    };
    let missing = failure(404, "text/plain", b"no such\r\n\x1bparcel").await;
    assert_eq!(missing, "the API answered 404 Not Found: no such parcel");
    assert_eq!(failure(599, "image/png", b"\x89PNG").await, "the API answered 599");
    let long = failure(500, "text/html", "é".repeat(MAX_REPLY).as_bytes()).await;
    assert!(long.ends_with("é…") && long.chars().count() < 2100);
}

#[tokio::test]
async fn an_api_that_hangs_up_is_not_named_to_the_caller() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async move { listener.accept().await.map(drop) });
    let options =
        ApiOptions { base_url: format!("http://{address}").parse().ok(), ..ApiOptions::default() };
    let api = load(get("/", json!([])), options).await.unwrap();
    let error = call(&api.operations[0], "{}").await.unwrap_err();
    assert_eq!(
        error.to_string(),
        "the API's reply broke off, and it may have acted on the request"
    );
    assert_says(std::error::Error::source(&error).unwrap(), &[&address]);
}

#[tokio::test]
async fn an_api_that_is_down_is_known_not_to_have_acted() {
    let not_listening = tokio::net::TcpSocket::new_v4().unwrap();
    not_listening.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let base_url = format!("http://{}", not_listening.local_addr().unwrap()).parse().ok();
    let api =
        load(get("/", json!([])), ApiOptions { base_url, ..ApiOptions::default() }).await.unwrap();
    let error = call(&api.operations[0], "{}").await.unwrap_err();
    assert_eq!(error.to_string(), "the API could not be reached, and nothing was sent");
}

#[tokio::test]
async fn json_is_asked_for_where_it_is_offered() {
    let mock = Mock::start().await;
    for (content, expected) in [
        (json!({ "application/xml": {}, "application/json": {} }), "application/json"),
        (json!({ "image/png": {} }), "image/png"),
        (json!({}), "application/json, */*;q=0.8"),
    ] {
        let responses = json!({ "200": { "content": content }, "404": { "content": { "application/json": {} } } });
        let operation =
            mock.operation(openapi(json!({ "/": { "get": { "responses": responses } } }))).await;
        assert_eq!(mock.sent(&operation, "{}").await.header("accept"), Some(expected));
    }
}
