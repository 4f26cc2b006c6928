//! A task stays in its trace while it waits, and when its server dies.

use serde_json::{Value, json};

use super::collector::Collector;
use super::{OTHER, PARENT, TELLER, TRACE, told, traced};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::http::{Http, message, state, text, until};
use crate::serve::mcp_source::Site;

async fn answer(http: &Http, asked: &Value) -> Value {
    let mut message = message(json!({ "text": "Oslo" }));
    message["taskId"] = asked["task"]["id"].clone();
    http.send(message).await
}

#[tokio::test]
async fn an_answer_stays_in_its_task_s_trace_unless_it_comes_in_another() {
    let site = Site::new("mock.py http new").await;
    let (served, _) = site.serve("").await;
    let asked = [traced(&served).say("twice").await, traced(&served).say("twice").await];
    served.kill().await;

    let (_served, plain) = site.serve("").await;
    for (asked, first) in asked.iter().zip([plain.clone(), plain.with("traceparent", OTHER)]) {
        assert_eq!(state(&answer(&first, asked).await), "INPUT_REQUIRED");
        assert_eq!(state(&answer(&plain, asked).await), "COMPLETED");
    }
    let calls = site.seen("tools/call");
    let sent: Vec<_> = calls.iter().map(|call| &call["params"]["_meta"]["traceparent"]).collect();
    assert_eq!(sent, [PARENT, PARENT, PARENT, OTHER]);
}

#[tokio::test]
async fn with_an_exporter_too_an_answer_in_no_trace_leaves_its_task_where_it_is() {
    let (mut collector, site) =
        (Collector::start("http").await, Site::new("mock.py http new").await);
    let shell = collector.shell("a");
    let served = Served::config(&shell, &site.config("allow_writes = true")).await;
    let plain = Http::new(&served.url);
    until(async || plain.get("/.well-known/agent-card.json").await.text.contains("twice")).await;
    let asked = traced(&served).say("twice").await;
    answer(&plain, &asked).await;
    answer(&plain, &asked).await;
    let last =
        collector.find(|it| it["attributes"]["a2a.task.state"] == "TASK_STATE_COMPLETED").await;
    assert_eq!(last["trace"], TRACE);
}

#[tokio::test]
async fn an_approved_call_runs_in_its_trace_after_a_kill() {
    let config = format!("admin = '127.0.0.1:0'\n{TELLER}\nagents.a.skills.run.approval = true");
    let shell = Shell::new();
    let served = Served::config(&shell, &config).await;
    let id = traced(&served).begin("go").await;
    served.kill().await;

    let served = Served::start(&shell, "serve").await;
    shell.text(&format!("approval grant {id} --config duta.toml")).await;
    assert_eq!(text(&Http::new(&served.url).once(&id, "COMPLETED").await), told());
}

#[tokio::test]
async fn a_turn_that_is_run_again_after_a_kill_is_in_its_trace() {
    let shell = Shell::new();
    // The first run lasts as long as the server that started it.
    let script = r#"if mkdir ran; then while kill -0 $PPID; do sleep 0.05; done
                    else printf "%s" "$TRACEPARENT $TRACESTATE"; fi"#;
    shell.write("work/once.sh", script);
    let line = "serve --exec 'sh once.sh' --read-only";
    let served = Served::start(&shell, line).await;
    let id = traced(&served).begin("go").await;
    until(async || shell.path("work/ran").exists()).await;
    served.kill().await;

    let served = Served::start(&shell, line).await;
    assert_eq!(text(&Http::new(&served.url).once(&id, "COMPLETED").await), told());
}
