//! `SubscribeToTask`, and the cursor behind every stream.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use duta_types::{Error, ErrorKind, StreamResponse, Task};
use futures_util::future::{FutureExt, OptionFuture};
use tokio::sync::watch;

use super::cell::{Cell, Feed};
use super::quota::Permit;
use super::{Call, Engine, not_found, parse_id, state_name, stopping};
use crate::TaskId;
use crate::log::{Events, fold};
use crate::store::{Head, Segment, Stored};

/// How much of the log a reader that has fallen behind takes at a time.
const READ_BYTES: usize = 128 << 10;

/// Where a stream ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Until {
    /// When the task ends or is left waiting.
    TurnEnds,
    /// When the task ends.
    TaskEnds,
}

/// One event of a stream.
#[derive(Debug)]
pub struct Delivery {
    /// Its number in the task's log. For the task itself, that of the last event in it.
    pub number: u64,
    /// The event.
    pub event: StreamResponse,
    /// Whether the stream ends here.
    pub last: bool,
}

type Map = dyn Fn(StreamResponse) -> Result<StreamResponse, Error> + Send + Sync;

/// A task, then its later events in order.
pub struct Subscription {
    reader: Reader,
    /// Only the ids, for the events to carry.
    task: Task,
    snapshot: Option<Box<Task>>,
    position: u64,
    unread: VecDeque<Events>,
    until: Until,
    done: bool,
    map: Option<Box<Map>>,
    cut: Option<Pin<Box<dyn Future<Output = Error> + Send + Sync>>>,
    _permit: Option<Permit>,
}

/// A hold on a task's commits. It is taken before the task is read, so that none falls between.
pub(super) struct Reader {
    engine: Engine,
    key: u64,
    feed: watch::Receiver<Feed>,
    _cell: Arc<Cell>,
    /// The log reaches at least this far, whatever the feed says.
    stored: u64,
    /// Whether the task was anonymous, and so may be adopted from under this reader.
    anonymous: bool,
}

impl Reader {
    /// For the writer's own use: nothing can be committed while it makes one.
    pub(super) fn new(engine: &Engine, cell: &Arc<Cell>, head: &Head) -> Self {
        Self {
            engine: engine.clone(),
            key: head.id.key,
            feed: cell.follow(),
            _cell: Arc::clone(cell),
            stored: 0,
            anonymous: head.owner.is_anonymous(),
        }
    }
}

impl Engine {
    /// Follows a task from now, or from the event numbered `after`.
    ///
    /// Only with `after` may the task have ended already.
    pub async fn subscribe(
        &self,
        call: &Call,
        id: &str,
        after: Option<u64>,
        until: Until,
    ) -> Result<Subscription, Error> {
        let permit = self.0.streams.acquire(call.caller.owner())?;
        let (reader, stored) = self.open_reader(call, id).await?;
        let Head { state, last, .. } = stored.head;
        let position = match after {
            None if state.is_terminal() => {
                let message =
                    format!("the task is already {}; read it with GetTask", state_name(state));
                return Err(Error::new(ErrorKind::UnsupportedOperation, message));
            }
            Some(after) if after > last => {
                return Err(Error::field(
                    "Last-Event-ID",
                    format!("the task's last event is {last}"),
                ));
            }
            Some(after) => after.max(1),
            None => last,
        };
        let (task, _) = fold(stored, position)?;
        let done = task.status.state.is_terminal();
        Ok(Subscription::new(reader, task, position, until, done).counted(permit))
    }

    /// Follows a task to the end of its turn. If no turn is running, there is only the task.
    pub(super) async fn follow_turn(&self, call: &Call, id: TaskId) -> Result<Subscription, Error> {
        let (reader, stored) = self.open_reader(call, &id.to_string()).await?;
        let last = stored.head.last;
        let (task, resting) = fold(stored, last)?;
        Ok(Subscription::new(reader, task, last, Until::TurnEnds, resting))
    }

    async fn open_reader(&self, call: &Call, id: &str) -> Result<(Reader, Stored), Error> {
        let cell = self.0.cells.get(parse_id(id)?.key);
        let stored = self.find(call, id).await?;
        Ok((Reader { stored: stored.head.last, ..Reader::new(self, &cell, &stored.head) }, stored))
    }
}

impl Subscription {
    pub(super) fn new(reader: Reader, task: Task, position: u64, until: Until, done: bool) -> Self {
        Self {
            reader,
            task: Task::new(&task.id, &task.context_id),
            snapshot: Some(Box::new(task)),
            position,
            unread: VecDeque::new(),
            until,
            done,
            map: None,
            cut: None,
            _permit: None,
        }
    }

