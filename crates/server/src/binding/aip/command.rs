//! What each command does. One that does not fit its task's state changes nothing, and gets the task.

use std::time::Duration;

use duta_engine::StreamEnd;
use duta_types::aip::{CommandKind, State};
use duta_types::jsonrpc::{self, RequestId};
use duta_types::{BySerde, Error, ErrorKind, Request, Response, TaskState, Timestamp, Version};
use serde::de::DeserializeOwned;

use super::AipCall;
use super::record::TaskRecord;
use super::view::AipTask;
use crate::dispatch::{CallOutput, dispatch, unexpected};
use crate::reply::{self, JSON, Reply};

/// How long `start` and `continue` wait for their work, unless they have a `timeout`.
const USUAL_WAIT: Duration = Duration::from_secs(10);
/// The SDK's client gives up after 30 s.
const LONGEST_WAIT: Duration = Duration::from_secs(25);

impl AipCall<'_> {
    pub(super) async fn rpc(&self, id: &RequestId) -> Result<Reply, Error> {
        let wait = self.param("timeout")?.map_or(USUAL_WAIT, Duration::from_millis);
        let history_after = self.param::<Timestamp>("lastStateChangedAt")?.unwrap_or_default();
        let mut task = match self.command.command {
            CommandKind::Start | CommandKind::Continue => {
                self.settled(self.send().await?.0, wait.min(LONGEST_WAIT)).await?
            }
            CommandKind::ReStream => {
                return Err(Error::field("command", "`re-stream` needs the method `stream`"));
            }
            _ => self.perform().await?,
        };
        // In A2A the same task would go on, but a `taskId` leads to another task for another caller.
        if !self.call.caller.is_signed_in() && task.needs_sign_in() {
            task.direct_reply =
                vec!["This needs sign-in. Start a new task with a credential.".into()];
        }
        let result =
            task.into_result((self.command.command == CommandKind::Get).then_some(history_after));
        let mut body = Vec::new();
        jsonrpc::write_reply(
            &mut body,
            id,
            "result",
            &BySerde(self.addressing.message("task-result", result)),
        );
        Ok(reply::whole(JSON, body))
    }

    /// Performs a command that sends the agent no message.
    pub(super) async fn perform(&self) -> Result<AipTask, Error> {
        loop {
            let mut task = self.load(self.records.read().await?).await?;
            let (state, running) = (task.status().state, task.round.as_ref());
            let running = running.filter(|it| !it.status.state.is_terminal());
            let end = match (self.command.command, state, running) {
                (CommandKind::Cancel, _, Some(running)) => {
                    return self.cancel(running.id.clone(), task.record).await;
                }
                (CommandKind::Cancel, State::AwaitingInput | State::AwaitingCompletion, _) => {
                    State::Canceled
                }
                (CommandKind::Complete, State::AwaitingCompletion, _) => State::Completed,
                _ => return Ok(task),
            };
            task.record.end = Some((end, Timestamp::now()));
            if self.records.write(&mut task.record).await? {
                return Ok(task);
            }
        }
    }

    /// Cancels the A2A task `id`. If that has ended meanwhile, its end stands.
    async fn cancel(&self, id: String, record: TaskRecord) -> Result<AipTask, Error> {
        let refusal =
            self.dispatch(Request::CancelTask(id.as_str().into()), Version::V1_0).await.err();
        let task = self.load(record).await?;
        let has_ended = task.round.as_ref().is_some_and(|it| it.status.state.is_terminal());
        refusal.filter(|_| !has_ended).map_or(Ok(task), Err)
    }

    /// The task of `record`, with its latest round.
    pub(super) async fn load(&self, record: TaskRecord) -> Result<AipTask, Error> {
        if record.started.is_none() {
            return Err(match record.pending {
                Some(_) => Error::new(
                    ErrorKind::UnsupportedOperation,
                    "the task's `start` has had no answer yet; send it again",
                ),
                None => Error::new(ErrorKind::TaskNotFound, "task not found"),
            });
        }
        let round = match &record.task {
            // Only 1.1 shows a task's earlier statuses, and the number of its last event.
            Some(id) => {
                match self.dispatch(Request::GetTask(id.as_str().into()), Version::V1_1).await? {
                    Response::Task(task) => Some(task),
                    _ => return Err(unexpected()),
                }
            }
            None => None,
        };
        Ok(AipTask { record, round, direct_reply: Vec::new() })
    }

    /// `task` once its round has ended or paused, or else as it is after `wait`.
    async fn settled(&self, task: AipTask, wait: Duration) -> Result<AipTask, Error> {
        let Some(round) = task.round.as_ref().filter(|it| !it.status.state.is_settled()) else {
            return Ok(task);
        };
        // A task that has ended already cannot be followed, and a caller may have no room for a stream.
        let engine = self.exchange.engine;
        if let Ok(mut events) =
            engine.subscribe(&self.call, &round.id, None, StreamEnd::TurnEnds).await
        {
            let until_settled = async {
                while let Some(Ok(next)) = events.next().await
                    && !next.event.state().is_some_and(TaskState::is_settled)
                {}
            };
            let _ = tokio::time::timeout(wait, until_settled).await;
        }
        self.load(task.record).await
    }

    pub(super) async fn dispatch(
        &self,
        request: Request,
        version: Version,
    ) -> Result<Response, Error> {
        match dispatch(self.exchange, self.call.caller.clone(), request, version).await? {
            CallOutput::Whole(response) => Ok(response),
            CallOutput::Encoded(_) | CallOutput::Stream(_) => Err(unexpected()),
        }
    }

    /// The member `name` of the command's `commandParams`, unless it is missing or null.
    pub(super) fn param<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Error> {
        let Some(value) = self.command.command_params.as_ref().and_then(|params| params.get(name))
        else {
            return Ok(None);
        };
        value.to().map_err(|why| Error::field(format!("commandParams.{name}"), why.to_string()))
    }
}
