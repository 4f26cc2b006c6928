//! An agent that streams what a feed tells it to, at next to no cost.

use std::convert::Infallible;
use std::net::SocketAddr;

use axum::body::Body;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};

use super::feed;

const IDS: &str = r#""taskId":"task","contextId":"context""#;

pub(super) fn routes(address: SocketAddr) -> Router {
    let url = format!("http://{address}/agent");
    let card = json!({
        "name": "Fed",
        "description": "Streams an artifact.",
        "version": "1",
        "supportedInterfaces": [{ "url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0" }],
        "capabilities": { "streaming": true },
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["text/plain"],
        "skills": [{ "id": "write", "name": "Write", "description": "Writes.", "tags": ["text"] }],
    });
    Router::new()
        .route("/.well-known/agent-card.json", get(Json(card)))
        .route("/agent", post(answer))
}

async fn answer(Json(call): Json<Value>) -> impl IntoResponse {
    let address = call["params"]["message"]["parts"][0]["text"].as_str().unwrap_or_default();
    let id = call["id"].to_string();
    let event = move |result: &str| {
        format!("data: {{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":{result}}}\n\n")
    };
    let first = event(
        r#"{"task":{"id":"task","contextId":"context","status":{"state":"TASK_STATE_WORKING"}}}"#,
    );
    let last = event(&format!(
        r#"{{"statusUpdate":{{{IDS},"status":{{"state":"TASK_STATE_COMPLETED"}}}}}}"#
    ));
    let chunk = move |number| {
        let artifact =
            format!(r#"{{"artifactId":"result","parts":[{{"text":"{}"}}]}}"#, feed::chunk(number));
        event(&format!(
            r#"{{"artifactUpdate":{{{IDS},"artifact":{artifact},"append":{}}}}}"#,
            number > 0
        ))
    };
    let bursts = feed::bursts(address.to_owned()).map(move |burst| burst.map(&chunk).collect());
    let events = stream::iter([first]).chain(bursts).chain(stream::iter([last]));
    ([(CONTENT_TYPE, "text/event-stream")], Body::from_stream(events.map(Ok::<_, Infallible>)))
}
