//! `duta task`, and its `get`, `list`, `cancel` and `subscribe`.

use std::collections::HashSet;

use clap::value_parser;
use duta_types::{CancelTaskRequest, GetTaskRequest, ListTasksRequest, TaskState, Timestamp};

use super::console::OutputFormat;
use super::download::Download;
use super::failure::ClientFailure;
use super::invocation::{EventDisplay, Invocation};
use super::options::ClientFlags;
use super::push;
use super::task_args::TaskArgs;

#[derive(clap::Subcommand)]
pub(crate) enum TaskCommand {
    /// Show a task's state and artifacts
    Get(TaskGetArgs),
    /// List your tasks, the most recently changed first
    List(List),
    /// Cancel a task
    Cancel(TaskArgs),
    /// Follow a task until it has ended or paused
    Subscribe(TaskArgs),
    /// Save a task's artifacts as files
    Download(Download),
    /// Create, read, list or delete a task's webhooks
    #[command(subcommand)]
    PushConfig(push::PushCommand),
}

#[derive(clap::Args)]
pub(crate) struct TaskGetArgs {
    /// Show the last N messages too
    #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(0..))]
    history: Option<i32>,
    #[command(flatten)]
    task: TaskArgs,
}

#[derive(clap::Args)]
pub(crate) struct List {
    /// Only tasks in this state, such as working or input-required
    #[arg(long, alias = "state", value_name = "STATE", value_parser = parse_state)]
    status: Option<TaskState>,
    /// Only tasks whose status was set at this time or later: 2026-01-31T09:30:00Z, a UTC date, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = crate::input::time)]
    since: Option<Timestamp>,
    /// How many tasks a page has, from 1 to 100
    #[arg(long, alias = "limit", value_name = "N", value_parser = value_parser!(i32).range(1..=100))]
    page_size: Option<i32>,
    /// Go on from the page that gave this token; --stream goes through every page
    #[arg(long, value_name = "TOKEN", allow_hyphen_values = true)]
    page_token: Option<String>,
    /// Show each task's last N messages too
    #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(0..))]
    history: Option<i32>,
    /// Show each task's artifacts too
    #[arg(long)]
    include_artifacts: bool,
    #[command(flatten)]
    options: ClientFlags,
}

impl TaskCommand {
    pub(super) fn options(&self) -> &ClientFlags {
        match self {
            Self::Get(TaskGetArgs { task, .. }) | Self::Cancel(task) | Self::Subscribe(task) => {
                &task.options
            }
            Self::List(list) => &list.options,
            Self::Download(download) => &download.task.options,
            Self::PushConfig(command) => command.options(),
        }
    }

    pub(super) async fn run(&self, call: &mut Invocation) -> Result<(), ClientFailure> {
        match self {
            Self::Get(get) => get.run(call).await,
            Self::List(list) => list.run(call).await,
            Self::Cancel(task) => cancel(call, &task.id(call)?).await,
            Self::Subscribe(task) => subscribe(call, &task.id(call)?).await,
            Self::Download(download) => download.run(call).await,
            Self::PushConfig(command) => command.run(call).await,
        }
    }
}

impl TaskGetArgs {
    async fn run(&self, call: &mut Invocation) -> Result<(), ClientFailure> {
        let mut request = GetTaskRequest::from(self.task.id(call)?.as_str());
        request.history_length = self.history;
        let client = call.connect().await?;
        let task = call.read_task(&client, request).await?;
        call.print(&task, |text| text.task(&task, self.history.is_some()))?;
        call.conclude(&task)
    }
}

impl List {
    async fn run(&self, call: &mut Invocation) -> Result<(), ClientFailure> {
        let mut request = ListTasksRequest::default();
        request.context_id = call.settings.context_id.clone().unwrap_or_default();
        request.status = self.status.unwrap_or_default();
        request.status_timestamp_after = self.since;
        request.page_size = self.page_size;
        request.page_token = self.page_token.clone().unwrap_or_default();
        request.history_length = self.history;
        request.include_artifacts = self.include_artifacts.then_some(true);
        let client = call.connect().await?;
        let with_history = self.history.is_some();
        let show = |text: &mut super::render::Renderer, task: &_| {
            text.task(task, with_history).and_then(|()| text.page.gap())
        };
        if !call.settings.stream {
            let page = client.list_tasks(request).await?;
            return call.print(&page, |text| {
                page.tasks.iter().try_for_each(|task| show(text, task))?;
                text.page.field("Total", page.total_size)?;
                text.page.field("Next page token", &page.next_page_token)
            });
        }
        let mut tokens = HashSet::new();
        while tokens.insert(request.page_token.clone()) {
            let page = client.list_tasks(request.clone()).await?;
            page.tasks.iter().try_for_each(|task| call.print(task, |text| show(text, task)))?;
            if page.next_page_token.is_empty() {
                return Ok(());
            }
            request.page_token = page.next_page_token;
        }
        Err(ClientFailure::endless_pages())
    }
}

async fn cancel(call: &mut Invocation, id: &str) -> Result<(), ClientFailure> {
    let mut request = CancelTaskRequest::from(id);
    request.metadata = call.settings.metadata.clone();
    let task = call.connect().await?.cancel_task(request).await?;
    call.print(&task, |text| text.task(&task, false))?;
    call.conclude(&task)
}

async fn subscribe(call: &mut Invocation, id: &str) -> Result<(), ClientFailure> {
    let one_document = call.console.format() == OutputFormat::Json && !call.settings.stream;
    let show = if one_document { EventDisplay::Progress } else { EventDisplay::Events };
    let client = call.connect().await?;
    let task = call.follow(client.subscribe(id).await?, show, false).await?.unwrap_or_default();
    let task = call.follow_decision(&client, task, show).await?;
    if one_document {
        call.console.json(&task)?;
    }
    call.conclude(&task)
}

fn parse_state(text: &str) -> Result<TaskState, String> {
    let short = |name: &str| name.to_lowercase().replace('_', "-").replace("task-state-", "");
    let states = || (1..).map_while(TaskState::from_number);
    states().find(|state| short(state.name()) == short(text)).ok_or_else(|| {
        let names: Vec<_> = states().map(|state| short(state.name())).collect();
        format!("use one of {}", names.join(", "))
    })
}
