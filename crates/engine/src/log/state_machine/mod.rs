//! The transitions of one task. They are told the time and do no I/O, so tests can replay any order.

mod ending;

use std::mem::take;
use std::sync::Arc;

use duta_types::{
    Artifact, Json, Message, Metadata, Part, Task, TaskExt, TaskState, Timestamp, Trace,
};

pub(crate) use ending::{JOB_LOST, NEVER_RAN, TurnEnd};

use super::{
    BudgetAccount, LogEvent, LogEvents, PendingApproval, SharedEvents, TaskNotes, TurnNotes,
};
use crate::agent::{Emission, TurnContext};
use crate::store::{Fence, Segment, StoreError, StoredTask, TaskHead, TaskWrite};
use crate::{HumanSize, Owner, Protection, Scopes, TaskId};

/// How often a read-only turn is started again after a crash. The turn may be what causes the
/// crash.
const MAX_RERUNS: u8 = 3;
/// How often a turn is resumed. Resuming repeats no work, so this limit only ends a loop of
/// crashes.
const MAX_RESUMPTIONS: u8 = 50;
/// Notes are written again with each commit, so they keep at most this much of a request.
const MAX_REQUEST_NOTE_BYTES: usize = 16 << 10;
/// The events of a larger commit are not copied for its readers, since nothing counts that memory.
const MAX_COPIED_BYTES: usize = 128 << 10;

/// A task in memory: all that is stored of it, and the events that have yet to be written.
#[derive(Debug)]
pub(crate) struct TaskStateMachine {
    head: TaskHead,
    notes: TaskNotes,
    /// The task, whose history starts at the latest turn's message.
    task: Task,
    /// The messages before that. Turns share them, so that a long task is not copied for each.
    earlier: Option<Arc<Vec<Message>>>,
    /// The fence that the next write expects, or `None` before the task's first write.
    fence: Option<Fence>,
    unwritten: Vec<u8>,
    /// A copy of the unwritten events, if the task has a reader.
    copies: Option<Vec<(u64, LogEvent)>>,
    size: usize,
    max_size: usize,
    /// The artifact of this turn that has more chunks to come.
    open_artifact: Option<String>,
    /// Whether this turn has emitted an artifact.
    has_artifact: bool,
    /// The request's metadata and output modes, where they are too large for the notes.
    oversized_request: Option<(Metadata, Vec<String>)>,
    /// What the agent must clean up, once the engine's ending of the task is committed.
    released: Option<Box<AgentLeftovers>>,
    /// The idempotency key that the next write releases.
    released_key: Option<[u8; 32]>,
    /// The store has lost the task's latest events, so its notes may be out of date.
    is_rolled_back: bool,
}

/// The ids, agent and owner of a new task.
pub(crate) struct NewTask {
    pub(crate) id: TaskId,
    pub(crate) agent: Arc<str>,
    pub(crate) owner: Owner,
    pub(crate) context: String,
    pub(crate) opens_context: bool,
    pub(crate) private_context: bool,
}

/// The event would take the task past its size limit, and was not added.
#[derive(Debug, thiserror::Error)]
#[error("the task would be larger than {} (limits.max_task_size)", HumanSize(self.0))]
pub(crate) struct TaskTooLarge(usize);

/// What an agent had stored with a task that the engine has ended, and may now have to free.
#[derive(Debug)]
pub(crate) struct AgentLeftovers {
    pub(crate) memo: Option<Json>,
    pub(crate) bookmark: Option<Json>,
    pub(crate) job: Option<Json>,
}

impl TaskStateMachine {
    /// A task with no events, which must be given its first message next.
    pub(crate) fn open(new_task: NewTask, max_size: usize) -> Self {
        let head = TaskHead {
            id: new_task.id,
            agent: new_task.agent,
            owner: new_task.owner,
            scopes: Scopes::default(),
            context: new_task.context,
            opens_context: new_task.opens_context,
            state: TaskState::Unspecified,
            time: Timestamp::default(),
            last: 0,
            epoch: 0,
            running: false,
            awaits_approval: false,
            notes: Vec::new(),
        };
        let notes = TaskNotes { private_context: new_task.private_context, ..TaskNotes::default() };
        Self::empty(head, notes, max_size)
    }

