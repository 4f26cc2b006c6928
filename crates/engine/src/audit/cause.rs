//! Who or what changes a task, for the audit record that is committed with the change.

use std::sync::Arc;

use duta_types::{Operation, Trace};

use crate::caller::Grants;
use crate::ext::*;
use crate::log::TaskStateMachine;
use crate::{AgentCall, Caller, Owner};

#[derive(Clone, Debug)]
pub(crate) struct AuditCause {
    pub(crate) operation: &'static str,
    /// The caller who makes the change, or else the task's owner.
    pub(crate) caller: Caller,
    pub(crate) skill: Option<Arc<str>>,
    /// The trace that the call came in. With `None`, the record has the task's trace.
    pub(crate) trace: Option<Trace>,
}

impl AuditCause {
    pub(crate) fn call(operation: Operation, call: &AgentCall) -> Self {
        let (caller, trace) = (call.caller.clone(), call.trace.clone());
        Self { operation: operation.name(), caller, skill: None, trace }
    }

    /// A change that the server or an operator makes to a task.
    pub(crate) fn internal(operation: &'static str, machine: &TaskStateMachine) -> Self {
        let (grants, skill) =
            machine.run().map(|run| (run.grants.clone(), run.skill.clone())).unzip();
        let caller = Caller::restored(machine.head().owner.clone(), grants.unwrap_or_default());
        Self { operation, caller, skill: skill.flatten(), trace: None }
    }

    /// Encodes a cancel for the replica that runs its task.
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
