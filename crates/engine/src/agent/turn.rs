//! An agent's view of its task while it works.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use duta_trust::secrets::Redactor;
use duta_types::{Artifact, Budget, ErrorKind, Json, Message, Metadata, Money, Part, Task, Trace};
use sha2::{Digest, Sha256};

use super::{Emission, Failure, Note, Outbox};
use crate::limits::time_until;
use crate::{Call, Caller, Engine, TaskId};

/// One message to a task, and the means to show progress on it.
///
/// What is emitted is queued, and callers see it once it is on disk. A call waits only when the
/// queue is full.
pub struct Turn {
    pub(crate) engine: Engine,
    // Boxed, since each wrapper of an agent copies a turn into its own future.
    pub(crate) call: Box<Call>,
    pub(crate) briefing: Box<Briefing>,
    pub(crate) carried: Option<Box<dyn Any + Send + Sync>>,
    pub(crate) outbox: Arc<Outbox>,
}

/// What a turn is told about its task.
pub(crate) struct Briefing {
    pub(crate) id: TaskId,
    pub(crate) message: Message,
    pub(crate) history: Vec<Message>,
    pub(crate) memo: Option<Json>,
    pub(crate) metadata: Metadata,
    pub(crate) output_modes: Vec<String>,
    pub(crate) private_context: bool,
    pub(crate) context_alias: Option<Arc<str>>,
    pub(crate) bookmark: Option<Json>,
    pub(crate) resumed: bool,
    pub(crate) job: Option<Json>,
    /// The digest of the message that started the task, if that holds a claim.
    pub(crate) claim: Option<[u8; 32]>,
    pub(crate) budget: Budget,
    pub(crate) trace: Trace,
}

impl Turn {
    /// The message that started this turn.
    pub fn message(&self) -> &Message {
        &self.briefing.message
    }

    /// The task's earlier messages, oldest first.
    pub fn history(&self) -> &[Message] {
        &self.briefing.history
    }

    /// What the agent asked to remember when it left this task waiting.
    pub fn memo(&self) -> Option<&Json> {
        self.briefing.memo.as_ref()
    }

    /// The metadata of the request that carried the message.
    pub fn request_metadata(&self) -> &Metadata {
        &self.briefing.metadata
    }

    /// The media types that the caller can read. Empty if it did not say.
    pub fn accepted_output_modes(&self) -> &[String] {
        &self.briefing.output_modes
    }

    /// Whether the caller has activated the extension with this URI, which the card must declare.
    pub fn has_extension(&self, uri: &str) -> bool {
        self.call.extensions.iter().any(|active| **active == *uri)
    }

    /// What is left of the caller's budget, to [apply](Budget::apply_to) to a call to another agent.
    pub fn budget(&self) -> Budget {
        self.briefing.budget
    }

    /// Says what the agents that this task has called have cost, in all. Its caller is told.
    pub async fn delegated_cost(&self, total: Money) {
        self.outbox.push(Emission::Delegated(total)).await;
    }

    /// The place in a trace that this turn's own calls belong under.
    #[doc(hidden)]
    pub fn trace(&self) -> &Trace {
        &self.briefing.trace
    }

    /// Who the task belongs to.
    pub fn caller(&self) -> &Caller {
        &self.call.caller
    }

    /// The task's id.
    pub fn task_id(&self) -> &str {
        &self.briefing.message.task_id
    }

    /// A UUID for the `Idempotency-Key` of the write that this task makes. A task that the same
    /// message starts again, after a failure [without effect](Failure::without_effect), has the same.
    pub fn idempotency_key(&self) -> String {
        let seed = self.briefing.claim.as_ref().map_or(self.task_id().as_bytes(), |it| &it[..]);
        let hash = Sha256::new().chain_update("idempotency key").chain_update(seed).finalize();
        let id = hex::encode(&hash[..15]);
        // Many APIs take only version 4.
        format!("{}-{}-4{}-8{}-{}", &id[..8], &id[8..12], &id[12..15], &id[15..18], &id[18..])
    }

