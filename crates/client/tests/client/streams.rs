//! Following a task: streams, where they end, and how a lost one is made up for.

use std::time::Duration;

use axum::response::Response;
use duta_client::ClientErrorKind::*;
use duta_client::{ClientError, Events};
use duta_types::{ErrorKind, Message, StreamResponse, Task, TaskState};
use serde_json::{Value, json};

use crate::mock::*;

fn snapshot(state: &str, chunks: &[&str]) -> Value {
    json!({ "task": task(state, chunks) })
}

fn update(state: &str) -> Value {
    json!({ "statusUpdate": { "taskId": "t", "status": { "state": format!("TASK_STATE_{state}") } } })
}

fn chunk(text: &str) -> Value {
    let artifact = json!({ "artifactId": "a", "parts": [{ "text": text }] });
    json!({ "artifactUpdate": { "taskId": "t", "artifact": artifact, "append": true } })
}

fn stream<const N: usize>(events: [Value; N], then: Then) -> Response {
    sse(events.map(|event| format!("data: {event}\n\n")).concat(), then)
}

fn numbered<const N: usize>(events: [(u8, Value); N], then: Then) -> Response {
    let frame = |(id, event)| format!("id: {id}\r\ndata: {event}\r\n\r\n: keep-alive\r\n\r\n");
    sse(events.map(frame).concat(), then)
}

/// How many events there were, and the state and text that they add up to.
async fn fold(mut events: Events) -> Result<(usize, TaskState, String), ClientError> {
    let (mut count, mut task) = (0, Task::default());
    while let Some(event) = events.next().await {
        task.apply(event?);
        count += 1;
    }
    Ok((count, task.status.state, task.text()))
}

async fn streamed(mock: &Mock) -> Result<(usize, TaskState, String), ClientError> {
    fold(mock.client().await.stream("go").await?).await
}

fn completed(events: usize, text: &str) -> (usize, TaskState, String) {
    (events, TaskState::Completed, text.to_owned())
}

#[tokio::test]
async fn a_stream_ends_with_its_turn_even_if_the_agent_leaves_it_open() {
    for (name, state) in
        [("FAILED", TaskState::Failed), ("INPUT_REQUIRED", TaskState::InputRequired)]
    {
        let events = [snapshot("WORKING", &[]), chunk("a"), update(name)];
        let mock = Mock::agent(&[REST], [stream(events, Then::StayOpen)]).await;
        assert_eq!(streamed(&mock).await.unwrap(), (3, state, "a".to_owned()));
    }
}

#[tokio::test]
async fn a_direct_reply_is_the_whole_stream() {
    let message = json!({ "message": { "role": "ROLE_AGENT", "parts": [{ "text": "hi" }] } });
    let mock = Mock::agent(&[RPC], [stream([result(message)], Then::StayOpen)]).await;
    let mut events = mock.client().await.stream("go").await.unwrap();
    assert!(matches!(events.next().await, Some(Ok(StreamResponse::Message(_)))));
    assert!(events.next().await.is_none() && events.next().await.is_none());
}

#[tokio::test]
async fn a_stream_goes_on_after_authorisation_out_of_band_and_may_close_before_it() {
    let waiting = || [snapshot("WORKING", &[]), update("AUTH_REQUIRED")];
    let [first, second] = waiting();
    let granted = stream([first, second, chunk("a"), update("COMPLETED")], Then::Close);
    let mock = Mock::agent(&[REST], [granted, stream(waiting(), Then::Close)]).await;
    assert_eq!(streamed(&mock).await.unwrap(), completed(4, "a"));
    assert_eq!(streamed(&mock).await.unwrap().1, TaskState::AuthRequired);
}

#[tokio::test]
async fn the_pause_that_a_follow_up_answers_does_not_end_its_stream() {
    let events = [snapshot("INPUT_REQUIRED", &[]), chunk("a"), update("COMPLETED")];
    let mock = Mock::agent(&[REST], [stream(events, Then::Close)]).await;
    let mut answer = Message::user(["yes"]);
    answer.task_id = "t".to_owned();
    let events = mock.client().await.stream(answer).await.unwrap();
    assert_eq!(fold(events).await.unwrap(), completed(3, "a"));
}

