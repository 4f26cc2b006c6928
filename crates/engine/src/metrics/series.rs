//! Series by their labels, of which no caller can make more than a fixed number.

use std::hash::Hash;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

/// The label of the series that counts all for which there was no room.
pub const OTHERS: &str = "(others)";
/// In a full map, a series that has had nothing to count for this long gives up its place.
const IDLE_FOR: Duration = Duration::from_hours(1);
const SWEEP_INTERVAL: Duration = Duration::from_mins(1);

/// A bounded number of series.
pub struct SeriesMap<K, V> {
    capacity: usize,
    /// Each series, and when it last counted something.
    series: HashMap<K, (V, Instant)>,
    last_sweep: Option<Instant>,
}

impl<K: Eq + Hash, V: Default> SeriesMap<K, V> {
    /// A map with room for `capacity` series, beside those that stand for the others.
    pub fn new(capacity: usize) -> Self {
        Self { capacity, series: HashMap::default(), last_sweep: None }
    }

    /// The series of `key`. If there is no room for it, the one of the key that `others` makes of it.
    pub fn get(&mut self, key: K, others: impl FnOnce(K) -> K, now: Instant) -> &mut V {
        let has_room = self.series.len() < self.capacity
            || self.series.contains_key(&key)
            || self.make_room(now);
        let key = if has_room { key } else { others(key) };
        let (series, used) = self.series.entry(key).or_insert_with(|| (V::default(), now));
        *used = now;
        series
    }

    /// Each series with its key, in no order.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&K, &mut V)> {
        self.series.iter_mut().map(|(key, (series, _))| (key, series))
    }

    fn make_room(&mut self, now: Instant) -> bool {
        if self.last_sweep.is_none_or(|last| now - last >= SWEEP_INTERVAL) {
            self.last_sweep = Some(now);
            self.series.retain(|_, (_, used)| now - *used < IDLE_FOR);
        }
        self.series.len() < self.capacity
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_past_the_capacity_share_one_series_until_an_idle_one_makes_room() {
        let (mut map, start) = (SeriesMap::<u32, u32>::new(3), Instant::now());
        let mut count = |keys: std::ops::Range<u32>, now| {
            keys.for_each(|key| *map.get(key, |_| u32::MAX, now) += 1);
            let mut all = Vec::from_iter(map.iter_mut().map(|(key, count)| (*key, *count)));
            all.sort_unstable();
            all
        };
        assert_eq!(count(0..100, start), [(0, 1), (1, 1), (2, 1), (u32::MAX, 97)]);
        assert_eq!(count(2..4, start + IDLE_FOR), [(2, 2), (3, 1)]);
    }
}
