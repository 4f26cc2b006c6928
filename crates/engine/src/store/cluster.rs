//! What the engine needs from a store that other replicas use too.
//!
//! Safety rests on [fences](super::Fence) alone. A lease only says when it is time to take a task
//! over, and signals and polls only make replicas notice each other sooner.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::StoreError;
use crate::Owner;

/// This replica's place among the others.
#[async_trait]
pub trait Cluster: Send + Sync {
    /// From 1 to [`MAX_REPLICAS`], and no other live replica's.
    fn number(&self) -> u16;

    /// The latest lease, which may have lapsed.
    fn lease(&self) -> Lease;

    /// Resolves while the database cannot be reached.
    async fn away(&self);

    /// The key and the number of the last event, for each of these tasks that exists.
    async fn lasts(&self, keys: &[u64]) -> Result<Vec<(u64, u64)>, StoreError>;

    /// Leaves a signal for the replica that runs the task with this key, if one does.
    async fn post(&self, key: u64, signal: &Signal) -> Result<(), StoreError>;

    /// Takes the signals that were left for this replica, each with its task's key.
    async fn collect(&self) -> Result<Vec<(u64, Signal)>, StoreError>;

    /// What the database has lost of this replica's commits, since the replica started.
    fn losses(&self) -> Losses {
        Losses::default()
    }
}

/// What a database has lost after it had acknowledged it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Losses {
    /// How many commits.
    pub commits: u64,
    /// How many tasks are gone or rolled back.
    pub tasks: u64,
}

/// A replica's number is the low bits of the keys that it makes.
pub const MAX_REPLICAS: u16 = (1 << 10) - 1;

/// A word to the replica that runs a task.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Signal {
    /// Stop the turn, if the task is still this owner's. The rest, opaque to a store, is who asks.
    Cancel(Owner, Vec<u8>),
    /// A message has come for the task.
    Knock,
}

/// An unbroken time in which the other replicas leave this one's work alone. Clones share it.
///
/// It is judged by the clock at each look, so a process that was paused knows as soon as it wakes.
#[derive(Clone, Debug)]
pub struct Lease(Arc<Mutex<Instant>>);

impl Lease {
    /// A lease that lapses at `end`.
    pub fn until(end: Instant) -> Self {
        Self(Arc::new(Mutex::new(end)))
    }

    /// Moves the end. One that has lapsed stays so, and is replaced by a new one.
    pub fn renew(&mut self, end: Instant) {
        let mut current = self.0.lock();
        if Instant::now() < *current {
            *current = end;
        } else {
            drop(current);
            *self = Self::until(end);
        }
    }

    /// Whether it has yet to lapse.
    pub fn is_held(&self) -> bool {
        Instant::now() < *self.0.lock()
    }

    /// Runs `work` until the lease lapses, and polls it no more from that moment.
    pub(crate) async fn covering<F: Future>(&self, work: F) -> Option<F::Output> {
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

    /// Resolves once it has lapsed.
    pub async fn lapsed(&self) {
        while self.is_held() {
            let end = *self.0.lock();
            sleep_until(end).await;
        }
    }
}
