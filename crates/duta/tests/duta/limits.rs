//! Each limit refuses in the binding's own shape and names itself, and the server goes on.

use std::time::Duration;

use duta::{RequestLimits, TaskLimits};
use duta_server::ServiceExt;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::host::{Host, keys};
use crate::http::{Reply, in_time, message, repeated, state, text, until};
use crate::puppet::Puppet;

const SOON: Duration = Duration::from_millis(200);

async fn with_requests(change: impl FnOnce(&mut RequestLimits)) -> Host {
    let mut limits = RequestLimits::default();
    change(&mut limits);
    Host::start(Puppet::new().server().auth(keys().public(true)).request_limits(limits)).await
}

async fn with_tasks(puppet: &Puppet, change: impl FnOnce(&mut TaskLimits)) -> Host {
    let mut limits = TaskLimits::default();
    change(&mut limits);
    Host::start(puppet.server().auth(keys().public(true)).task_limits(limits)).await
}

#[track_caller]
fn assert_refused(reply: &Reply, status: u16, key: &str) {
    assert_eq!(reply.status, status, "{reply:?}");
    assert!(
        reply.json["error"]["message"].as_str().unwrap().contains(&format!("limits.{key}")),
        "{reply:?}"
    );
    assert_eq!(reply.headers.contains_key("retry-after"), matches!(status, 429 | 503));
}

/// Sends `bytes` and no more, and returns all that comes back until the server closes.
async fn stall(host: &Host, bytes: &str) -> String {
    let mut stream = TcpStream::connect(host.url.trim_start_matches("http://")).await.unwrap();
    stream.write_all(bytes.as_bytes()).await.unwrap();
    let mut reply = String::new();
    in_time(stream.read_to_string(&mut reply)).await.unwrap();
    reply
}

#[tokio::test]
async fn a_body_past_its_limit_is_refused_and_one_at_it_is_served() {
    let host = with_requests(|_| {}).await;
    for (http, limit, key) in [
        (host.http_as("a"), 10 << 20, "max_body"),
        (host.http.clone(), 256 << 10, "max_anonymous_body"),
    ] {
        let mut body = json!({ "message": message(json!({ "text": "read it" })) }).to_string();
        body += &" ".repeat(limit - body.len());
        assert_eq!(http.call("POST /message:send", &body).await.status, 200);
        body.push(' ');
        assert_refused(&http.call("POST /message:send", &body).await, 413, key);
        let reply = http.call("POST /", &body).await;
        assert_refused(&reply, 413, key);
        assert_eq!(reply.json["jsonrpc"], "2.0");
    }
    let head =
        "POST / HTTP/1.1\r\nhost: a\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n";
    let reply = stall(&host, &format!("{head}50000\r\n{}\r\n0\r\n\r\n", " ".repeat(0x50000))).await;
    assert!(reply.starts_with("HTTP/1.1 413"), "{reply}");
}

#[tokio::test]
async fn slow_headers_and_a_slow_body_are_refused_but_slow_work_and_an_idle_connection_are_not() {
    let host =
        with_requests(|limits| (limits.header_timeout, limits.body_timeout) = (SOON * 5, SOON))
            .await;
    let id = host.http_as("a").begin("hold").await;
    let mut quiet = host.http_as("a").events(&format!("GET /tasks/{id}:subscribe"), "").await;
    let mut idle = TcpStream::connect(host.url.trim_start_matches("http://")).await.unwrap();
    let mut ping = async || {
        idle.write_all(b"GET /ping HTTP/1.1\r\nhost: a\r\n\r\n").await.unwrap();
        let mut reply = Vec::new();
        while !reply.ends_with(b"\"Healthy\"}") {
            assert!(idle.read_buf(&mut reply).await.unwrap() > 0);
        }
    };
    ping().await;

    assert_eq!(stall(&host, "").await, "");
    let slow_body = "POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 9\r\n\r\n{";
    for (bytes, key) in
        [("POST / HTTP/1.1\r\nhost: a\r\n", "header_timeout"), (slow_body, "body_timeout")]
    {
        let reply = stall(&host, bytes).await;
        assert!(reply.starts_with("HTTP/1.1 408") && reply.contains(key), "{reply}");
    }
    ping().await;
    host.http_as("a").call(&format!("POST /tasks/{id}:cancel"), "").await;
    assert_eq!(state(&quiet.rest().await[1].1), "CANCELED");
}

