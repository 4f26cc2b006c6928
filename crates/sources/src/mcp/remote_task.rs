//! A task on the server, which a call may get in place of its result.

use std::time::Duration;

use duta_engine::Turn;
use duta_engine::ext::SourceTurn;
use rmcp::model::{ErrorCode, ErrorData};
use rmcp::service::{Peer, RoleClient};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};

use super::connection::{McpConnection, request};
use super::error::McpError;
use super::request::show_progress;
use super::settings::REQUEST_TIMEOUT;

const USUAL_POLL_MS: u64 = 500;
/// Polling a task changes nothing, so a poll is retried while the server is unreachable.
const MAX_MISSED_POLLS: u32 = 5;

/// A task on the MCP server. Dropping it cancels the task.
pub(super) struct RemoteTask {
    pub(super) id: String,
    peer: Option<Peer<RoleClient>>,
}

pub(super) enum RemoteTaskOutcome {
    Result(Value),
    /// A question, under its key.
    Question(String, Value),
}

impl RemoteTask {
    pub(super) fn new(connection: &McpConnection, id: String) -> Self {
        Self { id, peer: Some(connection.peer().clone()) }
    }

    /// Returns the task's id, and leaves the task running.
    pub(super) fn detach(mut self) -> String {
        self.peer = None;
        std::mem::take(&mut self.id)
    }

    /// Polls until the task ends, or has a question that is not among those `answered`.
    pub(super) async fn follow(
        &mut self,
        connection: &McpConnection,
        turn: &Turn,
        answered: &[String],
    ) -> Result<RemoteTaskOutcome, McpError> {
        // Each poll has a time limit of its own.
        let (mut shown, _silent) = (String::new(), turn.expect_silence());
        loop {
            let mut task = self.poll(connection).await?;
            let ended = match task["status"].as_str().ok_or(McpError::InvalidMessage)? {
                "working" | "input_required" => None,
                "completed" => Some(Ok(RemoteTaskOutcome::Result(task["result"].take()))),
                "failed" => Some(Err(ErrorData::deserialize(&task["error"])
                    .map_or(McpError::InvalidMessage, Into::into))),
                "cancelled" => Some(Err(McpError::Canceled)),
                _ => return Err(McpError::InvalidMessage),
            };
            if let Some(ended) = ended {
                self.peer = None;
                return ended;
            }
            let mut questions = task["inputRequests"].as_object().into_iter().flatten();
            if let Some((key, question)) = questions.find(|(key, _)| !answered.contains(key)) {
                return Ok(RemoteTaskOutcome::Question(key.clone(), question.clone()));
            }
            if let Some(note) = task["statusMessage"].as_str().filter(|note| *note != shown) {
                show_progress(note, turn).await;
                note.clone_into(&mut shown);
            }
            let pause = task["pollIntervalMs"].as_u64().unwrap_or(USUAL_POLL_MS);
            sleep(Duration::from_millis(pause.clamp(50, 60_000))).await;
        }
    }

    pub(super) async fn answer(
        &self,
        connection: &McpConnection,
        key: &str,
        answer: Value,
    ) -> Result<(), McpError> {
        let params = json!({ "taskId": self.id, "inputResponses": { key: answer } });
        connection.request("tasks/update", params).await.map(drop).map_err(as_task_not_found)
    }

    async fn poll(&self, connection: &McpConnection) -> Result<Value, McpError> {
        let mut missed = 0;
        loop {
            match connection.request("tasks/get", json!({ "taskId": self.id })).await {
                Err(
                    McpError::Unreachable(_)
                    | McpError::Disconnected
                    | McpError::Status(429 | 500..),
                ) if missed < MAX_MISSED_POLLS && !connection.inbox.has_ended() => {
                    sleep(Duration::from_millis(250 << missed)).await;
                    missed += 1;
                }
                // The call itself did arrive.
                Err(McpError::Unreachable(_)) => return Err(McpError::Disconnected),
                answer => return answer.map_err(as_task_not_found),
            }
        }
    }
}

fn as_task_not_found(error: McpError) -> McpError {
    match error {
        McpError::Refused { code, .. } if code == ErrorCode::INVALID_PARAMS.0 => {
            McpError::TaskNotFound
        }
        other => other,
    }
}

impl Drop for RemoteTask {
    fn drop(&mut self) {
        if let (Some(peer), Ok(runtime)) = (self.peer.take(), Handle::try_current()) {
            let cancel = request("tasks/cancel", json!({ "taskId": self.id }));
            runtime.spawn(async move { timeout(REQUEST_TIMEOUT, peer.send_request(cancel)).await });
        }
    }
}
