//! Following a task for as long as a call may wait, and answering with what it has come to.

use std::time::Duration;

use bytes::Bytes;
use duta_engine::{Call, Engine, Subscription};
use duta_types::{
    CancelTaskRequest, Error, ErrorKind, StreamResponse, Task, TaskState, TaskStatusExt,
};
use futures_util::{StreamExt, stream};
use http_body::Frame;
use serde_json::json;
use tokio::time::Instant;

use super::content::ToolResult;
use super::in_flight::Flight;
use super::question::Question;
use super::request::Client;
use super::response::{COMPLETE, Fault, Responder, to_vec};
use super::{Visit, tasks};
use crate::binding::sse::{self, EVENT_STREAM, KEEP_ALIVE};
use crate::reply::{self, JSON, Reply};

/// Work that takes longer is given a stream, or handed over as a task if the client takes those.
const QUICK: Duration = Duration::from_secs(1);

/// Answers a call in the best way that its client has.
pub(super) struct Ending {
    pub(super) responder: Responder,
    pub(super) client: Client,
    pub(super) retention: Duration,
}

impl Ending {
    pub(super) fn reply(&self, task: &Task) -> Reply {
        reply::whole(JSON, self.write(task, true))
    }

    fn write(&self, task: &Task, turn_is_over: bool) -> Vec<u8> {
        let Self { responder, client, retention } = self;
        if let Some(question) = Question::of(task).filter(|_| client.has_forms).map(Question::named)
        {
            let asked =
                json!({ "inputRequests": question.requests(), "requestState": question.state() });
            return responder.write("input_required", Some(task), asked);
        }
        if client.has_tasks && !turn_is_over {
            return responder.write("task", None, tasks::working(task, *retention));
        }
        responder.write(COMPLETE, Some(task), ToolResult::of_task(task, client.version))
    }
}

pub(super) struct Follower {
    events: Subscription,
    task: Task,
    ending: Ending,
    deadline: Instant,
    notes: u64,
    /// The right to cancel the task, for a call that started its turn and is not yet answered.
    owner: Option<(Engine, Call)>,
    flight: Option<Flight>,
    cancels_on_hang_up: bool,
}

enum Step {
    Progress(Vec<u8>),
    Quiet,
    Done(Result<Vec<u8>, Error>),
}

/// What a cancel may stop.
enum Stop {
    AnyWork,
    /// A connection also closes by accident, which must not leave effects half done.
    ReadOnlyWork,
}

impl Follower {
    pub(super) fn new(visit: &Visit<'_>, events: Subscription) -> Self {
        let wait = visit.exchange.site.limits.tool_wait;
        let wait = if visit.client.has_tasks { wait.min(QUICK) } else { wait };
        let now = Instant::now();
        Self {
            events,
            task: Task::default(),
            ending: visit.ending(),
            deadline: now.checked_add(wait).unwrap_or(now + Duration::from_secs(u32::MAX.into())),
            notes: 0,
            owner: None,
            flight: None,
            cancels_on_hang_up: false,
        }
    }

    /// Makes the task end if the client cancels `flight`.
    pub(super) fn owning(mut self, visit: &Visit<'_>, flight: Option<Flight>) -> Self {
        let call = Call::new(visit.agent.clone(), visit.caller.clone());
        (self.owner, self.flight) = (Some((visit.exchange.engine.clone(), call)), flight);
        self
    }

    /// Makes a turn that has no effects end if the client hangs up.
    pub(super) fn canceling_on_hang_up(mut self, cancels: bool) -> Self {
        self.cancels_on_hang_up = cancels;
        self
    }

    /// Plain JSON for work that is quick and silent, and a stream for any other.
    pub(super) async fn reply(mut self, visit: &Visit<'_>) -> Result<Reply, Error> {
        let takes_stream = visit.exchange.accepts(EVENT_STREAM);
        let first = loop {
            match self.step(QUICK).await {
                Step::Done(response) => return Ok(reply::whole(JSON, response?)),
                step if takes_stream => break step,
                _ => {}
            }
        };
        let first = self.frame(first);
        let rest = stream::unfold(Some(self), async |follower| {
            let mut follower = follower?;
            let step = follower.step(KEEP_ALIVE).await;
            let is_last = matches!(step, Step::Done(_));
            Some((follower.frame(step), (!is_last).then_some(follower)))
        });
        let frames = stream::iter([first]).chain(rest).map(Frame::data).fuse().boxed();
        Ok(sse::unbuffered(reply::framed(EVENT_STREAM, frames)))
    }

