//! Following a task across lost connections: by resuming, by subscribing again, or by polling.

use std::time::Duration;

use duta_types::{
    GetTaskRequest, Request, StreamResponse, SubscribeToTaskRequest, Task, TaskExt, TaskState,
    Version,
};
use futures_util::StreamExt;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::generations::SeenGenerations;
use crate::retry::FIRST_PAUSE;
use crate::stream_error::StreamErrorTracker;
use crate::wire::{ResumableEvent, ResumableEvents};
use crate::{Client, ClientError, ClientErrorKind};

const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// Most calls of an API end within a few of these.
const FIRST_POLL: Duration = Duration::from_millis(10);
/// Each event counts this much beyond its content, so that a stream of empty events also ends.
const EVENT_BYTES: usize = 64;
/// Polling takes over after this many streams in a row have closed with nothing but the task.
const MAX_EMPTY_STREAMS: u32 = 3;
/// An agent that holds a poll for longer than this is asked again.
const LONGEST_POLL: Duration = Duration::from_secs(45);

/// How often an agent is asked again, and for how long when it does not answer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FollowTiming {
    pub(crate) interval: Option<Duration>,
    pub(crate) retry_timeout: Duration,
}

impl Default for FollowTiming {
    fn default() -> Self {
        Self { interval: None, retry_timeout: Duration::from_secs(60) }
    }
}

enum FollowMode {
    Stream(ResumableEvents),
    Resubscribe,
    Poll,
    Done,
}

pub(crate) struct TaskFollower {
    client: Client,
    get: GetTaskRequest,
    mode: FollowMode,
    state: TaskState,
    last_id: Option<String>,
    generations: SeenGenerations,
    /// Whether the stream stays open while the task waits, although only this turn is wanted.
    outlasts_turn: bool,
    /// When the last poll began, if the agent was asked to hold it until the task changed.
    long_poll_start: Option<Instant>,
    /// The last event, if it was the whole task. An equal task is not passed on again.
    snapshot: Option<Task>,
    /// The size of all that streams have brought, which the caller may be keeping.
    received: usize,
    pause: Duration,
    failing_since: Option<Instant>,
    empty_streams: u32,
    /// Whether the agent answered a read just after it failed a subscription.
    can_read: bool,
    /// Whether any event has brought an artifact.
    has_artifacts: bool,
    stream_error: StreamErrorTracker,
}

impl TaskFollower {
    pub(crate) fn polling(client: &Client, get: GetTaskRequest) -> Self {
        Self {
            client: client.clone(),
            get,
            mode: FollowMode::Poll,
            state: TaskState::Unspecified,
            last_id: None,
            generations: SeenGenerations::default(),
            outlasts_turn: false,
            long_poll_start: None,
            snapshot: None,
            received: 0,
            pause: FIRST_POLL,
            failing_since: None,
            empty_streams: 0,
            can_read: false,
            has_artifacts: false,
            stream_error: StreamErrorTracker::default(),
        }
    }

    /// Opens a stream, and returns its first event too. A subscription that brings none is `None`.
    pub(crate) async fn open(
        client: &Client,
        request: Request,
        get: GetTaskRequest,
    ) -> Result<Option<(StreamResponse, Self)>, ClientError> {
        let (existed, is_send) = (!get.id.is_empty(), request.operation().sends_message());
        let Some((ResumableEvent { id, mut event }, events)) = client.0.open(request, None).await?
        else {
            return Ok(None);
        };
        let mut follower = Self::polling(client, get);
        (follower.mode, follower.last_id) = (FollowMode::Stream(events), id);
        follower.outlasts_turn = is_send && follower.has_generations();
        follower.stream_error.annotate(&mut event);
        match &event {
            // This is the pause that the task was already in, and not the end of this turn.
            StreamResponse::Task(task) if existed && task.status.state.is_interrupted() => {
                follower.remember(&event);
            }
            _ => follower.observe(&event),
        }
        if follower.get.id.is_empty() && !matches!(event, StreamResponse::Message(_)) {
            return Err(ClientError::invalid_reply("the stream's first event names no task"));
        }
        // A whole task that opens a follow-up's stream would be taken for the pause before it.
        if !existed || event.state().is_some_and(TaskState::is_terminal) {
            event = follower.with_answer(event).await;
        }
        Ok(Some((event, follower)))
    }

