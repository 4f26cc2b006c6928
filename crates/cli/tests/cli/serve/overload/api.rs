//! An API that hangs, asks for pauses, sends much and goes away, and counts the calls that it has.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use futures_util::{StreamExt, stream};
use http::StatusCode;
use serde_json::{Value, json};
use tokio::net::TcpSocket;
use tokio::sync::Semaphore;

use crate::call::shell::Shell;
use crate::serve::http::until;

pub(super) struct Api {
    pub(super) url: String,
    calls: Arc<Calls>,
    /// Keeps the port until the API comes up.
    socket: Option<TcpSocket>,
}

struct Calls {
    all: AtomicUsize,
    /// Each permit lets one call of `hold` or `book` end.
    gate: Semaphore,
}

impl Api {
    pub(super) fn start() -> Self {
        let mut api = Self::down();
        api.come_up();
        api
    }

    /// An API whose port refuses connections.
    pub(super) fn down() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let url = format!("http://{}", socket.local_addr().unwrap());
        let calls = Arc::new(Calls { all: AtomicUsize::new(0), gate: Semaphore::new(0) });
        Self { url, calls, socket: Some(socket) }
    }

    pub(super) fn come_up(&mut self) {
        let listener = self.socket.take().unwrap().listen(1024).unwrap();
        let routes = Router::new().route("/{name}", any(answer)).with_state(self.calls.clone());
        tokio::spawn(axum::serve(listener, routes).into_future());
    }

    /// The table of a source for it, in the agent `a`. More keys may follow.
    pub(super) fn source(&self, shell: &Shell) -> String {
        let operation = |name: &str| {
            let size = json!({ "name": "n", "in": "query", "schema": { "type": "integer" } });
            let (method, done) =
                (if name == "book" { "post" } else { "get" }, json!({ "description": "" }));
            let operation =
                json!({ "operationId": name, "parameters": [size], "responses": { "200": done } });
            (format!("/{name}"), json!({ method: operation }))
        };
        let names = ["ok", "hold", "book", "limited", "gateway", "drip", "large", "chunked"];
        let paths = Value::from_iter(names.map(operation));
        let info = json!({ "title": "Api", "version": "1" });
        shell.write(
            "work/api.json",
            json!({ "openapi": "3.0.3", "info": info, "paths": paths }).to_string(),
        );
        format!(
            "[[agents.a.sources]]\nopenapi = 'api.json'\nbase_url = '{}'\nallow_writes = true\n",
            self.url
        )
    }

    pub(super) fn calls(&self) -> usize {
        self.calls.all.load(SeqCst)
    }

    pub(super) async fn until_calls(&self, count: usize) {
        until(async || self.calls() >= count).await;
    }

    pub(super) fn release(&self, count: usize) {
        self.calls.gate.add_permits(count);
    }
}

async fn answer(
    State(calls): State<Arc<Calls>>,
    Path(name): Path<String>,
    Query(query): Query<HashMap<String, usize>>,
) -> Response {
    calls.all.fetch_add(1, SeqCst);
    let (n, as_json) =
        (query.get("n").copied().unwrap_or(0), [("content-type", "application/json")]);
    let streamed = |pause| {
        let piece = if name == "drip" { "x".to_owned() } else { "x".repeat(1 << 20) };
        let pieces = ["[\"".to_owned()].into_iter().chain(vec![piece; n]).chain(["\"]".to_owned()]);
        let pieces = stream::iter(pieces).then(move |piece| async move {
            tokio::time::sleep(pause).await;
            Ok::<_, std::io::Error>(piece)
        });
        (as_json, Body::from_stream(pieces)).into_response()
    };
    match &*name {
        "hold" | "book" => calls.gate.acquire().await.unwrap().forget(),
        "limited" => {
            return (StatusCode::TOO_MANY_REQUESTS, [("retry-after", n.to_string())])
                .into_response();
        }
        "gateway" => return StatusCode::BAD_GATEWAY.into_response(),
        "drip" => return streamed(Duration::from_millis(100)),
        "chunked" => return streamed(Duration::ZERO),
        _ => {}
    }
    (as_json, format!("[\"{}\"]", "x".repeat(n << 20))).into_response()
}
