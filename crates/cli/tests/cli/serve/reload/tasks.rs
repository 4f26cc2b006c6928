//! Tasks that run or wait while their skill or their agent changes.

use serde_json::{Value, json};

use super::{ECHO, call, caller, key, send_to};
use crate::call::shell::Shell;
use crate::serve::admin::Watched;
use crate::serve::http::{Http, state, text, until};

async fn ended(http: &Http, agent: &str, id: &Value) -> Value {
    let get = async || http.get(&format!("/{agent}/tasks/{}", id.as_str().unwrap())).await.json;
    until(async || ["COMPLETED", "FAILED", "REJECTED"].contains(&state(&get().await))).await;
    get().await
}

#[tokio::test]
async fn a_running_task_ends_on_the_definition_that_it_began_with() {
    let saying = |word: &str| {
        let script = format!("echo >> began; until [ -e go ]; do sleep 0.05; done; echo -n {word}");
        format!("{}{ECHO}[[agents.b.sources]]\nexec = ['sh', '-c', '{script}']\n", key("a"))
    };
    let server = Watched::start(&saying("old")).await;
    let http = caller(&server.served, "a");
    let begun = async |count| {
        let lines = || std::fs::read(server.shell.path("work/began")).unwrap_or_default().len();
        until(async || lines() == count).await;
    };
    let second = async {
        begun(1).await;
        assert_eq!(server.reload(&saying("new")).await, Value::Null);
        call(&http, "b", "run").await
    };
    let remove = async {
        begun(2).await;
        assert_eq!(server.reload(&(key("a") + ECHO)).await, Value::Null);
        server.shell.write("work/go", "");
    };
    let (first, second, ()) = tokio::join!(call(&http, "b", "run"), second, remove);
    assert_eq!([text(&first), text(&second)], ["old", "new"]);
}

/// A document with one write, which needs a `seat`.
fn booking(path: &str) -> String {
    let seat =
        json!({ "name": "seat", "in": "query", "required": true, "schema": { "type": "integer" } });
    let book = json!({ "operationId": "book", "parameters": [seat] });
    json!({ "openapi": "3.1.0", "paths": { path: { "post": book } } }).to_string()
}

#[tokio::test]
async fn a_task_that_waits_for_a_skill_which_then_calls_something_else_ends_and_says_why() {
    let config = |port| {
        key("a")
            + &format!(
                "[[agents.a.sources]]\nopenapi = 'api.json'\nbase_url = 'http://127.0.0.1:{port}'\n"
            )
            + "[agents.a.skills.book]\napproval = true"
    };
    for (path, port, logged) in [
        ("/first-class", 1, "`book` changed in its"),
        ("/economy", 2, r#"the calls of the source openapi now go to "http://127.0.0.1:2""#),
    ] {
        let shell = Shell::new();
        shell.write("work/api.json", booking("/economy"));
        let server = Watched::start_in(shell, &config(1)).await;
        let http = caller(&server.served, "a");
        let seat = json!({ "data": { "skill": "book", "input": { "seat": 1 } } });
        let asked = call(&http, "a", "book").await;
        let held = send_to(&http, "a", seat.clone(), &Value::Null).await;
        assert_eq!([state(&asked), state(&held)], ["INPUT_REQUIRED", "AUTH_REQUIRED"]);

        server.shell.write("work/api.json", booking(path));
        assert_eq!(server.reload(&config(port)).await, Value::Null);
        server.served.logged(logged).await;
        let answered = send_to(&http, "a", seat, &asked["task"]["id"]).await["task"].take();
        let id = &held["task"]["id"];
        server.admin.call(&format!("POST /approvals/{}/grant", id.as_str().unwrap()), "{}").await;
        for (task, end) in [(answered, "FAILED"), (ended(&http, "a", id).await, "REJECTED")] {
            let said = task["status"]["message"].to_string();
            assert!(state(&task) == end && said.contains("changed while"), "{task}");
        }
    }
}

#[tokio::test]
async fn the_waiting_tasks_of_an_agent_that_is_removed_fail_and_say_why() {
    let held = "[[agents.b.sources]]\nexec = ['cat']\n[agents.b.skills.run]\napproval = true";
    let server = Watched::start(&(key("a") + ECHO + held)).await;
    let http = caller(&server.served, "a");
    let id = call(&http, "b", "run").await["task"]["id"].take();
    server.reload(&(key("a") + ECHO)).await;
    until(async || server.admin.get("/approvals").await.json["approvals"] == json!([])).await;

    server.reload(&(key("a") + ECHO + held)).await;
    let task = ended(&http, "b", &id).await;
    assert!(task["status"]["message"].to_string().contains("has removed this agent"), "{task}");
}
