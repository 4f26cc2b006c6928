//! The task and the trace that a piece of work is about.

use std::fmt;
use std::sync::OnceLock;

use duta_types::Trace;
use futures_util::future::Either;

use crate::TaskId;
use crate::log::Notes;
use crate::store::TaskHead;

tokio::task_local! {
    static CURRENT: Subject;
}

/// A task's id as logs and spans may have it.
///
/// The whole id is all that guards an anonymous task, so only its ordered part is shown of that,
/// and of any task whose owner is not known.
#[derive(Clone, Copy, Debug)]
pub struct TaskName {
    key: u64,
    secret: Option<[u8; 16]>,
}

impl TaskName {
    pub(crate) fn of(head: &TaskHead) -> Self {
        Self::new(head.id, head.owner.is_shared())
    }

    /// For a task whose owner is known.
    pub fn new(id: TaskId, is_shared: bool) -> Self {
        Self { key: id.key, secret: (!is_shared).then_some(id.secret) }
    }

    /// For an id that a caller gave, if it could be a task's.
    pub fn given(id: &str) -> Option<Self> {
        TaskId::parse(id).map(|id| Self::new(id, true))
    }

    pub(super) fn is_whole(self) -> bool {
        self.secret.is_some()
    }

    pub(super) fn cut(self) -> Self {
        Self { secret: None, ..self }
    }
}

impl fmt::Display for TaskName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.secret {
            Some(secret) => TaskId { key: self.key, secret }.fmt(f),
            None => write!(f, "{:016x}", self.key),
        }
    }
}

/// What the work in hand is about. The log reads it only when a line is written, which costs a task
/// far less than a `tracing` span would.
#[derive(Clone, Debug)]
pub struct Subject {
    /// The task, if there is one.
    pub task: Option<TaskName>,
    /// The place that its calls belong under.
    pub trace: Trace,
}

impl Subject {
    /// That of a task as it is stored, which is the same after a restart and on any replica.
    pub(crate) fn stored(head: &TaskHead) -> Self {
        let trace = Notes::decode(&head.notes).ok().and_then(|notes| notes.trace);
        Self { task: Some(TaskName::of(head)), trace: trace.unwrap_or_else(Trace::random) }
    }

    /// That of the work which asks.
    pub fn current() -> Option<Self> {
        CURRENT.try_with(Self::clone).ok()
    }

    /// Does `work` about this.
    pub fn scope<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, work)
    }

    /// The same, for work that does not wait.
    pub fn within<T>(self, work: impl FnOnce() -> T) -> T {
        CURRENT.sync_scope(self, work)
    }

    /// Keeps `work` about the current subject, although it is to be spawned.
    pub fn inherited<F: Future>(work: F) -> impl Future<Output = F::Output> {
        match Self::current() {
            Some(subject) => Either::Left(subject.scope(work)),
            None => Either::Right(work),
        }
    }
}

/// A call that the server has given a place of its own in a trace.
#[derive(Debug)]
pub struct Arrival {
    /// That place.
    pub trace: Trace,
    /// The task that its message went to, which the engine fills in.
    pub task: OnceLock<TaskName>,
}
