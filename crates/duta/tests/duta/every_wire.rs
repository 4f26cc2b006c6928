//! What a card promises, what a message carries and what a limit refuses, on all six wires.

use std::time::Duration;

use duta::types::{Binding, ErrorKind, Json, ListTasksRequest, Message, Part, Version};
use duta::{Client, ClientError, Rate, RequestLimits, Server, TaskLimits};
use duta_server::ServiceExt;
use serde_json::json;

use crate::host::{Host, WIRES, Wire, connect, keys, refusal, run};
use crate::http::until;
use crate::puppet::Puppet;

/// A client that reports a refusal at once, and does not wait it out.
async fn impatient(host: &Host, caller: Option<&str>, wire: Wire) -> Client {
    let builder = Client::builder(&host.url).reconnect_for(Duration::ZERO);
    connect(caller.into_iter().fold(builder, |it, name| it.api_key(format!("key of {name}"))), wire)
        .await
}

#[track_caller]
fn assert_limited<T>(outcome: Result<T, ClientError>, kind: ErrorKind, key: &str) {
    let error = outcome.map(drop).unwrap_err();
    assert!(error.to_string().contains(&format!("limits.{key}")), "{error}");
    assert_eq!(error.retry_after().is_some(), kind == ErrorKind::LimitExceeded, "{error}");
    assert_eq!(refusal::<()>(Err(error)), kind);
}

#[tokio::test]
async fn every_interface_on_every_card_reaches_its_own_agent_in_the_version_that_it_lists() {
    let both = [Version::V1_0, Version::V0_3];
    for (versions, counts) in [(&both[..], [6, 5]), (&both[..1], [3, 3]), (&both[1..], [3, 2])] {
        let agents = [Puppet::new(), Puppet::new()];
        let server = Server::named("one", agents[0].clone()).agent("two", agents[1].clone());
        let host = Host::start(server.root("one").versions(versions.to_vec())).await;
        for path in ["", "/two"] {
            let builder = Client::builder(format!("{}{path}", host.url));
            for interface in builder.card().await.unwrap().supported_interfaces {
                let wire = interface.wire().unwrap();
                assert!(versions.contains(&wire.1));
                let client = connect(builder.clone(), wire).await;
                assert_eq!(run(&client, "hello").await.text(), "hello");
                assert_eq!(*client.interface(), interface);
            }
        }
        assert_eq!(agents.each_ref().map(Puppet::runs), counts);
    }
}

#[tokio::test]
async fn files_data_and_metadata_go_in_on_any_wire_and_come_out_on_any_other() {
    let host = Host::start(Puppet::new().server()).await;
    let mut sent = Message::user([
        Part::text("mirror").with_metadata("lang", json!("en")),
        Part::raw(Vec::from_iter(0..=255)).with_filename("é.bin").with_media_type("text/plain"),
        Part::raw(Vec::new()),
        Part::url("https://example.com/a.pdf").with_filename("a.pdf"),
        Part::data(json!({ "a": [1, -2.5, null, true, "x", {}], "n": 9_007_199_254_740_992_u64 })),
        Part::data(json!([1])),
        Part::data(json!(null)),
    ]);
    sent.metadata.insert("k".to_owned(), json!({ "deep": [[]] }).into());
    for wire in WIRES {
        let task = run(&host.client(wire).await, sent.clone()).await;
        assert_eq!(
            (&task.artifacts[0].parts, &task.history[0].metadata),
            (&sent.parts, &sent.metadata)
        );
        for other in WIRES {
            assert_eq!(host.client(other).await.get_task(&*task.id).await.unwrap(), task);
        }
    }
}

#[tokio::test]
async fn numbers_are_exact_in_json_and_doubles_in_protobuf_where_whole_ones_print_as_integers() {
    let host = Host::start(Puppet::new().server()).await;
    let with_data =
        |text| Message::user([Part::text("mirror"), Part::data(Json::parse(text).unwrap())]);
    let exact = r#"{"big":9007199254740993,"f":1.0,"n":1}"#;
    for wire in WIRES {
        let task = run(&host.client(wire).await, with_data(exact)).await;
        let doubles = r#"{"big":9007199254740992,"f":1,"n":1}"#;
        let expected = if wire.0 == Binding::Grpc { doubles } else { exact };
        assert_eq!(task.artifacts[0].parts[1].as_data().unwrap().as_str(), expected);
        assert!(host.http.get(&format!("/tasks/{}", task.id)).await.text.contains(expected));
    }
    let beyond = run(&host.client(WIRES[0]).await, with_data("[1e999]")).await;
    let grpc = host.client((Binding::Grpc, Version::V1_0)).await;
    assert_eq!(refusal(grpc.get_task(&*beyond.id).await), ErrorKind::ContentTypeNotSupported);
}

