//! `SubscribeToTask`, and the cursor behind every stream.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use duta_types::{Error, ErrorKind, StreamResponse, Task};
use futures_util::future::{FutureExt, OptionFuture};

use super::cell::{Cell, Feed, Follower};
use super::latest::Unread;
use super::quota::Permit;
use super::{Call, Engine, not_found, parse_id, state_name, stopping};
use crate::log::{Events, fold};
use crate::store::{StoredTask, TaskHead};
use crate::{Scopes, TaskId};

/// How much of the log a reader that has fallen behind takes at a time.
const READ_BYTES: usize = 128 << 10;
const ROLLBACK_PAUSE: std::time::Duration = std::time::Duration::from_millis(100);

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
    /// The task's id and its context's, for the events to carry.
    ids: [String; 2],
    snapshot: Option<Box<Task>>,
    position: u64,
    unread: Option<Unread>,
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
    feed: Follower,
    /// The log reaches at least this far, whatever the feed says.
    stored: u64,
    /// Whether the task was anonymous, and so may be adopted from under this reader.
    anonymous: bool,
    /// The reader's scopes, if it may see a later turn, which could need others.
    granted: Option<Scopes>,
}

impl Reader {
    /// For the writer's own use: nothing can be committed while it makes one.
    pub(super) fn new(engine: &Engine, cell: &Arc<Cell>, head: &TaskHead) -> Self {
        Self {
            engine: engine.clone(),
            key: head.id.key,
            feed: Arc::clone(cell).follow(),
            stored: 0,
            anonymous: head.owner.is_anonymous(),
            granted: None,
        }
    }

    /// Refuses to go on with a task that has come to need a scope which the reader lacks.
    fn check(&self, needed: &Scopes) -> Result<(), Error> {
        let lacks =
            |granted: &Scopes| !granted.covers(needed) && !granted.covers(&needed.unmarked());
        if self.granted.as_ref().is_some_and(lacks) { Err(not_found()) } else { Ok(()) }
    }

    /// Some of the stored events after `position`, and whether the task is still anonymous.
    async fn read(&self, position: u64) -> Result<(Unread, bool), Error> {
        let store = &self.engine.0.store;
        let segments = store.read(self.key, position, READ_BYTES).await?;
        if segments.is_empty() {
            // A task that was rolled back lacks its last events until it has been ended.
            store.head(self.key).await?.filter(|head| head.running).ok_or_else(not_found)?;
            tokio::time::sleep(ROLLBACK_PAUSE).await;
        }
        // Asked after the reading, so that none of it can be a new owner's.
        let may_need_more = self.granted.is_some() && segments.iter().any(Events::is_follow_up);
        let head = if self.anonymous || may_need_more { store.head(self.key).await? } else { None };
        if may_need_more {
            self.check(&head.as_ref().ok_or_else(not_found)?.scopes)?;
        }
        let events = segments.into_iter().flat_map(move |segment| Events::new(segment, position));
        Ok((Box::new(events), head.is_some_and(|head| head.owner.is_anonymous())))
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
        let TaskHead { state, last, .. } = stored.head;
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

    async fn open_reader(&self, call: &Call, id: &str) -> Result<(Reader, StoredTask), Error> {
        let cell = self.0.cells.get(parse_id(id)?.key);
        let stored = self.find(call, id).await?;
        let granted = call.caller.granted().filter(|_| !stored.head.owner.is_anonymous());
        let reader = Reader::new(self, &cell, &stored.head);
        Ok((Reader { stored: stored.head.last, granted, ..reader }, stored))
    }
}

impl Subscription {
    pub(super) fn new(reader: Reader, task: Task, position: u64, until: Until, done: bool) -> Self {
        Self {
            reader,
            ids: [task.id.clone(), task.context_id.clone()],
            snapshot: Some(Box::new(task)),
            position,
            unread: None,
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

    /// Changes the task that the stream starts with.
    pub(super) fn with_task(mut self, change: impl FnMut(&mut Task)) -> Self {
        self.snapshot.as_deref_mut().into_iter().for_each(change);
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
            if let Some(next) = self.next_ready() {
                return Some(next);
            }
            if self.done {
                return None;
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
            let (number, event) = match self.unread.as_mut()?.next() {
                Some(Ok(event)) => event,
                Some(Err(error)) => {
                    self.done = true;
                    return Some(Err(error.into()));
                }
                None => {
                    self.unread = None;
                    break;
                }
            };
            self.position = number;
            let ends =
                |state: duta_types::TaskState| state.is_terminal() || self.until == Until::TurnEnds;
            self.done = event.ends_turn().is_some_and(ends);
            if let Some(event) = event.into_update(number, self.ids.each_ref().map(|id| &**id)) {
                return Some(Ok(Delivery { number, event, last: self.done }));
            }
        }
        None
    }

    /// Waits for events after `position`, and fetches some.
    async fn refill(&mut self) -> Result<(), Error> {
        let Reader { engine, feed, stored, .. } = &self.reader;
        let position = self.position;
        // Whether there are any, and then whether they are at hand.
        let find = |feed: &Feed| {
            let latest = feed.latest.as_ref().filter(|_| feed.last > position);
            let at_hand = || Some((latest?.after(position)?, feed.anonymous, feed.scopes.clone()));
            (feed.last.max(*stored) > position).then(at_hand)
        };
        let at_hand = tokio::select! {
            biased;
            Some(error) = OptionFuture::from(self.cut.as_mut()) => return Err(error),
            at_hand = feed.wait_for(find) => at_hand,
            () = engine.0.closed.cancelled() => return Err(stopping()),
        };
        let (unread, still_anonymous) = match at_hand {
            Some((unread, anonymous, needed)) => {
                self.reader.check(&needed).map(|()| (unread, anonymous))?
            }
            None => Box::pin(self.reader.read(position)).await?,
        };
        self.done = self.reader.anonymous && !still_anonymous;
        self.unread = Some(unread);
        Ok(())
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").field("position", &self.position).finish_non_exhaustive()
    }
}
