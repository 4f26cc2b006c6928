//! Getting hold of the task that a message is for: a new one, or one that waits.

use std::time::Duration;

use duta_types::{Error, ErrorKind, Metadata, Role, SendMessageRequest};

use super::cell::Writer;
use super::{Call, Engine, parse_id, state_name};
use crate::log::{Ledger, Opening};
use crate::store::ReplicaSignal;
use crate::{ROUND, Size, TaskId};

/// How long a follow-up waits for a turn that may be just about to pause.
pub(super) const FOLLOW_UP_PATIENCE: Duration = Duration::from_secs(1);

/// Or small messages could add up to a task that is costly to read, past the limit on anonymous bodies.
const MAX_ANONYMOUS_BYTES: usize = 1 << 20;

/// A task with no turn running, and the right to start one.
pub(super) struct Held {
    pub(super) writer: Writer,
    pub(super) ledger: Box<Ledger>,
}

/// Why a follow-up leaves its task as it is.
pub(super) enum Unchanged {
    /// The message has come before.
    Repeat(TaskId),
    /// The task waits for an approval.
    Frozen(TaskId),
}

impl Held {
    /// Keeps a late answer to one question from being taken for the answer to the next.
    pub(super) fn in_round(self, metadata: &mut Metadata) -> Result<Self, Error> {
        let Some(round) = metadata.remove(ROUND) else { return Ok(self) };
        let sent = self.ledger.task().history.iter().filter(|message| message.role == Role::User);
        if round.to().ok() != Some(sent.count()) {
            let message = "that question has already been answered";
            return Err(Error::new(ErrorKind::UnsupportedOperation, message));
        }
        Ok(self)
    }
}

impl Engine {
    /// Makes a task in the context that the caller named, or in a new one.
    pub(super) async fn open(&self, call: &Call, context: &str) -> Result<Held, Error> {
        let private_context = call.caller.is_shared()
            && !context.is_empty()
            && !crate::id::is_random_context_id(context)
            && !self.made_for_shared(call, context).await?;
        let key = self.new_key();
        let writer = self.0.cells.get(key).writer().await;
        let opens_context = context.is_empty();
        let opening = Opening {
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
        let ledger = Ledger::open(opening, self.0.limits.max_task_size);
        Ok(Held { writer, ledger: ledger.into() })
    }

    /// Whether this server made `context` for a caller of this kind with no name, who alone can know it.
    async fn made_for_shared(&self, call: &Call, context: &str) -> Result<bool, Error> {
        let Some(TaskId { key, .. }) = TaskId::parse(context) else { return Ok(false) };
        Ok(self.0.store.head(key).await?.is_some_and(|head| {
            head.opens_context
                && head.context == context
                && head.agent == call.agent
                && head.owner.is_shared()
                && head.owner.is_anonymous() == call.caller.is_anonymous()
        }))
    }

    /// Gets the right to continue the task that `message` names, or finds that the message changes
    /// nothing: it has come before, or the task is frozen.
    pub(super) async fn take_up(
        &self,
        call: &Call,
        request: &SendMessageRequest,
    ) -> Result<Result<Held, Unchanged>, Error> {
        let message = &request.message;
        let id = parse_id(&message.task_id)?;
        let head = self.find_head(call, &message.task_id).await?;
        if !message.context_id.is_empty() && message.context_id != head.context {
            return Err(Error::field(
                "message.contextId",
                "is not the context of that task; leave it out",
            ));
        }
        // The first copy may be the very turn that holds the task, so look after the wait too.
        if let Some(first) = self.continued_by(call, request).await? {
            return Ok(Err(Unchanged::Repeat(first)));
        }
        let cell = self.0.cells.get(id.key);
        cell.knock();
        let writer = tokio::time::timeout(FOLLOW_UP_PATIENCE, cell.writer()).await;
        if writer.is_ok() {
            self.signal(&head, ReplicaSignal::FollowUp).await?;
        }
        let stored = self.find(call, &message.task_id).await?;
        if let Some(first) = self.continued_by(call, request).await? {
            return Ok(Err(Unchanged::Repeat(first)));
        }
        let state = state_name(stored.head.state);
        let size: usize = stored.segments.iter().map(|segment| segment.bytes.len()).sum();
        let problem = match writer {
            _ if stored.head.state.is_terminal() => {
                format!(
                    "the task is {state} and takes no more messages; leave out taskId to start a new one"
                )
            }
            _ if stored.head.awaits_approval => return Ok(Err(Unchanged::Frozen(id))),
            _ if stored.head.owner.is_anonymous() && size > MAX_ANONYMOUS_BYTES => {
                format!(
                    "an anonymous task takes no more messages once it is larger than {}",
                    Size(MAX_ANONYMOUS_BYTES)
                )
            }
            Ok(writer) if !stored.head.running => {
                let ledger = Ledger::restore(stored, self.0.limits.max_task_size)?;
                return Ok(Ok(Held { writer, ledger: ledger.into() }));
            }
            _ => "the task is still working on its last message; wait until it asks for another"
                .to_owned(),
        };
        Err(Error::new(ErrorKind::UnsupportedOperation, problem))
    }
}
