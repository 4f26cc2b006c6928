//! What a call gives for each kind of reply.

use std::io::Write;

use axum::response::IntoResponse;
use duta_openapi::{CallError, Options, Reply};
use duta_types::Json;
use flate2::{Compression, write::GzEncoder};
use http::StatusCode;
use serde_json::json;

use crate::mock::*;

const MAX_REPLY: usize = 100_000;

async fn reply(status: u16, pairs: &[(&str, &str)], body: &[u8]) -> Result<Reply, CallError> {
    let parts = (StatusCode::from_u16(status).unwrap(), headers(pairs), body.to_vec());
    let mock = Mock::answering(move |_| {
        let (status, headers, body) = parts.clone();
        (status, headers, axum::body::Body::from(body)).into_response()
    })
    .await;
    let api = load(get("/", json!([])), Options { max_reply: MAX_REPLY, ..mock.options() })
        .await
        .unwrap();
    call(&api.operations[0], "{}").await
}

async fn typed(media_type: &str, body: &[u8]) -> Reply {
    reply(200, &[("content-type", media_type)], body).await.unwrap()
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
        let Reply::Json(json) = typed(media_type, format!("\u{feff}{text}\n").as_bytes()).await
        else {
            panic!()
        };
        assert_eq!(json.as_str(), text);
    }
    assert_eq!(reply(200, &[], b"[1]").await.unwrap(), Reply::Json(Json::parse("[1]").unwrap()));
}

#[tokio::test]
async fn plain_text_is_text_in_its_own_charset() {
    assert_eq!(typed("text/plain", b"42").await, Reply::Text("42".into()));
    assert_eq!(typed("text/csv; charset=ISO-8859-1", b"caf\xe9").await, Reply::Text("café".into()));
    assert_eq!(typed("application/atom+xml", b"<a/>").await, Reply::Text("<a/>".into()));
    assert_eq!(typed("application/json", b"OK").await, Reply::Text("OK".into()));
    assert_eq!(reply(204, &[], b"").await.unwrap(), Reply::Empty);
}

#[tokio::test]
async fn anything_else_is_a_file_with_a_bare_name() {
    for (disposition, name) in [
        ("inline", None),
        ("attachment; filename=a.png", Some("a.png")),
        ("attachment; filename=\"../../my label.png\"", Some("my label.png")),
        ("attachment; filename=\"e.png\"; filename*=UTF-8''%C3%A9.png", Some("é.png")),
        ("attachment; filename=\"..\"", None),
    ] {
        let headers = [("content-type", "image/png"), ("content-disposition", disposition)];
        let (bytes, media_type) = (b"\x89PNG".as_slice().into(), "image/png".into());
        let expected = Reply::File { bytes, media_type, filename: name.map(str::to_owned) };
        assert_eq!(reply(200, &headers, b"\x89PNG").await.unwrap(), expected);
    }
    assert!(matches!(typed("text/plain", b"caf\xe9").await, Reply::File { .. }));
}

#[tokio::test]
async fn a_compressed_reply_is_read_up_to_the_limit() {
    let headers = [("content-type", "text/plain"), ("content-encoding", "gzip")];
    let text = "a".repeat(MAX_REPLY);
    assert_eq!(reply(200, &headers, &gzip(text.as_bytes())).await.unwrap(), Reply::Text(text));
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
        Options { base_url: format!("http://{address}").parse().ok(), ..Options::default() };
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
    let api = load(get("/", json!([])), Options { base_url, ..Options::default() }).await.unwrap();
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
