//! Lets one agent wrap another, and decide when the inner agent runs and when its result is shown.
//!
//! The wrapper takes over the inner agent's plan, so that the same rules apply, and keeps the message
//! as a [`DeferredCall`]. In that turn or a later one, it runs the call and captures its output.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use duta_types::{Artifact, Error, Json, Message, Metadata, Part, Task, TaskExt, TaskState};
use futures_util::future::{FutureExt, OptionFuture};
use serde::{Deserialize, Serialize};

use super::{
    AnyAgent, Emission, Failure, INTERNAL_ERROR, Incoming, Outbox, Outcome, Plan, PlanStep,
    Protection, StatusContent, Turn, TurnContext,
};
use crate::ext::*;
use crate::log::{JOB_LOST, NEVER_RAN};
use crate::overload::SourceRoute;
use crate::{Caller, HumanSize};

/// The room that a task needs beside its messages and its result.
const SPARE_BYTES: usize = 32 << 10;

/// A message that the inner agent is to act on later. Wrappers store it, so it is part of the stored
/// format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeferredCall {
    /// The message.
    pub message: Message,
    metadata: Metadata,
    memo: Option<Json>,
}

impl DeferredCall {
    /// A call that the wrapper makes itself, with no request metadata and no memo.
    pub fn new(message: Message) -> Self {
        Self { message, metadata: Metadata::new(), memo: None }
    }

    /// The memo that the inner agent had left with the task.
    pub fn memo(&self) -> Option<&Json> {
        self.memo.as_ref()
    }

    /// The call as the inner agent is to see it.
    fn incoming<'a>(&'a self, caller: &'a Caller, extensions: &'a [Arc<str>]) -> Incoming<'a> {
        let first = Incoming::new(&self.message, &self.metadata, caller);
        Incoming { memo: self.memo.as_ref(), extensions, ..first }
    }
}

impl From<&Incoming<'_>> for DeferredCall {
    fn from(incoming: &Incoming<'_>) -> Self {
        Self {
            message: incoming.message.clone(),
            metadata: incoming.metadata.clone(),
            memo: incoming.memo.cloned(),
        }
    }
}

/// How the inner agent reads a deferred call now.
#[derive(Debug)]
pub struct CallPreview {
    /// The skill that it would run, which is empty if it names none.
    pub skill: Arc<str>,
    /// The input that the skill would get.
    pub input: Json,
    /// What a caller sends for the skill to get `input`, if that differs.
    pub callers_input: Option<Json>,
    /// Whether the work is safe to run again.
    pub is_read_only: bool,
}

/// How a turn of the inner agent ended. The caller has been shown nothing of it but its progress.
#[derive(Debug)]
pub enum CapturedTurn {
    /// The agent returned an outcome.
    Returned(CapturedOutput),
    /// The agent failed, or would not run the call.
    Failed {
        /// The reason, in words for the caller.
        reason: String,
        /// See [`Failure::without_effect`].
        had_no_effect: bool,
    },
    /// The agent failed for this reason, and its work may have had its effects all the same.
    InDoubt(String),
    /// The work ran, but its output does not fit in the task. This says so to the caller.
    TooLarge(String),
}

/// All that a turn would have left in its task.
#[derive(Debug, Default)]
pub struct CapturedOutput {
    /// The state that the task would enter.
    pub state: TaskState,
    /// The artifacts, with their chunks joined.
    pub artifacts: Vec<Artifact>,
    /// The parts of the status message.
    pub parts: Vec<Part>,
    /// The metadata of the status message.
    pub metadata: Metadata,
    /// What the agent wants to remember.
    pub memo: Option<Json>,
    /// See [`Outcome::continuing_here`].
    pub stays_here: bool,
}

impl CapturedTurn {
    fn failed(reason: impl Into<String>) -> Self {
        Self::Failed { reason: reason.into(), had_no_effect: false }
    }

