//! Each way out, with no exporter: the trace goes on just as it came.

use serde_json::{Value, json};
use tokio::net::TcpSocket;

use super::{OTHER, PARENT, STATE, TELLER, told, traced, with_webhook};
use crate::call::mock::{CARD, Mock, RPC, Seen, ok, result, task};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::http::{Http, message, state, text, until};
use crate::serve::inbox::Inbox;
use crate::serve::mcp_source::Site;

#[track_caller]
fn assert_traced(seen: &Seen) {
    let sent = ["traceparent", "tracestate"]
        .map(|name| seen.headers.get_all(name).iter().collect::<Vec<_>>());
    assert_eq!(sent, [[PARENT], [STATE]], "{seen:?}");
}

#[tokio::test]
async fn an_api_gets_the_trace_and_no_input_can_set_it() {
    let (api, shell) = (Mock::start().await, Shell::new());
    let parameters = ["Traceparent", "tracestate", "x-own"]
        .map(|name| json!({ "name": name, "in": "header", "schema": { "type": "string" } }));
    let get = json!({ "operationId": "look", "parameters": parameters });
    let document =
        json!({ "openapi": "3.0.3", "info": { "title": "A" }, "paths": { "/a": { "get": get } } });
    shell.write("work/api.json", document.to_string());
    let line = format!("serve --openapi api.json --base-url {}", api.url);
    let served = Served::start(&shell, &line).await;
    api.reply(ok(json!({})));
    assert_eq!(state(&traced(&served).say("look x-own=1").await), "COMPLETED");
    assert_traced(&api.calls()[0]);

    let input = json!({ "Traceparent": OTHER, "tracestate": "forged=1" });
    let forged = message(json!({ "data": { "skill": "look", "input": input } }));
    Http::new(&served.url).send(forged).await;
    let sent = format!("{:?}", api.calls());
    assert!(!sent.contains(OTHER) && !sent.contains("forged"), "{sent}");
}

#[tokio::test]
async fn an_mcp_server_gets_it_with_each_request_of_a_call() {
    for transport in ["stdio", "http"] {
        let site = Site::new(&format!("mock.py {transport} new")).await;
        let (served, _) = site.serve("").await;
        let asked = traced(&served).say("task").await;
        assert_eq!(state(&asked), "INPUT_REQUIRED");
        let id = asked["task"]["id"].as_str().unwrap();
        Http::new(&served.url).call(&format!("POST /tasks/{id}:cancel"), "{}").await;
        until(async || !site.seen("tasks/cancel").is_empty()).await;
        for method in ["tools/call", "tasks/get", "tasks/cancel"] {
            let seen = site.seen(method).remove(0);
            let headers = (transport == "http").then(|| &seen["headers"]);
            for place in headers.into_iter().chain([&seen["params"]["_meta"]]) {
                assert_eq!(
                    [&place["traceparent"], &place["tracestate"]],
                    [PARENT, STATE],
                    "{seen}"
                );
            }
        }
        assert!(site.seen("tools/list").iter().all(|it| !it.to_string().contains(PARENT)));
    }
}

#[tokio::test]
async fn an_upstream_gets_it_on_all_six_wires() {
    let shell = Shell::new();
    let back = Served::config(&shell, TELLER).await;
    let card = Http::new(&back.url).get(CARD).await.json;
    let mut tried = 0;
    for version in ["1.0", "0.3"] {
        let interfaces = card["supportedInterfaces"].as_array().unwrap().iter();
        for interface in interfaces.filter(|interface| interface["protocolVersion"] == version) {
            let (signpost, shell) = (Mock::start().await, Shell::new());
            signpost.serve_card(json!({ "name": "One wire", "supportedInterfaces": [interface] }));
            let line = format!("serve --upstream {} --egress-allow 127.0.0.1", signpost.url);
            let front = Served::start(&shell, &line).await;
            assert_eq!(text(&traced(&front).say("go").await), told(), "{interface}");
            tried += 1;
        }
    }
    assert_eq!(tried, 6);
}

#[tokio::test]
async fn an_upstream_gets_it_with_a_poll_and_a_cancel() {
    let replies = [
        json!({ "task": task("WORKING", &[]) }),
        task("INPUT_REQUIRED", &[]),
        task("CANCELED", &[]),
    ];
    let upstream = Mock::agent(&[RPC], replies.map(|reply| ok(result(reply)))).await;
    upstream.edit_card(|card| card["capabilities"] = json!({}));
    let shell = Shell::new();
    let served = Served::start(&shell, &format!("serve --upstream {}", upstream.url)).await;
    let id = traced(&served).say("go").await["task"]["id"].as_str().unwrap().to_owned();
    Http::new(&served.url).call(&format!("POST /tasks/{id}:cancel"), "{}").await;
    until(async || upstream.calls().len() == 3).await;
    assert_eq!(Value::from(upstream.methods()), json!(["SendMessage", "GetTask", "CancelTask"]));
    upstream.calls().iter().for_each(assert_traced);
}

#[tokio::test]
async fn a_webhook_gets_it_after_a_kill() {
    // Bound but not listening, so connections are refused and the port stays ours.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let (shell, address) = (Shell::new(), socket.local_addr().unwrap());
    let line = format!("serve --echo --egress-allow {address}");
    let served = Served::start(&shell, &line).await;
    let request = with_webhook(&format!("http://{address}/hook"));
    assert_eq!(state(&traced(&served).call("POST /message:send", request).await.json), "COMPLETED");
    served.kill().await;

    let inbox = Inbox::on(socket.listen(16).unwrap());
    let _served = Served::start(&shell, &line).await;
    for post in inbox.until("/hook", "COMPLETED").await {
        assert_eq!([post.header("traceparent"), post.header("tracestate")], [PARENT, STATE]);
    }
}
