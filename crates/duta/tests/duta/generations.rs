//! The draft of A2A 1.1: generations, the timeline, long polls, preconditions and resuming.

use duta::types::{
    Binding, ErrorKind, Generation, GetTaskRequest, ListTasksRequest, Role, SendMessageRequest,
    StreamResponse, SubscribeToTaskRequest, Task, TaskPushNotificationConfig, TaskState, Version,
};
use duta::{ApiKey, Auth, Client, ClientErrorKind, Server};
use futures_util::TryStreamExt;
use serde_json::{Value, json};

use crate::host::{Host, WIRES, follow_up, keys, refusal, run};
use crate::http::{Http, in_time, message, state};
use crate::inbox::Inbox;
use crate::puppet::Puppet;

const BINDINGS: [Binding; 3] = [Binding::JsonRpc, Binding::HttpJson, Binding::Grpc];

fn with_draft(puppet: &Puppet) -> Server {
    puppet.server().versions([Version::V1_1, Version::V1_0, Version::V0_3])
}

fn in_draft(http: &Http) -> Http {
    http.with("a2a-version", "1.1")
}

fn conditional(task: &Task, text: &str, generation: u64) -> SendMessageRequest {
    let mut request = SendMessageRequest::from(follow_up(task, text));
    request.configuration.if_generation_match = Some(Generation(generation));
    request
}

/// Each entry's generation, with its text if it is a message and its state if it is a status.
fn timeline(task: &Task) -> Vec<(u64, String)> {
    let entries = task.timeline.iter().map(|entry| {
        assert!(entry.timestamp.is_some());
        let state = || entry.status.as_ref().unwrap().state.name().replace("TASK_STATE_", "");
        (entry.generation.0, entry.message.as_ref().map_or_else(state, |it| it.text()))
    });
    entries.collect()
}

async fn events_after(client: &Client, task: &Task, seen: u64) -> Vec<StreamResponse> {
    let mut request = SubscribeToTaskRequest::from(&*task.id);
    request.last_seen_generation = Some(Generation(seen));
    in_time(client.subscribe(request).await.unwrap().try_collect()).await.unwrap()
}

#[tokio::test]
async fn it_is_served_only_where_it_is_named_and_then_listed_after_1_0() {
    let plain = Host::start(Puppet::new().server()).await;
    assert_eq!(in_draft(&plain.http).get("/tasks").await.reason(), "VERSION_NOT_SUPPORTED");
    assert!(!plain.http.get("/.well-known/agent-card.json").await.text.contains("\"1.1\""));

    let host = Host::start(with_draft(&Puppet::new())).await;
    let client = Client::connect(&host.url).await.unwrap();
    let versions = client.card().supported_interfaces.iter().map(|it| &*it.protocol_version);
    assert_eq!(Vec::from_iter(versions), [["1.0"; 3], ["1.1"; 3], ["0.3"; 3]].concat());
    assert_eq!(client.interface().protocol_version, "1.0");

    let only = Host::start(Puppet::new().server().versions([Version::V1_1])).await;
    assert_eq!(only.http.get("/tasks").await.reason(), "VERSION_NOT_SUPPORTED");
    assert_eq!(run(&Client::connect(&only.url).await.unwrap(), "hi").await.generation.0, 4);
}

#[tokio::test]
async fn every_answer_has_the_generation_and_the_timeline_on_every_binding() {
    let host = Host::start(with_draft(&Puppet::new())).await;
    for binding in BINDINGS {
        let client = host.client((binding, Version::V1_1)).await;
        let asked = run(&client, "ask").await;
        let done = run(&client, follow_up(&asked, "this")).await;
        let expected = [
            (1, "ask"),
            (2, "WORKING"),
            (3, "INPUT_REQUIRED"),
            (4, "this"),
            (5, "WORKING"),
            (7, "COMPLETED"),
        ];
        assert_eq!(timeline(&done), expected.map(|(at, what)| (at, what.to_owned())));
        assert_eq!((asked.generation.0, done.generation.0), (3, 7));
        let artifact = &done.artifacts[0];
        assert_eq!((artifact.start_generation.0, artifact.end_generation.0), (6, 6));
        assert!(artifact.role == Role::Agent && artifact.updated_at >= asked.updated_at);
        assert_eq!(
            (done.created_at, done.updated_at),
            (done.timeline[0].timestamp, done.status.timestamp)
        );
        assert_eq!(client.get_task(&*done.id).await.unwrap(), done);

        let mut get = GetTaskRequest::from(&*done.id);
        get.timeline_length = Some(2);
        assert_eq!(client.get_task(get).await.unwrap().timeline, done.timeline[4..]);
        let mut list = ListTasksRequest::default();
        (list.context_id, list.timeline_length) = (done.context_id, Some(0));
        let listed = &client.list_tasks(list).await.unwrap().tasks[0];
        assert_eq!((listed.generation.0, listed.timeline.len()), (7, 0));
        let canceled = client.cancel_task(&*run(&client, "ask").await.id).await.unwrap();
        assert_eq!(
            timeline(&canceled).last().unwrap(),
            &(canceled.generation.0, "CANCELED".to_owned())
        );
    }
}

