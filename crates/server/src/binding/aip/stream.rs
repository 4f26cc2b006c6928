//! The method `stream`: a task's events until it ends, through all of its rounds.

use std::time::Duration;

use bytes::Bytes;
use duta_engine::{AgentCall, Engine, StreamEnd, Subscription, SubscriptionEvent};
use duta_types::aip::{self, CommandKind, Product, State, Status};
use duta_types::jsonrpc::{self, RequestId};
use duta_types::{BySerde, Error, ErrorKind, Part, StreamResponse, TaskState, TaskStatus};
use futures_util::{StreamExt, stream};
use http_body::Frame;
use serde::Serialize;

use super::record::{TaskRecord, TaskRecords};
use super::view::{Addressing, AipTask, convert, products_bytes, status_of};
use super::{AipCall, write_error};
use crate::binding::sse::{self, EVENT_STREAM, KEEP_ALIVE, KEEP_ALIVE_COMMENT};
use crate::reply::{self, Reply};

/// An event's `eventSeq` is its number in its round's log, plus this for each earlier round.
const EVENTS_PER_ROUND: u64 = 1_000_000_000;
/// The number of the event that ends a round which has awaited completion.
const END_OF_ROUND: u64 = EVENTS_PER_ROUND - 1;
/// The leader's next command may go to another replica, so the record is polled for it.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Follows one task.
struct TaskFollower {
    engine: Engine,
    call: AgentCall,
    records: TaskRecords,
    record: TaskRecord,
    writer: EventWriter,
    /// It is kept after its last event, since it counts this stream among its caller's.
    events: Subscription,
    /// The `eventSeq` of the last event that the leader has.
    sent: u64,
    status: TaskStatus,
    products_bytes: usize,
}

#[derive(Clone)]
struct EventWriter {
    id: RequestId,
    addressing: Addressing,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct StreamEvent<T> {
    event_seq: u64,
    event_data: T,
}

#[derive(Serialize)]
struct StatusUpdate {
    status: Status,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ProductChunk {
    product: Product,
    append: bool,
    last_chunk: bool,
}

impl AipCall<'_> {
    pub(super) async fn stream(self, id: &RequestId) -> Result<Reply, Error> {
        let (task, seen) = match self.command.command {
            CommandKind::Start | CommandKind::Continue => self.send().await?,
            _ => (self.perform().await?, 0),
        };
        let writer = EventWriter { id: id.clone(), addressing: self.addressing.clone() };
        let first = task.record.round * EVENTS_PER_ROUND;
        let Some(round) = task.round.as_ref().filter(|_| task.direct_reply.is_empty()) else {
            let event = writer.event(first + seen, "task-result", task.into_result(None));
            return Ok(sse::unbuffered(reply::whole(EVENT_STREAM, event)));
        };
        let (sent, after) = match (self.command.command, self.param::<u64>("lastEventSeq")?) {
            (CommandKind::ReStream, Some(sent)) => {
                let number = sent.saturating_sub(first);
                if number > round.generation.0 && number != END_OF_ROUND {
                    return Err(Error::field(
                        "commandParams.lastEventSeq",
                        "is later than the task's last event",
                    ));
                }
                (sent, number.min(round.generation.0))
            }
            (CommandKind::ReStream | CommandKind::Start | CommandKind::Continue, _) => {
                (first + seen, seen)
            }
            _ => (0, round.generation.0),
        };
        let Self { exchange, call, records, .. } = self;
        let events =
            exchange.engine.subscribe(&call, &round.id, Some(after), StreamEnd::TaskEnds).await?;
        let signed_out =
            exchange.state.authenticator.when_credential_ends(exchange.head, call.caller.clone());
        let follower = TaskFollower {
            engine: exchange.engine.clone(),
            call,
            records,
            record: task.record,
            writer,
            events,
            sent,
            status: TaskStatus::default(),
            products_bytes: 0,
        };
        Ok(follower.reply(signed_out))
    }
}

impl TaskFollower {
    /// The stream, which ends with an error once `signed_out` resolves.
    fn reply(self, signed_out: impl Future<Output = Error> + Send + 'static) -> Reply {
        let writer = self.writer.clone();
        let events = stream::try_unfold(
            (Box::new(self), Box::pin(signed_out)),
            async |(mut follower, mut signed_out)| {
                let next = tokio::select! {
                    biased;
                    error = &mut signed_out => Err(error),
                    next = follower.next() => next,
                };
                Ok(next?.map(|event| (event, (follower, signed_out))))
            },
        );
        let events =
            events.map(move |event| event.unwrap_or_else(|error| writer.error(&error))).boxed();
        let frames = stream::unfold(events, async |mut events| {
            let next = tokio::time::timeout(KEEP_ALIVE, events.next()).await;
            Some((Frame::data(next.unwrap_or(Some(KEEP_ALIVE_COMMENT))?), events))
        });
        sse::unbuffered(reply::framed(EVENT_STREAM, frames.fuse().boxed()))
    }

