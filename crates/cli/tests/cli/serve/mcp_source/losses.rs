//! A context whose state is lost is told so once, and works again after that.

use rustix::process::{Pid, Signal, kill_process};

use super::sessions::{count, has_ended};
use super::*;
use crate::serve::scratch::Scratch;

const LOST: &str = "the state that earlier calls left there was lost";

/// The very message that was refused runs when it is sent again.
async fn assert_told_once(http: &Http, context: &str) {
    let mut call = message(json!({ "text": "count" }));
    call["contextId"] = context.into();
    assert_failed(&http.send(call.clone()).await, LOST);
    assert_eq!(result(&http.send(call).await), "1");
}

async fn pid(http: &Http, context: &str) -> i32 {
    result(&say_in(http, context, "pid").await).parse().unwrap()
}

#[tokio::test]
async fn an_evicted_session_is_reported_and_the_report_ends_no_other() {
    for line in ["server_v1.py http", "counter.js stdio"] {
        let site = Site::new(line).await;
        let (_served, http) = site.serve("[limits]\nmax_sessions = 1").await;
        assert_eq!([count(&http, "x").await, count(&http, "y").await], ["1", "1"]);
        assert_failed(&say_in(&http, "x", "count").await, LOST);
        assert_eq!([count(&http, "y").await, count(&http, "x").await], ["2", "1"]);
        assert_told_once(&http, "y").await;
    }
}

#[tokio::test]
async fn a_child_that_ended_unused_is_reported() {
    let site = Site::new("counter.js stdio").await;
    let (_served, http) = site.serve("[limits]\nsession_timeout = 0.1").await;
    let child = pid(&http, "x").await;
    until(async || has_ended(child)).await;
    assert_told_once(&http, "x").await;
}

#[tokio::test]
async fn a_child_that_died_is_reported() {
    let site = Site::new("mock.py stdio new").await;
    let (_served, http) = site.serve("").await;
    assert_eq!(count(&http, "x").await, "1");
    assert_failed(&say_in(&http, "x", "die").await, "ended (exit status: 3)");
    assert_told_once(&http, "x").await;
}

#[tokio::test]
async fn a_restart_is_reported_on_either_store() {
    let scratch = Scratch::new().await;
    for store in [String::new(), format!("database = '{}'", scratch.url())] {
        let site = Site::new("counter.js stdio").await;
        let config = format!("{store}\n{}", site.config(""));
        let served = Served::config(&site.shell, &config).await;
        let first = Http::new(&served.url).say("count").await;
        served.kill().await;
        let served = Served::config(&site.shell, &config).await;
        let http = Http::new(&served.url);
        assert_told_once(&http, first["task"]["contextId"].as_str().unwrap()).await;
        assert_eq!(count(&http, "never used").await, "1");
    }
}

#[tokio::test]
async fn another_replica_reports_the_loss_and_the_first_brings_no_old_state_back() {
    let (site, scratch) = (Site::new("server_v1.py http").await, Scratch::new().await);
    let config = format!("database = '{}'\n{}", scratch.url(), site.config("allow_writes = true"));
    let first = Served::config(&site.shell, &config).await;
    let second = Served::config(&site.shell, &config).await;
    let [a, b] = [&first, &second].map(|served| Http::new(&served.url));
    assert_eq!([count(&a, "x").await, count(&a, "x").await], ["1", "2"]);
    assert_told_once(&b, "x").await;
    assert_told_once(&a, "x").await;
}

#[tokio::test]
async fn an_answer_does_not_go_on_without_the_state_that_other_calls_left() {
    let site = Site::new("mock.py stdio new").await;
    let (served, http) = site.serve("").await;
    assert_eq!(count(&http, "x").await, "1");
    let asked = say_in(&http, "x", "twice").await;
    served.kill().await;
    let (_served, http) = site.serve("").await;
    assert_failed(&answer(&http, &asked, "Oslo").await, LOST);
    assert_eq!(count(&http, "x").await, "1");
}

#[tokio::test]
async fn a_session_that_the_server_forgot_is_reported_whether_by_404_or_by_400() {
    for status in ["404", "400"] {
        let site = Site::new("mock.py http old").await;
        site.shell.write("work/unknown-session", status);
        let (_served, http) = site.serve("").await;
        assert_eq!(count(&http, "x").await, "1");
        assert_failed(&say_in(&http, "x", "forget").await, LOST);
        assert_eq!((count(&http, "x").await.as_str(), site.calls_of("forget")), ("1", 1));
    }
}

#[tokio::test]
async fn a_400_ends_no_session_even_if_every_request_gets_one_for_a_while() {
    let site = Site::new("mock.py http old").await;
    let (_served, http) = site.serve("").await;
    assert_eq!(count(&http, "x").await, "1");
    for (refused, next) in [("tools/call", "2"), ("", "3")] {
        let refusing = site.shell.write("work/bad", refused);
        assert_failed(&say_in(&http, "x", "count").await, "HTTP 400");
        std::fs::remove_file(refusing).unwrap();
        assert_eq!(count(&http, "x").await, next);
    }
}

#[tokio::test]
async fn calls_that_open_a_context_together_share_its_session_and_hear_of_no_loss() {
    let site = Site::new("counter.js stdio").await;
    let (_served, http) = site.serve("").await;
    let mut counts = futures_util::future::join_all((0..8).map(|_| count(&http, "x"))).await;
    counts.sort();
    assert_eq!(counts.concat(), "12345678");
}

#[tokio::test]
async fn a_spare_that_died_or_a_lister_that_did_costs_no_context_its_state() {
    let site = Site::new("mock.py stdio new").await;
    let (served, http) = site.serve("").await;
    assert_eq!(count(&http, "x").await, "1");
    until(async || site.children().len() == 3).await;
    let down = site.shell.write("work/down", "");
    for child in [0, 2].map(|index| site.children()[index]) {
        kill_process(Pid::from_raw(child).unwrap(), Signal::KILL).unwrap();
    }
    served.logged("is tried again").await;
    assert_eq!(count(&http, "x").await, "2");
    std::fs::remove_file(down).unwrap();
    until(async || text(&http.say("count").await) == "1").await;
}
