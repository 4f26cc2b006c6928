//! The `upstream` source, in front of agents that misbehave and of Duta itself.

use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::http::{Http, message, state, text, until};
use crate::call::mock::{
    CARD, Mock, RPC, Then, card, closed_port, failure, ok, result, sse, status, task,
};
use crate::call::shell::Shell;
use crate::harness::Served;

async fn front(shell: &Shell, upstream: &str, more: &str) -> (Served, Http) {
    let config = format!(
        "limits.reconnect_timeout = \"300 ms\"\n[[agents.front.sources]]\nupstream = \"{upstream}\"\n{more}"
    );
    let served = Served::config(shell, &config).await;
    let http = Http::new(&served.url);
    (served, http)
}

fn stream(events: &[Value], then: Then) -> Response {
    sse(events.iter().map(|event| format!("data: {}\n\n", result(event.clone()))).collect(), then)
}

fn opening(state: &str) -> Value {
    json!({ "task": task(state, &[]) })
}

fn update(state: &str, words: &str) -> Value {
    let said = json!({ "messageId": "theirs", "role": "ROLE_AGENT", "parts": [{ "text": words }], "metadata": { "k": 1 } });
    let status = json!({ "state": format!("TASK_STATE_{state}"), "message": said });
    json!({ "statusUpdate": { "taskId": "t", "contextId": "c", "status": status } })
}

fn chunk(part: Value) -> Value {
    let artifact = json!({ "artifactId": "theirs", "parts": [part] });
    json!({ "artifactUpdate": { "taskId": "t", "contextId": "c", "artifact": artifact, "append": true } })
}

fn follow_up(task: &Value) -> Value {
    let mut message = message(json!({ "text": "more" }));
    message["taskId"] = task["id"].clone();
    message
}

#[tokio::test]
async fn an_upstream_whose_address_may_hold_a_credential_is_not_public_by_default() {
    let mock = Mock::agent(&[RPC], []).await;
    for (query, who) in [("", "anyone"), ("?key=s3cret", "signed-in callers")] {
        let (shell, url) = (Shell::new(), format!("{}{CARD}{query}", mock.url));
        let (served, _) = front(&shell, &url, "read_only = true\n[auth]\npublic = true").await;
        let banner = served.said("read-only").await;
        assert!(banner.lines().any(|line| line.ends_with(who)), "{banner}");
    }
}

#[tokio::test]
async fn the_upstream_sees_only_its_own_credentials_and_callers_see_nothing_of_it() {
    let mock = Mock::agent(&[RPC], []).await;
    mock.edit_card(|card| {
        card["description"] = format!("Lives at {}.", mock.url).into();
        card["documentationUrl"] = format!("{}/docs", mock.url).into();
        card["capabilities"]["extensions"] = json!([{ "uri": "urn:theirs" }]);
    });
    let link = json!({ "url": format!("{}/files/1", mock.url) });
    let events =
        [opening("WORKING"), chunk(json!({ "text": "a" })), chunk(link), update("COMPLETED", "ok")];
    mock.reply(stream(&events, Then::Close));
    mock.reply(stream(&[opening("COMPLETED")], Then::Close));
    let more = "headers = { Authorization = \"Bearer ours\" }\n[[auth.api_keys]]\ncaller = \"a\"\nkey = \"the caller's\"";
    let shell = Shell::new();
    let (_served, http) = front(&shell, &mock.url, more).await;
    let http = http.with("x-api-key", "the caller's").with("a2a-extensions", "urn:theirs");

    let sent = message(json!({ "text": "hi" }));
    let done = http.send(sent.clone()).await["task"].take();
    assert!(
        text(&done).starts_with("aA file is left out")
            && done["status"]["message"]["metadata"]["k"] == 1
    );
    let (shown, address) = (format!("{done} {}", http.get(CARD).await.text), &mock.url[7..]);
    assert!(!shown.contains(address) && !done.to_string().contains("theirs"), "{shown}");
    assert_eq!(http.send(sent.clone()).await["task"]["id"], done["id"]);

    let mut refinement = message(json!({ "text": "again" }));
    refinement["referenceTaskIds"] = json!([done["id"], "unknown"]);
    http.send(refinement).await;
    let [first, second] = &mock.calls()[..] else { panic!("{:?}", mock.lines()) };
    let headers = ["authorization", "x-api-key", "a2a-extensions"].map(|name| first.header(name));
    assert_eq!(headers, [Some("Bearer ours"), None, Some("urn:theirs")]);
    assert_ne!(first.json()["params"]["message"]["messageId"], sent["messageId"]);
    assert!(!first.body.contains(done["id"].as_str().unwrap()));
    assert_eq!(second.json()["params"]["message"]["referenceTaskIds"], json!(["t"]));
}

