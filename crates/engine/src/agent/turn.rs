//! An agent's view of its task while it works.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use duta_types::{Artifact, Budget, Json, Message, Metadata, Money, Part, Task};
use sha2::{Digest, Sha256};

use super::{Emission, Failure, Outbox, TurnContext};
use crate::ext::*;
use crate::overload::{SourceCall, TurnMeter};
use crate::{AgentCall, Caller, Engine, state_key};

/// One message to a task, and the means to show progress on it.
///
/// What is emitted is queued, and callers see it once it is on disk. A call waits only when the
/// queue is full.
pub struct Turn {
    pub(crate) engine: Engine,
    // These two are boxed, since each wrapper of an agent moves the turn into its own future.
    pub(crate) call: Box<AgentCall>,
    pub(crate) context: Box<TurnContext>,
    pub(crate) carried: Option<Box<dyn Any + Send + Sync>>,
    pub(crate) outbox: Arc<Outbox>,
    pub(crate) meter: Arc<TurnMeter>,
    /// The turn's call at its source, if its plan names one.
    pub(crate) source: Option<Arc<SourceCall>>,
}

impl Turn {
    /// The message that started this turn.
    pub fn message(&self) -> &Message {
        &self.context.message
    }

    /// The task's earlier messages, oldest first.
    pub fn history(&self) -> &[Message] {
        self.context.history.as_deref().map_or(&[], Vec::as_slice)
    }

    /// What the agent asked to remember when it left this task waiting.
    pub fn memo(&self) -> Option<&Json> {
        self.context.memo.as_ref()
    }

    /// The metadata of the request that carried the message.
    pub fn request_metadata(&self) -> &Metadata {
        &self.context.metadata
    }

    /// The media types that the caller can read. Empty if it did not say.
    pub fn accepted_output_modes(&self) -> &[String] {
        &self.context.output_modes
    }

    /// Whether the caller has activated the extension with this URI, which the card must declare.
    pub fn has_extension(&self, uri: &str) -> bool {
        self.call.extensions.iter().any(|active| **active == *uri)
    }

    /// What is left of the caller's budget, to [apply](Budget::apply_to) to a call to another agent.
    pub fn budget(&self) -> Budget {
        self.context.budget
    }

    /// Reports the total cost of the agents that this task has called. The task's caller is told
    /// it.
    pub async fn delegated_cost(&self, total: Money) {
        self.outbox.push(Emission::Delegated(total)).await;
    }

    /// Who the task belongs to.
    pub fn caller(&self) -> &Caller {
        &self.call.caller
    }

    /// The task's id.
    pub fn task_id(&self) -> &str {
        &self.context.message.task_id
    }

    /// A UUID for the `Idempotency-Key` of the write that this task makes. If the same message
    /// starts another task, after a failure [without effect](Failure::without_effect), that task
    /// gets the same UUID.
    pub fn idempotency_key(&self) -> String {
        let digest = self.context.message_digest.as_ref();
        let seed = digest.map_or(self.task_id().as_bytes(), |it| &it[..]);
        let hash = Sha256::new().chain_update("idempotency key").chain_update(seed).finalize();
        let id = hex::encode(&hash[..15]);
        // Many APIs accept only version 4 UUIDs.
        format!("{}-{}-4{}-8{}-{}", &id[..8], &id[8..12], &id[12..15], &id[15..18], &id[18..])
    }

    /// The id of the conversation, which is unique together with [`Caller::name`]. A caller may
    /// have chosen it, so name a file by [`state_key`](Self::state_key) instead.
    ///
    /// It is usually the id of the task's context. If the caller is `anonymous` or `front` and
    /// chose that id itself, anyone else of that name could choose the same, so this is the task's
    /// own id. If the context has tasks that need a scope which the caller's credential lacks, this
    /// is an id derived from the context and the credential's scopes.
    pub fn context_id(&self) -> &str {
        if self.context.private_context {
            self.task_id()
        } else {
            self.context.context_alias.as_deref().unwrap_or(&self.context.message.context_id)
        }
    }

