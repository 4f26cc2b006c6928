//! The bounds on what is stored, and the upkeep that gives room back.

use std::time::Duration;

use duta::{Server, TaskLimits};
use duta_engine::store::{Segment, TaskHead, TaskWrite};
use duta_engine::{StorageMetrics, TaskId};
use duta_server::ServiceExt;
use duta_store::StoreLocation;
use serde_json::{Value, json};

use crate::host::{Data, Host, keys};
use crate::http::{Http, Reply, message, repeated, state, text, until};
use crate::puppet::Puppet;
use crate::scratch::Scratch;

const MIB: usize = 1 << 20;

fn server(puppet: &Puppet, change: impl FnOnce(&mut TaskLimits)) -> Server {
    let mut limits = TaskLimits::default();
    change(&mut limits);
    puppet.server().auth(keys().public(true)).trusted_proxies(["127.0.0.1"]).task_limits(limits)
}

fn bounded() -> Server {
    server(&Puppet::new(), |limits| limits.max_stored = Some(MIB))
}

async fn with_anonymous_bound(puppet: &Puppet) -> Host {
    Host::start(server(puppet, |limits| limits.max_anonymous_stored = MIB)).await
}

/// A request of 100 KB, whose text has these first and last words.
fn large(first: &str, last: &str) -> Value {
    let text = format!("{first} {} {last}", "x".repeat(100_000));
    json!({ "message": message(json!({ "text": text })) })
}

async fn send(http: &Http, request: &Value) -> Reply {
    http.call("POST /message:send", request).await
}

fn path(reply: &Value) -> String {
    format!("/tasks/{}", reply["task"]["id"].as_str().unwrap_or_else(|| panic!("{reply}")))
}

fn metrics(host: &Host) -> StorageMetrics {
    host.service.engine().storage_metrics()
}

/// Sends large messages until one is refused, and returns how many were taken.
async fn fill(http: &Http) -> usize {
    for taken in 0..20 {
        let reply = send(http, &large("do", "who")).await;
        if reply.status != 200 {
            assert_refused(&reply, 429, "max_stored");
            return taken;
        }
    }
    panic!("none was refused");
}

#[track_caller]
fn assert_refused(reply: &Reply, status: u16, key: &str) {
    assert_eq!((reply.status, reply.headers.contains_key("retry-after")), (status, true));
    assert!(reply.text.contains(&format!("limits.{key}")), "{}", reply.text);
}

#[tokio::test]
async fn a_caller_at_its_bound_is_refused_after_a_restart_too_and_still_has_its_repeats_answered() {
    let host = Host::start(bounded()).await;
    let request = large("do", "who");
    let first = send(&host.http_as("a"), &request).await.json;
    assert!((9..=11).contains(&fill(&host.http_as("a")).await));
    assert_eq!(send(&host.http_as("a"), &request).await.json, repeated(&first));
    assert_eq!(state(&host.http_as("b").say("hello").await), "COMPLETED");

    let host = Host::start_in(host.stop().await, bounded()).await;
    assert_eq!(fill(&host.http_as("a")).await, 0);
    assert!(metrics(&host).stored_bytes > 1_000_000);
}

#[tokio::test]
async fn the_bound_holds_across_replicas_and_an_erasure_gives_the_room_back() {
    let url = Scratch::new().await.url();
    let one = Host::start_in(Data::on(&url), bounded()).await;
    let other = Host::start_in(Data::on(&url), bounded()).await;
    fill(&one.http_as("a")).await;
    let status = async |host: &Host| host.http_as("a").say("hello").await["error"]["code"].clone();
    until(async || status(&other).await == 429).await;

    duta_store::erase(&StoreLocation::Database(url.parse().unwrap()), "key:a").await.unwrap();
    until(async || status(&one).await.is_null() && status(&other).await.is_null()).await;
}

#[tokio::test]
async fn retention_gives_the_room_back() {
    let host = Host::start(bounded()).await;
    fill(&host.http_as("a")).await;
    let forgetful = server(&Puppet::new(), |limits| {
        (limits.max_stored, limits.retention) = (Some(MIB), Duration::from_millis(200));
    });
    let host = Host::start_in(host.stop().await, forgetful).await;
    until(async || send(&host.http_as("a"), &large("do", "who")).await.status == 200).await;
}

#[tokio::test]
async fn anonymous_callers_lose_their_oldest_finished_tasks_and_nothing_else() {
    let host = with_anonymous_bound(&Puppet::new()).await;
    let (waiting, named) = (host.http.say("ask").await, host.http_as("a").say("hello").await);
    let mut finished = Vec::new();
    for _ in 0..25 {
        finished.push(path(&send(&host.http, &large("read", "who")).await.json));
    }
    until(async || metrics(&host).anonymous_bytes <= MIB as u64).await;
    assert_eq!(host.http.get(&finished[14]).await.status, 404);
    for kept in [&finished[17], &finished[24], &path(&waiting), &path(&named)] {
        assert_eq!(host.http_as("a").get(kept).await.status, 200);
    }
}

