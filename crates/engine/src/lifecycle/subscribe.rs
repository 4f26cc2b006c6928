//! `SubscribeToTask`, and the cursor behind every stream.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use duta_types::{Error, ErrorKind, Generation, StreamResponse, Task, TaskState};
use futures_util::future::{FutureExt, OptionFuture};

use super::concurrency::ConcurrencyPermit;
use super::live_task::{CommitFeed, FeedSubscriber, LiveTask, UnreadEvents};
use super::{AgentCall, Engine, not_found, parse_id, state_name, stopping};
use crate::ext::*;
use crate::log::{LogEvents, TaskView};
use crate::overload::{Reservation, offload_if_large};
use crate::store::{StoredTask, TaskHead};
use crate::{Owner, Scopes, TaskId};

/// How much of the log a reader that has fallen behind takes at a time.
pub(super) const READ_BYTES: usize = 128 << 10;
const ROLLBACK_PAUSE: std::time::Duration = std::time::Duration::from_millis(100);

/// Where a stream ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamEnd {
    /// When the task ends or is left waiting.
    TurnEnds,
    /// When the task ends.
    TaskEnds,
}

/// One event of a stream.
#[derive(Debug)]
pub struct SubscriptionEvent {
    /// The event's number in the task's log. For the task itself, it is the number of the last
    /// event that the task includes.
    pub number: u64,
    /// The event.
    pub event: StreamResponse,
    /// Whether the stream ends here.
    pub last: bool,
}

type EventMapper = dyn Fn(StreamResponse) -> Result<StreamResponse, Error> + Send + Sync;

/// A task, then its later events in order.
pub struct Subscription {
    reader: TaskReader,
    /// The task's id and its context's, for the events to carry.
    ids: [String; 2],
    snapshot: Option<Box<Task>>,
    position: u64,
    unread: Option<UnreadEvents>,
    /// Covers the snapshot or the unread events, until they have been sent.
    memory: Option<Reservation>,
    until: StreamEnd,
    done: bool,
    map: Option<Box<EventMapper>>,
    abort: Option<Pin<Box<dyn Future<Output = Error> + Send + Sync>>>,
    _permit: Option<ConcurrencyPermit>,
}

/// Reads a task's commits, from memory or from the store. It is made before the task is read, so
/// that no commit is missed in between.
pub(super) struct TaskReader {
    engine: Engine,
    key: u64,
    /// Whose memory its reads count against.
    owner: Owner,
    feed: FeedSubscriber,
    /// The log reaches at least this far, whatever the feed says.
    stored: u64,
    /// Whether the task was anonymous, and so may be adopted while this reader follows it.
    anonymous: bool,
    /// The reader's scopes, if it may follow a later turn, which could need more scopes.
    granted: Option<Scopes>,
    view: TaskView,
}

impl TaskReader {
    /// A reader for the holder of the write lock, who knows that nothing is committed meanwhile.
    pub(super) fn new(
        engine: &Engine,
        call: &AgentCall,
        live: &Arc<LiveTask>,
        head: &TaskHead,
    ) -> Self {
        let view = call.view();
        Self {
            engine: engine.clone(),
            key: head.id.key,
            owner: head.owner.clone(),
            feed: Arc::clone(live).follow(),
            stored: 0,
            anonymous: head.owner.is_anonymous(),
            granted: view.has_generations().then(|| granted(call, head)).flatten(),
            view,
        }
    }

    /// Ends the stream if the task has come to need a scope that the reader lacks.
    fn check(&self, needed: &Scopes) -> Result<(), Error> {
        let lacks =
            |granted: &Scopes| !granted.covers(needed) && !granted.covers(&needed.unmarked());
        if self.granted.as_ref().is_some_and(lacks) { Err(not_found()) } else { Ok(()) }
    }

