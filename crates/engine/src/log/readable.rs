//! Tells a task that can be served from one that a damaged store has corrupted.

use duta_types::TaskState;

use super::{LogEvents, TaskNotes};
use crate::store::Segment;

/// Whether the notes and every event of a stored task can be read, and none of its `last` events is
/// missing without cause.
///
/// A task whose latest events were lost in a rollback counts as running until it has been ended,
/// and the events that end it are numbered after the lost ones.
pub fn is_readable(
    state: TaskState,
    is_running: bool,
    last: u64,
    notes: &[u8],
    segments: Vec<Segment>,
) -> bool {
    let may_skip = matches!(state, TaskState::Failed | TaskState::Canceled);
    let mut reached = 0;
    for event in segments.into_iter().flat_map(|segment| LogEvents::new(segment, 0)) {
        match event {
            Ok((number, _)) if number == reached + 1 => reached = number,
            Ok((number, _)) if may_skip && reached > 0 && number > reached => reached = number,
            _ => return false,
        }
    }
    let is_complete = reached == last || (is_running && reached < last);
    reached > 0 && is_complete && TaskNotes::decode(notes).is_ok()
}
