//! Request bodies: how their fields are laid out in the input, and how they are written.

use serde_json::{Value, json};

use crate::mock::*;

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data";

fn object(properties: Value) -> Value {
    json!({ "schema": { "type": "object", "properties": properties } })
}

/// The parts of a multipart body, without the words that start each.
fn parts(seen: &RecordedRequest) -> Vec<String> {
    let boundary = seen
        .header("content-type")
        .unwrap()
        .strip_prefix("multipart/form-data; boundary=")
        .unwrap();
    let text =
        format!("\r\n{}", seen.text().strip_suffix(&format!("\r\n--{boundary}--\r\n")).unwrap());
    let start = format!("\r\n--{boundary}\r\nContent-Disposition: form-data; ");
    text.split(&start).skip(1).map(str::to_owned).collect()
}

#[tokio::test]
async fn an_objects_fields_stand_beside_the_parameters_and_keep_their_numbers() {
    let mock = Mock::start().await;
    let mut document = post(JSON, object(json!({ "a": {}, "b": {}, "c": {} })));
    document["paths"]["/things"]["parameters"] = json!([{ "name": "q", "in": "query" }]);
    let operation = mock.operation(document).await;
    let seen = mock
        .sent(&operation, r#"{"a":1,"b":[123456789012345678901234567890,1.5],"c":null,"q":2}"#)
        .await;
    assert_eq!((seen.method.as_str(), seen.target.as_str()), ("POST", "/things?q=2"));
    assert_eq!(seen.text(), r#"{"a":1,"b":[123456789012345678901234567890,1.5],"c":null}"#);
    assert_eq!(seen.header("content-type"), Some(JSON));
    assert_eq!(mock.sent(&operation, "{}").await.text(), "{}");
}

#[tokio::test]
async fn an_id_in_both_path_and_body_is_kept_apart() {
    let mock = Mock::start().await;
    let body = json!({ "content": { JSON: object(json!({ "id": {}, "name": {} })) } });
    let operation = mock
        .operation(openapi(json!({ "/things/{id}": { "put": { "requestBody": body } } })))
        .await;
    assert_eq!(fields(&operation), ["body", "id"]);
    let seen = mock.sent(&operation, json!({ "id": 1, "body": { "id": 2 } })).await;
    assert_eq!((seen.target.as_str(), seen.text()), ("/things/1", r#"{"id":2}"#));
}

#[tokio::test]
async fn a_body_that_is_no_object_is_the_field_body() {
    let mock = Mock::start().await;
    for (media_type, schema, body, expected) in [
        (JSON, json!({ "type": "array" }), json!([1]), "[1]"),
        (JSON, json!({ "type": "string" }), json!("a"), "\"a\""),
        ("text/plain", json!({ "type": "string" }), json!("añ"), "añ"),
        ("application/octet-stream", json!({ "type": "object" }), json!("a"), "a"),
        ("application/xml", json!({}), json!("<a/>"), "<a/>"),
        (
            "image/png",
            json!({ "type": "string", "format": "binary" }),
            json!({ "base64": "UE5H" }),
            "PNG",
        ),
    ] {
        let operation = mock.operation(post(media_type, json!({ "schema": schema }))).await;
        let seen = mock.sent(&operation, json!({ "body": body })).await;
        assert_eq!((seen.header("content-type"), seen.text()), (Some(media_type), expected));
        assert!(!accepts(&operation, &json!({})));
    }
}

#[tokio::test]
async fn unknown_fields_are_refused_unless_the_body_takes_them() {
    let mock = Mock::start().await;
    for (schema, taken) in [
        (json!({ "properties": { "a": {} } }), false),
        (json!({ "type": "object", "additionalProperties": false }), false),
        (json!({ "properties": { "a": {} }, "additionalProperties": { "type": "string" } }), false),
        (json!({ "properties": { "a": {} }, "additionalProperties": true }), true),
        (json!({ "type": "object" }), true),
    ] {
        let operation = mock.operation(post(JSON, json!({ "schema": schema }))).await;
        assert_eq!(accepts(&operation, &json!({ "other": 1 })), taken, "{schema}");
        if taken {
            assert_eq!(mock.sent(&operation, json!({ "other": 1 })).await.text(), r#"{"other":1}"#);
        }
    }
}

#[tokio::test]
async fn an_optional_body_needs_its_required_fields_only_when_it_is_sent() {
    let mock = Mock::start().await;
    let schema = json!({ "properties": { "a": {}, "b": {} }, "required": ["a"] });
    let mut document = post(JSON, json!({ "schema": schema }));
    document["paths"]["/things"]["post"]["requestBody"]["required"] = json!(false);
    let operation = mock.operation(&document).await;
    let seen = mock.sent(&operation, "{}").await;
    assert_eq!((seen.header("content-type"), seen.text()), (None, ""));
    assert!(accepts(&operation, &json!({ "a": 1 })) && !accepts(&operation, &json!({ "b": 1 })));

    document["paths"]["/things"]["post"]["requestBody"]["required"] = Value::Null;
    assert!(!accepts(&mock.operation(document).await, &json!({})));
}

#[tokio::test]
async fn json_is_preferred_and_a_vendor_type_is_kept() {
    let mock = Mock::start().await;
    let media = object(json!({ "a": {} }));
    let mut document = post("application/xml", media.clone());
    let content = &mut document["paths"]["/things"]["post"]["requestBody"]["content"];
    content[FORM] = media.clone();
    content["application/merge-patch+json"] = media;
    let seen = mock.sent(&mock.operation(document).await, json!({ "a": 1 })).await;
    assert_eq!(
        (seen.header("content-type"), seen.text()),
        (Some("application/merge-patch+json"), r#"{"a":1}"#)
    );
}

#[tokio::test]
async fn a_form_follows_its_encodings() {
    let mock = Mock::start().await;
    let mut media = object(json!({ "a": {}, "b": {}, "c": {}, "d": {}, "e": {} }));
    media["encoding"] =
        json!({ "c": { "explode": false }, "d": { "style": "deepObject", "explode": true } });
    let input =
        json!({ "a": "x&y +", "b": [1, 2], "c": [1, 2], "d": [{ "k": 1 }], "e": { "k": 1 } });
    let seen = mock.sent(&mock.operation(post(FORM, media)).await, input).await;
    assert_eq!(seen.header("content-type"), Some(FORM));
    assert_eq!(seen.text(), "a=x%26y%20%2B&b=1&b=2&c=1,2&d%5B0%5D%5Bk%5D=1&e=%7B%22k%22%3A1%7D");
}

#[tokio::test]
async fn a_multipart_form_carries_fields_and_files() {
    let mock = Mock::start().await;
    let file = json!({ "type": "string", "format": "binary" });
    let media =
        object(json!({ "a": {}, "b": {}, "c": file, "d": { "type": "array", "items": file } }));
    let operation = mock.operation(post(MULTIPART, media)).await;
    let named = json!({ "base64": "UE5H", "filename": "x\"\r\n.png" });
    let typed = json!({ "text": "1,2", "mediaType": "text/csv" });
    let seen = mock
        .sent(&operation, json!({ "a": [1, 2], "b": { "k": 1 }, "c": "hi", "d": [named, typed] }))
        .await;
    let expected = [
        "name=\"a\"\r\n\r\n1",
        "name=\"a\"\r\n\r\n2",
        "name=\"b\"\r\nContent-Type: application/json\r\n\r\n{\"k\":1}",
        "name=\"c\"; filename=\"c\"\r\nContent-Type: application/octet-stream\r\n\r\nhi",
        "name=\"d\"; filename=\"x%22%0D%0A.png\"\r\nContent-Type: image/png\r\n\r\nPNG",
        "name=\"d\"; filename=\"d\"\r\nContent-Type: text/csv\r\n\r\n1,2",
    ];
    assert_eq!(parts(&seen), expected);

    for (file, cause) in [
        (json!({ "base64": "*" }), "`c.base64` is not base64"),
        (json!({ "filename": "a" }), "either `text` or `base64`"),
        (json!({ "text": "", "mediaType": "a/b\r\nX: y" }), "`c.mediaType`"),
    ] {
        assert_says(call(&operation, json!({ "c": file })).await.unwrap_err(), &[cause]);
    }
}

#[tokio::test]
async fn swagger_2_has_bodies_forms_and_files_as_parameters() {
    let mock = Mock::start().await;
    let operation = async |parameters: Value| {
        let paths = json!({ "/": { "post": { "parameters": parameters } } });
        mock.operation(json!({ "swagger": "2.0", "paths": paths })).await
    };
    let body = operation(
        json!([{ "name": "pet", "in": "body", "schema": { "properties": { "a": {} } } }]),
    )
    .await;
    assert_eq!(mock.sent(&body, json!({ "a": 1 })).await.text(), r#"{"a":1}"#);

    let field = json!({ "name": "a", "in": "formData", "type": "array", "required": true });
    let form = operation(json!([field])).await;
    assert_eq!(mock.sent(&form, json!({ "a": [1, 2] })).await.text(), "a=1,2");
    assert!(!accepts(&form, &json!({})));

    let upload = operation(
        json!([{ "name": "f", "in": "formData", "type": "file" }, { "name": "f", "in": "query" }]),
    )
    .await;
    let seen = mock.sent(&upload, json!({ "f": 1, "body": { "f": "hi" } })).await;
    assert_eq!(seen.target, "/?f=1");
    assert_eq!(
        parts(&seen),
        ["name=\"f\"; filename=\"f\"\r\nContent-Type: application/octet-stream\r\n\r\nhi"]
    );
}
