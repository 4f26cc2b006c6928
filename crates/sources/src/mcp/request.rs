//! A request that the server is working on. Dropping it before its answer cancels it.

use std::time::Duration;

use duta_engine::Turn;
use duta_engine::ext::SourceTurn;
use duta_engine::overload::SourceSignal;
use duta_net::Meter;
use duta_skills::ResultFilter;
use duta_types::clip;
use rmcp::model::GetExtensions;
use rmcp::service::{PeerRequestOptions, RequestHandle, RoleClient};
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};

use super::connection::{McpConnection, request};
use super::error::McpError;
use super::inbox::{CallEvent, CallListener};
use super::remote_task::RemoteTask;
use super::settings::REQUEST_TIMEOUT;

/// Tools print stray lines by mistake. An invalid line counts as the answer if nothing follows it in
/// this time.
const AFTER_INVALID_MESSAGE: Duration = Duration::from_secs(5);
const QUEUED_EVENTS: usize = 128;
/// Each progress report is stored, so after this many only one a second is passed on.
const UNTHROTTLED_REPORTS: usize = 100;
const PROGRESS_CHARS: usize = 1000;

tokio::task_local! {
    /// The filter of the call that this task is driving.
    pub(super) static PROGRESS_FILTER: ResultFilter;
}

/// Shows what a caller may see of a server's `note` on its progress.
pub(super) async fn show_progress(note: &str, turn: &Turn) {
    if let Ok(Some(note)) = PROGRESS_FILTER.try_with(|filter| filter.quote(note)) {
        turn.progress(clip(&note, PROGRESS_CHARS)).await;
    }
}

pub(super) struct PendingRequest {
    /// `None` once it is answered.
    handle: Option<RequestHandle<RoleClient>>,
    events: mpsc::Receiver<CallEvent>,
    /// The task whose result it waits for, in 2025-11-25.
    task: Option<RemoteTask>,
    reports: usize,
    reported: Instant,
}

/// A request that stays open while its task waits for the caller.
pub(super) struct HeldRequest {
    pub(super) pending: PendingRequest,
    pub(super) reply: oneshot::Sender<Value>,
}

pub(super) enum RequestOutcome {
    Result(Value),
    Question(Value, Box<HeldRequest>),
}

impl PendingRequest {
    pub(super) async fn start(
        connection: &McpConnection,
        method: &str,
        params: Value,
        task: Option<RemoteTask>,
    ) -> Result<Self, McpError> {
        let (sender, events) = mpsc::channel(QUEUED_EVENTS);
        let mut request = request(method, params);
        let listener = CallListener {
            events: sender,
            task: task.as_ref().map(|task| task.id.clone()),
            meter: Meter::current(),
        };
        request.extensions_mut().insert(listener);
        let options = PeerRequestOptions::no_options();
        let sent = connection.peer().send_cancellable_request(request, options).await;
        let handle = Some(sent.map_err(|error| connection.inbox.explain(error.into()))?);
        Ok(Self { handle, events, task, reports: 0, reported: Instant::now() })
    }

    /// Shows its progress on `turn`, until it is answered or the server has a question.
    pub(super) async fn wait(
        mut self,
        connection: &McpConnection,
        turn: &Turn,
    ) -> Result<RequestOutcome, McpError> {
        let mut got_invalid_message = false;
        // A server that has made a task has answered, and may well work on it in silence.
        let _silent = self.task.is_some().then(|| turn.expect_silence());
        loop {
            let handle = self.handle.as_mut().ok_or(McpError::Disconnected)?;
            let event = tokio::select! {
                biased;
                Some(event) = self.events.recv() => event,
                answer = &mut handle.rx => {
                    let answer = answer.map_or(Err(McpError::Disconnected), |it| it.map_err(McpError::from));
                    if matches!(answer, Ok(_) | Err(McpError::Refused { .. })) {
                        self.handle = None;
                        self.task.take().map(RemoteTask::detach);
                    }
                    let result = answer.map_err(|error| connection.inbox.explain(error))?;
                    return Ok(RequestOutcome::Result(json!(result)));
                }
                () = sleep(AFTER_INVALID_MESSAGE), if got_invalid_message => return Err(McpError::InvalidMessage),
            };
            got_invalid_message = matches!(event, CallEvent::InvalidMessage);
            match event {
                CallEvent::Progress(note) => self.report(note, turn).await,
                CallEvent::InvalidMessage => {}
                CallEvent::RetryAfter(status, wait) => {
                    let is_own = connection.credential.is_per_caller();
                    turn.report_source(SourceSignal::of_status(status, Some(wait), is_own));
                }
                CallEvent::Question(_, reply) if reply.is_closed() => {}
                CallEvent::Question(question, reply) => {
                    return Ok(RequestOutcome::Question(
                        question,
                        Box::new(HeldRequest { pending: self, reply }),
                    ));
                }
            }
        }
    }

    async fn report(&mut self, note: String, turn: &Turn) {
        if self.reports < UNTHROTTLED_REPORTS || self.reported.elapsed() >= Duration::from_secs(1) {
            (self.reports, self.reported) = (self.reports + 1, Instant::now());
            show_progress(&note, turn).await;
        }
    }
}

impl Drop for PendingRequest {
    fn drop(&mut self) {
        if let (Some(handle), Ok(runtime)) = (self.handle.take(), Handle::try_current()) {
            runtime.spawn(async { timeout(REQUEST_TIMEOUT, handle.cancel(None)).await });
        }
    }
}