    fn asking(parts: Vec<Part>, memo: Option<Json>) -> Self {
        let state = TaskState::InputRequired;
        Self::Returned(CapturedOutput { state, parts, memo, ..CapturedOutput::default() })
    }
}

impl From<Failure> for CapturedTurn {
    fn from(failure: Failure) -> Self {
        failure.log_cause();
        let Failure { reason, is_in_doubt, had_no_effect, .. } = failure;
        if is_in_doubt { Self::InDoubt(reason) } else { Self::Failed { reason, had_no_effect } }
    }
}

/// For a wrapper, to inspect and take over the plan of its inner agent.
#[easy_ext::ext(WrapperPlan)]
impl Plan {
    /// Whether the plan starts the work of a call, and does not just continue work that has begun.
    pub fn starts_work(&self, incoming: &Incoming<'_>) -> bool {
        let continues = incoming.has_job || (self.continues && incoming.memo.is_some());
        matches!(self.step, PlanStep::Run) && !continues
    }

    /// Whether the plan leaves the task and its memo as they are.
    pub fn changes_nothing(&self) -> bool {
        matches!(self.step, PlanStep::Reply(_) | PlanStep::Refuse(_))
    }

    /// The skill that the plan names.
    pub fn skill(&self) -> Option<&str> {
        self.skill.as_deref()
    }

    /// Whether the call may have to wait for an operator.
    pub fn may_need_approval(&self) -> bool {
        self.policy.may_need_approval()
    }

    /// The input, unless the wrapper, which reads these `fields` of it, and the inner agent could
    /// understand it differently.
    pub fn checked_input(self, incoming: &Incoming<'_>, fields: &[String]) -> Result<Json, Error> {
        if let PlanStep::Refuse(error) = self.step {
            return Err(error);
        }
        let (input, tree) = self.read_input(incoming.message)?;
        self.policy.check_spelling(&tree, &fields).map(|()| input)
    }

    /// Makes this a turn of the wrapper's own, under the same rules. The turn is stored before it
    /// starts, and is resumed after a restart.
    pub fn taken_over(mut self, carried: impl Any + Send + Sync) -> Self {
        self.policy.read_only = false;
        Self { step: PlanStep::Run, route: None, ..self }.able_to_resume().carrying(carried)
    }

    /// Has the wrapper's turn queue at the source that `agent` needs for `call`. The wrapper then
    /// does nothing, such as taking a payment, until the call can start.
    pub fn reserving(
        self,
        agent: &AnyAgent,
        incoming: &Incoming<'_>,
        call: Option<&DeferredCall>,
    ) -> Self {
        let plan =
            call.map(|call| agent.plan(&call.incoming(incoming.caller, incoming.extensions)));
        let route = plan.and_then(|plan| plan.route);
        Self { route: route.map(|route| SourceRoute { is_reserved: true, ..route }), ..self }
    }
}

/// For a wrapper, to run its inner agent and to keep its own progress safe.
#[easy_ext::ext(WrapperTurn)]
impl Turn {
    /// Sets the bookmark, and waits until it is on disk. On a replica that has lost the task, this
    /// never returns.
    pub async fn save_bookmark(&self, bookmark: Json) {
        self.set_bookmark(bookmark).await;
        self.outbox.stored().await;
    }

    /// Sets what may stop the turn. That holds on this replica at once, and on the others from the next
    /// saved bookmark.
    pub async fn protect(&self, protection: Protection) {
        self.outbox.push(Emission::Protection(protection)).await;
    }

    /// Lets others have the turn's [reserved](WrapperPlan::reserving) slot during `wait`, and then
    /// queues for it again. The error is the reason why the turn gets none.
    pub async fn without_slot(&self, wait: impl Future<Output = ()>) -> Result<(), String> {
        self.source.iter().for_each(|source| source.release_slot());
        wait.await;
        match self.source.as_ref().filter(|source| !source.try_start()) {
            Some(source) => self.shown_as_queued(source.start(self.queue_limit())).await,
            None => Ok(()),
        }
    }

