//! The rules that decide whether a change is applied, for every kind of database.
//!
//! A store looks up the facts that a change depends on, asks here, and writes what is decided. The
//! facts must include the earlier changes of the same batch. Nothing here does I/O or reads a clock,
//! and a store writes nothing before the decision, so a refusal needs no rollback.

#[cfg(test)]
mod tests;

use duta_engine::TaskId;
use duta_engine::store::{
    CommitError, Fence, QuotaCharge, StoredDocument, TaskWrite, Webhook, WebhookRegistration,
    WebhookState,
};

/// What a store holds that bears on one write. A store looks up only the facts that the write asks
/// about, and leaves the others at their defaults, so a plain new task needs no lookup.
#[derive(Default)]
pub(crate) struct WriteFacts {
    /// The task that holds the write's idempotency key.
    pub(crate) key_holder: Option<TaskId>,
    /// The task that a fenced write changes, if it exists.
    pub(crate) task: Option<TaskFacts>,
    /// How many tasks the write's owner has waiting on the agent.
    pub(crate) waiting: i64,
    /// What the write's owner has spent on the day of the charge.
    pub(crate) spent: u64,
}

/// A stored task, as far as a change to it depends on it.
pub(crate) struct TaskFacts {
    pub(crate) fence: Fence,
    /// Whether the task belongs to the owner that the change names.
    pub(crate) has_same_owner: bool,
    /// The task's webhooks, in order of serial.
    pub(crate) webhooks: Vec<Webhook>,
}

/// What a store must write beside the head, events and idempotency keys of an accepted write.
#[derive(Debug, PartialEq)]
pub(crate) struct WriteDecision {
    /// The serials of the webhooks to delete.
    pub(crate) deleted_webhooks: Vec<u64>,
    /// The webhooks to store after that. Each has just become due.
    pub(crate) due_webhooks: Vec<Webhook>,
    /// The owner's new total for the day, if the write has a charge.
    pub(crate) spent: Option<u64>,
}

/// Decides a write to a task.
///
/// The idempotency key is checked first, so that a repeated message is led to its first task even
/// when its owner has since reached a limit.
pub(crate) fn decide_write(
    write: &TaskWrite,
    facts: WriteFacts,
) -> Result<WriteDecision, CommitError> {
    check_key_is_free(facts.key_holder)?;
    let task = match write.fence {
        Some(fence) => {
            Some(facts.task.filter(|task| task.fence == fence).ok_or(CommitError::Fenced)?)
        }
        None => None,
    };
    let waiting = usize::try_from(facts.waiting).unwrap_or_default();
    if write.max_waiting.is_some_and(|limit| waiting >= limit) {
        return Err(CommitError::TooManyWaiting);
    }
    let (kept, deleted) = match task {
        Some(task) if task.has_same_owner => (task.webhooks, Vec::new()),
        // The former owner's receivers must not get the events of the owner that adopts the task.
        Some(task) => (Vec::new(), task.webhooks),
        None => (Vec::new(), Vec::new()),
    };
    Ok(WriteDecision {
        deleted_webhooks: deleted.iter().map(|webhook| webhook.serial).collect(),
        due_webhooks: newly_due(write, kept)?,
        spent: write.charge.map(|charge| add_charge(facts.spent, charge)).transpose()?,
    })
}

/// Refuses an idempotency key that has a holder.
pub(crate) fn check_key_is_free(holder: Option<TaskId>) -> Result<(), CommitError> {
    holder.map_or(Ok(()), |holder| Err(CommitError::KeyHeld(holder)))
}

/// Decides a new webhook for the task with this key. Returns the webhook, and whether it must be
/// written. A registration that only repeats a stored webhook leaves that one with its sender.
pub(crate) fn decide_registration(
    key: u64,
    registration: &WebhookRegistration,
    task: Option<TaskFacts>,
) -> Result<(Webhook, bool), CommitError> {
    let task = task.filter(|task| task.has_same_owner).ok_or(CommitError::Fenced)?;
    let webhook = registration.resolve(key, task.fence.last, &task.webhooks)?;
    let is_new = webhook.serial == registration.serial;
    Ok((webhook, is_new))
}

/// Refuses all of `documents` unless each is the next version of its key. `stored` has the stored
/// version for each of them, in the same order.
pub(crate) fn check_versions(
    documents: &[StoredDocument],
    stored: impl IntoIterator<Item = Option<u32>>,
) -> Result<(), CommitError> {
    let mut pairs = documents.iter().zip(stored);
    let are_next = pairs.all(|(document, stored)| document.version == stored.unwrap_or(0) + 1);
    if are_next { Ok(()) } else { Err(CommitError::Fenced) }
}

/// The webhooks that `write` gives events to send and that have no sender yet. `webhooks` are
/// those that the task keeps.
fn newly_due(write: &TaskWrite, mut webhooks: Vec<Webhook>) -> Result<Vec<Webhook>, CommitError> {
    if let Some(registration) = &write.webhook {
        let last_before = write.fence.map_or(0, |fence| fence.last);
        let added = registration.resolve(write.head.id.key, last_before, &webhooks)?;
        if added.serial == registration.serial {
            webhooks.retain(|other| other.id != added.id);
            webhooks.push(Webhook { state: WebhookState::Idle, ..added });
        }
    }
    webhooks.retain(|it| it.state == WebhookState::Idle && it.cursor < write.head.last);
    webhooks.iter_mut().for_each(|webhook| webhook.state = WebhookState::Due);
    Ok(webhooks)
}

fn add_charge(spent: u64, charge: QuotaCharge) -> Result<u64, CommitError> {
    let total = spent.checked_add(charge.amount);
    total.filter(|total| *total <= charge.limit).ok_or(CommitError::OverQuota)
}
