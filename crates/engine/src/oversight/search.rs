//! Finding tasks, whoever's they are.

use std::sync::Arc;

use duta_types::{Content, Error, Json, Timestamp};
use serde::{Deserialize, Serialize};

use super::{caller_name, state_label, states};
use crate::id::time_of_key;
use crate::log::{Event, Events};
use crate::store::{
    SearchCursor, SearchPage, Segment, StoreCounts, StoredTask, TaskHead, TaskQuery, TaskSearch,
    TaskSummary,
};
use crate::{Engine, TaskId};

const PAGE_TASKS: usize = 50;
const SWEPT_TASKS: usize = 20_000;
const MERGED_RANGES: usize = 256;
const CONTEXT_PAGE_BYTES: usize = 4 << 20;
const SUMMARY_BYTES: usize = 200;

/// Which tasks an operator wants.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TaskFilter {
    /// A task's id, a context's id, or words of the first message.
    text: Option<String>,
    caller: Option<String>,
    agent: Option<Arc<str>>,
    state: Option<String>,
    /// An earlier page's.
    next: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    tasks: Vec<Row>,
    next: Option<String>,
    /// How far back a search has looked, if it stopped before the page was full.
    reached: Option<Timestamp>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    id: String,
    agent: Arc<str>,
    caller: String,
    state: &'static str,
    awaits_approval: bool,
    created: Timestamp,
    summary: Option<String>,
}

impl Engine {
    /// What the store holds, in figures.
    pub async fn census(&self) -> Result<StoreCounts, Error> {
        Ok(self.0.store.counts().await?)
    }

    /// A page of the tasks that `filter` admits, newest first.
    pub async fn search(&self, filter: TaskFilter) -> Result<impl Serialize + use<>, Error> {
        let TaskFilter { text, caller, agent, state, next } = filter;
        let state = state.map(|label| {
            let found = states().find(|state| state_label(*state) == label);
            found.ok_or_else(|| Error::field("state", "must be like \"input_required\""))
        });
        let after = next.map(|next| {
            read_mark(&next).ok_or_else(|| Error::field("next", "is not that of a page"))
        });
        let search = TaskSearch {
            agent,
            caller,
            agents: self.0.agents.keys().cloned().collect(),
            state: state.transpose()?,
            text,
            after: after.transpose()?,
            limit: PAGE_TASKS,
            max_scanned: SWEPT_TASKS,
            max_ranges: MERGED_RANGES,
        };
        let SearchPage { tasks, next } = match self.find_by_id(&search).await? {
            Some(found) => found,
            None => self.0.store.search(search).await?,
        };
        let reached = match next {
            Some(SearchCursor::Scanned(key)) if tasks.len() < PAGE_TASKS => Some(time_of_key(key)),
            _ => None,
        };
        let tasks = tasks.into_iter().map(Row::of).collect();
        Ok(Page { tasks, next: next.map(write_mark), reached })
    }

    /// An id that was made here holds the key of its task, or of the one that opened its context.
    async fn find_by_id(&self, search: &TaskSearch) -> Result<Option<SearchPage>, Error> {
        let text = search.text.as_deref().unwrap_or_default();
        let Some(id) = TaskId::parse(text) else { return Ok(None) };
        let Some(head) = self.0.store.head(id.key).await? else { return Ok(None) };
        let mut found = if head.id == id {
            let segments = self.0.store.read(id.key, 0, 1).await?;
            SearchPage { tasks: vec![glimpse(StoredTask { head, segments })], next: None }
        } else if head.context == text {
            self.find_in_context(head, search).await?
        } else {
            return Ok(None);
        };
        found.tasks.retain(|task| {
            search.state.is_none_or(|state| state == task.state)
                && search.agent.as_ref().is_none_or(|agent| *agent == task.agent)
                && search.caller.as_ref().is_none_or(|name| *name == caller_name(&task.owner))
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
        };
        let page = self.0.store.list(query).await?;
        let last = page.tasks.last().filter(|_| page.more);
        let next = last.map(|last| SearchCursor::Merged(last.head.time, last.head.id.key));
        Ok(SearchPage { tasks: page.tasks.into_iter().map(glimpse).collect(), next })
    }
}

fn glimpse(StoredTask { head, segments }: StoredTask) -> TaskSummary {
    let TaskHead { id, agent, owner, state, time, awaits_approval, .. } = head;
    let opening = segments.first().filter(|first| first.bytes.len() <= TaskSummary::OPENING_BYTES);
    let opening = opening.map(|first| first.bytes.to_vec());
    TaskSummary { id, agent, owner, state, time, awaits_approval, opening }
}

impl Row {
    fn of(
        TaskSummary { id, agent, owner, state, awaits_approval, opening, .. }: TaskSummary,
    ) -> Self {
        Self {
            id: id.to_string(),
            agent,
            caller: caller_name(&owner),
            state: state_label(state),
            awaits_approval,
            created: time_of_key(id.key),
            summary: opening.and_then(summary),
        }
    }
}

/// The start of the first message. A call in JSON is put as its skill, and then its input.
fn summary(opening: Vec<u8>) -> Option<String> {
    #[derive(Deserialize)]
    struct SkillCall {
        skill: String,
        input: Json,
    }
    let first = Events::new(Segment { first: 1, bytes: opening.into() }, 0).next()?;
    let (_, Event::Message { message, .. }) = first.ok()? else { return None };
    let part = message.parts.into_iter().next()?;
    let mut text = match part.content {
        Content::Text(text) => text,
        Content::Data(data) => match data.to() {
            Ok(SkillCall { skill, input }) => format!("{skill} {input}"),
            Err(_) => data.to_string(),
        },
        _ => part.filename,
    };
    text.truncate(text.floor_char_boundary(SUMMARY_BYTES));
    Some(text)
}

fn write_mark(mark: SearchCursor) -> String {
    match mark {
        SearchCursor::Scanned(key) => key.to_string(),
        SearchCursor::Merged(time, key) => format!("{key}.{}", time.millis()),
    }
}

fn read_mark(text: &str) -> Option<SearchCursor> {
    Some(match text.split_once('.') {
        None => SearchCursor::Scanned(text.parse().ok()?),
        Some((key, time)) => {
            SearchCursor::Merged(Timestamp::from_millis(time.parse().ok()?), key.parse().ok()?)
        }
    })
}
