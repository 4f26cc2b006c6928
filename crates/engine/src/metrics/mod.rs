//! What an engine has done since it started, as counts and histograms.

mod breakdown;
mod histogram;
mod series;

use std::time::Duration;

use duta_types::TaskState;
use parking_lot::Mutex;

pub(crate) use breakdown::Breakdown;
pub use breakdown::{BreakdownReport, Outcomes, Traffic};
pub use histogram::Histogram;
pub use series::{OTHERS, SeriesMap};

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
#[derive(Default)]
pub struct EngineMetrics {
    /// The times of commits, and the turns that they have ended.
    commits: Mutex<Outcomes>,
    pub(crate) breakdown: Breakdown,
}

impl EngineMetrics {
    /// Counts a commit. If it ended a turn, `end` is the state that the task is left in.
    pub(crate) fn committed(&self, took: Duration, end: Option<TaskState>) {
        self.commits.lock().count(end, Some(took));
    }

    /// How long changes to tasks took to become durable.
    pub fn commits(&self) -> Histogram {
        self.commits.lock().times
    }

    /// How many turns have left their task in `state`.
    pub fn turns_ended(&self, state: TaskState) -> u64 {
        self.commits.lock().ended(state)
    }

    /// The turns by skill, by source and by caller.
    pub fn breakdown(&self) -> BreakdownReport {
        self.breakdown.report()
    }
}
