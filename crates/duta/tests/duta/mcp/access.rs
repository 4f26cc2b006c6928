//! Who sees and calls what, and under which limits.

use std::time::Duration;

use duta::{Policy, Rate, RequestLimits, Server, Skill, Skills};
use serde_json::json;

use super::{Mcp, saying, task_id, text};
use crate::host::{Host, keys};
use crate::puppet::Puppet;

fn club() -> Server {
    let skill = |id, policy| {
        Skill::new(id, id, policy, async |(): (), turn| Ok(turn.caller().name().to_owned()))
    };
    let skills = Skills::new("Club", "For members.")
        .skill(skill("look", Policy::read_only()))
        .skill(skill("join", Policy::effects()))
        .skill(skill("vote", Policy::effects().scopes(["member"])));
    Server::new(skills).auth(keys().public(true))
}

#[tokio::test]
async fn each_caller_sees_and_calls_its_own_tools() {
    let host = Host::start(club()).await;
    let [anyone, guest, member] =
        [host.http.clone(), host.http_as("b"), host.http_as("a")].map(|http| Mcp::new(&http));
    assert_eq!(anyone.names().await, ["look", "duta_result", "duta_task"]);
    assert_eq!(guest.names().await, ["look", "join", "duta_result", "duta_task"]);
    assert_eq!(member.names().await, ["look", "join", "vote", "duta_result", "duta_task"]);
    assert_eq!(anyone.result("tools/list", json!({})).await["cacheScope"], "private");

    assert_eq!(text(&anyone.call("look", json!({})).await), "anonymous");
    assert_eq!(text(&member.call("vote", json!({})).await), "key:a");
    let refused = anyone.rpc("tools/call", json!({ "name": "join" })).await;
    assert!(refused.status == 401 && refused.headers.contains_key("www-authenticate"));
    assert_eq!(guest.rpc("tools/call", json!({ "name": "vote" })).await.status, 403);
    assert_eq!(Mcp::new(&host.http_as("nobody")).rpc("tools/list", json!({})).await.status, 401);
}

#[tokio::test]
async fn only_a_listed_origin_may_call() {
    let host = Host::start(club().cors_origins(["https://app.example"])).await;
    for (origin, status) in [("https://app.example", 200), ("https://other.example", 403)] {
        let page = Mcp::new(&host.http.with("origin", origin));
        assert_eq!(page.rpc("tools/list", json!({})).await.status, status);
    }
}

#[tokio::test]
async fn rates_and_sizes_are_those_of_every_binding() {
    let mut limits = RequestLimits::default();
    let day = Duration::from_secs(86_400);
    (limits.per_ip, limits.per_caller) = (vec![Rate::new(2, day)], vec![Rate::new(1, day)]);
    limits.max_anonymous_body = 1_000;
    let host = Host::start(club().request_limits(limits)).await;
    let (anyone, member) = (Mcp::new(&host.http), Mcp::new(&host.http_as("a")));
    let large = json!({ "padding": "x".repeat(1_000) });
    assert_eq!(anyone.rpc("tools/list", large.clone()).await.status, 413);
    assert_eq!(host.http.get("/tasks").await.status, 200);
    assert_eq!(member.rpc("tools/list", large).await.status, 200);
    for spent in [anyone, member] {
        let refused = spent.rpc("tools/list", json!({})).await;
        assert!(refused.status == 429 && refused.headers.contains_key("retry-after"));
    }
}

#[tokio::test]
async fn another_callers_task_is_as_a_missing_one() {
    let puppet = Puppet::new();
    let host = Host::start(puppet.server().auth(keys())).await;
    let [owner, other] = ["a", "b"].map(|it| Mcp::new(&host.http_as(it)).with_forms().with_tasks());
    let asked = Mcp::new(&host.http_as("a")).with_forms().say("ask").await;
    let id = task_id(&asked);
    let responses = json!({ "question-1": { "action": "accept", "content": { "answer": "x" } } });

    for method in ["tasks/get", "tasks/update", "tasks/cancel"] {
        let about = async |id: &str| {
            other.rpc(method, json!({ "taskId": id, "inputResponses": responses })).await.json
        };
        assert_eq!(about(id).await["error"]["code"], -32602);
        assert_eq!(about(id).await, about(&"0".repeat(48)).await);
    }
    for action in ["get", "answer", "cancel"] {
        let result =
            other.call("duta_task", json!({ "task_id": id, "action": action, "text": "x" })).await;
        assert_eq!(text(&result), "task not found");
    }
    let mut again = saying("ask");
    (again["requestState"], again["inputResponses"]) = (asked["requestState"].clone(), responses);
    assert_eq!(other.code("tools/call", again).await, -32602);
    assert_eq!(
        owner.result("tasks/get", json!({ "taskId": id })).await["status"],
        "input_required"
    );
    assert_eq!(puppet.runs(), 1);
}

#[tokio::test]
async fn a_task_is_out_of_reach_of_a_credential_that_lacks_its_scopes() {
    let host = Host::start(Puppet::new().server().auth(crate::scopes::two_keys())).await;
    let id = host.http_as("a").say("member ask").await["task"]["id"].take();
    let [wide, narrow] = ["a", "narrow"].map(|key| Mcp::new(&host.http_as(key)).with_tasks());
    let missing = json!("0".repeat(48));
    for method in ["tasks/get", "tasks/update", "tasks/cancel"] {
        let answer = async |id| narrow.rpc(method, json!({ "taskId": id })).await.json;
        assert_eq!(answer(&id).await, answer(&missing).await);
    }
    let tool = async |mcp: &Mcp| {
        text(&mcp.call("duta_task", json!({ "task_id": id, "action": "get" })).await)
    };
    assert!(tool(&wide).await.contains("which?") && !tool(&narrow).await.contains("which?"));
}
