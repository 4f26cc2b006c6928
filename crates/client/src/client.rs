//! The client and its operations.

use std::sync::Arc;

use duta_trust::audit::OutboundAuditor;
use duta_types::{
    AgentCard, AgentInterface, CancelTaskRequest, ErrorKind, ErrorKindExt, Generation,
    GetTaskRequest, ListTaskPushNotificationConfigsRequest,
    ListTaskPushNotificationConfigsResponse, ListTasksRequest, ListTasksResponse, Request,
    Response, Role, SendMessageRequest, SendMessageResponse, StreamResponse,
    SubscribeToTaskRequest, Task, TaskPushNotificationConfig, TaskPushNotificationConfigRequest,
    Trace,
};

use crate::follow::TaskFollower;
use crate::state::ClientState;
use crate::{
    ClientBuilder, ClientBuilderExt, ClientError, ClientErrorExt, ClientExt, Events, fresh_id,
};

/// A client of one agent. Clones share their connections.
///
/// Waiting for a task has no time limit. Drop the future to stop waiting; the task goes on.
#[derive(Clone, Debug)]
pub struct Client(pub(crate) Arc<ClientState>);

impl Client {
    /// Connects with the default options. See [`builder`](Self::builder).
    pub async fn connect(agent: impl AsRef<str>) -> Result<Self, ClientError> {
        Self::builder(agent).connect().await
    }

    /// Starts from a host, an origin, the URL of an agent or of its card, or a card's file.
    pub fn builder(agent: impl AsRef<str>) -> ClientBuilder {
        ClientBuilder::new(agent.as_ref())
    }

    /// The agent's card.
    pub fn card(&self) -> &AgentCard {
        &self.0.peer().card
    }

    /// The interface of the card that is in use. It changes if one fails and another answers.
    pub fn interface(&self) -> &AgentInterface {
        self.0.peer().interface()
    }

    /// Those of the extensions asked for that the agent has said it activated, in any reply so far.
    pub fn activated_extensions(&self) -> Vec<String> {
        self.0.activated.list()
    }

    /// A client on the same connections, whose calls carry this
    /// [W3C trace context](https://www.w3.org/TR/trace-context/). A malformed part is not sent.
    pub fn in_trace(
        &self,
        traceparent: &str,
        tracestate: Option<&str>,
    ) -> Result<Self, ClientError> {
        self.with_options(|own| own.traced(Trace::parse(traceparent, tracestate)))
    }

    /// A client on the same connections, for the calls that an agent makes in its `&Turn`. They carry
    /// the task's trace, and each message and cancel goes in the server's audit trail.
    ///
    /// A message that cannot be recorded is not sent: it is [`Unrecorded`](crate::ClientErrorKind::Unrecorded).
    pub fn for_turn(&self, turn: impl Into<OutboundAuditor>) -> Result<Self, ClientError> {
        self.with_options(|own| own.audited_by(turn.into()))
    }

    /// Sends a message and, unless it asks to return immediately, waits until its task has ended
    /// or paused. An agent that answers earlier than that is polled.
    ///
    /// The message is sent again only if it cannot have run. Otherwise a lost answer is
    /// [`OutcomeUnknown`](crate::ClientErrorKind::OutcomeUnknown).
    pub async fn send(
        &self,
        request: impl Into<SendMessageRequest>,
    ) -> Result<SendMessageResponse, ClientError> {
        let request = with_defaults(request.into());
        let (waits, mut get) = (!request.configuration.return_immediately, get_request(&request));
        let message_id = request.message.message_id.clone();
        match self.send_once(request).await? {
            SendMessageResponse::Task(mut task) if waits && !task.status.state.is_settled() => {
                get.id.clone_from(&task.id);
                let mut follower = TaskFollower::polling(self, get);
                let known = format!("the agent started the task {}", task.id);
                // A bare `Unreachable` or `NoToken` would tell the caller that nothing was sent.
                let lost = |error: ClientError| match error.is_transient() || error.never_ran() {
                    true => error.outcome_unknown(&known).of_message(&message_id),
                    false => error,
                };
                while let Some(event) = follower.next().await.map_err(lost)? {
                    task.apply(event);
                }
                Ok(SendMessageResponse::Task(task))
            }
            reply => Ok(reply),
        }
    }

