//! The transitions of one task. They are told the time and do no I/O, so tests can replay any order.

use std::mem::take;
use std::sync::Arc;

use duta_types::{
    Artifact, Json, Message, Metadata, Part, Task, TaskState, TaskStatus, Timestamp, Trace,
};

use super::{Account, Event, Events, Frozen, Notes, Run};
use crate::agent::{Briefing, Emission, Note};
use crate::store::{Fence, Head, Segment, StoreError, Stored, Write};
use crate::{Outcome, Owner, Released, Size, TaskId};

/// How often a read-only turn is started again after a crash. It may be what causes the crash.
const MAX_RERUNS: u8 = 3;
/// Resuming repeats no work, so only a loop of crashes is to be ended.
const MAX_RESUMPTIONS: u8 = 50;
/// Notes are written again with each commit, so they keep only so much of a request.
const MAX_NOTED_BYTES: usize = 16 << 10;

/// A task in memory: all that is stored, and the events that are still to be.
#[derive(Debug)]
pub(crate) struct Ledger {
    head: Head,
    notes: Notes,
    task: Task,
    /// The head as it was stored or last handed out to be.
    fence: Option<Fence>,
    unwritten: Vec<u8>,
    size: usize,
    max_size: usize,
    /// The artifact of this turn that has more chunks to come.
    open_artifact: Option<String>,
    /// Whether this turn has emitted an artifact.
    shown: bool,
    /// Where this turn's message is in the history.
    turn_start: usize,
    /// The request's metadata and output modes, where they are too large for the notes.
    unnoted: Option<(Metadata, Vec<String>)>,
    /// What to tell the agent, once the end that it had no part in is committed.
    released: Option<Box<Released>>,
}

/// Where a new task belongs.
pub(crate) struct Opening {
    pub(crate) id: TaskId,
    pub(crate) agent: Arc<str>,
    pub(crate) owner: Owner,
    pub(crate) context: String,
    pub(crate) opens_context: bool,
    pub(crate) private_context: bool,
}

/// Why a turn, or a wait, is over.
#[derive(Debug)]
pub(crate) enum End {
    Returned(Outcome),
    /// The task waits for somebody to sign in and adopt it.
    SignIn {
        request: Vec<Part>,
        memo: Option<Json>,
    },
    /// The task waits for an operator to agree to this input.
    Approval {
        request: Vec<Part>,
        input: Json,
    },
    Failed(String),
    /// The work is not to start, for this reason.
    Refused(String),
    /// The engine cut the work short, for this reason.
    Stopped(String),
    Canceled,
    /// The turn stops watching, and the task goes on waiting for its authorisation.
    SetAside,
}

/// The event would take the task past its size limit, and was not added.
#[derive(Debug, thiserror::Error)]
#[error("the task would be larger than {} (limits.max_task_size)", Size(self.0))]
pub(crate) struct TooLarge(usize);

/// The task as it stood at the event numbered `upto`, and whether that event ended a turn.
pub(crate) fn fold(stored: Stored, upto: u64) -> Result<(Task, bool), StoreError> {
    let mut task = Task::new(stored.head.id.to_string(), stored.head.context);
    let mut resting = false;
    let events = stored.segments.into_iter().flat_map(|segment| Events::new(segment, 0));
    for event in events.take(usize::try_from(upto).unwrap_or(usize::MAX)) {
        let (number, event) = event?;
        resting = event.ends_turn().is_some();
        event.apply(number, &mut task);
    }
    Ok((task, resting))
}

impl Ledger {
    /// A task with no events, which must be given its first message next.
    pub(crate) fn open(opening: Opening, max_size: usize) -> Self {
        let head = Head {
            id: opening.id,
            agent: opening.agent,
            owner: opening.owner,
            context: opening.context,
            opens_context: opening.opens_context,
            state: TaskState::Unspecified,
            time: Timestamp::default(),
            last: 0,
            epoch: 0,
            running: false,
            awaits_approval: false,
            notes: Vec::new(),
        };
        let notes = Notes { private_context: opening.private_context, ..Notes::default() };
        Self::empty(head, notes, None, max_size)
    }

    pub(crate) fn restore(
        Stored { head, segments }: Stored,
        max_size: usize,
    ) -> Result<Self, StoreError> {
        let (notes, fence) = (Notes::decode(&head.notes)?, head.fence());
        let mut ledger = Self::empty(head, notes, Some(fence), max_size);
        for segment in segments {
            ledger.size += segment.bytes.len();
            for event in Events::new(segment, 0) {
                let (number, event) = event?;
                ledger.apply(number, event);
            }
        }
        Ok(ledger)
    }

