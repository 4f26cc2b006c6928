//! One run of a client command. It follows a task, and reports its state and how to continue it.

use std::process::ExitCode;
use std::time::Duration;

use duta::x402::Payer;
use duta_client::{Client, ClientBuilderExt, Events};
use duta_types::{
    GetTaskRequest, Message, StreamResponse, StreamResponseExt, Task, TaskState, TaskStatusExt,
    Timestamp, Version,
};
use serde::Serialize;

use super::console::{Console, OutputFormat};
use super::failure::ClientFailure;
use super::render::Renderer;
use super::settings::ClientSettings;
use super::text::{quoted, without_password};

const DECISION_POLL: Duration = Duration::from_secs(2);

pub(super) struct Invocation {
    pub(super) settings: ClientSettings,
    pub(super) console: Console,
    pub(super) text: Renderer,
    /// The task that is being waited for, as last seen, so that a failure can still name it.
    pub(super) watched: Task,
    /// The context of the last task or message that came.
    pub(super) context_id: String,
    /// Whether a message is on its way, with no answer yet.
    pub(super) sending: bool,
    client: Option<Client>,
}

/// What is printed of events as they come.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum EventDisplay {
    Progress,
    Events,
}

impl Invocation {
    pub(super) fn new(settings: ClientSettings) -> Self {
        let console =
            Console::new(settings.format, settings.stream, &settings.secrets, settings.debug);
        if settings.insecure {
            let warning = "--insecure: TLS certificates are not verified";
            Console::plain(settings.format).note("Warning", warning);
        }
        let (text, watched) = (Renderer::new(settings.verbose), Task::default());
        Self {
            console,
            text,
            settings,
            watched,
            context_id: String::new(),
            sending: false,
            client: None,
        }
    }

    pub(super) async fn use_saved_login(&mut self) -> Result<(), ClientFailure> {
        let (builder, console) = (self.settings.builder.clone(), self.console.clone());
        self.settings.builder =
            builder.saved_login().await?.on_token(move |token| console.conceal(token));
        self.settings.signed_in |= self.settings.builder.signs_in();
        Ok(())
    }

    pub(super) async fn connect(&mut self) -> Result<Client, ClientFailure> {
        self.console.progress("Waiting for the agent");
        Ok(self.client.insert(self.settings.builder.clone().connect().await?).clone())
    }

    /// Reads a task, and with `--wait` polls it until it has ended or paused.
    pub(super) async fn read_task(
        &mut self,
        client: &Client,
        request: GetTaskRequest,
    ) -> Result<Task, ClientFailure> {
        if self.settings.wait != Some(true) {
            return Ok(client.get_task(request).await?);
        }
        let events = client.poll(request).await?;
        Ok(self.follow(events, EventDisplay::Progress, false).await?.unwrap_or_default())
    }

    /// Notes the ids of a reply that came whole, and returns its task.
    pub(super) fn record_reply(&mut self, reply: StreamResponse) -> Option<Task> {
        let has_task = self.learn_ids(&reply);
        self.watched.apply(reply);
        Some(std::mem::take(&mut self.watched)).filter(|_| has_task)
    }

    /// Prints a result: `value` as JSON, or what `render` writes as text.
    pub(super) fn print(
        &mut self,
        value: &impl Serialize,
        render: impl FnOnce(&mut Renderer) -> std::io::Result<()>,
    ) -> Result<(), ClientFailure> {
        self.console.end_progress();
        Ok(match self.console.format() {
            OutputFormat::Json => self.console.json(value),
            OutputFormat::Text => render(&mut self.text),
        }?)
    }

    /// Follows `events` until the task has ended or paused, and returns it.
    ///
    /// `answers` says that the message is a follow-up, whose events may open with the pause that it ends.
    pub(super) async fn follow(
        &mut self,
        mut events: Events,
        show: EventDisplay,
        mut answers: bool,
    ) -> Result<Option<Task>, ClientFailure> {
        let mut has_task = false;
        while let Some(event) = events.next().await.transpose()? {
            let stale = std::mem::take(&mut answers) && matches!(event, StreamResponse::Task(_));
            let paused = !stale && event.state().is_some_and(TaskState::is_interrupted);
            let first = !has_task && self.learn_ids(&event);
            has_task |= first;
            if show == EventDisplay::Events {
                self.print_event(&event, first)?;
            }
            self.watched.apply(event);
            let Task { id, status, .. } = &self.watched;
            let said = status.message.as_ref().map(Message::text).unwrap_or_default();
            self.console.progress(&format!("Task {id} {} {said}", status.state.name()));
            if paused {
                break;
            }
        }
        let task = Some(std::mem::take(&mut self.watched)).filter(|_| has_task);
        if let (Some(task), EventDisplay::Events, OutputFormat::Text) =
            (&task, show, self.console.format())
        {
            self.text.identity(task)?;
        }
        Ok(task)
    }

    /// Follows a task through its wait for a person, if it is in one.
    pub(super) async fn follow_decision(
        &mut self,
        client: &Client,
        task: Task,
        show: EventDisplay,
    ) -> Result<Task, ClientFailure> {
        if !task.status.awaits_approval() {
            return Ok(task);
        }
        match task.status.connect_link() {
            Some(link) => self.console.note("Waiting", &format!("for a sign-in at {}", link.url)),
            None => self.console.note("Waiting", "for a person's approval"),
        }
        let id = task.id.clone();
        self.watched = task;
        // An approval may take days, and no stream lasts that long.
        loop {
            let task = client.get_task(&*id).await?;
            let link = task.status.connect_link();
            if link.is_some_and(|link| link.expires < Timestamp::now()) {
                return Ok(task);
            }
            if !task.status.awaits_approval() {
                break;
            }
            tokio::time::sleep(DECISION_POLL).await;
        }
        Ok(self.follow(client.poll(&*id).await?, show, false).await?.unwrap_or_default())
    }

