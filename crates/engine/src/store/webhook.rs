//! Webhooks as a store keeps them: beside their task, each with its place in the log.
//!
//! The state `Due` is also the right to send. Whichever call to the store brings a webhook into it
//! returns that webhook, once, and its caller starts the one sender. The right stays with that
//! replica for as long as it lives.

use duta_types::Timestamp;

use super::CommitError;

/// The id of a task's first webhook that was given none. Clients of 0.3 look for it there.
const DEFAULT_ID: &str = "default";

/// One receiver of one task's events.
#[derive(Clone, Debug, PartialEq)]
pub struct Webhook {
    /// Unique in the store, and rising with time. A webhook that is set anew gets a new one.
    pub serial: u64,
    /// The key of its task.
    pub task: u64,
    /// Its id within the task.
    pub id: String,
    /// Where it is posted.
    pub url: String,
    /// Its credentials and version, which are the engine's and opaque to a store.
    pub settings: Vec<u8>,
    /// The number of the last event that needs no sending.
    pub cursor: u64,
    /// Whether it has events to send.
    pub state: WebhookState,
    /// Since when the next event has been failing, and the latest reason.
    pub failure: Option<(Timestamp, String)>,
}

/// Whether a webhook has events to send. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WebhookState {
    /// It has none.
    Idle = 0,
    /// It has, and a sender is at work.
    Due = 1,
    /// Its receiver failed for too long. Nothing goes out until it is set anew, so there is no gap.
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

/// A caller's wish for a webhook.
#[derive(Clone, Debug)]
pub struct Registration {
    /// See [`Webhook::serial`].
    pub serial: u64,
    /// The id that the caller gave.
    pub id: Option<String>,
    /// With no id, whether it stands for an earlier webhook that has the same URL.
    pub merges: bool,
    /// It is refused unless it takes the place of the webhook with this serial.
    pub replaces: Option<u64>,
    /// See [`Webhook::url`].
    pub url: String,
    /// See [`Webhook::settings`].
    pub settings: Vec<u8>,
    /// How many webhooks the task may have.
    pub limit: usize,
}

impl Registration {
    /// The webhook to keep under its id, for a task that has `others` and events up to `last`.
    ///
    /// One that takes another's place keeps its cursor, so that no event is lost with a credential.
    pub fn place(&self, task: u64, last: u64, others: &[Webhook]) -> Result<Webhook, CommitError> {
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
            failure: None,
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
pub enum Progress {
    /// The events up to this number need no more sending.
    Reached(u64),
    /// A try failed, at this time and for this reason.
    Failed(Timestamp, String),
    /// The same, and there will be no other.
    Abandoned(Timestamp, String),
}

impl Webhook {
    /// Applies `progress`, where the task has events up to `last`.
    pub fn advance(&mut self, progress: &Progress, last: u64) {
        let since = |now: &Timestamp| self.failure.as_ref().map_or(*now, |(since, _)| *since);
        (self.state, self.failure) = match progress {
            Progress::Reached(number) => {
                self.cursor = self.cursor.max(*number);
                (if self.cursor < last { WebhookState::Due } else { WebhookState::Idle }, None)
            }
            Progress::Failed(now, why) => (WebhookState::Due, Some((since(now), why.clone()))),
            Progress::Abandoned(now, why) => {
                (WebhookState::Abandoned, Some((since(now), why.clone())))
            }
        };
    }
}
