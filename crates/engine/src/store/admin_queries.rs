//! What an operator asks of a store: questions that span all callers and agents.

use std::sync::Arc;

use async_trait::async_trait;
use duta_trust::audit::short_id;
use duta_types::{TaskState, Timestamp};

use super::audit::AuditPosition;
use super::error::StoreError;
use super::task::TaskHead;
use super::webhooks::Webhook;
use crate::{Owner, TaskId};

/// The queries behind the console and the metrics.
#[async_trait]
pub trait AdminQueries: Send + Sync {
    /// How much the store holds. It reads tallies, so it does not slow down as tasks are added.
    async fn counts(&self) -> Result<StoreCounts, StoreError>;

    /// A page of any owners' tasks, in a time that does not grow with their number.
    async fn search(&self, search: TaskSearch) -> Result<SearchPage, StoreError>;

    /// The heads of the oldest tasks that wait for an operator. The list ends at `limit` heads, or
    /// once their notes reach `budget` bytes.
    async fn awaiting_approval(
        &self,
        limit: usize,
        budget: usize,
    ) -> Result<Vec<TaskHead>, StoreError>;

    /// Up to `limit` webhooks whose last delivery failed, by falling serial from below `before`.
    /// Each comes with its task's head, without the notes.
    async fn failing_webhooks(
        &self,
        before: u64,
        limit: usize,
    ) -> Result<Vec<(Webhook, TaskHead)>, StoreError>;
}

/// How much a store holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoreCounts {
    /// How many tasks are in each state that has any, by the state's number.
    pub tasks: Vec<(TaskState, u64)>,
    /// How many tasks wait for an operator, up to [`Self::MAX_COUNTED`].
    pub approvals: u64,
    /// How many webhooks failed their last delivery, up to [`Self::MAX_COUNTED`].
    pub failing_webhooks: u64,
}

impl StoreCounts {
    /// Rows that have no tally are counted one by one, so counting stops at this number.
    pub const MAX_COUNTED: i64 = 10_000;
}

/// Which tasks to find. No index is kept for searching, so a store takes one of two bounded ways:
///
/// - It merges the index ranges that each owner has for each state, in order of status time. This
///   needs a filter that picks a few such ranges, and neither text nor skill.
/// - Otherwise it scans a limited number of tasks, newest first, and keeps those that match.
#[derive(Clone, Debug, Default)]
pub struct TaskSearch {
    /// Only this agent's tasks.
    pub agent: Option<Arc<str>>,
    /// Only the tasks of the caller with this name. All anonymous owners have one name.
    pub caller: Option<String>,
    /// The agents in which to look for a caller's tasks, if `agent` is `None`.
    pub agents: Vec<Arc<str>>,
    /// Only tasks in this state.
    pub state: Option<TaskState>,
    /// Only tasks whose notes [begin](Self::notes_prefix) with this skill.
    pub skill: Option<Arc<str>>,
    /// Only tasks that this text matches: as their context, as the [end of their
    /// id](Self::id_tail), as [their trace](Self::trace_id), or in their first segment, plain or
    /// [escaped](Self::json_escaped).
    pub text: Option<String>,
    /// Where the last page ended.
    pub after: Option<SearchCursor>,
    /// At most this many tasks.
    pub limit: usize,
    /// At most this many tasks are scanned for one page.
    pub max_scanned: usize,
    /// At most this many index ranges are merged.
    pub max_ranges: usize,
}

/// Where a search goes on from. It also says which of the two ways the search takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SearchCursor {
    /// A scan goes on below this key.
    Scanned(u64),
    /// A merge goes on below this status time and key.
    Merged(Timestamp, u64),
}

/// A page of a [`TaskSearch`], newest first. It may be short or empty and still not be the last.
#[derive(Debug, Default)]
pub struct SearchPage {
    /// The tasks on this page.
    pub tasks: Vec<TaskSummary>,
    /// Where to go on from, if there may be more.
    pub next: Option<SearchCursor>,
}