    pub(crate) async fn next(&mut self) -> Result<Option<StreamResponse>, ClientError> {
        loop {
            let step = match &mut self.mode {
                FollowMode::Done => return Ok(None),
                FollowMode::Stream(events) => {
                    let item = events.next().await;
                    let error = item.as_ref().and_then(|item| item.as_ref().err());
                    let error_update =
                        error.and_then(|it| self.stream_error.report(it, &self.get.id, self.state));
                    match (self.receive(item), error_update) {
                        (Ok(_), Some(update)) => return Ok(Some(update)),
                        (step, _) => step,
                    }
                }
                FollowMode::Resubscribe => self.resubscribe().await,
                FollowMode::Poll => self.poll().await,
            };
            match step {
                Ok(Some(mut event)) => {
                    self.observe(&event);
                    self.stream_error.annotate(&mut event);
                    return Ok(Some(self.with_answer(event).await));
                }
                Ok(None) => {}
                Err(error) => {
                    self.recover(error).await.map_err(|error| self.stream_error.explain(error))?;
                }
            }
        }
    }

    /// `event`, or the whole task if the event ends a turn that has shown no answer and the task
    /// has one. No stream carries the history, where some agents leave their answer.
    async fn with_answer(&mut self, event: StreamResponse) -> StreamResponse {
        let StreamResponse::StatusUpdate(update) = &event else { return event };
        let owes_answer = match update.status.state {
            TaskState::Completed | TaskState::Failed | TaskState::Rejected => !self.has_artifacts,
            state => state == TaskState::InputRequired,
        };
        if !owes_answer || update.status.message.is_some() {
            return event;
        }
        match self.client.get_task(self.get.clone()).await {
            Ok(mut task)
                if task.status.state == update.status.state
                    && task.answer_in_history().is_some() =>
            {
                task.metadata.extend(update.metadata.clone());
                StreamResponse::Task(task)
            }
            _ => event,
        }
    }

    /// Records an event that the caller is given, and stops if it is the last.
    pub(crate) fn observe(&mut self, event: &StreamResponse) {
        let last = match (event, event.state()) {
            (StreamResponse::Message(_), _) => self.state == TaskState::Unspecified,
            // Authorisation may arrive out of band, and the open stream then goes on (§7.6.1).
            (_, Some(TaskState::AuthRequired)) => {
                self.outlasts_turn || !matches!(self.mode, FollowMode::Stream(_))
            }
            (_, state) => state.is_some_and(TaskState::is_settled),
        };
        self.remember(event);
        if last {
            self.mode = FollowMode::Done;
        }
    }

    fn remember(&mut self, event: &StreamResponse) {
        if self.get.id.is_empty() {
            self.get.id = event.task_id().unwrap_or_default().to_owned();
        }
        self.generations.see(event);
        self.snapshot = match event {
            StreamResponse::Task(task) => Some(task.clone()),
            _ => None,
        };
        self.has_artifacts |= matches!(event, StreamResponse::ArtifactUpdate(_))
            || self.snapshot.as_ref().is_some_and(|task| !task.artifacts.is_empty());
        self.state = event.state().unwrap_or(self.state);
    }

    fn receive(
        &mut self,
        item: Option<Result<ResumableEvent, ClientError>>,
    ) -> Result<Option<StreamResponse>, ClientError> {
        let waiting = self.state.is_interrupted();
        match item {
            Some(Ok(ResumableEvent { event, .. })) if self.generations.has_gap_before(&event) => {
                tracing::debug!("a change is missing from the stream, so reading the whole task");
                self.generations.forget();
                (self.mode, self.last_id) = (FollowMode::Resubscribe, None);
            }
            Some(Ok(ResumableEvent { id, event })) => {
                self.count_bytes(&event)?;
                // An event with no id clears the id, since resuming from an older id would repeat the
                // event.
                (self.last_id, self.pause, self.empty_streams) = (id, FIRST_PAUSE, 0);
                return Ok(Some(event));
            }
            // `recover` tries again after a transient error, and ends with any other. An agent's
            // error on a waiting task is about a turn that never started, so it too is final.
            Some(Err(error)) if error.is_transient() || !error.is_from_agent() || waiting => {
                self.mode = FollowMode::Resubscribe;
                return Err(error);
            }
            None if waiting => self.mode = FollowMode::Done,
            Some(Err(_)) | None => {
                tracing::debug!("the stream ended before the task did");
                self.empty_streams += 1;
                self.mode = if self.empty_streams > MAX_EMPTY_STREAMS {
                    FollowMode::Poll
                } else {
                    FollowMode::Resubscribe
                };
            }
        }
        Ok(None)
    }