    /// Some of the stored events after `position`, and whether the task is still anonymous.
    async fn read(
        &self,
        position: u64,
        memory: &Reservation,
    ) -> Result<(UnreadEvents, bool), Error> {
        let store = &self.engine.0.store;
        let read = |room| store.read_within(self.key, position, READ_BYTES, room);
        let segments = memory.read(read).await?;
        if segments.is_empty() {
            // A task that was rolled back lacks its last events until it has been ended.
            store.head(self.key).await?.filter(|head| head.running).ok_or_else(not_found)?;
            tokio::time::sleep(ROLLBACK_PAUSE).await;
        }
        // The head is read after the events, so that it shows any adoption that those events could
        // follow.
        let may_need_more = self.granted.is_some() && segments.iter().any(LogEvents::is_follow_up);
        let head = if self.anonymous || may_need_more { store.head(self.key).await? } else { None };
        if may_need_more {
            self.check(&head.as_ref().ok_or_else(not_found)?.scopes)?;
        }
        let events =
            segments.into_iter().flat_map(move |segment| LogEvents::new(segment, position));
        Ok((Box::new(events), head.is_some_and(|head| head.owner.is_anonymous())))
    }
}

/// The scopes that limit what `call` may see of a task's later turns.
fn granted(call: &AgentCall, head: &TaskHead) -> Option<Scopes> {
    call.caller.granted().filter(|_| !head.owner.is_anonymous())
}

impl Engine {
    /// Follows a task from now, or from the event numbered `after`.
    ///
    /// A task that has already ended can be followed only with `after`.
    pub async fn subscribe(
        &self,
        call: &AgentCall,
        id: &str,
        after: Option<u64>,
        until: StreamEnd,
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
                let problem = format!("the task's last event is {last}");
                return Err(Error::field("Last-Event-ID", problem));
            }
            Some(after) => after.max(1),
            None => last,
        };
        let (task, _) = reader.view.task_at(stored, position)?;
        let done = task.status.state.is_terminal();
        Ok(Subscription::new(reader, task, position, until, done).counted(permit, call))
    }

    /// Follows a task from the change after `seen`. The stream opens with the whole task only if
    /// the task has had no such generation, or has ended with it.
    pub async fn resume(
        &self,
        call: &AgentCall,
        id: &str,
        Generation(seen): Generation,
    ) -> Result<Subscription, Error> {
        let permit = self.0.streams.acquire(call.caller.owner())?;
        let live = self.0.live_tasks.get(parse_id(id)?.key);
        let head = self.find_head(call, id).await?;
        let subscription = if (1..=head.last - u64::from(head.state.is_terminal())).contains(&seen)
        {
            let reader =
                TaskReader { stored: head.last, ..TaskReader::new(self, call, &live, &head) };
            let task = Task::new(head.id.to_string(), head.context);
            Subscription {
                snapshot: None,
                ..Subscription::new(reader, task, seen, StreamEnd::TaskEnds, false)
            }
        } else {
            let (reader, stored) = self.open_reader(call, id).await?;
            let (last, has_ended) = (stored.head.last, stored.head.state.is_terminal());
            let task = reader.view.task(stored)?;
            Subscription::new(reader, task, last, StreamEnd::TaskEnds, has_ended)
        };
        Ok(subscription.counted(permit, call))
    }

    /// Follows a task to the end of its turn. If no turn is running, the stream holds only the
    /// task.
    pub(super) async fn follow_turn(
        &self,
        call: &AgentCall,
        id: TaskId,
    ) -> Result<Subscription, Error> {
        let (reader, stored) = self.open_reader(call, &id.to_string()).await?;
        let last = stored.head.last;
        let (task, is_between_turns) = reader.view.task_at(stored, last)?;
        Ok(Subscription::new(reader, task, last, StreamEnd::TurnEnds, is_between_turns))
    }

    async fn open_reader(
        &self,
        call: &AgentCall,
        id: &str,
    ) -> Result<(TaskReader, StoredTask), Error> {
        let live = self.0.live_tasks.get(parse_id(id)?.key);
        let stored = self.find(call, id).await?;
        let granted = granted(call, &stored.head);
        let reader = TaskReader::new(self, call, &live, &stored.head);
        Ok((TaskReader { stored: stored.head.last, granted, ..reader }, stored))
    }
}

