//! A scripted agent that records what it is sent.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use duta_client::{Client, ClientBuilder, ClientError, ClientErrorKind};
use futures_util::stream::{self, StreamExt};
use http::{HeaderMap, StatusCode, header};
use serde_json::{Value, json};

pub(crate) const CARD: &str = "/.well-known/agent-card.json";
pub(crate) const RPC: (&str, &str) = ("JSONRPC", "1.0");
pub(crate) const REST: (&str, &str) = ("HTTP+JSON", "1.0");
pub(crate) const OLD: (&str, &str) = ("JSONRPC", "0.3");

#[derive(Clone, Debug)]
pub(crate) struct Seen {
    /// The method and the target, as in the request line.
    pub(crate) line: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
}

impl Seen {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }
}

#[derive(Default)]
struct Script {
    card: Option<Value>,
    replies: VecDeque<Response>,
    seen: Vec<Seen>,
}

/// Serves its card, if it has one, and answers anything else with the next reply, or else 404.
pub(crate) struct Mock {
    pub(crate) url: String,
    script: Arc<Mutex<Script>>,
}

impl Mock {
    pub(crate) async fn start() -> Self {
        let script = Arc::new(Mutex::new(Script::default()));
        let shared = script.clone();
        let app = axum::Router::new().fallback(async move |request: Request| {
            let (head, body) = request.into_parts();
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            let mut script = shared.lock().unwrap();
            script.seen.push(Seen {
                line: format!("{} {}", head.method, head.uri),
                headers: head.headers,
                body: String::from_utf8(body.into()).unwrap(),
            });
            match &script.card {
                Some(card) if head.uri.path() == CARD => ok(card.clone()),
                _ => script.replies.pop_front().unwrap_or_else(|| status(404, Value::Null)),
            }
        });
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async { axum::serve(listener, app).await });
        Self { url, script }
    }

    /// An agent with these interfaces, that gives these replies.
    pub(crate) async fn agent<const N: usize>(
        wires: &[(&str, &str)],
        replies: [Response; N],
    ) -> Self {
        let mock = Self::start().await;
        mock.serve_card(card(&mock.url, wires));
        replies.into_iter().for_each(|reply| mock.reply(reply));
        mock
    }

    pub(crate) fn serve_card(&self, card: Value) {
        self.script.lock().unwrap().card = Some(card);
    }

    pub(crate) fn edit_card(&self, edit: impl FnOnce(&mut Value)) {
        edit(self.script.lock().unwrap().card.as_mut().unwrap());
    }

    pub(crate) fn reply(&self, reply: Response) {
        self.script.lock().unwrap().replies.push_back(reply);
    }

    pub(crate) fn builder(&self) -> ClientBuilder {
        Client::builder(&self.url).poll_interval(Duration::from_millis(1))
    }

    pub(crate) async fn client(&self) -> Client {
        self.builder().connect().await.unwrap()
    }

    pub(crate) fn seen(&self) -> Vec<Seen> {
        self.script.lock().unwrap().seen.clone()
    }

    /// Every request but those for the card.
    pub(crate) fn calls(&self) -> Vec<Seen> {
        self.seen().into_iter().filter(|seen| !seen.line.ends_with(CARD)).collect()
    }

    pub(crate) fn lines(&self) -> Vec<String> {
        self.calls().into_iter().map(|seen| seen.line).collect()
    }

    pub(crate) fn methods(&self) -> Vec<Value> {
        self.calls().iter().map(|seen| seen.json()["method"].clone()).collect()
    }
}

pub(crate) fn card(url: &str, wires: &[(&str, &str)]) -> Value {
    let interfaces = wires.iter().map(|(binding, version)| {
        json!({ "url": url, "protocolBinding": binding, "protocolVersion": version })
    });
    json!({
        "name": "Mock",
        "supportedInterfaces": interfaces.collect::<Value>(),
        "capabilities": { "streaming": true },
    })
}

/// The task `t` in 1.0, with one artifact made of `chunks` if there are any.
pub(crate) fn task(state: &str, chunks: &[&str]) -> Value {
    let mut task = json!({ "id": "t", "contextId": "c", "status": { "state": format!("TASK_STATE_{state}") } });
    if !chunks.is_empty() {
        let parts: Value = chunks.iter().map(|text| json!({ "text": text })).collect();
        task["artifacts"] = json!([{ "artifactId": "a", "parts": parts }]);
    }
    task
}

pub(crate) fn old_task(state: &str) -> Value {
    json!({ "kind": "task", "id": "t", "contextId": "c", "status": { "state": state } })
}

pub(crate) fn result(result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "result": result })
}

pub(crate) fn failure(code: i32) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "error": { "code": code, "message": "no" } })
}

pub(crate) fn ok(body: Value) -> Response {
    status(200, body)
}

pub(crate) fn status(code: u16, body: Value) -> Response {
    (StatusCode::from_u16(code).unwrap(), axum::Json(body)).into_response()
}

pub(crate) fn with_header(mut reply: Response, name: &'static str, value: &str) -> Response {
    reply.headers_mut().append(name, value.parse().unwrap());
    reply
}

/// A URL that refuses connections. It is bound but not listening, so nothing else can take it.
pub(crate) fn closed_port() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

pub(crate) fn redirect(to: &str) -> Response {
    axum::response::Redirect::temporary(to).into_response()
}

/// What a stream does after its last event.
pub(crate) enum Then {
    Close,
    Break,
    StayOpen,
}

pub(crate) fn sse(text: String, then: Then) -> Response {
    let end = match then {
        Then::Close => stream::empty().boxed(),
        Then::StayOpen => stream::pending().boxed(),
        // The server flushes what it has when the body is not ready, and not when it fails.
        Then::Break => {
            stream::once(tokio::task::yield_now()).map(|()| Err(io::Error::other("cut"))).boxed()
        }
    };
    let body = Body::from_stream(stream::iter([Ok(text)]).chain(end));
    ([(header::CONTENT_TYPE, "text/event-stream; charset=utf-8")], body).into_response()
}

pub(crate) fn kind<T: std::fmt::Debug>(outcome: Result<T, ClientError>) -> ClientErrorKind {
    outcome.unwrap_err().kind()
}
