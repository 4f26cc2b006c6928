//! One tool call: asking the agent, and following its task until it settles, the wait runs out or
//! the host cancels.

use std::time::Duration;

use duta_client::{Client, ClientError, ClientErrorKind, Events};
use duta_types::{
    ErrorKind, Message, StreamResponse, StreamResponseExt, Task, TaskState, TaskStatus, Trace,
};
use rmcp::RoleServer;
use rmcp::model::ProgressNotificationParam;
use rmcp::service::RequestContext;
use tokio::time::{Instant, sleep, timeout};

use super::agent::ToolAgent;
use super::cancels::CanceledRequests;
use super::outcome::{AgentReply, DeliveryState, ToolCallError};
use super::reply;
use super::tools::ToolRequest;
use crate::output::note;
use crate::terminal::one_line;

/// Many hosts give up on a call after 60 s, and would cancel its task.
pub(super) const USUAL_WAIT: Duration = Duration::from_secs(45);
/// Some hosts wait for as long as progress keeps coming.
const HEARTBEAT: Duration = Duration::from_secs(10);

pub(super) struct ToolCall<'a> {
    agent: &'a ToolAgent,
    host: &'a RequestContext<RoleServer>,
    started: Instant,
    wait: Duration,
    task: Task,
    notices: u32,
}

impl<'a> ToolCall<'a> {
    pub(super) fn new(
        agent: &'a ToolAgent,
        host: &'a RequestContext<RoleServer>,
        wait: Duration,
    ) -> Self {
        Self { agent, host, started: Instant::now(), wait, task: Task::default(), notices: 0 }
    }

    /// The trace of the host's request, or else the trace that the host started this process in.
    fn trace(&self) -> Option<Trace> {
        let meta = &self.host.meta;
        let named = meta.get_traceparent().and_then(|it| Trace::parse(it, meta.get_tracestate()));
        named.or_else(crate::telemetry::inherited_trace)
    }

    pub(super) async fn run(
        mut self,
        request: ToolRequest,
        cancels: &CanceledRequests,
    ) -> Result<AgentReply, ToolCallError> {
        let client = self.ask(self.agent.connect(self.trace()), true).await;
        let client = client.map_err(|error| self.call_error(DeliveryState::Unsent, error))?;
        match request {
            ToolRequest::Send(message) => {
                let outcome = self.send(&client, *message).await;
                if self.host.ct.is_cancelled() {
                    self.abandon(&client, cancels.take(&self.host.id)).await;
                }
                outcome
            }
            ToolRequest::Get(id) => {
                let events = self.ask(client.subscribe(id.as_str()), true).await;
                let events =
                    events.map_err(|error| self.call_error(DeliveryState::Failed, error))?;
                self.follow(events, false).await
            }
            ToolRequest::Cancel(id) => {
                let task = self.ask(client.cancel_task(id.as_str()), false).await;
                task.map(AgentReply::Task)
                    .map_err(|error| self.call_error(DeliveryState::Failed, error))
            }
        }
    }

    async fn send(
        &mut self,
        client: &Client,
        message: Message,
    ) -> Result<AgentReply, ToolCallError> {
        let follows_up = !message.task_id.is_empty();
        self.task.id.clone_from(&message.task_id);
        // A new task can be canceled only once the agent has said its id.
        match self.ask(client.stream(message), follows_up).await {
            Ok(events) => self.follow(events, follows_up).await,
            Err(error) if error.as_ref().is_none_or(may_have_run) => {
                Err(self.call_error(DeliveryState::Unknown, error))
            }
            Err(error) => Err(self.call_error(DeliveryState::Failed, error)),
        }
    }