/// What a list shows of a task.
#[derive(Clone, Debug, PartialEq)]
pub struct TaskSummary {
    /// The task's id.
    pub id: TaskId,
    /// The agent that the task belongs to.
    pub agent: Arc<str>,
    /// The caller that the task belongs to.
    pub owner: Owner,
    /// The task's state.
    pub state: TaskState,
    /// When the task's status was set.
    pub time: Timestamp,
    /// Whether the task waits for an operator's decision.
    pub awaits_approval: bool,
    /// The task's first segment, unless that is longer than [`Self::OPENING_BYTES`].
    pub opening: Option<Vec<u8>>,
}

impl TaskSummary {
    /// A longer first segment is neither searched nor shown.
    pub const OPENING_BYTES: usize = 16 << 10;
}

impl TaskSearch {
    /// The text as a JSON string holds it, if that differs.
    pub fn json_escaped(&self) -> Option<Vec<u8>> {
        let text = self.text.as_deref()?;
        let quoted = serde_json::to_vec(text).ok()?;
        (quoted.len() > text.len() + 2).then(|| quoted[1..quoted.len() - 1].to_vec())
    }

    /// The text as the last four bytes of an id, which is how the console shortens ids.
    pub fn id_tail(&self) -> Option<Vec<u8>> {
        hex::decode(short_id(self.text.as_deref()?)?).ok()
    }

    /// What the notes of a task of the wanted skill begin with.
    pub fn notes_prefix(&self) -> Option<Vec<u8>> {
        Some(format!(r#"{{"skill":{}"#, serde_json::json!(self.skill.as_ref()?)).into_bytes())
    }

    /// The text, if it has the form of a trace id. A task's notes hold its trace id.
    pub fn trace_id(&self) -> Option<&[u8]> {
        let text = self.text.as_deref()?.as_bytes();
        (text.len() == 32 && text.iter().all(u8::is_ascii_hexdigit)).then_some(text)
    }

    /// The status time and key to merge from, if merging could serve this search.
    pub fn merge_from(&self) -> Option<(i64, i64)> {
        let picks_ranges = self.agent.is_some() || self.caller.is_some() || self.state.is_some();
        match self.after {
            None if picks_ranges && self.text.is_none() && self.skill.is_none() => {
                Some((i64::MAX, i64::MAX))
            }
            Some(SearchCursor::Merged(time, key)) => Some((time.millis(), key.cast_signed())),
            _ => None,
        }
    }

    /// The key to scan down from. A task is made no later than its status is set, so a merge can go
    /// on as a scan.
    pub fn scan_from(&self) -> i64 {
        match self.after {
            None => i64::MAX,
            Some(SearchCursor::Scanned(key)) => key.cast_signed(),
            Some(SearchCursor::Merged(time, _)) => {
                AuditPosition::at(Timestamp::from_millis(time.millis() + 1)).0.cast_signed()
            }
        }
    }

    /// The page of a merge. `tasks` has one task too many if another page follows.
    pub fn merged_page(&self, mut tasks: Vec<TaskSummary>) -> SearchPage {
        let has_more = tasks.len() > self.limit;
        tasks.truncate(self.limit);
        let last = tasks.last().filter(|_| has_more);
        SearchPage { next: last.map(|last| SearchCursor::Merged(last.time, last.id.key)), tasks }
    }

    /// The page of a scan, which stopped at the key `floor` if it did not reach the oldest task.
    /// `tasks` has one task too many if more matched.
    pub fn scanned_page(&self, mut tasks: Vec<TaskSummary>, floor: Option<u64>) -> SearchPage {
        let has_more = tasks.len() > self.limit;
        tasks.truncate(self.limit);
        let last = tasks.last().filter(|_| has_more).map(|last| last.id.key);
        SearchPage { next: last.or(floor).map(SearchCursor::Scanned), tasks }
    }
}
