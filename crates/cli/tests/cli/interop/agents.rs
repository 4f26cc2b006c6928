//! Duta's client and commands call agents that are built on the official SDKs.

use duta_client::Client;
use duta_types::{Binding, StreamResponse, Task, TaskState, Version};
use serde_json::{Value, json};

use super::sdk::{Language, Running, Sdk};
use crate::call::shell::Shell;

super::on_every_sdk!(
    a_conversation_with_the_agent_works,
    a_task_of_the_agents_can_be_followed,
    a_task_of_the_agents_keeps_webhooks
);

async fn start(sdk: Sdk) -> (Running, String, Shell) {
    let mut agent = Running::start(&mut sdk.program("agent"));
    let url = agent.url().await;
    let shell = Shell::of(&url)
        .with("A2ACLI_TRANSPORT", &sdk.binding.to_string())
        .with("A2ACLI_A2A_VERSION", sdk.version.as_str());
    (agent, url, shell)
}

fn fold(lines: &[Value]) -> Task {
    let mut task = Task::default();
    for line in lines {
        task.apply(serde_json::from_str::<StreamResponse>(&line.to_string()).unwrap());
    }
    task
}

async fn send(shell: &Shell, flags: &str) -> Task {
    fold(&[shell.json(&format!("send {flags}")).await])
}

async fn a_conversation_with_the_agent_works(sdk: Sdk) {
    let (_agent, url, shell) = start(sdk).await;
    let client =
        Client::builder(url).prefer(sdk.binding).version(sdk.version).connect().await.unwrap();
    assert_eq!(client.interface().wire(), Some((sdk.binding, sdk.version)));
    assert_eq!(client.send("héllo").await.unwrap().text(), "héllo");
    assert_eq!(shell.json("card get --validate").await["name"], "Scripted");
    assert!(shell.text("send reply").await.contains("No task needed."));

    // This SDK takes a file's bytes for their own base64, and fails on any that are not.
    let (bytes, raw) = match sdk.is_old_proto(Language::Python) {
        true => (&b"aGk="[..], "YUdrPQ=="),
        false => (&[0xfb, 0xff][..], "+/8="),
    };
    shell.write("work/a.bin", bytes);
    let echoed = shell.json(r#"send hi --data '{"kg":2.5}' --file a.bin"#).await;
    let mut file = json!({ "raw": raw, "mediaType": "application/octet-stream" });
    // This one's proto has no field for the name.
    if !sdk.is_old_proto(Language::Js) {
        file["filename"] = json!("a.bin");
    }
    let parts = json!([{ "text": "hi" }, { "data": { "kg": 2.5 } }, file]);
    assert_eq!(echoed["task"]["artifacts"][0]["parts"], parts);
    assert_eq!(send(&shell, "fail").await.status.state, TaskState::Failed);

    let asked = send(&shell, "ask").await;
    let ids = format!("--task-id {} --context-id {}", asked.id, asked.context_id);
    assert_eq!(asked.status.state, TaskState::InputRequired);
    assert_eq!(asked.status.message.unwrap().text(), "Which size?");
    let answered = send(&shell, &format!("large {ids}")).await;
    assert_eq!((&answered.id, answered.text()), (&asked.id, "large".to_owned()));
    let got = shell.json(&format!("task get {} --history 1", asked.id)).await;
    assert_eq!(got["status"]["state"], "TASK_STATE_COMPLETED");
    assert_eq!(got["history"].as_array().unwrap().len(), 1);

    assert_eq!(shell.error("task get missing").await.1["code"], "TaskNotFoundError");
    let late = shell.error(&format!("task cancel {}", asked.id)).await.1;
    assert_eq!(late["code"], "TaskNotCancelableError");
    if sdk.version == Version::V0_3 {
        // Only HTTP+JSON has a route for it, which no SDK serves properly.
        let expected = match (sdk.binding, sdk.language) {
            (Binding::HttpJson, Language::Python) if sdk.is_old() => "InternalError",
            (Binding::HttpJson, Language::Js) if !sdk.is_old() => "InvalidAgentResponseError",
            _ => "UnsupportedOperationError",
        };
        assert_eq!(shell.error("task list").await.1["code"], expected);
    } else {
        let failed = shell.json("task list --status failed").await;
        assert_eq!(failed["tasks"].as_array().unwrap().len(), 1);
        // The Rust SDK stores a task for a direct reply too.
        let tasks = if sdk.language == Language::Rust { 5 } else { 4 };
        assert_eq!(shell.json_lines("task list --page-size 3").await.len(), tasks);
    }
}

async fn a_task_of_the_agents_can_be_followed(sdk: Sdk) {
    let (_agent, _, shell) = start(sdk).await;
    let events = shell.json_lines("send count").await;
    let counted = fold(&events);
    assert_eq!((counted.status.state, counted.text()), (TaskState::Completed, "123".to_owned()));
    assert_eq!(events.iter().filter(|it| it.get("artifactUpdate").is_some()).count(), 3);
    assert_eq!(
        fold(&shell.json_lines(&format!("task subscribe {}", counted.id)).await).text(),
        "123"
    );
    assert!(shell.json_lines("send reply").await[0].get("message").is_some());

    let asked = fold(&shell.json_lines("send ask").await);
    assert_eq!(asked.status.state, TaskState::InputRequired);
    let ids = format!("--task-id {} --context-id {}", asked.id, asked.context_id);
    let answered = fold(&shell.json_lines(&format!("send large {ids}")).await);
    assert_eq!((answered.status.state, answered.text()), (TaskState::Completed, "large".into()));

    let id = send(&shell, "wait --async").await.id;
    let subscribe = format!("task subscribe {id} --stream -o json");
    let mut following = Running::start(&mut shell.command(&subscribe));
    let mut events = vec![following.line().await.unwrap().parse().unwrap()];
    assert_eq!(fold(&events).id, id);
    let canceled = shell.json(&format!("task cancel {id}")).await;
    assert_eq!(canceled["status"]["state"], "TASK_STATE_CANCELED");
    while let Some(line) = following.line().await {
        events.push(line.parse().unwrap());
    }
    assert_eq!(fold(&events).status.state, TaskState::Canceled);
    assert!(following.child.wait().await.unwrap().success());
}

async fn a_task_of_the_agents_keeps_webhooks(sdk: Sdk) {
    let (_agent, url, shell) = start(sdk).await;
    // The task goes on waiting, so nothing is ever posted.
    let (id, hook) = (send(&shell, "ask").await.id, format!("{url}/hook"));
    let created = shell.json(&format!("task push-config create {id} --id w --url {hook}")).await;
    assert_eq!(created, json!({ "id": "w", "taskId": id, "url": hook }));
    assert_eq!(shell.json(&format!("task push-config get {id} w")).await, created);
    // This SDK can neither list nor delete there.
    if sdk.is_old() && sdk.is_old_proto(Language::Python) {
        return;
    }
    let list = format!("task push-config list {id}");
    assert_eq!(shell.json(&list).await, json!({ "configs": [created] }));
    shell.text(&format!("task push-config delete {id} w")).await;
    assert_eq!(shell.json(&list).await, json!({}));
}