    /// Sends a message and follows what comes of it. An agent that cannot stream is polled.
    pub async fn stream(
        &self,
        request: impl Into<SendMessageRequest>,
    ) -> Result<Events, ClientError> {
        let mut request = with_defaults(request.into());
        let get = get_request(&request);
        if self.streams() {
            let streaming = Request::SendStreamingMessage(request.clone());
            match TaskFollower::open(self, streaming, get.clone()).await {
                // Both errors mean that no work was started, so the message can be sent without
                // streaming.
                Err(error)
                    if matches!(
                        error.protocol(),
                        Some(ErrorKind::MethodNotFound | ErrorKind::UnsupportedOperation)
                    ) => {}
                Err(error) => {
                    let task = self.await_accepted_task(&request, error).await?;
                    return Ok(self.polled(StreamResponse::Task(task), get));
                }
                Ok(opened) => {
                    let (first, rest) = opened.expect("only a subscription opens with no event");
                    return Ok(Events::new(first, rest));
                }
            }
        }
        // An early answer to a follow-up may still show the pause that the follow-up ends.
        request.configuration.return_immediately = request.message.task_id.is_empty();
        Ok(self.polled(self.send_once(request).await?.into(), get))
    }

    /// Follows a task, starting with the task as it stands. That is all, if it has ended.
    ///
    /// With a `last_seen_generation`, an agent of A2A 1.1 may start with the next change instead.
    pub async fn subscribe(
        &self,
        request: impl Into<SubscribeToTaskRequest>,
    ) -> Result<Events, ClientError> {
        let request = request.into();
        let mut get = GetTaskRequest::from(request.id.as_str());
        get.tenant.clone_from(&request.tenant);
        let next = request.last_seen_generation.map(|seen| Generation(seen.0.saturating_add(1)));
        if self.streams() {
            match TaskFollower::open(self, Request::SubscribeToTask(request), get.clone()).await {
                Ok(Some((first, rest)))
                    if matches!(first, StreamResponse::Task(_))
                        || next.is_some() && first.generation() == next =>
                {
                    return Ok(Events::new(first, rest));
                }
                // A gateway may give up on streams alone.
                Err(error) if error.protocol() == Some(ErrorKind::Unavailable) => {}
                Err(error) if error.protocol().is_none_or(ErrorKind::is_http_error) => {
                    return Err(error);
                }
                // Agents refuse an ended task in many ways, and some refuse every subscription.
                _ => tracing::debug!("the subscription brought no task, so polling"),
            }
        }
        self.poll(get).await
    }

    /// Follows a task by reading it again and again, until it has ended or paused. Each event is
    /// the whole task.
    pub async fn poll(&self, request: impl Into<GetTaskRequest>) -> Result<Events, ClientError> {
        let mut request = request.into();
        let first = self.get_task(request.clone()).await?;
        request.current_generation = None;
        Ok(self.polled(StreamResponse::Task(first), request))
    }

    /// Reads a task.
    pub async fn get_task(&self, request: impl Into<GetTaskRequest>) -> Result<Task, ClientError> {
        self.task_call(Request::GetTask(request.into())).await
    }

    /// Reads a page of the caller's tasks. A2A 0.3 cannot.
    pub async fn list_tasks(
        &self,
        request: ListTasksRequest,
    ) -> Result<ListTasksResponse, ClientError> {
        match self.0.call(Request::ListTasks(request)).await? {
            Response::Tasks(page) => Ok(page),
            _ => Err(ClientError::invalid_reply("the result is not a list of tasks")),
        }
    }

    /// Cancels a task.
    pub async fn cancel_task(
        &self,
        request: impl Into<CancelTaskRequest>,
    ) -> Result<Task, ClientError> {
        self.task_call(Request::CancelTask(request.into())).await
    }

    /// Adds a webhook to the task that `config` names, and returns it with its id.
    pub async fn create_push_config(
        &self,
        config: TaskPushNotificationConfig,
    ) -> Result<TaskPushNotificationConfig, ClientError> {
        self.push_call(Request::CreatePushConfig(config)).await
    }

    /// Reads one of a task's webhooks.
    pub async fn get_push_config(
        &self,
        task_id: &str,
        id: &str,
    ) -> Result<TaskPushNotificationConfig, ClientError> {
        self.push_call(Request::GetPushConfig(TaskPushNotificationConfigRequest::new(task_id, id)))
            .await
    }

    /// Reads a page of a task's webhooks.
    pub async fn list_push_configs(
        &self,
        request: impl Into<ListTaskPushNotificationConfigsRequest>,
    ) -> Result<ListTaskPushNotificationConfigsResponse, ClientError> {
        match self.0.call(Request::ListPushConfigs(request.into())).await? {
            Response::PushConfigs(page) => Ok(page),
            _ => Err(ClientError::invalid_reply("the result is not a list of webhooks")),
        }
    }