impl Subscription {
    pub(super) fn new(
        reader: TaskReader,
        task: Task,
        position: u64,
        until: StreamEnd,
        done: bool,
    ) -> Self {
        Self {
            reader,
            ids: [task.id.clone(), task.context_id.clone()],
            snapshot: Some(Box::new(task)),
            position,
            unread: None,
            memory: None,
            until,
            done,
            map: None,
            abort: None,
            _permit: None,
        }
    }

    /// Counts the stream among its caller's, and its snapshot against the memory of `call`.
    pub(super) fn counted(self, permit: ConcurrencyPermit, call: &AgentCall) -> Self {
        Self { _permit: Some(permit), memory: call.reservation.clone(), ..self }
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

    /// Ends the stream with the error that `abort` resolves to, whatever is still unread.
    pub fn abort_on(self, abort: impl Future<Output = Error> + Send + Sync + 'static) -> Self {
        Self { abort: Some(Box::pin(abort)), ..self }
    }

    /// The next event, or `None` at the end. An error is the last item. Cancel-safe.
    pub async fn next(&mut self) -> Option<Result<SubscriptionEvent, Error>> {
        loop {
            // The task itself was read while the caller was still authorised, so it is always sent.
            if !self.done
                && self.snapshot.is_none()
                && let Some(error) = self.abort.as_mut().and_then(FutureExt::now_or_never)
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
    pub fn next_ready(&mut self) -> Option<Result<SubscriptionEvent, Error>> {
        let next = self.next_stored()?;
        let Some(map) = &self.map else { return Some(next) };
        let next = next.and_then(|next| Ok(SubscriptionEvent { event: map(next.event)?, ..next }));
        self.done |= next.is_err();
        Some(next)
    }

    fn next_stored(&mut self) -> Option<Result<SubscriptionEvent, Error>> {
        if let Some(task) = self.snapshot.take() {
            let event = StreamResponse::Task(*task);
            return Some(Ok(SubscriptionEvent { number: self.position, event, last: self.done }));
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
            let ends = |state: TaskState| state.is_terminal() || self.until == StreamEnd::TurnEnds;
            self.done = event.ends_turn().is_some_and(ends);
            let ids = self.ids.each_ref().map(|id| &**id);
            if let Some(event) = self.reader.view.update(event, number, ids) {
                return Some(Ok(SubscriptionEvent { number, event, last: self.done }));
            }
        }
        None
    }

    /// Waits for events after `position`, and fetches some.
    async fn refill(&mut self) -> Result<(), Error> {
        let TaskReader { engine, feed, stored, owner, .. } = &self.reader;
        let position = self.position;
        self.memory = None;
        // The outer option says whether there are new events, and the inner whether they are in
        // memory.
        let find = |feed: &CommitFeed| {
            let latest = feed.latest.as_ref().filter(|_| feed.last > position);
            let in_memory = || {
                let (unread, size) = (latest?.after(position)?, latest?.size());
                Some((unread, size, feed.anonymous, feed.scopes.clone()))
            };
            (feed.last.max(*stored) > position).then(in_memory)
        };
        let in_memory = tokio::select! {
            biased;
            Some(error) = OptionFuture::from(self.abort.as_mut()) => return Err(error),
            in_memory = feed.wait_for(find) => in_memory,
            () = engine.0.closed.cancelled() => return Err(stopping()),
        };
        let memory = engine.0.memory.reservation(owner);
        // A reader that has no room now reads the store once it has, and holds nothing meanwhile.
        let in_memory = in_memory.filter(|(_, size, ..)| memory.cover_if_free(*size));
        let (unread, still_anonymous) = match in_memory {
            Some((unread, size, anonymous, needed)) => {
                offload_if_large(size).await;
                self.reader.check(&needed).map(|()| (unread, anonymous))?
            }
            None => Box::pin(self.reader.read(position, &memory)).await?,
        };
        self.memory = Some(memory);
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
