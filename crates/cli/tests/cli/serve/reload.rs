//! Changing the configuration of a server that runs.

mod api;
mod documents;
mod load;
mod tasks;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::admin::Watched;
use super::http::{Http, message, state, text, until};
use crate::call::shell::Shell;
use crate::harness::Served;

const ECHO: &str = "[[agents.a.sources]]\necho = true\n";

fn key(caller: &str) -> String {
    format!("[[auth.api_keys]]\ncaller = '{caller}'\nkey = 'key of {caller}'\n")
}

fn caller(served: &Served, name: &str) -> Http {
    Http::new(&served.url).with("x-api-key", &format!("key of {name}"))
}

async fn send(http: &Http) -> u16 {
    let request = json!({ "message": message(json!({ "text": "hello" })) });
    http.call("POST /message:send", request).await.status
}

/// The reply of `agent` to a message with this one part, in the task `id` unless that is null.
async fn send_to(http: &Http, agent: &str, part: Value, id: &Value) -> Value {
    let mut message = message(part);
    message["taskId"] = id.clone();
    http.call(&format!("POST /{agent}/message:send"), json!({ "message": message })).await.json
}

async fn call(http: &Http, agent: &str, skill: &str) -> Value {
    send_to(http, agent, json!({ "data": { "skill": skill, "input": {} } }), &Value::Null).await
}

/// The ids of the skills on an agent's card that are not built in.
async fn skills(http: &Http, agent: &str) -> Vec<String> {
    let card = http.get(&format!("/{agent}/.well-known/agent-card.json")).await.json;
    let ids = card["skills"].as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap());
    ids.filter(|id| !id.starts_with("duta_")).map(str::to_owned).collect()
}

#[tokio::test]
async fn a_removed_key_s_stream_ends_while_its_command_runs_on_and_rate_counts_survive() {
    let shell = Shell::new();
    let rest = "[limits]\nper_caller = ['2/day']\n[[agents.a.sources]]\n\
                exec = ['sh', '-c', 'until [ -e go ]; do sleep 0.05; done; echo done']\n";
    let served = Served::config(&shell, &[&key("old"), &key("kept"), rest].concat()).await;
    let (old, kept) = (caller(&served, "old"), caller(&served, "kept"));
    let request = json!({ "message": message(json!({ "text": "a" })) });
    let mut stream = old.events("POST /message:stream", &request).await;
    let mut other = kept.events("POST /message:stream", &request).await;

    shell.write("work/duta.toml", [&key("new"), &key("kept"), rest].concat());
    assert_eq!(stream.rest().await.pop().unwrap().1["error"]["status"], "UNAUTHENTICATED");
    assert_eq!(old.get("/tasks").await.status, 401);
    assert_eq!(caller(&served, "new").get("/tasks").await.status, 200);
    assert_eq!([kept.get("/tasks").await.status, kept.get("/tasks").await.status], [200, 429]);
    shell.write("work/go", "");
    assert_eq!(state(&other.rest().await.pop().unwrap().1), "COMPLETED");
}

#[tokio::test]
async fn a_skill_s_table_reloads_onto_the_card_and_a_bad_file_grants_nothing() {
    let shell = Shell::new();
    let served = Served::config(&shell, &(key("a") + ECHO)).await;
    let (a, b) = (caller(&served, "a"), caller(&served, "b"));
    assert_eq!(send(&a).await, 200);
    shell.write("work/duta.toml", key("a") + ECHO + "[agents.a.skills.echo]\nscopes = ['member']");
    served.logged("was reloaded").await;
    assert_eq!(send(&a).await, 403);
    assert!(a.get("/.well-known/agent-card.json").await.text.contains("member"));

    for (bad, why) in [
        (key("b") + ECHO + "[agents.a.skills.ecko]", "did you mean `echo`"),
        (key("b") + &key("b") + ECHO, "listed twice"),
        (key("b").replace("b'\n", "b\n") + ECHO, "line 5"),
        (key("b"), "has no agent"),
    ] {
        shell.write("work/duta.toml", key("a") + &bad);
        served.logged(why).await;
        assert_eq!([send(&a).await, send(&b).await], [403, 401], "{why}");
    }
    let log = served.stop().await.stderr;
    assert!(
        log.contains("the last configuration stays in use") && !log.contains("key of b"),
        "{log}"
    );
}

#[tokio::test]
async fn a_hangup_reloads_and_keys_that_need_a_restart_are_named() {
    let shell = Shell::new();
    let served = Served::config(&shell, &(key("a") + ECHO)).await;
    served.signal(Signal::HUP);
    served.logged("was reloaded").await;

    shell
        .write("work/duta.toml", ["audit = false\ndata_dir = 'other'\n", &key("b"), ECHO].concat());
    served.logged("need a restart: data_dir, audit").await;
    until(async || send(&caller(&served, "b")).await == 200).await;
}