    /// Deletes one of a task's webhooks.
    pub async fn delete_push_config(&self, task_id: &str, id: &str) -> Result<(), ClientError> {
        let request = TaskPushNotificationConfigRequest::new(task_id, id);
        self.0.call(Request::DeletePushConfig(request)).await.map(drop)
    }

    /// Reads the card that the agent shows to this caller once signed in.
    pub async fn extended_card(&self) -> Result<AgentCard, ClientError> {
        match self.0.call(Request::GetExtendedAgentCard(Default::default())).await? {
            Response::Card(card) => Ok(*card),
            _ => Err(ClientError::invalid_reply("the result is not a card")),
        }
    }

    /// Reads the file at a part's URL. The agent chose that address, so it must be public or
    /// [allowed](ClientBuilder::egress_allow), and it gets no credentials.
    pub async fn fetch_file(&self, url: &str) -> Result<Vec<u8>, ClientError> {
        crate::file::fetch(&self.0.connector, url, self.0.options.max_reply).await
    }

    async fn push_call(&self, request: Request) -> Result<TaskPushNotificationConfig, ClientError> {
        match self.0.call(request).await? {
            Response::PushConfig(config) if !config.url.is_empty() => Ok(config),
            _ => Err(ClientError::invalid_reply("the result is not a webhook")),
        }
    }

    async fn send_once(
        &self,
        request: SendMessageRequest,
    ) -> Result<SendMessageResponse, ClientError> {
        match self.0.call(Request::SendMessage(request.clone())).await {
            Ok(Response::Sent(SendMessageResponse::Task(task))) if task.id.is_empty() => {
                Err(ClientError::invalid_reply("the task has no id"))
            }
            Ok(Response::Sent(reply)) => Ok(reply),
            Ok(_) => Err(ClientError::invalid_reply("the result is neither a task nor a message")),
            Err(error) => {
                self.await_accepted_task(&request, error).await.map(SendMessageResponse::Task)
            }
        }
    }

    /// The task that `error` says was started, once the agent is back to show it, or else `error`.
    async fn await_accepted_task(
        &self,
        send: &SendMessageRequest,
        error: ClientError,
    ) -> Result<Task, ClientError> {
        let Some(id) = error.accepted_task() else { return Err(error) };
        tracing::warn!(
            "the agent cannot answer now, but has accepted the task {id}; waiting for it"
        );
        let mut get = get_request(send);
        get.id = id.to_owned();
        // A follow-up that was never stored leaves its task in the pause from before.
        let has_it = |task: &Task| {
            send.message.task_id.is_empty()
                || !task.status.state.is_interrupted()
                || task.history.iter().any(|it| it.message_id == send.message.message_id)
        };
        match Box::pin(TaskFollower::polling(self, get).next()).await {
            Ok(Some(StreamResponse::Task(task))) if has_it(&task) => Ok(task),
            _ => Err(error),
        }
    }

    async fn task_call(&self, request: Request) -> Result<Task, ClientError> {
        match self.0.call(request).await? {
            // Every field may be left out, so any object at all reads as a task with no id.
            Response::Task(task) if !task.id.is_empty() => Ok(task),
            _ => Err(ClientError::invalid_reply("the result is not a task")),
        }
    }

    fn polled(&self, first: StreamResponse, get: GetTaskRequest) -> Events {
        let mut follower = TaskFollower::polling(self, get);
        follower.observe(&first);
        Events::new(first, follower)
    }

    fn streams(&self) -> bool {
        self.card().capabilities.streaming == Some(true)
    }
}

/// Fills in the fields that every message needs, where the caller has left them out.
fn with_defaults(mut request: SendMessageRequest) -> SendMessageRequest {
    if request.message.message_id.is_empty() {
        request.message.message_id = fresh_id();
    }
    if request.message.role == Role::Unspecified {
        request.message.role = Role::User;
    }
    request
}

/// The request that reads the task of a send. Its id is known beforehand only for a follow-up.
fn get_request(send: &SendMessageRequest) -> GetTaskRequest {
    let mut get = GetTaskRequest::from(send.message.task_id.as_str());
    get.tenant.clone_from(&send.tenant);
    get.history_length = send.configuration.history_length;
    get.timeline_length = send.configuration.timeline_length;
    get
}
