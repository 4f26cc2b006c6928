//! What only gRPC has: its frames, deadlines, pings, resuming, health and reflection.

use std::io::Write;
use std::time::Duration;

use duta::types::Version;
use duta::{RequestLimits, Server};
use duta_types::grpc;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::host::{Host, keys};
use crate::http::{in_time, message, state, text, until};
use crate::puppet::Puppet;
use crate::rpc::{
    HEALTH_REQUEST, HEALTH_RESPONSE, NEW, OLD, Open, REFLECTION_REQUEST, REFLECTION_RESPONSE, Rpc,
    framed, types,
};

const RESUME: &str = "urn:duta:ext:resume:v1";

fn sending(part: Value) -> Value {
    json!({ "message": message(part) })
}

fn send_bytes(part: Value) -> Vec<u8> {
    types(NEW, "SendMessage").0.encode(&sending(part))
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    framed(1, &encoder.finish().unwrap())
}

#[tokio::test]
async fn a_service_names_its_version_and_a_header_may_only_agree() {
    let host = Host::start(Puppet::new().server()).await;
    let rpc = Rpc::new(&host).await;
    for (service, version, other) in [(NEW, Version::V1_0, "0.3"), (OLD, Version::V0_3, "1.0")] {
        for method in grpc::service(version).methods {
            for wrong in ["99.0", other] {
                let refused =
                    rpc.with("a2a-version", wrong).call(service, method.name, json!({})).await;
                refused.assert_refused(9, &format!("A2A-Version: {version}"));
            }
        }
        for rpc in [rpc.clone(), rpc.with("a2a-version", &format!("{version}.2"))] {
            let missing =
                rpc.call(service, "GetTask", json!({ "id": "x", "name": "tasks/x" })).await;
            assert_eq!(missing.code(), 5);
        }
    }
}

#[tokio::test]
async fn malformed_calls_get_a_status_and_start_nothing() {
    let puppet = Puppet::new();
    let host = Host::start(puppet.server()).await;
    let rpc = Rpc::new(&host).await;
    let good = send_bytes(json!({ "text": "fine" }));
    let nested = |levels| (0..levels).fold(json!(1), |inner, _| json!([inner]));
    for (body, cause) in [
        (Vec::new(), "exactly one"),
        (framed(0, &good).repeat(2), "exactly one"),
        (framed(0, &good)[..9].to_vec(), "exactly one"),
        (b"{\"message\":{}}".to_vec(), "not a gRPC frame"),
        (framed(0, &good[..good.len() - 1]), "ends inside a field"),
        (framed(0, &[0x0a, 1, 0xff]), "not UTF-8"),
        (framed(0, &[0x10, 1]), "wrong wire type"),
        (framed(0, &[]), "message: is required"),
        (framed(0, &send_bytes(json!({}))), "message.parts[0]"),
        (framed(0, &send_bytes(json!({ "data": nested(125) }))), "128"),
        (gzip(&good), "no grpc-encoding"),
    ] {
        rpc.call_raw(NEW, "SendMessage", body).await.assert_refused(3, cause);
    }
    rpc.call(OLD, "GetTask", json!({ "name": "x" })).await.assert_refused(3, "tasks/");
    let soon = rpc.with("grpc-timeout", "soon");
    soon.call_raw(NEW, "SendMessage", framed(0, &good)).await.assert_refused(3, "grpc-timeout");
    for path in [&format!("{NEW}/Nothing"), &format!("{OLD}/ListTasks"), "no.Such/Service"] {
        let unknown = rpc.send(path, framed(0, &[])).await.rest(HEALTH_RESPONSE).await;
        unknown.assert_refused(12, path);
    }
    assert_eq!(puppet.runs(), 0);
    assert_eq!(
        rpc.call(NEW, "SendMessage", sending(json!({ "data": nested(120) }))).await.code(),
        0
    );

    let line = format!("POST /{NEW}/SendMessage");
    assert_eq!(host.http.call(&line, "{}").await.status, 415);
    let old_http = host.http.with("content-type", "application/grpc").call(&line, "").await;
    assert!(old_http.status == 400 && old_http.text.contains("HTTP/2"));
    assert_eq!(host.http.call("POST /index.html", "{}").await.status, 404);
}

