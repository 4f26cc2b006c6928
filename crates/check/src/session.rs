//! The state that all steps of a run share, including what must be cleaned up afterwards.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use duta_client::raw::RawInterface;
use duta_types::{Request, TaskState};

use crate::findings::FindingLog;
use crate::{CheckObserver, CheckOptions, IncompleteReason};

/// An interface, with one caller's credentials.
#[derive(Clone)]
pub(crate) struct InterfaceClient {
    pub(crate) place: String,
    pub(crate) raw: Rc<RawInterface>,
}

/// What all steps of a run share.
pub(crate) struct CheckSession<'a> {
    pub(crate) options: &'a CheckOptions,
    pub(crate) observer: &'a dyn CheckObserver,
    pub(crate) findings: &'a FindingLog<'a>,
    pub(crate) requests: Cell<usize>,
    pub(crate) messages: Cell<usize>,
    /// How many messages got no reply, and so may have started a task whose id is unknown.
    pub(crate) unanswered: Cell<usize>,
    pub(crate) incomplete: Cell<Option<IncompleteReason>>,
    tasks: RefCell<Vec<StartedTask>>,
    /// The requests that delete the webhooks that are still set.
    pub(crate) webhooks: RefCell<Vec<(InterfaceClient, Request)>>,
}

struct StartedTask {
    id: String,
    state: TaskState,
    client: InterfaceClient,
}

impl<'a> CheckSession<'a> {
    /// Bounds the cleanup, since an agent could name a new task in each event.
    const MAX_TASKS: usize = 40;

    pub(crate) fn new(
        options: &'a CheckOptions,
        observer: &'a dyn CheckObserver,
        findings: &'a FindingLog<'a>,
    ) -> Self {
        Self {
            options,
            observer,
            findings,
            requests: Cell::new(0),
            messages: Cell::new(0),
            unanswered: Cell::new(0),
            incomplete: Cell::new(None),
            tasks: RefCell::default(),
            webhooks: RefCell::default(),
        }
    }

    /// Records why the whole run stops here.
    pub(crate) fn stop_early(&self, why: impl Into<String>) {
        self.findings.agent_recorder().stop_early(why);
    }

    /// Tracks a task's state. A new task is added only if a message that `started_by` sent made it.
    pub(crate) fn observe(&self, id: &str, state: TaskState, started_by: Option<&InterfaceClient>) {
        let mut tasks = self.tasks.borrow_mut();
        let has_room = tasks.len() < Self::MAX_TASKS;
        match (tasks.iter_mut().find(|task| task.id == id), started_by) {
            (Some(task), _) => task.state = state,
            (None, Some(client)) if has_room => {
                tasks.push(StartedTask { id: id.to_owned(), state, client: client.clone() });
            }
            (None, _) => {}
        }
    }

    /// The ids of the tasks that the run started, oldest first.
    pub(crate) fn task_ids(&self) -> Vec<String> {
        self.tasks.borrow().iter().map(|task| task.id.clone()).collect()
    }

    /// Notes for the report on tasks that may still be running.
    pub(crate) fn leftover_notes(&self) -> Vec<String> {
        let open = Vec::from_iter(self.open_tasks().into_iter().map(|(_, id)| id));
        let open = (!open.is_empty())
            .then(|| format!("These tasks could not be canceled: {}", open.join(", ")));
        let lost = (self.unanswered.get() > 0)
            .then(|| "A message got no reply, so its task may still be running".to_owned());
        open.into_iter().chain(lost).map(|note| self.findings.redact_and_clip(&note)).collect()
    }

    pub(crate) fn open_tasks(&self) -> Vec<(InterfaceClient, String)> {
        let tasks = self.tasks.borrow();
        let open = tasks.iter().filter(|task| !task.state.is_terminal());
        open.map(|task| (task.client.clone(), task.id.clone())).collect()
    }
}
