//! Folds a stored log into its task, for a reader that will not change it.

use duta_types::Task;

use super::LogEvents;
use crate::store::{StoreError, StoredTask};

/// The task as it stood at the event numbered `upto`, and whether that event ended a turn.
pub(crate) fn fold(stored: StoredTask, upto: u64) -> Result<(Task, bool), StoreError> {
    let mut task = Task::new(stored.head.id.to_string(), stored.head.context);
    let mut is_between_turns = false;
    let events = stored.segments.into_iter().flat_map(|segment| LogEvents::new(segment, 0));
    for event in events.take(usize::try_from(upto).unwrap_or(usize::MAX)) {
        let (number, event) = event?;
        is_between_turns = event.ends_turn().is_some();
        event.apply(number, &mut task);
    }
    Ok((task, is_between_turns))
}

/// The task as it stands.
pub(crate) fn fold_all(stored: StoredTask) -> Result<Task, StoreError> {
    Ok(fold(stored, u64::MAX)?.0)
}
