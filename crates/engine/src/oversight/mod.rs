//! What an operator sees and does, across all callers. No call of the protocol's leads here.

mod meters;
mod pieces;
mod search;
mod story;
mod webhooks;

pub use meters::{Histogram, Meters, Spread};
pub use search::TaskFilter;

use duta_types::TaskState;

use crate::{ANONYMOUS, Owner};

/// An anonymous caller's address is for counting, and is not shown.
fn caller_name(owner: &Owner) -> String {
    if owner.is_anonymous() { ANONYMOUS } else { owner.as_str() }.to_owned()
}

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
