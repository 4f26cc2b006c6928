//! Follows a task for as long as a tool call may wait, and then answers with the task's state.

use std::time::Duration;

use bytes::Bytes;
use duta_engine::{AgentCall, Engine, StreamEnd, Subscription};
use duta_types::{
    BySerde, CancelTaskRequest, Error, ErrorKind, StreamResponse, Task, TaskState, TaskStatusExt,
};
use futures_util::{StreamExt, stream};
use http_body::Frame;
use serde_json::json;
use tokio::time::Instant;

use super::cancel::InFlightCall;
use super::connect::LinkElicitation;
use super::content::ToolResult;
use super::question::TaskQuestion;
use super::request::ClientFeatures;
use super::response::{COMPLETE, McpErrorReply, Responder, to_vec};
use super::{McpCall, tasks};
use crate::binding::sse::{self, EVENT_STREAM, KEEP_ALIVE};
use crate::reply::{self, JSON, Reply};

/// Work that takes longer than this is answered with a stream, or with an MCP task if the client
/// supports tasks.
const QUICK: Duration = Duration::from_secs(1);

/// Answers a call from a task, as a form, an MCP task or a result, by what the client supports.
pub(super) struct TaskResponder {
    pub(super) responder: Responder,
    pub(super) client: ClientFeatures,
    pub(super) retention: Duration,
}

impl TaskResponder {
    pub(super) fn reply(&self, task: &Task) -> Reply {
        reply::whole(JSON, self.write(task, true))
    }

    fn write(&self, task: &Task, turn_is_over: bool) -> Vec<u8> {
        let Self { responder, client, retention } = self;
        if let Some(error) = McpErrorReply::stated_by(task) {
            return error.write(Some(&responder.id));
        }
        if let Some(question) = TaskQuestion::of(task).filter(|_| client.has_forms) {
            let question = question.named();
            let asked =
                json!({ "inputRequests": question.requests(), "requestState": question.state() });
            return responder.write("input_required", Some(task), asked);
        }
        let asks_in_result = turn_is_over && client.has_urls && client.version.is_stateless();
        if let Some(link) = LinkElicitation::of(task).filter(|_| asks_in_result) {
            let asked = json!({ "inputRequests": link.requests(), "requestState": link.state() });
            return responder.write("input_required", Some(task), asked);
        }
        if client.has_tasks && !turn_is_over {
            return responder.write("task", None, BySerde(tasks::working(task, *retention)));
        }
        responder.write(COMPLETE, Some(task), ToolResult::of_task(task, client.results))
    }
}

pub(super) struct ToolCallFollower {
    events: Subscription,
    task: Task,
    task_responder: TaskResponder,
    deadline: Instant,
    notes: u64,
    /// The right to cancel the task, for a call that started its turn and is not yet answered.
    owner: Option<(Engine, AgentCall)>,
    in_flight: Option<InFlightCall>,
    cancels_on_hang_up: bool,
    /// Whether the client takes a request to open a link on this call's stream.
    takes_links: bool,
}

enum FollowStep {
    Progress(Vec<u8>),
    Quiet,
    Done(Result<Vec<u8>, Error>),
}

/// What a cancel may stop.
enum CancelScope {
    AnyWork,
    /// Only a turn with no effects. A connection can close by accident, and that must not leave
    /// effects half done.
    ReadOnlyWork,
}

impl ToolCallFollower {
    pub(super) fn new(call: &McpCall<'_>, events: Subscription) -> Self {
        let wait = call.exchange.state.limits.tool_wait;
        let wait = if call.client.has_tasks { wait.min(QUICK) } else { wait };
        let now = Instant::now();
        Self {
            events,
            task: Task::default(),
            task_responder: call.task_responder(),
            deadline: now.checked_add(wait).unwrap_or(now + Duration::from_secs(u32::MAX.into())),
            notes: 0,
            owner: None,
            in_flight: None,
            cancels_on_hang_up: false,
            takes_links: call.client.has_urls
                && !call.client.version.is_stateless()
                && call.exchange.accepts(EVENT_STREAM),
        }
    }

    /// Cancels the task if the client cancels the call `in_flight`. With `cancels_on_hang_up`, a
    /// turn with no effects is also canceled when the client hangs up.
    pub(super) fn owning(
        mut self,
        call: &McpCall<'_>,
        in_flight: Option<InFlightCall>,
        cancels_on_hang_up: bool,
    ) -> Self {
        let owner = AgentCall::new(call.agent.clone(), call.caller.clone());
        self.owner = Some((call.exchange.engine.clone(), owner));
        (self.in_flight, self.cancels_on_hang_up) = (in_flight, cancels_on_hang_up);
        self
    }