    pub(crate) fn restore(stored: StoredTask, max_size: usize) -> Result<Self, StoreError> {
        let head = TaskHead { last: 0, ..stored.head.clone() };
        let mut machine = Self::empty(head, TaskNotes::default(), max_size);
        machine.catch_up(stored).map(|()| machine)
    }

    /// Takes on a stored head, and the segments that follow the events which are known here.
    pub(crate) fn catch_up(&mut self, stored: StoredTask) -> Result<(), StoreError> {
        let StoredTask { head, segments } = stored;
        let (notes, fence) = (TaskNotes::decode(&head.notes)?, head.fence());
        (self.notes, self.fence) = (notes, Some(fence));
        self.head = TaskHead { last: self.head.last, ..head };
        for segment in segments {
            self.size += segment.bytes.len();
            for event in LogEvents::new(segment, 0) {
                let (number, event) = event?;
                self.apply(number, event);
            }
        }
        // Streams and webhooks may have carried the lost events, so their numbers stay used.
        self.is_rolled_back = self.head.last < fence.last;
        self.head.last = self.head.last.max(fence.last);
        Ok(())
    }

    fn empty(head: TaskHead, notes: TaskNotes, max_size: usize) -> Self {
        Self {
            task: Task::new(head.id.to_string(), head.context.clone()),
            head,
            notes,
            fence: None,
            unwritten: Vec::with_capacity(512),
            copies: None,
            size: 0,
            max_size,
            open_artifact: None,
            has_artifact: false,
            earlier: None,
            oversized_request: None,
            released: None,
            released_key: None,
            is_rolled_back: false,
        }
    }

    pub(crate) fn head(&self) -> &TaskHead {
        &self.head
    }

    /// The bytes of the task's log.
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    /// The task's messages, oldest first.
    pub(crate) fn history(&self) -> impl Iterator<Item = &Message> {
        self.earlier.iter().flat_map(|earlier| earlier.iter()).chain(&self.task.history)
    }

    /// The task, with at most `history_length` of its last messages.
    pub(crate) fn to_task(&self, history_length: Option<i32>) -> Task {
        with_history(self.task.clone(), self.earlier.as_deref(), history_length)
    }

    /// Does what [`Self::to_task`] does without a copy, and leaves this machine of no more use.
    pub(crate) fn take_task(&mut self, history_length: Option<i32>) -> Task {
        with_history(take(&mut self.task), self.earlier.as_deref(), history_length)
    }

    pub(crate) fn memo(&self) -> Option<&Json> {
        self.notes.memo.as_ref()
    }

    pub(crate) fn bookmark(&self) -> Option<&Json> {
        self.notes.bookmark.as_ref()
    }

    pub(crate) fn waits_for_sign_in(&self) -> bool {
        self.notes.sign_in
    }

    /// The protection that the next turn starts with.
    pub(crate) fn protection(&self) -> Protection {
        if self.notes.uncancelable { Protection::FromCaller } else { Protection::None }
    }

    /// The message of the latest turn.
    pub(crate) fn message(&self) -> &Message {
        &self.task.history[0]
    }

    /// The turn that is running, or that waits for an approval.
    pub(crate) fn run(&self) -> Option<&TurnNotes> {
        let TaskNotes { run, pending_approval, .. } = &self.notes;
        run.as_ref().or(pending_approval.as_ref().map(|pending| &pending.run))
    }

    pub(crate) fn take_pending_approval(&mut self) -> Option<PendingApproval> {
        self.notes.pending_approval.take().filter(|_| !self.is_rolled_back).map(|pending| *pending)
    }

    pub(crate) fn account(&self) -> BudgetAccount {
        self.notes.account
    }

    pub(crate) fn set_account(&mut self, account: BudgetAccount) {
        self.notes.account = account;
    }

    pub(crate) fn home(&self) -> Option<u16> {
        self.notes.home
    }

