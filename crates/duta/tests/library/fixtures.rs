//! A small API, a small agent, and a server on a free port.

use std::path::PathBuf;

use axum::Router;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use duta::{Agent, BoundServer, Server, Skills};
use serde_json::json;
use tempfile::TempDir;
use tokio::net::TcpListener;

/// An API whose `list_pets` repeats the `Authorization` that it gets, and whose `add_pet` has effects.
pub(crate) struct PetApi {
    pub(crate) directory: TempDir,
    pub(crate) document: PathBuf,
}

impl PetApi {
    pub(crate) async fn start() -> Self {
        let list = async |headers: HeaderMap| {
            let seen = headers.get("authorization").map(|value| value.to_str().unwrap());
            (
                [(CONTENT_TYPE, "application/json")],
                json!({ "pet": "Rex", "seen": seen }).to_string(),
            )
        };
        let router = Router::new().route("/pets", get(list).post(async || "added"));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let responses = json!({ "200": { "description": "Done" } });
        let description = json!({
            "openapi": "3.0.3",
            "info": { "title": "Pets", "version": "1.2" },
            "servers": [{ "url": format!("http://{}", listener.local_addr().unwrap()) }],
            "paths": { "/pets": {
                "get": { "operationId": "list_pets", "responses": responses },
                "post": { "operationId": "add_pet", "responses": responses },
            }},
        });
        tokio::spawn(axum::serve(listener, router).into_future());
        let directory = TempDir::new().unwrap();
        let document = directory.path().join("pets.json");
        std::fs::write(&document, description.to_string()).unwrap();
        Self { directory, document }
    }
}

/// An agent with the read-only `double`, and `reset`, which has effects.
pub(crate) fn sums() -> Skills {
    Skills::new("Sums", "Does sums.")
        .read_only("double", "Doubles a number", async |n: u32| Ok(n * 2))
        .with_effects("reset", "Starts again", async |(): ()| Ok("cleared"))
}

/// Serves `agent` from memory until the test ends, and returns its URL.
pub(crate) async fn serve(agent: impl Agent) -> String {
    run(Server::new(agent).in_memory().bind("127.0.0.1:0").await.unwrap())
}

pub(crate) fn run(server: BoundServer) -> String {
    let url = server.url();
    tokio::spawn(server.run_until(std::future::pending()));
    url
}

pub(crate) fn skill_ids(agent: &impl Agent) -> Vec<String> {
    agent.profile().skills.into_iter().map(|skill| skill.card.id).collect()
}
