//! A task's log: its events, and the pure rules for which may follow which.

mod account;
mod digest;
mod event;
mod notes;
mod readable;
mod repeat;
mod split;
mod state_machine;
#[cfg(test)]
mod tests;
mod view;

pub(crate) use account::BudgetAccount;
pub(crate) use digest::{MessageIdentity, stated_skill};
pub(crate) use event::{LogEvent, LogEvents, SharedEvents};
pub(crate) use notes::{PendingApproval, TaskNotes, TurnNotes};
pub use readable::is_readable;
pub use split::{SegmentPart, split_artifacts};
pub(crate) use state_machine::{
    AgentLeftovers, JOB_LOST, NEVER_RAN, NewTask, TaskStateMachine, TaskTooLarge, TurnEnd,
};
pub(crate) use view::{TaskView, fold_all};
