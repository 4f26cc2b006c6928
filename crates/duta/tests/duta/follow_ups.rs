//! A call that waits for a missing field, or for its caller to sign in.

use duta::{Server, Skills};
use serde_json::{Value, json};

use crate::calling::{desk, result};
use crate::host::{Host, keys};
use crate::http::{Http, message, state, text};

async fn answer(http: &Http, task: &Value, part: Value) -> Value {
    let mut next = message(part);
    next["taskId"] = task["task"]["id"].clone();
    http.send(next).await
}

/// The text and the schema of the question that a task waits on.
fn question(task: &Value) -> (&str, &Value) {
    assert_eq!(state(task), "INPUT_REQUIRED", "{task}");
    let parts = &task["task"]["status"]["message"]["parts"];
    assert_eq!(
        parts[1]["metadata"].as_object().unwrap().values().next().unwrap()["type"],
        "input_schema"
    );
    (parts[0]["text"].as_str().unwrap(), &parts[1]["data"])
}

#[tokio::test]
async fn data_that_lacks_a_field_is_asked_for_it_until_the_follow_ups_add_up() {
    let host = Host::start(Server::new(desk())).await;
    let input = json!({ "pieces": 9_007_199_254_740_993_u64, "colour": "red" });
    let task =
        host.http.send(message(json!({ "data": { "skill": "book", "input": input } }))).await;
    let (text, schema) = question(&task);
    assert!(text.contains("`weight_kg` is missing") && text.contains("no field `colour`"));
    assert_eq!(schema["required"], json!(["weight_kg", "mode"]));

    let host = Host::start_in(host.stop().await, Server::new(desk())).await;
    for (part, cause) in [
        (json!({ "text": "what do you need?" }), "not a call"),
        (json!({ "data": { "weight_kg": 0 } }), "`weight_kg` is wrong"),
        (json!({ "text": "weight_kg=2" }), "`mode` is missing"),
    ] {
        assert!(question(&answer(&host.http, &task, part).await).0.contains(cause), "{cause}");
    }
    let done = answer(&host.http, &task, json!({ "data": { "mode": "air" } })).await;
    assert_eq!(
        result(&done),
        &json!({ "weight_kg": 2.0, "mode": "air", "pieces": input["pieces"] })
    );
}

#[tokio::test]
async fn whoever_signs_in_runs_the_waiting_call_or_their_own_but_no_blend() {
    let host = Host::start(Server::new(desk()).auth(keys().public(true))).await;
    let waiting = async |input| {
        let task =
            host.http.send(message(json!({ "data": { "skill": "book", "input": input } }))).await;
        assert_eq!(state(&task), "AUTH_REQUIRED");
        task
    };
    let (member, whole) =
        (host.http_as("a"), json!({ "weight_kg": 2.0, "mode": "air", "note": "a stranger's" }));
    assert_eq!(
        result(
            &answer(&member, &waiting(&whole).await, json!({ "text": "I am signed in now" })).await
        ),
        &whole
    );
    let own =
        answer(&member, &waiting(&whole).await, json!({ "text": "book weight_kg=3 mode=sea" }))
            .await;
    assert_eq!(result(&own), &json!({ "weight_kg": 3.0, "mode": "sea" }));

    let partial = json!({ "mode": "air" });
    let adopted = answer(&member, &waiting(&partial).await, json!({ "text": "go on" })).await;
    assert!(question(&adopted).0.contains("`weight_kg` is missing"));
    assert_eq!(
        answer(&host.http, &adopted, json!({ "text": "weight_kg=1" })).await["error"]["code"],
        404
    );
    assert_eq!(
        result(&answer(&member, &adopted, json!({ "text": "weight_kg=1" })).await)["mode"],
        "air"
    );
}

#[tokio::test]
async fn a_follow_up_that_signs_in_never_runs_the_waiting_call_in_place_of_its_own() {
    let note = || Skills::new("One", "").with_effects("note", "", async |text: String| Ok(text));
    let host = Host::start(Server::new(note()).auth(keys().public(true))).await;
    for (own, run) in [("mine", "mine"), (" ", "a stranger's")] {
        let task = host.http.say("a stranger's").await;
        assert_eq!(text(&answer(&host.http_as("a"), &task, json!({ "text": own })).await), run);
    }

    let host = Host::start(Server::new(desk()).auth(keys().public(true))).await;
    let task = host.http.say("book weight_kg=900 mode=air note=theirs").await;
    for slip in
        ["bok weight_kg=5 mode=sea", "weight_kg=5 note=New York", r#"book {"weight_kg": 5}"#]
    {
        assert_eq!(
            state(&answer(&host.http_as("a"), &task, json!({ "text": slip })).await),
            "AUTH_REQUIRED",
            "{slip}"
        );
    }
    let own = json!({ "weight_kg": 5.0, "mode": "sea" });
    assert_eq!(result(&answer(&host.http_as("a"), &task, json!({ "data": own })).await), &own);
}

#[tokio::test]
async fn among_several_skills_words_are_not_the_answer_to_a_question() {
    let host = Host::start(Server::new(desk())).await;
    let task = host.http.send(message(json!({ "data": { "skill": "search" } }))).await;
    assert!(
        question(&answer(&host.http, &task, json!({ "text": "never mind" })).await)
            .0
            .contains("not a call")
    );
}