#[tokio::test]
async fn gzip_is_read_within_the_limit_and_another_encoding_is_refused_with_the_known_ones() {
    let host = Host::start(Puppet::new().server().auth(keys().public(true))).await;
    let rpc = Rpc::new(&host).await.with("grpc-encoding", "gzip");
    let small = send_bytes(json!({ "text": "read it" }));
    for body in [gzip(&small), framed(0, &small)] {
        assert_eq!(text(&rpc.call_raw(NEW, "SendMessage", body).await.messages[0]), "read it");
    }
    let large = gzip(&send_bytes(json!({ "text": " ".repeat(300_000) })));
    rpc.call_raw(NEW, "SendMessage", large).await.assert_refused(8, "limits.max_anonymous_body");
    rpc.call_raw(NEW, "SendMessage", framed(1, &small)).await.assert_refused(3, "not valid gzip");
    let refused =
        rpc.with("grpc-encoding", "zstd").call_raw(NEW, "SendMessage", gzip(&small)).await;
    refused.assert_refused(12, "zstd");
    assert_eq!(refused.metadata["grpc-accept-encoding"], "identity,gzip");
}

#[tokio::test]
async fn a_deadline_or_a_slow_body_ends_the_call_but_not_a_task() {
    let (puppet, mut limits) = (Puppet::new(), RequestLimits::default());
    limits.body_timeout = Duration::from_secs(1);
    let host = Host::start(puppet.server().request_limits(limits)).await;
    let rpc = Rpc::new(&host).await;
    let (reply, _unsent) = rpc.begin(&format!("{NEW}/GetTask")).await;
    let ended = Open::new(reply).await.rest(HEALTH_RESPONSE).await;
    ended.assert_refused(4, "limits.body_timeout");

    let hurried = rpc.with("grpc-timeout", "1000m");
    let send = hurried.call(NEW, "SendMessage", sending(json!({ "text": "hold" }))).await;
    send.assert_refused(4, "grpc-timeout");
    until(async || puppet.runs() == 1).await;
    let id = host.http.get("/tasks").await.json["tasks"][0]["id"].take();
    let stream = hurried.call(NEW, "SubscribeToTask", json!({ "id": id })).await;
    stream.assert_refused(4, "grpc-timeout");
    puppet.release();
    assert_eq!(text(&host.http.once(id.as_str().unwrap(), "COMPLETED").await), "released");
}

#[tokio::test]
async fn a_tenant_routes_and_signs_nobody_in_and_0_3_reaches_only_the_root() {
    let (one, two) = (Puppet::new(), Puppet::new());
    let server = Server::named("one", one.clone()).agent("two", two.clone()).root("one");
    let host = Host::start(server.auth(keys())).await;
    let rpc = Rpc::new(&host).await;
    let send = async |rpc: &Rpc, tenant| {
        let request = json!({ "tenant": tenant, "message": message(json!({ "text": "a" })) });
        (rpc.call(NEW, "SendMessage", request).await.code(), one.runs(), two.runs())
    };
    assert_eq!(send(&rpc, "two").await, (16, 0, 0));
    let rpc = rpc.with("authorization", "Bearer key of a");
    assert_eq!(send(&rpc, "").await, (0, 1, 0));
    assert_eq!(send(&rpc, "two").await, (0, 1, 1));
    assert_eq!(send(&rpc, "three").await, (3, 1, 1));

    let card = host.http.get("/two/.well-known/agent-card.json").await.json;
    let interfaces = card["supportedInterfaces"].as_array().unwrap().iter();
    let listed =
        interfaces.filter(|it| it["protocolBinding"] == "GRPC" || it["tenant"].is_string());
    let listed: Vec<_> = listed.map(|it| (&it["protocolVersion"], &it["tenant"])).collect();
    assert_eq!(listed, [(&json!("1.0"), &json!("two"))]);

    let mounted = Puppet::new().server().auth(keys()).public_url("https://a.example/agents");
    let card = &mounted.cards("127.0.0.1:0").unwrap()[0].1;
    assert!(!serde_json::to_string(card).unwrap().to_lowercase().contains("grpc"));
}

#[tokio::test]
async fn events_are_numbered_only_when_asked_and_a_stream_resumes_after_any_of_them() {
    let puppet = Puppet::new();
    let host = Host::start(puppet.server()).await;
    let card = host.http.get("/.well-known/agent-card.json").await.json;
    assert_eq!(card["capabilities"]["extensions"][0]["uri"], RESUME);
    let (plain, request) = (Rpc::new(&host).await, || sending(json!({ "text": "trickle" })));
    puppet.release();
    let unasked = plain.call(NEW, "SendStreamingMessage", request()).await;
    assert!(unasked.messages.len() > 20 && !format!("{unasked:?}").contains(RESUME));

    let rpc = plain.with("a2a-extensions", &format!("urn:other, {RESUME}"));
    puppet.release();
    let whole = rpc.call(NEW, "SendStreamingMessage", request()).await;
    assert_eq!(whole.metadata["a2a-extensions"], RESUME);
    let number = |event: &Value| {
        event.as_object().unwrap().values().next().unwrap()["metadata"][RESUME].to_string()
    };
    let id = &whole.messages[0]["task"]["id"];
    for (index, event) in whole.messages.iter().enumerate() {
        let resuming = rpc.with("last-event-id", &number(event));
        let rest = resuming.call(NEW, "SubscribeToTask", json!({ "id": id })).await;
        assert!(rest.messages[0]["task"].is_object() && number(&rest.messages[0]) == number(event));
        assert_eq!((rest.code(), &rest.messages[1..]), (0, &whole.messages[index + 1..]));
    }
    assert!(
        !host.http.get(&format!("/tasks/{}", id.as_str().unwrap())).await.text.contains(RESUME)
    );
}

