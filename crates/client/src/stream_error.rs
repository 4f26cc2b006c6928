//! An error that an agent sent in mid-stream. Its task may go on, so the error ends nothing, and its
//! text is shown as the task's status until the agent has something newer to say.

use duta_types::{
    ErrorKindExt, Message, StreamResponse, StreamResponseExt, TaskState, TaskStatus,
    TaskStatusUpdateEvent,
};

use crate::{ClientError, ClientErrorExt, fresh_id};

/// What is kept of a task's events, in order to show such an error among them.
#[derive(Default)]
pub(crate) struct StreamErrorTracker {
    /// The last error, unless a stream has brought news since.
    error: Option<ClientError>,
    /// The status message that shows it.
    status_message: Option<Message>,
    context_id: String,
    /// The id of the agent's own last status message.
    last_message_id: Option<String>,
}

impl StreamErrorTracker {
    /// Keeps `error`, and returns the update that shows it. A refusal, such as that of a server
    /// that is stopping, is about the connection and not the task, and has no update.
    pub(crate) fn report(
        &mut self,
        error: &ClientError,
        task_id: &str,
        state: TaskState,
    ) -> Option<StreamResponse> {
        let text = error.stream_error()?;
        let earlier = self.error.replace(error.clone());
        let is_repeat = earlier.is_some_and(|earlier| earlier.stream_error() == Some(text));
        if is_repeat || state.is_settled() || error.protocol()?.is_http_error() {
            return None;
        }
        let mut status_message =
            Message::agent([format!("The agent's stream reported an error: {text}")]);
        status_message.message_id = fresh_id();
        self.status_message = Some(status_message);
        let status = TaskStatus::new(state, self.status_message.clone(), None);
        let update = TaskStatusUpdateEvent::new(task_id.into(), self.context_id.clone(), status);
        Some(StreamResponse::StatusUpdate(update))
    }

    /// Takes in an event of the agent's. A whole task that says nothing newer gets the error as its status.
    pub(crate) fn annotate(&mut self, event: &mut StreamResponse) {
        if let Some((_, context_id)) = event.ids().filter(|_| self.context_id.is_empty()) {
            self.context_id = context_id.to_owned();
        }
        let status = match event {
            StreamResponse::Task(task) => &mut task.status,
            StreamResponse::StatusUpdate(update) => &mut update.status,
            _ => return self.forget(),
        };
        let message_id = status.message.as_ref().map(|message| message.message_id.clone());
        let is_news = message_id.is_some()
            && (message_id != self.last_message_id || status.state.is_settled());
        let has_gone_on = status.state.is_settled() && status.state != TaskState::Failed;
        self.last_message_id = message_id;
        if is_news || has_gone_on {
            self.forget();
        } else if self.status_message.is_some() {
            status.message.clone_from(&self.status_message);
        }
    }

    /// `error`, which ends the following, with the text of the agent's earlier one.
    pub(crate) fn explain(&self, error: ClientError) -> ClientError {
        match self.error.as_ref().and_then(ClientErrorExt::stream_error) {
            Some(text) if error.stream_error().is_none() => error.after_stream_error(text),
            _ => error,
        }
    }

    fn forget(&mut self) {
        (self.error, self.status_message) = (None, None);
    }
}