#[tokio::test]
async fn an_address_that_floods_with_calls_that_wait_for_a_sign_in_loses_only_its_own() {
    let host = with_anonymous_bound(&Puppet::new()).await;
    let [other, flooder] =
        ["192.0.2.1", "192.0.2.2"].map(|it| host.http.with("x-forwarded-for", it));
    let (earlier, mut flood) = (other.say("member hello").await, Vec::new());
    for _ in 0..25 {
        flood.push(send(&flooder, &large("member", "who")).await.json);
    }
    assert!(flood.iter().all(|reply| state(reply) == "AUTH_REQUIRED"));
    until(async || metrics(&host).anonymous_bytes <= MIB as u64).await;
    assert_eq!(flooder.get(&path(&flood[0])).await.status, 404);
    assert_eq!(state(&other.get(&path(&earlier)).await.json), "AUTH_REQUIRED");
    assert_eq!(state(&other.say("read hello").await), "COMPLETED");
}

#[tokio::test]
async fn anonymous_callers_are_refused_only_while_running_tasks_have_all_their_room() {
    let puppet = Puppet::new();
    let host = with_anonymous_bound(&puppet).await;
    for _ in 0..11 {
        host.http.begin(&format!("read {} hold", "x".repeat(100_000))).await;
    }
    until(async || metrics(&host).anonymous_bytes > MIB as u64).await;
    let hello = || json!({ "message": message(json!({ "text": "read hello" })) });
    until(async || send(&host.http, &hello()).await.status == 429).await;
    assert_refused(&send(&host.http, &hello()).await, 429, "max_anonymous_stored");
    assert_eq!(send(&host.http_as("a"), &hello()).await.status, 200);

    (0..11).for_each(|_| puppet.release());
    until(async || send(&host.http, &hello()).await.status == 200).await;
}

#[tokio::test]
async fn below_the_floor_new_turns_are_refused_and_reads_and_cancels_work() {
    let host = Host::start(server(&Puppet::new(), |_| {})).await;
    let waiting = path(&host.http_as("a").say("ask").await);
    let cramped = server(&Puppet::new(), |limits| limits.min_free_space = usize::MAX);
    let host = Host::start_in(host.stop().await, cramped).await;
    let reply = send(&host.http_as("a"), &large("do", "who")).await;
    match metrics(&host).free_bytes {
        Some(_) => assert_refused(&reply, 503, "min_free_space"),
        None => assert!(crate::scratch::is_chosen() && reply.status == 200),
    }
    assert_eq!(host.http_as("a").get(&waiting).await.status, 200);
    let canceled = host.http_as("a").call(&format!("POST {waiting}:cancel"), "").await;
    assert_eq!(state(&canceled.json), "CANCELED");
}

#[tokio::test]
async fn a_list_of_large_results_has_a_full_page_that_matches_the_tasks_but_for_their_artifacts() {
    let puppet = Puppet::new();
    let host = Host::start(server(&puppet, |_| {})).await;
    let http = host.http_as("a");
    let mirrored = send(&http, &large("do", "mirror")).await.json["task"].take();
    // This result alone is more than a page may read.
    puppet.release();
    let streamed = http.say("flood").await["task"].take();
    let page = http.get("/tasks").await.json;
    for (at, whole) in [streamed, mirrored].iter().enumerate() {
        let listed = &page["tasks"][at];
        assert!(listed["status"] == whole["status"] && listed["history"] == whole["history"]);
        assert!(listed["artifacts"][0].is_null() && !whole["artifacts"][0].is_null());
    }
}

fn impatient() -> Server {
    server(&Puppet::new(), |limits| limits.input_timeout = Duration::from_millis(200))
}

#[tokio::test]
async fn tasks_that_cannot_be_read_are_counted_once_and_the_others_still_expire() {
    let host = Host::start(server(&Puppet::new(), |_| {})).await;
    let http = host.http_as("a");
    let (small, large) = (http.say("ask").await, send(&http, &large("do", "ask")).await.json);
    let store = host.service.engine().store();
    let head = store.head(store.last_key().await.unwrap()).await.unwrap().unwrap();
    // There are more of them than one batch has, and they are older than the others.
    for key in 1..=40 {
        let (id, time) = (TaskId { key, ..head.id }, head.time.before(Duration::from_secs(1)));
        let write = TaskWrite {
            head: TaskHead { id, time, ..head.clone() },
            fence: None,
            segment: Some(Segment { first: 1, bytes: "damaged".into() }),
            runner: None,
            idempotency_key: None,
            released_key: None,
            max_waiting: None,
            charge: None,
            webhook: None,
            audit: Vec::new(),
        };
        store.commit(write.into()).await.unwrap();
    }

    let host = Host::start_in(host.stop().await, impatient()).await;
    let later = host.http_as("a").say("ask").await;
    for waiting in [small, large, later] {
        let id = waiting["task"]["id"].as_str().unwrap();
        assert!(text(&host.http_as("a").once(id, "FAILED").await).contains("input_timeout"));
    }
    assert_eq!(metrics(&host).upkeep_failures, 40);
}

#[tokio::test]
async fn a_purge_that_fails_is_counted_and_tasks_still_expire() {
    let scratch = Scratch::new().await;
    let host = Host::start_in(Data::on(&scratch.url()), impatient()).await;
    let refuse =
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''no''; END';
                  CREATE TRIGGER refuse BEFORE DELETE ON duta_tasks EXECUTE FUNCTION refuse()";
    scratch.sql(refuse).await;
    until(async || metrics(&host).upkeep_failures > 0).await;
    let waiting = host.http_as("a").begin("ask").await;
    host.http_as("a").once(&waiting, "FAILED").await;
}
