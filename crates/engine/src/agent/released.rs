//! What an agent is told of a task that was canceled or timed out, so that it can clean up.

use std::sync::{Arc, OnceLock};

use duta_trust::audit::OutboundAuditor;
use duta_types::Json;

use crate::log::AgentLeftovers;
use crate::{Caller, DocumentStore};

/// What an agent had left with a task that has since been canceled or has run out of time.
#[derive(Debug)]
pub struct Released {
    pub(crate) left: AgentLeftovers,
    pub(crate) caller: Option<Caller>,
    pub(crate) documents: DocumentStore,
    /// Whether the work that the task had started elsewhere has been canceled there.
    pub(crate) is_canceled: Arc<OnceLock<bool>>,
}

impl Released {
    /// The task's id.
    pub fn task_id(&self) -> &str {
        &self.documents.context.task_id
    }

    /// What the agent asked to remember when it last left the task waiting.
    pub fn memo(&self) -> Option<&Json> {
        self.left.memo.as_ref()
    }
}

/// What a source or a wrapper needs to clean up after a task.
#[easy_ext::ext(ReleasedExt)]
impl Released {
    /// The [job](crate::ext::SourceTurn::follow_job) that the task was following when it was
    /// canceled.
    pub fn job(&self) -> Option<&Json> {
        self.left.job.as_ref()
    }

    /// The caller of the turn that was stopped, or else the one who canceled the task.
    pub fn caller(&self) -> Option<&Caller> {
        self.caller.as_ref()
    }

    /// Records, in the audit trail, the calls that are made to clean up after the task.
    pub fn auditor(&self) -> OutboundAuditor {
        let DocumentStore { context, trace } = self.documents.clone();
        OutboundAuditor { trace, recorder: context }
    }

    /// The store's documents, as this task reads and writes them.
    pub fn documents(&self) -> &DocumentStore {
        &self.documents
    }

    /// Reports whether the upstream's task or the job has been canceled, for an operator who is
    /// erasing the task.
    pub fn report_cancel(&self, is_canceled: bool) {
        let _ = self.is_canceled.set(is_canceled);
    }

    /// The task as the inner agent of a wrapper is to see it, with the inner agent's own `memo`.
    pub fn unwrapped(self, memo: Option<Json>) -> Self {
        Self { left: AgentLeftovers { memo, bookmark: None, ..self.left }, ..self }
    }

    /// The task's [bookmark](crate::ext::RelayTurn::set_bookmark), if it has one.
    pub fn bookmark(&self) -> Option<&Json> {
        self.left.bookmark.as_ref()
    }
}
