//! A task needs the scopes that its turns needed, by every way that leads to it.

use duta::types::{ErrorKind, ListTasksRequest, Message, TaskPushNotificationConfig, TaskState};
use duta::{ApiKey, Auth, Server};
use duta_server::ServiceExt;
use serde_json::{Value, json};

use crate::host::{Data, Host, WIRES, follow_up, keys, refusal, run};
use crate::http::{Http, message, state, text, until};
use crate::inbox::Inbox;
use crate::puppet::Puppet;
use crate::rules::admin;
use crate::scratch::Scratch;

/// The caller `a` has a second key, `narrow`, which lacks the scope `member`.
pub(crate) fn two_keys() -> Auth {
    keys().api_key(ApiKey::new("a", "key of narrow").scopes(["other"]))
}

fn server(inbox: &Inbox) -> Server {
    Puppet::new().server().auth(two_keys()).egress_allow(inbox.rule())
}

async fn say(http: &Http, words: &str, (field, value): (&str, &Value)) -> Value {
    let mut message = message(json!({ "text": words }));
    message[field] = value.clone();
    http.send(message).await["task"].take()
}

fn path(task: &Value) -> String {
    format!("/tasks/{}", task["id"].as_str().unwrap())
}

#[tokio::test]
async fn on_every_wire_a_task_is_missing_to_a_credential_that_lacks_its_scopes() {
    let inbox = Inbox::start().await;
    let host = Host::start(server(&inbox)).await;
    for wire in WIRES {
        let (wide, narrow) =
            (host.client_as("a", wire).await, host.client_as("narrow", wire).await);
        let task = run(&wide, "member ask").await;
        let mut hook = TaskPushNotificationConfig::new(inbox.url("/"));
        (hook.id, hook.task_id) = ("mine".to_owned(), task.id.clone());
        wide.create_push_config(hook.clone()).await.unwrap();
        for kind in [
            refusal(narrow.get_task(&*task.id).await),
            refusal(narrow.subscribe(&*task.id).await),
            refusal(narrow.send(follow_up(&task, "recall")).await),
            refusal(narrow.cancel_task(&*task.id).await),
            refusal(narrow.create_push_config(hook).await),
            refusal(narrow.get_push_config(&task.id, "mine").await),
            refusal(narrow.list_push_configs(&*task.id).await),
            refusal(narrow.delete_push_config(&task.id, "mine").await),
        ] {
            assert_eq!(kind, ErrorKind::TaskNotFound, "{wire:?}");
        }
        // Not every wire of 0.3 can carry references.
        let refer = async |key| {
            let mut message = Message::user(["refer"]);
            message.reference_task_ids.push(task.id.clone());
            run(&host.client_as(key, WIRES[0]).await, message).await
        };
        assert_eq!(
            run(&wide, follow_up(&task, "salaries")).await.status.state,
            TaskState::Completed
        );
        assert_eq!(refer("narrow").await.text(), "nothing");
        let copy = refer("a").await;
        assert_eq!(copy.text(), "salaries");
        for hidden in [task.id, copy.id] {
            assert_eq!(refusal(narrow.get_task(&*hidden).await), ErrorKind::TaskNotFound);
        }
    }
}

#[tokio::test]
async fn pages_are_full_and_count_only_what_the_credential_may_see() {
    let host = Host::start(server(&Inbox::start().await)).await;
    let (wide, mut open) = (host.http_as("a"), Vec::new());
    for _ in 0..5 {
        open.insert(0, say(&wide, "open", ("contextId", &json!("main"))).await["id"].take());
        say(&wide, "member closed", ("contextId", &json!("main"))).await;
    }
    assert_eq!(wide.get("/tasks").await.json["totalSize"], 10);
    let narrow = host.client_as("narrow", WIRES[2]).await;
    for context in ["", "main"] {
        let (mut request, mut pages) = (ListTasksRequest::default(), Vec::new());
        (request.page_size, request.context_id) = (Some(2), context.to_owned());
        while pages.is_empty() || !request.page_token.is_empty() {
            let page = narrow.list_tasks(request.clone()).await.unwrap();
            assert_eq!(page.total_size, 5);
            pages.push(Vec::from_iter(page.tasks.iter().map(|task| json!(task.id))));
            request.page_token = page.next_page_token;
        }
        assert_eq!(pages, Vec::from_iter(open.chunks(2)));
    }
}

