//! The open connections of a listener: one timer for all of their timeouts, and the choice of which
//! to close when there are too many.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::{Instant, Interval, MissedTickBehavior, interval};

use super::watchdog::{Expendable, Watchdog};
use crate::RequestLimits;

/// A connection may exceed its timeout by the shortest timeout divided by this number.
const SLACK: u32 = 10;
/// How many connections in use are asked to close at a time. Each is likely to come back, and
/// accepting takes time from serving.
const BUSY_EVICTIONS: usize = 8;

pub(super) struct Connections {
    header_timeout: Duration,
    body_timeout: Duration,
    ticks: Interval,
    watchdogs: Vec<Weak<Watchdog>>,
}

impl Connections {
    pub(super) fn new(limits: &RequestLimits) -> Self {
        let RequestLimits { header_timeout, body_timeout, .. } = *limits;
        let period = header_timeout.min(body_timeout) / SLACK;
        let mut ticks = interval(period.clamp(Duration::from_millis(5), Duration::from_secs(1)));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { header_timeout, body_timeout, ticks, watchdogs: Vec::new() }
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
        let check = |one: &Arc<Watchdog>| one.check(now, self.body_timeout);
        self.watchdogs.retain(|one| one.upgrade().inspect(check).is_some());
    }

    /// Closes some of the connections that are missed least, oldest first.
    pub(super) fn make_room(&mut self) {
        self.watchdogs.retain(|one| one.strong_count() > 0);
        let (now, open) = (Instant::now(), self.watchdogs.iter().filter_map(Weak::upgrade));
        let mut ranked = Vec::from_iter(open.filter_map(|one| Some((one.rank(now)?, one))));
        let Some(least) = ranked.iter().map(|((kind, _), _)| *kind).min() else { return };
        ranked.retain(|((kind, _), _)| *kind == least);
        ranked.sort_unstable_by_key(|(rank, _)| *rank);
        let count = match least {
            Expendable::Unsigned | Expendable::Idle => self.watchdogs.len().div_ceil(8),
            Expendable::TooNew => 0,
            Expendable::Refused | Expendable::Busy => BUSY_EVICTIONS,
        };
        ranked.iter().take(count).for_each(|(_, one)| one.evict(least));
    }

    /// Has each connection close once it has answered what it was asked.
    pub(super) fn shut_down(self) {
        self.watchdogs.iter().filter_map(Weak::upgrade).for_each(|one| one.shut_down());
    }
}
