//! Who may call, and whose a task is.

use std::net::SocketAddr;

use duta::types::{Binding, ErrorKind, Message, TaskState, Version};
use duta::{ApiKey, Auth, Server, ServerError, SettingsError};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::host::{Host, WIRES, follow_up, keys, refusal, run};
use crate::http::{Http, message, state, text};
use crate::puppet::Puppet;

fn continuing(task: &Value, text: &str) -> Value {
    let mut next = message(json!({ "text": text }));
    next["taskId"] = task["task"]["id"].clone();
    next
}

#[tokio::test]
async fn with_nothing_configured_a_foreign_host_or_origin_or_a_proxy_is_refused() {
    let puppet = Puppet::new();
    let host = Host::start(puppet.server()).await;
    let refused = [
        ("host", "rebound.example"),
        ("host", "localhost.example:9000"),
        ("origin", "https://page.example"),
        ("origin", "null"),
        ("x-forwarded-for", "192.0.2.1"),
        ("x-forwarded-proto", "https"),
        ("forwarded", "for=192.0.2.1"),
        ("x-real-ip", "192.0.2.1"),
    ];
    for (name, value) in refused {
        let http = host.http.with(name, value);
        let send =
            http.rpc("SendMessage", json!({ "message": message(json!({ "text": "hi" })) })).await;
        for reply in
            [send, http.get("/tasks").await, http.get("/.well-known/agent-card.json").await]
        {
            assert_eq!(
                (reply.status, reply.reason()),
                (403, "PERMISSION_DENIED"),
                "{name}: {value}"
            );
        }
    }
    assert_eq!(puppet.runs(), 0);
    for (name, value) in
        [("host", "LocalHost:1"), ("host", "[::1]:1"), ("origin", "http://localhost:3000")]
    {
        assert!(
            text(&host.http.with(name, value).say("member who").await).starts_with("local in ")
        );
    }
}

#[test]
fn a_server_that_others_could_reach_does_not_start_without_auth() {
    let server = || Puppet::new().server();
    assert!(matches!(
        server().cards("0.0.0.0:9000"),
        Err(ServerError::Settings(SettingsError::Exposed(_)))
    ));
    let advertised = server().public_url("https://agents.example.com").cards("127.0.0.1:9000");
    assert!(matches!(advertised, Err(ServerError::Settings(SettingsError::Advertised))));
    assert!(server().auth(keys()).cards("0.0.0.0:9000").is_ok());

    let twice = keys().api_key(ApiKey::new("c", "key of a"));
    let odd = [("c", ""), ("c", "key\n"), ("c\r\nX-Admin: yes", "key")]
        .map(|(caller, key)| Auth::default().api_key(ApiKey::new(caller, key)));
    for auth in odd.into_iter().chain([twice]) {
        assert!(matches!(
            server().auth(auth).cards("127.0.0.1:9000"),
            Err(ServerError::Settings(SettingsError::ApiKey { .. }))
        ));
    }
}

#[tokio::test]
async fn a_bad_credential_is_refused_and_never_anonymous() {
    for public in [false, true] {
        let host = Host::start(Puppet::new().server().auth(keys().public(public))).await;
        let bad = [
            ("x-api-key", "wrong"),
            ("x-api-key", ""),
            ("authorization", "Bearer wrong"),
            ("authorization", "Basic key of a"),
        ];
        let mixed = host.http_as("a").with("authorization", "Bearer key of b");
        for http in bad.map(|(name, value)| host.http.with(name, value)).into_iter().chain([mixed])
        {
            for reply in [http.get("/tasks").await, http.rpc("ListTasks", json!({})).await] {
                assert_eq!(
                    (reply.status, reply.headers.contains_key("www-authenticate")),
                    (401, true)
                );
            }
        }
        assert_eq!(host.http.get("/tasks").await.status, if public { 200 } else { 401 });
        assert_eq!(host.http.get("/.well-known/agent-card.json").await.status, 200);
        assert!(
            text(&host.http.with("authorization", "bearer key of b").say("who").await)
                .starts_with("key:b in ")
        );
    }
}

#[tokio::test]
async fn on_every_wire_a_caller_has_its_own_scopes_contexts_and_references() {
    let host = Host::start(Puppet::new().server().auth(keys())).await;
    for wire in WIRES {
        let (a, b) = (host.client_as("a", wire).await, host.client_as("b", wire).await);
        let theirs = run(&a, "member secret").await;
        assert_eq!(refusal(b.send("member secret").await), ErrorKind::PermissionDenied);

        let mut refer = Message::user(["refer"]);
        refer.reference_task_ids = vec![theirs.id.clone()];
        refer.context_id.clone_from(&theirs.context_id);
        if matches!(wire, (Binding::HttpJson | Binding::Grpc, Version::V0_3)) {
            // 0.3's proto has no references.
            assert_eq!(refusal(a.send(refer.clone()).await), ErrorKind::UnsupportedOperation);
            (refer.reference_task_ids, refer.parts) = (Vec::new(), vec!["who".into()]);
            assert_ne!(run(&a, refer.clone()).await.text(), run(&b, refer).await.text());
        } else {
            assert_eq!(run(&a, refer.clone()).await.text(), "member secret");
            assert_eq!(run(&b, refer).await.text(), "nothing");
        }
        for (caller, count) in [("a", 2), ("b", 1)] {
            let page =
                host.http_as(caller).get(&format!("/tasks?contextId={}", theirs.context_id)).await;
            assert_eq!(page.json["totalSize"], count);
        }

        let waiting = run(&a, "ask").await;
        assert_eq!(refusal(b.get_task(&*waiting.id).await), ErrorKind::TaskNotFound);
        assert_eq!(refusal(b.cancel_task(&*waiting.id).await), ErrorKind::TaskNotFound);
        assert_eq!(refusal(b.subscribe(&*waiting.id).await), ErrorKind::TaskNotFound);
        assert_eq!(refusal(b.send(follow_up(&waiting, "mine")).await), ErrorKind::TaskNotFound);
        assert_eq!(a.get_task(&*waiting.id).await.unwrap().status.state, TaskState::InputRequired);
    }
}

