//! The queue from a running agent to its task's writer.

use std::sync::Arc;

use duta_trust::secrets::Redactor;
use duta_types::{Artifact, Json, Metadata, Money, Part};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::redaction::Redaction;
use super::{Failure, Outcome, Protection};

/// An agent waits once this many bytes are queued, so that it cannot outrun the disk.
const CAPACITY: usize = 1 << 20;
/// What an emission costs beside its content.
const OVERHEAD: usize = 256;

/// Something that an agent shows while it works.
#[derive(Clone, Debug)]
pub(crate) enum Emission {
    Progress(Note),
    AwaitingAuthorization(Note),
    Artifact {
        artifact: Artifact,
        append: bool,
        last_chunk: bool,
    },
    Bookmark(Json),
    /// What it takes to follow the job that the turn has started elsewhere.
    Job(Json),
    /// What the agents that were called have cost so far.
    Delegated(Money),
    Protection(Protection),
}

/// The content of a status message. With no parts, there is no message.
#[derive(Clone, Debug, Default)]
pub(crate) struct Note {
    pub(crate) parts: Vec<Part>,
    pub(crate) metadata: Metadata,
}

impl From<Vec<Part>> for Note {
    fn from(parts: Vec<Part>) -> Self {
        Self { parts, metadata: Metadata::default() }
    }
}

#[derive(Default)]
pub(crate) struct Outbox {
    queue: Mutex<Queue>,
    filled: Notify,
    /// Emptied, stored, closed, or protected anew.
    relieved: Notify,
}

#[derive(Default)]
struct Queue {
    emissions: Vec<Emission>,
    bytes: usize,
    closed: bool,
    watched: bool,
    bookmarked: bool,
    awaits_authorization: bool,
    protection: Protection,
    follows_job: bool,
    redaction: Option<Box<Redaction>>,
    /// How many emissions have been queued, and how many of them are on disk.
    pushed: u64,
    stored: u64,
}

impl Outbox {
    /// For a turn that starts with `protection`.
    pub(crate) fn new(protection: Protection) -> Self {
        Self { queue: Mutex::new(Queue { protection, ..Queue::default() }), ..Self::default() }
    }

    /// Queues `emission`, or drops it if the turn has been stopped.
    pub(crate) async fn push(&self, mut emission: Emission) {
        self.until(|queue| queue.closed || queue.bytes < CAPACITY).await;
        let mut queue = self.queue.lock();
        if queue.closed {
            return;
        }
        queue.redaction.iter_mut().for_each(|redaction| redaction.emission(&mut emission));
        let parts = match &emission {
            Emission::Progress(note) | Emission::AwaitingAuthorization(note) => &note.parts[..],
            Emission::Artifact { artifact, .. } => &artifact.parts,
            _ => &[],
        };
        queue.bytes += OVERHEAD + parts.iter().map(Part::size).sum::<usize>();
        queue.bookmarked |= matches!(emission, Emission::Bookmark(_));
        queue.follows_job |= matches!(emission, Emission::Job(_));
        match emission {
            Emission::Protection(protection) => {
                queue.protection = protection;
                self.relieved.notify_waiters();
            }
            // A report of cost says nothing of whether the wait is over.
            Emission::Delegated(_) => {}
            _ => {
                queue.awaits_authorization = matches!(emission, Emission::AwaitingAuthorization(_))
            }
        }
        queue.emissions.push(emission);
        queue.pushed += 1;
        self.filled.notify_one();
    }

    /// Hides what `redactor` knows in all that is queued from now on.
    pub(crate) fn redact(&self, redactor: Arc<Redactor>) {
        self.queue.lock().redaction = Some(Redaction::new(redactor).into());
    }

    /// Takes no more, and gives what the turn has returned as it may be shown.
    pub(crate) fn finish(&self, mut end: Result<Outcome, Failure>) -> Result<Outcome, Failure> {
        self.close();
        let redaction = self.queue.lock().redaction.take();
        redaction.inspect(|redaction| redaction.end(&mut end));
        end
    }

    pub(crate) fn follows_job(&self) -> bool {
        self.queue.lock().follows_job
    }

    /// Whether the turn only watches work elsewhere that waits for an authorisation, so that
    /// stopping it loses nothing.
    pub(crate) fn can_be_set_aside(&self) -> bool {
        let queue = self.queue.lock();
        queue.bookmarked && queue.awaits_authorization
    }

    /// Waits until something is queued.
    pub(crate) async fn filled(&self) {
        while self.queue.lock().emissions.is_empty() {
            self.filled.notified().await;
        }
    }

    pub(crate) fn take(&self) -> Vec<Emission> {
        let mut queue = self.queue.lock();
        queue.bytes = 0;
        self.relieved.notify_waiters();
        std::mem::take(&mut queue.emissions)
    }

    /// Says that all that was taken is on disk.
    pub(crate) fn confirm(&self) {
        let mut queue = self.queue.lock();
        queue.stored = queue.pushed - queue.emissions.len() as u64;
        self.relieved.notify_waiters();
    }

    /// Waits until all that is queued now is on disk. If the turn is stopped first, that is never.
    pub(crate) async fn stored(&self) {
        let wanted = self.queue.lock().pushed;
        self.until(|queue| queue.stored >= wanted && !queue.closed).await;
    }

    pub(crate) fn protection(&self) -> Protection {
        self.queue.lock().protection
    }

    /// Waits until the protection is another than `known`.
    pub(crate) async fn protection_changed(&self, known: Protection) {
        self.until(|queue| queue.protection != known).await;
    }

    /// Takes no more. Returns whether the agent has asked to hear of that.
    pub(crate) fn close(&self) -> bool {
        let queue = &mut *self.queue.lock();
        queue.closed = true;
        for held in queue.redaction.iter_mut().flat_map(|redaction| redaction.remainder()) {
            queue.emissions.push(held);
            queue.pushed += 1;
        }
        self.relieved.notify_waiters();
        queue.watched
    }

    pub(crate) async fn closed(&self) {
        self.queue.lock().watched = true;
        self.until(|queue| queue.closed).await;
    }

    async fn until(&self, holds: impl Fn(&Queue) -> bool) {
        loop {
            let relieved = self.relieved.notified();
            if holds(&self.queue.lock()) {
                return;
            }
            relieved.await;
        }
    }
}
