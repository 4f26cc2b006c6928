//! An issue tracker whose replies have e-mail addresses and links to itself.

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::response::Response;
use duta::{OpenApi, Publisher};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;

/// The value of every field that the tests hide.
pub(super) const EMAIL: &str = "ann@private.example";

pub(super) struct Tracker {
    directory: TempDir,
    pub(super) port: u16,
    /// The method, the target and the body of each request.
    requests: Arc<Mutex<Vec<String>>>,
}

impl Tracker {
    pub(super) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let log = Arc::clone(&requests);
        let router = Router::new().fallback(async move |request: Request| {
            let (head, body) = request.into_parts();
            let body = axum::body::to_bytes(body, 1 << 20).await.unwrap();
            let line = format!("{} {} {}", head.method, head.uri, str::from_utf8(&body).unwrap());
            let mut log = log.lock();
            log.push(line.trim().to_owned());
            let is_repeat = log.iter().filter(|earlier| *earlier == line.trim()).count() > 1;
            answer(head.uri.path(), head.uri.query().unwrap_or_default(), port, is_repeat)
        });
        tokio::spawn(axum::serve(listener, router).into_future());
        let directory = TempDir::new().unwrap();
        std::fs::write(directory.path().join("api.json"), document(port).to_string()).unwrap();
        Self { directory, port, requests }
    }

    pub(super) fn publisher(&self) -> Publisher {
        Publisher::new().source(OpenApi::new(self.directory.path().join("api.json")))
    }

    pub(super) fn requests(&self) -> Vec<String> {
        self.requests.lock().clone()
    }
}

fn answer(path: &str, query: &str, port: u16, is_repeat: bool) -> Response {
    let issue = |number: u32| {
        let user = format!(r#"{{"login":"ann","email":"{EMAIL}","\u0065mail":"{EMAIL}"}}"#);
        let url = format!(r"http:\/\/localhost:{port}\/issues\/{number}");
        format!(r#"{{"number":{number},"title":"Bug","cost":1.10,"url":"{url}","user":{user}}}"#)
    };
    let (one, two, json) = (issue(1), issue(2), "application/json");
    let reply = Response::builder();
    let (reply, media_type, body) = match path {
        "/issues" if query.contains("page=2") => (reply, json, format!("[{two}]")),
        "/issues" => (reply.header("link", "</issues?page=2>; rel=next"), json, format!("[{one}]")),
        "/feed" => (reply.header("link", "</feed?after=x>; rel=next"), json, format!("[{one}]")),
        "/raw/search" => (reply, json, format!(r#"{{"ok":true,"bugs":[{one},{two}]}}"#)),
        "/raw/events" => (reply, "text/event-stream", format!("data: {one}\n\ndata: [DONE]\n\n")),
        "/raw/lines" => (reply, "application/x-ndjson", format!("{one}\n{two}\n")),
        "/raw/prose" => (reply, "text/event-stream", format!("data: write to {EMAIL}\n\n")),
        "/raw/file" => {
            (reply.header("content-disposition", "attachment; filename=a.json"), json, one)
        }
        "/raw/csv" => (reply, "text/csv", format!("email\n{EMAIL}")),
        "/raw/broken" => (reply, json, one[..one.len() - 1].to_owned()),
        "/raw/empty" => (reply.status(204), json, String::new()),
        "/raw/conflict" => (reply.status(409), json, format!(r#"{{"why":"taken","by":{one}}}"#)),
        "/raw/crash" => (reply.status(500), "text/plain", format!("no row for {EMAIL}")),
        "/exports" => (reply.status(202).header("location", "/exports/ada/7"), json, one),
        "/exports/ada/7" if is_repeat => {
            (reply, json, format!(r#"{{"status":"done","result":{one}}}"#))
        }
        "/exports/ada/7" => (reply, json, format!(r#"{{"status":"running","message":"{EMAIL}"}}"#)),
        _ => (reply, json, one),
    };
    reply.header("content-type", media_type).body(body.into()).unwrap()
}

fn document(port: u16) -> Value {
    let text = json!({ "type": "string" });
    let parameter = |name: &str, place: &str, kind: &str| json!({ "name": name, "in": place, "required": place == "path", "schema": { "type": kind } });
    let content = |schema: Value| json!({ "application/json": { "schema": schema } });
    let named = |name: &str| json!({ "$ref": format!("#/components/schemas/{name}") });
    let operation = |id: &str, parameters: Value| json!({ "operationId": id, "parameters": parameters, "responses": { "200": {} } });
    let (owner, kind) = (parameter("owner", "path", "string"), parameter("kind", "path", "string"));
    let filter = parameter("owner", "query", "string");
    let mut list = operation("listIssues", json!([filter, parameter("page", "query", "integer")]));
    list["responses"]["200"]["content"] =
        content(json!({ "type": "array", "items": named("Issue") }));
    let mut create = operation("createIssue", json!([owner]));
    create["requestBody"] = json!({ "required": true, "content": content(json!({
        "type": "object",
        "required": ["title", "rank"],
        "additionalProperties": true,
        "properties": { "title": text, "rank": { "type": "integer" }, "author": named("User") },
    }))});
    let mut transfer = operation("transfer", json!([owner]));
    transfer["requestBody"] =
        json!({ "content": content(json!({ "properties": { "owner": text } })) });
    json!({
        "openapi": "3.0.3",
        "info": { "title": "Tracker", "version": "1" },
        "servers": [{ "url": format!("http://127.0.0.1:{port}") }],
        "paths": {
            "/issues": { "get": list },
            "/feed": { "get": operation("feed", json!([filter])) },
            "/repos/{owner}": { "post": create, "put": transfer },
            "/raw/{kind}": { "get": operation("raw", json!([kind])), "post": operation("post", json!([kind])) },
            "/exports": { "post": operation("export", json!([])) },
            "/exports/{owner}/{kind}": { "get": operation("getExport", json!([owner, kind])) },
        },
        "components": { "schemas": {
            "User": { "required": ["login"], "properties": { "login": text, "email": text } },
            "Issue": { "properties": { "number": { "type": "integer" }, "title": text, "user": named("User") } },
        }},
    })
}
