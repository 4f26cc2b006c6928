//! Webhooks as a store keeps them: beside their task, each with a cursor into its log.
//!
//! The state `Due` is also the right to send. The call to the store that makes a webhook due
//! returns that webhook, once, and its caller starts the only sender. The right stays with that
//! replica for as long as the replica lives.

use async_trait::async_trait;
use duta_types::Timestamp;

use super::error::{CommitError, StoreError};
use super::task::TaskHead;
use crate::Owner;

/// The id of a task's first webhook that was given none. Clients of 0.3 look for it there.
const DEFAULT_ID: &str = "default";

/// The webhooks of all tasks.
#[async_trait]
pub trait WebhookTable: Send + Sync {
    /// [Adds](WebhookRegistration::resolve) a webhook to the task with this key, if that task still
    /// belongs to `owner`.
    async fn register_webhook(
        &self,
        task: u64,
        owner: Owner,
        registration: WebhookRegistration,
        audit: Vec<u8>,
    ) -> Result<Webhook, CommitError>;

    /// Deletes a webhook, if it exists.
    async fn delete_webhook(&self, serial: u64, audit: Vec<u8>) -> Result<(), StoreError>;

    /// A task's webhooks, in order of serial.
    async fn webhooks(&self, task: u64) -> Result<Vec<Webhook>, StoreError>;

    /// A webhook and its task's head, as of one moment, if it is due and this replica's to send.
    async fn webhook(&self, serial: u64) -> Result<Option<(Webhook, TaskHead)>, StoreError>;

    /// Durably [advances](Webhook::advance) a webhook and returns it, if it is due and this
    /// replica's to send.
    async fn advance_webhook(
        &self,
        serial: u64,
        progress: DeliveryProgress,
    ) -> Result<Option<Webhook>, StoreError>;

    /// Takes the due webhooks that no other live replica sends, and returns each with its task's
    /// owner. Those whose serials are in `sending` are left out.
    async fn due_webhooks(&self, sending: &[u64]) -> Result<Vec<(Webhook, Owner)>, StoreError>;
}

/// One receiver of one task's events.
#[derive(Clone, Debug, PartialEq)]
pub struct Webhook {
    /// A number that is unique in the store and rises with time. Setting a webhook again gives it a
    /// new serial.
    pub serial: u64,
    /// The key of the webhook's task.
    pub task: u64,
    /// The webhook's id within that task.
    pub id: String,
    /// Where events are posted.
    pub url: String,
    /// The credentials and protocol version, which only the engine reads.
    pub settings: Vec<u8>,
    /// The number of the last event that needs no sending.
    pub cursor: u64,
    /// Whether the webhook has events to send.
    pub state: WebhookState,
    /// Since when the next event has been failing, and the latest reason.
    pub failure: Option<(Timestamp, String)>,
}

/// Whether a webhook has events to send. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WebhookState {
    /// No event is waiting.
    Idle = 0,
    /// Events are waiting, and a sender is at work.
    Due = 1,
    /// The receiver failed for too long. Nothing is sent until the webhook is set again, so the
    /// receiver misses no event.
    Abandoned = 2,
}

impl WebhookState {
    /// The state that is stored as `number`.
    pub fn from_number(number: i64) -> Self {
        match number {
            0 => Self::Idle,
            1 => Self::Due,
            _ => Self::Abandoned,
        }
    }
}

/// A caller's request to add or replace a webhook.
#[derive(Clone, Debug)]
pub struct WebhookRegistration {
    /// See [`Webhook::serial`].
    pub serial: u64,
    /// The id that the caller gave.
    pub id: Option<String>,
    /// Whether a registration with no id replaces an earlier webhook that has the same URL.
    pub merges: bool,
    /// The serial of the failing webhook that this is an operator's retry of. The registration is
    /// refused unless it replaces that webhook, whose failure it keeps.
    pub replaces: Option<u64>,
    /// See [`Webhook::url`].
    pub url: String,
    /// See [`Webhook::settings`].
    pub settings: Vec<u8>,
    /// How many webhooks the task may have.
    pub limit: usize,
}

impl WebhookRegistration {
    /// The webhook that results, for a task that has the webhooks `others` and events up to `last`.
    ///
    /// A replacement keeps the earlier webhook's cursor, so changing a credential loses no event.
    pub fn resolve(
        &self,
        task: u64,
        last: u64,
        others: &[Webhook],
    ) -> Result<Webhook, CommitError> {
        let earlier = others.iter().find(|other| match &self.id {
            Some(id) => other.id == *id,
            None => self.merges && other.url == self.url,
        });
        if self.replaces.is_some() && self.replaces != earlier.map(|earlier| earlier.serial) {
            return Err(CommitError::Fenced);
        }
        let (id, cursor) = match earlier {
            Some(earlier) if self.repeats(earlier) => return Ok(earlier.clone()),
            Some(earlier) => (earlier.id.clone(), earlier.cursor),
            None if others.len() >= self.limit => return Err(CommitError::TooManyWebhooks),
            None => (self.id.clone().unwrap_or_else(|| self.free_id(others)), last),
        };
        Ok(Webhook {
            serial: self.serial,
            task,
            id,
            url: self.url.clone(),
            settings: self.settings.clone(),
            cursor,
            state: if cursor < last { WebhookState::Due } else { WebhookState::Idle },
            failure: self.replaces.and(earlier).and_then(|earlier| earlier.failure.clone()),
        })
    }

    fn repeats(&self, earlier: &Webhook) -> bool {
        (&earlier.url, &earlier.settings) == (&self.url, &self.settings)
            && earlier.failure.is_none()
    }

    fn free_id(&self, others: &[Webhook]) -> String {
        match others.iter().any(|other| other.id == DEFAULT_ID) {
            true => format!("{:016x}", self.serial),
            false => DEFAULT_ID.to_owned(),
        }
    }
}

/// What became of a due webhook's next event.
#[derive(Clone, Debug)]
pub enum DeliveryProgress {
    /// The events up to this number need no more sending.
    Reached(u64),
    /// A delivery failed, at this time and for this reason.
    Failed(Timestamp, String),
    /// A delivery failed, and will not be tried again.
    Abandoned(Timestamp, String),
}

impl Webhook {
    /// The bytes that it counts for as stored, with its task.
    pub fn size(&self) -> usize {
        self.id.len() + self.url.len() + self.settings.len()
    }

    /// Applies `progress`, where the task has events up to `last`.
    pub fn advance(&mut self, progress: &DeliveryProgress, last: u64) {
        let since = |now: &Timestamp| self.failure.as_ref().map_or(*now, |(since, _)| *since);
        (self.state, self.failure) = match progress {
            DeliveryProgress::Reached(number) => {
                self.cursor = self.cursor.max(*number);
                (if self.cursor < last { WebhookState::Due } else { WebhookState::Idle }, None)
            }
            DeliveryProgress::Failed(now, why) => {
                (WebhookState::Due, Some((since(now), why.clone())))
            }
            DeliveryProgress::Abandoned(now, why) => {
                (WebhookState::Abandoned, Some((since(now), why.clone())))
            }
        };
    }
}
