//! `CancelTask`, and the other ways of ending a task that has no turn running.

use std::sync::Arc;

use duta_types::{CancelTaskRequest, Error, ErrorKind, Operation, Task, TaskState, Timestamp};

use super::live_task::TaskWriter;
use super::supervise::CLEAN_UP_TIMEOUT;
use super::{AgentCall, Engine, not_found, parse_id, state_name};
use crate::audit::{AuditCause, AuditContext};
use crate::log::{TaskNotes, TaskStateMachine, TurnEnd};
use crate::store::{CommitError, ReplicaSignal, StoreError, TaskHead};
use crate::{Caller, DocumentStore, Released, TaskId};

/// How often a cancel is tried. A try fails only by losing a race with another replica.
const TRIES: usize = 8;

/// Who asks for a cancel.
#[derive(Clone)]
enum Canceler {
    Caller(Box<AgentCall>),
    /// The operator of this name, who may cancel any caller's task.
    Operator(Arc<str>),
}

impl Canceler {
    fn cause(&self, head: &TaskHead) -> AuditCause {
        match self {
            Self::Caller(call) => AuditCause::call(Operation::CancelTask, call),
            Self::Operator(name) => {
                AuditCause::of_head(Operation::CancelTask.name(), head).by(Arc::clone(name))
            }
        }
    }

    fn call(&self) -> Option<&AgentCall> {
        match self {
            Self::Caller(call) => Some(call),
            Self::Operator(_) => None,
        }
    }
}

impl Engine {
    /// Cancels a task. A task that was already canceled is returned as it is, and one that has
    /// ended in another way is an error.
    pub async fn cancel(
        &self,
        call: &AgentCall,
        request: CancelTaskRequest,
    ) -> Result<Task, Error> {
        let canceler = Canceler::Caller(call.clone().into());
        let task = self.cancel_for(canceler, parse_id(&request.id)?).await?;
        Ok(self.in_version(call, task, u64::MAX).await)
    }

    /// Cancels any caller's task. One that has ended is an error even if it was canceled, since the
    /// audit trail does not then name this operator.
    pub async fn cancel_as_operator(&self, id: &str, operator: Arc<str>) -> Result<(), Error> {
        let id = parse_id(id)?;
        if let Some(head) = self.head_of(id).await?.filter(|head| head.state.is_terminal()) {
            return Err(has_ended(&head));
        }
        self.cancel_for(Canceler::Operator(operator), id).await.map(drop)
    }

    async fn cancel_for(&self, canceler: Canceler, id: TaskId) -> Result<Task, Error> {
        let head = self.cancelable_head(&canceler, id).await?;
        if !head.state.is_terminal() && !self.0.store.is_healthy() {
            return Err(not_recorded());
        }
        let engine = self.clone();
        self.detached(async move {
            let (live, cause) = (engine.0.live_tasks.get(id.key), canceler.cause(&head));
            let Some(writer) = live.writer_after_cancel(head.owner.clone(), cause).await else {
                engine.cancelable_head(&canceler, id).await?;
                let message =
                    "the task is finishing a step that cannot be stopped; read it again shortly";
                return Err(match engine.0.store.is_healthy() {
                    true => Error::new(ErrorKind::Unavailable, message),
                    false => not_recorded(),
                });
            };
            for _ in 0..TRIES {
                if let Some(task) = engine.try_cancel(&writer, &canceler, &head).await? {
                    return Ok(task);
                }
            }
            Err(not_recorded())
        })
        .await
    }

    async fn cancelable_head(&self, canceler: &Canceler, id: TaskId) -> Result<TaskHead, Error> {
        let head = self.head_of(id).await?.ok_or_else(not_found)?;
        self.check_cancelable(canceler, &head).map(|()| head)
    }

    fn check_cancelable(&self, canceler: &Canceler, head: &TaskHead) -> Result<(), Error> {
        if canceler.call().is_some_and(|call| !self.may_see(call, head)) {
            return Err(not_found());
        }
        if TaskNotes::decode(&head.notes)?.uncancelable {
            let message = "the task is paid for, and its work or its settlement has begun, so it can \
                           no longer be canceled; follow it to its end";
            return Err(Error::new(ErrorKind::TaskNotCancelable, message));
        }
        Ok(())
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
        canceler: &Canceler,
        TaskHead { id, owner, .. }: &TaskHead,
    ) -> Result<Option<Task>, Error> {
        // A cancel is how a caller frees memory, so it is not refused for the lack of it.
        let memory = canceler.call().map(|call| self.reservation(call));
        let memory = memory.unwrap_or_else(|| self.0.memory.reservation(owner));
        let stored = memory.read(|room| self.0.store.load_within(*id, room)).await?;
        let stored = stored.ok_or_else(not_found)?;
        self.check_cancelable(canceler, &stored.head)?;
        let mut machine = self.restore(stored)?;
        let head = machine.head();
        let cause = AuditCause { skill: machine.skill(), ..canceler.cause(head) };
        if head.state == TaskState::Canceled {
            return Ok(Some(machine.take_task(None)));
        } else if head.state.is_terminal() {
            return Err(has_ended(head));
        }
        let signal = ReplicaSignal::Cancel(head.owner.clone(), cause.encode_cancel());
        if self.signal(head, signal).await? {
            return Ok(None);
        }
        // If another replica runs the task and has not answered, it is dead or paused, and this
        // write fences it. If that replica has protected its turn meanwhile, this write is fenced
        // instead.
        let caller = canceler.call().map(|call| call.caller.clone());
        let end = TurnEnd::Canceled { by_operator: cause.operator.is_some() };
        match self.commit_end(writer, &mut machine, end, &cause, caller).await {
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

fn has_ended(head: &TaskHead) -> Error {
    let message = format!("the task is already {}", state_name(head.state));
    Error::new(ErrorKind::TaskNotCancelable, message)
}

fn not_recorded() -> Error {
    StoreError("a cancel could not be recorded".to_owned()).into()
}
