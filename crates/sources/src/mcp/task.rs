//! A task on the server, which a call may get in place of its result.

use std::time::Duration;

use duta_engine::Turn;
use duta_types::clip;
use rmcp::model::{ErrorCode, ErrorData};
use rmcp::service::{Peer, RoleClient};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};

use super::connection::{Connection, request};
use super::{Fault, PATIENCE};

const USUAL_POLL_MS: u64 = 500;
/// Asking after a task changes nothing, so it is tried again while the server is out of reach.
const MAX_MISSED_POLLS: u32 = 5;

/// Dropping it cancels the task.
pub(super) struct Remote {
    pub(super) id: String,
    peer: Option<Peer<RoleClient>>,
}

pub(super) enum Stop {
    Result(Value),
    /// A question, under its key.
    Question(String, Value),
}

impl Remote {
    pub(super) fn new(connection: &Connection, id: String) -> Self {
        Self { id, peer: Some(connection.peer().clone()) }
    }

    /// Lets go of the task without canceling it.
    pub(super) fn leave(mut self) -> String {
        self.peer = None;
        std::mem::take(&mut self.id)
    }

    /// Polls until the task ends, or has a question that is not among those `answered`.
    pub(super) async fn follow(
        &mut self,
        connection: &Connection,
        turn: &Turn,
        answered: &[String],
    ) -> Result<Stop, Fault> {
        let mut shown = String::new();
        loop {
            let mut task = self.poll(connection).await?;
            let ended = match task["status"].as_str().ok_or(Fault::Junk)? {
                "working" | "input_required" => None,
                "completed" => Some(Ok(Stop::Result(task["result"].take()))),
                "failed" => Some(Err(
                    ErrorData::deserialize(&task["error"]).map_or(Fault::Junk, Into::into)
                )),
                "cancelled" => Some(Err(Fault::Canceled)),
                _ => return Err(Fault::Junk),
            };
            if let Some(ended) = ended {
                self.peer = None;
                return ended;
            }
            let mut questions = task["inputRequests"].as_object().into_iter().flatten();
            if let Some((key, question)) = questions.find(|(key, _)| !answered.contains(key)) {
                return Ok(Stop::Question(key.clone(), question.clone()));
            }
            if let Some(note) = task["statusMessage"].as_str().filter(|note| *note != shown) {
                turn.progress(clip(note, 1000)).await;
                note.clone_into(&mut shown);
            }
            let pause = task["pollIntervalMs"].as_u64().unwrap_or(USUAL_POLL_MS);
            sleep(Duration::from_millis(pause.clamp(50, 60_000))).await;
        }
    }

    pub(super) async fn answer(
        &self,
        connection: &Connection,
        key: &str,
        answer: Value,
    ) -> Result<(), Fault> {
        let params = json!({ "taskId": self.id, "inputResponses": { key: answer } });
        connection.request("tasks/update", params).await.map(drop).map_err(forgotten)
    }

    async fn poll(&self, connection: &Connection) -> Result<Value, Fault> {
        let mut missed = 0;
        loop {
            match connection.request("tasks/get", json!({ "taskId": self.id })).await {
                Err(Fault::Unreachable(_) | Fault::Broken | Fault::Status(429 | 500..))
                    if missed < MAX_MISSED_POLLS && !connection.inbox.has_ended() =>
                {
                    sleep(Duration::from_millis(250 << missed)).await;
                    missed += 1;
                }
                // The call itself did arrive.
                Err(Fault::Unreachable(_)) => return Err(Fault::Broken),
                answer => return answer.map_err(forgotten),
            }
        }
    }
}

fn forgotten(fault: Fault) -> Fault {
    match fault {
        Fault::Refused { code, .. } if code == ErrorCode::INVALID_PARAMS.0 => Fault::ForgotTask,
        other => other,
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        if let (Some(peer), Ok(runtime)) = (self.peer.take(), Handle::try_current()) {
            let cancel = request("tasks/cancel", json!({ "taskId": self.id }));
            runtime.spawn(async move { timeout(PATIENCE, peer.send_request(cancel)).await });
        }
    }
}
