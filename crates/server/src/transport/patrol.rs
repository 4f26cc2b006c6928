//! One timer for all of a listener's connections, since a timer each would take a task each.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::{Instant, Interval, MissedTickBehavior, interval};

use super::watchdog::Watchdog;

/// A connection may outstay its time by this part of the header timeout.
const SLACK: u32 = 10;

pub(super) struct Patrol {
    header_timeout: Duration,
    rounds: Interval,
    watchdogs: Vec<Weak<Watchdog>>,
}

impl Patrol {
    pub(super) fn new(header_timeout: Duration) -> Self {
        let period =
            (header_timeout / SLACK).clamp(Duration::from_millis(5), Duration::from_secs(1));
        let mut rounds = interval(period);
        rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { header_timeout, rounds, watchdogs: Vec::new() }
    }

    /// For a new connection.
    pub(super) fn watchdog(&mut self) -> Arc<Watchdog> {
        let watchdog = Arc::new(Watchdog::new(self.header_timeout));
        self.watchdogs.push(Arc::downgrade(&watchdog));
        watchdog
    }

    /// Closes each connection that has waited too long, once a round is due. Cancel-safe.
    pub(super) async fn round(&mut self) {
        self.rounds.tick().await;
        let now = Instant::now();
        self.watchdogs.retain(|one| one.upgrade().inspect(|one| one.check(now)).is_some());
    }

    /// Has each connection close once it has answered what it was asked.
    pub(super) fn dismiss(self) {
        self.watchdogs.iter().filter_map(Weak::upgrade).for_each(|one| one.dismiss());
    }
}
