//! Calls that are made to other agents for a task.

use std::fmt;
use std::sync::Arc;

use duta_trust::audit::{PeerCall, Record, Recorder, Recording, Witness};
use duta_types::Timestamp;

use crate::{Caller, Engine, Turn};

/// The task that calls are made for, and in whose name.
pub(crate) struct Errand {
    pub(crate) engine: Engine,
    pub(crate) agent: Arc<str>,
    pub(crate) caller: Caller,
    pub(crate) task_id: String,
    pub(crate) context_id: String,
}

impl Recorder for Errand {
    fn record(&self, step: PeerCall<'_>) -> Recording<'_> {
        let line = self.engine.audited(|| {
            let record = Record {
                time: Timestamp::now(),
                caller: self.caller.name(),
                actors: self.caller.actors(),
                agent: &self.agent,
                operation: step.operation.name(),
                task_id: &self.task_id,
                context_id: &self.context_id,
                trace: step.trace,
                peer: step.peer,
                peer_card: step.card,
                peer_task_id: step.task_id,
                outcome: step.outcome,
                ..Record::default()
            };
            record.line()
        });
        Box::pin(async move {
            if !line.is_empty() {
                self.engine.0.store.append_audit(line).await?;
            }
            Ok(())
        })
    }
}

impl From<&Turn> for Witness {
    fn from(turn: &Turn) -> Self {
        Self { trace: turn.trace().clone(), recorder: Arc::new(Errand::from(turn)) }
    }
}

impl From<&Turn> for Errand {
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

impl fmt::Debug for Errand {
    /// Without the task's id, which is all that guards an anonymous task.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Errand").field("caller", &self.caller).finish_non_exhaustive()
    }
}