    fn count_bytes(&mut self, event: &StreamResponse) -> Result<(), ClientError> {
        // The size leaves out the ids, which each update repeats but a task holds only once.
        let content = match event {
            StreamResponse::StatusUpdate(update) => serde_json::to_vec(&update.status),
            StreamResponse::ArtifactUpdate(update) => serde_json::to_vec(&update.artifact),
            whole => serde_json::to_vec(whole),
        };
        self.received += EVENT_BYTES + content.map_or(0, |json| json.len());
        let limit = self.client.0.options.max_reply.saturating_mul(2);
        if self.received > limit {
            let message = format!("the task's events are larger than the limit of {limit} bytes");
            return Err(ClientError::new(ClientErrorKind::TooLarge, message));
        }
        Ok(())
    }

    async fn resubscribe(&mut self) -> Result<Option<StreamResponse>, ClientError> {
        self.wait().await;
        let mut request = SubscribeToTaskRequest::from(self.get.id.as_str());
        request.tenant.clone_from(&self.get.tenant);
        request.last_seen_generation = self.generations.last();
        match self.client.0.open(Request::SubscribeToTask(request), self.last_id.as_deref()).await {
            Ok(Some((ResumableEvent { id, event: StreamResponse::Task(task) }, events))) => {
                // A replay opens with the task as it stood at the last event, under that event's id.
                let replays = id.is_some() && id == self.last_id;
                let seen = self.snapshot.as_ref().map_or(replays, |snapshot| *snapshot == task);
                (self.mode, self.last_id, self.failing_since) =
                    (FollowMode::Stream(events), id, None);
                self.can_read = false;
                Ok((!seen).then_some(StreamResponse::Task(task)))
            }
            Ok(Some((first, events)))
                if self.generations.last().and(first.event.generation()).is_some() =>
            {
                (self.mode, self.failing_since) = (FollowMode::Stream(events), None);
                self.can_read = false;
                self.receive(Some(Ok(first)))
            }
            // Only a failure on both sides of a good read tells an agent that cannot stream from one
            // that was away, and whose stream is worth resuming.
            Err(error) if error.is_transient() && !self.can_read => {
                self.can_read = self.failing_since.is_some()
                    && self.client.get_task(self.get.clone()).await.is_ok();
                if self.can_read { Ok(None) } else { Err(error) }
            }
            // With no task to start from, what was missed in between would stay missing.
            _ => {
                tracing::debug!("the subscription brought no task, so polling");
                self.mode = FollowMode::Poll;
                Ok(None)
            }
        }
    }

    async fn poll(&mut self) -> Result<Option<StreamResponse>, ClientError> {
        self.wait().await;
        let mut get = self.get.clone();
        // A task that already waits may never change again.
        get.current_generation =
            self.generations.last().filter(|_| self.has_generations() && !self.state.is_settled());
        let task = if get.current_generation.is_some() {
            self.long_poll_start = Some(Instant::now());
            let Ok(task) = timeout(LONGEST_POLL, self.client.get_task(get)).await else {
                return Ok(None);
            };
            task?
        } else {
            self.client.get_task(get).await?
        };
        self.failing_since = None;
        if task.status.state.is_settled() {
            self.mode = FollowMode::Done;
        }
        Ok((self.snapshot.as_ref() != Some(&task)).then_some(StreamResponse::Task(task)))
    }

    async fn recover(&mut self, error: ClientError) -> Result<(), ClientError> {
        let failing = self.failing_since.get_or_insert_with(Instant::now).elapsed();
        let asked = error.retry_after().unwrap_or_default();
        if !error.is_transient()
            || failing.saturating_add(asked) >= self.client.0.options.timing.retry_timeout
        {
            return Err(error);
        }
        tracing::debug!(%error, "trying again");
        sleep(asked).await;
        Ok(())
    }

    async fn wait(&mut self) {
        let pause = self.client.0.options.timing.interval.unwrap_or(self.pause);
        sleep_until(self.long_poll_start.take().unwrap_or_else(Instant::now) + pause).await;
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
    }

    fn has_generations(&self) -> bool {
        self.client.interface().wire().is_some_and(|(_, version)| version >= Version::V1_1)
    }
}