#[tokio::test]
async fn an_upstream_that_lets_duta_down_gives_a_failed_task_and_is_not_asked_twice() {
    let working = || stream(&[opening("WORKING")], Then::Close);
    let flood =
        stream(&[opening("WORKING"), chunk(json!({ "text": "x".repeat(9000) }))], Then::Close);
    let cases: [(Vec<Response>, &str); 7] = [
        (vec!["<html>".into_response()], "not A2A"),
        (vec![status(502, Value::Null)], "answer was lost"),
        (vec![status(401, Value::Null)], "credentials"),
        (vec![ok(failure(-32602))], "refused the call"),
        (vec![working(), ok(failure(-32001)), ok(failure(-32001))], "no longer knows"),
        (vec![flood], "limits.max_reply"),
        (
            vec![stream(&[opening("WORKING")], Then::StayOpen), ok(result(task("CANCELED", &[])))],
            "timed out",
        ),
    ];
    for (replies, cause) in cases {
        let (mock, shell) = (Mock::agent(&[RPC], []).await, Shell::new());
        let expected = replies.len();
        replies.into_iter().for_each(|reply| mock.reply(reply));
        let timeout = if cause == "timed out" { 3 } else { 600 };
        let limits = format!("max_reply = 8000, turn_timeout = {timeout}");
        let config =
            format!("limits = {{ {limits} }}\n[[agents.a.sources]]\nupstream = \"{}\"", mock.url);
        let served = Served::config(&shell, &config).await;
        let failed = Http::new(&served.url).say("hi").await;
        assert!(state(&failed) == "FAILED" && text(&failed).contains(cause), "{cause}: {failed}");
        assert!(!failed.to_string().contains(&mock.url[7..]));
        until(async || mock.calls().len() == expected).await;
        let sends = mock
            .methods()
            .into_iter()
            .filter(|method| method.as_str().unwrap().starts_with("Send"));
        assert_eq!(sends.count(), 1, "{cause}");
    }
}

#[tokio::test]
async fn one_that_is_down_at_start_is_reported_and_taken_up_when_it_answers() {
    let (mock, shell) = (Mock::start().await, Shell::new());
    let (served, http) = front(&shell, &mock.url, "[[agents.other.sources]]\necho = true").await;
    served.logged("will be tried again").await;
    assert_eq!(shell.run("serve --dry-run").await.code, 1);
    let at = |name: &str| Http::new(&format!("{}/{name}", served.url));
    assert_eq!(text(&at("other").say("hi").await), "hi");
    assert!(text(&at("front").say("hi").await).contains("was not acted on"));

    mock.serve_card(card(&mock.url, &[RPC]));
    until(async || http.get(&format!("/front{CARD}")).await.json["name"] == "Mock").await;
    mock.reply(stream(&[opening("COMPLETED")], Then::Close));
    assert_eq!(state(&at("front").say("hi").await), "COMPLETED");
}

#[tokio::test]
async fn a_waiting_task_hears_of_a_refused_follow_up_and_its_cancel_reaches_the_upstream() {
    let asking = stream(&[opening("WORKING"), update("INPUT_REQUIRED", "which?")], Then::Close);
    let waiting = |state| ok(result(task(state, &[])));
    let replies = [asking, ok(failure(-32602)), waiting("INPUT_REQUIRED"), waiting("CANCELED")];
    let (mock, shell) = (Mock::agent(&[RPC], replies).await, Shell::new());
    let (_served, http) = front(&shell, &mock.url, "").await;
    let asked = http.say("hi").await["task"].take();
    let refused = http.send(follow_up(&asked)).await["task"].take();
    assert!(
        state(&refused) == "INPUT_REQUIRED" && refused["status"].to_string().contains("refused")
    );
    http.rpc("CancelTask", json!({ "id": asked["id"] })).await;
    until(async || mock.calls().len() == 4).await;
    let [follow_up, _, cancel] = [1, 2, 3].map(|n| mock.calls()[n].json());
    assert_eq!(
        (&follow_up["params"]["message"]["taskId"], &follow_up["params"]["message"]["contextId"]),
        (&json!("t"), &json!("c"))
    );
    assert_eq!((&cancel["method"], &cancel["params"]["id"]), (&json!("CancelTask"), &json!("t")));
}

