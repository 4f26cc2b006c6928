//! The open connections of a listener: one timer for all of their timeouts, and the choice of which
//! to close when there are too many.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::{Instant, Interval, MissedTickBehavior, interval};

use super::watchdog::{Expendable, Watchdog};
use crate::RequestLimits;

/// A connection may exceed its timeout by the shortest timeout divided by this number.
const SLACK: u32 = 10;
/// How many connections in use are told to close at a time, while the cores are busy. Each is likely
/// to come back, and accepting takes time from serving.
const BUSY_TURNOVER: usize = 12;
/// How long a listener is full before it closes the connections of callers who have done no wrong.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Connections {
    header_timeout: Duration,
    body_timeout: Duration,
    ticks: Interval,
    watchdogs: Vec<Weak<Watchdog>>,
    /// How many more replies that are refusals, or are to nobody who signed in, close their connections.
    turnover: Arc<AtomicUsize>,
    full_since: Option<Instant>,
}

impl Connections {
    pub(super) fn new(limits: &RequestLimits) -> Self {
        let RequestLimits { header_timeout, body_timeout, .. } = *limits;
        let period = header_timeout.min(body_timeout) / SLACK;
        let mut ticks = interval(period.clamp(Duration::from_millis(5), Duration::from_secs(1)));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            header_timeout,
            body_timeout,
            ticks,
            watchdogs: Vec::new(),
            turnover: Arc::default(),
            full_since: None,
        }
    }

    /// Takes on the timeouts of `limits`. A connection that is open keeps its timeout for headers.
    pub(super) fn set_timeouts(&mut self, limits: &RequestLimits) {
        if (self.header_timeout, self.body_timeout) != (limits.header_timeout, limits.body_timeout)
        {
            let Self { header_timeout, body_timeout, ticks, .. } = Self::new(limits);
            (self.header_timeout, self.body_timeout, self.ticks) =
                (header_timeout, body_timeout, ticks);
        }
    }

    /// Creates the watchdog of a new connection.
    pub(super) fn watchdog(&mut self) -> Arc<Watchdog> {
        let watchdog = Arc::new(Watchdog::new(self.header_timeout, Arc::clone(&self.turnover)));
        self.watchdogs.push(Arc::downgrade(&watchdog));
        watchdog
    }

    /// Waits for the next tick, and closes each connection that has waited too long. It is
    /// cancel-safe.
    pub(super) async fn tick(&mut self) {
        self.ticks.tick().await;
        let now = Instant::now();
        self.turnover.store(0, Relaxed);
        let check = |one: &Arc<Watchdog>| one.check(now, self.body_timeout);
        self.watchdogs.retain(|one| one.upgrade().inspect(check).is_some());
    }

    /// Closes some of the connections that are missed least, oldest first. `is_busy` says that calls
    /// are waiting for the cores.
    pub(super) fn make_room(&mut self, is_busy: bool) {
        self.watchdogs.retain(|one| one.strong_count() > 0);
        let (now, many) = (Instant::now(), self.watchdogs.len().div_ceil(8));
        self.turnover.store(if is_busy { BUSY_TURNOVER } else { many }, Relaxed);
        let open = self.watchdogs.iter().filter_map(Weak::upgrade);
        let mut ranked = Vec::from_iter(open.filter_map(|one| Some((one.rank(now)?, one))));
        let Some(least) = ranked.iter().map(|((kind, _), _)| *kind).min() else { return };
        let count = match least {
            Expendable::InUse if now - *self.full_since.get_or_insert(now) < PATIENCE => return,
            Expendable::InUse => BUSY_TURNOVER,
            _ => many,
        };
        ranked.retain(|((kind, _), _)| *kind == least);
        ranked.sort_unstable_by_key(|(rank, _)| *rank);
        ranked.iter().take(count).for_each(|(_, one)| one.evict(least));
    }

    /// Notes that the listener is not full.
    pub(super) fn note_room(&mut self) {
        self.full_since = None;
    }

    /// Has each connection close once it has answered what it was asked.
    pub(super) fn shut_down(self) {
        self.watchdogs.iter().filter_map(Weak::upgrade).for_each(|one| one.shut_down());
    }
}