    pub(crate) fn set_home(&mut self, replica: Option<u16>) {
        self.notes.home = replica;
    }

    pub(crate) fn is_new(&self) -> bool {
        self.fence.is_none()
    }

    pub(crate) fn adopt(&mut self, owner: Owner) {
        if self.head.owner != owner {
            (self.head.owner, self.head.scopes) = (owner, Scopes::default());
        }
    }

    /// Adds to the scopes that the task needs. No scope is ever removed, since the earlier turns
    /// stay in the log.
    pub(crate) fn require(&mut self, scopes: &Scopes) {
        self.head.scopes.extend(scopes);
    }

    /// Notes the idempotency key of the task's first message.
    pub(crate) fn set_idempotency_key(&mut self, digest: [u8; 32]) {
        self.notes.digest = Some(hex::encode(digest));
    }

    /// Moves the task into the trace that a message came in. A task with no trace gets a random
    /// one.
    pub(crate) fn join_trace(&mut self, trace: Option<Trace>) {
        self.notes.trace = Some(trace.or(self.notes.trace.take()).unwrap_or_else(Trace::random));
    }

    pub(crate) fn trace(&self) -> Trace {
        self.notes.trace.clone().unwrap_or_else(Trace::random)
    }

    /// Records the caller's message. The task must be new or waiting.
    pub(crate) fn receive(
        &mut self,
        mut message: Message,
        now: Timestamp,
    ) -> Result<(), TaskTooLarge> {
        message.task_id.clear();
        message.context_id.clear();
        self.try_push(LogEvent::Message { at: self.clock(now).millis(), message })
    }

    /// Starts the turn for the message that was just received.
    pub(crate) fn start(&mut self, mut run: TurnNotes, now: Timestamp) {
        let fields = run.metadata.iter().map(|(key, value)| key.len() + value.as_str().len());
        let sizes = fields.chain(run.output_modes.iter().map(String::len));
        run.abridged = sizes.map(|size| size + 4).sum::<usize>() > MAX_REQUEST_NOTE_BYTES;
        self.oversized_request =
            run.abridged.then(|| (take(&mut run.metadata), take(&mut run.output_modes)));
        let is_queued = run.queued;
        self.notes.skill = run.skill.clone().or(self.notes.skill.take());
        self.notes.run = Some(run);
        self.notes.sign_in = false;
        match is_queued {
            true => self.enter(TaskState::Submitted, now),
            false => self.push(LogEvent::status(TaskState::Working, Vec::new(), self.clock(now))),
        }
    }

    /// The latest skill that a turn was for.
    pub(crate) fn skill(&self) -> Option<Arc<str>> {
        self.notes.skill.clone()
    }

    /// Whether the running turn waits for a slot at its source.
    pub(crate) fn is_queued(&self) -> bool {
        self.notes.run.as_ref().is_some_and(|run| run.queued)
    }

    /// Puts the running turn in the queue, or takes it out.
    pub(crate) fn set_queued(&mut self, is_queued: bool, now: Timestamp) {
        self.notes.run.iter_mut().for_each(|run| run.queued = is_queued);
        self.enter(if is_queued { TaskState::Submitted } else { TaskState::Working }, now);
    }

    /// What the running turn is to be told.
    pub(crate) fn turn_context(&self) -> Box<TurnContext> {
        let run = self.notes.run.as_ref();
        let from_notes = || run.map(|run| (run.metadata.clone(), run.output_modes.clone()));
        let (metadata, output_modes) =
            self.oversized_request.clone().or_else(from_notes).unwrap_or_default();
        Box::new(TurnContext {
            id: self.head.id,
            message: self.message().clone(),
            budget: self.notes.account.left(),
            trace: self.trace(),
            history: self.earlier.clone(),
            relayed: self.notes.bookmark.as_ref().map(|_| self.to_task(Some(0)).into()),
            memo: self.notes.memo.clone(),
            metadata,
            output_modes,
            private_context: self.notes.private_context,
            context_alias: run.and_then(|run| run.context_alias.clone()),
            bookmark: self.notes.bookmark.clone(),
            resumed: run.is_some_and(|run| run.bookmarked),
            job: run.and_then(|run| run.job.clone()),
            message_digest: self.notes.digest(),
        })
    }