#[tokio::test]
async fn data_may_nest_as_deeply_on_one_wire_as_on_another() {
    let host = Host::start(Puppet::new().server()).await;
    let nested = |levels| {
        let data = (0..levels).fold(json!(1), |inner, _| json!({ "a": inner }));
        Message::user([Part::text("mirror"), Part::data(data)])
    };
    for wire in WIRES {
        let client = host.client(wire).await;
        assert_eq!(run(&client, nested(123)).await.artifacts[0].parts, nested(123).parts);
        assert_eq!(refusal(client.send(nested(125)).await), ErrorKind::Parse);
    }
}

#[tokio::test]
async fn a_list_is_the_caller_s_own_on_each_wire_that_has_one() {
    let host = Host::start(Puppet::new().server().auth(keys())).await;
    let task = run(&host.client_as("a", WIRES[0]).await, "mine").await;
    for wire in WIRES {
        let list = async |caller| {
            let page =
                host.client_as(caller, wire).await.list_tasks(ListTasksRequest::default()).await;
            page.map(|page| page.tasks.into_iter().map(|task| task.id).collect::<Vec<_>>())
        };
        if matches!(wire, (Binding::JsonRpc | Binding::Grpc, Version::V0_3)) {
            assert_eq!(refusal(list("a").await), ErrorKind::UnsupportedOperation);
        } else {
            assert_eq!(
                [list("a").await.unwrap(), list("b").await.unwrap()],
                [vec![task.id.clone()], vec![]]
            );
        }
        for caller in [None, Some("nobody")] {
            let stranger = impatient(&host, caller, wire).await;
            assert_eq!(refusal(stranger.get_task(&*task.id).await), ErrorKind::Unauthenticated);
        }
    }
}

#[tokio::test]
async fn a_large_body_is_refused_by_its_caller_s_limit() {
    let mut limits = RequestLimits::default();
    (limits.max_body, limits.max_anonymous_body) = (200_000, 2000);
    let puppet = Puppet::new();
    let host = Host::start(puppet.server().auth(keys().public(true)).request_limits(limits)).await;
    let text = |bytes| format!("read {}", "x".repeat(bytes));
    for wire in WIRES {
        for (caller, limit, key) in
            [(Some("a"), 200_000, "max_body"), (None, 2000, "max_anonymous_body")]
        {
            let client = impatient(&host, caller, wire).await;
            assert_limited(client.send(text(limit)).await, ErrorKind::TooLarge, key);
            assert_limited(client.stream(text(limit * 5)).await, ErrorKind::TooLarge, key);
            assert_eq!(run(&client, text(limit - 500)).await.text(), text(limit - 500));
        }
    }
    assert_eq!(puppet.runs(), 2 * WIRES.len());
}

#[tokio::test]
async fn one_rate_counts_the_calls_of_all_wires() {
    let mut limits = RequestLimits::default();
    let hourly = vec![Rate::new(6, Duration::from_secs(3600))];
    (limits.per_ip, limits.per_caller) = (hourly.clone(), hourly);
    let host =
        Host::start(Puppet::new().server().auth(keys().public(true)).request_limits(limits)).await;
    for (caller, key) in [(None, "per_ip"), (Some("a"), "per_caller")] {
        for wire in WIRES {
            run(&impatient(&host, caller, wire).await, "read it").await;
        }
        for wire in WIRES {
            let outcome = impatient(&host, caller, wire).await.send("read it").await;
            assert!(outcome.as_ref().unwrap_err().retry_after() > Some(Duration::from_secs(60)));
            assert_limited(outcome, ErrorKind::LimitExceeded, key);
        }
    }
}

#[tokio::test]
async fn a_stream_on_any_wire_counts_against_all_until_it_is_dropped() {
    let mut limits = TaskLimits::default();
    (limits.max_streams, limits.max_running) = (1, 1);
    let host = Host::start(Puppet::new().server().auth(keys()).task_limits(limits)).await;
    let id = host.http_as("a").begin("hold").await;
    for wire in WIRES {
        let client = impatient(&host, Some("a"), wire).await;
        assert_limited(client.send("more").await, ErrorKind::LimitExceeded, "max_running");
        let stream = client.subscribe(&*id).await.unwrap();
        for other in WIRES {
            let outcome = impatient(&host, Some("a"), other).await.subscribe(&*id).await;
            assert_limited(outcome, ErrorKind::LimitExceeded, "max_streams");
        }
        drop(stream);
        until(async || host.service.engine().gauges().streams == 0).await;
    }
}
