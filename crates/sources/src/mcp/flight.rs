//! A request that the server is working on. Dropping it before its answer cancels it.

use std::time::Duration;

use duta_engine::Turn;
use rmcp::model::GetExtensions;
use rmcp::service::{PeerRequestOptions, RequestHandle, RoleClient};
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};

use super::connection::{Connection, request};
use super::inbox::{Event, Listener};
use super::task::Remote;
use super::{Fault, PATIENCE};

/// Tools print stray lines by mistake. One that nothing follows in this time was the answer.
const AFTER_JUNK: Duration = Duration::from_secs(5);
const QUEUED_EVENTS: usize = 128;
/// Each report is stored. After this many, one a second is.
const FREE_REPORTS: usize = 100;

pub(super) struct Flight {
    /// `None` once it is answered.
    handle: Option<RequestHandle<RoleClient>>,
    events: mpsc::Receiver<Event>,
    /// The task whose result it waits for, in 2025-11-25.
    task: Option<Remote>,
    reports: usize,
    reported: Instant,
}

/// A request that stays open while its task waits for the caller.
pub(super) struct Held {
    pub(super) flight: Flight,
    pub(super) reply: oneshot::Sender<Value>,
}

pub(super) enum Landing {
    Result(Value),
    Question(Value, Box<Held>),
}

impl Flight {
    pub(super) async fn start(
        connection: &Connection,
        method: &str,
        params: Value,
        task: Option<Remote>,
    ) -> Result<Self, Fault> {
        let (sender, events) = mpsc::channel(QUEUED_EVENTS);
        let mut request = request(method, params);
        let listener = Listener { events: sender, task: task.as_ref().map(|task| task.id.clone()) };
        request.extensions_mut().insert(listener);
        let options = PeerRequestOptions::no_options();
        let sent = connection.peer().send_cancellable_request(request, options).await;
        let handle = Some(sent.map_err(|error| connection.inbox.explain(error.into()))?);
        Ok(Self { handle, events, task, reports: 0, reported: Instant::now() })
    }

    /// Shows its progress on `turn`, until it is answered or the server has a question.
    pub(super) async fn land(
        mut self,
        connection: &Connection,
        turn: &Turn,
    ) -> Result<Landing, Fault> {
        let mut got_junk = false;
        loop {
            let handle = self.handle.as_mut().ok_or(Fault::Broken)?;
            let event = tokio::select! {
                biased;
                Some(event) = self.events.recv() => event,
                answer = &mut handle.rx => {
                    let answer = answer.map_or(Err(Fault::Broken), |it| it.map_err(Fault::from));
                    if matches!(answer, Ok(_) | Err(Fault::Refused { .. })) {
                        self.handle = None;
                        self.task.take().map(Remote::leave);
                    }
                    let result = answer.map_err(|fault| connection.inbox.explain(fault))?;
                    return Ok(Landing::Result(json!(result)));
                }
                () = sleep(AFTER_JUNK), if got_junk => return Err(Fault::Junk),
            };
            got_junk = matches!(event, Event::Junk);
            match event {
                Event::Progress(note) => self.report(note, turn).await,
                Event::Junk => {}
                Event::Question(_, reply) if reply.is_closed() => {}
                Event::Question(question, reply) => {
                    return Ok(Landing::Question(question, Box::new(Held { flight: self, reply })));
                }
            }
        }
    }

    async fn report(&mut self, note: String, turn: &Turn) {
        if self.reports < FREE_REPORTS || self.reported.elapsed() >= Duration::from_secs(1) {
            (self.reports, self.reported) = (self.reports + 1, Instant::now());
            turn.progress(note).await;
        }
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        if let (Some(handle), Ok(runtime)) = (self.handle.take(), Handle::try_current()) {
            runtime.spawn(async { timeout(PATIENCE, handle.cancel(None)).await });
        }
    }
}
