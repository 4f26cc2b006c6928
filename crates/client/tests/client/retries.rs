//! Which calls are made again, when, and on which interface.

use std::time::{Duration, Instant, SystemTime};

use axum::response::Response;
use duta_client::ClientErrorKind::*;
use duta_types::{Binding, ErrorExt, ErrorJson, ErrorKind};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::mock::*;

fn busy(code: u16, wait: &str) -> Response {
    with_header(status(code, json!({})), "retry-after", wait)
}

fn done() -> Response {
    ok(json!({ "task": task("COMPLETED", &["done"]) }))
}

/// A reply that breaks off.
fn cut() -> Response {
    sse(String::new(), Then::Break)
}

/// An agent whose card lists JSON-RPC at `first`, and then its own HTTP+JSON.
async fn behind<const N: usize>(first: &str, replies: [Response; N]) -> Mock {
    let mock = Mock::agent(&[RPC, REST], replies).await;
    mock.edit_card(|card| card["supportedInterfaces"][0]["url"] = json!(first));
    mock
}

#[tokio::test]
async fn a_send_that_is_told_to_wait_is_sent_again_unchanged_and_no_sooner() {
    let mock = Mock::agent(&[REST, RPC], [busy(429, "1"), done()]).await;
    let (client, started) = (mock.client().await, Instant::now());
    assert_eq!(client.send("book").await.unwrap().text(), "done");
    assert!(started.elapsed() >= Duration::from_secs(1));
    assert_eq!(mock.calls()[0].body, mock.calls()[1].body);
}

#[tokio::test]
async fn a_wait_that_is_too_long_is_left_to_the_caller() {
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(7200));
    for wait in ["7200", &date, &u64::MAX.to_string()] {
        let mock = Mock::agent(&[RPC], [busy(429, wait)]).await;
        let error = mock.client().await.send("book").await.unwrap_err();
        assert_eq!((error.kind(), mock.calls().len()), (Protocol(ErrorKind::LimitExceeded), 1));
        assert!(error.retry_after().unwrap() > Duration::from_secs(3600));
    }
}

#[tokio::test]
async fn a_card_is_waited_for_too() {
    let mock = Mock::start().await;
    mock.reply(busy(503, "0"));
    mock.reply(ok(card(&mock.url, &[RPC])));
    assert_eq!(mock.builder().card().await.unwrap().name, "Mock");
}

#[tokio::test]
async fn a_read_is_made_again_but_not_for_ever() {
    let mock = Mock::agent(&[REST], [cut(), busy(503, "0"), ok(task("WORKING", &[]))]).await;
    assert_eq!(mock.client().await.get_task("t").await.unwrap().id, "t");
    let mock = Mock::agent(&[REST], [(); 9].map(|()| status(503, json!({})))).await;
    assert_eq!(kind(mock.client().await.get_task("t").await), Protocol(ErrorKind::Unavailable));
    assert_eq!(mock.calls().len(), 3);
}

#[tokio::test]
async fn a_send_that_may_have_run_is_never_repeated_and_its_outcome_is_unknown() {
    for streams in [false, true] {
        for reply in [cut(), status(502, json!({})), status(504, json!({})), busy(503, "0")] {
            let (first, second) = (Mock::start().await, Mock::start().await);
            first.reply(reply);
            second.serve_card(card(&second.url, &[RPC, REST]));
            second.edit_card(|card| card["supportedInterfaces"][0]["url"] = json!(first.url));
            let client = second.client().await;
            let error = match streams {
                true => client.stream("book").await.unwrap_err(),
                false => client.send("book").await.unwrap_err(),
            };
            assert_eq!(error.kind(), OutcomeUnknown, "{error}");
            assert_eq!((first.calls().len(), second.calls().len()), (1, 0));
            let sent = &first.calls()[0].json()["params"]["message"]["messageId"];
            assert_eq!(error.message_id(), sent.as_str());
        }
    }
    let mock = Mock::agent(&[REST], [sse(String::new(), Then::Close)]).await;
    assert_eq!(kind(mock.client().await.stream("book").await), OutcomeUnknown);
}

#[tokio::test]
async fn a_send_that_loses_its_task_does_not_pass_for_one_that_was_never_sent() {
    let mock = Mock::agent(&[REST], [ok(json!({ "task": task("WORKING", &[]) })), cut()]).await;
    let client = mock.builder().reconnect_for(Duration::ZERO).connect().await.unwrap();
    let error = client.send("book").await.unwrap_err();
    assert!(error.kind() == OutcomeUnknown && error.to_string().contains("the task t,"), "{error}");
}

