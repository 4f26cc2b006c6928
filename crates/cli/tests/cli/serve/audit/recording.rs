//! What the trail has a record of.

use serde_json::json;

use super::{ECHO, KEYS, as_caller, records, stores, story};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::http::{Http, message, repeated, until};

const PARENT: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
const DESK: &str = r#"
    egress.allow = ["127.0.0.1"]
    agents.a.sources = [{ exec = ["sh", "-c", "read word; [ $word != slow ] || sleep 600"] }]
    agents.a.skills.run = { approval = "input.contains('pay')", allow = "!input.contains('never')" }
"#;

#[tokio::test]
async fn each_change_and_refusal_has_a_record_with_who_asked_and_no_content() {
    for store in stores().await {
        let shell = Shell::new();
        let served = Served::config(&shell, &format!("{store}{KEYS}{DESK}")).await;
        let (acme, bolt) = (as_caller(&served, "acme"), as_caller(&served, "bolt"));
        let mut order = message(json!({ "text": "confidential" }));
        order["contextId"] = "confidential words\u{9b}".into();
        let done = acme.with("traceparent", PARENT).send(order.clone()).await;
        assert_eq!(acme.send(order).await, repeated(&done));
        let id = done["task"]["id"].as_str().unwrap();
        let hooks = format!("/tasks/{id}/pushNotificationConfigs");
        let hook = json!({ "id": "h", "url": format!("{}/confidential", served.url), "token": "confidential" });
        acme.call(&format!("POST {hooks}"), hook).await;
        acme.call(&format!("DELETE {hooks}/h"), "").await;
        acme.get(&format!("/tasks/{id}")).await;
        bolt.get(&format!("/tasks/{id}")).await;
        let of_task = records(&shell, &format!("--task {id}")).await;
        assert_eq!(
            story(&of_task, "caller agent operation skill outcome reason"),
            [
                "key:acme a SendMessage run working",
                "key:acme a EndTurn run completed",
                "key:acme a CreateTaskPushNotificationConfig created",
                "key:acme a DeleteTaskPushNotificationConfig deleted",
                "key:bolt a GetTask refused TASK_NOT_FOUND",
            ]
        );
        assert_eq!(story(&of_task[..4], "traceparent"), [PARENT; 4]);

        let [granted, denied, slow] =
            [bolt.begin("pay").await, bolt.begin("pay").await, bolt.begin("slow").await];
        shell.text(&format!("approval grant {granted}")).await;
        bolt.once(&granted, "COMPLETED").await;
        shell.text(&format!("approval deny {denied} --reason confidential")).await;
        bolt.call(&format!("POST /tasks/{slow}:cancel"), "").await;
        bolt.rpc("SendMessage", json!({ "message": message(json!({ "text": "never" })) })).await;
        bolt.begin("slow").await;
        served.kill().await;
        let served = Served::start(&shell, "serve").await;
        as_caller(&served, "confidential").call("POST /mcp", "{}").await;
        until(async || records(&shell, "--caller bolt").await.len() == 11).await;
        assert_eq!(
            story(&records(&shell, "--caller bolt").await[1..], "operation skill outcome reason"),
            [
                "SendMessage run awaiting_approval",
                "SendMessage run awaiting_approval",
                "SendMessage run working",
                "GrantApproval run working",
                "EndTurn run completed",
                "DenyApproval run rejected",
                "CancelTask run canceled",
                "SendMessage run refused PERMISSION_DENIED",
                "SendMessage run working",
                "RecoverTask run failed",
            ]
        );
        let all = story(&records(&shell, "").await, "caller address agent reason");
        assert!(all.contains(&"127.0.0.1 a UNAUTHENTICATED".to_owned()), "{all:?}");
        let export = shell.text("audit export").await;
        assert!(!export.contains("confidential") && !export.contains("'s key"), "{export}");
        shell.text("audit verify").await;
    }
}