#[tokio::test]
async fn a_task_that_waits_for_authorisation_on_an_open_stream_still_takes_a_follow_up() {
    let waiting = stream(&[opening("WORKING"), update("AUTH_REQUIRED", "sign in")], Then::StayOpen);
    let done = stream(&[opening("AUTH_REQUIRED"), update("COMPLETED", "done")], Then::Close);
    let (mock, shell) = (Mock::agent(&[RPC], [waiting, done]).await, Shell::new());
    let (_served, http) = front(&shell, &mock.url, "").await;
    let asked = http.say("hi").await["task"].take();
    assert_eq!(state(&asked), "AUTH_REQUIRED");
    assert_eq!(state(&http.send(follow_up(&asked)).await), "COMPLETED");
}

#[tokio::test]
async fn an_agent_that_forwards_to_itself_stops_at_the_hop_limit() {
    let (mock, shell) = (Mock::start().await, Shell::new());
    let (served, http) = front(&shell, &mock.url, "").await;
    mock.serve_card(card(&served.url, &[RPC]));
    let failed = http.say("round and round").await["task"].take();
    assert!(state(&failed) == "FAILED" && text(&failed).contains("hop limit"), "{failed}");
    assert_eq!(failed["artifacts"].as_array().unwrap().len(), 1);
    assert_eq!(http.get("/tasks").await.json["totalSize"], 8);
}

#[tokio::test]
async fn what_cannot_go_with_an_upstream_is_refused_at_start() {
    let (_socket, url) = closed_port();
    let upstream = format!("[[agents.a.sources]]\nupstream = \"{url}\"\n");
    for (config, why) in [
        (format!("{upstream}[[agents.a.sources]]\necho = true"), "only source"),
        (format!("{upstream}[agents.a.skills.x]\nscopes = [\"m\"]"), "put it on the agent"),
        (format!("{upstream}allow_writes = true"), "does not apply"),
    ] {
        let shell = Shell::new();
        shell.write("work/duta.toml", config);
        let ran = shell.run("serve --listen 127.0.0.1:0").await;
        assert!(ran.code != 0 && ran.stderr.contains(why), "{ran:?}");
    }
}

#[tokio::test]
async fn a_follow_up_whose_stream_shows_only_the_old_question_is_followed_to_its_result() {
    let pause = update("INPUT_REQUIRED", "which?");
    let mut waiting = task("INPUT_REQUIRED", &["100"]);
    waiting["status"] = pause["statusUpdate"]["status"].clone();
    let replies = [
        stream(&[json!({ "task": task("WORKING", &["100"]) }), pause], Then::Close),
        stream(&[json!({ "task": waiting })], Then::Close),
        ok(result(waiting)),
        ok(result(task("COMPLETED", &["10"]))),
    ];
    let (mock, shell) = (Mock::agent(&[RPC], replies).await, Shell::new());
    let served = Served::start(&shell, &format!("serve --upstream {}", mock.url)).await;
    let http = Http::new(&served.url);
    let asked = http.say("hi").await["task"].take();
    let done = http.send(follow_up(&asked)).await;
    assert_eq!((state(&done), &*text(&done)), ("COMPLETED", "10"));
}

#[tokio::test]
async fn a_follow_up_that_cannot_be_passed_on_leaves_its_task_waiting() {
    let (behind, shell) = (Shell::new(), Shell::new());
    let config = "auth.public = true\n[[agents.a.sources]]\nexec = [\"cat\"]";
    let upstream = Served::config(&behind, config).await;
    let (_served, http) = front(&shell, &upstream.url, "").await;
    let asked = http.say("hi").await["task"].take();
    upstream.kill().await;
    for _ in 0..2 {
        let still = http.send(follow_up(&asked)).await;
        assert!(
            state(&still) == "AUTH_REQUIRED" && still.to_string().contains("Send it again"),
            "{still}"
        );
    }
}

#[tokio::test]
async fn a_loop_that_goes_through_mcp_stops_at_the_hop_limit_too() {
    let (mock, shell, other) = (Mock::start().await, Shell::new(), Shell::new());
    let (served, http) = front(&shell, &mock.url, "").await;
    let config = format!(
        "agents.b.sources = [{{ mcp = \"{}/mcp\" }}]\nagents.b.skills.default = {{}}",
        served.url
    );
    let bridge = Served::config(&other, &config).await;
    mock.serve_card(card(&bridge.url, &[RPC]));
    let failed = http.say("round and round").await;
    assert!(state(&failed) == "FAILED" && text(&failed).contains("hop limit"), "{failed}");
    assert_eq!(http.get("/tasks").await.json["totalSize"], 4);
}
