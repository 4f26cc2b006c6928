//! What an operator, and no caller, is told of why a task failed or a call was refused.

use serde_json::{Value, json};

use super::Watched;
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::http::{Http, state};
use crate::serve::mcp_source::Site;

const KEY: &str = "auth.api_keys = [{ caller = 'acme', key = 'acme' }]\n";

fn acme(server: &Watched) -> Http {
    server.callers.with("x-api-key", "acme")
}

/// The cause of the task that `call` makes, which must fail and show its caller nothing of `hidden`.
async fn cause(server: &Watched, call: &str, hidden: &str) -> String {
    let task = acme(server).say(call).await["task"].take();
    assert_eq!(state(&task), "FAILED", "{task}");
    let id = task["id"].as_str().unwrap();
    for path in [&format!("/tasks/{id}"), "/tasks"] {
        assert!(!acme(server).get(path).await.text.contains(hidden), "{task}");
    }
    let shown = server.admin.get(&format!("/api/tasks/{id}")).await.json;
    shown["cause"].as_str().unwrap_or_else(|| panic!("{shown}")).to_owned()
}

#[tokio::test]
async fn a_command_s_cause_is_the_end_of_its_stderr_without_secrets_and_it_outlasts_a_restart() {
    let config = format!(
        "{KEY}[[agents.a.sources]]\nenv.PASSWORD = '${{SECRET}}'\n\
         exec = ['sh', '-c', 'seq 9000 >&2; echo \"no login with $PASSWORD\" >&2; exit 3']"
    );
    let server = Watched::start_in(Shell::new().with("SECRET", "hunter2-hunter2"), &config).await;
    let cause = cause(&server, "go", "no login").await;
    assert!(cause.contains("9000\nno login with ") && !cause.contains("hunter2"), "{cause}");
    assert!(cause.len() < 2500, "{cause}");

    let server = server.restart(&config).await;
    let id = acme(&server).get("/tasks").await.json["tasks"][0]["id"].take();
    let shown = server.admin.get(&format!("/api/tasks/{}", id.as_str().unwrap())).await.json;
    assert_eq!(shown["cause"], cause);
}

#[tokio::test]
async fn the_cause_of_a_source_that_cannot_be_reached_has_its_address_and_the_connection_s_error() {
    let behind = Shell::new();
    let upstream = Served::start(&behind, "serve --echo").await;
    let (url, shell) = (upstream.url.trim_end_matches('/').to_owned(), Shell::new());
    let document =
        json!({ "openapi": "3.1.0", "paths": { "/rates": { "get": { "operationId": "rates" } } } });
    shell.write("work/api.json", document.to_string());
    let api = format!("{KEY}agents.a.sources = [{{ openapi = 'api.json', base_url = '{url}' }}]");
    let api = Watched::start_in(shell, &api).await;
    let front =
        Watched::start(&format!("{KEY}agents.a.sources = [{{ upstream = '{url}' }}]")).await;
    upstream.kill().await;
    for server in [api, front] {
        let cause = cause(&server, r#"{"skill":"rates","input":{}}"#, &url).await;
        assert!(cause.contains(&url) && cause.contains("refused"), "{cause}");
    }
}

#[tokio::test]
async fn the_cause_of_an_mcp_server_that_dies_is_the_end_of_its_stderr() {
    let Site { shell, place, .. } = Site::new("counter.js stdio").await;
    let script = r#"echo last words >&2; sed -u '/"tools\/call"/Q' | "$@""#;
    let wrapper = ["sh", "-c", script, "sh"].map(Value::from).into_iter();
    let command = Value::from_iter(wrapper.chain(place.as_array().unwrap().clone()));
    let server =
        Watched::start_in(shell, &format!("{KEY}agents.a.sources = [{{ mcp = {command} }}]")).await;
    let cause = cause(&server, "count", "last words").await;
    assert!(cause.contains("last words"), "{cause}");
}

#[tokio::test]
async fn a_refusal_s_record_says_which_scope_or_rule_it_was_and_its_caller_learns_no_rule() {
    let server = Watched::start(&format!(
        "{KEY}[agents.a]\nallow = 'true'\n\
         sources = [{{ echo = true, skill = 'scoped' }}, {{ echo = true, skill = 'ruled' }}]\n\
         skills.scoped.scopes = ['member']\nskills.ruled.allow = 'caller.subject == \"zeta\"'"
    ))
    .await;
    for (skill, denied_by) in
        [("scoped", r#"the scope "member""#), ("ruled", "the rule agents.a.skills.ruled.allow")]
    {
        let refused = acme(&server).say(&json!({ "skill": skill, "input": "x" }).to_string()).await;
        assert!(
            refused["error"]["code"] == 403 && !refused.to_string().contains("zeta"),
            "{refused}"
        );
        let record = server.admin.get("/api/audit").await.json["records"][0].take();
        assert!(record["deniedBy"].as_str().unwrap().contains(denied_by), "{record}");
    }
    server.shell.text("audit verify").await;
}
