//! Stopping a server, and what the next one finds.

use std::time::Duration;

use duta::{Server, Skills, TaskLimits};
use duta_server::ServiceExt;
use serde_json::json;

use crate::host::{Data, Host};
use crate::http::{message, repeated, state, text, until};
use crate::puppet::Puppet;

pub(crate) fn impatient(puppet: &Puppet) -> Server {
    let mut limits = TaskLimits::default();
    limits.drain_timeout = Duration::from_millis(1);
    puppet.server().task_limits(limits)
}

#[tokio::test]
async fn a_drain_refuses_new_work_says_so_and_lets_running_work_finish() {
    let puppet = Puppet::new();
    let mut host = Host::start(puppet.server()).await;
    assert_eq!(host.http.get("/ping").await.text, r#"{"status":"Healthy"}"#);
    let http = host.http.clone();
    let held = tokio::spawn(async move { http.say("hold").await });
    until(async || puppet.runs() == 1).await;

    host.begin_to_stop();
    until(async || host.http.get("/ping").await.status == 503).await;
    let refused =
        host.http.rpc("SendMessage", json!({ "message": message(json!({ "text": "new" })) })).await;
    assert_eq!(
        (refused.status, refused.reason(), refused.headers.contains_key("retry-after")),
        (503, "UNAVAILABLE", true)
    );
    assert_eq!(host.http.get("/tasks").await.json["totalSize"], 1);
    puppet.release();
    assert_eq!(text(&held.await.unwrap()), "released");
    host.stop().await;
}

#[tokio::test]
async fn work_that_outlasts_a_drain_runs_again_only_if_it_is_read_only_and_has_shown_nothing() {
    let puppet = Puppet::new();
    let host = Host::start(impatient(&puppet)).await;
    let (effects, quiet, shown) = (
        host.http.begin("hold").await,
        host.http.begin("read hold").await,
        host.http.begin("read trickle").await,
    );
    until(async || text(&host.http.get(&format!("/tasks/{shown}")).await.json) == "start").await;

    let puppet = Puppet::new();
    let host = Host::start_in(host.stop().await, puppet.server()).await;
    assert!(text(&host.http.once(&effects, "FAILED").await).contains("outcome is unknown"));
    assert!(text(&host.http.once(&shown, "FAILED").await).starts_with("start\nThe server stopped"));
    puppet.release();
    assert_eq!(text(&host.http.once(&quiet, "COMPLETED").await), "released");
    assert_eq!(puppet.runs(), 1);
}

#[tokio::test]
async fn a_waiting_task_and_a_message_s_claim_survive_a_restart() {
    let host = Host::start(Puppet::new().server()).await;
    let order = message(json!({ "text": "order" }));
    let (ordered, asked) = (host.http.send(order.clone()).await, host.http.say("ask").await);

    let puppet = Puppet::new();
    let host = Host::start_in(host.stop().await, puppet.server()).await;
    assert_eq!((host.http.send(order).await, puppet.runs()), (repeated(&ordered), 0));

    let mut answer = message(json!({ "text": "recall" }));
    answer["taskId"] = asked["task"]["id"].clone();
    let mut stream = host
        .http
        .events(&format!("GET /tasks/{}:subscribe", answer["taskId"].as_str().unwrap()), "")
        .await;
    assert_eq!(stream.next().await.unwrap().1, asked);
    assert_eq!(text(&host.http.send(answer).await), "\"ask\" after 2 messages");
    let events = stream.rest().await;
    assert_eq!(
        (events.len(), state(&events[0].1), state(&events[2].1)),
        (3, "WORKING", "COMPLETED")
    );
}

#[tokio::test]
async fn a_drain_waits_for_a_slow_read_if_the_tasks_are_only_in_memory() {
    let slow = async |text: String| {
        tokio::time::sleep(Duration::from_secs(2)).await;
        Ok(text)
    };
    let skills = Skills::new("Slow", "Repeats, slowly.").read_only("repeat", "Repeats", slow);
    let host = Host::start_in(Data::local(), Server::new(skills).in_memory()).await;
    let (http, engine) = (host.http.clone(), host.service.engine().clone());
    let (reply, _) = tokio::join!(http.say("late"), async {
        until(async || engine.gauges().running == 1).await;
        host.stop().await
    });
    assert_eq!((state(&reply), &*text(&reply)), ("COMPLETED", "late"));
}