#[tokio::test]
async fn a_send_goes_to_the_next_interface_if_the_first_is_closed_or_not_served() {
    let ((_socket, closed), missing) = (closed_port(), Mock::start().await);
    let old = Mock::start().await;
    old.reply(ok(failure(-32009)));
    for first in [&closed, &missing.url, &old.url] {
        let mock = behind(first, [done(), done()]).await;
        let client = mock.client().await;
        for _ in 0..2 {
            assert_eq!(client.send("book").await.unwrap().text(), "done");
        }
        assert_eq!(client.interface().wire().unwrap().0, Binding::HttpJson);
    }
    assert_eq!((missing.calls().len(), old.calls().len()), (1, 1));
}

#[tokio::test]
async fn clients_that_are_made_from_one_share_its_failover() {
    let missing = Mock::start().await;
    let mock = behind(&missing.url, [done(), done()]).await;
    let client = mock.client().await;
    for _ in 0..2 {
        let traced = client.in_trace("", None).unwrap();
        assert_eq!(traced.send("book").await.unwrap().text(), "done");
    }
    assert_eq!(missing.calls().len(), 1);
}

#[tokio::test]
async fn a_read_goes_to_the_next_interface_after_any_outage_but_not_after_an_answer() {
    let first = Mock::start().await;
    let mock = behind(&first.url, [ok(task("WORKING", &[]))]).await;
    first.reply(ok(failure(-32001)));
    first.reply(status(502, json!({})));
    let client = mock.client().await;
    assert_eq!(kind(client.get_task("t").await), Protocol(ErrorKind::TaskNotFound));
    assert_eq!(client.get_task("t").await.unwrap().id, "t");
}

#[tokio::test]
async fn an_agent_that_is_closed_everywhere_is_unreachable() {
    let (_socket, closed) = closed_port();
    let mock = Mock::start().await;
    mock.serve_card(card(&closed, &[RPC, REST]));
    assert_eq!(kind(mock.client().await.send("book").await), Unreachable);
}

#[tokio::test]
async fn a_send_that_is_answered_with_a_crash_or_half_a_reply_has_an_unknown_outcome() {
    for wire in [RPC, REST] {
        let half = Response::new(r#"{"result": {"task": {"id""#.into());
        for reply in [status(500, json!("oops")), half] {
            let mock = Mock::agent(&[wire], [reply]).await;
            let error = mock.client().await.send("book").await.unwrap_err();
            assert!(error.kind() == OutcomeUnknown && error.message_id().is_some(), "{error}");
            assert_eq!(mock.calls().len(), 1);
        }
    }
}

#[tokio::test]
async fn a_task_that_a_503_names_as_accepted_is_followed_and_not_sent_again() {
    let error = duta_types::Error::new(ErrorKind::Unavailable, "stopping").with_accepted_task("t");
    let replies = || [status(503, error.to_http_json()), cut(), ok(task("COMPLETED", &["done"]))];
    let mock = Mock::agent(&[REST], replies()).await;
    assert_eq!(mock.client().await.send("book").await.unwrap().text(), "done");
    assert_eq!(mock.lines(), ["POST /message:send", "GET /tasks/t", "GET /tasks/t"]);

    let mock = Mock::agent(&[REST], replies()).await;
    let first = mock.client().await.stream("book").await.unwrap().next().await.unwrap().unwrap();
    assert!(first.state().unwrap().is_terminal());

    let mock = Mock::agent(&[REST], [status(503, error.to_http_json())]).await;
    assert_eq!(kind(mock.client().await.send("book").await), OutcomeUnknown);
}

#[tokio::test]
async fn a_send_is_made_again_after_a_503_that_says_that_it_never_ran() {
    let error = duta_types::Error::new(ErrorKind::Unavailable, "down").before_any_work();
    let mock = Mock::agent(&[REST], [status(503, error.to_http_json()), done()]).await;
    assert_eq!(mock.client().await.send("book").await.unwrap().text(), "done");
    assert_eq!(mock.lines(), ["POST /message:send"; 2]);
}

#[tokio::test]
async fn a_send_goes_to_the_next_interface_after_a_501() {
    let first = Mock::start().await;
    first.reply(status(501, json!("no")));
    let mock = behind(&first.url, [done()]).await;
    assert_eq!(mock.client().await.send("book").await.unwrap().text(), "done");
}

#[tokio::test]
async fn a_send_goes_to_the_next_interface_if_the_grpc_port_speaks_only_http_1() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mock = behind(&listener.local_addr().unwrap().to_string(), [done()]).await;
    mock.edit_card(|card| card["supportedInterfaces"][0]["protocolBinding"] = json!("GRPC"));
    tokio::spawn(async move {
        while let Ok((mut peer, _)) = listener.accept().await {
            let _ = peer.read(&mut [0; 4096]).await;
            let _ = peer
                .write_all(b"HTTP/1.1 400 No\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
                .await;
        }
    });
    assert_eq!(mock.client().await.send("book").await.unwrap().text(), "done");
}
