//! The queue from a running agent to its task's writer.

use std::sync::Arc;

use duta_trust::secrets::Redactor;
use duta_types::Part;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::redaction::Redaction;
use super::{Emission, Failure, Outcome, Protection};

/// An agent waits once this many bytes are queued, so that it cannot outrun the disk.
const CAPACITY: usize = 1 << 20;
/// The bytes that an emission counts for, beside its content.
const OVERHEAD: usize = 256;

#[derive(Default)]
pub(crate) struct Outbox {
    queue: Mutex<OutboxQueue>,
    filled: Notify,
    /// Notified when the queue is emptied, stored or closed, and when the protection changes.
    changed: Notify,
}

#[derive(Default)]
struct OutboxQueue {
    emissions: Vec<Emission>,
    bytes: usize,
    closed: bool,
    awaits_stop: bool,
    bookmarked: bool,
    awaits_authorization: bool,
    protection: Protection,
    follows_job: bool,
    needs_this_process: bool,
    redaction: Option<Box<Redaction>>,
    /// Says what is known of why the turn went wrong, if it does.
    cause: Option<Box<dyn Fn() -> String + Send>>,
    /// How many emissions have been queued, and how many of them are on disk.
    pushed: u64,
    stored: u64,
}

impl Outbox {
    /// An outbox for a turn that starts with `protection`.
    pub(crate) fn new(protection: Protection) -> Self {
        Self {
            queue: Mutex::new(OutboxQueue { protection, ..OutboxQueue::default() }),
            ..Self::default()
        }
    }

    /// Queues `emission`, or drops it if the turn has been stopped.
    pub(crate) async fn push(&self, mut emission: Emission) {
        self.wait_until(|queue| queue.closed || queue.bytes < CAPACITY).await;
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
                self.changed.notify_waiters();
            }
            // A report of cost does not say whether the wait for authorisation is over.
            Emission::Delegated(_) => {}
            _ => {
                queue.awaits_authorization = matches!(emission, Emission::AwaitingAuthorization(_))
            }
        }
        queue.emissions.push(emission);
        queue.pushed += 1;
        self.filled.notify_one();
    }

    /// Redacts the secrets of `redactor` in everything that is queued from now on.
    pub(crate) fn redact(&self, redactor: Arc<Redactor>) {
        let redaction = &mut self.queue.lock().redaction;
        match redaction {
            Some(redaction) => redaction.redactor = redactor,
            None => *redaction = Some(Redaction::new(redactor).into()),
        }
    }

    /// Closes the outbox, and redacts what the turn has returned.
    pub(crate) fn finish(&self, mut end: Result<Outcome, Failure>) -> Result<Outcome, Failure> {
        self.close();
        self.queue.lock().redaction.iter().for_each(|redaction| redaction.end(&mut end));
        end
    }

    pub(crate) fn set_cause(&self, cause: impl Fn() -> String + Send + 'static) {
        self.queue.lock().cause = Some(Box::new(cause));
    }

    /// What the turn has said of why it went wrong, without its secrets. It may be empty.
    pub(crate) fn cause(&self) -> String {
        let queue = self.queue.lock();
        let mut cause = queue.cause.as_ref().map(|cause| cause()).unwrap_or_default();
        queue.redaction.iter().for_each(|redaction| redaction.text(&mut cause));
        cause
    }

    pub(crate) fn follows_job(&self) -> bool {
        self.queue.lock().follows_job
    }

    pub(crate) fn need_this_process(&self) {
        self.queue.lock().needs_this_process = true;
    }

    /// Whether what is on disk is all that another process needs to go on with the turn.
    pub(crate) fn can_hand_over(&self) -> bool {
        let queue = self.queue.lock();
        queue.emissions.is_empty()
            && queue.protection == Protection::None
            && !queue.needs_this_process
    }

    pub(crate) fn is_bookmarked(&self) -> bool {
        self.queue.lock().bookmarked
    }

    /// How many emissions there have been, or `None` while the turn is not waiting for its source:
    /// it follows a job, awaits an authorisation, or waits for room here.
    pub(crate) fn activity(&self) -> Option<u64> {
        let OutboxQueue { follows_job, awaits_authorization, bytes, pushed, .. } =
            *self.queue.lock();
        (!follows_job && !awaits_authorization && bytes < CAPACITY).then_some(pushed)
    }

    /// About how many bytes are queued.
    pub(crate) fn bytes(&self) -> usize {
        self.queue.lock().bytes
    }

    /// Whether the turn only watches work elsewhere that waits for an authorisation. Stopping such
    /// a turn loses nothing.
    pub(crate) fn can_be_suspended(&self) -> bool {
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
        self.changed.notify_waiters();
        std::mem::take(&mut queue.emissions)
    }

    /// Notes that every emission taken so far is on disk.
    pub(crate) fn confirm(&self) {
        let mut queue = self.queue.lock();
        queue.stored = queue.pushed - queue.emissions.len() as u64;
        self.changed.notify_waiters();
    }

    /// Waits until all that is queued now is on disk. If the turn is stopped first, this never
    /// returns.
    pub(crate) async fn stored(&self) {
        let wanted = self.queue.lock().pushed;
        self.wait_until(|queue| queue.stored >= wanted && !queue.closed).await;
    }

    /// Has a server that is stopping leave the turn at once, as it does one that only waits.
    pub(crate) fn leave(&self) {
        self.queue.lock().protection = Protection::Waiting;
        self.changed.notify_waiters();
    }

    pub(crate) fn protection(&self) -> Protection {
        self.queue.lock().protection
    }

    /// Waits until the protection differs from `known`.
    pub(crate) async fn protection_changed(&self, known: Protection) {
        self.wait_until(|queue| queue.protection != known).await;
    }

    /// Drops all later emissions. Returns whether the agent has awaited [`Self::closed`], and so
    /// gets time to clean up.
    pub(crate) fn close(&self) -> bool {
        let queue = &mut *self.queue.lock();
        queue.closed = true;
        for held in queue.redaction.iter_mut().flat_map(|redaction| redaction.remainder()) {
            queue.emissions.push(held);
            queue.pushed += 1;
        }
        self.changed.notify_waiters();
        queue.awaits_stop
    }

    pub(crate) async fn closed(&self) {
        self.queue.lock().awaits_stop = true;
        self.wait_until(|queue| queue.closed).await;
    }

    /// Does what [`Self::closed`] does, but no longer counts as awaiting the stop once it is dropped.
    pub(crate) async fn closed_meanwhile(&self) {
        struct Restore<'a>(&'a Outbox, bool);
        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                self.0.queue.lock().awaits_stop = self.1;
            }
        }
        let _restore = Restore(self, self.queue.lock().awaits_stop);
        self.closed().await;
    }

    async fn wait_until(&self, condition: impl Fn(&OutboxQueue) -> bool) {
        loop {
            let changed = self.changed.notified();
            if condition(&self.queue.lock()) {
                return;
            }
            changed.await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_step_that_listened_for_a_stop_gets_time_to_clean_up_only_while_it_lasts() {
        let (during, after) = (Outbox::default(), Outbox::default());
        let mut listening = Box::pin(during.closed_meanwhile());
        assert_eq!((&mut listening).now_or_never(), None);
        assert_eq!(after.closed_meanwhile().now_or_never(), None);
        assert_eq!((during.close(), after.close()), (true, false));
    }
}
