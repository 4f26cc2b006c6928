//! The transitions of one task. They are told the time and do no I/O, so tests can replay any order.

mod ending;

use std::mem::take;
use std::sync::Arc;

use duta_types::{Artifact, Json, Message, Metadata, Part, Task, TaskState, Timestamp, Trace};

pub(crate) use ending::{End, JOB_LOST};

use super::{Account, Event, Events, Frozen, Notes, Run};
use crate::agent::{Briefing, Emission};
use crate::store::{Fence, Segment, StoreError, StoredTask, TaskHead, TaskWrite};
use crate::{Owner, Protection, Released, Scopes, Size, TaskId};

/// How often a read-only turn is started again after a crash. It may be what causes the crash.
const MAX_RERUNS: u8 = 3;
/// Resuming repeats no work, so only a loop of crashes is to be ended.
const MAX_RESUMPTIONS: u8 = 50;
/// Notes are written again with each commit, so they keep only so much of a request.
const MAX_NOTED_BYTES: usize = 16 << 10;

/// A task in memory: all that is stored, and the events that are still to be.
#[derive(Debug)]
pub(crate) struct Ledger {
    head: TaskHead,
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
    /// The claim that the next write gives up.
    unclaimed: Option<[u8; 32]>,
    /// The store has lost its latest events, so what it says may be out of date.
    is_rolled_back: bool,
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

/// The event would take the task past its size limit, and was not added.
#[derive(Debug, thiserror::Error)]
#[error("the task would be larger than {} (limits.max_task_size)", Size(self.0))]
pub(crate) struct TooLarge(usize);

/// The task as it stood at the event numbered `upto`, and whether that event ended a turn.
pub(crate) fn fold(stored: StoredTask, upto: u64) -> Result<(Task, bool), StoreError> {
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
        let head = TaskHead {
            id: opening.id,
            agent: opening.agent,
            owner: opening.owner,
            scopes: Scopes::default(),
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
        StoredTask { head, segments }: StoredTask,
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
        // Streams and webhooks may have carried the lost events, so their numbers stay used.
        ledger.is_rolled_back = ledger.head.last < fence.last;
        ledger.head.last = ledger.head.last.max(fence.last);
        Ok(ledger)
    }

    fn empty(head: TaskHead, notes: Notes, fence: Option<Fence>, max_size: usize) -> Self {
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
            unclaimed: None,
            is_rolled_back: false,
        }
    }

    pub(crate) fn head(&self) -> &TaskHead {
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

    /// What the next turn starts with.
    pub(crate) fn protection(&self) -> Protection {
        if self.notes.uncancelable { Protection::FromCaller } else { Protection::None }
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
        self.notes.frozen.take().filter(|_| !self.is_rolled_back).map(|frozen| *frozen)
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
        if self.head.owner != owner {
            (self.head.owner, self.head.scopes) = (owner, Scopes::default());
        }
    }

    /// Adds to the scopes that the task needs. None is ever taken away, since its log stays.
    pub(crate) fn require(&mut self, scopes: &Scopes) {
        self.head.scopes.extend(scopes);
    }

    /// Notes the digest that the task's first message claims.
    pub(crate) fn set_claim(&mut self, digest: [u8; 32]) {
        self.notes.claim = Some(hex::encode(digest));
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
            id: self.head.id,
            message: self.message().clone(),
            budget: self.notes.account.left(),
            trace: self.trace(),
            history: self.task.history[..self.turn_start].to_vec(),
            memo: self.notes.memo.clone(),
            metadata,
            output_modes,
            private_context: self.notes.private_context,
            context_alias: self.notes.run.as_ref().and_then(|run| run.context_alias.clone()),
            bookmark: self.notes.bookmark.clone(),
            resumed: self.notes.run.as_ref().is_some_and(|run| run.bookmarked),
            job: self.notes.run.as_ref().and_then(|run| run.job.clone()),
            claim: self.notes.claim(),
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
            Emission::Protection(protection) => {
                self.notes.uncancelable = protection != Protection::None;
                if protection == Protection::Waiting {
                    self.notes.run.iter_mut().for_each(|run| run.reruns = 0);
                }
                Ok(())
            }
            Emission::Job(job) => {
                // The turn has got somewhere, so the crashes before were no loop.
                if let Some(run) = &mut self.notes.run {
                    (run.job, run.reruns) = (Some(job), 0);
                }
                Ok(())
            }
            Emission::Artifact { artifact, append, last_chunk } => {
                self.resume(now);
                self.try_push(self.artifact_event(artifact, append, !last_chunk))
            }
        }
    }

    /// The running turn's notes, if it has yet to start, or may be resumed or started again.
    pub(crate) fn rerunnable(&self) -> Option<&Run> {
        self.notes.run.as_ref().filter(|run| match run.is_resumable() {
            _ if self.is_rolled_back => false,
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

    /// Hands out what has changed since the last write.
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
        self.head.awaits_approval = self.notes.frozen.is_some();
        let is_handed_over = self.notes.run.as_ref().is_some_and(|run| run.handed_over);
        TaskWrite {
            head: TaskHead { notes: self.notes.encode(), ..self.head.clone() },
            fence,
            segment: (!bytes.is_empty()).then(|| Segment { first, bytes: bytes.into() }),
            runner: self.notes.home.filter(|_| is_handed_over),
            idempotency_key: None,
            released_key: self.unclaimed.take(),
            max_waiting: None,
            webhook: None,
            charge: None,
            audit: Vec::new(),
        }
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
