//! Duta in front of agents that are built on the official SDKs.

use duta_client::Client;
use duta_types::{Binding, Version};
use serde_json::{Value, json};

use super::sdk::{Language, Running, Sdk};
use crate::call::mock::{CARD, Mock};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::http::{Http, message, state, text, until};

const KEYS: &str = r#"auth.api_keys = [{ caller = "a", key = "a" }, { caller = "b", key = "b" }]"#;

/// Between them, these reach an upstream on each of the six wires.
macro_rules! upstreams {
    ($($name:ident($language:ident, $release:ident, $binding:ident)),*) => {$(
        #[tokio::test]
        async fn $name() {
            let (language, release) = (Language::$language, Version::$release);
            the_agent_gains_owners_and_survives_a_kill_of_duta(
                Sdk { language, release, binding: Binding::$binding, version: release }
            ).await;
        }
    )*};
}

upstreams!(
    python_json_rpc(Python, V1_0, JsonRpc),
    python_grpc(Python, V1_0, Grpc),
    old_python_json_rpc(Python, V0_3, JsonRpc),
    js_json_rpc(Js, V1_0, JsonRpc),
    js_http_json(Js, V1_0, HttpJson),
    old_js_http_json(Js, V0_3, HttpJson),
    old_js_grpc(Js, V0_3, Grpc)
);

/// Serves the agent's card with just the one wire on it.
async fn narrowed(agent: &Client) -> Mock {
    let (mock, mut card) = (Mock::start().await, agent.card().clone());
    card.supported_interfaces = vec![agent.interface().clone()];
    mock.serve_card(serde_json::to_value(card).unwrap());
    mock
}

fn said(words: &str, field: &str, id: &Value) -> Value {
    let mut message = message(json!({ "text": words }));
    message[field] = id.clone();
    message
}

async fn the_agent_gains_owners_and_survives_a_kill_of_duta(sdk: Sdk) {
    let mut agent = Running::start(&mut sdk.program("agent"));
    let url = agent.url().await;
    let direct = Client::builder(&url).prefer(sdk.binding).version(sdk.version);
    let direct = direct.connect().await.unwrap();
    let (cards, shell) = (narrowed(&direct).await, Shell::new());
    let config = format!("{KEYS}\n[[agents.front.sources]]\nupstream = \"{}\"", cards.url);
    let served = Served::config(&shell, &config).await;
    let caller = |served: &Served, key| Http::new(&served.url).with("x-api-key", key);
    let (a, b) = (caller(&served, "a"), caller(&served, "b"));

    let card = a.get(CARD).await;
    assert_eq!(
        (&card.json["name"], &card.json["skills"][0]["id"]),
        (&json!("Scripted"), &json!("echo"))
    );
    assert!(!card.text.contains(&direct.interface().url) && !card.text.contains(&url));
    assert_eq!(text(&a.say("reply").await), "No task needed.");
    let failed = a.say("fail").await["task"].take();
    assert_eq!((state(&failed), &*text(&failed)), ("FAILED", "Out of stock."));

    let shared = json!("shared");
    let mut seen = Vec::new();
    for caller in [&a, &a, &b] {
        let task = caller.send(said("context", "contextId", &shared)).await["task"].take();
        assert_eq!(task["contextId"], shared);
        seen.push(text(&task));
    }
    assert!(seen[0] == seen[1] && seen[0] != seen[2] && !seen[0].contains("shared"), "{seen:?}");

    let asked = a.say("ask").await["task"].take();
    assert_eq!(asked["status"]["message"]["parts"][0]["text"], "Which size?");
    let held = a.begin("wait").await;
    let paced = a.begin("paced").await;
    let so_far = async |http: &Http| text(&http.get(&format!("/tasks/{paced}")).await.json);
    until(async || so_far(&a).await == "1").await;
    until(async || a.get(&format!("/tasks/{held}")).await.text.contains("Waiting.")).await;

    served.kill().await;
    direct.send("step").await.unwrap();
    let served = Served::start(&shell, "serve").await;
    let a = caller(&served, "a");
    until(async || so_far(&a).await == "12").await;
    direct.send("step").await.unwrap();
    let resumed = a.with("last-event-id", "1");
    let events = resumed.events(&format!("GET /tasks/{paced}:subscribe"), "").await.rest().await;
    let chunks = events
        .iter()
        .filter_map(|(_, event)| event["artifactUpdate"]["artifact"]["parts"].as_array());
    assert_eq!(
        chunks.flatten().map(|part| part["text"].as_str().unwrap()).collect::<String>(),
        "123"
    );
    assert_eq!(state(&events.last().unwrap().1), "COMPLETED");

    let answered = a.send(said("large", "taskId", &asked["id"])).await["task"].take();
    assert_eq!((state(&answered), &*text(&answered)), ("COMPLETED", "large"));
    let still = a.get(&format!("/tasks/{held}")).await.json;
    assert_eq!(state(&still), "WORKING", "{still}");
    assert_eq!(state(&a.call(&format!("POST /tasks/{held}:cancel"), "").await.json), "CANCELED");
    until(async || direct.send("cancels").await.unwrap().text() == "1").await;
}
