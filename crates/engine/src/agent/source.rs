//! The parts of a turn that only Duta's own sources use.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use duta_trust::secrets::Redactor;
use duta_types::{Artifact, ErrorKind, Json, Metadata, Part, Task, Trace};

use super::{Emission, Failure, StatusContent, Turn};
use crate::TaskId;
use crate::ext::*;
use crate::limits::time_until;
use crate::overload::{Slot, SourceSignal};
use crate::telemetry::{LogContext, LoggedTaskId, Span, SpanKind};

/// For a source, whose work is done elsewhere and with the operator's credentials.
#[easy_ext::ext(SourceTurn)]
impl Turn {
    /// Redacts the secrets of `redactor` in all that this turn shows or stores from now on. It
    /// takes the place of any earlier redactor.
    pub fn redact(&self, redactor: Arc<Redactor>) {
        self.outbox.redact(redactor);
    }

    /// Resolves as [`Turn::stopped`] does, for one step of the work. Once this is dropped, the turn
    /// gets no time to clean up, and so does not hold up a drain.
    pub async fn stopped_meanwhile(&self) {
        self.outbox.closed_meanwhile().await;
    }

    /// Says that the turn needs something which is never stored, such as its caller's token. A drain
    /// then waits for the turn, even if it only reads or follows a job.
    pub fn need_this_process(&self) {
        self.outbox.need_this_process();
    }

    /// Stores how to follow a job that this turn has started, and waits until that is on disk.
    ///
    /// After a restart the turn is run again with that [`job`](Self::job). From here on
    /// `turn_timeout` does not apply, so the agent must bound its own wait. A turn that is run
    /// again must call this again once the job has answered, or its restarts count as a loop of
    /// crashes.
    pub async fn follow_job(&self, job: Json) {
        self.source.iter().for_each(|source| source.release_slot());
        self.outbox.push(Emission::Job(job)).await;
        self.outbox.stored().await;
    }

    /// Waits for a slot at the source, if the turn has given its own back to [follow a
    /// job](Self::follow_job). It is to be held for one request.
    pub async fn slot_for_request(&self) -> Option<Slot> {
        self.source.as_ref()?.slot_for_request().await
    }

    /// Shows the task as queued during `wait`, for a source that has a queue of its own. The turn
    /// must not have done anything yet, since a restart meanwhile runs it again.
    pub async fn queued_for<T>(&self, wait: impl Future<Output = T>) -> T {
        let _queued = self.source.as_ref().map(|source| source.queued());
        self.shown_as_queued(wait).await
    }

    /// Has `cause` asked, if the turn fails, what the operator should know of that. Callers are
    /// never shown it. It takes the place of any earlier cause.
    pub fn explain_failure(&self, cause: impl Fn() -> String + Send + 'static) {
        self.outbox.set_cause(cause);
    }

    /// Counts a reply of the source that has this HTTP status.
    pub fn count_response(&self, status: u16) {
        self.source.iter().for_each(|source| source.count_response(status));
    }

    /// Says what a request has shown of the source's health.
    pub fn report_source(&self, signal: SourceSignal) {
        self.source.iter().for_each(|source| source.report(signal));
    }

    /// Runs `work`, unless the source is silent for longer than it may be. That then ends only
    /// `work` and not the turn, and the error says so.
    pub async fn unless_silent<T>(&self, work: impl Future<Output = T>) -> Result<T, String> {
        let Some(source) = &self.source else { return Ok(work.await) };
        let _paused = self.meter.pause();
        tokio::select! {
            done = work => Ok(done),
            why = source.silence(&self.meter, &self.outbox, 1) => Err(why),
        }
    }

    /// Says that the source owes no answer until the result is dropped, as between two tries.
    pub fn expect_silence(&self) -> impl Drop + Send {
        self.meter.pause()
    }

    /// How long this turn may take, from its start.
    pub fn time_limit(&self) -> Duration {
        let limit = self.engine.limits().turn_timeout;
        self.budget().deadline.map_or(limit, |deadline| limit.min(time_until(deadline)))
    }

    /// The job that this turn had started before a restart.
    pub fn job(&self) -> Option<&Json> {
        self.context.job.as_ref()
    }