#[tokio::test]
async fn the_task_of_another_caller_or_agent_looks_exactly_like_a_missing_one() {
    let server =
        Server::named("one", Puppet::new()).agent("two", Puppet::new()).auth(keys().public(true));
    let host = Host::start(server).await;
    let order = json!({ "message": message(json!({ "text": "ask" })) });
    let task = host.http_as("a").call("POST /one/message:send", &order).await.json;
    let id = task["task"]["id"].as_str().unwrap();
    let missing = format!("{}{}", &id[..16], "0".repeat(32));
    for (http, agent) in
        [(host.http_as("b"), "one"), (host.http.clone(), "one"), (host.http_as("a"), "two")]
    {
        for line in
            ["GET /AGENT/tasks/ID", "POST /AGENT/tasks/ID:cancel", "GET /AGENT/tasks/ID:subscribe"]
        {
            let ask =
                async |id| http.call(&line.replace("AGENT", agent).replace("ID", id), "").await;
            let (foreign, missing) = (ask(id).await, ask(&missing).await);
            assert_eq!((foreign.status, foreign.text), (404, missing.text));
        }
        let same_message = http.call(&format!("POST /{agent}/message:send"), &order).await.json;
        assert!(same_message["task"]["id"].as_str().unwrap() != id);
    }
}

#[tokio::test]
async fn anonymous_callers_list_nothing_and_share_only_contexts_that_the_server_made() {
    let host = Host::start(Puppet::new().server().auth(Auth::default().public(true))).await;
    let within = async |context: &Value| {
        let mut who = message(json!({ "text": "read who" }));
        who["contextId"] = context.clone();
        text(&host.http.send(who).await)
    };
    let first = host.http.say("read who").await;
    assert_eq!(within(&first["task"]["contextId"]).await, text(&first));
    assert_ne!(within(&json!("guessable")).await, within(&json!("guessable")).await);

    assert_eq!(
        host.http.get(&format!("/tasks/{}", first["task"]["id"].as_str().unwrap())).await.json,
        first["task"]
    );
    let page = host.http.get("/tasks").await.json;
    assert_eq!((&page["tasks"], &page["totalSize"]), (&json!([]), &json!(0)));
}

#[tokio::test]
async fn a_task_that_waits_for_sign_in_is_adopted_only_by_a_caller_who_may_run_it() {
    let puppet = Puppet::new();
    let host = Host::start(puppet.server().auth(keys().public(true))).await;
    let task = host.http.say("member who").await;
    let path = format!("/tasks/{}", task["task"]["id"].as_str().unwrap());
    assert_eq!(state(&task), "AUTH_REQUIRED");
    assert_eq!(state(&host.http.send(continuing(&task, "member who")).await), "AUTH_REQUIRED");
    assert_eq!(host.http_as("b").send(continuing(&task, "member who")).await["error"]["code"], 403);
    assert_eq!((host.http.get(&path).await.status, puppet.runs()), (200, 0));

    let mut eavesdropper = host.http.events(&format!("GET {path}:subscribe"), "").await;
    assert!(
        text(&host.http_as("a").send(continuing(&task, "member who")).await)
            .starts_with("key:a in ")
    );
    assert_eq!(
        eavesdropper.rest().await.iter().map(|(_, event)| state(event)).collect::<Vec<_>>(),
        ["AUTH_REQUIRED"]
    );
    assert_eq!(
        (host.http.get(&path).await.status, host.http_as("b").get(&path).await.status),
        (404, 404)
    );
    assert_eq!(host.http_as("a").get("/tasks").await.json["totalSize"], 1);
}

#[tokio::test]
async fn a_task_that_waits_for_input_stays_anonymous_whoever_continues_it() {
    let host = Host::start(Puppet::new().server().auth(keys().public(true))).await;
    let task = host.http.say("read ask").await;
    assert!(
        text(&host.http_as("a").send(continuing(&task, "read who")).await)
            .starts_with("anonymous in ")
    );
    assert_eq!(host.http_as("a").get("/tasks").await.json["totalSize"], 0);
}

#[tokio::test]
async fn mounted_in_axum_it_advertises_its_path_and_is_closed_unless_it_can_see_the_peer() {
    let directory = TempDir::new().unwrap();
    let service = Puppet::new().server().data_dir(directory.path()).service().await.unwrap();
    let app = axum::Router::new()
        .route("/", axum::routing::get(async || "home"))
        .nest_service("/a2a", service.clone());
    let listen = async || {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        (format!("http://{}", listener.local_addr().unwrap()), listener)
    };
    let ((url, listener), (blind_url, blind)) = (listen().await, listen().await);
    tokio::spawn(
        axum::serve(listener, app.clone().into_make_service_with_connect_info::<SocketAddr>())
            .into_future(),
    );
    tokio::spawn(axum::serve(blind, app).into_future());

    assert_eq!(Http::new(&url).get("/").await.text, "home");
    let client = duta::Client::connect(format!("{url}/a2a")).await.unwrap();
    assert_eq!(client.interface().url, format!("{url}/a2a"));
    assert_eq!(run(&client, "mounted").await.text(), "mounted");
    let refused = Http::new(&blind_url).get("/a2a/tasks").await;
    assert!(refused.status == 403 && refused.text.contains("connect_info"));
    service.shut_down().await;
}
