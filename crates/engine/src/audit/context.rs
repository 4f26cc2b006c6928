//! Audit records for what an agent does on behalf of a task, such as calling another agent.

use std::fmt;
use std::sync::Arc;

use duta_trust::audit::{AuditRecord, CallRecorder, OutboundAuditor, PeerCall, RecordFuture};
use duta_types::Timestamp;

use crate::ext::*;
use crate::{Caller, Engine, Turn};

/// The task and the caller that records are attributed to.
pub(crate) struct AuditContext {
    pub(crate) engine: Engine,
    pub(crate) agent: Arc<str>,
    pub(crate) caller: Caller,
    pub(crate) task_id: String,
    pub(crate) context_id: String,
}

impl AuditContext {
    /// Encodes `record` as one of this task's. The result is empty if there is no audit trail.
    pub(crate) fn encode(&self, record: AuditRecord<'_>) -> Vec<u8> {
        self.engine.if_audited(|| {
            let record = AuditRecord {
                time: Timestamp::now(),
                caller: self.caller.name(),
                actors: self.caller.actors(),
                agent: &self.agent,
                task_id: &self.task_id,
                context_id: &self.context_id,
                ..record
            };
            record.line()
        })
    }
}

impl CallRecorder for AuditContext {
    fn record(&self, step: PeerCall<'_>) -> RecordFuture<'_> {
        let line = self.encode(AuditRecord {
            operation: step.operation.name(),
            trace: step.trace,
            peer: step.peer,
            peer_card: step.card,
            peer_task_id: step.task_id,
            outcome: step.outcome,
            ..AuditRecord::default()
        });
        Box::pin(async move {
            if !line.is_empty() {
                self.engine.0.store.append_audit(line).await?;
            }
            Ok(())
        })
    }
}

impl From<&Turn> for OutboundAuditor {
    fn from(turn: &Turn) -> Self {
        Self { trace: turn.trace().clone(), recorder: Arc::new(AuditContext::from(turn)) }
    }
}

impl From<&Turn> for AuditContext {
    fn from(turn: &Turn) -> Self {
        Self {
            engine: turn.engine.clone(),
            agent: Arc::clone(&turn.call.agent),
            caller: turn.caller().clone(),
            task_id: turn.task_id().to_owned(),
            context_id: turn.message().context_id.clone(),
        }
    }
}

impl fmt::Debug for AuditContext {
    /// Leaves out the task's id, which is all that guards an anonymous task.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AuditContext").field("caller", &self.caller).finish_non_exhaustive()
    }
}
