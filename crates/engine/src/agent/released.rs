//! A task that ended without its agent's doing.

use duta_types::{Json, Trace};

use crate::{Caller, Witness};

/// What the agent had left with a task that has since been ended for it.
#[derive(Debug)]
pub struct Released {
    pub(crate) task_id: String,
    pub(crate) memo: Option<Json>,
    pub(crate) bookmark: Option<Json>,
    pub(crate) trace: Trace,
    pub(crate) caller: Option<Caller>,
    pub(crate) witness: Option<Witness>,
}

impl Released {
    /// The task's id.
    pub fn task_id(&self) -> &str {
        &self.task_id
    }

    /// What the agent asked to remember when it last left the task waiting.
    pub fn memo(&self) -> Option<&Json> {
        self.memo.as_ref()
    }

    /// The caller of the turn that was stopped, or else the one who canceled the task.
    #[doc(hidden)]
    pub fn caller(&self) -> Option<&Caller> {
        self.caller.as_ref()
    }

    /// See [`Turn::witness`](super::Turn::witness).
    #[doc(hidden)]
    pub fn witness(&self) -> Option<&Witness> {
        self.witness.as_ref()
    }

    /// The trace that the task is in.
    #[doc(hidden)]
    pub fn trace(&self) -> &Trace {
        &self.trace
    }

    /// See [`Turn::set_bookmark`](super::Turn::set_bookmark).
    #[doc(hidden)]
    pub fn bookmark(&self) -> Option<&Json> {
        self.bookmark.as_ref()
    }
}