#[tokio::test]
async fn a_numbered_stream_resumes_with_nothing_lost_or_repeated() {
    let first = numbered([(1, snapshot("WORKING", &[])), (3, chunk("a"))], Then::Break);
    let replay = [(3, snapshot("WORKING", &["a"])), (4, chunk("b")), (5, update("COMPLETED"))];
    let replies = [first, status(503, json!({})), numbered(replay, Then::Close)];
    let mock = Mock::agent(&[REST], replies).await;
    assert_eq!(streamed(&mock).await.unwrap(), completed(4, "ab"));
    assert_eq!(mock.lines()[2], "POST /tasks/t:subscribe");
    assert_eq!(mock.calls()[2].header("last-event-id"), Some("3"));
}

#[tokio::test]
async fn a_stream_that_ends_or_fails_while_its_task_works_is_subscribed_to_again() {
    let start = || result(snapshot("WORKING", &[]));
    for (first, events) in [
        (stream([start()], Then::Close), 4),
        (stream([start()], Then::Break), 4),
        (stream([start(), failure(-32603)], Then::StayOpen), 5),
    ] {
        let rest = [snapshot("WORKING", &["a"]), chunk("b"), update("COMPLETED")].map(result);
        let mock = Mock::agent(&[RPC], [first, stream(rest, Then::Close)]).await;
        assert_eq!(streamed(&mock).await.unwrap(), completed(events, "ab"));
        assert_eq!(mock.methods(), ["SendStreamingMessage", "SubscribeToTask"]);
        assert_eq!(mock.calls()[1].header("last-event-id"), None);
    }
}

#[tokio::test]
async fn a_task_is_polled_where_subscribing_is_refused_or_would_leave_a_gap() {
    for subscription in [
        ok(failure(-32601)),
        stream([failure(-32004)], Then::Close),
        stream([], Then::Close),
        stream([result(chunk("b"))], Then::StayOpen),
    ] {
        let first = stream([result(snapshot("WORKING", &[]))], Then::Close);
        let mock = Mock::agent(&[RPC], [first, subscription]).await;
        for (state, chunks) in
            [("WORKING", &["a"][..]), ("WORKING", &["a"]), ("COMPLETED", &["ab"])]
        {
            mock.reply(ok(result(task(state, chunks))));
        }
        assert_eq!(streamed(&mock).await.unwrap(), completed(3, "ab"));
        assert_eq!(mock.methods()[1..], ["SubscribeToTask", "GetTask", "GetTask", "GetTask"]);
    }
}

#[tokio::test]
async fn an_agent_that_does_not_stream_is_polled() {
    let replies = [ok(snapshot("SUBMITTED", &[])), ok(task("COMPLETED", &["a"]))];
    let mock = Mock::agent(&[REST], replies).await;
    mock.edit_card(|card| card["capabilities"] = json!({}));
    assert_eq!(streamed(&mock).await.unwrap(), completed(2, "a"));
    assert_eq!(mock.lines(), ["POST /message:send", "GET /tasks/t"]);
}

#[tokio::test]
async fn following_ends_in_an_error_when_the_agent_stays_away_or_forgets_the_task() {
    let first = || stream([result(snapshot("WORKING", &[]))], Then::Close);
    let mock = Mock::agent(&[RPC], [first(), ok(failure(-32001)), ok(failure(-32001))]).await;
    assert_eq!(kind(streamed(&mock).await), Protocol(ErrorKind::TaskNotFound));

    let mock = Mock::agent(&[RPC], [first(), status(503, json!({}))]).await;
    let client = mock.builder().reconnect_for(Duration::ZERO).connect().await.unwrap();
    let followed = fold(client.stream("go").await.unwrap()).await;
    assert_eq!(kind(followed), Protocol(ErrorKind::Unavailable));
}

#[tokio::test]
async fn a_refusal_in_place_of_the_first_event_fails_the_call() {
    let details = json!([{ "reason": "TASK_NOT_FOUND" }]);
    let rest = json!({ "error": { "code": 404, "details": details } });
    for (wire, refusal) in [(RPC, failure(-32001)), (REST, rest)] {
        let replies = [ok(refusal.clone()), stream([refusal], Then::Close)];
        let client = Mock::agent(&[wire], replies).await.client().await;
        for _ in 0..2 {
            assert_eq!(kind(client.stream("go").await), Protocol(ErrorKind::TaskNotFound));
        }
    }
}

