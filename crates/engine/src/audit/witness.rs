//! Calls that are made to other agents for a task.

use std::fmt;

use duta_trust::audit::Record;
use duta_types::{Error, Operation, Timestamp, Trace};

use crate::{Call, Engine};

/// Puts the calls that are made for one task in the audit trail.
#[derive(Clone)]
pub struct Witness {
    pub(crate) engine: Engine,
    pub(crate) call: Call,
    pub(crate) task_id: String,
    pub(crate) context_id: String,
}

/// A step of a call to another agent.
#[derive(Clone, Copy, Debug)]
pub struct PeerCall<'a> {
    /// What is asked of it.
    pub operation: Operation,
    /// Its origin.
    pub peer: &'a str,
    /// The fingerprint of its card.
    pub card: &'a str,
    /// Its id for the task, if that is known.
    pub task_id: &'a str,
    /// What it is sent.
    pub trace: &'a Trace,
    /// How far the call has got.
    pub outcome: &'a str,
}

impl Witness {
    /// Returns once the step is on disk.
    pub async fn record(&self, step: PeerCall<'_>) -> Result<(), Error> {
        let records = self.engine.audited(|out| {
            let record = Record {
                time: Timestamp::now(),
                caller: self.call.caller.name(),
                actors: self.call.caller.actors(),
                agent: &self.call.agent,
                operation: step.operation.name(),
                task_id: &self.task_id,
                context_id: &self.context_id,
                trace: Some(step.trace),
                peer: step.peer,
                peer_card: step.card,
                peer_task_id: step.task_id,
                outcome: step.outcome,
                ..Record::default()
            };
            record.write(out);
        });
        if !records.is_empty() {
            self.engine.0.store.record(records).await?;
        }
        Ok(())
    }
}

impl fmt::Debug for Witness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Witness").field("caller", &self.call.caller).finish_non_exhaustive()
    }
}
