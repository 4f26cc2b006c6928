//! Callers whom the middleware of a host application hands in.

use axum::Router;
use axum::extract::Request;
use axum::middleware::map_request;
use duta::{ApiKey, Auth, Client, HostCaller, Server, Service};
use duta_server::ServiceExt;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;

use crate::host::{WIRES, connect, keys, run};
use crate::http::{Http, message, state, text};
use crate::inbox::Inbox;
use crate::mcp::{self, Mcp};
use crate::puppet::Puppet;

/// An application that mounts the agents, and takes `Authorization: Session NAME [SCOPE]`.
struct Application {
    url: String,
    http: Http,
    service: Service,
    _data: TempDir,
}

impl Application {
    async fn start(server: Server) -> Self {
        let data = TempDir::new().unwrap();
        let service = server.data_dir(data.path()).service().await.unwrap();
        let router = Router::new().fallback_service(service.clone()).layer(map_request(sign_in));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { http: Http::new(&url), url, service, _data: data }
    }

    fn session(&self, session: &str) -> Http {
        self.http.with("authorization", &format!("Session {session}"))
    }
}

async fn sign_in(mut request: Request) -> Request {
    let header = request.headers().get("authorization").map(|value| value.to_str().unwrap());
    if let Some(session) = header.and_then(|header| header.strip_prefix("Session ")) {
        let mut words = session.split(' ');
        let caller = HostCaller::new(words.next().unwrap()).scopes(words);
        request.extensions_mut().insert(caller);
    }
    request
}

fn hosted() -> Auth {
    Auth::default().host_callers(true)
}

async fn send(http: &Http, words: &str) -> (u16, Value) {
    let body = json!({ "message": message(json!({ "text": words })) });
    let reply = http.call("POST /message:send", body).await;
    (reply.status, reply.json)
}

#[tokio::test]
async fn the_host_s_caller_has_its_name_and_just_its_scopes() {
    let app = Application::start(Puppet::new().server().auth(hosted())).await;
    // The application speaks HTTP/1 only.
    for wire in WIRES.into_iter().filter(|(binding, _)| *binding != duta::types::Binding::Grpc) {
        let builder = Client::builder(&app.url).header("authorization", "Session ann member");
        let answer = run(&connect(builder, wire).await, "member who").await.text();
        assert!(answer.starts_with("host#ann in "), "{answer}");
    }
    let answer = mcp::text(&Mcp::new(&app.session("ann")).say("who").await);
    assert!(answer.starts_with("host#ann in "), "{answer}");
    assert_eq!(send(&app.session("ann"), "member who").await.0, 403);
}

#[tokio::test]
async fn a_request_with_no_caller_is_refused_unless_it_gets_in_another_way() {
    let app = Application::start(Puppet::new().server().auth(hosted())).await;
    let (status, reply) = send(&app.http, "read who").await;
    assert_eq!(status, 401);
    assert!(reply.to_string().contains("its host application"), "{reply}");
    for unfit in ["a".repeat(513), "a\tb".to_owned(), " member".to_owned()] {
        assert_eq!(send(&app.session(&unfit), "who").await.0, 401, "{unfit}");
    }

    let auth = keys().public(true).host_callers(true);
    let app = Application::start(Puppet::new().server().auth(auth)).await;
    assert!(text(&app.http.say("read who").await).starts_with("anonymous in "));
    assert!(
        text(&app.http.with("x-api-key", "key of a").say("who").await).starts_with("key:a in ")
    );
    assert!(Puppet::new().server().auth(hosted().front(true)).cards("127.0.0.1:9000").is_err());
}

#[tokio::test]
async fn the_host_s_caller_counts_only_where_auth_says_so() {
    let app = Application::start(Puppet::new().server().auth(keys())).await;
    assert_eq!(send(&app.session("ann"), "who").await.0, 401);
}

#[tokio::test]
async fn its_tasks_are_its_own_and_no_name_makes_it_another_kind_of_caller() {
    let app = Application::start(Puppet::new().server().auth(keys().host_callers(true))).await;
    let by_key = app.http.with("x-api-key", "key of a");
    let of_key = format!("/tasks/{}", by_key.begin("hello").await);
    let of_ann = format!("/tasks/{}", app.session("ann").begin("hello").await);
    assert_eq!(app.session("ann").get(&of_ann).await.status, 200);
    assert_eq!(by_key.get(&of_ann).await.status, 404);
    for name in
        ["a", "key:a", "local", "front", "console", "anonymous@127.0.0.1", "front#ann", "host#ann"]
    {
        let member = app.session(&format!("{name} member"));
        assert_eq!([member.get(&of_key).await.status, member.get(&of_ann).await.status], [404; 2]);
        assert!(text(&member.say("who").await).starts_with(&format!("host#{name} in ")));
        assert_eq!(send(&app.session(name), "member who").await.0, 403, "{name}");
    }
}

#[tokio::test]
async fn its_streams_and_webhooks_outlast_a_reload_that_keeps_the_option() {
    let (puppet, inbox) = (Puppet::new(), Inbox::start().await);
    let app = Application::start(puppet.server().auth(hosted()).egress_allow(inbox.rule())).await;
    let ann = app.session("ann member");
    let id = ann.begin("member hold").await;
    let webhook = json!({ "url": inbox.url("/ann") });
    assert_eq!(
        ann.call(&format!("POST /tasks/{id}/pushNotificationConfigs"), webhook).await.status,
        200
    );
    let mut events = ann.events(&format!("GET /tasks/{id}:subscribe"), "").await;

    app.service.state().replace_auth(hosted().api_key(ApiKey::new("c", "key of c"))).unwrap();
    puppet.release();
    assert_eq!(state(&events.rest().await.pop().unwrap().1), "COMPLETED");
    inbox.until("/ann", "COMPLETED").await;

    let mut events =
        ann.events(&format!("GET /tasks/{}:subscribe", ann.begin("hold").await), "").await;
    app.service.state().replace_auth(keys()).unwrap();
    assert!(events.rest().await.pop().unwrap().1.to_string().contains("no longer accepted"));
}
