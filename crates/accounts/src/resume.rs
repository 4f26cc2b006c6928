//! Has the tasks that wait for an account go on, by a message in their caller's name.

use std::collections::HashSet;

use duta_engine::store::DocumentQuery;
use duta_engine::{AgentCall, Caller, Engine};
use duta_types::{Message, Role, SendMessageRequest, Task, TaskStatusExt};

use crate::AccountError;
use crate::link::PendingLink;
use crate::provider::ServedProvider;
use crate::sign_in::stored_link;

/// The most other tasks that go on. Any more go on when their caller sends them a message.
const MAX_RESUMED: u16 = 100;

impl ServedProvider {
    /// Continues the task of the link that was `used`, and those of its caller's other live links.
    ///
    /// A model that is asked to wait often sends its call again. So of several writes with the same
    /// skill and input, only one goes on.
    pub(crate) async fn resume_tasks(
        &self,
        engine: &Engine,
        used: PendingLink,
        may_call: impl Fn(&Caller) -> bool,
    ) {
        let others = self.links_of(used.call.restore().caller.name()).await.unwrap_or_else(|error| {
            tracing::warn!(error = ?error.to_string(), "a caller's other waiting tasks were not found");
            Vec::new()
        });
        let (mut tasks, mut writes) = (HashSet::new(), HashSet::new());
        for link in [used].into_iter().chain(others.into_iter().rev()) {
            if tasks.insert(link.task_id.clone())
                && may_call(&link.call.restore().caller)
                && link.waiting_task(engine).await.is_some()
                && link.write.clone().is_none_or(|write| writes.insert(write))
            {
                link.continue_task(engine, "The account has been connected.").await;
            }
        }
    }

    /// The live links of `caller`, newest first.
    async fn links_of(&self, caller: &str) -> Result<Vec<PendingLink>, AccountError> {
        let collection = self.link_collection(caller);
        let query = DocumentQuery { collection, only_open: false, after: None, limit: MAX_RESUMED };
        let documents = self.store()?.documents(query).await?;
        let read = documents.iter().filter_map(|document| {
            self.settings.keys.decrypt(&document.key, &stored_link(document)?.content).ok()
        });
        Ok(read.collect())
    }
}

impl PendingLink {
    /// The link's task, if it still waits for an account.
    pub(crate) async fn waiting_task(&self, engine: &Engine) -> Option<Task> {
        let task = engine.get(&self.call.restore(), self.task_id.as_str().into()).await;
        task.ok().filter(|task| task.status.connect_link().is_some())
    }

    pub(crate) async fn continue_task(&self, engine: &Engine, text: &str) {
        let Some(task) = self.waiting_task(engine).await else { return };
        // If the caller continues the task first, this message must not be taken for its next answer.
        let messages = task.history.iter().filter(|message| message.role == Role::User).count();
        let call = AgentCall { expected_messages: Some(messages), ..self.call.restore() };
        let mut message = Message::user([text]);
        message.message_id = hex::encode(rand::random::<[u8; 16]>());
        message.task_id = task.id;
        let mut request = SendMessageRequest::from(message);
        request.configuration.return_immediately = true;
        if let Err(error) = engine.send(&call, request.into()).await {
            tracing::warn!(error = ?error.message(), "a task that waits for an account did not go on");
        }
    }

    pub(crate) async fn cancel_task(&self, engine: &Engine) {
        // This fails only if the task has ended, or is paid for and so can no longer be canceled.
        drop(engine.cancel(&self.call.restore(), self.task_id.as_str().into()).await);
    }
}
