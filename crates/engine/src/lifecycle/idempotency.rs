//! Recognises a message with effects when it comes again, and answers it with its first task.

use std::time::Duration;

use duta_types::{Error, ErrorExt, ErrorKind, SendMessageRequest, Task, Timestamp};

use super::subscribe::Subscription;
use super::{AgentCall, Engine};
use crate::ext::*;
use crate::log::{MessageIdentity, fold_all, stated_skill};
use crate::store::{FORMAT_1_MARKER, IdempotencyKey, StoreError};
use crate::{Store, TaskId};

/// A key in the metadata of the task that answers a message. It says that the message had come
/// before, and that this is the task of its first copy.
pub const REPEAT: &str = "duta/repeat";

/// How long a message with effects is recognised when it comes again.
const REPEAT_WINDOW: Duration = Duration::from_secs(24 * 60 * 60);

/// What makes `request` the same as an earlier request. For a new task, that includes the `planned`
/// skill. A follow-up must be recognised before it can be planned, so the skill that it states is
/// used instead.
fn identity<'a>(
    call: &'a AgentCall,
    request: &'a SendMessageRequest,
    planned: Option<&str>,
) -> MessageIdentity<'a> {
    let skill = match request.message.task_id.is_empty() {
        true => planned.map(str::to_owned),
        false => stated_skill([&request.message.metadata, &request.metadata]),
    };
    MessageIdentity {
        agent: &call.agent,
        owner: call.caller.owner(),
        message: &request.message,
        idempotency_key: call.idempotency_key.as_deref(),
        skill,
    }
}

/// The idempotency key that keeps `request` from having its effects twice. A sender who cannot be
/// told from others gets none, or another sender's message could be answered with this sender's
/// task.
pub(super) fn key_for(
    call: &AgentCall,
    request: &SendMessageRequest,
    skill: Option<&str>,
) -> Option<IdempotencyKey> {
    (!call.caller.is_shared()).then(|| IdempotencyKey {
        digest: identity(call, request, skill).digest(),
        expires: Timestamp::now().after(REPEAT_WINDOW),
    })
}

impl Engine {
    /// The task that holds the idempotency key with this digest now.
    pub(super) async fn key_holder(&self, digest: [u8; 32]) -> Result<Option<TaskId>, StoreError> {
        self.0.store.idempotency_key_holder(digest, Timestamp::now()).await
    }

    /// The task that an earlier copy of this follow-up has continued.
    pub(super) async fn continued_by(
        &self,
        call: &AgentCall,
        request: &SendMessageRequest,
    ) -> Result<Option<TaskId>, StoreError> {
        let Some(key) = key_for(call, request, None) else { return Ok(None) };
        match self.key_holder(key.digest).await? {
            None => self.key_holder_in_format_1(call, request, None).await,
            first => Ok(first),
        }
    }

    /// Whether the store may have idempotency keys from format 1, whose digests leave the skill
    /// out.
    pub(super) fn has_format_1_keys(&self) -> bool {
        self.0.format_1_keys_end.is_some_and(|end| Timestamp::now() < end)
    }

    /// The task that a copy of `request` started before the store was migrated from format 1.
    pub(super) async fn key_holder_in_format_1(
        &self,
        call: &AgentCall,
        request: &SendMessageRequest,
        planned: Option<&str>,
    ) -> Result<Option<TaskId>, StoreError> {
        let mut identity = identity(call, request, planned);
        let Some(skill) = identity.skill.take().filter(|_| self.has_format_1_keys()) else {
            return Ok(None);
        };
        let Some(first) = self.key_holder(identity.digest()).await? else {
            return Ok(None);
        };
        // The request counts as a copy unless the stored message itself names another skill.
        let stored = self.0.store.load(first).await?;
        let history = stored.map(fold_all).transpose()?.map(|task| task.history);
        let mut copies = history.iter().flatten();
        let copy = copies.find(|it| it.message_id == request.message.message_id);
        let stated = copy.and_then(|copy| stated_skill([&copy.metadata]));
        Ok(stated.is_none_or(|stated| stated == skill).then_some(first))
    }

    /// Reads a task that another writer has. With `wait`, this returns once the task has ended or
    /// paused.
    pub(super) async fn await_task(
        &self,
        call: &AgentCall,
        id: TaskId,
        wait: bool,
    ) -> Result<Task, Error> {
        let mut subscription = self.follow_repeat(call, id).await?;
        let mut task = Task::default();
        while let Some(next) = subscription.next().await {
            task.apply(next.map_err(|error| with_accepted_task(error, id))?.event);
            if !wait || task.status.state.is_settled() {
                break;
            }
        }
        Ok(task)
    }

    pub(super) async fn follow_repeat(
        &self,
        call: &AgentCall,
        id: TaskId,
    ) -> Result<Subscription, Error> {
        self.follow_turn(call, id).await.map_err(|error| match error.kind() {
            ErrorKind::TaskNotFound => Error::new(
                ErrorKind::TaskNotFound,
                format!("this message has already run, as task {id}, which is no longer kept"),
            ),
            _ => with_accepted_task(error, id),
        })
    }
}

/// A time by which the idempotency keys that `store` has from format 1 will have expired, if it has
/// any.
pub(super) async fn format_1_keys_end(store: &dyn Store) -> Result<Option<Timestamp>, StoreError> {
    let now = Timestamp::now();
    Ok(store.idempotency_key_holder(FORMAT_1_MARKER, now).await?.map(|_| now.after(REPEAT_WINDOW)))
}

/// Says in the reply, and not in the store, that nothing was run for this message.
pub(super) fn mark_as_repeat(task: &mut Task) {
    task.metadata.insert(REPEAT.to_owned(), serde_json::Value::Bool(true).into());
}

fn with_accepted_task(error: Error, id: TaskId) -> Error {
    match error.kind() {
        ErrorKind::Unavailable => error.with_accepted_task(&id.to_string()),
        _ => error,
    }
}
