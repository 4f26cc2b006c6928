//! A task keeps the scopes that its skill needed, whatever becomes of the configuration.

use serde_json::json;

use super::http::{Http, message, state, text};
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
