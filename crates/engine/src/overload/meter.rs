//! Counts what a turn reads from outside: against the memory budget, and as a sign of life.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use duta_net::ReadMeter;
use futures_util::future::BoxFuture;
use tokio::sync::Notify;

use super::{Reservation, offload_if_large};

/// Silence is sampled this often within its limit, so that a chunk costs no reading of the clock.
const SAMPLES: u32 = 8;
const STALL_INTERVAL: Duration = Duration::from_millis(500);

pub(crate) struct TurnMeter {
    pub(crate) reservation: Reservation,
    /// How many times the source has been heard from.
    heard: AtomicU64,
    /// How many waits for memory are under way. The source is not read meanwhile.
    stalls: AtomicUsize,
    stalled: Notify,
    /// How many [pauses](Self::pause) are under way.
    pauses: AtomicUsize,
}

/// Counts itself until it is dropped.
pub(crate) struct Counted<'a>(&'a AtomicUsize);

impl TurnMeter {
    pub(crate) fn new(reservation: Reservation) -> Self {
        let (heard, stalls, stalled, pauses) = Default::default();
        Self { reservation, heard, stalls, stalled, pauses }
    }

    /// Suspends the turn's own watch for silence, until the result is dropped.
    pub(crate) fn pause(&self) -> Counted<'_> {
        Counted::new(&self.pauses)
    }

    pub(crate) fn pauses(&self) -> usize {
        self.pauses.load(Relaxed)
    }

    /// Resolves once the turn has waited for memory for a while, and `is_in_the_way` meanwhile.
    pub(crate) async fn stalled_while(&self, is_in_the_way: impl Fn() -> bool) {
        loop {
            self.stalled.notified().await;
            let mut was_in_the_way = false;
            while self.stalls.load(Relaxed) > 0 {
                match (was_in_the_way, is_in_the_way()) {
                    (true, true) => return,
                    (_, now) => was_in_the_way = now,
                }
                tokio::time::sleep(STALL_INTERVAL).await;
            }
        }
    }

    /// Resolves once the source has been silent for `limit`. `other_signs` counts other signs of
    /// life, and is `None` while no answer is due.
    pub(crate) async fn silence(&self, limit: Duration, other_signs: impl Fn() -> Option<u64>) {
        let signs = || {
            let others = other_signs().filter(|_| self.stalls.load(Relaxed) == 0)?;
            Some(others + self.heard.load(Relaxed))
        };
        let (mut last, mut silent_samples) = (signs(), 0);
        while silent_samples < SAMPLES {
            tokio::time::sleep(limit / SAMPLES).await;
            let now = signs();
            silent_samples = if now.is_some() && now == last { silent_samples + 1 } else { 0 };
            last = now;
        }
    }
}

impl ReadMeter for TurnMeter {
    fn note_activity(&self) {
        self.heard.fetch_add(1, Relaxed);
    }

    fn reserve(&self, bytes: usize) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            if !self.reservation.cover_if_free(bytes) {
                let _stalled = Counted::new(&self.stalls);
                self.stalled.notify_one();
                self.reservation.cover(bytes).await;
            }
            offload_if_large(bytes).await;
        })
    }
}

impl<'a> Counted<'a> {
    fn new(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, Relaxed);
        Self(count)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
