//! Counters and histograms. They are plain atomics, so that updating one costs a call next to
//! nothing.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use duta_types::TaskState;

/// The buckets' upper bounds, in microseconds. One more bucket takes the rest.
const BOUNDS: [u64; 16] = [
    500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000,
    2_500_000, 5_000_000, 10_000_000, 30_000_000, 60_000_000,
];
const BUCKETS: usize = BOUNDS.len() + 1;

/// A state as operators read it, such as `input_required`.
pub fn state_label(state: TaskState) -> &'static str {
    match state {
        TaskState::Submitted => "submitted",
        TaskState::Working => "working",
        TaskState::Completed => "completed",
        TaskState::Failed => "failed",
        TaskState::Canceled => "canceled",
        TaskState::InputRequired => "input_required",
        TaskState::Rejected => "rejected",
        TaskState::AuthRequired => "auth_required",
        _ => "unspecified",
    }
}

/// Every state that a task can be in.
pub fn states() -> impl Iterator<Item = TaskState> {
    (1u8..).map_while(TaskState::from_number)
}

/// What an engine has done since it started.
#[derive(Debug, Default)]
pub struct EngineMetrics {
    commits: Histogram,
    /// The turns that have ended, indexed by the number of the state that they left their task in.
    turns: [AtomicU64; 9],
}

impl EngineMetrics {
    /// Counts a commit. If it ended a turn, `end` is the state that the task is left in.
    pub(crate) fn committed(&self, took: Duration, end: Option<TaskState>) {
        self.commits.observe(took);
        if let Some(turns) = end.and_then(|state| self.turns.get(usize::from(state.number()))) {
            turns.fetch_add(1, Relaxed);
        }
    }

    /// How long changes to tasks took to become durable.
    pub fn commits(&self) -> HistogramSnapshot {
        self.commits.snapshot()
    }

    /// How many turns have left their task in `state`.
    pub fn turns_ended(&self, state: TaskState) -> u64 {
        self.turns.get(usize::from(state.number())).map_or(0, |turns| turns.load(Relaxed))
    }
}

/// Durations, counted in buckets.
#[derive(Debug, Default)]
pub struct Histogram {
    counts: [AtomicU64; BUCKETS],
    micros: AtomicU64,
}

impl Histogram {
    /// Counts one duration.
    pub fn observe(&self, took: Duration) {
        let micros = took.as_micros() as u64;
        self.counts[BOUNDS.partition_point(|bound| *bound < micros)].fetch_add(1, Relaxed);
        self.micros.fetch_add(micros, Relaxed);
    }

    /// The counts so far.
    pub fn snapshot(&self) -> HistogramSnapshot {
        let counts = self.counts.each_ref().map(|count| count.load(Relaxed));
        HistogramSnapshot { counts, micros: self.micros.load(Relaxed) }
    }
}

/// The counts of a [`Histogram`] at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub struct HistogramSnapshot {
    counts: [u64; BUCKETS],
    micros: u64,
}

impl HistogramSnapshot {
    /// How many durations there are.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// The sum of the durations.
    pub fn seconds(&self) -> f64 {
        self.micros as f64 / 1e6
    }

    /// Each bucket's upper bound in seconds, and its own count.
    pub fn buckets(&self) -> Vec<(f64, u64)> {
        let bounds = BOUNDS.iter().map(|micros| *micros as f64 / 1e6).chain([f64::INFINITY]);
        bounds.zip(self.counts).collect()
    }

    /// The sum of two snapshots.
    pub fn plus(self, other: Self) -> Self {
        self.combined(other, u64::wrapping_add)
    }

    /// The durations that were counted since an `earlier` snapshot.
    pub fn since(self, earlier: Self) -> Self {
        self.combined(earlier, u64::wrapping_sub)
    }

    /// The seconds within which this share of the durations lies, estimated as Prometheus does.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let (mut rank, mut lower) = (share * self.count() as f64, 0.0);
        for (upper, count) in self.buckets() {
            if count > 0 && rank <= count as f64 {
                let width = if upper.is_finite() { upper - lower } else { 0.0 };
                return Some(lower + width * rank / count as f64);
            }
            (rank, lower) = (rank - count as f64, upper);
        }
        None
    }

    fn combined(self, other: Self, by: fn(u64, u64) -> u64) -> Self {
        let counts = std::array::from_fn(|index| by(self.counts[index], other.counts[index]));
        Self { counts, micros: by(self.micros, other.micros) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantile_is_placed_within_its_bucket_and_counts_only_what_is_new() {
        let histogram = Histogram::default();
        assert_eq!(histogram.snapshot().quantile(0.5), None);
        histogram.observe(Duration::from_secs(600));
        let earlier = histogram.snapshot();
        assert_eq!(earlier.quantile(0.5), Some(60.0));
        for millis in [600, 700, 900, 1000] {
            histogram.observe(Duration::from_millis(millis));
        }
        let new = histogram.snapshot().since(earlier);
        assert_eq!((new.count(), new.seconds(), new.quantile(0.5)), (4, 3.2, Some(0.75)));
    }
}
