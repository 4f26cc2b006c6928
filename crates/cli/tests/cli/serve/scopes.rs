//! A task keeps the scopes that its skill needed, whatever becomes of the configuration.

use serde_json::json;

use super::http::{Http, message, state, text, until};
use crate::call::shell::Shell;
use crate::harness::Served;

const KEYS: &str = "auth.api_keys = [
    { caller = 'ann', key = 'the-key-with-both-scopes', scopes = ['weather', 'payroll'] },
    { caller = 'ann', key = 'the-key-for-the-weather', scopes = ['weather'] },
]";

async fn serve(shell: &Shell, agent: &str) -> (Served, [Http; 2]) {
    let served = Served::config(shell, &format!("{KEYS}\n[agents.a]\n{agent}")).await;
    let keys = ["the-key-with-both-scopes", "the-key-for-the-weather"];
    let callers = keys.map(|key| Http::new(&served.url).with("x-api-key", key));
    (served, callers)
}

#[tokio::test]
async fn a_task_needs_the_scopes_of_its_skill_after_that_is_opened_or_removed() {
    let weather = "{ exec = ['cat'], skill = 'weather' }";
    let both = format!("sources = [{weather}, {{ exec = ['cat'], skill = 'payroll' }}]");
    let guarded = "skills = { weather.scopes = ['weather'], payroll = { scopes = ['payroll'], approval = true } }";
    let shell = Shell::new();
    let (served, [wide, narrow]) = serve(&shell, &format!("{both}\n{guarded}")).await;
    let call = |skill| message(json!({ "data": { "skill": skill, "input": "the salaries" } }));
    let payroll = call("payroll");
    let id = wide.send(payroll.clone()).await["task"]["id"].as_str().unwrap().to_owned();
    wide.send(call("weather")).await;
    let path = format!("/tasks/{id}");
    assert_eq!(narrow.call(&format!("POST {path}:cancel"), "{}").await.status, 404);
    shell.text(&format!("approval grant {id}")).await;
    wide.once(&id, "COMPLETED").await;
    served.stop().await;

    for agent in [both, format!("sources = [{weather}]")] {
        let (served, [wide, narrow]) = serve(&shell, &agent).await;
        assert_eq!(text(&wide.get(&path).await.json), "the salaries");
        assert_eq!(narrow.get(&path).await.status, 404);
        assert_eq!(narrow.get("/tasks").await.json["totalSize"], 1);
        assert_ne!(narrow.send(payroll.clone()).await["task"]["id"], id);
        served.stop().await;
    }
}

#[tokio::test]
async fn a_task_of_an_upstream_needs_the_scopes_of_its_agent() {
    let (back, front) = (Shell::new(), Shell::new());
    let upstream = Served::config(&back, "agents.b.sources = [{ echo = true }]").await;
    let agent = format!("scopes = ['payroll']\nsources = [{{ upstream = '{}' }}]", upstream.url);
    let (_served, [wide, narrow]) = serve(&front, &agent).await;
    let done = wide.say("the salaries").await;
    let path = format!("/tasks/{}", done["task"]["id"].as_str().unwrap());
    assert_eq!(
        (state(&wide.get(&path).await.json), narrow.get(&path).await.status),
        ("COMPLETED", 404)
    );
    assert_eq!(narrow.get("/tasks").await.json["totalSize"], 0);
}

#[tokio::test]
async fn a_task_needs_the_scopes_that_its_rule_asked_for() {
    let shell = Shell::new();
    let agent = "sources = [{ exec = ['cat'] }]\nskills.run.allow = \"'payroll' in caller.scopes\"";
    let (_served, [wide, narrow]) = serve(&shell, agent).await;
    let path = format!("/tasks/{}", wide.say("the salaries").await["task"]["id"].as_str().unwrap());
    assert_eq!([wide.get(&path).await.status, narrow.get(&path).await.status], [200, 404]);
}

#[tokio::test]
async fn a_key_that_lacks_the_scope_cannot_cancel_a_tool_call_in_its_caller_s_session() {
    let shell = Shell::new();
    let work = "echo debit >>ledger; until [ -e go ]; do sleep 0.05; done; echo credit >>ledger";
    let agent =
        format!("sources = [{{ exec = ['sh', '-c', '{work}'] }}]\nskills.run.scopes = ['payroll']");
    let (_served, callers) = serve(&shell, &agent).await;
    let rpc =
        |method, params| json!({ "jsonrpc": "2.0", "id": 2, "method": method, "params": params });
    let opening = rpc("initialize", json!({ "protocolVersion": "2025-06-18" }));
    let opened = callers[0].call("POST /mcp", opening).await;
    let session = opened.headers["mcp-session-id"].to_str().unwrap();
    let [wide, narrow] = callers.map(|it| it.with("mcp-session-id", session));

    let call = rpc("tools/call", json!({ "name": "run", "arguments": { "text": "pay" } }));
    let cancel = async {
        until(async || shell.path("work/ledger").exists()).await;
        let notice = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 2 } });
        assert_eq!(narrow.call("POST /mcp", notice).await.status, 202);
        shell.write("work/go", "");
    };
    let (reply, ()) = tokio::join!(wide.call("POST /mcp", call), cancel);
    assert!(!reply.text.contains("canceled"), "{reply:?}");
    assert_eq!(std::fs::read_to_string(shell.path("work/ledger")).unwrap(), "debit\ncredit\n");
}

#[tokio::test]
async fn a_context_s_state_is_not_reached_by_naming_its_substitute_and_a_new_start_is_announced() {
    let shell = Shell::new();
    let source = |skill| format!("{{ exec = ['printenv', 'DUTA_CONTEXT_ID'], skill = '{skill}' }}");
    let agent = format!(
        "sources = [{}, {}]\nskills.payroll.scopes = ['payroll']",
        source("open"),
        source("payroll")
    );
    let (_served, [wide, narrow]) = serve(&shell, &agent).await;
    let call = async |http: &Http, skill: &str, context: &str| {
        let mut call = message(json!({ "data": { "skill": skill, "input": "" } }));
        call["contextId"] = context.into();
        http.send(call).await
    };
    let is_announced = |reply: &serde_json::Value| reply.to_string().contains("none of the state");
    let before = call(&narrow, "open", "main").await;
    call(&wide, "payroll", "main").await;
    let after = call(&narrow, "open", "main").await;
    assert!(!is_announced(&before) && is_announced(&after), "{after}");
    assert_ne!(text(&before), text(&after));

    let names = json!(["context alias", "main", "weather"]).to_string();
    let digest = hex::encode(&<sha2::Sha256 as sha2::Digest>::digest(names)[..24]);
    for guess in [format!("scoped-{digest}"), digest] {
        assert_ne!(text(&call(&narrow, "open", &guess).await), text(&after), "{guess}");
    }
}