    /// Reads a task of this agent, if the caller may see it. A turn that repeats what it finds there
    /// must need every scope that the caller has, since that task may need any of them.
    pub async fn visible_task(&self, id: &str) -> Result<Option<Task>, Failure> {
        match self.engine.get(&self.call, id.into()).await {
            Ok(task) => Ok(Some(task)),
            Err(error) if error.kind() == ErrorKind::TaskNotFound => Ok(None),
            Err(error) => Err(Failure::new(error.message())),
        }
    }

    /// The name of the task's agent.
    pub fn agent_name(&self) -> &str {
        &self.call.agent
    }

    /// Whether the caller named no context, so that one was made for this task.
    pub fn opens_context(&self) -> bool {
        TaskId::parse(&self.message().context_id).is_some_and(|id| id.key == self.context.id.key)
    }

    /// How long the caller's finished tasks are kept.
    pub fn retention(&self) -> Duration {
        self.engine.retention(self.caller())
    }

    /// The trace and the parent span for this turn's own calls.
    pub fn trace(&self) -> &Trace {
        &self.context.trace
    }

    /// Starts the span of an outbound call that takes up the rest of this turn.
    pub fn start_client_span(&mut self, name: impl fmt::Display) -> Span {
        Span::under(&mut self.context.trace, SpanKind::Client, name)
    }

    /// The task and the trace that this turn's lines in the log are about.
    pub fn log_context(&self) -> LogContext {
        let task = Some(LoggedTaskId::new(self.context.id, self.caller().is_shared()));
        LogContext { task, trace: self.trace().clone() }
    }
}

impl Turn {
    /// Has the task be `SUBMITTED` during `wait`. A server that is stopping leaves it so.
    pub(super) async fn shown_as_queued<T>(&self, wait: impl Future<Output = T>) -> T {
        let _paused = self.meter.pause();
        self.outbox.push(Emission::Queued(true)).await;
        let Some(done) = self.engine.0.draining.run_until_cancelled(wait).await else {
            self.outbox.leave();
            return std::future::pending().await;
        };
        self.outbox.push(Emission::Queued(false)).await;
        self.outbox.stored().await;
        done
    }
}

/// For an agent that stands in front of another, and relays what happens there.
#[easy_ext::ext(RelayTurn)]
impl Turn {
    /// Stores where the work now goes on, so that a restart resumes this turn instead of failing
    /// it.
    ///
    /// If the turn then awaits an authorisation, a follow-up or a timeout ends the turn and leaves
    /// the task waiting.
    pub async fn set_bookmark(&self, bookmark: Json) {
        self.outbox.push(Emission::Bookmark(bookmark)).await;
    }

    /// The bookmark that the task had when this turn started or was resumed.
    pub fn bookmark(&self) -> Option<&Json> {
        self.context.bookmark.as_ref()
    }

    /// The bookmark of a task that the message refers to, if the caller may see that task.
    pub async fn referenced_bookmark(&self, id: &str) -> Option<Json> {
        self.engine.bookmark(&self.call, id).await
    }

    /// Whether the message has already been acted on, before a restart.
    pub fn is_resumed(&self) -> bool {
        self.context.resumed
    }

    /// Takes the task as this turn found it, without its history. It is there only if the task had
    /// a bookmark.
    pub fn take_relayed_task(&mut self) -> Option<Task> {
        self.context.relayed.take().map(|task| *task)
    }

    /// The extensions that the caller has activated.
    pub fn extensions(&self) -> &[Arc<str>] {
        &self.call.extensions
    }

    /// Emits a status: `AUTH_REQUIRED` if `awaits_authorization`, and else `WORKING`.
    pub async fn relay_status(
        &self,
        awaits_authorization: bool,
        parts: Vec<Part>,
        metadata: Metadata,
    ) {
        let emission = match awaits_authorization {
            true => Emission::AwaitingAuthorization,
            false => Emission::Progress,
        };
        self.outbox.push(emission(StatusContent { parts, metadata })).await;
    }

    /// Emits an artifact or a chunk of one.
    pub async fn relay_artifact(&self, artifact: Artifact, append: bool, last_chunk: bool) {
        self.outbox.push(Emission::Artifact { artifact, append, last_chunk }).await;
    }
}
