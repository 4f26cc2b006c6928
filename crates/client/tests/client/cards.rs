//! Finding a card, and choosing among its interfaces.

use duta_client::ClientErrorKind::*;
use duta_client::{Client, ClientBuilder};
use duta_types::{Binding, ErrorKind, Version};
use serde_json::json;

use crate::mock::*;

async fn chosen(builder: ClientBuilder) -> (Binding, Version) {
    builder.connect().await.unwrap().interface().wire().unwrap()
}

#[tokio::test]
async fn a_host_an_origin_and_a_card_url_name_the_same_card() {
    let mock = Mock::agent(&[RPC], []).await;
    let host = mock.url.trim_start_matches("http://");
    for reference in [host, &mock.url, &format!("{}/", mock.url), &format!("{}{CARD}", mock.url)] {
        assert_eq!(Client::connect(reference).await.unwrap().card().name, "Mock");
    }
    assert!(mock.calls().is_empty());
    assert!(mock.seen().iter().all(|seen| seen.header("a2a-version") == Some("1.0")));
}

#[tokio::test]
async fn a_path_is_tried_as_the_card_and_then_as_the_agent() {
    let mock = Mock::start().await;
    for reply in [status(405, json!({})), status(404, json!({})), ok(card(&mock.url, &[RPC]))] {
        mock.reply(reply);
    }
    Client::connect(format!("{}/freight", mock.url)).await.unwrap();
    let lines: Vec<_> = mock.seen().into_iter().map(|seen| seen.line).collect();
    let under = |name| format!("GET /freight/.well-known/{name}");
    assert_eq!(lines, ["GET /freight".to_owned(), under("agent-card.json"), under("agent.json")]);
}

#[tokio::test]
async fn a_card_file_with_a_byte_order_mark_and_crlf_reads_like_a_clean_one() {
    let mock = Mock::agent(&[REST], [ok(task("WORKING", &[]))]).await;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my card.json");
    let text = format!("\u{feff}{:#}\n", card(&mock.url, &[REST])).replace('\n', "\r\n");
    std::fs::write(&path, text).unwrap();
    let by_url = Client::connect(url::Url::from_file_path(&path).unwrap()).await.unwrap();
    assert_eq!(by_url.card(), mock.client().await.card());

    let by_path = Client::builder(path.to_str().unwrap()).bearer("token").connect().await.unwrap();
    by_path.get_task("t").await.unwrap();
    assert_eq!(mock.calls()[0].header("authorization"), Some("Bearer token"));
}

#[tokio::test]
async fn each_way_to_have_no_card_is_told_apart() {
    let mock = Mock::start().await;
    assert_eq!(kind(mock.builder().card().await), CardNotFound);
    assert_eq!(kind(Client::connect("./no-such-card.json").await), CardNotFound);
    assert_eq!(kind(Client::connect("ftp://127.0.0.1").await), InvalidOption);
    mock.reply(status(401, json!({})));
    assert_eq!(kind(mock.builder().card().await), Protocol(ErrorKind::Unauthenticated));
    mock.serve_card(json!({ "name": "No interface" }));
    assert_eq!(kind(mock.builder().card().await), InvalidCard);
    assert_eq!(kind(mock.builder().max_reply(5).card().await), TooLarge);

    let (_socket, closed) = closed_port();
    assert_eq!(kind(Client::connect(closed).await), Unreachable);
}

#[tokio::test]
async fn a_malformed_card_is_refused_with_its_place_and_field() {
    let mock = Mock::agent(&[RPC], []).await;
    mock.edit_card(|card| card["skills"] = json!([{ "tags": "one" }]));
    let error = mock.builder().card().await.unwrap_err().to_string();
    assert!(error.contains(CARD) && error.contains("skills[0].tags"), "{error}");
}

#[tokio::test]
async fn the_highest_version_wins_then_the_users_order_then_the_cards() {
    let mock = Mock::agent(&[("WEBSOCKET", "1.0"), OLD, ("HTTP+JSON", "1.0.1"), RPC], []).await;
    assert_eq!(chosen(mock.builder()).await, (Binding::HttpJson, Version::V1_0));
    let absent = mock.builder().prefer(Binding::Grpc);
    assert_eq!(chosen(absent.clone()).await, (Binding::HttpJson, Version::V1_0));
    assert_eq!(chosen(absent.prefer(Binding::JsonRpc)).await, (Binding::JsonRpc, Version::V1_0));
    let old = mock.builder().version(Version::V0_3);
    assert_eq!(chosen(old).await, (Binding::JsonRpc, Version::V0_3));
}

#[tokio::test]
async fn a_card_of_0_3_is_called_in_0_3_unless_1_0_was_asked_for() {
    let mock = Mock::start().await;
    mock.serve_card(json!({ "name": "Old", "url": mock.url, "protocolVersion": "0.3.0" }));
    assert_eq!(chosen(mock.builder()).await, (Binding::JsonRpc, Version::V0_3));
    let pinned = mock.builder().version(Version::V1_0).connect().await;
    assert_eq!(kind(pinned), Protocol(ErrorKind::VersionNotSupported));
}

#[tokio::test]
async fn a_card_with_nothing_in_common_says_what_it_offers() {
    let mock = Mock::agent(&[("WEBSOCKET", "1.0")], []).await;
    let error = mock.builder().connect().await.unwrap_err();
    assert_eq!(error.kind(), NoInterface);
    assert!(error.to_string().contains("offers WEBSOCKET 1.0"), "{error}");
    let mock = Mock::agent(&[("JSONRPC", "2.0")], []).await;
    assert_eq!(kind(mock.builder().connect().await), Protocol(ErrorKind::VersionNotSupported));
}