#[tokio::test]
async fn a_refused_body_that_arrives_late_is_not_taken_for_slow_headers() {
    let host = with_requests(|limits| limits.header_timeout = SOON).await;
    let mut late = TcpStream::connect(host.url.trim_start_matches("http://")).await.unwrap();
    let head = "POST / HTTP/1.1\r\nhost: a\r\nx-api-key: wrong\r\ncontent-length: 2\r\n\r\n";
    late.write_all(head.as_bytes()).await.unwrap();
    late.readable().await.unwrap();
    late.write_all(b"{}").await.unwrap();
    // Each ends when the time for headers has passed.
    for _ in 0..2 {
        stall(&host, "").await;
    }
    late.write_all(b"GET /ping HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n").await.unwrap();
    let mut replies = String::new();
    in_time(late.read_to_string(&mut replies)).await.unwrap();
    assert!(replies.starts_with("HTTP/1.1 401") && replies.contains("Healthy"), "{replies}");
}

#[tokio::test]
async fn rates_are_kept_per_address_and_per_caller_whatever_forwarding_headers_say() {
    let hourly = |calls| vec![duta::Rate::new(calls, Duration::from_secs(3600))];
    let host =
        with_requests(|limits| (limits.per_ip, limits.per_caller) = (hourly(2), hourly(3))).await;
    for (http, allowed, key) in [
        (host.http.clone(), 2, "per_ip"),
        (host.http_as("a"), 3, "per_caller"),
        (host.http_as("b"), 3, "per_caller"),
    ] {
        for _ in 0..allowed {
            assert_eq!(http.get("/tasks").await.status, 200);
        }
        assert_refused(&http.with("x-forwarded-for", "192.0.2.1").get("/tasks").await, 429, key);
        assert_refused(&http.rpc("ListTasks", json!({})).await, 429, key);
    }
    assert_eq!(host.http.get("/ping").await.status, 200);
}

#[tokio::test]
async fn an_address_that_keeps_guessing_keys_learns_nothing_more() {
    let host =
        with_requests(|limits| limits.failed_sign_ins = vec!["3/day".parse().unwrap()]).await;
    for guess in 0..3 {
        assert_eq!(host.http_as(&guess.to_string()).get("/tasks").await.status, 401);
    }
    for caller in ["wrong", "a"] {
        assert_refused(&host.http_as(caller).get("/tasks").await, 429, "failed_sign_ins");
    }
}

#[tokio::test]
async fn a_caller_s_running_tasks_waiting_tasks_and_streams_are_counted_apart_from_another_s() {
    let host = with_tasks(&Puppet::new(), |limits| {
        (limits.max_running, limits.max_waiting, limits.max_streams) = (1, 2, 1)
    })
    .await;
    let send = async |caller, text| {
        let request = json!({ "message": message(json!({ "text": text })) });
        host.http_as(caller).call("POST /message:send", request).await
    };
    let (a, id) = (host.http_as("a"), host.http_as("a").begin("hold").await);
    assert_refused(&send("a", "quick").await, 429, "max_running");
    assert_eq!(send("b", "quick").await.status, 200);

    let line = format!("GET /tasks/{id}:subscribe");
    let stream = a.events(&line, "").await;
    assert_refused(&a.call(&line, "").await, 429, "max_streams");
    drop(stream);
    until(async || host.service.engine().gauges().streams == 0).await;
    a.events(&line, "").await;
    a.call(&format!("POST /tasks/{id}:cancel"), "").await;

    assert_eq!([send("a", "ask").await.status, send("a", "ask").await.status], [200, 200]);
    assert_refused(&send("a", "read ask").await, 429, "max_waiting");
    assert_eq!(send("b", "ask").await.status, 200);
}

