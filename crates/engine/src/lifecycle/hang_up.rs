//! What becomes of a turn whose caller's connection has closed, on a binding where that matters.

use duta_types::{CancelTaskRequest, Error, ListTasksRequest, Role, Task, TaskState};

use super::{Call, Engine};
use crate::log::Notes;

#[doc(hidden)]
impl Engine {
    /// Cancels a task if the turn that it is running has no effects. Any other turn goes on, since
    /// stopping it halfway could leave only some of them.
    pub async fn cancel_if_read_only(
        &self,
        call: &Call,
        request: CancelTaskRequest,
    ) -> Result<(), Error> {
        let head = self.find_head(call, &request.id).await?;
        if Notes::decode(&head.notes)?.run.is_some_and(|run| run.read_only) {
            self.cancel(call, request).await?;
        }
        Ok(())
    }

    /// The id of the caller's unfinished task in `context`, whose last message from that caller
    /// has an id that starts with `prefix`. It is for a caller who never learnt the task's id.
    pub async fn task_of_message(
        &self,
        call: &Call,
        context: &str,
        prefix: &str,
    ) -> Result<Option<String>, Error> {
        let is_meant = |task: &Task| {
            let last = task.history.iter().rfind(|message| message.role == Role::User);
            last.is_some_and(|message| message.message_id.starts_with(prefix))
        };
        for state in [TaskState::Working, TaskState::AuthRequired] {
            let mut request = ListTasksRequest::default();
            (request.context_id, request.status) = (context.to_owned(), state);
            loop {
                let page = self.list_of_owner(call, request.clone(), true).await?;
                if let Some(task) = page.tasks.into_iter().find(is_meant) {
                    return Ok(Some(task.id));
                }
                if page.next_page_token.is_empty() {
                    break;
                }
                request.page_token = page.next_page_token;
            }
        }
        Ok(None)
    }
}