    /// The id of the conversation, which is unique together with [`Caller::name`]. A caller may have
    /// chosen it, so name a file by [`state_key`](Self::state_key) instead.
    ///
    /// It is the task's context, unless `anonymous` or `front` chose that itself. Anyone else of that
    /// name could choose the same, so it is then the task's own id. If the context has tasks that need
    /// a scope which this caller's credential lacks, it is another id, which stands for the context
    /// and the credential's scopes.
    pub fn context_id(&self) -> &str {
        if self.briefing.private_context {
            self.task_id()
        } else {
            self.briefing.context_alias.as_deref().unwrap_or(&self.briefing.message.context_id)
        }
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
        match self.engine.get(&self.call, id.into()).await {
            Ok(task) => Ok(Some(task)),
            Err(error) if error.kind() == ErrorKind::TaskNotFound => Ok(None),
            Err(error) => Err(Failure::new(error.message())),
        }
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

/// For a source, whose work is done elsewhere and with the operator's credentials.
#[doc(hidden)]
impl Turn {
    /// Hides what `redactor` knows in all that this turn shows or stores from now on.
    pub fn redact(&self, redactor: Arc<Redactor>) {
        self.outbox.redact(redactor);
    }

    /// Notes how to follow a job that this turn has started, and waits until that is on disk.
    ///
    /// After a restart the turn is run again with that [`job`](Self::job). From here on
    /// `turn_timeout` does not apply, so the agent must bound its own wait. A turn that is run again
    /// calls this anew once the job has answered, or its restarts are taken for a loop of crashes.
    pub async fn follow_job(&self, job: Json) {
        self.outbox.push(Emission::Job(job)).await;
        self.outbox.stored().await;
    }

    /// How long this turn may take, from its start.
    pub fn time_limit(&self) -> Duration {
        let limit = self.engine.0.limits.turn_timeout;
        self.budget().deadline.map_or(limit, |deadline| limit.min(time_until(deadline)))
    }

    /// The job that this turn had started before a restart.
    pub fn job(&self) -> Option<&Json> {
        self.briefing.job.as_ref()
    }
}

/// For an agent that stands in front of another, and relays what happens there.
#[doc(hidden)]
impl Turn {
    /// Notes where the work now goes on. After a restart this turn is resumed, and not failed.
    /// While it then awaits an authorisation, a follow-up or its timeout leaves the task waiting.
    pub async fn set_bookmark(&self, bookmark: Json) {
        self.outbox.push(Emission::Bookmark(bookmark)).await;
    }

    /// The bookmark that the task had when this turn started or was resumed.
    pub fn bookmark(&self) -> Option<&Json> {
        self.briefing.bookmark.as_ref()
    }

    /// The bookmark of a task that the message refers to, if the caller may see that.
    pub async fn referenced_bookmark(&self, id: &str) -> Option<Json> {
        self.engine.bookmark(&self.call, id).await
    }

    /// Whether the message has been acted on, before a restart.
    pub fn is_resumed(&self) -> bool {
        self.briefing.resumed
    }

    /// The task as it is stored.
    pub async fn stored_task(&self) -> Result<Task, Failure> {
        let task = self.engine.stored_task(self.briefing.id).await;
        task.map_err(|error| Failure::new(error.message()))
    }

    /// The extensions that the caller has activated.
    pub fn extensions(&self) -> &[Arc<str>] {
        &self.call.extensions
    }

    /// Emits a status: `AUTH_REQUIRED` if `awaits_authorization`, and else `WORKING`.
    pub async fn relay_status(
        &self,
        awaits_authorization: bool,
        parts: Vec<Part>,
        metadata: Metadata,
    ) {
        let emission = match awaits_authorization {
            true => Emission::AwaitingAuthorization,
            false => Emission::Progress,
        };
        self.outbox.push(emission(Note { parts, metadata })).await;
    }

    /// Emits an artifact or a chunk of one.
    pub async fn relay_artifact(&self, artifact: Artifact, append: bool, last_chunk: bool) {
        self.outbox.push(Emission::Artifact { artifact, append, last_chunk }).await;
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
    /// Taken by the first chunk.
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
