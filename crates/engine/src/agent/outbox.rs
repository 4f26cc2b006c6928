//! The queue from a running agent to its task's writer.

use duta_types::{Artifact, Part};
use parking_lot::Mutex;
use tokio::sync::Notify;

/// An agent waits once this many bytes are queued, so that it cannot outrun the disk.
const CAPACITY: usize = 1 << 20;
/// What an emission costs beside its content.
const OVERHEAD: usize = 256;

/// Something that an agent shows while it works.
#[derive(Clone, Debug)]
pub(crate) enum Emission {
    Progress(Vec<Part>),
    AwaitingAuthorization(Vec<Part>),
    Artifact { artifact: Artifact, append: bool, last_chunk: bool },
}

#[derive(Default)]
pub(crate) struct Outbox {
    queue: Mutex<Queue>,
    filled: Notify,
    /// Emptied or closed.
    relieved: Notify,
}

#[derive(Default)]
struct Queue {
    emissions: Vec<Emission>,
    bytes: usize,
    closed: bool,
    watched: bool,
}

impl Outbox {
    /// Queues `emission`, or drops it if the turn has been stopped.
    pub(crate) async fn push(&self, emission: Emission) {
        self.until(|queue| queue.closed || queue.bytes < CAPACITY).await;
        let parts = match &emission {
            Emission::Progress(parts) | Emission::AwaitingAuthorization(parts) => parts,
            Emission::Artifact { artifact, .. } => &artifact.parts,
        };
        let mut queue = self.queue.lock();
        if !queue.closed {
            queue.bytes += OVERHEAD + parts.iter().map(Part::size).sum::<usize>();
            queue.emissions.push(emission);
            self.filled.notify_one();
        }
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

    /// Takes no more. Returns whether the agent has asked to hear of that.
    pub(crate) fn close(&self) -> bool {
        let mut queue = self.queue.lock();
        queue.closed = true;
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
