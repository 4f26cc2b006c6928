//! Cards that are kept, and those that must not be.

use axum::response::Response;
use duta_client::ClientErrorKind::*;
use duta_types::Version;
use serde_json::{Value, json};

use crate::mock::*;

fn kept(card: Value, control: &str) -> Response {
    with_header(ok(card), "cache-control", control)
}

/// How many requests two connections make, each with its own token if `signed_in`.
async fn requests(headers: &[(&'static str, &str)], signed_in: bool) -> usize {
    let (mock, folder) = (Mock::start().await, tempfile::tempdir().unwrap());
    for token in ["secret-1", "secret-2"] {
        let reply = with_header(ok(card(&mock.url, &[RPC])), "set-cookie", "id=secret-3");
        mock.reply(headers.iter().fold(reply, |reply, (name, it)| with_header(reply, name, it)));
        let builder = mock.builder().card_cache(folder.path());
        if signed_in { builder.api_key(token) } else { builder }.connect().await.unwrap();
    }
    for file in std::fs::read_dir(folder.path()).unwrap() {
        assert!(!std::fs::read_to_string(file.unwrap().path()).unwrap().contains("secret"));
    }
    mock.seen().len()
}

#[tokio::test]
async fn a_card_is_kept_for_as_long_as_its_headers_say() {
    let control = |value| ("cache-control", value);
    for (headers, signed_in, expected) in [
        (&[control("max-age=600")][..], false, 1),
        (&[("expires", "Fri, 01 Jan 2100 00:00:00 GMT")], false, 1),
        (&[control("max-age=600"), ("age", "600")], false, 2),
        (&[control("max-age=600, no-store")], false, 2),
        (&[control("no-cache")], false, 2),
        (&[("last-modified", "Sat, 01 Jan 2000 00:00:00 GMT")], false, 2),
        (&[control("max-age=600")], true, 2),
        (&[control("public, max-age=600")], true, 1),
        (&[control("public, max-age=600"), ("vary", "X-API-Key")], true, 2),
    ] {
        assert_eq!(requests(headers, signed_in).await, expected, "{headers:?} {signed_in}");
    }
}

#[tokio::test]
async fn a_stale_card_is_confirmed_and_then_fresh_again() {
    let date = "Sat, 01 Jan 2000 00:00:00 GMT";
    for (validator, value, condition) in
        [("etag", "\"1\"", "if-none-match"), ("last-modified", date, "if-modified-since")]
    {
        let mock = Mock::start().await;
        mock.reply(with_header(kept(card(&mock.url, &[RPC]), "max-age=0"), validator, value));
        let unchanged = with_header(status(304, json!(null)), "cache-control", "max-age=600");
        mock.reply(with_header(unchanged, validator, value));
        let builder = mock.builder();
        for _ in 0..3 {
            assert_eq!(builder.clone().connect().await.unwrap().card().name, "Mock");
        }
        assert_eq!((mock.seen().len(), mock.seen()[1].header(condition)), (2, Some(value)));
    }
}

#[tokio::test]
async fn a_card_that_fails_its_checks_is_not_kept() {
    let (mock, folder) = (Mock::start().await, tempfile::tempdir().unwrap());
    let builder = mock.builder().card_cache(folder.path()).bearer("token");
    for (card, expected) in [
        (json!({ "name": "No interface" }), InvalidCard),
        (card("https://elsewhere.example", &[RPC]), UntrustedOrigin),
    ] {
        mock.reply(kept(card, "public, max-age=600"));
        assert_eq!(kind(builder.clone().connect().await), expected);
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
    }
}

#[tokio::test]
async fn a_card_for_another_version_or_in_a_damaged_file_is_read_again() {
    let (mock, folder) = (Mock::start().await, tempfile::tempdir().unwrap());
    let connect = async |version| {
        mock.reply(kept(card(&mock.url, &[RPC, OLD]), "max-age=600"));
        mock.builder().card_cache(folder.path()).version(version).connect().await.unwrap();
    };
    connect(Version::V1_0).await;
    connect(Version::V0_3).await;
    for file in std::fs::read_dir(folder.path()).unwrap() {
        std::fs::write(file.unwrap().path(), "{").unwrap();
    }
    connect(Version::V1_0).await;
    assert_eq!(mock.seen().len(), 3);
}

#[tokio::test]
async fn an_agent_that_moved_since_its_card_was_kept_is_found_again() {
    let (mock, (_socket, closed)) = (Mock::start().await, closed_port());
    mock.reply(kept(card(&closed, &[RPC]), "max-age=600"));
    mock.reply(kept(card(&mock.url, &[REST]), "max-age=600"));
    mock.reply(ok(json!({ "task": task("COMPLETED", &["done"]) })));
    let builder = mock.builder();
    builder.card().await.unwrap();
    let client = builder.connect().await.unwrap();
    assert_eq!(client.interface().url, closed);
    assert_eq!(client.send("book").await.unwrap().text(), "done");
    assert_eq!(client.interface().url, mock.url);
}
