//! `CancelTask`, and the other ways of ending a task that has no turn running.

use std::sync::Arc;

use duta_types::{CancelTaskRequest, Error, ErrorKind, Operation, Task, TaskState, Timestamp};

use super::live_task::TaskWriter;
use super::supervise::CLEAN_UP_TIMEOUT;
use super::{AgentCall, Engine, not_found, parse_id, state_name};
use crate::audit::{AuditCause, AuditContext};
use crate::log::{TaskNotes, TaskStateMachine, TurnEnd};
use crate::store::{CommitError, ReplicaSignal, StoreError, TaskHead};
use crate::{Caller, DocumentStore, Released};

/// How often a cancel is tried. A try fails only by losing a race with another replica.
const TRIES: usize = 8;

impl Engine {
    /// Cancels a task. A task that was already canceled is returned as it is, and one that has
    /// ended in another way is an error.
    pub async fn cancel(
        &self,
        call: &AgentCall,
        request: CancelTaskRequest,
    ) -> Result<Task, Error> {
        let head = self.find_head(call, &request.id).await?;
        check_cancelable(&head)?;
        if !head.state.is_terminal() && !self.0.store.is_healthy() {
            return Err(not_recorded());
        }
        let (engine, call) = (self.clone(), call.clone());
        self.detached(async move {
            let cause = AuditCause::call(Operation::CancelTask, &call);
            let writer =
                engine.0.live_tasks.get(head.id.key).writer_after_cancel(head.owner, cause).await;
            if writer.is_none() {
                check_cancelable(&engine.find_head(&call, &request.id).await?)?;
            }
            let writer = writer.ok_or_else(|| match engine.0.store.is_healthy() {
                true => Error::new(
                    ErrorKind::Unavailable,
                    "the task is finishing a step that cannot be stopped; read it again shortly",
                ),
                false => not_recorded(),
            })?;
            for _ in 0..TRIES {
                if let Some(task) = engine.try_cancel(&writer, &call, &request.id).await? {
                    return Ok(task);
                }
            }
            Err(not_recorded())
        })
        .await
    }

    /// Cancels a task if its running turn has no effects, as when its caller has hung up. Any other
    /// turn goes on, since stopping it halfway could leave only some of its effects.
    pub async fn cancel_if_read_only(
        &self,
        call: &AgentCall,
        request: CancelTaskRequest,
    ) -> Result<(), Error> {
        let head = self.find_head(call, &request.id).await?;
        if TaskNotes::decode(&head.notes)?.run.is_some_and(|run| run.read_only) {
            self.cancel(call, request).await?;
        }
        Ok(())
    }

    /// Returns nothing if another replica has changed the task meanwhile.
    async fn try_cancel(
        &self,
        writer: &TaskWriter,
        call: &AgentCall,
        id: &str,
    ) -> Result<Option<Task>, Error> {
        // A cancel is how a caller frees memory, so it is not refused for the lack of it.
        let (key, memory) = (parse_id(id)?, self.reservation(call));
        let stored = memory.read(|room| self.0.store.load_within(key, room)).await?;
        let stored = stored.filter(|it| self.may_see(call, &it.head)).ok_or_else(not_found)?;
        let mut machine = self.restore(stored)?;
        let (head, skill) = (machine.head(), machine.run().and_then(|run| run.skill.clone()));
        let cause = AuditCause { skill, ..AuditCause::call(Operation::CancelTask, call) };
        check_cancelable(head)?;
        if head.state == TaskState::Canceled {
            return Ok(Some(machine.take_task(None)));
        } else if head.state.is_terminal() {
            let message = format!("the task is already {}", state_name(head.state));
            return Err(Error::new(ErrorKind::TaskNotCancelable, message));
        }
        let signal = ReplicaSignal::Cancel(head.owner.clone(), cause.encode_cancel());
        if self.signal(head, signal).await? {
            return Ok(None);
        }
        // If another replica runs the task and has not answered, it is dead or paused, and this
        // write fences it. If that replica has protected its turn meanwhile, this write is fenced
        // instead.
        let caller = Some(call.caller.clone());
        match self.commit_end(writer, &mut machine, TurnEnd::Canceled, &cause, caller).await {
            Ok(()) => Ok(Some(machine.take_task(None))),
            Err(CommitError::Fenced) => Ok(None),
            Err(error) => Err(self.commit_error(error)),
        }
    }

    /// Ends a task that has no turn running.
    pub(super) async fn end_idle(
        &self,
        writer: &TaskWriter,
        machine: &mut TaskStateMachine,
        end: TurnEnd,
        cause: AuditCause,
    ) -> Result<(), Error> {
        let committed = self.commit_end(writer, machine, end, &cause, None).await;
        committed.map_err(|error| self.commit_error(error))
    }

    async fn commit_end(
        &self,
        writer: &TaskWriter,
        machine: &mut TaskStateMachine,
        end: TurnEnd,
        cause: &AuditCause,
        caller: Option<Caller>,
    ) -> Result<(), CommitError> {
        machine.end(end, Timestamp::now());
        let mut write = machine.take_write();
        write.audit = self.audit_record_of_change(cause, machine);
        writer.commit(self, write.into(), None).await?;
        self.start_release(machine, caller);
        Ok(())
    }

    /// Lets the agent clean up after a task that the engine has ended. The end must be committed.
    pub(super) fn start_release(&self, machine: &mut TaskStateMachine, caller: Option<Caller>) {
        let Some(left) = machine.take_released() else { return };
        let head = machine.head();
        let Ok(agent) = self.agent(&head.agent) else { return };
        let context = AuditContext {
            engine: self.clone(),
            agent: head.agent.clone(),
            caller: caller.clone().unwrap_or_else(|| Caller::without_scopes(head.owner.clone())),
            task_id: head.id.to_string(),
            context_id: head.context.clone(),
        };
        let documents = DocumentStore { context: Arc::new(context), trace: machine.trace() };
        let task = Released { left, caller, documents, is_canceled: Arc::default() };
        let releasing = machine.log_context().scope(agent.release(task));
        self.0.writers.spawn(tokio::time::timeout(CLEAN_UP_TIMEOUT, releasing));
    }
}

fn check_cancelable(head: &TaskHead) -> Result<(), Error> {
    if TaskNotes::decode(&head.notes)?.uncancelable {
        let message = "the task is paid for, and its work or its settlement has begun, so it can no \
                       longer be canceled; follow it to its end";
        return Err(Error::new(ErrorKind::TaskNotCancelable, message));
    }
    Ok(())
}

fn not_recorded() -> Error {
    StoreError("a cancel could not be recorded".to_owned()).into()
}
