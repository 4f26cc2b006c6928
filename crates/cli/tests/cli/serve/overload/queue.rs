//! A task that waits for a slot has not started, whatever happens to it or to the server.

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::json;

use super::api::Api;
use super::{SETTINGS, Shared, assert_refused, begin, begin_with, said};
use crate::call::shell::Shell;
use crate::serve::http::{message, state, until};
use crate::serve::mcp_source::Site;

/// Notes its input, and ends once a file of that name exists.
const COMMAND: &str = r#"
[[agents.a.sources]]
exec = ["sh", "-c", "name=$(cat); echo $name >> started; while [ ! -e $name ] && [ ! -e all ] && [ -e started ]; do sleep 0.02; done"]
"#;

fn started(shell: &Shell) -> Vec<String> {
    let lines = std::fs::read_to_string(shell.path("work/started")).unwrap_or_default();
    lines.lines().map(str::to_owned).collect()
}

async fn until_started(shell: &Shell, count: usize) {
    until(async || started(shell).len() >= count).await;
}

#[tokio::test]
async fn another_callers_command_starts_before_the_backlog_of_the_first() {
    let shell = Shell::new();
    let server = Shared::start(&shell, &format!("limits.max_commands = 2\n{COMMAND}")).await;
    for n in 0..20 {
        let reply = begin(&server.greedy, &format!("g{n}")).await;
        assert_eq!(state(&reply.json), if n < 2 { "WORKING" } else { "SUBMITTED" });
    }
    let quiet = server.quiet.begin("q").await;
    server.until_metric("duta_source_calls_waiting{agent=\"a\",source=\"exec\"}", 19).await;
    assert_eq!(server.metric("duta_budget_used{budget=\"commands\"}").await, Some(2));
    until_started(&shell, 2).await;
    shell.write("work/g0", "");
    until_started(&shell, 3).await;
    assert_eq!(started(&shell)[2], "q");
    server.quiet.once(&quiet, "WORKING").await;
    shell.write("work/all", "");
    server.until_metric("duta_turns_running", 0).await;
    assert_eq!(started(&shell).len(), 21);
}

#[tokio::test]
async fn a_queued_task_runs_once_after_a_kill_or_a_drain_and_neither_starts_it() {
    for is_killed in [true, false] {
        let (shell, config) = (Shell::new(), format!("{COMMAND}max_calls = 1"));
        let server = Shared::start(&shell, &config).await;
        let mut tasks = Vec::new();
        for name in ["first", "second", "third"] {
            tasks.push(server.greedy.begin(name).await);
        }
        until_started(&shell, 1).await;
        if is_killed {
            server.served.kill().await;
            shell.write("work/all", "");
        } else {
            server.served.signal(Signal::TERM);
            until(async || server.quiet.get("/ping").await.status == 503).await;
            shell.write("work/all", "");
            server.served.ended().await;
        }
        assert_eq!(started(&shell), ["first"]);

        let server = Shared::start(&shell, &config).await;
        let first =
            server.greedy.once(&tasks[0], if is_killed { "FAILED" } else { "COMPLETED" }).await;
        assert!(!is_killed || said(&first).contains("outcome is unknown"), "{first}");
        for task in &tasks[1..] {
            server.greedy.once(task, "COMPLETED").await;
        }
        let mut all = started(&shell);
        all.sort();
        assert_eq!(all, ["first", "second", "third"]);
    }
}

#[tokio::test]
async fn a_task_that_had_left_the_queue_does_not_run_again_after_a_kill() {
    let (shell, config) = (Shell::new(), format!("{COMMAND}max_calls = 1"));
    let server = Shared::start(&shell, &config).await;
    server.greedy.begin("first").await;
    let second = server.greedy.begin("second").await;
    shell.write("work/first", "");
    until_started(&shell, 2).await;
    server.served.kill().await;
    shell.write("work/all", "");

    let server = Shared::start(&shell, &config).await;
    assert!(said(&server.greedy.once(&second, "FAILED").await).contains("outcome is unknown"));
    assert_eq!(started(&shell), ["first", "second"]);
}

#[tokio::test]
async fn a_cancel_or_a_timeout_in_the_queue_says_that_the_call_never_ran() {
    let (shell, api) = (Shell::new(), Api::start());
    let config =
        format!("{}max_calls = 1\n[agents.a.skills.book]\ntimeout = '300 ms'", api.source(&shell));
    let server = Shared::start(&shell, &config).await;
    let http = &server.greedy;
    let running = http.begin("hold").await;
    api.until_calls(1).await;

    let queued = http.begin("ok").await;
    let canceled = http.call(&format!("POST /tasks/{queued}:cancel"), "").await.json;
    assert_eq!(
        (state(&canceled), said(&canceled)),
        ("CANCELED", "It was still queued, so it never ran.")
    );

    let booking = message(json!({ "text": "book" }));
    let timed_out = http.send(booking.clone()).await;
    assert_eq!(state(&timed_out), "FAILED");
    assert!(
        said(&timed_out).ends_with("300 ms (timeout). It was still queued, so it never ran."),
        "{timed_out}"
    );
    assert_eq!(api.calls(), 1);

    api.release(2);
    http.once(&running, "COMPLETED").await;
    let again = begin_with(http, &booking).await.json;
    assert_ne!(again["task"]["id"], timed_out["task"]["id"]);
    api.until_calls(2).await;
}

