//! `CancelTask`.

use std::sync::Arc;

use duta_trust::audit::Witness;
use duta_types::{CancelTaskRequest, Error, ErrorKind, Operation, Task, TaskState, Timestamp};

use super::cell::Writer;
use super::supervise::CLEAN_UP_TIME;
use super::{Call, Engine, state_name};
use crate::audit::{Cause, Errand};
use crate::log::{End, Ledger, Notes};
use crate::store::{CommitError, ReplicaSignal, StoreError, TaskHead};
use crate::{Books, Caller};

/// Each try that fails has lost a race with another replica.
const TRIES: usize = 8;

impl Engine {
    /// Cancels a task. If it ended first, that stands; if it was already canceled, nothing changes.
    pub async fn cancel(&self, call: &Call, request: CancelTaskRequest) -> Result<Task, Error> {
        let head = self.find_head(call, &request.id).await?;
        check_cancelable(&head)?;
        if !head.state.is_terminal() && !self.0.store.is_healthy() {
            return Err(not_recorded());
        }
        let (engine, call) = (self.clone(), call.clone());
        self.detached(async move {
            let cause = Cause::call(Operation::CancelTask, &call);
            let writer =
                engine.0.cells.get(head.id.key).writer_after_cancel(head.owner, cause).await;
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

    /// Returns nothing if another replica has changed the task meanwhile.
    async fn try_cancel(
        &self,
        writer: &Writer,
        call: &Call,
        id: &str,
    ) -> Result<Option<Task>, Error> {
        let mut ledger = Ledger::restore(self.find(call, id).await?, self.0.limits.max_task_size)?;
        let (head, skill) = (ledger.head(), ledger.run().and_then(|run| run.skill.clone()));
        let cause = Cause { skill, ..Cause::call(Operation::CancelTask, call) };
        check_cancelable(head)?;
        if head.state == TaskState::Canceled {
            return Ok(Some(ledger.into_task()));
        } else if head.state.is_terminal() {
            let message = format!("the task is already {}", state_name(head.state));
            return Err(Error::new(ErrorKind::TaskNotCancelable, message));
        } else if self
            .signal(head, ReplicaSignal::Cancel(head.owner.clone(), cause.encode_cancel()))
            .await?
        {
            return Ok(None);
        }
        // A replica that runs the task and has not answered is dead or paused, and this fences it. If
        // it has protected its turn meanwhile, this write is the one that is fenced.
        match self
            .commit_end(writer, &mut ledger, End::Canceled, &cause, Some(call.caller.clone()))
            .await
        {
            Ok(()) => Ok(Some(ledger.into_task())),
            Err(CommitError::Fenced) => Ok(None),
            Err(error) => Err(self.refusal(error)),
        }
    }

    /// Ends a task that has no turn running.
    pub(super) async fn end_idle(
        &self,
        writer: &Writer,
        ledger: &mut Ledger,
        end: End,
        cause: Cause,
    ) -> Result<(), Error> {
        self.commit_end(writer, ledger, end, &cause, None)
            .await
            .map_err(|error| self.refusal(error))
    }

    async fn commit_end(
        &self,
        writer: &Writer,
        ledger: &mut Ledger,
        end: End,
        cause: &Cause,
        caller: Option<Caller>,
    ) -> Result<(), CommitError> {
        ledger.end(end, Timestamp::now());
        let mut write = ledger.take_write();
        write.audit = self.record_change(cause, ledger);
        writer.commit(self, write.into()).await?;
        self.release(ledger, caller);
        Ok(())
    }

    /// Tells the agent of a task that was ended for it, once that is committed.
    pub(super) fn release(&self, ledger: &mut Ledger, caller: Option<Caller>) {
        if let Some(mut task) = ledger.take_released()
            && let Ok(agent) = self.agent(&ledger.head().agent)
        {
            let head = ledger.head();
            let errand = Errand {
                engine: self.clone(),
                agent: head.agent.clone(),
                caller: caller.clone().unwrap_or_else(|| Caller::bare(head.owner.clone())),
                task_id: task.task_id.clone(),
                context_id: head.context.clone(),
            };
            let (errand, trace) = (Arc::new(errand), ledger.trace());
            task.books = Some(Books { errand: Arc::clone(&errand), trace: trace.clone() });
            task.witness = Some(Witness { trace, recorder: errand });
            task.caller = caller;
            let releasing = ledger.subject().scope(agent.release(task));
            self.0.writers.spawn(tokio::time::timeout(CLEAN_UP_TIME, releasing));
        }
    }
}

fn check_cancelable(head: &TaskHead) -> Result<(), Error> {
    if Notes::decode(&head.notes)?.uncancelable {
        let message = "the task is paid for, and its work or its settlement has begun, so it can no \
                       longer be canceled; follow it to its end";
        return Err(Error::new(ErrorKind::TaskNotCancelable, message));
    }
    Ok(())
}

fn not_recorded() -> Error {
    StoreError("a cancel could not be recorded".to_owned()).into()
}
