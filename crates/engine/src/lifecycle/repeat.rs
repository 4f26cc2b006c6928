//! Knowing a message with effects when it comes again, and answering it with its first task.

use std::time::Duration;

use duta_types::{Error, ErrorKind, SendMessageRequest, Task, Timestamp};

use super::subscribe::Subscription;
use super::{Call, Engine};
use crate::TaskId;
use crate::log::{Identity, fold, stated_skill};
use crate::store::{FORMAT_1_MARKER, IdempotencyKey, StoreError};

/// How long a message with effects is recognised when it comes again.
const REPEAT_WINDOW: Duration = Duration::from_secs(24 * 60 * 60);

/// What makes `request` the same as an earlier one. The `planned` skill counts for a new task. A
/// follow-up must be known again before it can be planned, so there the skill that it states does.
fn identity<'a>(
    call: &'a Call,
    request: &'a SendMessageRequest,
    planned: Option<&str>,
) -> Identity<'a> {
    let skill = match request.message.task_id.is_empty() {
        true => planned.map(str::to_owned),
        false => stated_skill([&request.message.metadata, &request.metadata]),
    };
    Identity {
        agent: &call.agent,
        owner: call.caller.owner(),
        message: &request.message,
        idempotency_key: call.idempotency_key.as_deref(),
        skill,
    }
}

/// What keeps `request` from having its effects twice. A sender who cannot be told from others
/// gets none, or another's message could be answered with this one's task.
pub(super) fn claim(
    call: &Call,
    request: &SendMessageRequest,
    skill: Option<&str>,
) -> Option<IdempotencyKey> {
    (!call.caller.is_shared()).then(|| IdempotencyKey {
        digest: identity(call, request, skill).digest(),
        expires: Timestamp::now().after(REPEAT_WINDOW),
    })
}

impl Engine {
    /// The task that an earlier copy of this follow-up has continued.
    pub(super) async fn continued_by(
        &self,
        call: &Call,
        request: &SendMessageRequest,
    ) -> Result<Option<TaskId>, StoreError> {
        let Some(claim) = claim(call, request, None) else { return Ok(None) };
        match self.0.store.idempotency_key_holder(claim.digest, Timestamp::now()).await? {
            None => self.claimed_in_format_1(call, request, None).await,
            first => Ok(first),
        }
    }

    /// Whether the store may have claims of format 1, whose digests leave the skill out.
    pub(super) fn has_format_1_claims(&self) -> bool {
        self.0.format_1_claims_end.is_some_and(|end| Timestamp::now() < end)
    }

    /// The task that a copy of `request` started before the store was migrated from format 1.
    pub(super) async fn claimed_in_format_1(
        &self,
        call: &Call,
        request: &SendMessageRequest,
        planned: Option<&str>,
    ) -> Result<Option<TaskId>, StoreError> {
        let mut identity = identity(call, request, planned);
        let Some(skill) = identity.skill.take().filter(|_| self.has_format_1_claims()) else {
            return Ok(None);
        };
        let Some(first) =
            self.0.store.idempotency_key_holder(identity.digest(), Timestamp::now()).await?
        else {
            return Ok(None);
        };
        // It counts as a copy unless the stored message itself names another skill.
        let stored = self.0.store.load(first).await?;
        let history = stored.map(|it| fold(it, u64::MAX)).transpose()?.map(|(it, _)| it.history);
        let mut copies = history.iter().flatten();
        let copy = copies.find(|it| it.message_id == request.message.message_id);
        let stated = copy.and_then(|copy| stated_skill([&copy.metadata]));
        Ok(stated.is_none_or(|stated| stated == skill).then_some(first))
    }

    /// The task that an earlier copy of a message started, once it has settled if `wait`.
    pub(super) async fn rejoin(&self, call: &Call, id: TaskId, wait: bool) -> Result<Task, Error> {
        let mut subscription = self.follow_repeat(call, id).await?;
        let mut task = Task::default();
        while let Some(delivery) = subscription.next().await {
            task.apply(delivery.map_err(|error| accepted(error, id))?.event);
            if !wait || task.status.state.is_settled() {
                break;
            }
        }
        Ok(task)
    }

    pub(super) async fn follow_repeat(
        &self,
        call: &Call,
        id: TaskId,
    ) -> Result<Subscription, Error> {
        self.follow_turn(call, id).await.map_err(|error| match error.kind() {
            ErrorKind::TaskNotFound => Error::new(
                ErrorKind::TaskNotFound,
                format!("this message has already run, as task {id}, which is no longer kept"),
            ),
            _ => accepted(error, id),
        })
    }
}

/// A time by which the claims that `store` has from format 1 will have expired, if it has any.
pub(super) async fn format_1_claims_end(
    store: &dyn crate::Store,
) -> Result<Option<Timestamp>, StoreError> {
    let now = Timestamp::now();
    Ok(store.idempotency_key_holder(FORMAT_1_MARKER, now).await?.map(|_| now.after(REPEAT_WINDOW)))
}

/// Says in the reply, and not in the store, that nothing was run for this message.
pub(super) fn mark(task: &mut Task) {
    task.metadata.insert(crate::REPEAT.to_owned(), serde_json::Value::Bool(true).into());
}

fn accepted(error: Error, id: TaskId) -> Error {
    match error.kind() {
        ErrorKind::Unavailable => error.with_accepted_task(&id.to_string()),
        _ => error,
    }
}