#[tokio::test]
async fn an_api_gets_no_more_calls_at_once_than_max_calls_and_every_call_in_the_end() {
    let (shell, api) = (Shell::new(), Api::start());
    let server = Shared::start(&shell, &format!("{}max_calls = 3", api.source(&shell))).await;
    let calls = join_all((0..30).map(|_| server.greedy.say("hold")));
    let (replies, ()) = tokio::join!(calls, async {
        server.until_metric("duta_source_calls_waiting", 27).await;
        api.until_calls(3).await;
        assert_eq!((api.calls(), server.metric("duta_source_calls_used").await), (3, Some(3)));
        api.release(30);
    });
    assert!(replies.iter().all(|reply| state(reply) == "COMPLETED"));
    assert_eq!(api.calls(), 30);
}

#[tokio::test]
async fn a_source_that_hangs_holds_half_of_a_callers_tasks_and_still_answers_repeats() {
    let (shell, api) = (Shell::new(), Api::start());
    let config =
        format!("limits.max_running = 6\n{}[[agents.a.sources]]\necho = true", api.source(&shell));
    let server = Shared::start(&shell, &config).await;
    let booking = message(json!({ "text": "book" }));
    let first = begin_with(&server.greedy, &booking).await.json;
    server.greedy.begin("hold").await;
    let held = server.greedy.begin("hold").await;

    assert_refused(
        &begin(&server.greedy, "ok").await,
        429,
        "at most 3 running tasks at one source",
    );
    assert_eq!(begin_with(&server.greedy, &booking).await.json["task"]["id"], first["task"]["id"]);
    assert_eq!(state(&server.greedy.say(r#"{"skill": "echo", "input": "hi"}"#).await), "COMPLETED");
    assert_eq!(state(&server.quiet.say("ok").await), "COMPLETED");
    server.greedy.call(&format!("POST /tasks/{held}:cancel"), "").await;
    assert_eq!(state(&server.greedy.say("ok").await), "COMPLETED");
}

#[tokio::test]
async fn a_reload_keeps_counting_the_calls_that_a_source_has() {
    let (shell, api) = (Shell::new(), Api::start());
    let config = format!("{}max_calls = 2", api.source(&shell));
    let server = Shared::start(&shell, &config).await;
    for _ in 0..2 {
        server.greedy.begin("hold").await;
    }
    shell.write("work/duta.toml", format!("{SETTINGS}\n{}", config.replace("= 2", "= 1")));
    server.served.logged("reloaded").await;
    assert_eq!(state(&begin(&server.greedy, "ok").await.json), "SUBMITTED");
    assert_eq!(server.metric("duta_source_calls_limit").await, Some(1));
    api.release(2);
    api.until_calls(3).await;
}

#[tokio::test]
async fn a_queued_write_does_not_start_once_its_key_or_its_skill_has_been_taken_away() {
    for (from, to) in [
        ("caller = 'greedy', key = 'greedy'", "caller = 'new', key = 'new'"),
        ("allow_writes = true", ""),
    ] {
        let (shell, api) = (Shell::new(), Api::start());
        let config = format!("{}max_calls = 1", api.source(&shell));
        let server = Shared::start(&shell, &config).await;
        server.quiet.begin("hold").await;
        server.greedy.begin("book").await;
        shell.write("work/duta.toml", format!("{SETTINGS}\n{config}").replace(from, to));
        server.served.logged("reloaded").await;
        api.release(2);
        server.until_metric("duta_tasks{state=\"failed\"}", 1).await;
        assert_eq!(api.calls(), 1);
    }
}

#[tokio::test]
async fn a_call_that_waits_for_an_mcp_session_is_queued_too() {
    let site = Site::new("mock.py stdio new").await;
    let config = format!("limits.max_sessions = 1\n{}", site.config("allow_writes = true"));
    let server = Shared::start(&site.shell, &config).await;
    server.greedy.begin("hang").await;
    until(async || site.seen("tools/call").len() == 1).await;
    let (canceled, kept) = (server.quiet.begin("count").await, server.quiet.begin("count").await);
    for task in [&canceled, &kept] {
        server.quiet.once(task, "SUBMITTED").await;
    }
    let canceled = server.quiet.call(&format!("POST /tasks/{canceled}:cancel"), "").await.json;
    assert!(said(&canceled).ends_with("it never ran."), "{canceled}");
    server.served.kill().await;

    let server = Shared::start(&site.shell, &config).await;
    server.quiet.once(&kept, "COMPLETED").await;
}
