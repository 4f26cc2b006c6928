//! The terms of a visit, and what the checker has to take away when it leaves.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use duta_client::ClientBuilder;
use duta_types::{AgentInterface, Binding, Request, StreamResponse, Task, TaskState, Version};
use futures_util::future::join_all;

use crate::Shortfall;
use crate::notebook::Notebook;
use crate::probe::{Door, Probe};

/// The longest wait for a call that starts no work.
const CALL_TIME: Duration = Duration::from_secs(10);

/// What to check, and how far to go.
#[derive(Debug)]
pub struct Options {
    /// The agent, with the user's credentials.
    pub agent: ClientBuilder,
    /// Whether those hold a sign-in.
    pub is_signed_in: bool,
    /// The agent, with another caller's credentials.
    pub second_caller: Option<ClientBuilder>,
    /// What to send in place of an example from the card.
    pub message: Option<String>,
    /// The skill whose example to send, or that `message` calls.
    pub skill: Option<String>,
    /// The bindings to call. None means all.
    pub bindings: Vec<Binding>,
    /// The one version to call.
    pub version: Option<Version>,
    /// Whether to read the card and call nothing.
    pub is_card_only: bool,
    /// Whether skills with effects may be called with their examples, and all checks run on any agent.
    pub allows_effects: bool,
    /// The time within which there is a report.
    pub time: Duration,
}

impl Options {
    /// The time that a run has by default.
    pub const TIME: Duration = Duration::from_secs(120);

    /// A whole, anonymous check of `agent`.
    pub fn new(agent: ClientBuilder) -> Self {
        Self {
            agent,
            is_signed_in: false,
            second_caller: None,
            message: None,
            skill: None,
            bindings: Vec::new(),
            version: None,
            is_card_only: false,
            allows_effects: false,
            time: Self::TIME,
        }
    }

    pub(crate) fn wants(&self, interface: &AgentInterface) -> bool {
        interface.wire().is_none_or(|(binding, version)| {
            self.version.is_none_or(|it| it == version)
                && (self.bindings.is_empty() || self.bindings.contains(&binding))
        })
    }

    /// The longest wait for a message's work.
    pub(crate) fn work_time(&self) -> Duration {
        self.time / 4
    }

    pub(crate) fn call_time(&self) -> Duration {
        self.work_time().min(CALL_TIME)
    }

    /// The part of the time that is kept for cleaning up.
    pub(crate) fn cleaning_time(&self) -> Duration {
        (self.time / 10).min(CALL_TIME)
    }
}

/// Whoever watches a run.
pub trait Audience {
    /// Is told, before the first message, what will be sent.
    fn announce(&self, text: &str);
    /// Is told what is going on.
    fn progress(&self, text: &str);
    /// `text` without the user's secrets, which an agent may have repeated.
    fn conceal(&self, text: &str) -> String;
}

/// What all steps of a run share.
pub(crate) struct Guest<'a> {
    pub(crate) options: &'a Options,
    pub(crate) audience: &'a dyn Audience,
    pub(crate) notebook: &'a Notebook<'a>,
    pub(crate) requests: Cell<usize>,
    pub(crate) messages: Cell<usize>,
    /// Messages that got no reply, and so may have left a task with no known id.
    pub(crate) unanswered: Cell<usize>,
    pub(crate) shortfall: Cell<Option<Shortfall>>,
    tasks: RefCell<Vec<Made>>,
    /// The requests that delete the webhooks that are still set.
    pub(crate) webhooks: RefCell<Vec<(Door, Request)>>,
}

struct Made {
    id: String,
    state: TaskState,
    door: Door,
}

impl<'a> Guest<'a> {
    /// An agent could name a new task in each event.
    const MAX_TASKS: usize = 40;

    pub(crate) fn new(
        options: &'a Options,
        audience: &'a dyn Audience,
        notebook: &'a Notebook<'a>,
    ) -> Self {
        let (requests, messages, unanswered, shortfall, tasks, webhooks) = Default::default();
        Self {
            options,
            audience,
            notebook,
            requests,
            messages,
            unanswered,
            shortfall,
            tasks,
            webhooks,
        }
    }

    /// Keeps track of the task that `event` is about. Only a message's reply brings a new one.
    pub(crate) fn observe(&self, event: &StreamResponse, made_through: Option<&Door>) {
        let (Some(id), Some(state)) = (event.task_id(), event.state()) else { return };
        let mut tasks = self.tasks.borrow_mut();
        let has_room = tasks.len() < Self::MAX_TASKS;
        match (tasks.iter_mut().find(|made| made.id == id), made_through) {
            (Some(made), _) => made.state = state,
            (None, Some(door)) if has_room => {
                tasks.push(Made { id: id.to_owned(), state, door: door.clone() });
            }
            (None, _) => {}
        }
    }

    pub(crate) fn observe_task(&self, task: &Task, made_through: Option<&Door>) {
        let mut head = Task::new(&task.id, "");
        head.status.state = task.status.state;
        self.observe(&StreamResponse::Task(head), made_through);
    }

    /// In the order that they were made.
    pub(crate) fn task_ids(&self) -> Vec<String> {
        self.tasks.borrow().iter().map(|made| made.id.clone()).collect()
    }

    /// Cancels the tasks that have not ended, and deletes the webhooks.
    pub(crate) async fn clean_up(&self) {
        let webhooks = self.webhooks.take();
        join_all(webhooks.into_iter().map(async |(door, delete)| {
            Probe::new(self, door).ask(delete).await;
        }))
        .await;
        join_all(self.open_tasks().into_iter().map(async |(door, id)| {
            let probe = Probe::new(self, door);
            let reply = probe.ask(Request::CancelTask(id.as_str().into())).await;
            // It may have ended since it was last seen.
            if reply.task().is_err() {
                probe.get(&id).await;
            }
        }))
        .await;
    }

    /// What the agent's owner may want to know of.
    pub(crate) fn left_behind(&self) -> Vec<String> {
        let open = Vec::from_iter(self.open_tasks().into_iter().map(|(_, id)| id));
        let open = (!open.is_empty())
            .then(|| format!("These tasks could not be canceled: {}", open.join(", ")));
        let lost = (self.unanswered.get() > 0)
            .then(|| "A message got no reply, so its task may still be running".to_owned());
        open.into_iter().chain(lost).map(|note| self.notebook.shown(&note)).collect()
    }

    fn open_tasks(&self) -> Vec<(Door, String)> {
        let tasks = self.tasks.borrow();
        let open = tasks.iter().filter(|made| !made.state.is_terminal());
        open.map(|made| (made.door.clone(), made.id.clone())).collect()
    }
}
