//! Kills, signals and a full disk.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures_util::future::join_all;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::http::{Http, message, repeated, state, text, until};
use crate::call::shell::Shell;
use crate::harness::Served;

const CONFIG: &str = r#"
[[agents.a.sources]]
exec = ["sh", "-c", "line=$(cat); echo \"$line\" >> effects; sleep 0.02; echo \"$line\""]
skill = "effect"

[[agents.a.sources]]
exec = ["sh", "-c", "sleep 0.02; cat"]
skill = "look"
read_only = true

[[agents.a.sources]]
exec = ["sh", "-c", "touch started; while [ ! -e go ]; do sleep 0.02; done; yes result | head -c 300000"]
skill = "wait"

[[agents.a.sources]]
echo = true
"#;

fn call(skill: &str, input: &str) -> String {
    json!({ "skill": skill, "input": input }).to_string()
}

/// The `n`th request of a run. Its text and its message's id are its own.
fn request(n: usize) -> Value {
    let mut message =
        message(json!({ "text": call(["effect", "look", "echo"][n % 3], &n.to_string()) }));
    message["messageId"] = n.to_string().into();
    json!({ "message": message, "configuration": { "returnImmediately": n.is_multiple_of(2) } })
}

#[tokio::test]
async fn after_kills_under_load_each_acknowledged_task_is_there_none_runs_and_no_effect_ran_twice()
{
    let seed = std::env::var("DUTA_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (shell, mut random) = (Shell::new(), StdRng::seed_from_u64(seed));
    let effects = shell.write("work/effects", "");
    let (next, acknowledged, unanswered) =
        (Cell::new(0), RefCell::new(HashMap::new()), RefCell::new(Vec::new()));

    for _ in 0..12 {
        let served = Served::config(&shell, CONFIG).await;
        let http = Http::new(&served.url);
        // As a client would, each first sends again what got no answer.
        let client = async || loop {
            let n = unanswered.borrow_mut().pop().unwrap_or_else(|| next.replace(next.get() + 1));
            let Some(mut reply) = http.try_call("POST /message:send", request(n)).await else {
                return n;
            };
            assert_eq!(reply.status, 200, "{reply:?}");
            acknowledged.borrow_mut().insert(n, reply.json["task"].take());
        };
        let due = acknowledged.borrow().len() + random.random_range(1..60);
        let delay = Duration::from_micros(random.random_range(0..20_000));
        let (cut_off, ()) = tokio::join!(join_all((0..16).map(|_| client())), async {
            until(async || acknowledged.borrow().len() >= due).await;
            tokio::time::sleep(delay).await;
            served.kill().await;
        });
        unanswered.borrow_mut().extend(cut_off);
    }

    let served = Served::config(&shell, CONFIG).await;
    let http = Http::new(&served.url);
    let count = async |query: &str| {
        http.get(&format!("/tasks?{query}")).await.json["totalSize"].as_u64().unwrap()
    };
    until(async || count("status=TASK_STATE_WORKING").await == 0).await;
    let failed = count("status=TASK_STATE_FAILED").await;
    assert_eq!(count("status=TASK_STATE_COMPLETED").await + failed, count("").await);
    assert!(failed > 0, "no kill met a running effect");

    let mut completed = Vec::new();
    for (n, before) in acknowledged.take() {
        let now = http.get(&format!("/tasks/{}", before["id"].as_str().unwrap())).await.json;
        // A message that was sent again after a kill may have been answered as a repeat.
        let is_same = now == before || repeated(&json!({ "task": now }))["task"] == before;
        assert!(state(&before) == "WORKING" || is_same, "{before} became {now}");
        assert_eq!(now["history"][0], before["history"][0]);
        if n % 3 == 0 {
            let again = http.call("POST /message:send", request(n)).await.json;
            assert_eq!(again, repeated(&json!({ "task": now })));
            match state(&now) {
                "COMPLETED" => completed.push(n.to_string()),
                _ => assert!(now["status"].to_string().contains("outcome is unknown"), "{now}"),
            }
        }
    }
    let effects = std::fs::read_to_string(effects).unwrap();
    // A command whose server was killed before it got its input writes an empty line.
    let lines: Vec<_> = effects.lines().filter(|line| !line.is_empty()).collect();
    let distinct: HashSet<_> = lines.iter().copied().collect();
    assert_eq!(lines.len(), distinct.len(), "an effect ran twice");
    assert!(!completed.is_empty() && completed.iter().all(|n| distinct.contains(&**n)));
}

#[tokio::test]
async fn sigterm_lets_a_running_command_finish_and_a_second_signal_does_not() {
    for hurried in [false, true] {
        let shell = Shell::new();
        let started = shell.write("work/.keep", "").with_file_name("started");
        let served = Served::config(&shell, CONFIG).await;
        let http = Http::new(&served.url);
        let id = http.begin(&call("wait", "")).await;
        until(async || started.exists()).await;

        served.signal(Signal::TERM);
        until(async || http.get("/ping").await.status == 503).await;
        if hurried {
            served.signal(Signal::INT);
        } else {
            shell.write("work/go", "");
        }
        assert_eq!(served.ended().await.code, 0);

        let served = Served::config(&shell, CONFIG).await;
        let task = Http::new(&served.url).get(&format!("/tasks/{id}")).await.json;
        assert_eq!(state(&task), if hurried { "FAILED" } else { "COMPLETED" });
    }
}

/// A limit on file size fails writes as a full disk does, and needs no privilege to set or lift.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_refuses_calls_loses_nothing_and_service_returns_with_room() {
    use rustix::process::{Resource, Rlimit, prlimit};

    let shell = Shell::new();
    let effects = shell.write("work/effects", "");
    let served = Served::config(&shell, CONFIG).await;
    let http = Http::new(&served.url);
    let room = |bytes| {
        prlimit(Some(served.pid()), Resource::Fsize, Rlimit { current: bytes, maximum: None })
            .unwrap()
    };
    let running = http.begin(&call("wait", "")).await;
    until(async || effects.with_file_name("started").exists()).await;

    room(Some(400_000));
    let mut stored = Vec::new();
    let refusal = loop {
        let mut reply = http.say(&call("echo", &"x".repeat(5000))).await;
        match reply.get_mut("task") {
            Some(task) => stored.push(task.take()),
            None => break reply,
        }
    };
    assert_eq!(refusal["error"]["code"], 503);
    room(Some(1));
    assert_eq!(http.say(&call("effect", "refused")).await["error"]["code"], 503);
    assert_eq!(http.get("/ping").await.status, 503);
    shell.write("work/go", "");
    assert_eq!(state(&http.get(&format!("/tasks/{running}")).await.json), "WORKING");
    served.logged("cannot write to the store").await;

    room(None);
    until(async || http.get("/ping").await.status == 200).await;
    assert_eq!(text(&http.once(&running, "COMPLETED").await).len(), 300_000);
    assert_eq!(state(&http.say(&call("effect", "accepted")).await), "COMPLETED");
    assert_eq!(std::fs::read_to_string(effects).unwrap(), "accepted\n");

    served.kill().await;
    let served = Served::config(&shell, CONFIG).await;
    let http = Http::new(&served.url);
    assert!(!stored.is_empty() && http.get("/tasks").await.json["totalSize"] == stored.len() + 2);
    for task in stored {
        assert_eq!(http.get(&format!("/tasks/{}", task["id"].as_str().unwrap())).await.json, task);
    }
}
