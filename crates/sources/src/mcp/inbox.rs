//! Routes the notifications and questions that a server sends to the calls that they are meant for.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use duta_net::Meter;
use duta_types::clip;
use parking_lot::Mutex;
use rmcp::model::{
    ClientJsonRpcMessage, ClientResult, CustomResult, ErrorCode, ErrorData, GetExtensions, GetMeta,
    JsonRpcMessage, ProgressNotificationParam, ProgressToken, RequestId, ServerJsonRpcMessage,
    ServerNotification,
};
use rmcp::service::{InboundStreamOrigin, RequestContext, RoleClient};
use rmcp::transport::Transport;
use serde_json::{Value, json};
use tokio::sync::{Notify, mpsc, oneshot, watch};

use super::error::McpError;
use crate::exec::StderrTail;

/// The room in a call's queue that progress may not take.
const RESERVED: usize = 8;
const NOTE_CHARS: usize = 1000;

pub(super) enum CallEvent {
    Progress(String),
    /// An `elicitation/create` request, and the way to answer it.
    Question(Value, oneshot::Sender<Value>),
    /// Something that is not MCP, which may have been meant as the answer.
    InvalidMessage,
    /// The server has answered with this status, and asked for a pause.
    RetryAfter(u16, Duration),
}

/// Goes with a request, to say where its events are wanted.
#[derive(Clone)]
pub(super) struct CallListener {
    pub(super) events: mpsc::Sender<CallEvent>,
    /// The task whose result the request waits for, in 2025-11-25.
    pub(super) task: Option<String>,
    /// Counts the answer, which is read on another task than the call's.
    pub(super) meter: Meter,
}

impl CallListener {
    /// The listener that goes with `message`, if it is a call.
    pub(super) fn of(message: &ClientJsonRpcMessage) -> Option<&Self> {
        let JsonRpcMessage::Request(sent) = message else { return None };
        sent.request.extensions().get()
    }
}

struct OpenCall {
    listener: CallListener,
    token: Option<ProgressToken>,
    is_asking: bool,
}

/// The open calls of one connection, and what is known of that connection's health.
pub(super) struct Inbox {
    calls: Mutex<HashMap<RequestId, OpenCall>>,
    /// Whether all calls are of one caller and context.
    pub(super) is_private: bool,
    tools_changed: Arc<Notify>,
    end: watch::Sender<Option<McpError>>,
    /// Whether the server gave a session id.
    pub(super) has_session: AtomicBool,
    /// Whether a request in that session has got HTTP 400, since this was last cleared.
    pub(super) got_400: AtomicBool,
    /// What the server has written there, if it is a child.
    pub(super) stderr: StderrTail,
}

impl Inbox {
    pub(super) fn new(is_private: bool, tools_changed: Arc<Notify>) -> Self {
        Self {
            calls: Mutex::default(),
            is_private,
            tools_changed,
            end: watch::Sender::default(),
            has_session: AtomicBool::default(),
            got_400: AtomicBool::default(),
            stderr: StderrTail::default(),
        }
    }

    /// Notes why the connection is of no more use. Only the first cause is kept.
    pub(super) fn end(&self, error: McpError) {
        self.end.send_modify(|end| *end = end.take().or(Some(error)));
    }

    pub(super) fn has_ended(&self) -> bool {
        self.end.borrow().is_some()
    }

    pub(super) async fn ended(&self) -> McpError {
        let mut end = self.end.subscribe();
        let error = end.wait_for(Option::is_some).await.ok().and_then(|error| error.clone());
        error.unwrap_or(McpError::Disconnected)
    }

    /// Returns `error`, or the cause of the disconnection if that is all that `error` says.
    pub(super) fn explain(&self, error: McpError) -> McpError {
        match error {
            McpError::Disconnected => self.end.borrow().clone().unwrap_or(error),
            _ => error,
        }
    }

    /// The meter for what arrives on a connection that serves one caller. A shared connection is read
    /// one message at a time, and must not wait for any one caller's memory.
    pub(super) fn meter(&self) -> Meter {
        if !self.is_private {
            return Meter::default();
        }
        let calls = self.calls.lock();
        let open = calls.values().find(|call| !call.listener.events.is_closed());
        open.map(|call| call.listener.meter.clone()).unwrap_or_default()
    }

    /// Tells the waiting call about an invalid message, if there is exactly one such call.
    pub(super) fn note_invalid_message(&self) {
        let calls = self.calls.lock();
        let mut owed = calls.values().filter(|it| !it.is_asking && !it.listener.events.is_closed());
        if let (Some(call), None) = (owed.next(), owed.next()) {
            let _ = call.listener.events.try_send(CallEvent::InvalidMessage);
        }
    }