    fn empty(head: Head, notes: Notes, fence: Option<Fence>, max_size: usize) -> Self {
        Self {
            task: Task::new(head.id.to_string(), head.context.clone()),
            head,
            notes,
            fence,
            unwritten: Vec::with_capacity(512),
            size: 0,
            max_size,
            open_artifact: None,
            shown: false,
            turn_start: 0,
            unnoted: None,
            released: None,
        }
    }

    pub(crate) fn head(&self) -> &Head {
        &self.head
    }

    pub(crate) fn task(&self) -> &Task {
        &self.task
    }

    pub(crate) fn into_task(self) -> Task {
        self.task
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

    /// The message of the latest turn.
    pub(crate) fn message(&self) -> &Message {
        &self.task.history[self.turn_start]
    }

    /// The turn that is running, or that waits for an approval.
    pub(crate) fn run(&self) -> Option<&Run> {
        self.notes.run.as_ref().or(self.notes.frozen.as_ref().map(|frozen| &frozen.run))
    }

    pub(crate) fn take_frozen(&mut self) -> Option<Frozen> {
        self.notes.frozen.take().map(|frozen| *frozen)
    }

    pub(crate) fn account(&self) -> Account {
        self.notes.account
    }

    pub(crate) fn set_account(&mut self, account: Account) {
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
        self.head.owner = owner;
    }

    /// Moves the task into the trace that a message came in. One that is in none gets its own.
    pub(crate) fn join_trace(&mut self, trace: Option<Trace>) {
        self.notes.trace = Some(trace.or(self.notes.trace.take()).unwrap_or_else(Trace::random));
    }

    pub(crate) fn trace(&self) -> Trace {
        self.notes.trace.clone().unwrap_or_else(Trace::random)
    }

    /// Records the caller's message. The task must be new or waiting.
    pub(crate) fn receive(&mut self, mut message: Message, now: Timestamp) -> Result<(), TooLarge> {
        message.task_id.clear();
        message.context_id.clear();
        self.try_push(Event::Message { at: self.clock(now).millis(), message })
    }

    /// Starts the turn for the message that was just received.
    pub(crate) fn start(&mut self, mut run: Run, now: Timestamp) {
        let fields = run.metadata.iter().map(|(key, value)| key.len() + value.as_str().len());
        run.abridged = fields
            .chain(run.output_modes.iter().map(String::len))
            .map(|size| size + 4)
            .sum::<usize>()
            > MAX_NOTED_BYTES;
        self.unnoted = run.abridged.then(|| (take(&mut run.metadata), take(&mut run.output_modes)));
        self.notes.run = Some(run);
        self.notes.sign_in = false;
        self.push(Event::status(TaskState::Working, Vec::new(), self.clock(now)));
    }

    /// What the running turn is to be told.
    pub(crate) fn briefing(&self) -> Box<Briefing> {
        let noted =
            || self.notes.run.as_ref().map(|run| (run.metadata.clone(), run.output_modes.clone()));
        let (metadata, output_modes) = self.unnoted.clone().or_else(noted).unwrap_or_default();
        Box::new(Briefing {
            message: self.message().clone(),
            budget: self.notes.account.left(),
            trace: self.trace(),
            history: self.task.history[..self.turn_start].to_vec(),
            memo: self.notes.memo.clone(),
            metadata,
            output_modes,
            private_context: self.notes.private_context,
            bookmark: self.notes.bookmark.clone(),
            resumed: self.notes.run.as_ref().is_some_and(|run| run.bookmarked),
        })
    }

    /// Records what the running turn emitted. With no turn running, it has come too late.
    pub(crate) fn emit(&mut self, emission: Emission, now: Timestamp) -> Result<(), TooLarge> {
        if self.notes.run.is_none() {
            return Ok(());
        }
        let now = self.clock(now);
        match emission {
            Emission::Progress(note) => self.try_push(Event::status(TaskState::Working, note, now)),
            Emission::AwaitingAuthorization(note) => self.try_push(Event::held(note, now)),
            Emission::Delegated(total) => {
                self.notes.account.incurred.aggregated_child_cost = Some(total);
                Ok(())
            }
            Emission::Bookmark(bookmark) => {
                self.notes.run.iter_mut().for_each(|run| run.bookmarked = true);
                self.notes.bookmark = Some(bookmark);
                Ok(())
            }
            Emission::Artifact { artifact, append, last_chunk } => {
                self.resume(now);
                self.try_push(self.artifact_event(artifact, append, !last_chunk))
            }
        }
    }

    /// Ends the turn or the wait. The first terminal event wins: after it, this does nothing.
    pub(crate) fn end(&mut self, end: End, now: Timestamp) {
        if self.head.state.is_terminal() {
            return;
        }
        let now = self.clock(now);
        let had_effects = self.notes.run.as_ref().is_some_and(|run| !run.read_only);
        let caveat = had_effects.then_some("It was running, so it may have taken effect.");
        if matches!(end, End::Stopped(_) | End::Refused(_) | End::Canceled) {
            self.release();
        }
        let settled = match end {
            // Its status says that it goes on by itself, which is now untrue.
            End::SetAside if self.task.status.awaits_approval() => {
                self.settle(Outcome::unwatched_approval(), now)
            }
            End::SetAside => {
                let Message { parts, metadata, .. } =
                    self.task.status.message.clone().unwrap_or_default();
                self.settle(Outcome::auth_required(parts).with_metadata(metadata), now)
            }
            End::Returned(outcome) => self.settle(outcome, now),
            End::SignIn { request, memo } => {
                let outcome = Outcome { memo, ..Outcome::auth_required(request) };
                self.settle(outcome, now).map(|()| self.notes.sign_in = true)
            }
            End::Approval { request, input } => self.freeze(request, &input, now),
            End::Failed(reason) => return self.fail(reason, now),
            End::Refused(reason) => return self.end_badly(TaskState::Rejected, reason, now),
            End::Stopped(reason) => {
                return self.fail(
                    format!("{reason} {}", caveat.unwrap_or_default()).trim_end().to_owned(),
                    now,
                );
            }
            End::Canceled => {
                return self.finish(
                    TaskState::Canceled,
                    Vec::from_iter(caveat.map(Part::text)),
                    now,
                );
            }
        };
        if let Err(error) = settled {
            self.fail(format!("The result was not kept: {error}."), now);
        }
    }

    /// The running turn's notes, if it has yet to start, or may be resumed or started again.
    pub(crate) fn rerunnable(&self) -> Option<&Run> {
        self.notes.run.as_ref().filter(|run| match run.bookmarked {
            _ if run.handed_over => true,
            true => run.reruns < MAX_RESUMPTIONS,
            false => run.read_only && !run.abridged && !self.shown && run.reruns < MAX_RERUNS,
        })
    }

    /// Takes the task over from another process, to run its turn.
    pub(crate) fn rerun(&mut self, now: Timestamp) {
        self.head.epoch += 1;
        if let Some(run) = &mut self.notes.run {
            run.reruns += u8::from(!take(&mut run.handed_over));
        }
        self.resume(self.clock(now));
    }

    /// Fails a turn that was cut off by the process stopping.
    pub(crate) fn abandon(&mut self, now: Timestamp) {
        let Some(run) = &self.notes.run else { return };
        let reason = if !run.read_only {
            "The server stopped while this task was running, so its outcome is unknown. It was not \
             run again: check whether it took effect before you send it anew."
        } else if run.reruns < MAX_RERUNS {
            "The server stopped while this task was running. It changed nothing; send it again."
        } else {
            "The server stopped each time that this task ran, so it was given up."
        };
        self.head.epoch += 1;
        self.release();
        self.end(End::Failed(reason.to_owned()), now);
    }

    /// What the agent had left with the task, if that was ended for it.
    pub(crate) fn take_released(&mut self) -> Option<Released> {
        self.released.take().map(|released| *released)
    }

    fn release(&mut self) {
        let (memo, bookmark) = (self.notes.memo.take(), self.notes.bookmark.clone());
        self.released = (memo.is_some() || bookmark.is_some()).then(|| {
            let (task_id, trace) = (self.task.id.clone(), self.trace());
            Box::new(Released { task_id, memo, bookmark, trace, caller: None, witness: None })
        });
    }

    /// Hands out what has changed since the last write.
    pub(crate) fn take_write(&mut self) -> Write {
        let fence = self.fence.replace(self.head.fence());
        let first = fence.map_or(0, |fence| fence.last) + 1;
        let bytes = take(&mut self.unwritten);
        self.head.running = self.notes.run.is_some();
        self.head.awaits_approval = self.notes.frozen.is_some();
        let is_handed_over = self.notes.run.as_ref().is_some_and(|run| run.handed_over);
        Write {
            head: Head { notes: self.notes.encode(), ..self.head.clone() },
            fence,
            segment: (!bytes.is_empty()).then(|| Segment { first, bytes: bytes.into() }),
            runner: self.notes.home.filter(|_| is_handed_over),
            claim: None,
            max_waiting: None,
            webhook: None,
            charge: None,
            audit: Vec::new(),
        }
    }

    /// Keeps the turn as it was about to start, with the memo that its plan was made from.
    fn freeze(&mut self, request: Vec<Part>, input: &Json, now: Timestamp) -> Result<(), TooLarge> {
        let mut run = self.notes.run.take().unwrap_or_default();
        if let Some(whole) = self.unnoted.take() {
            (run.metadata, run.output_modes) = whole;
        }
        let memo = self.notes.memo.take();
        let mark = (TaskStatus::APPROVAL.to_owned(), serde_json::Value::Bool(true).into());
        let waiting = Outcome::auth_required(request).with_metadata([mark].into());
        self.settle(Outcome { memo, ..waiting }, now)?;
        self.notes.frozen = Some(Box::new(Frozen::new(run, input, self.message())));
        Ok(())
    }

    fn settle(&mut self, outcome: Outcome, now: Timestamp) -> Result<(), TooLarge> {
        let Outcome { state, result, message, memo, .. } = outcome;
        if memo.as_ref().is_some_and(|memo| self.size + memo.as_str().len() > self.max_size) {
            return Err(TooLarge(self.max_size));
        }
        if let Some(artifact) = result {
            self.resume(now);
            self.try_push(self.artifact_event(artifact, false, false))?;
        }
        if message.parts.is_empty() {
            self.push(self.closing(state, Note::default(), now));
        } else {
            self.try_push(self.closing(state, message, now))?;
        }
        let Notes { account, home, private_context, .. } = self.notes;
        self.notes = match (state.is_terminal(), self.notes.take_lasting()) {
            (true, lasting) => lasting,
            (false, lasting) => Notes { memo, account, home, private_context, ..lasting },
        };
        Ok(())
    }

    /// The status that ends a turn, which says what the task has cost.
    fn closing(&self, state: TaskState, message: impl Into<Note>, now: Timestamp) -> Event {
        Event::status(state, message, now).reporting(self.notes.account.incurred.to_metadata())
    }

    fn fail(&mut self, reason: String, now: Timestamp) {
        self.end_badly(TaskState::Failed, reason, now);
    }

    /// The reason is both the artifact's text and the status message, since each framework shows
    /// its model only one of the two. It closes an unfinished artifact, so that there is still one.
    fn end_badly(&mut self, state: TaskState, mut reason: String, now: Timestamp) {
        // These two events may pass the size limit, so they have a bound of their own.
        reason.truncate(reason.floor_char_boundary(8 << 10));
        let event = match self.open_artifact.take() {
            Some(id) => {
                let mut chunk = Artifact::new([format!("\n{reason}")]);
                chunk.artifact_id = id;
                self.artifact_event(chunk, true, false)
            }
            None => self.artifact_event(Artifact::new([&*reason]).with_name("error"), false, false),
        };
        self.push(event);
        self.finish(state, vec![reason.into()], now);
    }

    fn finish(&mut self, state: TaskState, message: Vec<Part>, now: Timestamp) {
        self.push(self.closing(state, message, now));
        self.notes = self.notes.take_lasting();
    }

    /// Leaves a mid-turn `AUTH_REQUIRED`.
    fn resume(&mut self, now: Timestamp) {
        if self.head.state != TaskState::Working {
            self.push(Event::status(TaskState::Working, Vec::new(), now));
        }
    }

    fn artifact_event(&self, mut artifact: Artifact, append: bool, open: bool) -> Event {
        if artifact.artifact_id.is_empty() {
            artifact.artifact_id = format!("{:016x}-{}", self.head.id.key, self.head.last + 1);
        }
        if artifact.parts.is_empty() {
            // The protocol allows no artifact without a part.
            artifact.parts.push(Part::text(""));
        }
        Event::Artifact { artifact, append, open }
    }

    /// A task's times never go back, even if the clock does.
    fn clock(&self, now: Timestamp) -> Timestamp {
        now.max(self.head.time)
    }

    fn try_push(&mut self, event: Event) -> Result<(), TooLarge> {
        self.push_within(event, self.max_size)
    }

    fn push(&mut self, event: Event) {
        let _ = self.push_within(event, usize::MAX);
    }

    fn push_within(&mut self, event: Event, max_size: usize) -> Result<(), TooLarge> {
        let start = self.unwritten.len();
        event.encode(&mut self.unwritten);
        let size = self.size + self.unwritten.len() - start;
        if size > max_size {
            self.unwritten.truncate(start);
            return Err(TooLarge(max_size));
        }
        self.size = size;
        self.apply(self.head.last + 1, event);
        Ok(())
    }

    fn apply(&mut self, number: u64, event: Event) {
        let is_message = matches!(event, Event::Message { .. });
        if let Event::Artifact { artifact, open, .. } = &event {
            self.shown = true;
            self.open_artifact = open.then(|| artifact.artifact_id.clone());
        }
        event.apply(number, &mut self.task);
        if is_message {
            (self.shown, self.open_artifact) = (false, None);
            self.turn_start = self.task.history.len() - 1;
        }
        self.head.last = number;
        self.head.state = self.task.status.state;
        self.head.time = self.task.status.timestamp.unwrap_or_default();
    }
}
