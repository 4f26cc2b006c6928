//! The official SDKs' clients call the real binary.

use duta_client::Client;
use duta_types::{Binding, StreamResponse, Task, TaskState, Version};
use serde_json::json;

use super::caller::{Caller, fold};
use super::sdk::{Language, Sdk};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::http::Http;

super::on_every_sdk!(
    it_sends_reads_and_lists,
    it_streams_subscribes_and_cancels,
    it_signs_in_and_sees_only_its_own_tasks,
    it_runs_each_first_example_of_the_demo,
);

const NOT_FOUND: &[&str] = &["TaskNotFound", "-32001", "HTTP Error 404", "StatusCode.NOT_FOUND"];
const NOT_CANCELABLE: &[&str] =
    &["TaskNotCancelable", "-32002", "HTTP Error 400", "StatusCode.FAILED_PRECONDITION"];

fn outcome(task: &Task) -> (TaskState, String) {
    (task.status.state, task.text())
}

/// Each SDK has its own names for an error, but all give its class, a code or its message.
fn assert_raised(outcome: Result<Task, String>, signs: &[&str]) {
    let error = outcome.unwrap_err();
    assert!(signs.iter().any(|sign| error.contains(sign)), "{error}");
}

async fn it_sends_reads_and_lists(sdk: Sdk) {
    let shell = Shell::new();
    let server = Served::start(&shell, "serve --echo").await;
    let mut caller = Caller::start(sdk, &server.url);
    let sent = caller.say("héllo").await.unwrap();
    assert_eq!(outcome(&sent), (TaskState::Completed, "héllo".to_owned()));
    let streamed =
        caller.task("stream", caller.message("data", json!({ "kg": 2.5 }))).await.unwrap();
    assert_eq!(streamed.artifacts[0].parts[0].as_data().unwrap().as_str(), r#"{"kg":2.5}"#);

    assert_eq!(caller.task("get", json!({ "id": sent.id })).await.unwrap(), sent);
    assert_raised(caller.task("get", json!({ "id": "missing" })).await, NOT_FOUND);
    let late = caller.task("cancel", json!({ "id": sent.id })).await;
    assert_raised(late, NOT_CANCELABLE);
    if sdk.version == Version::V1_0 {
        caller.order("list", json!({})).await;
        assert_eq!(caller.rest().await.unwrap().len(), 2);
        let filter = json!({ "contextId": sent.context_id, "status": "TASK_STATE_COMPLETED" });
        caller.order("list", filter).await;
        let listed = caller.rest().await.unwrap();
        assert_eq!((listed.len(), fold(listed).id), (1, sent.id));
    }
}

/// Python's SDK refuses a whole page of tasks if one of them holds such an escape.
#[tokio::test]
async fn python_lists_tasks_that_were_given_half_a_surrogate_pair() {
    let shell = Shell::new();
    let server = Served::start(&shell, "serve --exec cat").await;
    let part = r#"{"data": {"\ude00": "cut \ud83d"}}, {"text": "", "metadata": {"k": "\ud83d"}}"#;
    let send = format!(r#"{{"message": {{"messageId": "m", "role": 1, "parts": [{part}]}}}}"#);
    let http = Http::new(&server.url);
    assert_eq!(http.call("POST /message:send", send).await.status, 200);
    http.say(r#"{"printed": "cut \ud83d"}"#).await;

    let (release, binding) = (Version::V1_0, Binding::JsonRpc);
    let sdk = Sdk { language: Language::Python, release, binding, version: release };
    let mut caller = Caller::start(sdk, &server.url);
    caller.order("list", json!({ "includeArtifacts": true, "historyLength": 5 })).await;
    let data = caller.rest().await.unwrap().into_iter().map(|event| {
        let parts = fold([event]).artifacts.remove(0).parts;
        parts.last().unwrap().as_data().unwrap().to::<serde_json::Value>().unwrap()
    });
    let cut = "cut \u{fffd}";
    assert_eq!(data.collect::<Vec<_>>(), [json!({ "printed": cut }), json!({ "\u{fffd}": cut })]);
}

/// Starts the command below, and reads its stream up to the first line of its output.
async fn start_work(caller: &mut Caller, gate: &str) -> Vec<StreamResponse> {
    caller.order("stream", caller.message("text", gate)).await;
    let mut events = Vec::new();
    while fold(events.clone()).text() != "one\n" {
        events.push(caller.event().await.unwrap().unwrap());
    }
    events
}

async fn it_streams_subscribes_and_cancels(sdk: Sdk) {
    let shell = Shell::new();
    // It goes on when the test makes the file that the message names, and never outlives the test.
    let script = "read -r gate; echo one
        while [ ! -e \"$gate\" ] && [ -e work.sh ]; do sleep 0.05; done; echo two";
    shell.write("work/work.sh", script);
    let server = Served::start(&shell, "serve --exec 'sh work.sh'").await;
    let (mut sender, mut other) =
        (Caller::start(sdk, &server.url), Caller::start(sdk, &server.url));

    let mut sent = start_work(&mut sender, "open").await;
    other.order("subscribe", json!({ "id": fold(sent.clone()).id })).await;
    let mut followed = vec![other.event().await.unwrap().unwrap()];
    shell.write("work/open", "");
    sent.extend(sender.rest().await.unwrap());
    followed.extend(other.rest().await.unwrap());
    for events in [sent, followed] {
        assert_eq!(outcome(&fold(events)), (TaskState::Completed, "one\ntwo\n".to_owned()));
    }

    let id = fold(start_work(&mut sender, "never").await).id;
    let canceled = other.task("cancel", json!({ "id": id })).await.unwrap();
    assert_eq!(canceled.status.state, TaskState::Canceled);
    assert_eq!(fold(sender.rest().await.unwrap()).status.state, TaskState::Canceled);

    let mut at_once = sender.message("text", "never");
    at_once["configuration"] = match sdk.is_old() {
        true => json!({ "blocking": false }),
        false => json!({ "returnImmediately": true }),
    };
    assert!(!sender.task("send", at_once).await.unwrap().status.state.is_settled());
}

async fn it_signs_in_and_sees_only_its_own_tasks(sdk: Sdk) {
    let shell = Shell::new();
    let [acme, zenith] = ["a", "z"].map(|letter| letter.repeat(40));
    let config = format!(
        "[[auth.api_keys]]\ncaller = 'acme'\nkey = '{acme}'\n\
         [[auth.api_keys]]\ncaller = 'zenith'\nkey = '{zenith}'\n\
         [agents.mirror]\nname = 'Mirror'\ndescription = 'Repeats.'\n\
         [[agents.mirror.sources]]\necho = true\n"
    );
    let server = Served::config(&shell, &config).await;
    let mut caller = Caller::start(sdk, &server.url);
    assert_raised(caller.say("hi").await, &["401", "API key"]);
    caller.sign_in("X-API-Key", "wrong");
    assert_raised(caller.say("hi").await, &["401", "not valid"]);

    caller.sign_in("X-API-Key", &acme);
    let sent = caller.say("hi").await.unwrap();
    assert_eq!(outcome(&sent), (TaskState::Completed, "hi".to_owned()));
    caller.sign_in("Authorization", &format!("Bearer {acme}"));
    assert_eq!(caller.task("get", json!({ "id": sent.id })).await.unwrap(), sent);
    caller.sign_in("X-API-Key", &zenith);
    assert_raised(caller.task("get", json!({ "id": sent.id })).await, NOT_FOUND);
}

async fn it_runs_each_first_example_of_the_demo(sdk: Sdk) {
    let shell = Shell::new();
    let server = Served::start(&shell, "demo").await;
    let banner = server.said("duta_").await;
    let key = banner.split_whitespace().find(|word| word.starts_with("duta_")).unwrap();
    let skills = Client::builder(&server.url).card().await.unwrap().skills;
    let (public, member): (Vec<_>, Vec<_>) =
        skills.iter().partition(|skill| skill.security_requirements.is_empty());
    assert!(public.len() >= 5 && !member.is_empty());
    let mut caller = Caller::start(sdk, &server.url);
    let waiting = caller.say(&member[0].examples[0]).await.unwrap();
    assert_eq!(waiting.status.state, TaskState::AuthRequired);
    for skills in [public, member] {
        for skill in skills {
            let task = caller.say(&skill.examples[0]).await.unwrap();
            assert!(
                task.status.state == TaskState::Completed && !task.text().is_empty(),
                "{task:?}"
            );
        }
        caller.sign_in("X-API-Key", key);
    }
    assert_eq!(server.stop().await.code, 0);
}