#[tokio::test]
async fn a_source_comes_and_goes_with_its_table_and_the_log_names_each_skill() {
    let server = Watched::start(&(key("a") + ECHO)).await;
    let a = caller(&server.served, "a");
    let guarded = "[[agents.a.sources]]\necho = true\nskill = 'secret'\n\
                   [agents.a.skills.secret]\nscopes = ['member']";
    assert_eq!(server.reload(&(key("a") + ECHO + guarded)).await, Value::Null);
    assert_eq!(call(&a, "a", "secret").await["error"]["code"], 403);
    server.served.logged("a: `secret` added").await;

    server.reload(&(key("a") + ECHO + "[agents.a.skills.echo]\nallow = 'true'")).await;
    assert_eq!(skills(&a, "a").await, ["echo"]);
    server.served.logged("a: `secret` removed").await;
    server.served.logged("a: `echo` changed in its rules").await;
}

#[tokio::test]
async fn limits_and_the_server_s_other_settings_reload() {
    let server = Watched::start(&(key("a") + ECHO)).await;
    let a = caller(&server.served, "a");
    let card = async || a.get("/.well-known/agent-card.json").await.json;
    assert_eq!(card().await["capabilities"]["pushNotifications"], true);
    let settings = "webhooks = false\npublic_url = 'http://localhost:1'\nlimits.max_body = 50\n";
    assert_eq!(server.reload(&[settings, &key("a"), ECHO].concat()).await, Value::Null);
    assert_eq!(send(&a).await, 413);
    assert_ne!(card().await["capabilities"]["pushNotifications"], true);
    let url = card().await["supportedInterfaces"][0]["url"].take();
    assert_eq!(url.as_str().unwrap().trim_end_matches('/'), "http://localhost:1");

    server.reload(&["limits.per_caller = ['1/day']\n", &key("a"), ECHO].concat()).await;
    assert_eq!([send(&a).await, send(&a).await], [200, 429]);
    assert_eq!(server.status().await["awaitingRestart"], json!([]));
}

#[tokio::test]
async fn a_dry_run_shows_how_the_skills_would_differ_from_those_that_are_served() {
    let server = Watched::start(&format!("{ECHO}[[agents.gone.sources]]\necho = true")).await;
    until(async || server.shell.path("work/.duta/last-good/digest.json").exists()).await;
    let same = server.shell.run("serve --dry-run").await.stderr;
    assert!(same.contains("Nothing differs"), "{same}");

    let next =
        "[[agents.a.sources]]\nexec = ['/bin/cat']\n[agents.a.skills.echo]\ndescription = 'New'";
    server.shell.write("work/next.toml", [ECHO, next].concat());
    let said = server.shell.run("serve --dry-run --config next.toml").await.stderr;
    let lines = "  a: `echo` changed in its description\n  a: `run` added\n  gone: removed\n";
    assert!(said.contains(lines), "{said}");
}

#[tokio::test]
async fn status_judges_the_file_as_it_is_now_and_an_empty_one_takes_no_key_away() {
    let server = Watched::start(&(key("a") + ECHO)).await;
    let good = std::fs::read_to_string(server.shell.path("work/duta.toml")).unwrap();
    for (text, code, said) in [
        (good.clone() + "[agents.a.skills.absent]", 1, "`absent`"),
        (String::new(), 1, "the file is empty"),
        (good.clone() + "x = '", 1, "name its --data-dir"),
        (good, 0, "is in force"),
    ] {
        server.shell.write("work/duta.toml", text);
        let status = server.shell.run("admin status").await;
        assert!(status.code == code && format!("{status:?}").contains(said), "{status:?}");
        assert_eq!(send(&caller(&server.served, "a")).await, 200);
    }
}

#[tokio::test]
async fn a_reload_has_failed_for_as_long_as_an_mcp_server_has_not_answered() {
    let server = Watched::start(&(key("a") + ECHO)).await;
    let broken = "[[agents.b.sources]]\nmcp = ['sh', '-c', 'exit 7']";
    let failure = server.reload(&(key("a") + ECHO + broken)).await.to_string();
    assert!(failure.contains("`b` has not answered: the MCP server"), "{failure}");
    assert_eq!(server.shell.run("admin status").await.code, 1);
}

#[tokio::test]
async fn an_upstream_s_policy_reloads() {
    let (shell, behind) = (Shell::new(), Shell::new());
    let upstream = Served::start(&behind, "serve --echo").await;
    let config = |terms| {
        format!("{}[agents.a]\n{terms}\nsources = [{{ upstream = {:?} }}]", key("a"), upstream.url)
    };
    let served = Served::config(&shell, &config("allow = 'false'")).await;
    let a = caller(&served, "a");
    assert_eq!(send(&a).await, 403);
    shell.write("work/duta.toml", config("name = 'Opened'"));
    served.logged("was reloaded").await;
    assert_eq!(text(&a.say("hello").await), "hello");
    assert_eq!(a.get("/.well-known/agent-card.json").await.json["name"], "Opened");
}

#[tokio::test]
async fn a_rule_that_cannot_take_effect_without_a_restart_is_an_error_in_the_log() {
    let shell = Shell::new();
    let served = Served::config(&shell, ECHO).await;
    shell.write("work/duta.toml", [ECHO, "[agents.a.skills.echo]\napproval = true"].concat());
    served.logged("nobody can grant them until a restart").await;
    assert_eq!(state(&Http::new(&served.url).say("hello").await), "AUTH_REQUIRED");
}
