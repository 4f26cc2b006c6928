//! Searching the tasks of all callers.

use std::sync::Arc;

use duta_types::{Error, Message, Timestamp};
use serde::Deserialize;

use crate::id::time_of_key;
use crate::log::{LogEvent, LogEvents};
use crate::metrics::{state_label, states};
use crate::store::{
    AuditPosition, SearchCursor, SearchPage, Segment, StoredTask, TaskHead, TaskQuery, TaskSearch,
    TaskSummary,
};
use crate::{Engine, TaskId};

const PAGE_TASKS: usize = 50;
const MAX_SCANNED: usize = 20_000;
const MAX_RANGES: usize = 256;
const CONTEXT_PAGE_BYTES: usize = 4 << 20;

/// Which tasks an operator wants.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TaskFilter {
    /// A task's id, a context's id, or words of the first message.
    text: Option<String>,
    caller: Option<String>,
    agent: Option<Arc<str>>,
    skill: Option<Arc<str>>,
    state: Option<String>,
    /// Only tasks that began at this time or later.
    since: Option<Timestamp>,
    /// Only tasks that began before this time.
    until: Option<Timestamp>,
    /// The `next` token of an earlier page.
    next: Option<String>,
}

/// A page of a search.
#[derive(Debug)]
pub struct SearchResults {
    /// The tasks, newest first.
    pub tasks: Vec<TaskSummary>,
    /// The token of the next page, if there may be one.
    pub next: Option<String>,
    /// How far back the search has looked, if it stopped before the page was full.
    pub reached: Option<Timestamp>,
}

impl Engine {
    /// A page of the tasks that match `filter`, newest first.
    pub async fn search_tasks(&self, filter: TaskFilter) -> Result<SearchResults, Error> {
        let TaskFilter { text, caller, agent, skill, state, since, until, next } = filter;
        let state = state.map(|label| {
            let found = states().find(|state| state_label(*state) == label);
            found.ok_or_else(|| Error::field("state", "must be like \"input_required\""))
        });
        let after = next.map(|next| {
            read_token(&next).ok_or_else(|| Error::field("next", "is not that of a page"))
        });
        // Keys are in order of time, so a range of times is a scan of a range of keys.
        let end = until.map_or(AuditPosition::END, AuditPosition::at);
        let scan = since.or(until).map(|_| SearchCursor::Scanned(end.0));
        let (state, after) = (state.transpose()?, after.transpose()?.or(scan));
        let search =
            TaskSearch { agent, caller, skill, state, text, after, ..self.bounded_search() };
        let SearchPage { mut tasks, mut next } = match self.find_by_id(&search).await? {
            Some(found) => found,
            None => self.0.store.search(search).await?,
        };
        tasks.retain(|task| Some(task.id.created()) >= since && task.id.key < end.0);
        next.take_if(
            |next| matches!(next, SearchCursor::Scanned(key) if Some(time_of_key(*key)) < since),
        );
        let reached = match next {
            Some(SearchCursor::Scanned(key)) if tasks.len() < PAGE_TASKS => Some(time_of_key(key)),
            _ => None,
        };
        Ok(SearchResults { tasks, next: next.map(write_token), reached })
    }

    /// A search with no filter.
    pub(crate) fn bounded_search(&self) -> TaskSearch {
        TaskSearch {
            agents: self.0.agents.load().keys().cloned().collect(),
            limit: PAGE_TASKS,
            max_scanned: MAX_SCANNED,
            max_ranges: MAX_RANGES,
            ..TaskSearch::default()
        }
    }

    /// Looks the text up as an id. A task's id holds its key, and a generated context's id holds
    /// the key of its first task, so neither needs a search.
    async fn find_by_id(&self, search: &TaskSearch) -> Result<Option<SearchPage>, Error> {
        let text = search.text.as_deref().unwrap_or_default();
        let Some(id) = TaskId::parse(text) else { return Ok(None) };
        let Some(head) = self.0.store.head(id.key).await? else { return Ok(None) };
        let mut found = if head.id == id {
            let segments = self.0.store.read(id.key, 0, 1).await?;
            SearchPage { tasks: vec![summarize(StoredTask { head, segments })], next: None }
        } else if head.context == text {
            self.find_in_context(head, search).await?
        } else {
            return Ok(None);
        };
        found.tasks.retain(|task| {
            search.state.is_none_or(|state| state == task.state)
                && search.agent.as_ref().is_none_or(|agent| *agent == task.agent)
                && search.caller.as_ref().is_none_or(|name| *name == task.owner.name())
        });
        Ok(Some(found))
    }

    async fn find_in_context(
        &self,
        opener: TaskHead,
        search: &TaskSearch,
    ) -> Result<SearchPage, Error> {
        let query = TaskQuery {
            granted: None,
            agent: opener.agent,
            owner: opener.owner,
            context: Some((opener.context, Some(opener.id.key))),
            state: search.state,
            since: None,
            after: match search.after {
                Some(SearchCursor::Merged(time, key)) => Some((time, key)),
                _ => None,
            },
            limit: search.limit,
            budget: CONTEXT_PAGE_BYTES,
            with_artifacts: false,
        };
        let page = self.0.store.list(query).await?;
        let last = page.tasks.last().filter(|_| page.more);
        let next = last.map(|last| SearchCursor::Merged(last.head.time, last.head.id.key));
        Ok(SearchPage { tasks: page.tasks.into_iter().map(summarize).collect(), next })
    }
}

fn summarize(StoredTask { head, segments }: StoredTask) -> TaskSummary {
    let TaskHead { id, agent, owner, state, time, awaits_approval, .. } = head;
    let opening = segments.first().filter(|first| first.bytes.len() <= TaskSummary::OPENING_BYTES);
    let opening = opening.map(|first| first.bytes.to_vec());
    TaskSummary { id, agent, owner, state, time, awaits_approval, opening }
}

/// The first message of a task that was found, unless it was too large to be read with the list.
pub fn first_message(task: &TaskSummary) -> Option<Message> {
    let segment = Segment { first: 1, bytes: task.opening.clone()?.into() };
    match LogEvents::new(segment, 0).next()?.ok()? {
        (_, LogEvent::Message { message, .. }) => Some(message),
        _ => None,
    }
}

fn write_token(cursor: SearchCursor) -> String {
    match cursor {
        SearchCursor::Scanned(key) => key.to_string(),
        SearchCursor::Merged(time, key) => format!("{key}.{}", time.millis()),
    }
}

fn read_token(text: &str) -> Option<SearchCursor> {
    Some(match text.split_once('.') {
        None => SearchCursor::Scanned(text.parse().ok()?),
        Some((key, time)) => {
            SearchCursor::Merged(Timestamp::from_millis(time.parse().ok()?), key.parse().ok()?)
        }
    })
}