    pub(super) fn counted(self, permit: Permit) -> Self {
        Self { _permit: Some(permit), ..self }
    }

    pub(super) fn with_history(mut self, length: Option<i32>) -> Self {
        self.snapshot.iter_mut().for_each(|task| task.limit_history(length));
        self
    }

    /// Passes each event through `map`. An error ends the stream.
    pub fn map(
        self,
        map: impl Fn(StreamResponse) -> Result<StreamResponse, Error> + Send + Sync + 'static,
    ) -> Self {
        Self { map: Some(Box::new(map)), ..self }
    }

    /// Ends the stream with the error that `cut` resolves to, whatever is still unread.
    pub fn cut_by(self, cut: impl Future<Output = Error> + Send + Sync + 'static) -> Self {
        Self { cut: Some(Box::pin(cut)), ..self }
    }

    /// The next event, or `None` at the end. An error is the last item. Cancel-safe.
    pub async fn next(&mut self) -> Option<Result<Delivery, Error>> {
        loop {
            // The task itself was read on admission, so it goes out in any case.
            if !self.done
                && self.snapshot.is_none()
                && let Some(error) = self.cut.as_mut().and_then(FutureExt::now_or_never)
            {
                self.done = true;
                return Some(Err(error));
            }
            let next = self.next_ready();
            if next.is_some() || self.done {
                return next;
            }
            if let Err(error) = self.refill().await {
                self.done = true;
                return Some(Err(error));
            }
        }
    }

    /// The next event, if it can be had without waiting.
    pub fn next_ready(&mut self) -> Option<Result<Delivery, Error>> {
        let next = self.next_stored()?;
        let Some(map) = &self.map else { return Some(next) };
        let next = next.and_then(|next| Ok(Delivery { event: map(next.event)?, ..next }));
        self.done |= next.is_err();
        Some(next)
    }

    fn next_stored(&mut self) -> Option<Result<Delivery, Error>> {
        if let Some(task) = self.snapshot.take() {
            let event = StreamResponse::Task(*task);
            return Some(Ok(Delivery { number: self.position, event, last: self.done }));
        }
        while !self.done {
            let (number, event) = match self.unread.front_mut()?.next() {
                Some(Ok(event)) => event,
                Some(Err(error)) => {
                    self.done = true;
                    return Some(Err(error.into()));
                }
                None => {
                    self.unread.pop_front();
                    continue;
                }
            };
            self.position = number;
            let ends =
                |state: duta_types::TaskState| state.is_terminal() || self.until == Until::TurnEnds;
            self.done = event.ends_turn().is_some_and(ends);
            if let Some(event) = event.into_update(number, &self.task) {
                return Some(Ok(Delivery { number, event, last: self.done }));
            }
        }
        None
    }

    /// Waits for events after `position`, and fetches some.
    async fn refill(&mut self) -> Result<(), Error> {
        let Reader { engine, key, feed, stored, anonymous, .. } = &mut self.reader;
        let position = self.position;
        let latest = tokio::select! {
            biased;
            Some(error) = OptionFuture::from(self.cut.as_mut()) => return Err(error),
            feed = feed.wait_for(|feed| feed.last.max(*stored) > position) => {
                let feed = feed.map_err(|_| stopping())?;
                let is_next = |latest: &Segment| latest.first <= position + 1 && feed.last > position;
                feed.latest.clone().filter(is_next).map(|latest| (vec![latest], feed.anonymous))
            }
            () = engine.0.closed.cancelled() => return Err(stopping()),
        };
        let (segments, still_anonymous) = match latest {
            Some(latest) => latest,
            None => {
                let store = &engine.0.store;
                let segments = store.read(*key, position, READ_BYTES).await?;
                // Asked after the reading, so that none of it can be a new owner's.
                let head = OptionFuture::from(anonymous.then(|| store.head(*key))).await;
                let head = head.transpose()?.flatten();
                (segments, head.is_some_and(|head| head.owner.is_anonymous()))
            }
        };
        if segments.is_empty() {
            return Err(not_found());
        }
        if *anonymous && !still_anonymous {
            self.done = true;
            return Ok(());
        }
        self.unread = segments.into_iter().map(|segment| Events::new(segment, position)).collect();
        Ok(())
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").field("position", &self.position).finish_non_exhaustive()
    }
}
