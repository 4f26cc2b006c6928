//! Runs an [`Agent`] in a unit test, with no port and no file.

use std::fmt;
use std::net::Ipv4Addr;
use std::sync::Arc;

use duta_engine::ext::CallerExt;
use duta_engine::{Agent, AgentCall, Caller};
use duta_server::{Service, ServiceExt};
use duta_types::{
    CancelTaskRequest, Error, GetTaskRequest, SendMessageRequest, SendMessageResponse, Task,
};

use crate::Server;

const AGENT_NAME: &str = "agent";

/// An [`Agent`] that runs on the real engine, with a store in memory.
///
/// Policies, rules, follow-ups and cancellation work as they do on a server. HTTP is left out, and with
/// it the checking of credentials, rate limits, media types and extensions. Calls come from the caller
/// `local`, who has every scope, unless [`signed_in`](Self::signed_in) or
/// [`anonymous`](Self::anonymous) names another.
#[derive(Clone)]
pub struct TestAgent {
    service: Service,
    caller: Caller,
    /// Shared by all clones, and dropped with the last.
    _shutdown: Arc<ShutdownOnDrop>,
}

struct ShutdownOnDrop(Service);

impl TestAgent {
    /// Starts `agent` with no tasks.
    ///
    /// # Panics
    ///
    /// If a server would refuse the agent, as it does one with two skills of the same id.
    pub async fn start(agent: impl Agent) -> Self {
        let service = Server::named(AGENT_NAME, agent).in_memory().for_test().service().await;
        let service = service.unwrap_or_else(|error| panic!("the agent cannot be served: {error}"));
        let _shutdown = Arc::new(ShutdownOnDrop(service.clone()));
        Self { service, caller: Caller::local(), _shutdown }
    }

    /// The same agent and tasks, as the holder of the API key `name` with these scopes sees them.
    #[must_use]
    pub fn signed_in(&self, name: &str, scopes: &[&str]) -> Self {
        let scopes = scopes.iter().map(|scope| (*scope).to_owned()).collect();
        Self { caller: Caller::with_key(name, scopes), ..self.clone() }
    }

    /// The same agent and tasks, as a caller with no credential sees them on a public server.
    #[must_use]
    pub fn anonymous(&self) -> Self {
        Self { caller: Caller::anonymous(Ipv4Addr::LOCALHOST.into()), ..self.clone() }
    }

    /// Sends a message, and waits until its task ends or pauses.
    ///
    /// # Panics
    ///
    /// If the message is refused, or gets a reply with no task. Use [`try_send`](Self::try_send) to
    /// test those cases.
    pub async fn send(&self, request: impl Into<SendMessageRequest>) -> Task {
        match self.try_send(request).await {
            Ok(SendMessageResponse::Task(task)) => task,
            Ok(reply) => panic!("the agent replied with no task: {}", reply.text()),
            Err(error) => panic!("the message was refused: {error}"),
        }
    }

    /// Continues `task` with a message. It waits and panics as [`send`](Self::send) does.
    pub async fn reply(&self, task: &Task, request: impl Into<SendMessageRequest>) -> Task {
        let mut request = request.into();
        request.message.task_id.clone_from(&task.id);
        self.send(request).await
    }

    /// Sends a message, and returns whatever a client would get.
    pub async fn try_send(
        &self,
        request: impl Into<SendMessageRequest>,
    ) -> Result<SendMessageResponse, Error> {
        self.service.engine().send(&self.call(), Box::new(request.into())).await
    }

    /// Reads a task.
    pub async fn get_task(&self, request: impl Into<GetTaskRequest>) -> Result<Task, Error> {
        self.service.engine().get(&self.call(), request.into()).await
    }

    /// Cancels a task.
    pub async fn cancel_task(&self, request: impl Into<CancelTaskRequest>) -> Result<Task, Error> {
        self.service.engine().cancel(&self.call(), request.into()).await
    }

    fn call(&self) -> AgentCall {
        AgentCall::new(AGENT_NAME.into(), self.caller.clone())
    }
}

impl fmt::Debug for TestAgent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestAgent").field("caller", &self.caller.name()).finish_non_exhaustive()
    }
}

impl Drop for ShutdownOnDrop {
    fn drop(&mut self) {
        // If the runtime is gone, the engine's background work has ended with it.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let service = self.0.clone();
            runtime.spawn(async move { service.shut_down().await });
        }
    }
}