    /// How `agent` reads `call` now. `None` if it would not run the call for this caller.
    pub fn preview(&self, agent: &AnyAgent, call: &DeferredCall) -> Option<CallPreview> {
        let plan = self.plan_for(agent, call, true);
        self.may_run(&plan).then(|| CallPreview {
            skill: plan.skill.unwrap_or_default(),
            input: plan.input.unwrap_or_else(|| Plan::input_of(&call.message.parts)),
            callers_input: plan.callers_input,
            is_read_only: plan.policy.is_read_only(),
        })
    }

    /// Has `agent` act on `call`, and shows the caller only its progress. The call's rules are not
    /// evaluated again. An error means that this turn has been stopped.
    pub async fn run_captured(
        &self,
        agent: &AnyAgent,
        call: &DeferredCall,
    ) -> Result<CapturedTurn, Failure> {
        let plan = self.plan_for(agent, call, false);
        let may_run = self.may_run(&plan);
        if self.job().is_some() && !(may_run && plan.follows_jobs) {
            return Ok(CapturedTurn::InDoubt(JOB_LOST.to_owned()));
        }
        Ok(match plan.step {
            PlanStep::Run if may_run => {
                let is_read_only = plan.policy.is_read_only();
                let source = plan.route.map(|route| {
                    let mut source =
                        self.engine.source_call(route, &self.call, plan.skill, is_read_only);
                    self.source.iter().for_each(|reserved| source.take_reserved(reserved));
                    source
                });
                let turn = Self {
                    carried: plan.carried,
                    source: source.map(Arc::new),
                    ..self.inner_turn(call)
                };
                self.capture(agent, turn).await?
            }
            PlanStep::Run => CapturedTurn::failed("The caller may not use that skill."),
            PlanStep::Refuse(error) => CapturedTurn::failed(error.message()),
            PlanStep::Reply(parts) => CapturedTurn::asking(parts, call.memo.clone()),
            PlanStep::Ask(parts) => CapturedTurn::asking(parts, plan.memo),
        })
    }
}

impl Turn {
    async fn capture(&self, agent: &AnyAgent, turn: Self) -> Result<CapturedTurn, Failure> {
        let mut room = self.room();
        if room == 0 && self.job().is_none() {
            return Ok(CapturedTurn::failed(self.too_large()));
        }
        let (outbox, source) = (Arc::clone(&turn.outbox), turn.source.clone());
        let inner = Arc::clone(&outbox);
        self.outbox.set_cause(move || inner.cause());
        // A turn that is resumed after a restart may find its source full.
        if let Some(source) = source.as_ref().filter(|it| self.job().is_none() && !it.try_start())
            && let Err(why) = source.start(self.queue_limit()).await
        {
            return Ok(CapturedTurn::Failed {
                reason: format!("{why} {NEVER_RAN}"),
                had_no_effect: true,
            });
        }
        let silence = source.as_ref().map(|source| source.silence(&self.meter, &outbox, 0));
        let (mut silence, mut captured) =
            (pin!(OptionFuture::from(silence).fuse()), Task::default());
        let mut work = AssertUnwindSafe(agent.run(turn)).catch_unwind();
        let outcome = loop {
            let ended = tokio::select! {
                biased;
                () = self.stopped() => {
                    if outbox.close() {
                        let _ = work.await;
                    }
                    return Err("The turn was stopped.".into());
                }
                ended = &mut work => Some(ended.map(|ended| outbox.finish(ended))),
                () = outbox.filled() => None,
                Some(why) = &mut silence => {
                    if outbox.close() {
                        let _ = work.await;
                    }
                    return Ok(CapturedTurn::InDoubt(why));
                }
            };
            room = room.saturating_sub(self.drain_inner(&outbox, &mut captured).await);
            match ended {
                Some(Ok(Ok(outcome))) => break outcome,
                Some(Ok(Err(failure))) => {
                    if let Some(cause) = failure.cause.clone() {
                        self.outbox.set_cause(move || cause.clone());
                    }
                    return Ok(failure.into());
                }
                Some(Err(_panic)) => return Ok(CapturedTurn::InDoubt(INTERNAL_ERROR.to_owned())),
                None if room == 0 => return Ok(CapturedTurn::TooLarge(self.too_large())),
                None => {}
            }
        };
        let Outcome { state, result, message, memo, stays_here, .. } = outcome;
        let StatusContent { parts, metadata } = message;
        if size(&(&result, &parts, &metadata)) > room {
            return Ok(CapturedTurn::TooLarge(self.too_large()));
        }
        let mut artifacts = captured.artifacts;
        artifacts.extend(result);
        let output = CapturedOutput { state, artifacts, parts, metadata, memo, stays_here };
        Ok(CapturedTurn::Returned(output))
    }

