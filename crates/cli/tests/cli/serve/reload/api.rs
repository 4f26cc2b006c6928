//! An API that serves its own document, and takes only the tokens that it has been told of.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub(super) struct Api {
    pub(super) url: String,
    state: Arc<Mutex<ApiState>>,
}

#[derive(Default)]
pub(super) struct ApiState {
    /// The ids of the operations in its document. With none, the document is answered with 503.
    pub(super) operations: Vec<&'static str>,
    pub(super) max_age: u32,
    /// While this is set, a request for the document gets no answer.
    pub(super) hangs: bool,
    pub(super) tokens: Vec<&'static str>,
    /// The token of the last call.
    pub(super) last_token: String,
    /// The status of each reply to a request for the document.
    pub(super) document_replies: Vec<u16>,
}

impl Api {
    pub(super) async fn start(operations: &[&'static str]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (operations, tokens) = (operations.to_vec(), vec!["the-first-token"]);
        let state = ApiState { operations, tokens, max_age: 1, ..ApiState::default() };
        let state = Arc::new(Mutex::new(state));
        let routes = Router::new().route("/api.json", get(serve_document));
        let routes = routes.route("/{name}", get(answer)).with_state(state.clone());
        tokio::spawn(axum::serve(listener, routes).into_future());
        Self { url, state }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, ApiState> {
        self.state.lock().unwrap()
    }

    /// The agent `name`, whose one source is this API as the document at `address` describes it.
    pub(super) fn agent(&self, name: &str, address: &str, token: &str) -> String {
        format!(
            "[[agents.{name}.sources]]\nopenapi = '{address}'\nbase_url = '{}'\n\
             headers.Authorization = '{token}'\n",
            self.url
        )
    }
}

pub(super) fn document(operations: &[&str]) -> String {
    let path = |id: &&str| (format!("/{id}"), json!({ "get": { "operationId": id } }));
    json!({ "openapi": "3.1.0", "paths": Value::from_iter(operations.iter().map(path)) })
        .to_string()
}

async fn serve_document(State(state): State<Arc<Mutex<ApiState>>>, headers: HeaderMap) -> Response {
    while state.lock().unwrap().hangs {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let mut state = state.lock().unwrap();
    let tag = format!("{:?}", state.operations.join("-"));
    let status = match headers.get("if-none-match") {
        _ if state.operations.is_empty() => StatusCode::SERVICE_UNAVAILABLE,
        Some(known) if *known == tag => StatusCode::NOT_MODIFIED,
        _ => StatusCode::OK,
    };
    state.document_replies.push(status.as_u16());
    let headers = [("etag", tag), ("cache-control", format!("max-age={}", state.max_age))];
    (status, headers, document(&state.operations)).into_response()
}

async fn answer(
    State(state): State<Arc<Mutex<ApiState>>>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Response {
    let token = headers["authorization"].to_str().unwrap();
    token.clone_into(&mut state.lock().unwrap().last_token);
    // So some call is always under way when a reload comes.
    tokio::time::sleep(Duration::from_millis(20)).await;
    match state.lock().unwrap().tokens.contains(&token) {
        true => name.into_response(),
        false => StatusCode::UNAUTHORIZED.into_response(),
    }
}
