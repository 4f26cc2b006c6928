//! A task that ended without its agent's doing.

use std::sync::{Arc, OnceLock};

use duta_trust::audit::OutboundAuditor;
use duta_types::Json;

use crate::{Books, Caller};

/// Whether the work that a task had started elsewhere has been canceled there.
pub(crate) type CancelReport = Arc<OnceLock<bool>>;

/// What the agent had left with a task that has since been ended for it.
#[derive(Debug)]
pub struct Released {
    pub(crate) task_id: String,
    pub(crate) memo: Option<Json>,
    pub(crate) bookmark: Option<Json>,
    pub(crate) job: Option<Json>,
    pub(crate) caller: Option<Caller>,
    pub(crate) witness: Option<OutboundAuditor>,
    pub(crate) books: Option<Books>,
    pub(crate) report: CancelReport,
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

    /// The [job](super::Turn::follow_job) that the task was following when it was canceled.
    #[doc(hidden)]
    pub fn job(&self) -> Option<&Json> {
        self.job.as_ref()
    }

    /// The caller of the turn that was stopped, or else the one who canceled the task.
    #[doc(hidden)]
    pub fn caller(&self) -> Option<&Caller> {
        self.caller.as_ref()
    }

    /// What the calls that are made for it go on record by.
    #[doc(hidden)]
    pub fn witness(&self) -> Option<&OutboundAuditor> {
        self.witness.as_ref()
    }

    /// The books, in this task's name.
    #[doc(hidden)]
    pub fn books(&self) -> Option<&Books> {
        self.books.as_ref()
    }

    /// Says whether the upstream's task or the job is canceled, for an operator who waits to hear.
    #[doc(hidden)]
    pub fn report_cancel(&self, is_canceled: bool) {
        let _ = self.report.set(is_canceled);
    }

    /// The task for the agent inside a wrapper, which had left `memo` with that.
    #[doc(hidden)]
    pub fn unwrapped(self, memo: Option<Json>) -> Self {
        Self { memo, bookmark: None, ..self }
    }

    /// See [`Turn::set_bookmark`](super::Turn::set_bookmark).
    #[doc(hidden)]
    pub fn bookmark(&self) -> Option<&Json> {
        self.bookmark.as_ref()
    }
}