    /// Passes on an inner turn's progress, keeps its artifacts, and returns their size.
    async fn drain_inner(&self, inner: &Outbox, captured: &mut Task) -> usize {
        let mut bytes = 0;
        for emission in inner.take() {
            match emission {
                Emission::Artifact { artifact, append, .. } => {
                    bytes += size(&artifact);
                    // Artifacts with no id are all distinct, since the engine gives each an id.
                    match artifact.artifact_id.is_empty() {
                        true => captured.artifacts.push(artifact),
                        false => captured.put_artifact(artifact, append),
                    }
                }
                Emission::Bookmark(_) | Emission::Queued(_) => {}
                Emission::AwaitingAuthorization(note) => {
                    self.outbox.push(Emission::Progress(note)).await;
                }
                Emission::Job(job) => self.follow_job(job).await,
                other => self.outbox.push(other).await,
            }
        }
        inner.confirm();
        bytes
    }

    fn may_run(&self, plan: &Plan) -> bool {
        matches!(plan.step, PlanStep::Run) && plan.policy.admits(self.caller())
    }

    fn plan_for(&self, agent: &AnyAgent, call: &DeferredCall, wants_input: bool) -> Plan {
        let incoming = call.incoming(self.caller(), &self.call.extensions);
        agent.plan(&Incoming { has_job: self.job().is_some(), wants_input, ..incoming })
    }

    /// How long a turn that has begun waits for a slot. Half of its time is left for the work.
    fn queue_limit(&self) -> Duration {
        self.engine.limits().turn_timeout / 2
    }

    fn inner_turn(&self, DeferredCall { message, metadata, memo }: &DeferredCall) -> Self {
        let (own, mut message) = (&*self.context, message.clone());
        message.task_id.clone_from(&own.message.task_id);
        message.context_id.clone_from(&own.message.context_id);
        let earlier = self.history().iter().take_while(|it| it.message_id != message.message_id);
        let mut budget = own.budget;
        if self.outbox.protection() != Protection::None {
            budget.deadline = None;
        }
        let context = TurnContext {
            budget,
            history: Some(Arc::new(earlier.cloned().collect())),
            relayed: None,
            message,
            memo: memo.clone(),
            metadata: metadata.clone(),
            output_modes: own.output_modes.clone(),
            bookmark: None,
            resumed: false,
            job: own.job.clone(),
            context_alias: own.context_alias.clone(),
            trace: own.trace.clone(),
            ..*own
        };
        let (engine, call) = (self.engine.clone(), self.call.clone());
        let (outbox, meter) = (Arc::default(), Arc::clone(&self.meter));
        Self { engine, call, context: context.into(), carried: None, outbox, meter, source: None }
    }

    /// How many bytes the result may take. The wrapper may act on a result before it stores it, so
    /// it must know that the result fits.
    fn room(&self) -> usize {
        let messages = size(&(self.history(), self.message()));
        self.engine.limits().max_task_size.saturating_sub(messages + SPARE_BYTES)
    }

    fn too_large(&self) -> String {
        let limit = HumanSize(self.engine.limits().max_task_size);
        format!("The task would be larger than {limit} (limits.max_task_size).")
    }
}

fn size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(usize::MAX, |bytes| bytes.len())
}
