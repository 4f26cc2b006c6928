//! Which of the queued changes a writer commits next.
//!
//! Small and large changes have separate allowances, and each kind keeps its order. So a small change
//! overtakes the large ones that do not fit, and neither kind can starve the other. A task has one
//! commit in flight, so its own changes stay in order.

/// A change of more bytes than this is large.
pub(crate) const SMALL: usize = 32 << 10;
/// No further small change joins a batch once the small ones have this many bytes.
const SMALL_BYTES: usize = 4 << 20;

/// How much one batch may have.
pub(crate) struct BatchLimits {
    /// The most small changes.
    pub(crate) small_changes: usize,
    /// No further large change joins once the large ones have this many bytes.
    pub(crate) large_bytes: usize,
}

impl BatchLimits {
    /// Takes the next batch out of `queue`.
    pub(crate) fn take<T>(&self, queue: &mut Vec<T>, size: impl Fn(&T) -> usize) -> Vec<T> {
        let (mut small_changes, mut small_bytes, mut large_bytes) = (0, 0, 0);
        let mut batch = Vec::with_capacity(queue.len().min(self.small_changes));
        batch.extend(queue.extract_if(.., |change| match size(change) {
            size if size > SMALL => {
                let has_room = large_bytes < self.large_bytes;
                large_bytes += size;
                has_room
            }
            size => {
                let has_room = small_changes < self.small_changes && small_bytes < SMALL_BYTES;
                (small_changes, small_bytes) = (small_changes + 1, small_bytes + size);
                has_room
            }
        }));
        batch
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: BatchLimits = BatchLimits { small_changes: 1000, large_bytes: 1 << 20 };

    #[test]
    fn small_changes_overtake_all_large_ones_but_the_first() {
        let mut queue = vec![30 << 20, 9 << 20, 1, SMALL + 1, 2];
        assert_eq!(LIMITS.take(&mut queue, |size| *size), [30 << 20, 1, 2]);
        assert_eq!(queue, [9 << 20, SMALL + 1]);
    }

    #[test]
    fn small_changes_fill_a_bounded_batch_and_leave_room_for_a_large_one() {
        let mut queue = [vec![SMALL; 200], vec![9 << 20]].concat();
        let batch = LIMITS.take(&mut queue, |size| *size);
        assert_eq!(batch.iter().sum::<usize>(), SMALL_BYTES + (9 << 20));
    }
}
