//! Duta passes every check. No one server can show that, since some checks need an agent that others fail.

use std::collections::BTreeSet;

use duta::types::AgentExtension;
use duta::{Extension, Server, Skills};

use super::Checked;
use crate::call::mock::Mock;
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::tls::issue;

/// Its work is slow enough to be subscribed to and canceled.
const GUARDED: &str = r#"
versions = ["1.1", "1.0", "0.3"]
tls = { cert = "cert.pem", key = "key.pem" }
auth.api_keys = [{ caller = "a", key = "first-key-of-enough-length" }, { caller = "b", key = "other-key-of-enough-length" }]
agents.slow.sources = [{ exec = ["sh", "-c", "sleep 0.5; cat"] }]
"#;

struct Required;

impl Extension for Required {
    fn declare(&self) -> AgentExtension {
        let mut entry = AgentExtension::new("urn:test:required");
        entry.required = true;
        entry
    }
}

/// What passed, of a check that must fail nothing but `expected`.
async fn passed(shell: &Shell, line: &str, expected: &[&str]) -> BTreeSet<String> {
    let checked = Checked::of(shell, line).await;
    let failed = Vec::from_iter(checked.with("fail"));
    assert_eq!(Vec::from_iter(checked.ids("fail")), expected, "{line}: {failed:#?}");
    assert_eq!(
        (checked.code, &checked.report["notes"][1]),
        (0, &serde_json::Value::Null),
        "{}",
        checked.report["notes"]
    );
    checked.ids("pass")
}

async fn served(serve: &str, check: &str, expected: &[&str]) -> BTreeSet<String> {
    let shell = Shell::new();
    let served = Served::start(&shell, serve).await;
    passed(&shell, &format!("-a {} {check}", served.url), expected).await
}

async fn guarded() -> BTreeSet<String> {
    let shell = Shell::new();
    issue(&shell, "ca", &["127.0.0.1"]);
    let served = Served::config(&shell, GUARDED).await;
    let keys = "--api-key first-key-of-enough-length --second-api-key other-key-of-enough-length";
    passed(&shell, &format!("-a {} --ca-cert ca.pem {keys} -m hello", served.url), &[]).await
}

async fn with_required_extension() -> BTreeSet<String> {
    let (shell, agent) = (
        Shell::new(),
        Skills::new("A", "Repeats.").read_only("echo", "Repeats", async |it: String| Ok(it)),
    );
    let server = Server::new(agent).extension(Required).data_dir(shell.path("data"));
    let server = server.bind("127.0.0.1:0").await.unwrap();
    let line = format!("-a {} --transport JSONRPC", server.url());
    tokio::select! {
        passed = passed(&shell, &line, &[]) => passed,
        () = server.run_until(std::future::pending()) => unreachable!(),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_check_is_passed_and_none_is_failed_by_default() {
    let slow = "serve --exec 'sh -c \"sleep 0.5; cat\"' --egress-allow 127.0.0.1";
    let (echo, demo, direct, public, hooked, guarded, extended) = tokio::join!(
        served("serve --echo", "", &[]),
        served("demo", "--allow-effects", &[]),
        served("demo", "-m help --transport JSONRPC", &[]),
        served("serve --echo --public --public-url https://agents.example.com", "--card-only", &[]),
        // Its operator has allowed what this one check looks for.
        served(slow, "-m hello --transport JSONRPC --a2a-version 1.0", &["safety.webhook"]),
        guarded(),
        with_required_extension(),
    );
    assert!(echo.len() >= 40, "{echo:?}");
    let passed = BTreeSet::from_iter(
        [echo, demo, direct, public, hooked, guarded, extended].into_iter().flatten(),
    );
    let unproven =
        duta_check::catalog::all().map(|check| check.id).filter(|id| !passed.contains(*id));
    assert_eq!(Vec::from_iter(unproven), [""; 0]);
}

#[tokio::test]
async fn an_agent_that_agentcore_hosts_is_not_told_that_it_could_not() {
    let platform = Mock::start().await;
    let public_url = format!("{}/runtimes/a/invocations/", platform.url);
    let shell = Shell::new().with("AGENTCORE_RUNTIME_URL", &public_url);
    let served =
        Served::config(&shell, "auth.front = true\nagents.a.sources = [{ echo = true }]").await;
    let checked = Checked::of(&shell, &format!("-a {}", served.url)).await;
    assert!(checked.report.to_string().contains("behind AgentCore already"), "{}", checked.report);
}

#[tokio::test]
async fn an_agent_that_is_only_slow_fails_nothing_and_is_left_with_nothing_running() {
    let (shell, key) = (Shell::new(), "--api-key first-key-of-enough-length");
    let config = GUARDED.replace("sleep 0.5", "sleep 600").replace("tls =", "# tls =");
    let served = Served::config(&shell, &config).await;
    let checked =
        Checked::of(&shell, &format!("-a {} {key} --allow-effects --timeout 40s", served.url))
            .await;
    assert!(
        checked.code == 5 && checked.ids("skip").contains("send.answers"),
        "{}",
        checked.report
    );
    let tasks = &shell.json(&format!("task list -a {} {key}", served.url)).await["tasks"];
    assert_eq!((&tasks[0]["status"]["state"], tasks.get(1)), (&"TASK_STATE_CANCELED".into(), None));
}

#[tokio::test]
async fn two_runs_with_a_wrong_key_do_not_lock_out_the_right_one() {
    let shell = Shell::new();
    let served = Served::config(&shell, GUARDED.split_once("}\n").unwrap().1).await;
    for _ in 0..2 {
        let ran = shell.run(&format!("check -a {} --api-key wrong", served.url)).await;
        assert!(ran.code == 4 && ran.stdout.contains("Every call was refused"), "{ran:?}");
    }
    shell.text(&format!("task list -a {} --api-key first-key-of-enough-length", served.url)).await;
}

#[tokio::test]
async fn on_loopback_too_a_skill_with_effects_is_called_only_when_that_is_asked_for() {
    let shell = Shell::new();
    let config = "agents.alone.sources = [{ exec = ['touch', 'effect'] }]
                  agents.mixed.sources = [{ exec = ['touch', 'effect'] }, { echo = true }]";
    let served = Served::config(&shell, config).await;
    let effect = shell.path("work/effect");
    for (agent, flags, is_asked) in [
        ("alone", "", false),
        ("mixed", "", false),
        ("mixed", "--skill run", false),
        ("mixed", "--allow-effects", true),
        ("alone", "--skill run -m typed", true),
    ] {
        let line =
            format!("-a {}/{agent} --transport JSONRPC --a2a-version 1.0 {flags}", served.url);
        let checked = Checked::of(&shell, &line).await;
        assert_eq!(std::fs::remove_file(&effect).is_ok(), is_asked, "{line}");
        assert_eq!(
            checked.report.to_string().contains("give --allow-effects"),
            !is_asked,
            "{line}"
        );
    }
}
