//! Bodies whose media type names a charset.

use duta_openapi::CallError;
use serde_json::{Value, json};

use crate::mock::*;

fn one_field() -> Value {
    json!({ "schema": { "properties": { "a": {} } } })
}

#[tokio::test]
async fn text_is_sent_in_the_charset_that_is_declared() {
    let mock = Mock::start().await;
    let cases: [(&str, &str, &[u8]); 7] = [
        ("iso-8859-1", "Müller", b"M\xfcller"),
        ("ISO-8859-15", "€", b"\xa4"),
        ("windows-1252", "€", b"\x80"),
        ("Shift_JIS", "日本", b"\x93\xfa\x96\x7b"),
        ("utf-16", "é", b"\xfe\xff\x00\xe9"),
        ("utf-16le", "é", b"\xe9\x00"),
        ("utf-8", "é", b"\xc3\xa9"),
    ];
    for (charset, text, expected) in cases {
        for schema in [json!({ "type": "string" }), json!({ "format": "binary" })] {
            let media_type = format!("text/plain; charset={charset}");
            let operation = mock.operation(post(&media_type, json!({ "schema": schema }))).await;
            let seen = mock.sent(&operation, json!({ "body": text })).await;
            assert_eq!(seen.body, expected, "{charset}");
            assert!(seen.header("content-type").unwrap().eq_ignore_ascii_case(&media_type));
        }
    }
}

#[tokio::test]
async fn json_and_forms_are_sent_in_it_too() {
    let mock = Mock::start().await;
    let form = "application/x-www-form-urlencoded; charset=iso-8859-1";
    let post_a = json!({ "consumes": [form], "parameters": [{ "name": "a", "in": "formData" }] });
    let swagger = json!({ "swagger": "2.0", "paths": { "/": { "post": post_a } } });
    let mut by_part = one_field();
    by_part["encoding"] = json!({ "a": { "contentType": "text/plain; charset=iso-8859-1" } });
    let part = b"Content-Type: text/plain; charset=iso-8859-1\r\n\r\n\xfc &\r\n";
    let cases: [(Value, &[u8]); 5] = [
        (post("application/json; charset=iso-8859-1", one_field()), b"{\"a\":\"\xfc &\"}"),
        (post(form, one_field()), b"a=%FC%20%26"),
        (swagger, b"a=%FC%20%26"),
        (post("multipart/form-data; charset=iso-8859-1", one_field()), part),
        (post("multipart/form-data", by_part), part),
    ];
    for (document, expected) in cases {
        let seen = mock.sent(&mock.operation(&document).await, json!({ "a": "ü &" })).await;
        assert!(seen.body.windows(expected.len()).any(|it| it == expected), "{:?}", seen.body);
    }
}

#[tokio::test]
async fn a_character_that_the_charset_lacks_is_named_and_nothing_is_sent() {
    let mock = Mock::start().await;
    for (media_type, text, lacking) in [
        ("application/json; charset=iso-8859-1", "5 €", "'€' (U+20AC)"),
        ("application/x-www-form-urlencoded; charset=us-ascii", "Zoë", "'ë' (U+00EB)"),
        ("multipart/form-data; charset=koi8-r", "да 日", "'日' (U+65E5)"),
    ] {
        let operation = mock.operation(post(media_type, one_field())).await;
        let error = call(&operation, json!({ "a": text })).await.unwrap_err();
        assert!(matches!(error, CallError::Input(_)));
        assert_says(error, &[media_type.rsplit('=').next().unwrap(), lacking]);
    }
    assert!(mock.requests().is_empty());
}

#[tokio::test]
async fn utf_8_is_preferred_and_an_unknown_charset_is_never_guessed() {
    let mock = Mock::start().await;
    let mut document = post("application/json; charset=ebcdic", one_field());
    assert_says(load(&document, uncalled()).await.unwrap_err(), &["charset `ebcdic`"]);
    let content = &mut document["paths"]["/things"]["post"]["requestBody"]["content"];
    content["application/json; charset=iso-8859-1"] = one_field();
    content["application/json; charset=utf-8"] = one_field();
    let seen = mock.sent(&mock.operation(document).await, json!({ "a": "€" })).await;
    assert_eq!(seen.text(), r#"{"a":"€"}"#);
}
