//! What an operator asks of a store: questions that span all callers and agents.

use std::sync::Arc;

use duta_types::{TaskState, Timestamp};

use crate::{Owner, TaskId};

/// What a store holds, in figures.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Census {
    /// How many tasks are in each state that has any, by the state's number.
    pub tasks: Vec<(TaskState, u64)>,
    /// Tasks that wait for an operator, up to [`Self::COUNTED`].
    pub approvals: u64,
    /// Webhooks whose last try failed, likewise.
    pub failing_webhooks: u64,
}

impl Census {
    /// Counting stops here, for what has no tally.
    pub const COUNTED: i64 = 10_000;
}

/// Which tasks to find. No index is kept for this, so a store takes one of two bounded ways:
///
/// - It merges the ranges that each owner has for each state, by status time, if there is a filter
///   that picks such ranges, no text, and the ranges are few.
/// - Or it sweeps so many tasks by key, which is by age, and keeps those that match.
#[derive(Clone, Debug, Default)]
pub struct Search {
    /// Only this agent's.
    pub agent: Option<Arc<str>>,
    /// Only those of the caller with this name. All anonymous owners have one name.
    pub caller: Option<String>,
    /// The agents that a caller's tasks are looked for in, where none is named.
    pub agents: Vec<Arc<str>>,
    /// Only this state.
    pub state: Option<TaskState>,
    /// Only those whose context is this, whose opening has it as it is or [in JSON](Self::escaped),
    /// or that it names by the [end of their id](Self::id_tail) or by [their trace](Self::trace_id).
    pub text: Option<String>,
    /// Where the last page ended.
    pub after: Option<Mark>,
    /// At most this many tasks.
    pub limit: usize,
    /// At most this many tasks are swept.
    pub reach: usize,
    /// At most this many ranges are merged.
    pub ranges: usize,
}

/// A place in the order of a search, which also says which way that search takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// Before this key.
    Swept(u64),
    /// Before this status time and key.
    Merged(Timestamp, u64),
}

/// A page of a [`Search`], newest first. It may be short or empty and still not be the last.
#[derive(Debug, Default)]
pub struct Found {
    /// The tasks.
    pub tasks: Vec<Glimpse>,
    /// Where to go on from, if there may be more.
    pub next: Option<Mark>,
}

/// What a list shows of a task.
#[derive(Clone, Debug, PartialEq)]
pub struct Glimpse {
    /// The task.
    pub id: TaskId,
    /// Its agent.
    pub agent: Arc<str>,
    /// Its owner.
    pub owner: Owner,
    /// Its state.
    pub state: TaskState,
    /// When that was set.
    pub time: Timestamp,
    /// Whether it waits for an operator.
    pub awaits_approval: bool,
    /// Its first segment, unless that is longer than [`Self::OPENING_BYTES`].
    pub opening: Option<Vec<u8>>,
}

impl Glimpse {
    /// A longer first segment is neither searched nor shown.
    pub const OPENING_BYTES: usize = 16 << 10;
}

impl Search {
    /// The text as a JSON string holds it, if that differs.
    pub fn escaped(&self) -> Option<Vec<u8>> {
        let text = self.text.as_deref()?;
        let quoted = serde_json::to_vec(text).ok()?;
        (quoted.len() > text.len() + 2).then(|| quoted[1..quoted.len() - 1].to_vec())
    }

    /// The last four bytes of an id, which is how the console shortens one.
    pub fn id_tail(&self) -> Option<Vec<u8>> {
        hex::decode(self.text.as_deref()?.trim_start_matches('…')).ok().filter(|it| it.len() == 4)
    }

    /// What to look for in a task's notes.
    pub fn trace_id(&self) -> Option<&[u8]> {
        let text = self.text.as_deref()?.as_bytes();
        (text.len() == 32 && text.iter().all(u8::is_ascii_hexdigit)).then_some(text)
    }

    /// The status time and key to merge from, if merging could serve this search.
    pub fn merge_from(&self) -> Option<(i64, i64)> {
        let picks_ranges = self.agent.is_some() || self.caller.is_some() || self.state.is_some();
        match self.after {
            None if picks_ranges && self.text.is_none() => Some((i64::MAX, i64::MAX)),
            Some(Mark::Merged(time, key)) => Some((time.millis(), key.cast_signed())),
            _ => None,
        }
    }

    /// The key to sweep from. A task is no younger than its status, so a merge can go on as a sweep.
    pub fn sweep_from(&self) -> i64 {
        match self.after {
            None => i64::MAX,
            Some(Mark::Swept(key)) => key.cast_signed(),
            Some(Mark::Merged(time, _)) => {
                super::Place::at(Timestamp::from_millis(time.millis() + 1)).0.cast_signed()
            }
        }
    }

    /// The page of a merge that has found `tasks`, with one too many if more follow.
    pub fn merged(&self, mut tasks: Vec<Glimpse>) -> Found {
        let has_more = tasks.len() > self.limit;
        tasks.truncate(self.limit);
        let last = tasks.last().filter(|_| has_more);
        Found { next: last.map(|last| Mark::Merged(last.time, last.id.key)), tasks }
    }

    /// Likewise of a sweep, which stopped at the key `floor` if it did not reach the oldest task.
    pub fn swept(&self, mut tasks: Vec<Glimpse>, floor: Option<u64>) -> Found {
        let has_more = tasks.len() > self.limit;
        tasks.truncate(self.limit);
        let last = tasks.last().filter(|_| has_more).map(|last| last.id.key);
        Found { next: last.or(floor).map(Mark::Swept), tasks }
    }
}
