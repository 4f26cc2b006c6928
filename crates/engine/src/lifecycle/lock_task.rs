//! Takes the write lock of the task that a message is for: a new task, or one that waits.

use std::time::Duration;

use duta_types::{Error, ErrorExt, ErrorKind, Generation, Role, SendMessageRequest};

use super::live_task::TaskWriter;
use super::{AgentCall, Engine, parse_id, state_name};
use crate::ext::*;
use crate::log::{NewTask, TaskStateMachine};
use crate::store::{ReplicaSignal, TaskHead};
use crate::{HumanSize, TaskId};

/// How long a follow-up waits for a turn that may be just about to pause.
pub(super) const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

/// Without this limit, small messages could add up to a task that is costly to read, and so get
/// around the limit on anonymous bodies.
const MAX_ANONYMOUS_BYTES: usize = 1 << 20;

/// A task with no turn running, and the right to start one.
pub(super) struct AcquiredTask {
    pub(super) writer: TaskWriter,
    pub(super) machine: Box<TaskStateMachine>,
}

/// Why a follow-up leaves its task as it is.
pub(super) enum IgnoredFollowUp {
    /// The message has come before.
    Repeat(TaskId),
    /// The task waits for an approval.
    PendingApproval(TaskId),
}

impl Engine {
    /// Makes a task in the context that the caller named, or in a new one.
    pub(super) async fn create_task(
        &self,
        call: &AgentCall,
        context: &str,
    ) -> Result<AcquiredTask, Error> {
        let private_context = call.caller.is_shared()
            && !context.is_empty()
            && !crate::id::is_random_context_id(context)
            && !self.is_generated_shared_context(call, context).await?;
        let key = self.new_key();
        let writer = self.0.live_tasks.get(key).writer().await;
        let opens_context = context.is_empty();
        let new_task = NewTask {
            id: TaskId::random(key),
            agent: call.agent.clone(),
            owner: call.caller.owner().clone(),
            context: if opens_context {
                TaskId::random(key).to_string()
            } else {
                context.to_owned()
            },
            opens_context,
            private_context,
        };
        let machine = TaskStateMachine::open(new_task, self.limits().max_task_size);
        Ok(AcquiredTask { writer, machine: machine.into() })
    }

    /// Whether this server generated `context` for a shared caller of the same kind. Only that
    /// caller can know such an id.
    async fn is_generated_shared_context(
        &self,
        call: &AgentCall,
        context: &str,
    ) -> Result<bool, Error> {
        let Some(TaskId { key, .. }) = TaskId::parse(context) else { return Ok(false) };
        Ok(self.0.store.head(key).await?.is_some_and(|head| {
            head.opens_context
                && head.context == context
                && head.agent == call.agent
                && head.owner.is_shared()
                && head.owner.is_anonymous() == call.caller.is_anonymous()
        }))
    }

    /// Locks the task that a follow-up names. The inner error says that the message changes
    /// nothing, because it is a repeat or the task waits for an approval.
    pub(super) async fn lock_for_follow_up(
        &self,
        call: &AgentCall,
        request: &SendMessageRequest,
    ) -> Result<Result<AcquiredTask, IgnoredFollowUp>, Error> {
        let message = &request.message;
        let id = parse_id(&message.task_id)?;
        let head = self.find_head(call, &message.task_id).await?;
        if !message.context_id.is_empty() && message.context_id != head.context {
            let problem = "is not the context of that task; leave it out";
            return Err(Error::field("message.contextId", problem));
        }
        // The first copy may be the very turn that holds the lock, so this is checked after the
        // wait too.
        if let Some(first) = self.continued_by(call, request).await? {
            return Ok(Err(IgnoredFollowUp::Repeat(first)));
        }
        check_generation(request, &head)?;
        check_not_ended(&head)?;
        let live = self.0.live_tasks.get(id.key);
        live.notify_follow_up();
        let writer = tokio::time::timeout(LOCK_TIMEOUT, live.writer()).await;
        if writer.is_ok() {
            self.signal(&head, ReplicaSignal::FollowUp).await?;
        }
        let machine = self.resume_task(call, &message.task_id, id.key).await?;
        if let Some(first) = self.continued_by(call, request).await? {
            return Ok(Err(IgnoredFollowUp::Repeat(first)));
        }
        let head = machine.head();
        check_generation(request, head)?;
        check_not_ended(head)?;
        let problem = match writer {
            _ if head.awaits_approval => {
                return Ok(Err(IgnoredFollowUp::PendingApproval(id)));
            }
            _ if head.owner.is_anonymous() && machine.size() > MAX_ANONYMOUS_BYTES => {
                let limit = HumanSize(MAX_ANONYMOUS_BYTES);
                format!("an anonymous task takes no more messages once it is larger than {limit}")
            }
            Ok(writer) if !head.running => {
                check_expected_messages(call, &machine)?;
                return Ok(Ok(AcquiredTask { writer, machine }));
            }
            _ => "the task is still working on its last message; wait until it asks for another"
                .to_owned(),
        };
        Err(Error::new(ErrorKind::UnsupportedOperation, problem))
    }
}

fn check_generation(request: &SendMessageRequest, head: &TaskHead) -> Result<(), Error> {
    match request.configuration.if_generation_match {
        Some(expected) if expected.0 != head.last => Err(Error::generation_mismatch(
            &request.message.task_id,
            expected,
            Generation(head.last),
        )),
        _ => Ok(()),
    }
}

fn check_not_ended(head: &TaskHead) -> Result<(), Error> {
    if !head.state.is_terminal() {
        return Ok(());
    }
    let state = state_name(head.state);
    let message = format!(
        "the task is {state} and takes no more messages; leave out taskId to start a new one"
    );
    Err(Error::new(ErrorKind::UnsupportedOperation, message))
}

fn check_expected_messages(call: &AgentCall, machine: &TaskStateMachine) -> Result<(), Error> {
    let received = machine.history().filter(|message| message.role == Role::User);
    if call.expected_messages.is_some_and(|expected| expected != received.count()) {
        let message = "that question has already been answered";
        return Err(Error::new(ErrorKind::UnsupportedOperation, message));
    }
    Ok(())
}