#[tokio::test]
async fn callers_of_earlier_versions_see_none_of_it() {
    let host = Host::start(with_draft(&Puppet::new())).await;
    let draft = host.client((Binding::JsonRpc, Version::V1_1)).await;
    let asked = run(&draft, "ask").await;
    for wire in WIRES {
        let client = host.client(wire).await;
        let events: Vec<_> = client.stream("hi").await.unwrap().try_collect().await.unwrap();
        let seen =
            json!([events, client.get_task(&*asked.id).await.unwrap(), run(&client, "hi").await]);
        for name in ["eneration", "timeline", "updatedAt", "createdAt"] {
            assert!(!seen.to_string().contains(name), "{wire:?}: {seen}");
        }
        let unsent = client.send(conditional(&asked, "this", 3)).await.unwrap_err();
        assert_eq!(unsent.kind(), ClientErrorKind::InvalidOption);
    }
    let mut updates = host
        .http
        .events(&format!("GET /tasks/{}:subscribe?lastSeenGeneration=1", asked.id), "")
        .await;
    let mut answer = message(json!({ "text": "this" }));
    answer["taskId"] = json!(asked.id);
    let request = json!({ "message": answer, "configuration": { "ifGenerationMatch": 1 } });
    assert_eq!(state(&host.http.call("POST /message:send", request).await.json), "COMPLETED");
    let numbers = updates.rest().await.into_iter().map(|(number, _)| number.unwrap());
    assert_eq!(Vec::from_iter(numbers), [3, 5, 6, 7]);
}

#[tokio::test]
async fn a_stream_counts_up_by_one_and_adds_up_to_the_stored_task() {
    let puppet = Puppet::new();
    let host = Host::start(with_draft(&puppet)).await;
    for binding in BINDINGS {
        let client = host.client((binding, Version::V1_1)).await;
        puppet.release();
        let events: Vec<_> = client.stream("trickle").await.unwrap().try_collect().await.unwrap();
        let generations = Vec::from_iter(events.iter().map(|it| it.generation().unwrap().0));
        assert_eq!(generations, Vec::from_iter(1..=25));
        let mut task = Task::default();
        events.into_iter().for_each(|event| task.apply(event));
        assert_eq!(
            (task.artifacts[0].start_generation.0, task.artifacts[0].end_generation.0),
            (3, 24)
        );
        assert_eq!(client.get_task(&*task.id).await.unwrap(), task);
    }
}

#[tokio::test]
async fn a_send_s_stream_stays_open_through_a_question_and_shows_the_answer() {
    let host = Host::start(with_draft(&Puppet::new())).await;
    let request = json!({ "message": message(json!({ "text": "ask" })) });
    let mut events = in_draft(&host.http).events("POST /message:stream", request).await;
    let id = events.next().await.unwrap().1["task"]["id"].take();
    while state(&events.next().await.unwrap().1) != "INPUT_REQUIRED" {}
    let mut answer = message(json!({ "text": "this" }));
    answer["taskId"] = id;
    host.http.send(answer).await;
    let rest = events.rest().await;
    let update = &rest[0].1["messageUpdate"];
    assert_eq!(
        (&update["generation"], &update["message"]["parts"]),
        (&json!("4"), &json!([{ "text": "this" }]))
    );
    assert_eq!(state(&rest[3].1), "COMPLETED");

    // Duta's client wants one turn, and so stops by itself.
    let client = host.client((Binding::Grpc, Version::V1_1)).await;
    let turn: Vec<_> = in_time(client.stream("ask").await.unwrap().try_collect()).await.unwrap();
    assert_eq!(turn.last().unwrap().state(), Some(TaskState::InputRequired));
}