    /// Records what the running turn emitted. If no turn is running, the emission is late and is
    /// dropped.
    pub(crate) fn emit(&mut self, emission: Emission, now: Timestamp) -> Result<(), TaskTooLarge> {
        if self.notes.run.is_none() {
            return Ok(());
        }
        let now = self.clock(now);
        match emission {
            Emission::Progress(note) => {
                self.try_push(LogEvent::status(TaskState::Working, note, now))
            }
            Emission::AwaitingAuthorization(note) => self.try_push(LogEvent::held(note, now)),
            Emission::Delegated(total) => {
                self.notes.account.incurred.aggregated_child_cost = Some(total);
                Ok(())
            }
            Emission::Bookmark(bookmark) => {
                self.notes.run.iter_mut().for_each(|run| run.bookmarked = true);
                self.notes.bookmark = Some(bookmark);
                Ok(())
            }
            Emission::Protection(protection) => {
                self.notes.uncancelable = protection != Protection::None;
                if protection == Protection::Waiting {
                    self.notes.run.iter_mut().for_each(|run| run.reruns = 0);
                }
                Ok(())
            }
            Emission::Queued(is_queued) => {
                self.set_queued(is_queued, now);
                Ok(())
            }
            Emission::Job(job) => {
                // The turn has made progress, so the earlier crashes were not a loop.
                if let Some(run) = &mut self.notes.run {
                    (run.job, run.reruns) = (Some(job), 0);
                }
                Ok(())
            }
            Emission::Artifact { artifact, append, last_chunk } => {
                self.enter(TaskState::Working, now);
                self.try_push(self.artifact_event(artifact, append, !last_chunk, now))
            }
        }
    }

    /// The running turn's notes, if it has yet to start, or may be resumed or started again.
    pub(crate) fn rerunnable(&self) -> Option<&TurnNotes> {
        self.notes.run.as_ref().filter(|run| match run.is_resumable() {
            _ if self.is_rolled_back => false,
            _ if run.handed_over => true,
            _ if run.queued => !run.abridged,
            true => run.reruns < MAX_RESUMPTIONS,
            false => {
                run.read_only && !run.abridged && !self.has_artifact && run.reruns < MAX_RERUNS
            }
        })
    }

    /// Takes the task over from another process, to run its turn now or once it has a slot.
    pub(crate) fn rerun(&mut self, is_queued: bool, now: Timestamp) {
        self.head.epoch += 1;
        if let Some(run) = &mut self.notes.run {
            run.reruns += u8::from(!take(&mut run.handed_over) && !run.queued);
        }
        self.set_queued(is_queued, now);
    }

    /// Keeps a copy of the events from here on, which costs a reader less than decoding them.
    pub(crate) fn copy_events(&mut self) {
        self.copies.get_or_insert_default();
    }

    /// Takes the copies of the events of `write`, if each of them has one.
    pub(crate) fn take_copies(&mut self, write: &TaskWrite) -> Option<SharedEvents> {
        let (copies, first) = (self.copies.as_mut().map(take)?, write.segment.as_ref()?.first);
        copies.iter().map(|(number, _)| *number).eq(first..=write.head.last).then(|| copies.into())
    }

    /// Takes all that has changed since the last write, for the store to commit.
    pub(crate) fn take_write(&mut self) -> TaskWrite {
        // A running turn may change its notes alone. That must move the fence as an event does, or
        // a write that was built on the earlier notes would still be applied.
        if self.unwritten.is_empty() && self.notes.run.is_some() {
            self.head.epoch = self.head.epoch.wrapping_add(1);
        }
        let fence = self.fence.replace(self.head.fence());
        let first = fence.map_or(0, |fence| fence.last) + 1;
        let bytes = take(&mut self.unwritten);
        self.head.running = self.notes.run.is_some();
        self.head.awaits_approval = self.notes.pending_approval.is_some();
        let is_handed_over = self.notes.run.as_ref().is_some_and(|run| run.handed_over);
        TaskWrite {
            head: TaskHead { notes: self.notes.encode(), ..self.head.clone() },
            fence,
            segment: (!bytes.is_empty()).then(|| Segment { first, bytes: bytes.into() }),
            runner: self.notes.home.filter(|_| is_handed_over),
            idempotency_key: None,
            released_key: self.released_key.take(),
            max_waiting: None,
            webhook: None,
            charge: None,
            audit: Vec::new(),
        }
    }

