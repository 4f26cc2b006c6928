//! One timer for all of a listener's connections, since a timer for each would need a Tokio task
//! for each.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::{Instant, Interval, MissedTickBehavior, interval};

use super::watchdog::Watchdog;

/// A connection may exceed its timeout by the header timeout divided by this number.
const SLACK: u32 = 10;

pub(super) struct WatchdogTimer {
    header_timeout: Duration,
    ticks: Interval,
    watchdogs: Vec<Weak<Watchdog>>,
}

impl WatchdogTimer {
    pub(super) fn new(header_timeout: Duration) -> Self {
        let period =
            (header_timeout / SLACK).clamp(Duration::from_millis(5), Duration::from_secs(1));
        let mut ticks = interval(period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { header_timeout, ticks, watchdogs: Vec::new() }
    }

    /// Creates the watchdog of a new connection.
    pub(super) fn watchdog(&mut self) -> Arc<Watchdog> {
        let watchdog = Arc::new(Watchdog::new(self.header_timeout));
        self.watchdogs.push(Arc::downgrade(&watchdog));
        watchdog
    }

    /// Waits for the next tick, and closes each connection that has waited too long. It is
    /// cancel-safe.
    pub(super) async fn tick(&mut self) {
        self.ticks.tick().await;
        let now = Instant::now();
        self.watchdogs.retain(|one| one.upgrade().inspect(|one| one.check(now)).is_some());
    }

    /// Has each connection close once it has answered what it was asked.
    pub(super) fn shut_down(self) {
        self.watchdogs.iter().filter_map(Weak::upgrade).for_each(|one| one.shut_down());
    }
}