#[tokio::test]
async fn a_later_turn_that_needs_more_ends_the_streams_and_webhooks_of_the_narrower_credential() {
    let (inbox, url) = (Inbox::start().await, Scratch::new().await.url());
    let start = || Host::start_in(Data::on(&url), server(&inbox).admin("127.0.0.1:0"));
    let (lone, one, other) =
        (Host::start(server(&inbox).admin("127.0.0.1:0")).await, start().await, start().await);
    for (name, writer, reader) in [("lone", &lone, &lone), ("replicas", &one, &other)] {
        let (wide, narrow) = (writer.http_as("a"), reader.http_as("narrow"));
        let asked = message(json!({ "text": "ask" }));
        let task = narrow.send(asked.clone()).await["task"].take();
        let mut streams = Vec::new();
        for (http, who) in [(&wide, "wide"), (&narrow, "narrow")] {
            let hook = json!({ "url": inbox.url(&format!("/{name}/{who}")) });
            http.call(&format!("POST {}/pushNotificationConfigs", path(&task)), hook).await;
            streams.push(http.events(&format!("GET {}:subscribe", path(&task)), "").await);
        }
        assert_eq!(
            state(&say(&wide, "member salaries", ("taskId", &task["id"])).await),
            "COMPLETED"
        );
        assert!(json!(streams[0].rest().await).to_string().contains("salaries"));
        let cut = json!(streams[1].rest().await).to_string();
        assert!(cut.contains("TASK_NOT_FOUND") && !cut.contains("salaries"), "{cut}");

        inbox.until(&format!("/{name}/wide"), "COMPLETED").await;
        until(async || admin(writer).get("/api/webhooks").await.text.contains("lacked")).await;
        assert!(inbox.posts(&format!("/{name}/narrow")).is_empty());
        assert_eq!(narrow.get(&path(&task)).await.status, 404);
        assert_eq!(narrow.get("/tasks").await.json["totalSize"], 0);
        assert!(!narrow.send(asked).await.to_string().contains("salaries"));
    }
}

#[tokio::test]
async fn state_that_is_kept_for_a_context_with_hidden_tasks_is_out_of_reach() {
    let host = Host::start(server(&Inbox::start().await)).await;
    let (wide, narrow) = (host.http_as("a"), host.http_as("narrow"));
    let made = wide.say("member salaries").await["task"]["contextId"].take();
    let named = json!("main");
    let waiting = say(&narrow, "ask", ("contextId", &named)).await;
    let who = async |http, context| text(&say(http, "who", ("contextId", context)).await);
    assert_eq!(who(&narrow, &named).await, "key:a in main");
    say(&wide, "member salaries", ("contextId", &named)).await;
    for context in [&made, &named] {
        let (shared, own) = (who(&wide, context).await, who(&narrow, context).await);
        assert_eq!(shared, format!("key:a in {}", context.as_str().unwrap()));
        assert!(own != shared && own == who(&narrow, context).await);
    }
    let continued = say(&narrow, "who", ("taskId", &waiting["id"])).await;
    assert_eq!(text(&continued), who(&narrow, &named).await);
}

#[tokio::test]
async fn a_task_that_is_adopted_needs_the_scopes_of_the_call_that_it_runs() {
    let host = Host::start(Puppet::new().server().auth(two_keys().public(true))).await;
    let waiting = host.http.say("member salaries").await["task"].take();
    assert_eq!(host.http_as("narrow").get(&path(&waiting)).await.status, 200);
    say(&host.http_as("a"), "member salaries", ("taskId", &waiting["id"])).await;
    assert_eq!(host.http_as("narrow").get(&path(&waiting)).await.status, 404);
}

#[tokio::test]
async fn a_webhook_gets_nothing_while_its_caller_is_not_listed_with_the_task_s_scopes() {
    let (inbox, puppet) = (Inbox::start().await, Puppet::new());
    let server = puppet.server().auth(keys()).egress_allow(inbox.rule());
    let host = Host::start(server.admin("127.0.0.1:0")).await;
    let id = host.http_as("a").begin("member hold").await;
    let hook = json!({ "url": inbox.url("/") });
    host.http_as("a").call(&format!("POST /tasks/{id}/pushNotificationConfigs"), hook).await;
    let narrowed = Auth::default().api_key(ApiKey::new("a", "key of a"));
    host.service.state().replace_auth(narrowed).unwrap();
    puppet.release();
    until(async || admin(&host).get("/api/webhooks").await.text.contains("lost a scope")).await;
    assert!(inbox.posts("/").is_empty());
    host.service.state().replace_auth(keys()).unwrap();
    inbox.until("/", "COMPLETED").await;
}
