//! Reading any caller's task, with its events in order.

use std::sync::Arc;

use duta_types::{Error, Part, Task, TaskState, Timestamp, Trace};

use crate::Engine;
use crate::lifecycle::{not_found, parse_id};
use crate::log::{LogEvent, LogEvents, TaskNotes, fold_all};
use crate::store::{StoredTask, TaskHead};

/// A task with its whole log.
#[derive(Debug)]
pub struct InspectedTask(StoredTask);

/// What only an operator is shown of a task.
#[derive(Debug)]
pub struct TaskDetails {
    /// The trace that the task is in.
    pub trace: Option<Trace>,
    /// The latest skill that the task was for.
    pub skill: Option<Arc<str>>,
    /// Why it failed, as far as more is known than its caller was told.
    pub cause: Option<String>,
}

/// A message from the caller, or a change of status.
#[derive(Debug)]
pub struct TimelineEvent {
    /// Its number in the task's log.
    pub number: u64,
    /// When it happened.
    pub time: Timestamp,
    /// The state that the task entered, or `None` for a message from the caller.
    pub state: Option<TaskState>,
    /// The parts of the message or of the status message.
    pub parts: Vec<Part>,
}

impl Engine {
    /// The number of a task's last event, which is far cheaper to read than the task.
    pub async fn last_event_number(&self, id: &str) -> Result<u64, Error> {
        Ok(self.head_of(parse_id(id)?).await?.ok_or_else(not_found)?.last)
    }

    /// Reads a task, whoever owns it.
    pub async fn inspect(&self, id: &str) -> Result<InspectedTask, Error> {
        self.0.store.load(parse_id(id)?).await?.map(InspectedTask).ok_or_else(not_found)
    }
}

impl InspectedTask {
    /// The task's head.
    pub fn head(&self) -> &TaskHead {
        &self.0.head
    }

    /// What is noted of the task beside its events.
    pub fn details(&self) -> Result<TaskDetails, Error> {
        let TaskNotes { trace, skill, cause, .. } = TaskNotes::decode(&self.0.head.notes)?;
        Ok(TaskDetails { trace, skill, cause })
    }

    /// The task's messages and statuses, oldest first.
    pub fn timeline(&self) -> impl Iterator<Item = Result<TimelineEvent, Error>> {
        let events = self.0.segments.iter().flat_map(|segment| LogEvents::new(segment.clone(), 0));
        events.filter_map(|event| {
            let (number, at, state, parts) = match event {
                Ok((number, LogEvent::Message { at, message })) => {
                    (number, at, None, message.parts)
                }
                Ok((number, LogEvent::Status { at, state, parts, .. })) => {
                    (number, at, Some(TaskState::from_number(state).unwrap_or_default()), parts)
                }
                Ok((_, LogEvent::Artifact { .. })) => return None,
                Err(error) => return Some(Err(error.into())),
            };
            Some(Ok(TimelineEvent { number, time: Timestamp::from_millis(at), state, parts }))
        })
    }

    /// The task as its caller would read it.
    pub fn into_task(self) -> Result<Task, Error> {
        Ok(fold_all(self.0)?)
    }
}
