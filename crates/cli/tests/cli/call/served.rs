//! The client and its commands against Duta's own server.

use duta_client::Client;
use duta_types::{Binding, Json, ListTasksRequest, Message, Part, Version};

use serde_json::json;

use super::mock::Mock;
use super::shell::Shell;
use crate::harness::Served;

fn wires() -> impl Iterator<Item = (Binding, Version)> {
    let bindings = [Binding::JsonRpc, Binding::HttpJson, Binding::Grpc].into_iter();
    bindings.flat_map(|binding| [(binding, Version::V1_0), (binding, Version::V0_3)])
}

#[tokio::test]
async fn data_as_deep_as_the_server_takes_is_read_back_on_every_wire() {
    let shell = Shell::new();
    let server = Served::start(&shell, "serve --echo").await;
    let nested = |levels| r#"{"a":"#.repeat(levels) + "1" + &"}".repeat(levels);
    // The body, its message, the parts and the part are the other four of 128.
    let sent = shell
        .text(&format!("send -a {} --transport rest --data '{}' -o json", server.url, nested(124)))
        .await;
    let id = sent.split('"').skip_while(|word| *word != "id").nth(2).unwrap();
    for (binding, version) in wires() {
        let builder = Client::builder(&server.url).prefer(binding).version(version);
        let task = builder.connect().await.unwrap().get_task(id).await.unwrap();
        assert_eq!(task.artifacts[0].parts[0].as_data(), Some(&Json::parse(&nested(124)).unwrap()));
    }
    let listed = shell.text(&format!("task list -a {} --include-artifacts", server.url)).await;
    assert_eq!(listed.matches("\"a\"").count(), 124);
}

#[tokio::test]
async fn a_task_of_more_than_32_mib_is_read_and_listed() {
    let shell = Shell::new();
    let config = "[limits]\nmax_body = '20 MiB'\n[[agents.a.sources]]\necho = true";
    let server = Served::config(&shell, config).await;
    let client = Client::connect(&server.url).await.unwrap();
    let large = Part::raw(vec![7; 13 << 20]);
    client.send(Message::user([large.clone()])).await.unwrap();
    let mut list = ListTasksRequest::default();
    list.include_artifacts = Some(true);
    let task = client.list_tasks(list).await.unwrap().tasks.remove(0);
    assert!(task.history[0].parts[0] == large && task.artifacts[0].parts[0] == large);
}

#[tokio::test]
async fn the_resume_line_of_a_task_that_needs_sign_in_completes_it() {
    let shell = Shell::new();
    let demo = Served::start(&shell, "demo").await;
    let banner = demo.said("duta_").await;
    let key = banner.split_whitespace().find(|word| word.starts_with("duta_")).unwrap();
    for flags in ["", "--stream", "--transport http+json", "--a2a-version 0.3"] {
        let paused = shell.text(&format!("send -a {} list_parcels {flags}", demo.url)).await;
        let resume = paused.lines().find_map(|line| line.strip_prefix("Resume: duta ")).unwrap();
        let done = shell.text(&resume.replace("<key>", key).replace("<reply>", "go on")).await;
        assert!(done.contains("State: TASK_STATE_COMPLETED"), "{done}");
    }
    assert_eq!(demo.stop().await.code, 0);
}

#[tokio::test]
async fn webhooks_and_the_extended_card_work_on_every_wire() {
    let (shell, receiver, key) = (Shell::new(), Mock::start().await, "k".repeat(40));
    let config = format!(
        "[auth]\npublic = true\n[[auth.api_keys]]\ncaller = 'acme'\nkey = '{key}'\n\
         [egress]\nallow = ['{}']\n\
         [[agents.a.sources]]\nexec = ['sh', '-c', 'while [ -e .keep ]; do sleep 0.1; done']\n\
         [[agents.a.sources]]\necho = true\n[agents.a.skills.echo]\nscopes = ['staff']",
        receiver.url.replace("http://", "")
    );
    let server = Served::config(&shell, &config).await;
    let shell = shell.with("A2ACLI_AGENT_CARD", &server.url);
    assert_eq!(shell.error("card get --extended").await.0, 4);
    let shell = shell.with("A2ACLI_API_KEY", &key);
    let sent = shell.json("send --skill run go --async").await;
    let id = sent["task"]["id"].as_str().unwrap();
    for (binding, version) in wires() {
        let on_wire = |line: &str| format!("{line} --transport {binding} --a2a-version {version}");
        let card = shell.json(&on_wire("card get --extended")).await;
        assert_eq!((&card["skills"][0]["id"], card["skills"].get(1)), (&json!("run"), None));

        let push = |rest: &str| on_wire(&format!("task push-config {rest}"));
        let create = format!("create {id} --url {}/hook --auth-credentials secret", receiver.url);
        let created = shell.json(&push(&create)).await;
        assert!(created["taskId"] == id && !created.to_string().contains("secret"), "{created}");
        let named = format!("{id} {}", created["id"].as_str().unwrap());
        assert_eq!(shell.json(&push(&format!("get {named}"))).await, created);
        assert_eq!(shell.json(&push(&format!("list {id}"))).await, json!({ "configs": [created] }));
        shell.text(&push(&format!("delete {named}"))).await;
        assert_eq!(shell.text(&push(&format!("list {id}"))).await, "Total: 0\n");
    }
    shell.text(&format!("task cancel {id}")).await;
}