    /// The name to keep this conversation's state under: 64 lower-case hexadecimal digits, which are
    /// safe as a file name and differ for each caller, [context](Self::context_id) and agent.
    pub fn state_key(&self) -> String {
        state_key(&[self.caller().name(), self.context_id(), self.agent_name()])
    }

    /// The [W3C `traceparent`](https://www.w3.org/TR/trace-context/) for this turn's own calls.
    pub fn traceparent(&self) -> String {
        self.trace().to_string()
    }

    /// The `tracestate` that goes with it, if the caller sent one.
    pub fn tracestate(&self) -> Option<&str> {
        self.trace().state.as_deref()
    }

    /// Takes the value that the plan was [carrying](super::Plan::carrying), if it is a `T`.
    pub fn take_carried<T: Any>(&mut self) -> Option<T> {
        self.carried.take_if(|value| value.is::<T>())?.downcast().ok().map(|value| *value)
    }

    /// Reads a task that the message lists in `referenceTaskIds`.
    ///
    /// It is `None` for an id that is not listed, names no task, or names one that the caller may not see.
    pub async fn referenced_task(&self, id: &str) -> Result<Option<Task>, Failure> {
        if !self.message().reference_task_ids.iter().any(|listed| listed == id) {
            return Ok(None);
        }
        self.visible_task(id).await
    }

    /// Says that work goes on, and how it is going.
    pub async fn progress(&self, note: impl Into<Part>) {
        self.outbox.push(Emission::Progress(vec![note.into()].into())).await;
    }

    /// Shows `AUTH_REQUIRED` while the turn waits for an authorisation that comes by another way.
    ///
    /// A blocking caller gets its answer here and streams stay open. Anything emitted next puts the
    /// task back to work. The wait counts towards the turn's timeout.
    pub async fn awaiting_authorization(&self, request: impl Into<Part>) {
        self.outbox.push(Emission::AwaitingAuthorization(vec![request.into()].into())).await;
    }

    /// Emits a whole artifact. One with the id of an earlier one replaces it.
    pub async fn artifact(&self, artifact: Artifact) {
        self.outbox.push(Emission::Artifact { artifact, append: false, last_chunk: true }).await;
    }

    /// Starts an artifact that is emitted in chunks.
    pub fn stream(&self, name: impl Into<String>) -> ArtifactWriter<'_> {
        let id = format!("{:016x}", rand::random::<u64>());
        ArtifactWriter { outbox: &self.outbox, id, name: Some(name.into()) }
    }

    /// Resolves when the turn is canceled, times out, or is cut short by a shutdown.
    ///
    /// A turn that has awaited this gets five more seconds to clean up. Any other is dropped at once.
    pub async fn stopped(&self) {
        self.outbox.closed().await;
    }
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn").field("caller", self.caller()).finish_non_exhaustive()
    }
}

/// An artifact that is being emitted in chunks.
pub struct ArtifactWriter<'a> {
    outbox: &'a Outbox,
    id: String,
    /// The first chunk takes the name.
    name: Option<String>,
}

impl ArtifactWriter<'_> {
    /// Emits a chunk.
    pub async fn write(&mut self, part: impl Into<Part>) {
        self.chunk(Artifact::new([part]), false).await;
    }

    /// Emits the last chunk.
    pub async fn finish(mut self, parts: impl IntoIterator<Item = impl Into<Part>>) {
        self.chunk(Artifact::new(parts), true).await;
    }

    async fn chunk(&mut self, mut artifact: Artifact, last_chunk: bool) {
        let append = self.name.is_none();
        artifact.artifact_id.clone_from(&self.id);
        artifact.name = self.name.take().unwrap_or_default();
        self.outbox.push(Emission::Artifact { artifact, append, last_chunk }).await;
    }
}

impl fmt::Debug for ArtifactWriter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ArtifactWriter").field("id", &self.id).finish_non_exhaustive()
    }
}
