//! Agents that hang, flood, redirect in circles or send junk.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Redirect, Response};
use duta_check::{CheckOptions, CheckReport, CheckStatus};
use futures_util::stream;
use serde_json::json;
use tokio::net::TcpListener;

use crate::{check, outcome};

type Behaviour = fn(&str) -> Option<Response>;

/// Checks an agent whose `behaviour` answers each request body, or hangs by returning `None`. With
/// `has_card`, the agent serves a sound card.
async fn against(has_card: bool, behaviour: Behaviour) -> CheckReport {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let mut card = crate::mock::card(&url);
    card["supportedInterfaces"].as_array_mut().unwrap().truncate(1);
    let answer = async move |request: Request| {
        if has_card && request.uri().path().ends_with("agent-card.json") {
            return axum::Json(card).into_response();
        }
        let body = axum::body::to_bytes(request.into_body(), usize::MAX).await.unwrap();
        match behaviour(str::from_utf8(&body).unwrap()) {
            Some(response) => response,
            None => std::future::pending().await,
        }
    };
    tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
    check(&CheckOptions {
        timeout: Duration::from_secs(20),
        ..CheckOptions::new(duta_client::Client::builder(&url))
    })
    .await
}

fn endless(media_type: &'static str, piece: String) -> Option<Response> {
    let body = Body::from_stream(stream::repeat(Ok::<_, Infallible>(bytes::Bytes::from(piece))));
    Some(([("content-type", media_type)], body).into_response())
}

fn result(request: &str, result: serde_json::Value) -> String {
    let id = serde_json::from_str::<serde_json::Value>(request).unwrap_or_default()["id"].take();
    json!({ "jsonrpc": "2.0", "id": id, "result": result }).to_string()
}

#[tokio::test(flavor = "multi_thread")]
async fn each_fails_at_its_card_and_at_its_interface() {
    let behaviours: [(&str, Behaviour); _] = [
        ("hangs", |_| None),
        ("floods", |_| endless("application/json", " ".repeat(1 << 16))),
        ("has a line without end", |_| endless("text/event-stream", "x".repeat(1 << 16))),
        ("redirects in a circle", |_| Some(Redirect::temporary("/again").into_response())),
        ("sends a page", |_| Some(axum::response::Html("<h1>Hello</h1>").into_response())),
        ("sends bytes", |_| Some(vec![0xff_u8, 0, 0x1b].into_response())),
        ("nests without end", |_| Some("[".repeat(100_000).into_response())),
        ("sends a list", |_| Some(axum::Json([1]).into_response())),
    ];
    let runs = behaviours
        .iter()
        .flat_map(|it| [(it, false, "card.found"), (it, true, "interface.answers")]);
    futures_util::future::join_all(runs.map(async |((name, behaviour), has_card, id)| {
        let report = against(has_card, *behaviour).await;
        assert_eq!(
            outcome(&report, id).status(),
            CheckStatus::Fail,
            "one that {name}: {report:#?}"
        );
        assert_eq!(outcome(&report, "task.get").status(), CheckStatus::Skip, "one that {name}");
    }))
    .await;
}

#[tokio::test]
async fn an_agent_that_answers_everything_with_an_empty_result_fails() {
    let report = against(true, |request| Some(result(request, json!({})).into_response())).await;
    assert_eq!(outcome(&report, "reply.shape").status(), CheckStatus::Fail);
    assert_eq!(outcome(&report, "interface.answers").status(), CheckStatus::Fail);
}

#[tokio::test]
async fn a_message_that_hangs_is_sent_once_and_is_noted() {
    let report = against(true, |request| {
        let error =
            json!({ "jsonrpc": "2.0", "id": 1, "error": { "code": -32001, "message": "" } });
        (!request.contains("hello")).then(|| axum::Json(error).into_response())
    })
    .await;
    assert_eq!(outcome(&report, "send.answers").status(), CheckStatus::Fail);
    assert!(report.notes.iter().any(|note| note.contains("may still be running")), "{report:#?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_without_end_is_cut_off() {
    let report = against(true, |request| {
        let task = |state| json!({ "id": "t", "contextId": "c", "status": { "state": state } });
        let sent = |state| result(request, json!({ "task": task(state) }));
        match request.contains("SendStreamingMessage") {
            true => {
                endless("text/event-stream", format!("data: {}\n\n", sent("TASK_STATE_WORKING")))
            }
            false => Some(sent("TASK_STATE_COMPLETED").into_response()),
        }
    })
    .await;
    assert!(outcome(&report, "stream.complete").detail().contains("used up"), "{report:#?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn half_a_surrogate_pair_in_a_reply_is_reported() {
    const REPLY: &str = r#"{"result": {"message": {"parts": [{"text": "cut \ud83d"}]}}}"#;
    let report = against(true, |_| Some(REPLY.into_response())).await;
    assert!(format!("{report:?}").contains("half a surrogate pair"), "{report:#?}");
}
