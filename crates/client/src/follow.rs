//! Following a task across lost connections: by resuming, by subscribing again, or by polling.

use std::time::Duration;

use duta_types::{
    GetTaskRequest, Request, StreamResponse, SubscribeToTaskRequest, Task, TaskState,
};
use futures_util::StreamExt;
use tokio::time::{Instant, sleep};

use crate::wire::{Frame, Frames};
use crate::{Client, ClientError, ClientErrorKind};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// How often an agent is asked again, and for how long when it does not answer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pace {
    pub(crate) interval: Option<Duration>,
    pub(crate) patience: Duration,
}

impl Default for Pace {
    fn default() -> Self {
        Self { interval: None, patience: Duration::from_secs(60) }
    }
}

enum Source {
    /// An open stream, and whether it has yet to bring its first event.
    Stream {
        frames: Frames,
        fresh: bool,
    },
    Resubscribe,
    Poll,
    Done,
}

pub(crate) struct Follower {
    client: Client,
    get: GetTaskRequest,
    source: Source,
    state: TaskState,
    last_id: Option<String>,
    /// The last event, if it was the whole task. The same again is no news.
    snapshot: Option<Task>,
    pause: Duration,
    failing_since: Option<Instant>,
}

impl Follower {
    pub(crate) fn polling(client: &Client, get: GetTaskRequest) -> Self {
        Self {
            client: client.clone(),
            get,
            source: Source::Poll,
            state: TaskState::Unspecified,
            last_id: None,
            snapshot: None,
            pause: FIRST_PAUSE,
            failing_since: None,
        }
    }

    /// Opens a stream and waits for its first event, since a refusal may come in place of that.
    pub(crate) async fn open(
        client: &Client,
        request: Request,
        get: GetTaskRequest,
    ) -> Result<(StreamResponse, Self), ClientError> {
        let existed = !get.id.is_empty();
        let mut frames = client.0.transport.open(request, None).await?;
        let Frame { id, event } = frames.next().await.unwrap_or_else(|| {
            Err(ClientError::invalid_reply("the stream ended before its first event"))
        })?;
        let mut follower = Self::polling(client, get);
        (follower.source, follower.last_id) = (Source::Stream { frames, fresh: false }, id);
        match &event {
            // This is the pause that the task was already in, and not the end of this turn.
            StreamResponse::Task(task) if existed && task.status.state.is_interrupted() => {
                follower.note(&event);
            }
            _ => follower.observe(&event),
        }
        if follower.get.id.is_empty() && !matches!(event, StreamResponse::Message(_)) {
            return Err(ClientError::invalid_reply("the stream's first event names no task"));
        }
        Ok((event, follower))
    }

    pub(crate) async fn next(&mut self) -> Result<Option<StreamResponse>, ClientError> {
        loop {
            let step = match &mut self.source {
                Source::Done => return Ok(None),
                Source::Stream { frames, fresh } => {
                    let (frame, fresh) = (frames.next().await, std::mem::take(fresh));
                    self.receive(frame, fresh)
                }
                Source::Resubscribe => self.resubscribe().await.map(|()| None),
                Source::Poll => self.poll().await,
            };
            match step {
                Ok(Some(event)) => {
                    self.observe(&event);
                    return Ok(Some(event));
                }
                Ok(None) => {}
                Err(error) => self.recover(error).await?,
            }
        }
    }

    /// Takes in an event that the caller is given, and stops if it is the last.
    pub(crate) fn observe(&mut self, event: &StreamResponse) {
        let last = match (event, event.state()) {
            (StreamResponse::Message(_), _) => self.state == TaskState::Unspecified,
            // Authorisation may arrive out of band, and the open stream then goes on (§7.6.1).
            (_, Some(TaskState::AuthRequired)) => !matches!(self.source, Source::Stream { .. }),
            (_, state) => state.is_some_and(TaskState::is_settled),
        };
        self.note(event);
        if last {
            self.source = Source::Done;
        }
    }

