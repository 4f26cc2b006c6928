//! One caller, or one source, takes all that it can, and another caller is served all the same.

mod api;
mod connections;
mod memory;
mod queue;
mod sources;

use serde_json::{Value, json};

use super::admin::console_address;
use super::http::{Http, Reply, message, until};
use crate::call::shell::Shell;
use crate::harness::Served;

const SETTINGS: &str = "admin = '127.0.0.1:0'
metrics_token = 'the-scrapers-own-token'
auth.api_keys = [{ caller = 'greedy', key = 'greedy' }, { caller = 'quiet', key = 'quiet' }]";

/// A server with two callers.
struct Shared {
    greedy: Http,
    quiet: Http,
    scraper: Http,
    served: Served,
}

impl Shared {
    async fn start(shell: &Shell, config: &str) -> Self {
        Self::of(Served::config(shell, &format!("{SETTINGS}\n{config}")).await).await
    }

    async fn of(served: Served) -> Self {
        let scraper = Http::new(&console_address(&served).await);
        let scraper = scraper.with("authorization", "Bearer the-scrapers-own-token");
        let [greedy, quiet] =
            ["greedy", "quiet"].map(|key| Http::new(&served.url).with("x-api-key", key));
        Self { greedy, quiet, scraper, served }
    }

    /// The value of the first series whose name and labels start with `series`.
    async fn metric(&self, series: &str) -> Option<usize> {
        let scrape = self.scraper.get("/metrics").await.text;
        scrape.lines().find(|line| line.starts_with(series))?.rsplit(' ').next()?.parse().ok()
    }

    async fn until_metric(&self, series: &str, value: usize) {
        until(async || self.metric(series).await == Some(value)).await;
    }
}

/// The reply to a message of `text`, which is sent without waiting for its task.
async fn begin(http: &Http, text: &str) -> Reply {
    begin_with(http, &message(json!({ "text": text }))).await
}

async fn begin_with(http: &Http, message: &Value) -> Reply {
    let request = json!({ "message": message, "configuration": { "returnImmediately": true } });
    http.call("POST /message:send", request).await
}

/// The text of a task's status.
fn said(task: &Value) -> &str {
    let status = &task.get("task").unwrap_or(task)["status"];
    status["message"]["parts"][0]["text"].as_str().unwrap_or_else(|| panic!("{task}"))
}

#[track_caller]
fn assert_refused(reply: &Reply, status: u16, cause: &str) {
    assert_eq!(reply.status, status, "{reply:?}");
    assert!(reply.headers.contains_key("retry-after") && reply.text.contains(cause), "{reply:?}");
}
