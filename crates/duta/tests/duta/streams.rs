//! Streams: their order, their ends, and readers that are slow or gone.

use duta::types::{StreamResponse, Task, TaskState};
use duta_server::ServiceExt;
use serde_json::{Value, json};

use crate::host::{Host, WIRES};
use crate::http::{message, state, text, until};
use crate::puppet::Puppet;

fn sending(text: &str) -> Value {
    json!({ "message": message(json!({ "text": text })) })
}

fn chunks(events: &[(Option<u64>, Value)]) -> Vec<&str> {
    events
        .iter()
        .filter_map(|(_, event)| event["artifactUpdate"]["artifact"]["parts"][0]["text"].as_str())
        .collect()
}

#[tokio::test]
async fn on_every_wire_a_stream_begins_with_the_task_and_adds_up_to_what_is_stored() {
    let puppet = Puppet::new();
    let host = Host::start(puppet.server()).await;
    for wire in WIRES {
        let client = host.client(wire).await;
        let mut events = client.stream("trickle").await.unwrap();
        puppet.release();
        let (mut task, mut flags) = (Task::default(), Vec::new());
        while let Some(event) = events.next().await {
            let event = event.unwrap();
            assert_eq!(task.id.is_empty(), matches!(event, StreamResponse::Task(_)));
            if let StreamResponse::ArtifactUpdate(update) = &event {
                flags.push((update.append, update.last_chunk));
            }
            task.apply(event);
        }
        assert_eq!(
            flags,
            [vec![(false, false)], vec![(true, false); 20], vec![(true, true)]].concat()
        );
        assert_eq!(task.status.state, TaskState::Completed);
        assert_eq!(client.get_task(&*task.id).await.unwrap(), task);
    }
}

#[tokio::test]
async fn a_stream_of_0_3_has_no_ids_and_marks_only_its_last_event_final() {
    let host = Host::start(Puppet::new().server()).await;
    let params = json!({ "message": { "messageId": "m", "role": "user", "parts": [{ "kind": "text", "text": "ask" }] } });
    let old = host.http.without("a2a-version").with("accept", "text/event-stream");
    let call =
        |method, params| json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    let events = old.events("POST /", call("message/stream", params)).await.rest().await;
    let seen: Vec<_> = events
        .iter()
        .map(|(id, event)| (*id, state(&event["result"]), event["result"]["final"].as_bool()))
        .collect();
    assert_eq!(
        seen,
        [
            (None, "submitted", None),
            (None, "working", Some(false)),
            (None, "input-required", Some(true))
        ]
    );

    let refused =
        old.events("POST /", call("tasks/resubscribe", json!({ "id": "none" }))).await.rest().await;
    assert_eq!(refused[0].1["error"]["code"], -32001);
}

#[tokio::test]
async fn a_cut_stream_resumes_after_any_event_even_once_its_task_has_ended() {
    let puppet = Puppet::new();
    let host = Host::start(puppet.server()).await;
    let (_, first) =
        host.http.events("POST /message:stream", sending("trickle")).await.next().await.unwrap();
    let id = first["task"]["id"].as_str().unwrap();
    puppet.release();
    let whole = text(&host.http.once(id, "COMPLETED").await);

    let line = format!("GET /tasks/{id}:subscribe");
    for after in 1..=25 {
        let events = host
            .http
            .with("last-event-id", &after.to_string())
            .events(&line, "")
            .await
            .rest()
            .await;
        assert!(events.iter().map(|(id, _)| id.unwrap()).eq(after..=25));
        assert_eq!(text(&events[0].1) + &chunks(&events).concat(), whole);
    }
    assert_eq!(host.http.call(&line, "").await.reason(), "UNSUPPORTED_OPERATION");
    for wrong in ["26", "soon"] {
        assert_eq!(
            host.http.with("last-event-id", wrong).call(&line, "").await.reason(),
            "INVALID_PARAMS"
        );
    }
}

