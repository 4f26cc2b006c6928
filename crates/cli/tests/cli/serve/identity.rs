//! What a command is told of its caller and context.

use std::collections::HashSet;

use serde_json::json;

use super::http::{Http, message, text};
use crate::call::shell::Shell;
use crate::harness::Served;

const CONFIG: &str = r#"
auth.public = true
auth.api_keys = [
    { caller = "a", key = "the-key-of-small-a" },
    { caller = "A", key = "the-key-of-capital-a" },
]
agents.a.sources = [{ exec = ["printenv", "DUTA_CONTEXT_ID", "DUTA_CALLER_ID"], read_only = true }]
"#;

async fn ids(http: &Http, context: &str) -> Vec<String> {
    let mut call = message(json!({ "text": "" }));
    call["contextId"] = context.into();
    text(&http.send(call).await).lines().map(str::to_owned).collect()
}

#[tokio::test]
async fn a_command_s_ids_are_safe_as_file_names_and_differ_for_each_caller_whatever_the_case() {
    let shell = Shell::new();
    let served = Served::config(&shell, CONFIG).await;
    let anyone = Http::new(&served.url);
    let [small, capital] =
        ["the-key-of-small-a", "the-key-of-capital-a"].map(|key| anyone.with("x-api-key", key));
    let (mut contexts, mut callers) = (HashSet::new(), HashSet::new());
    let chosen = ["../key:a/main", "main", "MAIN", "..", "-rf", "a\nb", "é", &"x".repeat(256)];
    for http in [&small, &capital, &anyone, &anyone] {
        for context in chosen {
            let ids = ids(http, context).await;
            let is_hex = |id: &String| id.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'));
            assert!(ids.len() == 2 && ids.iter().all(|id| id.len() == 64 && is_hex(id)), "{ids:?}");
            assert!(contexts.insert(ids[0].clone()), "{context}");
            callers.insert(ids[1].clone());
        }
    }
    assert_eq!(callers.len(), 2 + 2 * chosen.len());

    // The manual gives this way to find the name of a context's state.
    let recipe = r"printf '%s\0%s\0%s' key:a main a | sha256sum";
    let digest = std::process::Command::new("sh").args(["-c", recipe]).output().unwrap().stdout;
    assert_eq!(ids(&small, "main").await[0].as_bytes(), &digest[..64]);
}

#[tokio::test]
async fn one_context_id_on_two_agents_names_two_states() {
    let shell = Shell::new();
    let second = CONFIG.lines().last().unwrap().replace("agents.a", "agents.b");
    let served = Served::config(&shell, &format!("{CONFIG}{second}")).await;
    let at = |agent| {
        Http::new(&format!("{}/{agent}", served.url)).with("x-api-key", "the-key-of-small-a")
    };
    let (one, other) = (ids(&at("a"), "main").await, ids(&at("b"), "main").await);
    assert!(one[0] != other[0] && one[1] == other[1], "{one:?} {other:?}");
}

#[tokio::test]
async fn a_platform_s_unnamed_users_do_not_share_a_caller_id() {
    let shell = Shell::new();
    let config = format!("auth.front = true\n{}", CONFIG.lines().last().unwrap());
    let served = Served::config(&shell, &config).await;
    let http = Http::new(&served.url);
    assert_ne!(ids(&http, "").await[1], ids(&http, "").await[1]);
}
