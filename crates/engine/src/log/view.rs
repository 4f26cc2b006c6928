//! What a reader is shown of a stored log, which depends on its version of the protocol.
//!
//! A task's generation in A2A 1.1 is the number of its last event.

use duta_types::{
    Generation, Role, StreamResponse, Task, TaskExt, TaskMessageUpdateEvent, Timestamp, Version,
};

use super::{LogEvent, LogEvents};
use crate::store::{StoreError, StoredTask};

/// One reader's version, and how much of a task's past it has asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TaskView {
    version: Version,
    history_length: Option<i32>,
    timeline_length: Option<i32>,
}

impl TaskView {
    /// All that a reader of `version` can be shown.
    pub(crate) fn of(version: Version) -> Self {
        Self { version, history_length: None, timeline_length: None }
    }

    pub(crate) fn limited(self, history_length: Option<i32>, timeline_length: Option<i32>) -> Self {
        Self { history_length, timeline_length, ..self }
    }

    pub(crate) fn has_generations(self) -> bool {
        self.version >= Version::V1_1
    }

    /// The task as it stands.
    pub(crate) fn task(self, stored: StoredTask) -> Result<Task, StoreError> {
        Ok(self.task_at(stored, u64::MAX)?.0)
    }

    /// The task as it stood at the event numbered `upto`, and whether that event ended a turn.
    pub(crate) fn task_at(self, stored: StoredTask, upto: u64) -> Result<(Task, bool), StoreError> {
        let generation = Generation(upto.min(stored.head.last));
        let mut task = Task::new(stored.head.id.to_string(), stored.head.context);
        let mut is_between_turns = false;
        let events = stored.segments.into_iter().flat_map(|segment| LogEvents::new(segment, 0));
        for event in events.take(usize::try_from(upto).unwrap_or(usize::MAX)) {
            let (number, event) = event?;
            is_between_turns = event.ends_turn().is_some();
            self.apply(event, number, &mut task);
        }
        // A list leaves out the events of artifacts, and so may not know when the last change was.
        if self.has_generations() && task.generation < generation {
            (task.generation, task.updated_at) = (generation, None);
        }
        self.limit(&mut task);
        Ok((task, is_between_turns))
    }

    /// Cuts the task's history and timeline to what was asked for.
    pub(crate) fn limit(self, task: &mut Task) {
        task.limit_history(self.history_length);
        task.limit_timeline(self.timeline_length);
    }

    /// Folds the event numbered `number` into `task`.
    pub(crate) fn apply(self, event: LogEvent, number: u64, task: &mut Task) {
        if !self.has_generations() {
            return event.apply(number, task);
        }
        let submitted = event.submits(number);
        let update = self.update(event, number, [&task.id, &task.context_id]);
        update.into_iter().for_each(|update| task.apply(update));
        if let Some(status) = submitted {
            (task.created_at, task.status) = (status.timestamp, status);
        }
    }

    /// The event as this reader's stream shows it, if it does. `ids` are the task's and its context's.
    pub(crate) fn update(
        self,
        event: LogEvent,
        number: u64,
        ids: [&str; 2],
    ) -> Option<StreamResponse> {
        if !self.has_generations() {
            return event.into_update(number, ids);
        }
        let (generation, timestamp) = (Generation(number), event.time());
        let mut update = match event {
            LogEvent::Message { mut message, .. } => {
                let [task_id, context_id] = ids.map(str::to_owned);
                (message.task_id, message.context_id) = (task_id.clone(), context_id.clone());
                StreamResponse::MessageUpdate(TaskMessageUpdateEvent::new(
                    task_id, context_id, message,
                ))
            }
            event => event.into_update(number, ids)?,
        };
        stamp(&mut update, generation, timestamp);
        Some(update)
    }
}

fn stamp(update: &mut StreamResponse, generation: Generation, time: Option<Timestamp>) {
    match update {
        StreamResponse::MessageUpdate(it) => (it.generation, it.timestamp) = (generation, time),
        StreamResponse::StatusUpdate(it) => (it.generation, it.timestamp) = (generation, time),
        StreamResponse::ArtifactUpdate(it) => {
            (it.generation, it.artifact.updated_at) = (generation, time);
            it.artifact.role = Role::Agent;
            it.artifact.end_generation = if it.last_chunk { generation } else { Generation(0) };
        }
        _ => {}
    }
}

/// The task as it stands, for the server's own use.
pub(crate) fn fold_all(stored: StoredTask) -> Result<Task, StoreError> {
    TaskView::of(Version::V1_0).task(stored)
}