#[tokio::test]
async fn a_stream_that_outlasts_its_turn_ends_when_a_later_turn_needs_more_scopes() {
    let auth = keys().api_key(ApiKey::new("a", "weak key of a"));
    let host = Host::start(with_draft(&Puppet::new()).auth(auth)).await;
    let weak = in_draft(&host.http).with("x-api-key", "weak key of a");
    let request = json!({ "message": message(json!({ "text": "ask" })) });
    let mut events = weak.events("POST /message:stream", request).await;
    let id = events.next().await.unwrap().1["task"]["id"].take();
    while state(&events.next().await.unwrap().1) != "INPUT_REQUIRED" {}
    let mut answer = message(json!({ "text": "member secret" }));
    answer["taskId"] = id;
    assert_eq!(state(&host.http_as("a").send(answer).await), "COMPLETED");
    let rest = json!(events.rest().await).to_string();
    assert!(rest.contains("TASK_NOT_FOUND") && !rest.contains("secret"), "{rest}");
}

#[tokio::test]
async fn of_two_answers_to_one_generation_only_the_first_is_taken() {
    let puppet = Puppet::new();
    let host = Host::start(with_draft(&puppet)).await;
    for binding in BINDINGS {
        let client = host.client((binding, Version::V1_1)).await;
        let asked = run(&client, "ask").await;
        let [mut one, mut two] = [0; 2].map(|_| conditional(&asked, "ask", 3));
        (one.message.message_id, two.message.message_id) = ("one".into(), "two".into());
        let runs = puppet.runs();
        let (first, second) = tokio::join!(client.send(one.clone()), client.send(two.clone()));
        let (taken, lost) = if first.is_ok() { (one, second) } else { (two, first) };
        assert_eq!(refusal(lost), ErrorKind::TaskGenerationMismatch);
        // The one that was taken is a repeat now, although its generation has passed.
        assert_eq!(run(&client, taken).await.generation.0, 6);
        assert_eq!(puppet.runs(), runs + 1);
    }
    let http = in_draft(&host.http);
    let mut request = json!({ "message": message(json!({ "text": "ask" })), "configuration": { "ifGenerationMatch": 9 } });
    let id = http.call("POST /message:send", &request).await.json["task"]["id"].take();
    request["message"]["taskId"] = id.clone();
    let (rest, rpc) =
        (http.call("POST /message:send", &request).await, http.rpc("SendMessage", request).await);
    assert_eq!((rest.status, &rest.json["error"]["status"]), (409, &json!("ABORTED")));
    assert_eq!(rpc.json["error"]["code"], -32010);
    let metadata = json!({ "taskId": id, "expectedGeneration": "9", "currentGeneration": "3" });
    assert_eq!(rpc.json["error"]["data"][0]["metadata"], metadata);
}

#[tokio::test]
async fn a_long_poll_returns_with_the_next_change_or_when_there_can_be_none() {
    let mut host = Host::start(with_draft(&Puppet::new()).auth(keys())).await;
    let (http, old) = (in_draft(&host.http_as("a")), host.http_as("a"));
    let poll = async |http: &Http, task: &Task, generation: u64| {
        http.get(&format!("/tasks/{}?currentGeneration={generation}", task.id)).await
    };
    let client = host.client_as("a", (Binding::Grpc, Version::V1_1)).await;
    let asked = run(&client, "ask").await;
    assert_eq!(poll(&http, &asked, 2).await.json["generation"], "3");
    assert_eq!(state(&poll(&old, &asked, 3).await.json), "INPUT_REQUIRED");
    assert_eq!(poll(&in_draft(&host.http_as("b")), &asked, 3).await.status, 404);
    // However the two are ordered, the poll is not answered with the generation that it named.
    let (changed, _) = tokio::join!(poll(&http, &asked, 3), async {
        run(&client, "hi").await;
        run(&client, follow_up(&asked, "this")).await
    });
    assert!(changed.json["generation"].as_str().unwrap() > "3", "{changed:?}");
    assert_eq!(poll(&http, &asked, 99).await.json["generation"], "7");

    let asked = run(&client, "ask").await;
    let (drained, ()) = tokio::join!(poll(&http, &asked, 3), async {
        run(&client, "hi").await;
        host.begin_to_stop();
    });
    assert_eq!(drained.json["generation"], "3");
}

