//! `/metrics`, as Prometheus's own `promtool` reads it.

use serde_json::json;
use tokio::process::Command;

use super::{Watched, installed};
use crate::call::shell::in_time;
use crate::serve::http::until;

const CONFIG: &str = r#"
    auth.api_keys = [{ caller = "acme", key = "acme's key" }]
    agents.a.sources = [{ exec = ["sh", "-c", "read word; case $word in fail) exit 1;; wait) sleep 600; esac"] }]
"#;

#[tokio::test]
async fn promtool_accepts_a_scrape_and_the_figures_are_what_happened() {
    let server = Watched::start(CONFIG).await;
    let acme = server.callers.with("x-api-key", "acme's key");
    for text in ["one", "two", "fail"] {
        acme.say(text).await;
    }
    let waiting = acme.begin("wait").await;
    let _stream = acme.events(&format!("POST /tasks/{waiting}:subscribe"), "").await;
    acme.get("/tasks/none").await;
    server.callers.say("with no key").await;
    until(async || server.admin.get("/metrics").await.text.contains("duta_turns_running 1\n"))
        .await;

    let scrape = server.admin.get("/metrics").await.text;
    for line in [
        r#"duta_calls_total{agent="a",operation="SendMessage",skill="run",outcome="answered"} 4"#,
        r#"duta_calls_total{agent="a",operation="GetTask",skill="",outcome="refused"} 1"#,
        r#"duta_call_duration_seconds_bucket{le="+Inf",agent="a",operation="SendMessage",skill="run"} 4"#,
        r#"duta_refusals_total{reason="task_not_found"} 1"#,
        r#"duta_refusals_total{reason="unauthenticated"} 1"#,
        r#"duta_turns_ended_total{state="failed"} 1"#,
        r#"duta_tasks{state="completed"} 2"#,
        r#"duta_tasks{state="working"} 1"#,
        "duta_streams_open 1",
        "duta_webhook_backlog 0",
    ] {
        assert!(scrape.lines().any(|it| it == line), "no {line} in {scrape}");
    }
    assert!(!scrape.contains("duta_commit_duration_seconds_count 0"), "{scrape}");

    let file = std::fs::File::open(server.shell.write("scrape", &scrape)).unwrap();
    let mut promtool = Command::new(installed("promtool", "bin/promtool"));
    let checked = in_time(promtool.args(["check", "metrics"]).stdin(file).output()).await.unwrap();
    assert!(checked.status.success(), "{}", String::from_utf8_lossy(&checked.stderr));
    acme.call(&format!("POST /tasks/{waiting}:cancel"), "").await;
}

#[tokio::test]
async fn nothing_that_a_caller_makes_up_becomes_a_label() {
    let server = Watched::start(CONFIG).await;
    let acme = server.callers.with("x-api-key", "acme's key");
    let series_after = async |word: &str| {
        acme.rpc(word, json!({})).await;
        acme.rpc("GetTask", json!({ "id": word })).await;
        acme.rpc("GetTask", json!({ "id": word, "tenant": word })).await;
        acme.call(&format!("POST /{word}/message:send"), "{}").await;
        let scrape = server.admin.get("/metrics").await.text;
        assert!(!scrape.contains(word), "{scrape}");
        scrape.lines().count()
    };
    assert_eq!(series_after("invented").await, series_after("imagined").await);
}

#[tokio::test]
async fn promtool_accepts_the_alerts_and_they_name_only_metrics_that_a_server_has() {
    let deploy = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy");
    for arguments in [
        ["check", "rules", "alerts.yml"],
        ["test", "rules", "../testing/interop/promtool/alerts.test.yml"],
    ] {
        let mut promtool = Command::new(installed("promtool", "bin/promtool"));
        let ran = in_time(promtool.args(arguments).current_dir(deploy).output()).await.unwrap();
        assert!(ran.status.success(), "{ran:?}");
    }
    let scrape = Watched::start(CONFIG).await.admin.get("/metrics").await.text;
    let alerts = std::fs::read_to_string(format!("{deploy}/alerts.yml")).unwrap();
    let words = alerts.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    for name in words.filter(|word| word.starts_with("duta_")) {
        let family = name.trim_end_matches("_bucket");
        assert!(scrape.contains(&format!("# TYPE {family} ")), "no {family} in {scrape}");
    }
}
