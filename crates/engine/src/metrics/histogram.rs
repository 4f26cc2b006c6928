//! Durations, counted in buckets.

use std::time::Duration;

/// The buckets' upper bounds, in microseconds. One more bucket takes the rest.
const BOUNDS: [u64; 16] = [
    500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000,
    2_500_000, 5_000_000, 10_000_000, 30_000_000, 60_000_000,
];
const BUCKETS: usize = BOUNDS.len() + 1;

/// Durations, counted in buckets.
#[derive(Clone, Copy, Debug, Default)]
pub struct Histogram {
    counts: [u64; BUCKETS],
    micros: u64,
}

impl Histogram {
    /// Counts one duration.
    pub fn observe(&mut self, took: Duration) {
        let micros = took.as_micros() as u64;
        self.counts[BOUNDS.partition_point(|bound| *bound < micros)] += 1;
        self.micros += micros;
    }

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

    /// The sum of two histograms.
    pub fn plus(self, other: Self) -> Self {
        self.combined(other, u64::wrapping_add)
    }

    /// The durations that were counted since an `earlier` copy was made.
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
        let mut histogram = Histogram::default();
        assert_eq!(histogram.quantile(0.5), None);
        histogram.observe(Duration::from_secs(600));
        let earlier = histogram;
        assert_eq!(earlier.quantile(0.5), Some(60.0));
        for millis in [600, 700, 900, 1000] {
            histogram.observe(Duration::from_millis(millis));
        }
        let new = histogram.since(earlier);
        assert_eq!((new.count(), new.seconds(), new.quantile(0.5)), (4, 3.2, Some(0.75)));
    }
}