    /// Replies with plain JSON if the work ends quickly and reports no progress, and else with a
    /// stream.
    pub(super) async fn reply(mut self, call: &McpCall<'_>) -> Result<Reply, Error> {
        let takes_stream = call.exchange.accepts(EVENT_STREAM);
        let first = loop {
            match self.step(QUICK).await {
                FollowStep::Done(response) => return Ok(reply::whole(JSON, response?)),
                step if takes_stream => break step,
                _ => {}
            }
        };
        let first = self.frame(first);
        // The follower is kept until its last frame has been sent, since it counts that frame's memory.
        let rest = stream::unfold((self, false), async |(mut follower, is_done)| {
            if is_done {
                return None;
            }
            let step = follower.step(KEEP_ALIVE).await;
            let is_last = matches!(step, FollowStep::Done(_));
            Some((follower.frame(step), (follower, is_last)))
        });
        let frames = stream::iter([first]).chain(rest).map(Frame::data).fuse().boxed();
        Ok(sse::unbuffered(reply::framed(EVENT_STREAM, frames)))
    }

    fn frame(&self, step: FollowStep) -> Bytes {
        let message = match step {
            FollowStep::Quiet => return Bytes::from_static(b": keep-alive\n\n"),
            FollowStep::Progress(message) | FollowStep::Done(Ok(message)) => message,
            FollowStep::Done(Err(error)) => {
                McpErrorReply::from(error).write(Some(&self.task_responder.responder.id))
            }
        };
        [b"data: ", &*message, b"\n\n"].concat().into()
    }

    async fn step(&mut self, timeout: Duration) -> FollowStep {
        let until = self.deadline.min(Instant::now() + timeout);
        loop {
            // The first event is the task itself. It arrives at once, and no reply can be made
            // without it.
            let has_task = !self.task.id.is_empty();
            if has_task && Instant::now() >= self.deadline {
                return self.end(false);
            }
            let cancelled = async {
                match self.in_flight.as_ref().filter(|_| has_task) {
                    Some(in_flight) => in_flight.cancelled().await,
                    None => std::future::pending().await,
                }
            };
            let next = tokio::select! {
                biased;
                () = cancelled => None,
                next = self.events.next() => Some(next),
                () = tokio::time::sleep_until(until) => {
                    return if until < self.deadline { FollowStep::Quiet } else { self.end(false) };
                }
            };
            let next = match next {
                Some(Some(Ok(next))) => next,
                // The task goes on, so no error is sent: a client that tried again would start a
                // second task.
                Some(Some(Err(error))) if has_task && error.kind() == ErrorKind::Unavailable => {
                    return self.end(false);
                }
                Some(Some(Err(error))) => {
                    self.owner = None;
                    return FollowStep::Done(Err(error));
                }
                Some(None) => return self.end(true),
                None => {
                    self.in_flight = None;
                    self.cancel(CancelScope::AnyWork);
                    continue;
                }
            };
            let is_note = matches!(next.event, StreamResponse::StatusUpdate(_));
            self.task.apply(next.event);
            if self.takes_links
                && let Some(request) = Box::pin(self.ask_to_open_link()).await
            {
                return FollowStep::Progress(request);
            }
            // A stream that only watches a task does not end at a question, so the question is
            // looked for here.
            let asks = self.owner.is_none() && self.task.status.state == TaskState::InputRequired;
            // A turn that watches for an upstream's approval goes on for longer than a call may wait.
            let is_held = self.owner.is_some() && self.task.status.awaits_approval();
            if next.last || asks || is_held {
                return self.end(true);
            }
            if let Some(progress) = is_note.then(|| self.progress()).flatten() {
                return FollowStep::Progress(progress);
            }
        }
    }

    /// If the call's turn has ended with a link, returns the request to open it, and from here on
    /// watches the task while its user signs in.
    async fn ask_to_open_link(&mut self) -> Option<Vec<u8>> {
        let request = LinkElicitation::of(&self.task)?.request();
        let (engine, call) = self.owner.take()?;
        self.events =
            engine.subscribe(&call, &self.task.id, None, StreamEnd::TaskEnds).await.ok()?;
        Some(to_vec(&request))
    }

    fn progress(&mut self) -> Option<Vec<u8>> {
        let token = self.task_responder.client.progress_token.as_ref()?;
        let message = self.task.status.message.as_ref()?.text();
        self.notes += 1;
        let params = json!({ "progressToken": token, "progress": self.notes, "message": message });
        let method = "notifications/progress";
        Some(to_vec(&json!({ "jsonrpc": "2.0", "method": method, "params": params })))
    }

    fn end(&mut self, turn_is_over: bool) -> FollowStep {
        self.owner = None;
        FollowStep::Done(Ok(self.task_responder.write(&self.task, turn_is_over)))
    }

    fn cancel(&mut self, stop: CancelScope) {
        let Some((engine, call)) = self.owner.take() else { return };
        let request = CancelTaskRequest::from(self.task.id.as_str());
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            // A cancel fails if the task has just ended or the server is stopping, and nobody is
            // left to tell.
            runtime.spawn(async move {
                match stop {
                    CancelScope::AnyWork => drop(engine.cancel(&call, request).await),
                    CancelScope::ReadOnlyWork => {
                        drop(engine.cancel_if_read_only(&call, request).await)
                    }
                }
            });
        }
    }
}

impl Drop for ToolCallFollower {
    fn drop(&mut self) {
        if self.in_flight.take().is_some_and(InFlightCall::leave) {
            self.cancel(CancelScope::AnyWork);
        } else if self.cancels_on_hang_up {
            self.cancel(CancelScope::ReadOnlyWork);
        }
    }
}
