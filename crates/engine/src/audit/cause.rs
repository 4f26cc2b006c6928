//! Who or what changes a task, for the record that commits with the change.

use std::sync::Arc;

use duta_trust::audit::Record;
use duta_types::{Operation, Timestamp, Trace};

use crate::caller::Grants;
use crate::log::Ledger;
use crate::oversight::state_label;
use crate::store::TaskHead;
use crate::{Call, Caller, Engine, Owner};

#[derive(Clone, Debug)]
pub(crate) struct Cause {
    pub(crate) operation: &'static str,
    /// Who calls, or else whose task it is.
    pub(crate) caller: Caller,
    pub(crate) skill: Option<Arc<str>>,
    /// If the call came in one. Else it is the task's.
    pub(crate) trace: Option<Trace>,
}

impl Cause {
    pub(crate) fn call(operation: Operation, call: &Call) -> Self {
        let (caller, trace) = (call.caller.clone(), call.trace.clone());
        Self { operation: operation.name(), caller, skill: None, trace }
    }

    /// What the server or an operator does to a task.
    pub(crate) fn own(operation: &'static str, ledger: &Ledger) -> Self {
        let (grants, skill) =
            ledger.run().map(|run| (run.grants.clone(), run.skill.clone())).unzip();
        let caller = Caller::restored(ledger.head().owner.clone(), grants.unwrap_or_default());
        Self { operation, caller, skill: skill.flatten(), trace: None }
    }

    /// A cancel, for the replica that runs its task.
    pub(crate) fn encode_cancel(&self) -> Vec<u8> {
        let fields = (self.caller.owner().as_str(), self.caller.grants(), &self.trace);
        serde_json::to_vec(&fields).expect("strings always serialise")
    }

    pub(crate) fn decode_cancel(bytes: &[u8]) -> Option<Self> {
        let (owner, grants, trace): (String, Grants, _) = serde_json::from_slice(bytes).ok()?;
        let caller = Caller::restored(Owner::from_stored(&owner), grants);
        Some(Self { operation: Operation::CancelTask.name(), caller, skill: None, trace })
    }
}

impl Engine {
    /// The record of a change that leaves a task as `ledger` has it.
    pub(crate) fn record_change(&self, cause: &Cause, ledger: &Ledger) -> Vec<u8> {
        let head = ledger.head();
        let outcome =
            if head.awaits_approval { "awaiting_approval" } else { state_label(head.state) };
        self.record_on(cause, head, Some(&ledger.trace()), outcome)
    }

    pub(crate) fn record_on(
        &self,
        Cause { operation, caller, skill, trace }: &Cause,
        head: &TaskHead,
        tasks_trace: Option<&Trace>,
        outcome: &str,
    ) -> Vec<u8> {
        self.audited(|| {
            let record = Record {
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
                ..Record::default()
            };
            record.line()
        })
    }

    /// What `write` gives, or nothing where there is no audit trail.
    pub(crate) fn audited(&self, write: impl FnOnce() -> Vec<u8>) -> Vec<u8> {
        if self.0.limits.audit { write() } else { Vec::new() }
    }
}