#[tokio::test]
async fn all_callers_together_get_no_more_running_tasks_than_the_server_allows() {
    let host = with_tasks(&Puppet::new(), |limits| {
        (limits.max_running, limits.max_total_running) = (2, 2)
    })
    .await;
    let request = json!({ "message": message(json!({ "text": "quick" })) });
    let send = async || host.http_as("b").call("POST /message:send", request.clone()).await;
    let (id, _) = (host.http_as("a").begin("hold").await, host.http_as("b").begin("hold").await);
    assert_refused(&send().await, 503, "max_total_running");

    host.http_as("a").call(&format!("POST /tasks/{id}:cancel"), "").await;
    assert_eq!(send().await.status, 200);
}

#[tokio::test]
async fn a_turn_that_takes_too_long_or_stores_too_much_is_stopped_and_fails() {
    let puppet = Puppet::new();
    let host = with_tasks(&puppet, |limits| limits.turn_timeout = SOON).await;
    assert!(text(&host.http_as("a").say("hold").await).contains("limits.turn_timeout"));
    until(async || puppet.stops() == 1).await;

    let host = with_tasks(&puppet, |limits| limits.max_task_size = 100_000).await;
    puppet.release();
    let failed = host.http_as("a").say("flood").await;
    assert!(
        state(&failed) == "FAILED"
            && text(&failed).contains("limits.max_task_size")
            && text(&failed).len() < 101_000
    );
    let large = json!({ "message": message(json!({ "text": "x".repeat(100_000) })) });
    assert_refused(
        &host.http_as("a").call("POST /message:send", large).await,
        413,
        "max_task_size",
    );
}

#[tokio::test]
async fn a_task_that_waits_too_long_fails_and_one_that_ended_long_ago_is_purged() {
    let host = with_tasks(&Puppet::new(), |limits| {
        (limits.input_timeout, limits.anonymous_retention) = (SOON, SOON)
    })
    .await;
    let (waiting, anonymous) =
        (host.http_as("a").begin("ask").await, host.http.begin("read it").await);
    assert!(
        text(&host.http_as("a").once(&waiting, "FAILED").await).contains("limits.input_timeout")
    );
    until(async || host.http_as("a").get(&format!("/tasks/{anonymous}")).await.status == 404).await;
    assert_eq!(host.http_as("a").get("/tasks").await.json["totalSize"], 1);

    let host = with_tasks(&Puppet::new(), |limits| limits.retention = SOON).await;
    let order = message(json!({ "text": "order" }));
    host.http_as("a").send(order.clone()).await;
    until(async || host.http_as("a").get("/tasks").await.json["totalSize"] == 0).await;
    assert!(
        host.http_as("a").send(order).await["error"]["message"]
            .as_str()
            .unwrap()
            .contains("already run")
    );
}

#[tokio::test]
async fn a_copy_of_a_message_needs_no_room_and_a_stopped_effect_is_not_called_undone() {
    let host = with_tasks(&Puppet::new(), |limits| limits.max_running = 1).await;
    let hold = json!({ "message": message(json!({ "text": "hold" })), "configuration": { "returnImmediately": true } });
    let first = host.http_as("a").call("POST /message:send", &hold).await.json;
    assert_eq!(host.http_as("a").call("POST /message:send", &hold).await.json, repeated(&first));
    let cancel = format!("POST /tasks/{}:cancel", first["task"]["id"].as_str().unwrap());
    assert!(host.http_as("a").call(&cancel, "").await.text.contains("may have taken effect"));
}

#[tokio::test]
async fn anonymous_messages_cannot_add_up_to_a_large_task() {
    let host = with_requests(|_| {}).await;
    let mut ask = message(json!({ "text": format!("read {} ask", "x".repeat(200_000)) }));
    let mut taken = 0;
    while let Some(task) = host.http.send(ask.clone()).await.get("task") {
        (ask["taskId"], taken) = (task["id"].clone(), taken + 1);
    }
    assert_eq!(taken, 6);
}
