//! What the console reads and does, without the browser.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::Watched;
use crate::serve::http::{Http, message, until};
use crate::serve::inbox::{Inbox, kinds};
use crate::serve::scratch::Scratch;

const KEYS: &str =
    r#"auth.api_keys = [{ caller = "acme", key = "acme" }, { caller = "zeta", key = "zeta" }]"#;

fn column<'a>(list: &'a Value, name: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|row| row[name].as_str().unwrap()).collect()
}

#[tokio::test]
async fn tasks_of_all_callers_are_found_by_id_context_caller_and_words_and_in_pages() {
    let server = Watched::start(&format!("{KEYS}\nagents.a.sources = [{{ echo = true }}]")).await;
    let [acme, zeta] = ["acme", "zeta"].map(|key| server.callers.with("x-api-key", key));
    let first = acme.say("the first").await["task"].take();
    let mut second = message(json!({ "text": "the second" }));
    second["contextId"] = first["contextId"].clone();
    acme.send(second).await;
    for _ in 0..50 {
        zeta.say("filler").await;
    }
    let find = async |query: &str| server.admin.get(&format!("/api/tasks?{query}")).await.json;
    let [id, context] = ["id", "contextId"].map(|name| first[name].as_str().unwrap());
    let both = ["the second", "the first"];
    for (query, expected) in [
        (format!("text={id}"), &both[1..]),
        (format!("text={id}&caller=key:zeta"), &[]),
        (format!("text={context}"), &both),
        ("caller=key:acme&state=completed".to_owned(), &both),
        ("text=second".to_owned(), &both[..1]),
        (format!("next={}", find("").await["next"].as_str().unwrap()), &both),
    ] {
        assert_eq!(column(&find(&query).await["tasks"], "summary"), expected, "{query}");
    }
    let times = find("caller=key:acme").await["tasks"].take();
    let [later, earlier] = [0, 1].map(|row| times[row]["created"].as_str().unwrap());
    for (query, expected) in [
        (format!("until={earlier}"), &both[..0]),
        (format!("since={earlier}&caller=key:acme"), &both),
        (format!("since={earlier}&until={later}"), &both[1..1 + usize::from(earlier != later)]),
        ("since=2999-01-01T00:00:00Z".to_owned(), &[]),
    ] {
        let found = find(&query).await;
        assert_eq!(
            (&*column(&found["tasks"], "summary"), &found["next"]),
            (expected, &Value::Null),
            "{query}"
        );
    }
    for wrong in ["state=done", "next=x", "colour=red", "since=noon"] {
        assert_eq!(find(wrong).await["error"]["code"], 400, "{wrong}");
    }

    let story = server.admin.get(&format!("/api/tasks/{id}")).await.json;
    let unchanged = server.admin.get(&format!("/api/tasks/{id}?seen={}", story["last"])).await;
    assert_eq!((&story["caller"], unchanged.status), (&json!("key:acme"), 204));
    let file = server.admin.get(&format!("/api/tasks/{id}/artifacts/0/0")).await;
    let headers = ["content-type", "content-disposition"].map(|name| &file.headers[name]);
    assert_eq!(headers, ["application/octet-stream", "attachment"]);
    assert_eq!(file.text, "the first");
}

#[tokio::test]
async fn a_skill_is_tried_as_the_console_under_its_rules_and_no_caller_sees_the_task() {
    let server = Watched::start(&format!(
        r#"{KEYS}
        agents.a.sources = [{{ exec = ["sh", "-c", "cat; echo $DUTA_CALLER"] }}]
        agents.a.skills.run = {{ scopes = ["member"], allow = "input != 'never'" }}"#
    ))
    .await;
    let run = async |input: &str| {
        let trial = json!({ "skill": "run", "input": input });
        server.admin.call("POST /api/agents/a/try", trial).await
    };
    assert_eq!(run("never").await.status, 403);
    let id = run("I am ").await.json["taskId"].as_str().unwrap().to_owned();
    until(async || server.admin.get(&format!("/api/tasks/{id}")).await.json["hasEnded"] == true)
        .await;
    let output = server.admin.get(&format!("/api/tasks/{id}/artifacts/0/0")).await;
    assert_eq!(output.text, "I am console\n");
    let acme = server.callers.with("x-api-key", "acme");
    assert_eq!(acme.get(&format!("/tasks/{id}")).await.status, 404);
    let trail = server.admin.get("/api/audit?caller=console").await.json;
    assert_eq!(column(&trail["records"], "outcome"), ["completed", "working", "refused"]);
    assert_eq!(trail["records"][1]["operator"], "admin_token");
}

/// Has `sender` fail a task's webhook, and retries it at `operator`, which may be another replica.
async fn retry_a_webhook(sender: &Http, operator: &Http, inbox: &Inbox, is_given_up: bool) {
    let hook = json!({ "url": inbox.url("/down/secret-path"), "token": "secret-token" });
    let configuration = json!({ "taskPushNotificationConfig": hook });
    let request =
        json!({ "message": message(json!({ "text": "hi" })), "configuration": configuration });
    sender.call("POST /message:send", request).await;
    let list = async || operator.get("/api/webhooks").await;
    until(async || list().await.json["webhooks"][0]["isGivenUp"] == is_given_up).await;
    let listed = list().await;
    assert!(listed.text.contains("503") && !listed.text.contains("secret"), "{}", listed.text);

    let [task, serial] = ["taskId", "serial"].map(|name| column(&listed.json["webhooks"], name)[0]);
    let retry = format!("POST /api/tasks/{task}/webhooks/{serial}/retry");
    // One that is backing off would else recover by itself.
    if is_given_up {
        inbox.mend();
    }
    assert_eq!(operator.call(&retry, "").await.status, 200);
    assert_eq!(operator.call(&retry, "").await.status, 400);
    inbox.mend();
    until(async || kinds(&inbox.posts("/down")).contains(&"COMPLETED")).await;
    let (posts, mut seen) = (inbox.posts("/down"), HashSet::new());
    let mut events = kinds(&posts);
    events.retain(|kind| seen.insert(*kind));
    assert_eq!(events, ["SUBMITTED", "WORKING", "artifact", "COMPLETED"]);
    assert_eq!(posts.last().unwrap().header("x-a2a-notification-token"), "secret-token");
    until(async || list().await.json["webhooks"] == json!([])).await;
    let trail = operator.get(&format!("/api/audit?task={task}")).await.json;
    let record = &trail["records"][0];
    assert_eq!([&record["operation"], &record["operator"]], ["RetryWebhook", "admin_token"]);
}

fn sending_to(inbox: &Inbox) -> String {
    let address = inbox.url("").replace("http://", "");
    format!("egress.allow = [\"{address}\"]\nagents.a.sources = [{{ echo = true }}]")
}

#[tokio::test]
async fn a_webhook_that_was_given_up_is_listed_without_its_secrets_and_a_retry_misses_nothing() {
    let inbox = Inbox::start().await;
    let config = format!("limits.webhook_retries = \"1ms\"\n{}", sending_to(&inbox));
    let server = Watched::start(&config).await;
    retry_a_webhook(&server.callers, &server.admin, &inbox, true).await;
}

#[tokio::test]
async fn a_webhook_that_one_replica_is_backing_off_from_is_retried_at_another() {
    let inbox = Inbox::start().await;
    let config = format!("database = \"{}\"\n{}", Scratch::new().await.url(), sending_to(&inbox));
    let (one, other) = (Watched::start(&config).await, Watched::start(&config).await);
    retry_a_webhook(&one.callers, &other.admin, &inbox, false).await;
}
