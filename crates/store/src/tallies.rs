//! What one batch adds to the stored counts of tasks.
//!
//! A store counts tasks by state and by group. A group is the tasks of one owner on one agent that
//! need one set of scopes. Each database has its own type `G` for a group's id.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use duta_types::TaskState;

/// The states that count against the limit on waiting tasks.
pub(crate) const WAITING_STATES: [TaskState; 2] =
    [TaskState::InputRequired, TaskState::AuthRequired];

/// A group and the number of a state. Every task is counted under one of these.
pub(crate) type TallyKey<G> = (G, u8);

/// The changes are kept in order of key, so that transactions lock the counts in one order.
#[derive(Default)]
pub(crate) struct TallyChanges<G>(BTreeMap<TallyKey<G>, i64>);

impl<G: Ord> TallyChanges<G> {
    /// Counts a task under `to` instead of `from`. A new task has no `from`, and a deleted one has
    /// no `to`.
    pub(crate) fn move_task(&mut self, from: Option<TallyKey<G>>, to: Option<TallyKey<G>>) {
        for (key, change) in [(from, -1), (to, 1)] {
            if let Some(key) = key {
                *self.0.entry(key).or_default() += change;
            }
        }
    }

    /// How many more tasks wait in these groups than when the batch began.
    pub(crate) fn waiting(&self, groups: RangeInclusive<G>) -> i64 {
        let (first, last) = groups.into_inner();
        let changes = self.0.range((first, u8::MIN)..=(last, u8::MAX));
        changes.filter(|((_, state), _)| is_waiting(*state)).map(|(_, change)| change).sum()
    }

    /// Whether the batch changes how many tasks wait in any group.
    pub(crate) fn changes_waiting(&self) -> bool {
        self.iter().any(|(_, state, change)| is_waiting(state) && change != 0)
    }

    /// Each group that may have no task left, since none of its counts has grown.
    pub(crate) fn drained_groups(&self) -> Vec<&G> {
        let changes = Vec::from_iter(self.iter());
        let groups = changes.chunk_by(|one, next| one.0 == next.0);
        let drained = groups.filter(|group| group.iter().all(|(.., change)| *change <= 0));
        drained.map(|group| group[0].0).collect()
    }

    /// Each group and state that the batch has touched, with its net change, which may be zero.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&G, u8, i64)> + Clone {
        self.0.iter().map(|((group, state), change)| (group, *state, *change))
    }
}

fn is_waiting(state: u8) -> bool {
    WAITING_STATES.iter().any(|waiting| waiting.number() == state)
}
