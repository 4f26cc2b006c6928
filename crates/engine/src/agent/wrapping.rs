//! For an agent that wraps another, and decides when that runs and when its result is shown.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use duta_types::{Artifact, Json, Message, Metadata, Part, Task, TaskExt, TaskState};
use futures_util::FutureExt;
use serde::{Deserialize, Serialize};

use super::{
    AnyAgent, Briefing, Emission, Failure, Incoming, Note, Outbox, Outcome, Plan, Policy,
    Protection, Step, Turn,
};
use crate::Size;
use crate::log::JOB_LOST;

/// What a task needs beside its messages and its result.
const SPARE_BYTES: usize = 32 << 10;

/// A message for the inner agent, which is to act on it in a later turn. It is part of the stored
/// format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Deferred {
    /// The message.
    pub message: Message,
    metadata: Metadata,
    memo: Option<Json>,
}

/// All that a turn of the inner agent would have shown. It is part of the stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Withheld {
    /// The state that it would leave the task in.
    pub state: TaskState,
    /// Its artifacts, whole.
    pub artifacts: Vec<Artifact>,
    /// The parts of its status message.
    pub parts: Vec<Part>,
    /// That message's metadata.
    pub metadata: Metadata,
    /// What it wants to remember.
    pub memo: Option<Json>,
    /// Whether it failed, and may have had its effects all the same.
    pub is_in_doubt: bool,
    /// Whether it failed, and surely had no effect.
    #[serde(default)]
    pub had_no_effect: bool,
    /// Whether it failed only because its result does not fit in the task.
    #[serde(skip)]
    pub is_too_large: bool,
    stays_here: bool,
}

#[doc(hidden)]
impl Incoming<'_> {
    /// The message, for the inner agent to act on later.
    pub fn deferred(&self) -> Deferred {
        let (message, metadata) = (self.message.clone(), self.metadata.clone());
        Deferred { message, metadata, memo: self.memo.cloned() }
    }

    /// The message as the inner agent is to get it, which had left `memo`.
    pub fn unwrapped<'a>(&'a self, memo: Option<&'a Json>) -> Incoming<'a> {
        Incoming { memo, bookmark: None, resumed: false, ..*self }
    }
}

#[doc(hidden)]
impl Plan {
    /// Whether it starts the work of a call, and does not just go on with what has begun.
    pub fn starts_work(&self, incoming: &Incoming<'_>) -> bool {
        let goes_on = incoming.has_job || (self.continues && incoming.memo.is_some());
        matches!(self.step, Step::Run) && !goes_on
    }

    /// Whether it leaves the task and its memo as they are.
    pub fn changes_nothing(&self) -> bool {
        matches!(self.step, Step::Reply(_) | Step::Refuse(_))
    }

    /// The skill that it names.
    pub fn skill(&self) -> Option<&str> {
        self.skill.as_deref()
    }

    /// Whether the call may have to wait for an operator.
    pub fn may_need_approval(&self) -> bool {
        self.policy.may_need_approval()
    }

    /// A later turn of the wrapper's own. The call has passed its rules, and only the task's owner
    /// gets this far.
    pub fn going_on(skill: Arc<str>, carried: impl Any + Send + Sync) -> Self {
        Self::run(Policy::effects().public(true)).for_skill(skill).continuing().taken_over(carried)
    }

    /// A turn of the wrapper's own, under the same rules. It is stored first, and can be resumed.
    pub fn taken_over(mut self, carried: impl Any + Send + Sync) -> Self {
        self.policy.read_only = false;
        Self { step: Step::Run, ..self }.able_to_resume().carrying(carried)
    }
}

#[doc(hidden)]
impl Turn {
    /// Sets the bookmark, and waits until it is on disk. A replica that has lost the task gets no
    /// further.
    pub async fn save_bookmark(&self, bookmark: Json) {
        self.set_bookmark(bookmark).await;
        self.outbox.stored().await;
    }

    /// The skill and input that `agent` reads in `call` now, and whether that is safe to run again.
    /// `None` if it would not run it for this caller.
    pub fn preview(&self, agent: &AnyAgent, call: &Deferred) -> Option<(Arc<str>, Json, bool)> {
        let plan = self.plan_for(agent, call, true);
        let is_due = matches!(plan.step, Step::Run) && plan.policy.admits(self.caller());
        let input = plan.input.unwrap_or_else(|| Plan::input_of(&call.message.parts));
        is_due.then(|| (plan.skill.unwrap_or_default(), input, plan.policy.is_read_only()))
    }

