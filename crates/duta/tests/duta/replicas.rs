//! Servers on one PostgreSQL act as one agent.

use duta::{Policy, Server};
use duta_server::ServiceExt;
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::host::{Data, Host, WIRES, follow_up, keys, run};
use crate::http::{Http, first_among, message, state, text, until};
use crate::inbox::{Inbox, kinds};
use crate::puppet::Puppet;
use crate::rules::{Desk, admin};
use crate::scratch::Scratch;
use crate::wire::{Mishap, Wire};

async fn replicas(server: impl Fn() -> Server) -> [Host; 2] {
    let url = Scratch::new().await.url();
    let start = || Host::start_in(Data::on(&url), server());
    tokio::join!(start(), start()).into()
}

fn continuing(id: &str, text: &str) -> Value {
    let mut message = message(json!({ "text": text }));
    message["taskId"] = id.into();
    message
}

async fn subscribe(http: &Http, id: &str) -> crate::http::Events {
    http.events(&format!("GET /tasks/{id}:subscribe"), "").await
}

#[tokio::test]
async fn turns_that_go_from_one_replica_to_another_make_one_history() {
    let [a, b] = replicas(|| Puppet::new().server()).await;
    for wire in WIRES {
        let (a, b) = (a.client(wire).await, b.client(wire).await);
        let asked = run(&a, "first ask").await;
        run(&b, follow_up(&asked, "second ask")).await;
        let done = run(&a, follow_up(&asked, "recall")).await;
        assert_eq!(done.text(), "\"second ask\" after 4 messages");
        assert_eq!(b.get_task(&*asked.id).await.unwrap(), done);
    }
    assert_eq!(b.http.get("/tasks").await.json, a.http.get("/tasks").await.json);
    assert_eq!(b.http.get("/tasks").await.json["totalSize"], 6);
}

#[tokio::test]
async fn a_stream_on_another_replica_has_the_same_events_and_resumes_on_either() {
    let puppet = Puppet::new();
    let [a, b] = replicas(|| puppet.server()).await;
    let id = a.http.begin("trickle").await;
    until(async || text(&b.http.get(&format!("/tasks/{id}")).await.json) == "start").await;
    let (mut near, mut far) = (subscribe(&a.http, &id).await, subscribe(&b.http, &id).await);
    puppet.release();
    let events = near.rest().await;
    assert_eq!((far.rest().await, events.len()), (events.clone(), 23));
    let resuming = b.http.with("last-event-id", &events[9].0.unwrap().to_string());
    assert_eq!(subscribe(&resuming, &id).await.rest().await[1..], events[10..]);
}

#[tokio::test]
async fn a_cancel_or_an_answer_on_one_replica_reaches_the_turn_on_the_other() {
    let puppet = Puppet::new();
    let [a, b] = replicas(|| puppet.server()).await;
    let id = a.http.begin("hold").await;
    until(async || puppet.runs() == 1).await;
    let early = b.http.call("POST /message:send", json!({ "message": continuing(&id, "x") })).await;
    assert!(early.text.contains("still working"), "{early:?}");
    let canceled = b.http.call(&format!("POST /tasks/{id}:cancel"), "{}").await;
    assert_eq!(state(&canceled.json), "CANCELED");
    until(async || puppet.stops() == 1).await;

    let id = a.http.begin("watch").await;
    b.http.once(&id, "AUTH_REQUIRED").await;
    assert_eq!(text(&b.http.send(continuing(&id, "granted")).await), "granted");
    until(async || puppet.stops() == 2).await;
}

#[tokio::test]
async fn a_message_that_reaches_both_replicas_at_once_runs_once() {
    let puppet = Puppet::new();
    let hosts = replicas(|| puppet.server()).await;
    for round in 1..=10 {
        let everywhere = async |message: Value| {
            let sends = hosts.iter().cycle().take(6).map(|host| host.http.send(message.clone()));
            let replies = join_all(sends).await;
            first_among(&replies)["task"]["id"].as_str().unwrap().to_owned()
        };
        let id = everywhere(message(json!({ "text": "ask" }))).await;
        everywhere(continuing(&id, "answer")).await;
        assert_eq!(puppet.runs(), round * 2);
    }
}

#[tokio::test]
async fn a_grant_on_both_replicas_at_once_runs_the_call_once() {
    let desk = Desk::default();
    let hosts = replicas(|| desk.server(Policy::effects().approval("true".parse().unwrap()))).await;
    let caller = hosts[0].http_as("a");
    for round in 1..=10 {
        let id = caller.begin("book kg=1").await;
        let grant =
            async |host| admin(host).call(&format!("POST /approvals/{id}/grant"), "{}").await;
        let granted = join_all(hosts.iter().map(grant)).await;
        assert_eq!(granted.iter().filter(|reply| reply.status < 300).count(), 1, "{granted:?}");
        caller.once(&id, "COMPLETED").await;
        assert_eq!(desk.booked(), round);
    }
}

#[tokio::test]
async fn an_adoption_on_one_replica_ends_the_anonymous_streams_on_the_other() {
    let [a, b] = replicas(|| Puppet::new().server().auth(keys().public(true))).await;
    let id = a.http.begin("member who").await;
    let mut stream = subscribe(&a.http, &id).await;
    assert_eq!(state(&stream.next().await.unwrap().1), "AUTH_REQUIRED");
    assert_eq!(state(&b.http_as("a").send(continuing(&id, "member who")).await), "COMPLETED");
    assert_eq!(stream.rest().await, []);
}