#[tokio::test]
async fn subscribing_tries_the_other_verb_on_404_or_405() {
    for code in [404, 405] {
        let events = stream([snapshot("WORKING", &["a"]), update("COMPLETED")], Then::Close);
        let mock = Mock::agent(&[REST], [status(code, json!({})), events]).await;
        let events = mock.client().await.subscribe("t").await.unwrap();
        assert_eq!(fold(events).await.unwrap(), completed(2, "a"));
        assert_eq!(mock.lines(), ["POST /tasks/t:subscribe", "GET /tasks/t:subscribe"]);
    }
}

#[tokio::test]
async fn subscribing_to_an_ended_task_gives_that_task() {
    let replies = [ok(failure(-32004)), ok(result(task("COMPLETED", &["a"])))];
    let client = Mock::agent(&[RPC], replies).await.client().await;
    assert_eq!(fold(client.subscribe("t").await.unwrap()).await.unwrap(), completed(1, "a"));
}

#[tokio::test]
async fn the_limit_holds_for_each_event_and_stops_a_line_without_end() {
    let large = "x".repeat(1 << 20);
    let events = [snapshot("WORKING", &[]), chunk(&large), chunk(&large), update("COMPLETED")];
    let endless = format!("data: {}\n\ndata: {large}{large}", snapshot("WORKING", &[]));
    let replies = [stream(events, Then::Close), sse(endless, Then::StayOpen)];
    let mock = Mock::agent(&[REST], replies).await;
    let client = mock.builder().max_reply(large.len() + 200).connect().await.unwrap();
    let (_, _, text) = fold(client.stream("go").await.unwrap()).await.unwrap();
    assert_eq!(text.len(), 2 << 20);
    assert_eq!(kind(fold(client.stream("go").await.unwrap()).await), TooLarge);
}

#[tokio::test]
async fn a_stream_without_end_is_stopped_though_each_event_is_small() {
    for event in [chunk("a"), update("WORKING")] {
        let events = std::iter::once(snapshot("WORKING", &[])).chain(std::iter::repeat(event));
        let lines = events.map(|event| Ok::<_, std::io::Error>(format!("data: {event}\n\n")));
        let body = axum::body::Body::from_stream(futures_util::stream::iter(lines));
        let endless = with_header(Response::new(body), "content-type", "text/event-stream");
        let mock = Mock::agent(&[REST], [endless]).await;
        let client = mock.builder().max_reply(10_000).connect().await.unwrap();
        assert_eq!(kind(fold(client.stream("go").await.unwrap()).await), TooLarge);
    }
}

#[tokio::test]
async fn an_event_that_cannot_be_read_is_an_error_and_not_a_gap() {
    let events = [snapshot("WORKING", &[]), json!({ "statusUpdate": 1 }), update("COMPLETED")];
    let mock = Mock::agent(&[REST], [stream(events, Then::Close)]).await;
    assert_eq!(kind(streamed(&mock).await), Protocol(ErrorKind::InvalidAgentResponse));
}

#[tokio::test]
async fn a_task_is_polled_where_subscriptions_close_with_nothing_but_the_task() {
    let barren = [(); 4].map(|()| stream([snapshot("WORKING", &[])], Then::Close));
    let mock = Mock::agent(&[REST], barren).await;
    mock.reply(ok(task("COMPLETED", &["done"])));
    assert_eq!(streamed(&mock).await.unwrap(), completed(2, "done"));
    assert_eq!(mock.lines().last().unwrap(), "GET /tasks/t");
}

#[tokio::test]
async fn a_task_is_polled_where_only_subscribing_times_out() {
    let mock = Mock::agent(&[REST], [stream([snapshot("WORKING", &[])], Then::Close)]).await;
    let time_out = |calls| (0..calls * 3).for_each(|_| mock.reply(status(504, json!({}))));
    for (calls, state) in [(2, "WORKING"), (1, "COMPLETED")] {
        time_out(calls);
        mock.reply(ok(task(state, &["done"])));
    }
    assert_eq!(streamed(&mock).await.unwrap(), completed(2, "done"));

    time_out(1);
    mock.reply(ok(task("COMPLETED", &["done"])));
    let events = mock.client().await.subscribe("t").await.unwrap();
    assert_eq!(fold(events).await.unwrap(), completed(1, "done"));
}