#[tokio::test]
async fn a_flood_of_refusals_is_counted_in_full_and_hides_nobody_elses() {
    let shell = Shell::new();
    let config = format!("limits.per_caller = [\"1/day\"]\n{KEYS}{ECHO}");
    let served = Served::config(&shell, &config).await;
    let acme = as_caller(&served, "acme");
    for _ in 0..=300 {
        acme.get("/tasks").await;
    }
    as_caller(&served, "bolt").get("/tasks/none").await;
    served.stop().await;
    let flood = records(&shell, "--caller acme").await;
    assert_eq!(flood.iter().map(|it| it["count"].as_u64().unwrap_or(1)).sum::<u64>(), 300);
    assert!(flood.len() < 100 && flood.iter().all(|it| it["reason"] == "LIMIT_EXCEEDED"));
    assert!(records(&shell, "--caller bolt").await[0].get("count").is_none());
}

#[tokio::test]
async fn two_partners_find_a_shared_task_under_one_id_and_one_traceparent() {
    let (theirs, ours) = (Shell::new(), Shell::new());
    let partner = Served::config(&theirs, &format!("{KEYS}{DESK}")).await;
    let config = format!(
        "agents.front.sources = [{{ upstream = \"{}\", headers.X-API-Key = \"acme's key\" }}]",
        partner.url
    );
    let front = Served::config(&ours, &config).await;
    let http = Http::new(&front.url);
    http.say("other").await;
    let id = http.begin("slow").await;
    let of_ours = async || records(&ours, &format!("--task {id}")).await;
    until(async || of_ours().await.len() == 3).await;
    http.call(&format!("POST /tasks/{id}:cancel"), "").await;
    until(async || of_ours().await.len() == 6).await;
    let calls = Vec::from_iter(of_ours().await.into_iter().filter(|it| it["peer"].is_string()));
    assert!(calls.iter().all(|it| partner.url.starts_with(it["peer"].as_str().unwrap())));
    assert!(calls.iter().all(|it| it["peerCard"].as_str().unwrap().starts_with("sha256:")));

    let shared = format!("--task {}", calls[1]["peerTaskId"].as_str().unwrap());
    let (sent, received) = (records(&ours, &shared).await, records(&theirs, &shared).await);
    let steps = ["SendStreamingMessage answered", "CancelTask sent", "CancelTask answered"];
    assert_eq!(story(&sent, "operation outcome"), steps);
    assert_eq!(story(&received, "caller outcome"), ["key:acme working", "key:acme canceled"]);
    assert_eq!(story(&sent[..2], "traceparent"), story(&received, "traceparent"));
}

#[tokio::test]
async fn a_cancel_through_another_replica_is_on_record_as_its_callers() {
    let (shell, [_, database]) = (Shell::new(), stores().await);
    let a = Served::config(&shell, &format!("{database}{KEYS}{DESK}")).await;
    let b = Served::start(&shell, "serve").await;
    let id = as_caller(&a, "acme").begin("slow").await;
    as_caller(&b, "acme")
        .with("traceparent", PARENT)
        .call(&format!("POST /tasks/{id}:cancel"), "")
        .await;
    let cancel = format!("key:acme CancelTask run canceled {PARENT}");
    assert_eq!(
        story(&records(&shell, "").await[1..], "caller operation skill outcome traceparent"),
        [cancel]
    );
}

#[tokio::test]
async fn the_trail_can_be_switched_off_and_one_that_was_on_says_so() {
    let shell = Shell::new();
    let served = Served::config(&shell, &format!("audit = false\n{ECHO}")).await;
    Http::new(&served.url).say("hello").await;
    Http::new(&served.url).get("/tasks/none").await;
    assert!(records(&shell, "").await.is_empty());
    served.kill().await;
    for is_on in [true, false] {
        let served = Served::config(&shell, &format!("audit = {is_on}\n{ECHO}")).await;
        Http::new(&served.url).say("hello").await;
        served.kill().await;
    }
    assert_eq!(story(&records(&shell, "").await, "operation"), ["SendMessage", "StartUnaudited"]);
    assert!(shell.text("audit verify").await.contains("audit = false"));
}
