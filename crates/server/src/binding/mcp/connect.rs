//! A task's link for connecting an account, as MCP's elicitation by URL.
//!
//! The error -32042 of 2025-11-25 is not used. A client answers it by sending the call again, while
//! the task goes on by itself, so a write would run twice.

use std::collections::BTreeMap;

use duta_types::{ConnectLink, Json, Task, TaskStatusExt};
use rmcp::model::ElicitationAction;
use serde::Deserialize;
use serde_json::{Value, json};

/// Follows the task's id in a `requestState`, and in the id of a request to the client.
const SUFFIX: &str = ".connect";
const MESSAGE: &str = "This tool calls the API as you. Open the link to connect your account.";

/// The request to open a waiting task's link.
pub(super) struct LinkElicitation<'a> {
    task: &'a Task,
    link: ConnectLink,
}

/// A client's answer to such a request.
#[derive(Deserialize)]
pub(super) struct LinkAnswer {
    action: ElicitationAction,
}

impl<'a> LinkElicitation<'a> {
    pub(super) fn of(task: &'a Task) -> Option<Self> {
        Some(Self { task, link: task.status.connect_link()? })
    }

    /// The id of the task that a `requestState` or a request's id belongs to, if it is one of these.
    pub(super) fn task_in(state: &str) -> Option<&str> {
        state.strip_suffix(SUFFIX)
    }

    /// The `requestState`, which needs no signature for the same reasons as a question's.
    pub(super) fn state(&self) -> String {
        format!("{}{SUFFIX}", self.task.id)
    }

    /// The `inputRequests`. Each new link has a key of its own.
    pub(super) fn requests(&self) -> Value {
        json!({ self.key(): { "method": "elicitation/create", "params": self.params() } })
    }

    /// The request to send on the call's stream, to a client of 2025-11-25.
    pub(super) fn request(&self) -> Value {
        let mut params = self.params();
        params["elicitationId"] = self.key().into();
        json!({ "jsonrpc": "2.0", "id": self.state(), "method": "elicitation/create", "params": params })
    }

    /// The answer to this request among `inputResponses`.
    pub(super) fn answer(&self, responses: Option<&BTreeMap<String, Json>>) -> Option<LinkAnswer> {
        responses?.get(&self.key())?.to().ok()
    }

    fn key(&self) -> String {
        format!("connect-{}", self.link.expires.millis())
    }

    fn params(&self) -> Value {
        json!({ "mode": "url", "message": MESSAGE, "url": self.link.url })
    }
}

impl LinkAnswer {
    /// Whether the user has refused. One who only dismissed the request may still use the link.
    pub(super) fn is_refusal(&self) -> bool {
        self.action == ElicitationAction::Decline
    }
}