    /// The next event, or `None` once the task has ended.
    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        loop {
            let event = match self.events.next().await.transpose()? {
                Some(event) => self.translate(event),
                None => {
                    let status = self.status_now();
                    if status.state != State::AwaitingCompletion {
                        let end = Some(status).filter(|it| self.ends_after_log(it));
                        return Ok(end.and_then(|status| {
                            self.unsent(END_OF_ROUND, "task-status-update", StatusUpdate { status })
                        }));
                    }
                    self.await_leader().await?;
                    None
                }
            };
            if event.is_some() {
                return Ok(event);
            }
        }
    }

    fn translate(
        &mut self,
        SubscriptionEvent { number, event, .. }: SubscriptionEvent,
    ) -> Option<Bytes> {
        match event {
            StreamResponse::Task(task) => {
                (self.status, self.products_bytes) = (task.status.clone(), products_bytes(&task));
                let task = AipTask {
                    record: self.record.clone(),
                    round: Some(task),
                    direct_reply: Vec::new(),
                };
                self.unsent(number, "task-result", task.into_result(None))
            }
            StreamResponse::StatusUpdate(update) => {
                self.status = update.status;
                self.unsent(
                    number,
                    "task-status-update",
                    StatusUpdate { status: self.logged_status() },
                )
            }
            StreamResponse::ArtifactUpdate(update) => {
                self.products_bytes += update.artifact.parts.iter().map(Part::size).sum::<usize>();
                let (append, last_chunk) = (update.append, update.last_chunk);
                let chunk = ProductChunk { product: update.artifact.into(), append, last_chunk };
                let fits = !self.record.is_too_large(self.products_bytes);
                fits.then(|| self.unsent(number, "product-chunk", chunk))?
            }
            _ => None,
        }
    }

    /// Waits a moment, and then follows the next round if the leader has started one.
    async fn await_leader(&mut self) -> Result<(), Error> {
        let stopping = || {
            Error::new(ErrorKind::Unavailable, "the server is stopping; send `re-stream` shortly")
        };
        self.engine.until_closed(tokio::time::sleep(POLL_INTERVAL)).await.ok_or_else(stopping)?;
        let earlier = std::mem::replace(&mut self.record, self.records.read().await?);
        if let Some(id) = self.record.task.as_ref().filter(|_| self.record.round > earlier.round) {
            self.events =
                self.engine.subscribe(&self.call, id, Some(0), StreamEnd::TaskEnds).await?;
        }
        Ok(())
    }

    fn status_now(&self) -> Status {
        status_of(&self.record, &self.status, self.products_bytes)
    }

    /// The status without the end that the leader or the timeout has given the task since.
    fn logged_status(&self) -> Status {
        let now = self.status_now();
        if self.ends_after_log(&now) { convert(&self.status) } else { now }
    }

    /// Whether `status` is an end that comes after the round's last event.
    fn ends_after_log(&self, status: &Status) -> bool {
        self.status.state == TaskState::Completed
            && matches!(status.state, State::Completed | State::Canceled)
    }

    /// The event with this `number` in the present round, unless the leader has it.
    fn unsent(&mut self, number: u64, kind: &'static str, body: impl Serialize) -> Option<Bytes> {
        let sequence = self.record.round * EVENTS_PER_ROUND + number;
        let is_new = sequence > self.sent;
        self.sent = self.sent.max(sequence);
        is_new.then(|| self.writer.event(sequence, kind, body))
    }
}

impl EventWriter {
    fn event(&self, event_seq: u64, kind: &'static str, body: impl Serialize) -> Bytes {
        let event = StreamEvent { event_seq, event_data: self.addressing.message(kind, body) };
        let mut json = Vec::new();
        jsonrpc::write_reply(&mut json, &self.id, "result", &BySerde(event));
        as_event(&json)
    }

    fn error(&self, error: &Error) -> Bytes {
        as_event(&write_error(&self.id, error, aip::error_code(error.kind())))
    }
}

fn as_event(json: &[u8]) -> Bytes {
    [b"data: ", json, b"\n\n"].concat().into()
}
