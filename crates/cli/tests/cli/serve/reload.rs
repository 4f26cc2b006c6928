//! Changing the configuration of a server that runs.

use rustix::process::Signal;
use serde_json::json;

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

    let more = "[[agents.a.sources]]\necho = true\nskill = 'other'\n[[agents.b.sources]]\necho = true\n[limits]\nmax_body = 1";
    shell.write("work/duta.toml", ["webhooks = false\n", &key("b"), ECHO, more].concat());
    served.logged("need a restart: agents.a.sources, agents.b, limits.max_body, webhooks").await;
    until(async || send(&caller(&served, "b")).await == 200).await;
}

#[tokio::test]
async fn a_source_that_is_removed_with_its_table_stays_guarded_until_the_restart() {
    let shell = Shell::new();
    let guarded = "[[agents.a.sources]]\necho = true\nskill = 'secret'\n\
                   [agents.a.skills.secret]\nscopes = ['member']";
    let served = Served::config(&shell, &(key("a") + ECHO + guarded)).await;
    shell.write("work/duta.toml", key("a") + ECHO);
    served.logged("was reloaded").await;
    let card = caller(&served, "a").get("/.well-known/agent-card.json").await.json;
    assert_eq!(
        card["skills"][1]["securityRequirements"][0]["schemes"]["apiKey"]["list"][0],
        "member"
    );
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
    let both =
        "[[agents.a.sources]]\necho = true\nskill = 'b'\n[agents.a.skills.echo]\nallow = 'false'";
    shell.write("work/duta.toml", [ECHO, both].concat());
    served.logged("agents.a are NOT in force").await;
}
