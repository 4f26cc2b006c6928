//! `start` and `continue`: the commands that send the agent a message.
//!
//! The record is written before the message is sent, and again with the id of its task.

use std::time::Duration;

use duta_engine::ext::*;
use duta_engine::state_key;
use duta_types::aip::{Command, CommandKind, State};
use duta_types::{
    Error, ErrorExt, ErrorKind, Message, Metadata, Part, Request, Response, SendMessageRequest,
    SendMessageResponse, Task, Timestamp, Version,
};

use super::AipCall;
use super::record::{PendingCommand, TaskRecord};
use super::view::AipTask;
use crate::dispatch::unexpected;

/// After this long, a `continue` that has had no answer no longer holds up another.
const PENDING_FOR: Duration = Duration::from_secs(60);
/// The `commandParams` that are AIP's own. The others are the message's metadata.
const OWN_PARAMS: [&str; 2] = ["timeout", "maxProductsBytes"];

impl AipCall<'_> {
    /// Returns the task, and the number of the last event that its round had before this command.
    pub(super) async fn send(&self) -> Result<(AipTask, u64), Error> {
        let (digest, is_start) = (self.digest(), self.command.command == CommandKind::Start);
        let max_products_bytes = self.param("maxProductsBytes")?;
        let (mut record, earlier, is_follow_up) = loop {
            let record = self.records.read().await?;
            let AipTask { mut record, round, .. } = match record.started {
                None if is_start => AipTask { record, round: None, direct_reply: Vec::new() },
                _ => {
                    let task = self.load(record).await?;
                    if is_start || !task.takes(&digest) {
                        return Ok((task, 0));
                    }
                    task
                }
            };
            let is_waiting = round.as_ref().is_some_and(|it| !it.status.state.is_terminal());
            if !is_waiting && self.command.data_items.as_ref().is_none_or(Vec::is_empty) {
                return Err(Error::field("dataItems", "needs at least one item"));
            }
            let is_follow_up = match &record.pending {
                // The engine cannot know the message of a caller who has not signed in for a repeat.
                Some(pending) if pending.digest == digest && !self.call.caller.is_shared() => {
                    pending.is_follow_up
                }
                Some(pending) if is_start || Timestamp::now() < pending.time.after(PENDING_FOR) => {
                    let why = "another command for this `taskId` has had no answer yet, and may be running";
                    return Err(Error::new(ErrorKind::UnsupportedOperation, why));
                }
                _ => is_waiting,
            };
            record.pending = Some(PendingCommand {
                digest: digest.clone(),
                is_follow_up,
                time: Timestamp::now(),
            });
            record.max_products_bytes = max_products_bytes.or(record.max_products_bytes);
            if self.records.write(&mut record).await? {
                break (record, round, is_follow_up);
            }
        };
        let request = self.request(&digest, earlier.as_ref(), is_follow_up);
        let sent = self.dispatch(Request::SendMessage(request), Version::V1_0).await;
        let answer = match sent {
            Ok(Response::Sent(answer)) => answer,
            Ok(_) => return Err(unexpected()),
            Err(error) if error.kind() == ErrorKind::Unavailable && !error.never_ran() => {
                return Err(error);
            }
            Err(error) => {
                self.records.change(&mut record, |it| it.release(&digest)).await?;
                return Err(error);
            }
        };
        let (task, direct_reply) = match answer {
            SendMessageResponse::Task(task) => (Some(task), Vec::new()),
            SendMessageResponse::Message(message) => (None, message.parts),
        };
        self.records.change(&mut record, |it| it.note_answer(&digest, task.as_ref())).await?;
        let seen = earlier
            .as_ref()
            .filter(|it| Some(&it.id) == record.task.as_ref())
            .map_or(0, |it| it.generation.0);
        match task.filter(|it| Some(&it.id) == record.task.as_ref()) {
            Some(task) => Ok((AipTask { record, round: Some(task), direct_reply }, seen)),
            None => Ok((AipTask { direct_reply, ..self.load(record).await? }, seen)),
        }
    }

    /// What all copies of the command have in common. A `start` is the same whatever its own id is.
    fn digest(&self) -> String {
        let Command { id, command, session_id, data_items, .. } = &self.command;
        let id = Some(id).filter(|_| *command != CommandKind::Start);
        let content = serde_json::to_string(&(id, session_id, data_items, self.metadata()));
        state_key(&[&content.expect("the model always serialises"), &self.records.key])
    }

    fn metadata(&self) -> Metadata {
        let mut params = self.command.command_params.clone().unwrap_or_default();
        params.retain(|name, _| !OWN_PARAMS.contains(&name.as_str()));
        params
    }

    /// The message that answers the `earlier` round, or else starts a round in the same context.
    fn request(
        &self,
        digest: &str,
        earlier: Option<&Task>,
        is_follow_up: bool,
    ) -> SendMessageRequest {
        let mut message = Message::user(self.command.data_items.iter().flatten().cloned());
        // An empty text tells a task that waits for an account to go on, and the SDK sends that as no item.
        if message.parts.is_empty() {
            message.parts.push(Part::text(""));
        }
        (message.message_id, message.metadata) = (digest.to_owned(), self.metadata());
        match earlier {
            Some(task) if is_follow_up => message.task_id.clone_from(&task.id),
            Some(task) => message.context_id.clone_from(&task.context_id),
            None => message.context_id = self.command.session_id.clone().unwrap_or_default(),
        }
        let mut request = SendMessageRequest::from(message);
        request.configuration.return_immediately = true;
        request.configuration.history_length = Some(0);
        request
    }
}

impl AipTask {
    /// Whether the `continue` with this `digest` is to be sent to the agent.
    fn takes(&self, digest: &str) -> bool {
        let waits = matches!(self.status().state, State::AwaitingInput | State::AwaitingCompletion);
        waits && self.record.last_command != digest
    }
}

impl TaskRecord {
    fn release(&mut self, digest: &str) {
        self.pending.take_if(|pending| pending.digest == digest);
    }

    /// Notes that the command with this `digest` was answered with `task`, or else with a message.
    fn note_answer(&mut self, digest: &str, task: Option<&Task>) {
        self.release(digest);
        self.started.get_or_insert_with(Timestamp::now);
        let Some(task) = task.filter(|_| self.last_command != digest) else { return };
        digest.clone_into(&mut self.last_command);
        // Ids sort by age, and the repeat of an old command is answered with an old task.
        if self.task.as_ref().is_none_or(|latest| *latest < task.id) {
            self.round += u64::from(self.task.replace(task.id.clone()).is_some());
            self.end = None;
        }
    }
}