#[tokio::test]
async fn a_long_poll_shows_nothing_once_its_credential_is_removed() {
    use duta_server::ServiceExt;
    let host = Host::start(with_draft(&Puppet::new()).auth(keys())).await;
    let client = host.client_as("a", (Binding::JsonRpc, Version::V1_1)).await;
    let mut get = GetTaskRequest::from(&*run(&client, "ask").await.id);
    get.current_generation = Some(Generation(3));
    let (polled, ()) = tokio::join!(client.get_task(get), async {
        run(&client, "hi").await;
        let others = Auth::default().api_key(ApiKey::new("b", "key of b"));
        host.service.state().replace_auth(others).unwrap();
    });
    assert_eq!(refusal(polled), ErrorKind::Unauthenticated);
}

#[tokio::test]
async fn a_subscription_goes_on_from_a_generation_and_a_wrong_one_gets_the_task() {
    let host = Host::start(with_draft(&Puppet::new())).await;
    for binding in BINDINGS {
        let client = host.client((binding, Version::V1_1)).await;
        let mut task = run(&client, "ask").await;
        let done = run(&client, follow_up(&task, "this")).await;
        let missed = events_after(&client, &task, 3).await;
        assert!(matches!(missed[0], StreamResponse::MessageUpdate(_)), "{missed:?}");
        missed.into_iter().for_each(|event| task.apply(event));
        assert_eq!(task, done);
        for seen in [0, 7, 8] {
            assert_eq!(
                events_after(&client, &task, seen).await,
                [StreamResponse::Task(done.clone())]
            );
        }
    }
}

#[tokio::test]
async fn a_webhook_posts_in_the_version_that_it_names() {
    let inbox = Inbox::start().await;
    let host = Host::start(with_draft(&Puppet::new()).egress_allow(inbox.rule())).await;
    let client = host.client((Binding::Grpc, Version::V1_1)).await;
    let asked = run(&client, "ask").await;
    let register = async |name: &str, version: &str| {
        let mut config = TaskPushNotificationConfig::new(inbox.url(&format!("/{name}")));
        (config.task_id, config.protocol_version) = (asked.id.clone(), version.to_owned());
        client.create_push_config(config).await.map(|stored| stored.protocol_version)
    };
    assert_eq!(register("default", "").await.unwrap(), "1.1");
    assert_eq!(register("stable", "1.0").await.unwrap(), "1.0");
    assert_eq!(refusal(register("unknown", "2.0").await), ErrorKind::InvalidParams);
    let listed = host.http.get(&format!("/tasks/{}/pushNotificationConfigs", asked.id)).await;
    assert!(listed.text.contains("/stable") && !listed.text.contains("protocolVersion"));

    run(&client, follow_up(&asked, "this")).await;
    let generations = async |path, count| {
        crate::http::until(async || inbox.posts(path).len() == count).await;
        let events = inbox.posts(path).into_iter().map(|post| post.json);
        let event = |post: Value| post.as_object().unwrap().values().next().unwrap().clone();
        Value::from_iter(events.map(|post| event(post)["generation"].take()))
    };
    assert_eq!(generations("/default", 4).await, json!(["4", "5", "6", "7"]));
    assert_eq!(generations("/stable", 3).await, json!([null, null, null]));
}

#[tokio::test]
async fn what_is_left_out_or_malformed_is_refused_with_its_cause() {
    let puppet = Puppet::new();
    let host = Host::start(with_draft(&puppet)).await;
    let http = in_draft(&host.http);
    let artifacts = json!({ "message": message(json!({ "text": "a" })), "artifactUpdates": [{ "artifact": {} }] });
    assert_eq!(http.rpc("SendMessage", artifacts).await.reason(), "UNSUPPORTED_OPERATION");
    for query in ["currentGeneration=-1", "currentGeneration=1.5", "timelineLength=-1"] {
        let reply = http.get(&format!("/tasks/x?{query}")).await;
        assert!(reply.status == 400 && reply.text.contains(&query[..14]), "{reply:?}");
    }
    assert_eq!(puppet.runs(), 0);
}
