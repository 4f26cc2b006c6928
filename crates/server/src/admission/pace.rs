//! How fast calls are refused for their number.
//!
//! A refusal takes CPU too, and callers that try again at once would leave none for the work that was
//! accepted. So refusals are immediate up to a rate, and beyond it they queue.

use std::num::NonZero;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Between two refusals, on one core. They then take about a quarter of it.
const SPACING: Duration = Duration::from_micros(200);
/// How much of that time a burst may take at once.
const BURST: Duration = Duration::from_millis(100);
/// The least that any `Retry-After` asks for.
const LONGEST: Duration = Duration::from_secs(1);

pub(crate) struct Pace {
    spacing: Duration,
    /// When all refusals so far will have had their time.
    free: Mutex<Instant>,
}

impl Pace {
    pub(crate) fn new(cores: NonZero<usize>) -> Self {
        Self { spacing: SPACING.div_f64(cores.get() as f64), free: Mutex::new(Instant::now()) }
    }

    /// How long one more refusal is to wait, if at all.
    pub(crate) fn delay(&self, now: Instant) -> Option<Duration> {
        let mut free = self.free.lock();
        let ahead = free.duration_since(now).min(BURST + LONGEST);
        *free = now + ahead + self.spacing;
        ahead.checked_sub(BURST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_flood_waits_and_only_while_it_lasts() {
        let (pace, start) = (Pace::new(NonZero::<usize>::MIN), Instant::now());
        let steady = (0..10_000).map(|n| pace.delay(start + SPACING * n));
        assert_eq!(steady.flatten().count(), 0);

        let later = start + Duration::from_secs(60);
        let flood: Vec<_> = (0..100_000).map(|_| pace.delay(later)).collect();
        assert_eq!([flood[499], flood[501], flood[99_999]], [None, Some(SPACING), Some(LONGEST)]);
        assert_eq!(pace.delay(later + 2 * LONGEST), None);
    }
}