    fn note(&mut self, event: &StreamResponse) {
        let (id, snapshot) = match event {
            StreamResponse::Task(task) => (Some(&task.id), Some(task.clone())),
            StreamResponse::StatusUpdate(update) => (Some(&update.task_id), None),
            StreamResponse::ArtifactUpdate(update) => (Some(&update.task_id), None),
            _ => (None, None),
        };
        if self.get.id.is_empty() {
            self.get.id = id.cloned().unwrap_or_default();
        }
        self.snapshot = snapshot;
        self.state = event.state().unwrap_or(self.state);
    }

    fn receive(
        &mut self,
        frame: Option<Result<Frame, ClientError>>,
        fresh: bool,
    ) -> Result<Option<StreamResponse>, ClientError> {
        let Frame { id, event } = match frame {
            Some(Ok(frame)) => frame,
            Some(Err(error)) if error.is_transient() || !is_from_agent(&error) => {
                self.source = Source::Resubscribe;
                return Err(error);
            }
            // The agent gave up on a turn that it had not yet been seen to start.
            Some(Err(error)) if !fresh && self.state.is_interrupted() => return Err(error),
            None if !fresh && self.state.is_interrupted() => {
                self.source = Source::Done;
                return Ok(None);
            }
            Some(Err(_)) | None => {
                tracing::debug!("the stream ended before the task did");
                self.source = if fresh { Source::Poll } else { Source::Resubscribe };
                return Ok(None);
            }
        };
        self.failing_since = None;
        let seen = match (&event, &self.snapshot) {
            _ if !fresh => false,
            (StreamResponse::Task(task), Some(snapshot)) => task == snapshot,
            // A replay opens with the task as it stood at the last event, under that event's id.
            (StreamResponse::Task(_), None) => id.is_some() && id == self.last_id,
            // With no task to start from, what was missed in between would stay missing.
            _ => {
                self.source = Source::Poll;
                return Ok(None);
            }
        };
        // An older id would replay an event that had none.
        self.last_id = id;
        if !fresh {
            self.pause = FIRST_PAUSE;
        }
        Ok((!seen).then_some(event))
    }

    async fn resubscribe(&mut self) -> Result<(), ClientError> {
        self.wait().await;
        let mut request = SubscribeToTaskRequest::from(self.get.id.as_str());
        request.tenant.clone_from(&self.get.tenant);
        let transport = &self.client.0.transport;
        match transport.open(Request::SubscribeToTask(request), self.last_id.as_deref()).await {
            Ok(frames) => self.source = Source::Stream { frames, fresh: true },
            Err(error) if error.is_transient() => return Err(error),
            Err(error) => {
                tracing::debug!(%error, "cannot subscribe, so polling");
                self.source = Source::Poll;
            }
        }
        Ok(())
    }

    async fn poll(&mut self) -> Result<Option<StreamResponse>, ClientError> {
        self.wait().await;
        let task = self.client.get_task(self.get.clone()).await?;
        self.failing_since = None;
        if task.status.state.is_settled() {
            self.source = Source::Done;
        }
        Ok((self.snapshot.as_ref() != Some(&task)).then_some(StreamResponse::Task(task)))
    }

    async fn recover(&mut self, error: ClientError) -> Result<(), ClientError> {
        let failing = self.failing_since.get_or_insert_with(Instant::now).elapsed();
        let asked = error.retry_after().unwrap_or_default();
        if !error.is_transient() || failing.saturating_add(asked) >= self.client.0.pace.patience {
            return Err(error);
        }
        tracing::debug!(%error, "trying again");
        sleep(asked).await;
        Ok(())
    }

    async fn wait(&mut self) {
        sleep(self.client.0.pace.interval.unwrap_or(self.pause)).await;
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
    }
}

/// Whether the agent sent this error, as against sending something that cannot be read.
fn is_from_agent(error: &ClientError) -> bool {
    matches!(error.kind(), ClientErrorKind::Protocol(kind)
        if kind != duta_types::ErrorKind::InvalidAgentResponse)
}
