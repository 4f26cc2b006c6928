//! `GetTask` and `ListTasks`.

use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use duta_types::{
    Error, Generation, GetTaskRequest, Json, ListTasksRequest, ListTasksResponse, Role, Task,
    TaskState, Timestamp,
};

use super::{AgentCall, Engine, parse_id};
use crate::TaskId;
use crate::ext::*;
use crate::log::TaskNotes;
use crate::store::{TaskHead, TaskPage, TaskQuery};

const DEFAULT_PAGE_SIZE: i32 = 50;
/// A page of large tasks is cut short, which the specification allows.
const PAGE_BYTES: usize = 16 << 20;
/// The longest wait for a task to change. Proxies and clients commonly give up after 30 s.
const LONG_POLL: Duration = Duration::from_secs(25);

impl Engine {
    /// Reads a task.
    pub async fn get(&self, call: &AgentCall, request: GetTaskRequest) -> Result<Task, Error> {
        let view = call.view().limited(request.history_length, request.timeline_length);
        Ok(view.task(self.find(call, &request.id).await?)?)
    }

    /// Waits a while for a task to pass `generation`, if it still can. Such a wait counts among its
    /// caller's streams, and a caller who has no room for one does not wait.
    pub async fn wait_for_change(
        &self,
        call: &AgentCall,
        id: &str,
        Generation(generation): Generation,
    ) -> Result<(), Error> {
        let Ok(_permit) = self.0.streams.acquire(call.caller.owner()) else { return Ok(()) };
        let feed = self.0.live_tasks.get(parse_id(id)?.key).follow();
        let head = self.find_head(call, id).await?;
        if head.last <= generation && !head.state.is_terminal() {
            let change = feed.wait_for(|feed| (feed.last > generation).then_some(()));
            let change = self.0.draining.run_until_cancelled(change);
            let _ = tokio::time::timeout(LONG_POLL, change).await;
        }
        Ok(())
    }

    /// The task as the caller's version shows it at the event numbered `upto`. A running turn holds
    /// `task` only as A2A 1.0 shows it, and that is the answer if the store cannot be read.
    pub(super) async fn in_version(&self, call: &AgentCall, task: Task, upto: u64) -> Task {
        if !call.view().has_generations() {
            return task;
        }
        let stored = Box::pin(self.find(call, &task.id)).await.ok();
        stored.and_then(|stored| call.view().task_at(stored, upto).ok()).map_or(task, |it| it.0)
    }

    pub(crate) async fn bookmark(&self, call: &AgentCall, id: &str) -> Option<Json> {
        TaskNotes::decode(&self.find_head(call, id).await.ok()?.notes).ok()?.bookmark
    }

    /// Lists the tasks that the caller may see. Callers who cannot be told apart get an empty list.
    pub async fn list(
        &self,
        call: &AgentCall,
        request: ListTasksRequest,
    ) -> Result<ListTasksResponse, Error> {
        self.list_of_owner(call, request, false).await
    }

    /// The id of the caller's unfinished task in `context` whose last message from the caller has an
    /// id that starts with `prefix`. This serves a caller who never learnt the task's id.
    pub async fn find_by_message_id(
        &self,
        call: &AgentCall,
        context: &str,
        prefix: &str,
    ) -> Result<Option<String>, Error> {
        let is_match = |task: &Task| {
            let last = task.history.iter().rfind(|message| message.role == Role::User);
            last.is_some_and(|message| message.message_id.starts_with(prefix))
        };
        for state in [TaskState::Submitted, TaskState::Working, TaskState::AuthRequired] {
            let mut request = ListTasksRequest::default();
            (request.context_id, request.status) = (context.to_owned(), state);
            loop {
                let page = self.list_of_owner(call, request.clone(), true).await?;
                if let Some(task) = page.tasks.into_iter().find(is_match) {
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

    /// Lists the tasks of the caller's owner. With `by_address`, that includes an anonymous
    /// caller's, whose list must not be shown to it.
    async fn list_of_owner(
        &self,
        call: &AgentCall,
        request: ListTasksRequest,
        by_address: bool,
    ) -> Result<ListTasksResponse, Error> {
        let mut response = ListTasksResponse::default();
        response.page_size = request.page_size.unwrap_or(DEFAULT_PAGE_SIZE);
        let opener = TaskId::parse(&request.context_id).map(|id| id.key);
        let query = TaskQuery {
            agent: call.agent.clone(),
            owner: call.caller.owner().clone(),
            granted: self.granted(call),
            context: (!request.context_id.is_empty()).then_some((request.context_id, opener)),
            state: Some(request.status).filter(|state| *state != TaskState::Unspecified),
            since: request.status_timestamp_after,
            after: read_token(&request.page_token)?,
            limit: usize::try_from(response.page_size).unwrap_or_default(),
            budget: PAGE_BYTES,
            with_artifacts: request.include_artifacts == Some(true),
        };
        if call.caller.is_shared() && !by_address {
            return Ok(response);
        }
        let read = |room| self.0.store.list_within(query.clone(), room);
        let TaskPage { tasks, more, total } = self.reservation(call).try_read(read).await?;
        response.total_size = i32::try_from(total).unwrap_or(i32::MAX);
        if let Some(last) = tasks.last().filter(|_| more) {
            response.next_page_token = write_token(&last.head);
        }
        let view = call.view().limited(request.history_length, request.timeline_length);
        // A replica of format 1 may have written to a task and indexed it without its scopes.
        for stored in tasks.into_iter().filter(|stored| self.may_see(call, &stored.head)) {
            let mut task = view.task(stored)?;
            if request.include_artifacts != Some(true) {
                task.artifacts = Vec::new();
            }
            response.tasks.push(task);
        }
        Ok(response)
    }
}

/// A page token is a position in the order and not a row, so it outlives the task that it came
/// from.
fn write_token(head: &TaskHead) -> String {
    URL_SAFE_NO_PAD.encode(format!("{}.{}", head.time.millis(), head.id.key))
}

fn read_token(token: &str) -> Result<Option<(Timestamp, u64)>, Error> {
    if token.is_empty() {
        return Ok(None);
    }
    let position = || {
        let text = String::from_utf8(URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
        let (time, key) = text.split_once('.')?;
        Some((Timestamp::from_millis(time.parse().ok()?), key.parse().ok()?))
    };
    position()
        .map(Some)
        .ok_or_else(|| Error::field("pageToken", "is not the nextPageToken of a page"))
}
