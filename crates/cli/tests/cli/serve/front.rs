//! The users of a platform in front are kept apart.

use serde_json::{Value, json};

use super::http::{Http, message, text};
use crate::call::shell::Shell;
use crate::harness::Served;

const AGENT: &str = r#"
auth.front = true
agents.a.sources = [{ exec = ['/bin/sh', '-c', 'printf "%s %s" "$DUTA_CALLER" "$DUTA_CONTEXT_ID"'] }]
agents.a.skills.run.scopes = ['member']
"#;
const HEADER: &str = "auth.front_user_header = 'X-Forwarded-User'";

fn within(context: &Value) -> Value {
    let mut message = message(json!({ "text": "hello" }));
    message["contextId"] = context.clone();
    message
}

fn path(reply: &Value) -> String {
    format!("/tasks/{}", reply["task"]["id"].as_str().unwrap())
}

async fn listed(http: &Http) -> Value {
    http.get("/tasks").await.json["totalSize"].take()
}

#[tokio::test]
async fn users_whom_the_platform_does_not_name_share_no_list_no_repeat_and_no_named_context() {
    let shell = Shell::new();
    let served = Served::config(&shell, AGENT).await;
    let (http, same) = (Http::new(&served.url), within(&json!("main")));
    let (one, other) = (http.send(same.clone()).await, http.send(same).await);
    assert_eq!(listed(&http).await, 0);
    assert!(path(&one) != path(&other) && text(&one) != text(&other), "{one} {other}");
    assert_eq!(http.get(&path(&one)).await.status, 200);

    let first = http.say("hello").await;
    assert_eq!(text(&http.send(within(&first["task"]["contextId"])).await), text(&first));
}

#[tokio::test]
async fn each_user_that_the_header_names_is_a_caller_and_has_none_of_the_earlier_tasks() {
    let shell = Shell::new();
    let served = Served::config(&shell, AGENT).await;
    let earlier = Http::new(&served.url).say("hello").await;
    served.stop().await;

    let served = Served::config(&shell, &format!("{HEADER}{AGENT}")).await;
    let unnamed = Http::new(&served.url);
    let [ann, bob] = ["ann", "bob"].map(|user| unnamed.with("x-forwarded-user", user));
    let same = within(&json!("main"));
    let own = ann.send(same.clone()).await;
    assert!(text(&own).starts_with("front#ann "), "{own}");
    assert_eq!(path(&ann.send(same.clone()).await), path(&own));
    assert_ne!(path(&bob.send(same).await), path(&own));
    assert_eq!([listed(&ann).await, listed(&bob).await, listed(&unnamed).await], [1, 1, 0]);
    for (http, task) in [(&bob, &own), (&unnamed, &own), (&ann, &earlier)] {
        assert_eq!(http.get(&path(task)).await.status, 404);
    }
    assert_eq!(text(&unnamed.get(&path(&earlier)).await.json), text(&earlier));
    let overlong = unnamed.with("x-forwarded-user", &"a".repeat(513));
    assert_eq!(overlong.get("/tasks").await.status, 401);
}

#[tokio::test]
async fn the_user_s_header_is_refused_where_no_platform_is_in_front() {
    let shell = Shell::new();
    shell.write("work/duta.toml", format!("{HEADER}\nagents.a.sources = [{{ echo = true }}]"));
    assert!(shell.run("serve --dry-run").await.stderr.contains("needs `auth.front = true`"));
}
