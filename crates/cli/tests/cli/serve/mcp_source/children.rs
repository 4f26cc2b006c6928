//! Who gets which child process, and what it is told of them.

use super::sessions::{KEYS, callers, count, has_ended};
use super::*;
use crate::mcp_server::official::{self, Driver};

fn open_to_all() -> String {
    format!("[agents.a.skills.count]\npublic = true\n{KEYS}public = true\n")
}

#[tokio::test]
async fn no_two_callers_share_a_child_of_2026_07_28_anonymous_ones_included() {
    for line in ["counter.js stdio", "server_v2.py stdio"] {
        let site = Site::new(line).await;
        let (_served, anyone) = site.serve(&open_to_all()).await;
        let [a, b] = callers(&anyone);
        let first = anyone.say("count").await;
        let made = first["task"]["contextId"].as_str().unwrap();
        assert_eq!([result(&first), result(&anyone.say("count").await)], ["1", "1"]);
        for (caller, context) in [(&a, made), (&b, made), (&anyone, "x"), (&anyone, "x")] {
            assert_eq!(count(caller, context).await, "1", "{line}");
        }
        assert_eq!([count(&a, made).await, count(&anyone, made).await], ["2", "2"]);
    }
}

#[tokio::test]
async fn an_mcp_client_keeps_its_own_state_from_one_call_to_the_next() {
    let site = Site::new("counter.js stdio").await;
    let (served, anyone) = site.serve(&open_to_all()).await;
    let key = |key: &str| json!({ "x-api-key": key });
    for (era, headers) in [
        ("new", key("first-callers-key")),
        ("new", key("second-callers-key")),
        ("old", json!({})),
        ("old", json!({})),
    ] {
        let mut client = Driver::start("js", era, &served.url, headers).await;
        for expected in ["1", "2"] {
            assert_eq!(official::text(&client.call("count", json!({})).await), expected, "{era}");
        }
    }
    let afresh = say_in(&anyone, "made up", "count").await;
    assert!(afresh["task"]["history"].to_string().contains("none of the state"), "{afresh}");
}

#[tokio::test]
async fn a_caller_s_key_with_fewer_scopes_does_not_reach_the_state_of_its_wider_key() {
    let site = Site::new("counter.js stdio").await;
    let keys = "[auth]\napi_keys = [\
                { caller = 'a', key = 'the-callers-wide-key', scopes = ['x', 'y'] }, \
                { caller = 'a', key = 'the-callers-narrow-key', scopes = ['x'] }]\n";
    let (served, _) = site.serve(keys).await;
    for (key, expected) in [("wide", "1"), ("narrow", "1"), ("wide", "2")] {
        let headers = json!({ "x-api-key": format!("the-callers-{key}-key") });
        let mut client = Driver::start("js", "new", &served.url, headers).await;
        assert_eq!(official::text(&client.call("count", json!({})).await), expected, "{key}");
    }
}

#[tokio::test]
async fn a_first_call_gets_a_child_that_was_started_before_it_and_listed_no_tools() {
    for line in ["mock.py stdio old", "mock.py stdio new"] {
        let site = Site::new(line).await;
        let (_served, http) = site.serve("").await;
        for spare in 1..3 {
            until(async || site.children().len() == spare + 1).await;
            let started = site.children()[spare];
            assert_eq!(result(&http.say("pid").await), started.to_string());
        }
    }
}

#[tokio::test]
async fn a_flood_of_anonymous_calls_ends_no_conversation_and_leaves_few_children() {
    let site = Site::new("mock.py stdio new").await;
    let (_served, anyone) =
        site.serve(&format!("{}[limits]\nmax_sessions = 5", open_to_all())).await;
    let [a, _] = callers(&anyone);
    let first = anyone.say("count").await;
    let conversations = [(&a, "x"), (&a, "y"), (&a, "z")];
    let made = first["task"]["contextId"].as_str().unwrap();
    assert_eq!(count(&anyone, made).await, "2");
    assert_eq!(result(&anyone.say("count").await), "1");
    for (caller, context) in conversations {
        assert_eq!(count(caller, context).await, "1");
    }
    for _ in 0..6 {
        assert_eq!(result(&anyone.say("count").await), "1");
    }
    assert_eq!(count(&anyone, made).await, "3");
    let flood = futures_util::future::join_all((0..6).map(|_| anyone.say("count"))).await;
    assert!(flood.iter().all(|reply| result(reply) == "1"));
    for (caller, context) in conversations {
        assert_eq!(count(caller, context).await, "2");
    }
    // The sessions, the one that lists the tools, and the spare.
    until(async || site.children().into_iter().filter(|pid| !has_ended(*pid)).count() == 7).await;
}

async fn variables(http: &Http, context: &str) -> Value {
    serde_json::from_str(&result(&say_in(http, context, "env").await)).unwrap()
}

#[tokio::test]
async fn each_call_names_its_caller_and_a_child_that_is_no_spare_is_started_with_the_same() {
    let names = ["DUTA_CALLER", "DUTA_CALLER_ID", "DUTA_CONTEXT_ID"];
    for spare in [true, false] {
        let site = Site::new("mock.py stdio old").await;
        let (_served, http) = site.serve(&format!("spare = {spare}\n{KEYS}")).await;
        let [a, b] = callers(&http);
        let seen = [variables(&a, "../x").await, variables(&b, "../x").await];
        let told = &site.seen("tools/call")[0]["params"]["_meta"]["duta/env"];
        assert_eq!(told["DUTA_CALLER"], "key:a");
        for name in names {
            assert!(!seen[0][name].as_str().unwrap().contains('/'), "{name}");
            assert_ne!(seen[0][name], seen[1][name]);
            assert_eq!(seen[0][name] == told[name], !spare, "{name}");
        }
    }
}