const DRAFT: (&str, &str) = ("HTTP+JSON", "1.1");

/// `event`, as an agent of A2A 1.1 sends it.
fn at(generation: u8, mut event: Value) -> Value {
    let inner = event.as_object_mut().unwrap().values_mut().next().unwrap();
    inner["generation"] = json!(generation.to_string());
    event
}

#[tokio::test]
async fn in_1_1_a_lost_stream_goes_on_from_its_generation() {
    let first = stream([at(1, snapshot("WORKING", &[])), at(2, chunk("a"))], Then::Break);
    let second = stream([at(3, chunk("b")), at(4, update("COMPLETED"))], Then::Close);
    let mock = Mock::agent(&[DRAFT], [first, second]).await;
    assert_eq!(streamed(&mock).await.unwrap(), completed(4, "ab"));
    assert_eq!(mock.lines()[1], "POST /tasks/t:subscribe?lastSeenGeneration=2");
}

#[tokio::test]
async fn in_1_1_a_gap_is_made_up_for_with_the_whole_task() {
    let unknown = json!({ "laterKind": { "generation": "2" } });
    let first =
        stream([at(1, snapshot("WORKING", &[])), unknown, at(3, chunk("b"))], Then::StayOpen);
    let whole = at(3, snapshot("WORKING", &["a", "b"]));
    let mock =
        Mock::agent(&[DRAFT], [first, stream([whole, at(4, update("COMPLETED"))], Then::Close)])
            .await;
    assert_eq!(streamed(&mock).await.unwrap(), completed(3, "ab"));
    assert_eq!(mock.lines()[1], "POST /tasks/t:subscribe");
}

#[tokio::test]
async fn in_1_1_generations_that_repeat_are_not_relied_on() {
    let events = [at(1, snapshot("WORKING", &[])), at(1, chunk("a")), at(9, chunk("b"))];
    let whole = stream([at(9, snapshot("COMPLETED", &["a", "b"]))], Then::Close);
    let mock = Mock::agent(&[DRAFT], [stream(events, Then::Break), whole]).await;
    assert_eq!(streamed(&mock).await.unwrap(), completed(4, "ab"));
    assert_eq!(mock.lines()[1], "POST /tasks/t:subscribe");
}

#[tokio::test]
async fn in_1_1_a_poll_names_its_generation_and_an_error_event_ends_nothing() {
    let read = |generation, state| ok(at(generation, snapshot(state, &["a"]))["task"].take());
    let mock = Mock::agent(&[DRAFT], [read(2, "WORKING"), read(3, "COMPLETED")]).await;
    assert_eq!(
        fold(mock.client().await.poll("t").await.unwrap()).await.unwrap(),
        completed(2, "a")
    );
    assert_eq!(mock.lines(), ["GET /tasks/t", "GET /tasks/t?currentGeneration=2"]);

    let refusal = json!({ "error": { "code": "UNAVAILABLE", "referenceId": "m" } });
    let events = [at(1, snapshot("WORKING", &["a"])), refusal, at(2, update("COMPLETED"))];
    let mock = Mock::agent(&[DRAFT], [stream(events, Then::Close)]).await;
    assert_eq!((streamed(&mock).await.unwrap(), mock.lines().len()), (completed(3, "a"), 1));
}

#[tokio::test]
async fn an_agent_of_1_0_may_use_the_names_of_1_1_for_its_own_fields() {
    let mut own = snapshot("COMPLETED", &["a"]);
    for (name, value) in
        [("generation", json!("gpt")), ("timeline", json!({})), ("createdAt", json!(7))]
    {
        own["task"][name] = value;
    }
    own["task"]["artifacts"][0]["role"] = json!("summary");
    assert!(duta_types::decode::<StreamResponse>(own.to_string().as_bytes()).is_ok());
    let mock = Mock::agent(&[REST], [stream([own], Then::Close)]).await;
    assert_eq!(streamed(&mock).await.unwrap(), completed(1, "a"));
}
