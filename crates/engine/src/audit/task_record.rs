//! The audit record that is committed with a change to a task.

use duta_trust::audit::AuditRecord;
use duta_types::{Timestamp, Trace};

use super::AuditCause;
use crate::Engine;
use crate::log::TaskStateMachine;
use crate::metrics::state_label;
use crate::store::TaskHead;

impl Engine {
    /// The audit record of a change that leaves a task as `machine` has it.
    pub(crate) fn audit_record_of_change(
        &self,
        cause: &AuditCause,
        machine: &TaskStateMachine,
    ) -> Vec<u8> {
        let head = machine.head();
        let outcome =
            if head.awaits_approval { "awaiting_approval" } else { state_label(head.state) };
        self.audit_record(cause, head, Some(&machine.trace()), outcome)
    }

    pub(crate) fn audit_record(
        &self,
        AuditCause { operation, caller, skill, trace }: &AuditCause,
        head: &TaskHead,
        tasks_trace: Option<&Trace>,
        outcome: &str,
    ) -> Vec<u8> {
        self.if_audited(|| {
            let record = AuditRecord {
                time: Timestamp::now(),
                caller: caller.name(),
                actors: caller.actors(),
                agent: &head.agent,
                operation,
                skill: skill.as_deref().unwrap_or_default(),
                task_id: &head.id.to_string(),
                context_id: &head.context,
                trace: trace.as_ref().or(tasks_trace),
                outcome,
                ..AuditRecord::default()
            };
            record.line()
        })
    }

    /// Returns what `write` gives, or nothing if there is no audit trail.
    pub(crate) fn if_audited(&self, write: impl FnOnce() -> Vec<u8>) -> Vec<u8> {
        if self.0.limits.audit { write() } else { Vec::new() }
    }
}
