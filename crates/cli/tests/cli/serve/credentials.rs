//! A secret in a URL's path or among a command's arguments is a credential like any other.

use serde_json::{Value, json};

use super::http::{Http, state, text, until};
use super::mcp_source::Site;
use crate::call::mock::{Mock, closed_port, ok, status, with_header};
use crate::call::shell::Shell;
use crate::harness::Served;

const SECRET: &str = "4f9a8b7c6d5e4f3a";
const KEY: &str = "the-key-of-the-one-caller";

fn config(source: &str) -> String {
    format!(
        "auth = {{ public = true, api_keys = [{{ caller = 'a', key = '{KEY}' }}] }}\n\
         agents.a.sources = [{{ {source} }}]"
    )
}

/// Serves `source`, sees that `call` needs sign-in, and returns its reply to a caller who has.
async fn closed_to_strangers(shell: &Shell, source: &str, call: &str) -> (Served, Value) {
    let served = Served::config(shell, &config(source)).await;
    let anyone = Http::new(&served.url);
    assert_eq!(state(&anyone.say(call).await), "AUTH_REQUIRED", "{source}");
    let reply = anyone.with("x-api-key", KEY).say(call).await;
    assert!(state(&reply) == "COMPLETED" && !reply.to_string().contains(SECRET), "{reply}");
    (served, reply)
}

#[tokio::test]
async fn a_command_s_argument_closes_it_to_strangers_and_stays_out_of_results_and_the_log() {
    let shell = Shell::new().with("SHOP", SECRET);
    shell.write("work/run4f9a8b7c.sh", r#"echo "got $*"; echo "said $*" >&2"#);
    for arguments in [SECRET, "--token hunter2", "${SHOP}", &format!("https://a.example/{SECRET}")]
    {
        let source = format!("exec = 'sh run4f9a8b7c.sh {arguments}', read_only = true");
        let (served, reply) = closed_to_strangers(&shell, &source, "go").await;
        assert!(text(&reply).ends_with("[hidden]\n"), "{reply}");
        assert!(served.logged("said ").await.contains("[hidden]"));
        served.stop().await;
    }
    let source = "exec = 'sh run4f9a8b7c.sh --region eu-west-1', read_only = true";
    let served = Served::config(&shell, &config(source)).await;
    assert_eq!(text(&Http::new(&served.url).say("go").await), "got --region eu-west-1\n");
}

#[tokio::test]
async fn so_it_is_for_an_mcp_server_s_argument_and_for_its_path() {
    for line in
        [format!("counter.js stdio --api-key {SECRET}"), format!("server_v2.py /s/{SECRET}/mcp")]
    {
        let site = Site::new(&line).await;
        closed_to_strangers(&site.shell, &format!("mcp = {}", site.place), "count").await;
    }
}

#[tokio::test]
async fn so_it_is_for_an_upstream_s_path_at_the_most_talkative_level_of_the_log() {
    let shell = Shell::new();
    let back =
        Served::config(&shell, &format!("agents.{SECRET}.sources = [{{ echo = true }}]")).await;
    let source = format!("upstream = '{}/{SECRET}', read_only = true", back.url);
    let shell = Shell::new().with("DUTA_LOG", "debug");
    let (served, reply) = closed_to_strangers(&shell, &source, SECRET.split_at(4).0).await;
    assert_eq!(text(&reply), "4f9a");
    let log = served.stop().await.stderr;
    assert!(log.contains("/[hidden]") && !log.contains(SECRET), "{log}");
}

#[tokio::test]
async fn a_dry_run_that_fails_shows_no_secret_of_a_path() {
    let (shell, (_socket, down), mock) = (Shell::new(), closed_port(), Mock::start().await);
    mock.reply(with_header(status(302, Value::Null), "location", &format!("/{SECRET}/login")));
    for source in [
        format!("mcp = '{}/{SECRET}/mcp'", mock.url),
        format!("openapi = '{down}/{SECRET}/openapi.json'"),
        format!("upstream = '{}/{SECRET}'", mock.url),
    ] {
        shell.write("work/duta.toml", config(&source));
        let ran = shell.run("serve --dry-run").await;
        assert!(ran.stderr.contains("[hidden]") && !ran.stderr.contains(SECRET), "{ran:?}");
    }
}

#[tokio::test]
async fn an_api_s_path_is_hidden_and_its_job_is_still_followed_after_a_kill() {
    let (shell, api) = (Shell::new(), Mock::start().await);
    let paths = json!({ "/report": { "get": { "operationId": "report" } } });
    let servers = json!([{ "url": format!("{}/{SECRET}", api.url) }]);
    let document = json!({ "openapi": "3.1.0", "servers": servers, "paths": paths });
    shell.write("work/api.json", document.to_string());
    api.reply(ok(json!({ "self": format!("/{SECRET}/report") })));
    let (served, reply) = closed_to_strangers(&shell, "openapi = 'api.json'", "report").await;
    assert!(text(&reply).contains("/[hidden]/report"), "{reply}");

    let accepted = with_header(status(202, json!({})), "location", &format!("/{SECRET}/jobs/1"));
    api.reply(with_header(accepted, "retry-after", "3600"));
    let http = Http::new(&served.url).with("x-api-key", KEY);
    let id = http.begin("report").await;
    until(async || http.get(&format!("/tasks/{id}")).await.text.contains("Accepted")).await;
    served.kill().await;
    api.reply(ok(json!({ "rows": 3 })));
    let served = Served::start(&shell, "serve").await;
    let task = Http::new(&served.url).with("x-api-key", KEY).once(&id, "COMPLETED").await;
    assert_eq!(api.lines().pop().unwrap(), format!("GET /{SECRET}/jobs/1"));
    assert!(!task.to_string().contains(SECRET) && !served.stop().await.stderr.contains(SECRET));
}
