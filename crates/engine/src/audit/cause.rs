//! Who or what changes a task, and the audit record that is committed with the change.

use std::sync::Arc;

use duta_trust::audit::AuditRecord;
use duta_types::{Operation, Timestamp, Trace};

use crate::caller::Grants;
use crate::ext::*;
use crate::log::TaskStateMachine;
use crate::metrics::state_label;
use crate::store::TaskHead;
use crate::{AgentCall, Caller, Engine, Owner};

#[derive(Clone, Debug)]
pub(crate) struct AuditCause {
    pub(crate) operation: &'static str,
    /// The caller who makes the change, or else the task's owner.
    pub(crate) caller: Caller,
    /// The name of the operator who makes the change, if one does.
    pub(crate) operator: Option<Arc<str>>,
    pub(crate) skill: Option<Arc<str>>,
    /// The trace that the call came in. With `None`, the record has the task's trace.
    pub(crate) trace: Option<Trace>,
}

impl AuditCause {
    pub(crate) fn call(operation: Operation, call: &AgentCall) -> Self {
        let (caller, trace) = (call.caller.clone(), call.trace.clone());
        Self {
            operation: operation.name(),
            caller,
            operator: call.operator.clone(),
            skill: None,
            trace,
        }
    }

    /// A change to the task with this `head`, for which its log need not be read.
    pub(crate) fn of_head(operation: &'static str, head: &TaskHead) -> Self {
        let caller = Caller::without_scopes(head.owner.clone());
        Self { operation, caller, operator: None, skill: None, trace: None }
    }

    /// The same change, as one that the operator of this `name` has asked for.
    pub(crate) fn by(self, name: Arc<str>) -> Self {
        Self { operator: Some(name), ..self }
    }

    /// A change that the server makes to a task.
    pub(crate) fn internal(operation: &'static str, machine: &TaskStateMachine) -> Self {
        let (grants, skill) =
            machine.run().map(|run| (run.grants.clone(), run.skill.clone())).unzip();
        let caller = Caller::restored(machine.head().owner.clone(), grants.unwrap_or_default());
        Self { operation, caller, operator: None, skill: skill.flatten(), trace: None }
    }

    /// Encodes a cancel for the replica that runs its task.
    pub(crate) fn encode_cancel(&self) -> Vec<u8> {
        let fields =
            (self.caller.owner().as_str(), self.caller.grants(), &self.trace, &self.operator);
        serde_json::to_vec(&fields).expect("strings always serialise")
    }

    pub(crate) fn decode_cancel(bytes: &[u8]) -> Option<Self> {
        let (owner, grants, trace, operator): (String, Grants, _, _) =
            serde_json::from_slice(bytes).ok()?;
        let caller = Caller::restored(Owner::from_stored(&owner), grants);
        Some(Self { operation: Operation::CancelTask.name(), caller, operator, skill: None, trace })
    }
}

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
        AuditCause { operation, caller, operator, skill, trace }: &AuditCause,
        head: &TaskHead,
        tasks_trace: Option<&Trace>,
        outcome: &str,
    ) -> Vec<u8> {
        self.if_audited(|| {
            let record = AuditRecord {
                time: Timestamp::now(),
                caller: caller.name(),
                actors: caller.actors(),
                operator: operator.as_deref().unwrap_or_default(),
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
        if self.limits().audit { write() } else { Vec::new() }
    }
}