    fn frame(&self, step: Step) -> Bytes {
        let message = match step {
            Step::Quiet => return Bytes::from_static(b": keep-alive\n\n"),
            Step::Progress(message) | Step::Done(Ok(message)) => message,
            Step::Done(Err(error)) => Fault::from(error).write(Some(&self.ending.responder.id)),
        };
        [b"data: ", &*message, b"\n\n"].concat().into()
    }

    async fn step(&mut self, patience: Duration) -> Step {
        let until = self.deadline.min(Instant::now() + patience);
        loop {
            // The first event is the task, which is there at once, and without which nothing can end.
            let has_task = !self.task.id.is_empty();
            if has_task && Instant::now() >= self.deadline {
                return self.end(false);
            }
            let cancelled = async {
                match self.flight.as_ref().filter(|_| has_task) {
                    Some(flight) => flight.cancelled().await,
                    None => std::future::pending().await,
                }
            };
            let next = tokio::select! {
                biased;
                () = cancelled => None,
                next = self.events.next() => Some(next),
                () = tokio::time::sleep_until(until) => {
                    return if until < self.deadline { Step::Quiet } else { self.end(false) };
                }
            };
            let delivery = match next {
                Some(Some(Ok(delivery))) => delivery,
                // The task lives on, and a client that was told to try again would start another.
                Some(Some(Err(error))) if has_task && error.kind() == ErrorKind::Unavailable => {
                    return self.end(false);
                }
                Some(Some(Err(error))) => {
                    self.owner = None;
                    return Step::Done(Err(error));
                }
                Some(None) => return self.end(true),
                None => {
                    self.flight = None;
                    self.cancel(Stop::AnyWork);
                    continue;
                }
            };
            let is_note = matches!(delivery.event, StreamResponse::StatusUpdate(_));
            self.task.apply(delivery.event);
            // The stream of one who only watches goes on past a question.
            let asks = self.owner.is_none() && self.task.status.state == TaskState::InputRequired;
            // A turn that watches for an upstream's approval goes on for longer than a call may wait.
            let is_held = self.owner.is_some() && self.task.status.awaits_approval();
            if delivery.last || asks || is_held {
                return self.end(true);
            }
            if let Some(progress) = is_note.then(|| self.progress()).flatten() {
                return Step::Progress(progress);
            }
        }
    }

    fn progress(&mut self) -> Option<Vec<u8>> {
        let token = self.ending.client.progress_token.as_ref()?;
        let message = self.task.status.message.as_ref()?.text();
        self.notes += 1;
        let params = json!({ "progressToken": token, "progress": self.notes, "message": message });
        Some(to_vec(
            &json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": params }),
        ))
    }

    fn end(&mut self, turn_is_over: bool) -> Step {
        self.owner = None;
        Step::Done(Ok(self.ending.write(&self.task, turn_is_over)))
    }

    fn cancel(&mut self, stop: Stop) {
        let Some((engine, call)) = self.owner.take() else { return };
        let mut request = CancelTaskRequest::default();
        request.id.clone_from(&self.task.id);
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            // It fails if the task has just ended, or the server stops. Nobody is left to tell.
            runtime.spawn(async move {
                match stop {
                    Stop::AnyWork => drop(engine.cancel(&call, request).await),
                    Stop::ReadOnlyWork => drop(engine.cancel_if_read_only(&call, request).await),
                }
            });
        }
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        if self.flight.take().is_some_and(Flight::leave) {
            self.cancel(Stop::AnyWork);
        } else if self.cancels_on_hang_up {
            self.cancel(Stop::ReadOnlyWork);
        }
    }
}