    /// Passes a question on to its call, and waits for the answer.
    pub(super) async fn ask(
        &self,
        request: Value,
        context: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        let (reply, answer) = oneshot::channel();
        let Some(id) = self.deliver(CallEvent::Question(request, reply), &context) else {
            let why = "the client cannot tell which call this question belongs to";
            return Err(ErrorData::new(ErrorCode::INVALID_REQUEST, why, None));
        };
        let answer = context.ct.run_until_cancelled(answer).await.and_then(Result::ok);
        self.calls.lock().entry(id).and_modify(|call| call.is_asking = false);
        Ok(ClientResult::CustomResult(CustomResult(
            answer.unwrap_or(json!({ "action": "cancel" })),
        )))
    }

    /// A question is never given to a call on a guess: it may be another caller's.
    fn deliver(
        &self,
        question: CallEvent,
        context: &RequestContext<RoleClient>,
    ) -> Option<RequestId> {
        let task = context.meta.get("io.modelcontextprotocol/related-task");
        let task = task.and_then(|task| task["taskId"].as_str());
        let mut calls = self.calls.lock();
        let mut meant =
            calls.iter_mut().filter(|(id, call)| match (context.extensions.get(), task) {
                _ if call.listener.events.is_closed() => false,
                (Some(InboundStreamOrigin::OutboundRequest(origin)), _) => origin == *id,
                (_, Some(task)) => call.listener.task.as_deref() == Some(task),
                _ => self.is_private && !call.is_asking,
            });
        let (id, call) = meant.next().filter(|_| meant.next().is_none())?;
        call.listener.events.try_send(question).ok()?;
        call.is_asking = true;
        Some(id.clone())
    }

    fn sent(&self, message: &ClientJsonRpcMessage) {
        if let JsonRpcMessage::Request(sent) = message
            && let Some(listener) = CallListener::of(message).cloned()
        {
            let token = sent.request.get_meta().get_progress_token();
            let mut calls = self.calls.lock();
            calls.retain(|_, call| !call.listener.events.is_closed());
            calls.insert(sent.id.clone(), OpenCall { listener, token, is_asking: false });
        }
    }

    /// Returns whether `rmcp` must see the notification too.
    fn notified(&self, notification: &ServerNotification) -> bool {
        match notification {
            ServerNotification::CancelledNotification(_)
            | ServerNotification::SubscriptionsAcknowledgedNotification(_) => return true,
            ServerNotification::ToolListChangedNotification(_) => self.tools_changed.notify_one(),
            ServerNotification::ProgressNotification(progress) => {
                let token = Some(&progress.params.progress_token);
                self.report(&describe(&progress.params), |call| call.token.as_ref() == token);
            }
            other if other.method() == "notifications/tasks/status" => {
                let status = &json!(other)["params"];
                if let Some(note) = status["statusMessage"].as_str()
                    && let task @ Some(_) = status["taskId"].as_str()
                {
                    self.report(note, |call| call.listener.task.as_deref() == task);
                }
            }
            _ => {}
        }
        false
    }

    /// Progress that a call has no room for is dropped, so that it holds up no other call.
    fn report(&self, note: &str, is_meant: impl Fn(&OpenCall) -> bool) {
        if let Some(call) = self.calls.lock().values().find(|call| is_meant(call))
            && call.listener.events.capacity() > RESERVED
        {
            let _ = call.listener.events.try_send(CallEvent::Progress(clip(note, NOTE_CHARS)));
        }
    }
}

fn describe(
    ProgressNotificationParam { progress, total, message, .. }: &ProgressNotificationParam,
) -> String {
    match (message.as_deref().filter(|message| !message.is_empty()), total) {
        (Some(message), Some(total)) => format!("{message} ({progress} of {total})"),
        (Some(message), None) => message.to_owned(),
        (None, Some(total)) => format!("Progress: {progress} of {total}"),
        (None, None) => format!("Progress: {progress}"),
    }
}

/// Takes notifications out of a transport as they come. `rmcp` would spawn a task for each, which
/// keeps neither their order nor a bound on their number.
pub(super) struct InboxTransport<T>(pub(super) T, pub(super) Arc<Inbox>);

impl<T: Transport<RoleClient>> Transport<RoleClient> for InboxTransport<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        self.1.sent(&message);
        self.0.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        while let Some(message) = self.0.receive().await {
            match &message {
                JsonRpcMessage::Notification(it) if !self.1.notified(&it.notification) => {}
                _ => return Some(message),
            }
        }
        self.1.end(McpError::Disconnected);
        None
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.0.close().await
    }
}
