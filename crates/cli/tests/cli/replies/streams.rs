//! Server-sent events and lines of JSON become chunks as they come.

use serde_json::{Value, json};

use super::{Published, assert_says};
use crate::serve::http::{Events, message, state, text};

async fn open(site: &Published, skill: &str) -> Events {
    let request = json!({ "message": message(json!({ "text": skill })) });
    site.http.events("POST /message:stream", request).await
}

/// Has the service send `step`, and returns the part of the chunk that comes of it.
async fn chunk(site: &Published, events: &mut Events, step: &str) -> Value {
    site.service.control(json!({ "step": step })).await;
    loop {
        if let Some(update) = events.next().await.unwrap().1.get("artifactUpdate") {
            return update["artifact"]["parts"][0].clone();
        }
    }
}

/// Has the service send the `last` step, and returns the task as it ends.
async fn end(site: &Published, mut events: Events, last: &str) -> Value {
    site.service.control(json!({ "step": last })).await;
    let id = events.rest().await.pop().unwrap().1["statusUpdate"]["taskId"].take();
    site.http.get(&format!("/tasks/{}", id.as_str().unwrap())).await.json
}

#[tokio::test]
async fn each_event_arrives_before_the_next_is_sent() {
    let site = Published::plain().await;
    let mut events = open(&site, "events").await;
    assert_eq!(chunk(&site, &mut events, "data: one").await, json!({ "text": "one\n" }));
    assert_eq!(
        chunk(&site, &mut events, "event: tick\nid: 2\ndata: tw\ndata: ö").await,
        json!({ "text": "tick: tw\nö\n", "metadata": { "event": "tick", "id": "2" } })
    );
    let task = end(&site, events, "end").await;
    assert_eq!((state(&task), &*text(&task)), ("COMPLETED", "one\ntick: tw\nö\n"));
}

#[tokio::test]
async fn a_stream_that_ends_with_an_error_event_fails() {
    let site = Published::plain().await;
    let mut events = open(&site, "events").await;
    chunk(&site, &mut events, "event: error\ndata: out of paper").await;
    let task = end(&site, events, "end").await;
    assert_eq!(state(&task), "FAILED");
    assert_says(&task["status"].to_string(), &["out of paper"]);
}

#[tokio::test]
async fn the_whole_lines_that_came_before_a_cut_are_kept() {
    let site = Published::plain().await;
    let mut events = open(&site, "lines").await;
    assert_eq!(chunk(&site, &mut events, "{\"n\":1}\r\n{\"n\"").await["text"], "{\"n\":1}\n");
    assert_eq!(chunk(&site, &mut events, ":2}\n{\"half").await["text"], "{\"n\":2}\n");
    let task = end(&site, events, "cut").await;
    assert_eq!(state(&task), "FAILED");
    assert!(text(&task).starts_with("{\"n\":1}\n{\"n\":2}\n\n`lines` is incomplete"), "{task}");
}

#[tokio::test]
async fn a_stream_that_is_closed_in_the_middle_of_an_object_fails() {
    let site = Published::plain().await;
    let mut events = open(&site, "lines").await;
    chunk(&site, &mut events, "{\"n\":1}\n{\"amount\":12").await;
    let task = end(&site, events, "end").await;
    assert_eq!(state(&task), "FAILED");
    assert_says(&text(&task), &["{\"n\":1}\n", "was cut"]);
}

#[tokio::test]
async fn what_came_before_a_timeout_is_kept() {
    let site = Published::start(|service| service.config("limits.turn_timeout = '3 s'", "")).await;
    site.service.control(json!({ "step": "data: early" })).await;
    let reply = site.http.say("events").await;
    assert_eq!(state(&reply), "FAILED");
    assert_says(&text(&reply), &["early\n", "turn_timeout"]);
}