    /// Warns if the task has not succeeded, and says how to continue a task that has not ended.
    pub(super) fn conclude(&mut self, task: &Task) -> Result<(), ClientFailure> {
        let state = task.status.state;
        if self.console.format() == OutputFormat::Text {
            let next = self.next_command(task).unwrap_or_default();
            self.text.page.field("Resume", next)?;
            self.text.page.close()?;
        }
        let outcome = match state {
            TaskState::Failed => "failed",
            TaskState::Rejected => "was rejected",
            _ if Payer::is_asked(task) => "is waiting for a payment",
            TaskState::InputRequired => "is waiting for input",
            _ if task.status.connect_link().is_some() => {
                "is waiting for an account to be connected"
            }
            _ if task.status.awaits_approval() => "is waiting for a person's approval",
            TaskState::AuthRequired => "is waiting for a credential or an approval",
            _ => return Ok(()),
        };
        self.console.note("Warning", &format!("the task {outcome} ({})", state.name()));
        Ok(())
    }

    pub(super) fn finish(mut self, outcome: Result<(), ClientFailure>) -> ExitCode {
        let closed = self.text.page.close();
        match outcome.and(closed.map_err(ClientFailure::from)) {
            Ok(()) => {
                self.report_extensions();
                ExitCode::SUCCESS
            }
            Err(failure) => self.report(&failure),
        }
    }

    pub(super) fn report(&mut self, failure: &ClientFailure) -> ExitCode {
        let stopped = matches!(failure, ClientFailure::Timeout(_) | ClientFailure::Interrupted);
        let mut id = std::mem::take(&mut self.watched).id;
        if id.is_empty() && stopped && self.sending {
            id = self.settings.task_id.clone().unwrap_or_default();
        }
        let hint = match id.as_str() {
            "" if stopped && self.sending => Some(
                "the agent may have acted on the message; look for its task with `duta task list` \
                 before you send it again"
                    .to_owned(),
            ),
            "" => failure.hint(
                self.settings.version,
                self.settings.signed_in,
                self.client.as_ref().map(Client::card),
            ),
            id => Some(format!("the task may be going on; follow it with: {}", self.waiting(id))),
        };
        failure.report_with(&self.console, self.settings.signed_in, hint)
    }

    /// Names the activated extensions on stderr, since the protocol's types have no field for them.
    fn report_extensions(&self) {
        let Some(activated) = self.client.as_ref().map(Client::activated_extensions) else {
            return;
        };
        activated.iter().for_each(|uri| self.console.note("Activated extension", uri));
        for uri in self.settings.extensions.iter().filter(|uri| !activated.contains(uri)) {
            self.console.note("Warning", &format!("the agent did not confirm the extension {uri}"));
        }
    }

    /// Notes the event's ids, and returns whether it belongs to a task. In 0.3, a stream need not open
    /// with the task itself.
    fn learn_ids(&mut self, event: &StreamResponse) -> bool {
        if let StreamResponse::Message(message) = event {
            self.context_id.clone_from(&message.context_id);
        }
        let Some((id, context_id)) = event.ids() else { return false };
        context_id.clone_into(&mut self.context_id);
        self.watched = Task::new(id, context_id);
        true
    }

    fn print_event(&mut self, event: &StreamResponse, first: bool) -> Result<(), ClientFailure> {
        self.console.end_progress();
        if self.console.format() == OutputFormat::Json {
            return Ok(self.console.json(event)?);
        }
        // The ids are printed at the start too, so that they are not lost if the user stops waiting.
        if first && !event.state().is_some_and(TaskState::is_settled) {
            let mut head = self.watched.clone();
            head.status.state = event.state().unwrap_or_default();
            self.text.identity(&head)?;
        }
        Ok(self.text.event(&self.watched, event)?)
    }

    fn next_command(&self, task: &Task) -> Option<String> {
        let (agent, id) = (self.agent_flags(), quoted(&task.id));
        let send = |rest| Some(format!("duta send {agent} --task-id {id} {rest}"));
        match task.status.state {
            _ if Payer::is_asked(task) => send(
                "--pay --pay-network \"<id>\" --pay-asset \"<token>\" --pay-max \"<n>\" --pay-budget \"<n>\"",
            ),
            TaskState::InputRequired => send("\"<reply>\""),
            _ if task.status.connect_link().is_some() => send("again"),
            _ if task.status.awaits_approval() => Some(format!("duta task subscribe {agent} {id}")),
            TaskState::AuthRequired => send("--api-key \"<key>\" \"<reply>\""),
            state if state.is_terminal() => None,
            _ => Some(self.waiting(&task.id)),
        }
    }

    fn waiting(&self, id: &str) -> String {
        format!("duta task get {} --wait {}", self.agent_flags(), quoted(id))
    }

    fn agent_flags(&self) -> String {
        let agent = without_password(&self.settings.agent);
        match self.settings.version {
            Version::V1_0 => format!("-a {}", quoted(&agent)),
            version => format!("-a {} --a2a-version {version}", quoted(&agent)),
        }
    }
}
