//! The task and the trace that a piece of work is about.

use std::fmt;
use std::sync::OnceLock;

use duta_types::Trace;
use futures_util::future::Either;

use crate::TaskId;
use crate::log::TaskNotes;
use crate::store::TaskHead;

tokio::task_local! {
    static CURRENT: LogContext;
}

/// A task's id, as far as logs and spans may show it.
///
/// The whole id is all that guards an anonymous task. So only the key is shown for such a task, and
/// for any task whose owner is not known.
#[derive(Clone, Copy, Debug)]
pub struct LoggedTaskId {
    key: u64,
    secret: Option<[u8; 16]>,
}

impl LoggedTaskId {
    pub(crate) fn of(head: &TaskHead) -> Self {
        Self::new(head.id, head.owner.is_shared())
    }

    /// The id of a task whose owner is known.
    pub fn new(id: TaskId, is_shared: bool) -> Self {
        Self { key: id.key, secret: (!is_shared).then_some(id.secret) }
    }

    /// The key of an id that a caller gave, if it has the form of a task's id.
    pub fn from_untrusted(id: &str) -> Option<Self> {
        TaskId::parse(id).map(|id| Self::new(id, true))
    }

    pub(super) fn has_secret(self) -> bool {
        self.secret.is_some()
    }

    pub(super) fn key_only(self) -> Self {
        Self { secret: None, ..self }
    }
}

impl fmt::Display for LoggedTaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.secret {
            Some(secret) => TaskId { key: self.key, secret }.fmt(f),
            None => write!(f, "{:016x}", self.key),
        }
    }
}

/// The task and the trace that the current work is about. The log reads this only when a line is
/// written, which costs a task far less than a `tracing` span would.
#[derive(Clone, Debug)]
pub struct LogContext {
    /// The task, if there is one.
    pub task: Option<LoggedTaskId>,
    /// The trace and the parent span for the work's own calls.
    pub trace: Trace,
}

impl LogContext {
    /// The context of a stored task, which is the same after a restart and on any replica.
    pub(crate) fn stored(head: &TaskHead) -> Self {
        let trace = TaskNotes::decode(&head.notes).ok().and_then(|notes| notes.trace);
        Self { task: Some(LoggedTaskId::of(head)), trace: trace.unwrap_or_else(Trace::random) }
    }

    /// The context of the work that is running now.
    pub fn current() -> Option<Self> {
        CURRENT.try_with(Self::clone).ok()
    }

    /// Runs `work` in this context.
    pub fn scope<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, work)
    }

    /// Runs synchronous `work` in this context.
    pub fn within<T>(self, work: impl FnOnce() -> T) -> T {
        CURRENT.sync_scope(self, work)
    }

    /// Carries the current context into `work`, which is about to be spawned.
    pub fn inherited<F: Future>(work: F) -> impl Future<Output = F::Output> {
        match Self::current() {
            Some(log_context) => Either::Left(log_context.scope(work)),
            None => Either::Right(work),
        }
    }
}

/// The server's own span for a request.
#[derive(Debug)]
pub struct RequestTrace {
    /// The trace, with that span as the parent.
    pub trace: Trace,
    /// The task that the request's message went to, which the engine fills in.
    pub task: OnceLock<LoggedTaskId>,
}
