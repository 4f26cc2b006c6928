//! Canceling all the unfinished tasks of a caller, a skill or an agent.

use std::sync::Arc;

use duta_types::{Error, ErrorKind, TaskState};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use crate::log::TaskNotes;
use crate::store::{TaskSearch, TaskSummary};
use crate::{Engine, TaskId};

/// Queued tasks go first, since each running task that ends would let one of them start.
const UNFINISHED: [TaskState; 4] =
    [TaskState::Submitted, TaskState::Working, TaskState::InputRequired, TaskState::AuthRequired];

/// Which tasks to cancel. A task must match each field that is set.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CancelFilter {
    /// The name of their caller.
    pub caller: Option<String>,
    /// Their agent.
    pub agent: Option<Arc<str>>,
    /// The id of their skill.
    pub skill: Option<Arc<str>>,
}

/// What came of canceling many tasks.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CancelReport {
    /// How many tasks were canceled.
    pub canceled: u64,
    /// The tasks that go on.
    pub not_canceled: Vec<UncanceledTask>,
}

/// A task that could not be canceled.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UncanceledTask {
    /// The task's id.
    pub task_id: String,
    /// Why it could not be canceled.
    pub reason: String,
}

impl Engine {
    /// Cancels the unfinished tasks that match `filter`. Those that start meanwhile may be missed.
    pub async fn cancel_matching(
        &self,
        filter: CancelFilter,
        operator: Arc<str>,
    ) -> Result<CancelReport, Error> {
        if filter == CancelFilter::default() {
            return Err(Error::field("filter", "must name a caller, a skill or an agent"));
        }
        let CancelFilter { caller, agent, skill } = filter;
        let mut report = CancelReport::default();
        for state in UNFINISHED {
            // The skill is left out of the search, which could then only scan every task.
            let (caller, agent) = (caller.clone(), agent.clone());
            let mut search =
                TaskSearch { caller, agent, state: Some(state), ..self.bounded_search() };
            loop {
                let page = self.0.store.search(search.clone()).await?;
                let cancel = |task: &TaskSummary| self.cancel_if_of(task.id, &skill, &operator);
                for (task, outcome) in
                    page.tasks.iter().zip(join_all(page.tasks.iter().map(cancel)).await)
                {
                    report.add(task.id, outcome);
                }
                search.after = page.next;
                if search.after.is_none() {
                    break;
                }
            }
        }
        Ok(report)
    }

    /// Returns whether the task was of `skill`, and has been canceled before it ended by itself.
    async fn cancel_if_of(
        &self,
        id: TaskId,
        skill: &Option<Arc<str>>,
        operator: &Arc<str>,
    ) -> Result<bool, Error> {
        let unfinished = async || {
            Ok::<_, Error>(self.head_of(id).await?.filter(|head| !head.state.is_terminal()))
        };
        let Some(head) = unfinished().await? else { return Ok(false) };
        if skill.is_some() && TaskNotes::decode(&head.notes)?.skill != *skill {
            return Ok(false);
        }
        match self.cancel_as_operator(&id.to_string(), Arc::clone(operator)).await {
            Err(error) if error.kind() == ErrorKind::TaskNotFound => Ok(false),
            Err(_) if unfinished().await?.is_none() => Ok(false),
            canceled => canceled.map(|()| true),
        }
    }
}

impl CancelReport {
    fn add(&mut self, id: TaskId, outcome: Result<bool, Error>) {
        match outcome {
            Ok(is_canceled) => self.canceled += u64::from(is_canceled),
            Err(error) => {
                let (task_id, reason) = (id.to_string(), error.message().to_owned());
                self.not_canceled.push(UncanceledTask { task_id, reason });
            }
        }
    }
}
