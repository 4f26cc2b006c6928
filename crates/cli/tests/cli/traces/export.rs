//! Spans, as OpenTelemetry's own package decodes them, and collectors that fail.

use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::collector::{Collector, python, traceparent};
use super::{OTHER, PARENT, STATE, TELLER, TRACE, traced, traced_shell, with_webhook};
use crate::call::mock::closed_port;
use crate::call::shell::{Shell, in_time};
use crate::harness::Served;
use crate::serve::http::{Http, state, text, until};
use crate::serve::inbox::Inbox;

const CALLERS_SPAN: &str = "00f067aa0ba902b7";

async fn audited(shell: &Shell) -> Vec<Value> {
    let export = shell.text("audit export --data-dir .duta").await;
    export.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[tokio::test]
async fn one_trace_runs_from_a_client_through_two_agents_to_an_mcp_server() {
    let mut collector = Collector::start("http").await;
    let (back_shell, front_shell) = (collector.shell("back"), collector.shell("front"));
    let config = format!(
        "[[agents.tools.sources]]\nmcp = {}\nallow_writes = true\n\
         env = {{ OTEL_SERVICE_NAME = 'tool', OTEL_EXPORTER_OTLP_ENDPOINT = '{}' }}",
        json!(python("tool.py")),
        collector.url
    );
    let back = Served::config(&back_shell, &config).await;
    let card = async || Http::new(&back.url).get("/.well-known/agent-card.json").await.text;
    until(async || card().await.contains("shout")).await;
    let config = format!("agents.desk.sources = [{{ upstream = '{}' }}]", back.url);
    let front = Served::config(&front_shell, &config).await;

    let said = traced_shell().text(&format!("send -a {} 'shout words=private'", front.url)).await;
    assert!(said.contains("PRIVATE"), "{said}");
    let of_tool = |span: &Value| span["resource"]["service.name"] == "tool";
    let leaf = collector.find(|span| of_tool(span) && span["name"] == "tools/call shout").await;
    assert_eq!((&leaf["trace"], &leaf["state"]), (&json!(TRACE), &json!(STATE)));
    let path = collector.path(CALLERS_SPAN, leaf).await;
    let expected = [
        "front SERVER SendMessage",
        "front INTERNAL turn desk",
        "front CLIENT upstream",
        "back SERVER SendStreamingMessage",
        "back INTERNAL turn tools",
        "back CLIENT tools/call shout",
        "tool SERVER tools/call shout",
    ];
    assert_eq!(path, expected);
    assert!(!json!(collector.spans).to_string().to_lowercase().contains("private"));

    // Each side's audit trail has the very `traceparent` that went between them.
    let between = traceparent(&collector.named("upstream").await);
    let (ours, theirs) = (audited(&front_shell).await, audited(&back_shell).await);
    assert!(ours.iter().any(|record| record["traceparent"] == PARENT), "{ours:?}");
    assert!(ours.iter().any(|it| it["peerCard"].is_string() && it["traceparent"] == between));
    assert!(theirs.iter().any(|record| record["traceparent"] == between), "{theirs:?}");
}

#[tokio::test]
async fn a_call_in_no_trace_is_a_root_and_its_command_and_webhooks_are_under_it() {
    let (mut collector, inbox) = (Collector::start("http").await, Inbox::start().await);
    let config = format!("egress.allow = ['127.0.0.1']\n{TELLER}");
    let shell = collector.shell("a");
    let served = Served::config(&shell, &config).await;
    let request = with_webhook(&inbox.url("/hook?secret"));
    let done = Http::new(&served.url).call("POST /message:send", request).await.json;

    let command = collector.named("exec sh").await;
    assert_eq!(text(&done).trim(), traceparent(&command));
    let path = collector.path("", command).await;
    assert_eq!(path, ["a SERVER SendMessage", "a INTERNAL turn a", "a CLIENT exec sh"]);
    let turn = collector.named("turn a").await["attributes"].take();
    assert_eq!((&turn["a2a.task.id"], &turn["a2a.skill"]), (&done["task"]["id"], &json!("run")));
    assert_eq!(turn["a2a.task.state"], "TASK_STATE_COMPLETED");
    for post in inbox.until("/hook", "COMPLETED").await {
        let span = collector.find(|span| traceparent(span) == post.header("traceparent")).await;
        assert_eq!(collector.path("", span).await, ["a SERVER SendMessage", "a CLIENT webhook"]);
    }
    assert!(!json!(collector.spans).to_string().contains("secret"));
}

#[tokio::test]
async fn failures_are_marked_and_no_span_has_the_key_to_an_anonymous_task() {
    let mut collector = Collector::start("http").await;
    let config = "auth.public = true\nagents.a.sources = [{ exec = ['false'], read_only = true }]";
    let shell = collector.shell("a");
    let served = Served::config(&shell, config).await;
    let http = traced(&served);
    let id = http.say("go").await["task"]["id"].as_str().unwrap().to_owned();
    assert_eq!(http.call(&format!("POST /tasks/{id}:cancel"), "{}").await.status, 400);

    for (name, failed) in [("SendMessage", false), ("turn a", true), ("CancelTask", false)] {
        let span = collector.named(name).await;
        assert_eq!(span["failed"], failed, "{span}");
        assert_eq!(span["attributes"]["duta.task.key"], id[..16], "{span}");
    }
    assert_eq!(collector.named("exec false").await["failed"], true);
    assert!(collector.named("CancelTask").await["attributes"]["error.type"].is_string());
    assert!(!json!(collector.spans).to_string().contains(&id[16..]));
}

#[tokio::test]
async fn the_last_spans_go_out_at_a_stop_with_the_headers_and_resource_on_either_protocol() {
    for (listens, protocol) in [("http", "http/protobuf"), ("grpc", "grpc")] {
        let mut collector = Collector::start(listens).await;
        let shell = collector
            .shell("")
            .with("OTEL_BSP_SCHEDULE_DELAY", "3600000")
            .with("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
            .with("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
            .with("OTEL_EXPORTER_OTLP_HEADERS", "x-team=a%20b, x-key=k==")
            .with("OTEL_RESOURCE_ATTRIBUTES", "region=eu%2Cwest");
        let served = Served::start(&shell, "serve --echo").await;
        traced(&served).say("hi").await;
        assert_eq!(served.stop().await.code, 0);
        let span = collector.named("SendMessage").await;
        assert_eq!((&span["trace"], &span["parent"]), (&json!(TRACE), &json!(CALLERS_SPAN)));
        assert_eq!([&span["headers"]["x-team"], &span["headers"]["x-key"]], ["a b", "k=="]);
        let resource = &span["resource"];
        assert_eq!([&resource["service.name"], &resource["region"]], ["duta", "eu,west"]);
    }
}

#[tokio::test]
async fn the_sampler_decides_what_is_exported_and_what_the_next_hop_is_told() {
    let mut collector = Collector::start("http").await;
    let shell = collector
        .shell("a")
        .with("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
        .with("OTEL_TRACES_SAMPLER_ARG", "0");
    let served = Served::config(&shell, TELLER).await;
    let (http, unsampled) = (Http::new(&served.url), OTHER.replace("-01", "-00"));
    assert!(text(&http.say("go").await).trim().ends_with("-00"));
    assert_eq!(text(&http.with("traceparent", &unsampled).say("go").await).trim(), unsampled);
    traced(&served).say("go").await;
    // Spans leave in order, so any of the first two calls' would have come before.
    collector.find(|span| span["trace"] == TRACE).await;
    assert_eq!(collector.spans.len(), 1);
}

#[tokio::test]
async fn a_collector_that_is_dead_or_hangs_holds_up_nothing_and_is_reported_once() {
    let ((_socket, dead), silent) =
        (closed_port(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let serve = async |url: &str| {
        let shell = Shell::new()
            .with("OTEL_EXPORTER_OTLP_ENDPOINT", url)
            .with("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")
            .with("OTEL_BSP_EXPORT_TIMEOUT", "3600000")
            .with("OTEL_BSP_MAX_QUEUE_SIZE", "2");
        let served = Served::start(&shell, "serve --echo").await;
        for _ in 0..30 {
            assert_eq!(state(&traced(&served).say("hi").await), "COMPLETED");
        }
        (served, shell)
    };
    let (served, _shell) = serve(&dead).await;
    served.logged("spans are dropped").await;
    let ran = served.stop().await;
    assert_eq!((ran.code, ran.stderr.matches("spans are dropped").count()), (0, 1), "{ran:?}");

    let (served, _shell) = serve(&format!("http://{}", silent.local_addr().unwrap())).await;
    let _unanswered = in_time(silent.accept()).await.unwrap();
    let ran = served.stop().await;
    assert!(ran.code == 0 && ran.stderr.contains("did not take the last spans"), "{ran:?}");
}

#[tokio::test]
async fn a_busy_collector_is_tried_again_and_its_return_is_logged() {
    let inbox = Inbox::start().await;
    let shell = Shell::new()
        .with("OTEL_EXPORTER_OTLP_ENDPOINT", &inbox.url("/other"))
        .with("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &inbox.url("/down"))
        .with("OTEL_BSP_SCHEDULE_DELAY", "20");
    let served = Served::start(&shell, "serve --echo").await;
    traced(&served).say("hi").await;
    served.logged("it answered 503").await;
    let posts = inbox.posts("/down");
    assert_eq!(posts[0].body, posts[1].body);
    inbox.mend();
    traced(&served).say("hi").await;
    served.logged("takes spans again").await;
    assert!(inbox.posts("/other").is_empty());
}

#[tokio::test]
async fn a_wrong_address_stops_the_start_unless_export_is_off_and_an_unknown_choice_is_warned_of() {
    let (_socket, dead) = closed_port();
    let shell = || Shell::new().with("OTEL_EXPORTER_OTLP_ENDPOINT", &dead);
    for (name, value) in [
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "ftp://s3cret@localhost"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Bearer s3cret"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "missing.pem"),
        ("DUTA_LOG_FORMAT", "xml"),
    ] {
        let ran = shell().with(name, value).run("serve --echo --listen 127.0.0.1:0").await;
        assert!(ran.code == 1 && ran.stderr.contains(name), "{ran:?}");
        assert!(!ran.stderr.contains("s3cret"), "{ran:?}");
    }
    for (name, value) in [
        ("OTEL_TRACES_EXPORTER", "zipkin"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_TRACES_SAMPLER", "xray"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "0"),
    ] {
        let shell = shell().with(name, value);
        Served::config(&shell, TELLER).await.logged(&format!("warning: {name} must")).await;
    }
    for (name, value) in [("OTEL_SDK_DISABLED", "TRUE"), ("OTEL_TRACES_EXPORTER", "none")] {
        let shell = shell().with(name, value).with("OTEL_EXPORTER_OTLP_CERTIFICATE", "missing.pem");
        let served = Served::config(&shell, TELLER).await;
        assert_eq!(text(&traced(&served).say("go").await), super::told());
    }
}
