//! `CancelTask`.

use std::sync::Arc;
use std::time::Duration;

use duta_types::{CancelTaskRequest, Error, ErrorKind, Task, TaskState, Timestamp};

use super::cell::Writer;
use super::drive::CLEAN_UP_TIME;
use super::{Call, Engine, state_name};
use crate::Caller;
use crate::log::{End, Ledger};
use crate::store::StoreError;

/// A turn lets go of its task within a commit or two, unless the store is failing.
const PATIENCE: Duration = Duration::from_secs(10);

impl Engine {
    /// Cancels a task. If it ended first, that stands; if it was already canceled, nothing changes.
    pub async fn cancel(&self, call: &Call, request: CancelTaskRequest) -> Result<Task, Error> {
        let head = self.find_head(call, &request.id).await?;
        let unavailable = || Error::from(StoreError("a cancel could not be recorded".to_owned()));
        if !head.state.is_terminal() && !self.0.store.is_healthy() {
            return Err(unavailable());
        }
        let (engine, call) = (self.clone(), call.clone());
        self.detached(async move {
            let cell = engine.0.cells.get(head.id.key);
            cell.request_cancel(head.owner);
            let writer = tokio::time::timeout(PATIENCE, Arc::clone(&cell).writer()).await;
            cell.withdraw_cancel();
            let writer = writer.map_err(|_| unavailable())?;
            let stored = engine.find(&call, &request.id).await?;
            let mut ledger = Ledger::restore(stored, engine.0.limits.max_task_size)?;
            match ledger.head().state {
                TaskState::Canceled => {}
                state if state.is_terminal() => {
                    let message = format!("the task is already {}", state_name(state));
                    return Err(Error::new(ErrorKind::TaskNotCancelable, message));
                }
                _ => {
                    engine.end_idle(&writer, &mut ledger, End::Canceled, Some(call.caller)).await?
                }
            }
            Ok(ledger.into_task())
        })
        .await
    }

    /// Ends a task that has no turn running.
    pub(super) async fn end_idle(
        &self,
        writer: &Writer,
        ledger: &mut Ledger,
        end: End,
        caller: Option<Caller>,
    ) -> Result<(), Error> {
        ledger.end(end, Timestamp::now());
        writer.commit(self, ledger.take_write()).await.map_err(|error| self.refusal(error))?;
        self.release(ledger, caller);
        Ok(())
    }

    /// Tells the agent of a task that was ended for it, once that is committed.
    pub(super) fn release(&self, ledger: &mut Ledger, caller: Option<Caller>) {
        if let Some(mut task) = ledger.take_released()
            && let Ok(agent) = self.agent(&ledger.head().agent)
        {
            task.caller = caller;
            self.0.writers.spawn(tokio::time::timeout(CLEAN_UP_TIME, agent.release(task)));
        }
    }
}