    /// Has `agent` act on `call`, whose rules the wrapper has seen to. Only its progress is shown.
    /// An error means that this turn has been stopped.
    pub async fn run_unseen(&self, agent: &AnyAgent, call: &Deferred) -> Result<Withheld, Failure> {
        let plan = self.plan_for(agent, call, false);
        let may_run = matches!(plan.step, Step::Run) && plan.policy.admits(self.caller());
        if self.job().is_some() && !(may_run && plan.follows_jobs) {
            return Ok(Withheld::doubt(JOB_LOST));
        }
        match plan.step {
            Step::Run if may_run => {}
            Step::Run => return Ok(Withheld::failure("The caller may not use that skill.")),
            Step::Refuse(error) => return Ok(Withheld::failure(error.message())),
            Step::Reply(parts) => return Ok(Withheld::asking(parts, call.memo.clone())),
            Step::Ask(parts) => return Ok(Withheld::asking(parts, plan.memo)),
        }
        let (outbox, mut seen, mut room) = (Arc::<Outbox>::default(), Task::default(), self.room());
        if room == 0 && self.job().is_none() {
            return Ok(Withheld::failure(self.too_large().text()));
        }
        let turn = self.inner(call, plan.carried, Arc::clone(&outbox));
        let mut work = AssertUnwindSafe(agent.run(turn)).catch_unwind();
        let ended = loop {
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
            };
            room = room.saturating_sub(self.sift(&outbox, &mut seen).await);
            match ended {
                Some(Ok(Ok(outcome))) => break outcome,
                Some(Ok(Err(failure))) if failure.is_in_doubt => {
                    return Ok(Withheld::doubt(failure.to_string()));
                }
                Some(Ok(Err(Failure { reason, had_no_effect, .. }))) => {
                    return Ok(Withheld { had_no_effect, ..Withheld::failure(reason) });
                }
                Some(Err(_)) => {
                    return Ok(Withheld::doubt("The agent failed with an internal error."));
                }
                None if room == 0 => return Ok(self.too_large()),
                None => {}
            }
        };
        let Outcome { state, result, message: Note { parts, metadata }, memo, stays_here, .. } =
            ended;
        if size(&(&result, &parts, &metadata)) > room {
            return Ok(self.too_large());
        }
        seen.artifacts.extend(result);
        let artifacts = seen.artifacts;
        Ok(Withheld { state, artifacts, parts, metadata, memo, stays_here, ..Withheld::default() })
    }

    /// Passes on an inner turn's progress, keeps its artifacts, and returns their size.
    async fn sift(&self, inner: &Outbox, seen: &mut Task) -> usize {
        let mut bytes = 0;
        for emission in inner.take() {
            match emission {
                Emission::Artifact { artifact, append, .. } => {
                    bytes += size(&artifact);
                    // The engine would have given each one an id of its own.
                    match artifact.artifact_id.is_empty() {
                        true => seen.artifacts.push(artifact),
                        false => seen.put_artifact(artifact, append),
                    }
                }
                Emission::Bookmark(_) => {}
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

    /// Shows what was withheld, and drops the bookmark in the commit that ends the turn. After a
    /// crash it can be done again.
    pub async fn reveal(&self, withheld: Withheld) -> Outcome {
        let Withheld { state, artifacts, parts, metadata, memo, stays_here, had_no_effect, .. } =
            withheld;
        for (index, mut artifact) in artifacts.into_iter().enumerate() {
            if artifact.artifact_id.is_empty() {
                artifact.artifact_id = format!("{:.16}-result-{index}", self.task_id());
            }
            self.artifact(artifact).await;
        }
        self.set_bookmark(serde_json::Value::Null.into()).await;
        let message = Note { parts, metadata };
        Outcome { state, result: None, message, memo, stays_here, had_no_effect }
    }

    fn plan_for(&self, agent: &AnyAgent, call: &Deferred, wants_input: bool) -> Plan {
        agent.plan(&Incoming {
            message: &call.message,
            metadata: &call.metadata,
            caller: self.caller(),
            memo: call.memo.as_ref(),
            extensions: &self.call.extensions,
            bookmark: None,
            resumed: false,
            has_job: self.job().is_some(),
            wants_input,
        })
    }

    fn inner(
        &self,
        Deferred { message, metadata, memo }: &Deferred,
        carried: Option<Box<dyn Any + Send + Sync>>,
        outbox: Arc<Outbox>,
    ) -> Self {
        let (own, mut message) = (&*self.briefing, message.clone());
        message.task_id.clone_from(&own.message.task_id);
        message.context_id.clone_from(&own.message.context_id);
        let earlier = own.history.iter().take_while(|it| it.message_id != message.message_id);
        let mut budget = own.budget;
        if self.outbox.protection() != Protection::None {
            budget.deadline = None;
        }
        let briefing = Briefing {
            budget,
            history: earlier.cloned().collect(),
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
        Self { engine, call, briefing: briefing.into(), carried, outbox }
    }

    /// How large a result may be. It must be known to fit before anyone pays for it.
    fn room(&self) -> usize {
        let messages = size(&(self.history(), self.message()));
        self.engine.0.limits.max_task_size.saturating_sub(messages + SPARE_BYTES)
    }

    fn too_large(&self) -> Withheld {
        let limit = Size(self.engine.0.limits.max_task_size);
        let reason = format!("The task would be larger than {limit} (limits.max_task_size).");
        Withheld { is_too_large: true, ..Withheld::doubt(reason) }
    }
}

impl Deferred {
    /// A message that has no past.
    pub fn of(message: Message) -> Self {
        Self { message, metadata: Metadata::new(), memo: None }
    }

    /// What the inner agent had left with the task.
    pub fn memo(&self) -> Option<&Json> {
        self.memo.as_ref()
    }
}

impl Withheld {
    /// A task that fails, in the engine's own form: the reason is its artifact and its message.
    pub fn failure(reason: impl Into<String>) -> Self {
        let reason = Part::text(reason.into());
        let artifacts = vec![Artifact::new([reason.clone()]).with_name("error")];
        Self { state: TaskState::Failed, artifacts, parts: vec![reason], ..Self::default() }
    }

    /// The same, of work that may have had its effects.
    pub fn doubt(reason: impl Into<String>) -> Self {
        Self { is_in_doubt: true, ..Self::failure(reason) }
    }

    /// A task that is rejected, likewise.
    pub fn refusal(reason: impl Into<String>) -> Self {
        Self { state: TaskState::Rejected, ..Self::failure(reason) }
    }

    /// A task that waits for input.
    pub fn asking(parts: Vec<Part>, memo: Option<Json>) -> Self {
        Self { state: TaskState::InputRequired, parts, memo, ..Self::default() }
    }

    /// The text of its status message.
    pub fn text(&self) -> String {
        Vec::from_iter(self.parts.iter().filter_map(Part::as_text)).join("\n")
    }
}

fn size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(usize::MAX, |bytes| bytes.len())
}