#[tokio::test]
async fn a_replica_that_stops_hands_its_turns_and_webhooks_to_the_other() {
    let (puppet, inbox) = (Puppet::new(), Inbox::start().await);
    let [a, b] = replicas(|| crate::restarts::impatient(&puppet).egress_allow(inbox.rule())).await;
    let hook = json!({ "url": inbox.url("/down") });
    let configuration = json!({ "returnImmediately": true, "taskPushNotificationConfig": hook });
    let message = message(json!({ "text": "read hold" }));
    let request = json!({ "message": message, "configuration": configuration });
    a.http.call("POST /message:send", request).await;
    until(async || puppet.runs() == 1 && !inbox.posts("/down").is_empty()).await;

    a.stop().await;
    let refused = inbox.posts("/down").len();
    inbox.mend();
    until(async || puppet.runs() == 2).await;
    puppet.release();
    let mut posts = inbox.until("/down", "COMPLETED").await.split_off(refused - 1);
    posts.dedup_by_key(|post| post.header("idempotency-key").to_owned());
    assert_eq!(kinds(&posts), ["SUBMITTED", "WORKING", "artifact", "COMPLETED"]);
    assert_eq!(b.http.get("/tasks").await.json["totalSize"], 1);
}

async fn behind_a_wire(puppet: &Puppet) -> (Host, Wire, Scratch) {
    let scratch = Scratch::new().await;
    let wire = Wire::to(&scratch.address).await;
    (Host::start_in(Data::on(&scratch.url_at(&wire.address)), puppet.server()).await, wire, scratch)
}

#[tokio::test]
async fn with_the_database_away_calls_are_refused_and_one_in_doubt_can_be_repeated() {
    let puppet = Puppet::new();
    let (host, wire, _) = behind_a_wire(&puppet).await;
    let order = json!({ "message": message(json!({ "text": "order" })) });
    wire.arm(Mishap::AnswerLostAndDown);
    let doubtful = host.http.call("POST /message:send", &order).await;
    assert!(doubtful.status == 503 && doubtful.text.contains("may or may not"), "{doubtful:?}");
    for line in ["POST /message:send", "GET /tasks", "GET /ping"] {
        assert_eq!(host.http.call(line, &order).await.status, 503, "{line}");
    }
    assert_eq!(puppet.runs(), 0);

    wire.set_up(true);
    until(async || host.http.get("/ping").await.status == 200).await;
    assert_eq!(text(&host.http.call("POST /message:send", &order).await.json), "order");
    assert_eq!((puppet.runs(), &host.http.get("/tasks").await.json["totalSize"]), (1, &json!(1)));
}

#[tokio::test]
async fn a_replica_that_is_cut_off_stops_its_turns_before_another_takes_them() {
    let (cut_off, other) = (Puppet::new(), Puppet::new());
    let (a, wire, scratch) = behind_a_wire(&cut_off).await;
    let b = Host::start_in(Data::on(&scratch.url()), other.server()).await;
    let mut ids = Vec::new();
    for text in ["read hold", "hold", "hold"] {
        ids.push(a.http.begin(text).await);
    }
    until(async || cut_off.runs() == 3).await;
    wire.set_up(false);
    let canceled = b.http.call(&format!("POST /tasks/{}:cancel", ids[2]), "{}").await;
    assert_eq!(state(&canceled.json), "CANCELED");

    until(async || other.runs() == 1).await;
    assert_eq!(cut_off.stops(), 3);
    assert!(text(&b.http.once(&ids[1], "FAILED").await).contains("outcome is unknown"));
    other.release();
    b.http.once(&ids[0], "COMPLETED").await;
    let settled = b.http.get("/tasks?includeArtifacts=true").await.json;
    wire.set_up(true);
    until(async || a.service.engine().gauges().live_tasks == 0).await;
    assert_eq!(b.http.get("/tasks?includeArtifacts=true").await.json, settled);
}

#[tokio::test]
async fn a_long_task_that_each_replica_keeps_in_memory_takes_up_what_the_other_has_added() {
    let hosts = replicas(|| Puppet::new().server()).await;
    let asked = hosts[0].http.say("0 ask").await;
    let id = asked["task"]["id"].as_str().unwrap();
    for turn in 1..40 {
        let (http, message) = (&hosts[turn / 3 % 2].http, continuing(id, &format!("{turn} ask")));
        let request = json!({ "message": message, "configuration": { "historyLength": turn % 5 } });
        let reply = http.call("POST /message:send", request).await.json;
        let stored = http.get(&format!("/tasks/{id}?historyLength={}", turn % 5)).await.json;
        assert_eq!(reply["task"], stored);
    }
    let done = hosts[0].http.send(continuing(id, "recall")).await;
    assert_eq!(text(&done), "\"39 ask\" after 80 messages");
    assert_eq!(done["task"], hosts[1].http.get(&format!("/tasks/{id}")).await.json);
    let late = hosts[1].http.send(continuing(id, "late")).await;
    assert!(late["error"]["message"].as_str().unwrap().contains("COMPLETED"), "{late}");
}
