//! What the engine needs from a store that other replicas use too.
//!
//! Safety rests on [fences](super::Fence) alone. A lease only says when it is time to take a task
//! over, and signals and polls only make replicas notice each other sooner.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::error::StoreError;
use crate::Owner;

/// This replica's membership among those that share a database.
#[async_trait]
pub trait Cluster: Send + Sync {
    /// This replica's number, from 1 to [`MAX_REPLICAS`]. No other live replica has it.
    fn number(&self) -> u16;

    /// The latest lease, which may have lapsed.
    fn lease(&self) -> ReplicaLease;

    /// Resolves while the database cannot be reached.
    async fn until_unreachable(&self);

    /// The key and the number of the last event, for each of these tasks that exists.
    async fn last_events(&self, keys: &[u64]) -> Result<Vec<(u64, u64)>, StoreError>;

    /// Leaves a signal for the replica that runs the task with this key, if one does.
    async fn send_signal(&self, key: u64, signal: &ReplicaSignal) -> Result<(), StoreError>;

    /// Takes the signals that were left for this replica, each with its task's key.
    async fn take_signals(&self) -> Result<Vec<(u64, ReplicaSignal)>, StoreError>;

    /// What the database has lost of this replica's commits, since the replica started.
    fn losses(&self) -> LossCounts {
        LossCounts::default()
    }
}

/// How much a database has lost after acknowledging it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LossCounts {
    /// How many commits are lost.
    pub commits: u64,
    /// How many tasks are gone or rolled back.
    pub tasks: u64,
}

/// A replica's number is the low bits of the keys that it makes.
pub const MAX_REPLICAS: u16 = (1 << 10) - 1;

/// A message to the replica that runs a task.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReplicaSignal {
    /// Stop the turn, if the task still belongs to this owner. The bytes say who asks, in a form
    /// that only the engine reads.
    Cancel(Owner, Vec<u8>),
    /// A follow-up message has come for the task.
    FollowUp,
}

/// An unbroken period in which the other replicas leave this one's work alone. Clones share it.
///
/// Each check reads the clock, so a process that was paused knows of a lapse as soon as it wakes.
#[derive(Clone, Debug)]
pub struct ReplicaLease(Arc<Mutex<Instant>>);

impl ReplicaLease {
    /// A lease that lapses at `end`.
    pub fn until(end: Instant) -> Self {
        Self(Arc::new(Mutex::new(end)))
    }

    /// Extends the lease. A lease that has lapsed stays lapsed for its clones, and this handle gets
    /// a new one.
    pub fn renew(&mut self, end: Instant) {
        let mut current = self.0.lock();
        if Instant::now() < *current {
            *current = end;
        } else {
            drop(current);
            *self = Self::until(end);
        }
    }

    /// Whether the lease has not lapsed yet.
    pub fn is_held(&self) -> bool {
        Instant::now() < *self.0.lock()
    }

    /// Runs `work` until the lease lapses, and polls it no more from that moment.
    pub(crate) async fn run_while_held<F: Future>(&self, work: F) -> Option<F::Output> {
        let (mut work, mut lapsed) = (std::pin::pin!(work), std::pin::pin!(self.lapsed()));
        std::future::poll_fn(|context| {
            // A timer that is overdue may not have fired yet, so the clock is asked too.
            match self.is_held() && lapsed.as_mut().poll(context).is_pending() {
                true => work.as_mut().poll(context).map(Some),
                false => None.into(),
            }
        })
        .await
    }

    /// Resolves once the lease has lapsed.
    pub async fn lapsed(&self) {
        while self.is_held() {
            let end = *self.0.lock();
            sleep_until(end).await;
        }
    }
}