    /// Puts the task in `state`, unless it is in it. That also ends an `AUTH_REQUIRED` in mid-turn.
    fn enter(&mut self, state: TaskState, now: Timestamp) {
        if self.head.state != state {
            self.push(LogEvent::status(state, Vec::new(), self.clock(now)));
        }
    }

    fn artifact_event(
        &self,
        mut artifact: Artifact,
        append: bool,
        open: bool,
        now: Timestamp,
    ) -> LogEvent {
        if artifact.artifact_id.is_empty() {
            artifact.artifact_id = format!("{:016x}-{}", self.head.id.key, self.head.last + 1);
        }
        if artifact.parts.is_empty() {
            // The protocol allows no artifact without a part.
            artifact.parts.push(Part::text(""));
        }
        // These follow from the log, whatever an upstream has said of them.
        (artifact.start_generation, artifact.end_generation) = Default::default();
        (artifact.role, artifact.updated_at) = Default::default();
        LogEvent::artifact(artifact, append, open, self.clock(now))
    }

    /// A task's times never go back, even if the clock does.
    fn clock(&self, now: Timestamp) -> Timestamp {
        now.max(self.head.time)
    }

    fn try_push(&mut self, event: LogEvent) -> Result<(), TaskTooLarge> {
        self.push_within(event, self.max_size)
    }

    fn push(&mut self, event: LogEvent) {
        let _ = self.push_within(event, usize::MAX);
    }

    fn push_within(&mut self, mut event: LogEvent, max_size: usize) -> Result<(), TaskTooLarge> {
        let start = self.unwritten.len();
        event.encode(&mut self.unwritten);
        let size = self.size + self.unwritten.len() - start;
        if size > max_size {
            self.unwritten.truncate(start);
            return Err(TaskTooLarge(max_size));
        }
        self.size = size;
        if let Some(copies) =
            self.copies.as_mut().filter(|_| self.unwritten.len() <= MAX_COPIED_BYTES)
        {
            copies.push((self.head.last + 1, event.clone()));
        }
        self.apply(self.head.last + 1, event);
        Ok(())
    }

    fn apply(&mut self, number: u64, event: LogEvent) {
        let is_message = matches!(event, LogEvent::Message { .. });
        if let LogEvent::Artifact { artifact, open, .. } = &event {
            self.has_artifact = true;
            self.open_artifact = open.then(|| artifact.artifact_id.clone());
        }
        event.apply(number, &mut self.task);
        if is_message {
            (self.has_artifact, self.open_artifact) = (false, None);
            if let earlier @ 1.. = self.task.history.len() - 1 {
                let all = Arc::make_mut(self.earlier.get_or_insert_default());
                all.extend(self.task.history.drain(..earlier));
            }
        }
        self.head.last = number;
        self.head.state = self.task.status.state;
        self.head.time = self.task.status.timestamp.unwrap_or_default();
    }
}

/// Puts as many of the `earlier` messages before those of `task` as `history_length` asks for.
fn with_history(
    mut task: Task,
    earlier: Option<&Vec<Message>>,
    history_length: Option<i32>,
) -> Task {
    let wanted = history_length.map_or(usize::MAX, |length| length.try_into().unwrap_or(0));
    if let Some(earlier) = earlier {
        let skipped = earlier.len().saturating_sub(wanted.saturating_sub(task.history.len()));
        task.history.splice(..0, earlier[skipped..].iter().cloned());
    }
    task.limit_history(history_length);
    task
}