    /// The events of a follow-up may open with the pause that it `answers`.
    async fn follow(
        &mut self,
        mut events: Events,
        answers: bool,
    ) -> Result<AgentReply, ToolCallError> {
        let (mut first, mut stale) = (true, false);
        loop {
            let limit = if first || stale { self.answer_wait() } else { self.wait };
            let event = match self.within(limit, events.next(), !first).await {
                Some(Some(Ok(StreamResponse::Message(message)))) if first => {
                    return Ok(AgentReply::Message(message));
                }
                Some(Some(Ok(event))) => event,
                Some(Some(Err(error))) => {
                    let delivery = if stale { DeliveryState::Unknown } else { DeliveryState::Lost };
                    return Err(self.call_error(delivery, Some(error)));
                }
                None if first || stale => return Err(self.call_error(DeliveryState::Unknown, None)),
                Some(None) | None => return Ok(AgentReply::Task(self.task.clone())),
            };
            let (state, before) = (event.state(), self.task.status.clone());
            let opens = first && answers && matches!(event, StreamResponse::Task(_));
            stale = state.map_or(stale, |state| opens && state.is_interrupted());
            self.apply_event(event);
            first = false;
            if !stale && state.is_some_and(TaskState::is_settled) {
                return Ok(AgentReply::Task(self.task.clone()));
            }
            if !stale && has_changed(&before, &self.task.status) {
                self.notify().await;
            }
        }
    }

    /// In 0.3, a stream need not open with the task itself.
    fn apply_event(&mut self, event: StreamResponse) {
        if let Some((id, context_id)) = event.ids().filter(|(id, _)| !id.is_empty()) {
            (self.task.id, self.task.context_id) = (id.to_owned(), context_id.to_owned());
        }
        self.task.apply(event);
    }

    /// Cancels the task if the host asked for that. A host that has only gone away, as in a crash,
    /// must not stop work halfway. It reads no reply in either case, so what happened goes to stderr.
    async fn abandon(&self, client: &Client, was_canceled: bool) {
        if self.task.id.is_empty() || self.task.status.state.is_terminal() {
            return;
        }
        if !was_canceled {
            let (id, agent) = (one_line(&self.task.id), self.agent);
            note(format_args!("The host has gone, and the task {id} of {agent} goes on."));
        } else if let Err(error) = client.cancel_task(self.task.id.as_str()).await {
            let why = one_line(&self.agent.secrets.redact(&error.to_string()));
            note(format_args!("Warning: a task of {} was not canceled: {why}", self.agent));
        }
    }

    async fn ask<T>(
        &mut self,
        request: impl Future<Output = Result<T, ClientError>>,
        cancellable: bool,
    ) -> Result<T, Option<ClientError>> {
        self.within(self.answer_wait(), request, cancellable).await.ok_or(None)?.map_err(Some)
    }

    /// A short wait must not lose the first answer, which is the only way to the task's id.
    fn answer_wait(&self) -> Duration {
        self.wait.max(USUAL_WAIT)
    }

    /// `None` once the call has lasted `limit`, or was canceled.
    async fn within<T>(
        &mut self,
        limit: Duration,
        work: impl Future<Output = T>,
        cancellable: bool,
    ) -> Option<T> {
        // Checked apart from the timer, which an agent that floods would always beat.
        let left = limit.checked_sub(self.started.elapsed())?;
        let mut work = Box::pin(timeout(left, work));
        loop {
            tokio::select! {
                biased;
                () = self.host.ct.cancelled(), if cancellable => return None,
                done = &mut work => return done.ok(),
                () = sleep(HEARTBEAT) => self.notify().await,
            }
        }
    }

    async fn notify(&mut self) {
        let Some(token) = self.host.meta.get_progress_token() else { return };
        self.notices += 1;
        let notice = ProgressNotificationParam::new(token, self.notices.into())
            .with_message(reply::progress(self.agent, &self.task));
        // It fails only if the host has canceled or gone, which the wait notices by itself.
        let _ = self.host.peer.notify_progress(notice).await;
    }

    fn call_error(&self, delivery: DeliveryState, error: Option<ClientError>) -> ToolCallError {
        ToolCallError { delivery, error, task_id: self.task.id.clone() }
    }
}

fn has_changed(before: &TaskStatus, now: &TaskStatus) -> bool {
    before.state != now.state || before.message != now.message
}

/// A reply that is invalid, too large or an internal error does not say what the agent did before it.
fn may_have_run(error: &ClientError) -> bool {
    use ClientErrorKind::*;
    matches!(
        error.kind(),
        OutcomeUnknown | TooLarge | Protocol(ErrorKind::InvalidAgentResponse | ErrorKind::Internal)
    )
}