#[tokio::test]
async fn a_silent_connection_is_pinged() {
    let mut limits = RequestLimits::default();
    limits.header_timeout = Duration::from_secs(600);
    let host = Host::start(Puppet::new().server().request_limits(limits)).await;
    let address = host.url.trim_start_matches("http://");
    let mut socket = tokio::net::TcpStream::connect(address).await.unwrap();
    socket.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0").await.unwrap();
    const PING: u8 = 6;
    let mut head = [0; 9];
    while head[3] != PING {
        in_time(socket.read_exact(&mut head)).await.unwrap();
        socket.read_exact(&mut vec![0; head[2].into()]).await.unwrap();
    }
    assert_eq!(head, [0, 0, 8, PING, 0, 0, 0, 0, 0]);
}

#[tokio::test]
async fn health_needs_no_sign_in_and_follows_ping_as_does_a_stream_s_end() {
    let puppet = Puppet::new();
    let mut host = Host::start(puppet.server().auth(keys())).await;
    let rpc = Rpc::new(&host).await;
    let ask = async |method, service| {
        let request = HEALTH_REQUEST.frame(&json!({ "service": service }));
        rpc.send(&format!("grpc.health.v1.Health/{method}"), request).await
    };
    let status = async |open: &mut Open| open.next(HEALTH_RESPONSE).await.unwrap()["status"].take();
    for service in ["", NEW, OLD] {
        assert_eq!(status(&mut ask("Check", service).await).await, "SERVING");
    }
    assert_eq!(ask("Check", "other").await.rest(HEALTH_RESPONSE).await.code(), 5);
    assert_eq!(status(&mut ask("Watch", "other").await).await, "SERVICE_UNKNOWN");
    let mut watch = ask("Watch", "").await;
    assert_eq!(status(&mut watch).await, "SERVING");

    let waiting = host.http_as("a").say("ask").await["task"]["id"].take();
    let (input, output) = types(NEW, "SubscribeToTask");
    let request = input.frame(&json!({ "id": waiting }));
    let stream =
        rpc.with("x-api-key", "key of a").send(&format!("{NEW}/SubscribeToTask"), request).await;
    host.http_as("a").begin("hold").await;
    host.begin_to_stop();
    assert_eq!(status(&mut watch).await, "NOT_SERVING");
    assert_eq!(status(&mut ask("Check", "").await).await, "NOT_SERVING");
    assert_eq!(host.http.get("/ping").await.status, 503);
    puppet.release();
    let cut = stream.rest(output).await;
    assert_eq!((state(&cut.messages[0]), cut.code()), ("INPUT_REQUIRED", 14));
}

#[tokio::test]
async fn a_version_that_is_off_is_neither_served_nor_reflected() {
    for (version, on, off) in [(Version::V1_0, NEW, OLD), (Version::V0_3, OLD, NEW)] {
        let host = Host::start(Puppet::new().server().versions([version])).await;
        let rpc = Rpc::new(&host).await;
        rpc.call(off, "GetTask", json!({})).await.assert_refused(9, "not served");
        let questions = [
            json!({ "listServices": "" }),
            json!({ "fileContainingSymbol": format!("{on}.GetTask") }),
            json!({ "fileContainingSymbol": off }),
        ];
        let body = questions.each_ref().map(|it| REFLECTION_REQUEST.frame(it));
        for package in ["v1", "v1alpha"] {
            let path = format!("grpc.reflection.{package}.ServerReflection/ServerReflectionInfo");
            let answers = rpc.send(&path, body.concat()).await.rest(REFLECTION_RESPONSE).await;
            let [list, found, missing] = &answers.messages[..] else { panic!("{answers:?}") };
            let services = list["listServicesResponse"]["service"].as_array().unwrap();
            let listed = |name| services.contains(&json!({ "name": name }));
            assert!(listed(on) && !listed(off) && listed("grpc.health.v1.Health"));
            assert!(found["fileDescriptorResponse"]["fileDescriptorProto"][0].is_string());
            assert_eq!(
                (&missing["errorResponse"]["errorCode"], &missing["originalRequest"]),
                (&json!(5), &questions[2])
            );
        }
    }
}
