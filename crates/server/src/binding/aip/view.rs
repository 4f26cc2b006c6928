//! How a task, and each of its events, is shown to its leader.

use std::time::Duration;

use duta_engine::ext::*;
use duta_engine::{Caller, state_key};
use duta_types::aip::{
    Command, CommandKind, DataItem, Outgoing, Product, State, Status, TaskResult,
};
use duta_types::{Error, Part, Task, TaskState, TaskStatus, TaskStatusExt, Timestamp};
use serde::Serialize;

use super::record::TaskRecord;

/// How long finished work waits for its leader's `complete` or `continue`.
const COMPLETION_TIMEOUT: Duration = Duration::from_mins(10);
const MAX_ID_BYTES: usize = 1024;

/// The fields that each message about one task has.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Addressing {
    sender_id: String,
    pub(super) task_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    session_id: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Addressed<'a, T> {
    id: String,
    #[serde(flatten)]
    addressing: &'a Addressing,
    #[serde(flatten)]
    body: T,
}

/// An AIP task as it stands.
pub(super) struct AipTask {
    pub(super) record: TaskRecord,
    /// The A2A task of its latest round.
    pub(super) round: Option<Task>,
    /// What the agent has just answered without starting any work. That is not stored.
    pub(super) direct_reply: Vec<Part>,
}

impl Addressing {
    /// For the answers of the agent `sender_id` to `command`. A new task gets an id if it has none,
    /// which is the same for a repeat unless `caller` cannot be told from others.
    pub(super) fn of(sender_id: &str, command: &Command, caller: &Caller) -> Result<Self, Error> {
        let task_id = match command.task_id.clone().filter(|id| !id.is_empty()) {
            Some(id) if id.len() <= MAX_ID_BYTES => id,
            Some(_) => {
                return Err(Error::field("taskId", format!("has at most {MAX_ID_BYTES} bytes")));
            }
            None if command.command != CommandKind::Start => {
                return Err(Error::field("taskId", "is required"));
            }
            None if caller.is_shared() || command.id.is_empty() => random_id("task"),
            None => {
                let whole = serde_json::to_string(command).expect("the model always serialises");
                format!("task-{:.32}", state_key(&[&whole]))
            }
        };
        Ok(Self {
            sender_id: sender_id.to_owned(),
            task_id,
            session_id: command.session_id.clone(),
        })
    }

    pub(super) fn message<T>(&self, kind: &'static str, body: T) -> Outgoing<Addressed<'_, T>> {
        Outgoing::of_partner(kind, Addressed { id: random_id("msg"), addressing: self, body })
    }
}

impl AipTask {
    pub(super) fn status(&self) -> Status {
        let mut status = match &self.round {
            Some(task) => status_of(&self.record, &task.status, products_bytes(task)),
            None => {
                let waiting = (State::AwaitingInput, self.record.started.unwrap_or_default());
                let (state, time) = self.record.end.unwrap_or(waiting);
                Status::new(state, time, Vec::new())
            }
        };
        if !self.direct_reply.is_empty() {
            status.data_items = Some(DataItem::all(self.direct_reply.clone()));
            if status.state == State::AwaitingCompletion {
                status.state = State::AwaitingInput;
            }
        }
        status
    }

    pub(super) fn needs_sign_in(&self) -> bool {
        let status = self.round.as_ref().map(|task| &task.status);
        status.is_some_and(|it| it.state == TaskState::AuthRequired && !it.awaits_approval())
    }

    /// With `history_after`, it has each status of the latest round that is later than that time.
    pub(super) fn into_result(self, history_after: Option<Timestamp>) -> TaskResult {
        let status = self.status();
        let task = self.round.unwrap_or_default();
        let status_history = history_after.map(|after| {
            let earlier = task.timeline.iter().filter_map(|entry| entry.status.as_ref());
            let earlier = earlier.filter(|it| **it != task.status).map(convert);
            let is_later =
                |it: &Status| it.state_changed_at.parse().is_ok_and(|it: Timestamp| it > after);
            earlier.chain([status.clone()]).filter(is_later).collect()
        });
        // The products of earlier work are no answer to a command that has started none.
        let is_earlier = !self.direct_reply.is_empty() && task.status.state == TaskState::Completed;
        let products = match is_earlier || self.record.is_too_large(products_bytes(&task)) {
            true => Vec::new(),
            false => task.artifacts.into_iter().map(Product::from).collect(),
        };
        TaskResult { status, products: Some(products), status_history }
    }
}

impl TaskRecord {
    pub(super) fn is_too_large(&self, products_bytes: usize) -> bool {
        self.max_products_bytes.is_some_and(|limit| products_bytes > limit)
    }
}

/// The status of the task of `record`, whose latest round has `status` and products of that size.
pub(super) fn status_of(record: &TaskRecord, status: &TaskStatus, products_bytes: usize) -> Status {
    let time = status.timestamp.unwrap_or_default();
    let timed_out = Some((State::Completed, time.after(COMPLETION_TIMEOUT)));
    match record.end.or(timed_out.filter(|(_, at)| *at <= Timestamp::now())) {
        _ if status.state != TaskState::Completed => convert(status),
        _ if record.is_too_large(products_bytes) => {
            let why = format!(
                "The work was done, but its products have {products_bytes} bytes, which is over `maxProductsBytes`."
            );
            Status::new(State::Failed, time, vec![why.into()])
        }
        Some((State::Canceled, time)) => Status::new(
            State::Canceled,
            time,
            vec!["The work had been done, and is not undone.".into()],
        ),
        Some((state, time)) => Status::new(state, time, said(status)),
        None => convert(status),
    }
}

pub(super) fn products_bytes(task: &Task) -> usize {
    task.artifacts.iter().flat_map(|artifact| &artifact.parts).map(Part::size).sum()
}

/// The status of a round, as it was when the round entered it.
pub(super) fn convert(status: &TaskStatus) -> Status {
    let state = match status.state {
        // It goes on by itself, and a leader has nothing to send.
        TaskState::AuthRequired if status.awaits_approval() => State::Working,
        TaskState::InputRequired | TaskState::AuthRequired => State::AwaitingInput,
        TaskState::Completed => State::AwaitingCompletion,
        TaskState::Canceled => State::Canceled,
        TaskState::Failed => State::Failed,
        TaskState::Rejected => State::Rejected,
        TaskState::Working => State::Working,
        _ => State::Accepted,
    };
    Status::new(state, status.timestamp.unwrap_or_default(), said(status))
}

fn said(status: &TaskStatus) -> Vec<Part> {
    status.message.iter().flat_map(|message| message.parts.clone()).collect()
}

fn random_id(prefix: &str) -> String {
    format!("{prefix}-{:032x}", rand::random::<u128>())
}
