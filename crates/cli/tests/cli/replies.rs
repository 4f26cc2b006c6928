//! What each kind of reply becomes, from services that others wrote: FastAPI and Gitea.

mod gitea;
mod jobs;
mod large;
mod pages;
mod redirects;
mod repeats;
mod secrets;
mod streams;

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::process::Command;

use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::admin::installed;
use crate::serve::http::{Http, until};

/// `testing/interop/fastapi/service.py`.
pub(crate) struct Service(Served);

impl Service {
    pub(crate) async fn start() -> Self {
        let mut python = Command::new(installed("fastapi", "bin/python"));
        python
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../testing/interop/fastapi/service.py"));
        python.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        Self(Served::spawn(python).await)
    }

    /// The keys of a source that publishes all of it.
    pub(crate) fn source(&self) -> String {
        format!("openapi = '{}/openapi.json', allow_writes = true", self.0.url)
    }

    /// A configuration with that source and `more` of its keys, after the lines `before`.
    fn config(&self, before: &str, more: &str) -> String {
        format!("{before}\nagents.a.sources = [{{ {}, {more} }}]", self.source())
    }

    /// The source's keys for an API that takes its key in the query.
    fn with_key(&self) -> String {
        format!("base_url = '{}/?api_key=SECRET'", self.0.url)
    }

    /// Makes `change`, and returns the service's state.
    pub(crate) async fn control(&self, change: Value) -> Value {
        Http::new(&self.0.url).call("POST /control", change).await.json
    }

    async fn state(&self) -> Value {
        self.control(json!({})).await
    }

    /// Waits until a job is asked for again.
    pub(crate) async fn next_look(&self) {
        let before = self.state().await["looks"].take();
        until(async || self.state().await["looks"] != before).await;
    }
}

/// A service, and an agent that publishes it.
struct Published {
    service: Service,
    http: Http,
    served: Served,
    shell: Shell,
}

impl Published {
    async fn start(config: impl FnOnce(&Service) -> String) -> Self {
        let (service, shell) = (Service::start().await, Shell::new());
        let served = Served::config(&shell, &config(&service)).await;
        Self { service, http: Http::new(&served.url), served, shell }
    }

    async fn plain() -> Self {
        Self::start(|service| service.config("", "")).await
    }

    /// Kills the agent, and starts it again.
    async fn restart(self) -> Self {
        self.served.kill().await;
        let served = Served::start(&self.shell, "serve").await;
        Self { http: Http::new(&served.url), served, ..self }
    }
}

/// The data part of a task's result.
fn data(task: &Value) -> &Value {
    &task.get("task").unwrap_or(task)["artifacts"][0]["parts"][1]["data"]
}

/// The call that a result's text gives on a line of its own.
fn call_in(text: &str) -> &str {
    text.lines().find(|line| line.starts_with(r#"{"skill""#)).unwrap_or_else(|| panic!("{text}"))
}

#[track_caller]
fn assert_says(text: &str, pieces: &[&str]) {
    assert!(pieces.iter().all(|piece| text.contains(piece)), "{text:?} lacks one of {pieces:?}");
}
