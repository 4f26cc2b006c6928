//! What counts as the same write again, and what the API is told of that.

use serde_json::{Value, json};

use super::{Published, assert_says, data};
use crate::serve::http::{message, state};
use crate::serve::scratch::Scratch;

fn is_repeat(reply: &Value) -> bool {
    reply["task"]["metadata"]["duta/repeat"] == true
}

async fn writes(site: &Published) -> Vec<Value> {
    site.service.state().await["writes"].as_array().unwrap().clone()
}

#[tokio::test]
async fn the_same_id_and_input_for_another_skill_is_no_repeat_and_a_repeat_says_that_it_is() {
    let site = Published::plain().await;
    let mut call = message(json!({ "data": { "order": 7 } }));
    for (skill, repeats) in [("book", false), ("refund", false), ("book", true), ("refund", true)] {
        call["metadata"] = json!({ "skill_id": skill });
        let reply = site.http.send(call.clone()).await;
        assert_eq!(
            (&data(&reply)["did"], is_repeat(&reply)),
            (&json!(format!("/{skill}")), repeats)
        );
    }
    let [book, refund] = &writes(&site).await[..] else { panic!() };
    assert!(book["key"].is_string() && book["key"] != refund["key"]);
}

async fn a_429_does_not_block_its_retry(store: &str) {
    let site = Published::start(|service| service.config(store, "")).await;
    let call = message(json!({ "text": "book order=7" }));
    site.service.control(json!({ "is_busy": true })).await;
    assert_eq!(state(&site.http.send(call.clone()).await), "FAILED");
    site.service.control(json!({ "is_busy": false })).await;
    let site = site.restart().await;
    for repeats in [false, true] {
        let reply = site.http.send(call.clone()).await;
        assert_eq!((state(&reply), is_repeat(&reply)), ("COMPLETED", repeats));
    }
    let [refused, done] = &writes(&site).await[..] else { panic!() };
    assert_eq!((&refused["key"], &done["is_done"]), (&done["key"], &json!(true)));
}

#[tokio::test]
async fn a_write_that_was_turned_away_runs_when_it_is_sent_again_with_the_same_key() {
    a_429_does_not_block_its_retry("").await;
    let scratch = Scratch::new().await;
    a_429_does_not_block_its_retry(&format!("database = '{}'", scratch.url())).await;
}

#[tokio::test]
async fn so_does_one_that_was_never_sent() {
    let not_listening = tokio::net::TcpSocket::new_v4().unwrap();
    not_listening.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let down = format!("base_url = 'http://{}'", not_listening.local_addr().unwrap());
    let site = Published::start(|service| service.config("", &down)).await;
    let call = message(json!({ "text": "book order=7" }));
    assert_eq!(state(&site.http.send(call.clone()).await), "FAILED");
    site.shell.write("work/duta.toml", site.service.config("", ""));
    assert_eq!(state(&site.restart().await.http.send(call).await), "COMPLETED");
}

#[tokio::test]
async fn duta_send_says_when_it_has_sent_a_repeat() {
    let site = Published::plain().await;
    let send = format!("send -a {} --message-id one 'book order=7'", site.served.url);
    assert!(!site.shell.text(&send).await.contains("Repeat"));
    assert_says(&site.shell.text(&send).await, &["Repeat: the message had come before"]);
}

#[tokio::test]
async fn the_callers_own_key_goes_to_the_api() {
    let site = Published::plain().await;
    site.http.say("book order=7 Idempotency-Key=mine").await;
    assert_eq!(writes(&site).await[0]["key"], "mine");
}

#[tokio::test]
async fn on_mcp_an_idempotency_key_makes_a_repeat_safe_in_another_session_too() {
    let site = Published::plain().await;
    let params = json!({ "name": "book", "arguments": { "order": 7 } });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let mut texts = Vec::new();
    for (key, session) in [("first", "a"), ("first", "b"), ("second", "b")] {
        let http = site.http.with("idempotency-key", key).with("mcp-session-id", session);
        texts.push(http.call("POST /mcp", &call).await.text);
    }
    assert_says(&texts[1], &["/book", "is a repeat"]);
    assert!(!texts[0].contains("repeat") && !texts[2].contains("repeat"));
    assert_eq!(writes(&site).await.len(), 2);
}