#[tokio::test]
async fn every_subscriber_sees_the_cancel_of_a_silent_agent_by_either_verb() {
    let host = Host::start(Puppet::new().server()).await;
    let id = host.http.begin("hold").await;
    let mut streams = Vec::new();
    for verb in ["GET", "POST"] {
        streams.push(host.http.events(&format!("{verb} /tasks/{id}:subscribe"), "").await);
    }
    host.http.call(&format!("POST /tasks/{id}:cancel"), "").await;
    for stream in &mut streams {
        let events = stream.rest().await;
        assert_eq!(
            events.iter().map(|(_, event)| state(event)).collect::<Vec<_>>(),
            ["WORKING", "CANCELED"]
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_subscriber_that_joins_as_the_task_ends_has_no_gap() {
    let puppet = Puppet::new();
    let host = Host::start(puppet.server()).await;
    for _ in 0..40 {
        let id = host.http.begin("trickle").await;
        puppet.release();
        let reply = host.http.get(&format!("/tasks/{id}:subscribe")).await;
        let whole = text(&host.http.once(&id, "COMPLETED").await);
        if reply.status != 200 {
            assert_eq!(reply.reason(), "UNSUPPORTED_OPERATION");
            continue;
        }
        let data = reply.text.lines().filter_map(|line| line.strip_prefix("data: "));
        let events: Vec<_> = data.map(|data| (None, serde_json::from_str(data).unwrap())).collect();
        assert_eq!(text(&events[0].1) + &chunks(&events).concat(), whole);
        assert_eq!(state(&events.last().unwrap().1), "COMPLETED");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_subscriber_that_does_not_read_delays_nobody_and_misses_nothing() {
    let puppet = Puppet::new();
    let host = Host::start(puppet.server()).await;
    let id = host.http.begin("flood").await;
    until(async || text(&host.http.get(&format!("/tasks/{id}")).await.json) == "start").await;
    let line = format!("GET /tasks/{id}:subscribe");
    let (mut stalled, mut reading) =
        (host.http.events(&line, "").await, host.http.events(&line, "").await);
    puppet.release();

    // 20 MB is more than the sockets hold, so the stalled stream is still open when this one ends.
    let events = reading.rest().await;
    assert!(
        chunks(&events)[..2000]
            .iter()
            .map(|chunk| chunk.trim().parse::<u32>().unwrap())
            .eq(0..2000)
    );
    until(async || host.service.engine().gauges().streams == 1).await;
    assert!(stalled.rest().await == events);
}

#[tokio::test]
async fn a_pause_for_authorization_answers_a_blocking_send_and_leaves_streams_open() {
    let puppet = Puppet::new();
    let host = Host::start(puppet.server()).await;
    let paused = host.http.say("approve").await;
    assert_eq!(state(&paused), "AUTH_REQUIRED");
    puppet.release();
    host.http.once(paused["task"]["id"].as_str().unwrap(), "COMPLETED").await;

    let mut stream = host.http.events("POST /message:stream", sending("approve")).await;
    while state(&stream.next().await.unwrap().1) != "AUTH_REQUIRED" {}
    puppet.release();
    let events = stream.rest().await;
    assert_eq!(
        (state(&events[0].1), chunks(&events), state(&events[2].1)),
        ("WORKING", vec!["approved"], "COMPLETED")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn ten_thousand_waiting_tasks_and_dropped_streams_leave_nothing_in_memory() {
    let host = Host::start(Puppet::new().server()).await;
    let worker = async || {
        for _ in 0..200 {
            let task = host.http.say("read ask").await;
            let line = format!("GET /tasks/{}:subscribe", task["task"]["id"].as_str().unwrap());
            assert_eq!(
                state(&host.http.events(&line, "").await.next().await.unwrap().1),
                "INPUT_REQUIRED"
            );
        }
    };
    futures_util::future::join_all((0..50).map(|_| worker())).await;
    until(async || host.service.engine().gauges() == Default::default()).await;
    assert_eq!(host.http.get("/tasks?pageSize=1").await.json["totalSize"], 10_000);
}
