//! `duta admin`: acting on a running server, through its admin listener.

mod status;

use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args, Subcommand};
use duta_engine::admin::{CancelFilter, CancelReport, UncanceledTask};
use duta_trust::audit::short_id;
use serde_json::json;

use crate::admin_client::{AdminClient, AdminListenerFlags};
use crate::error::CommandError;
use crate::output::{note, say};
use crate::store_flags::caller_name;
use status::StatusFlags;

/// The server answers only once it has canceled every task.
const CANCEL_ALL_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Args)]
pub(crate) struct AdminFlags {
    #[command(subcommand)]
    command: AdminCommand,
    #[command(flatten)]
    listener: AdminListenerFlags,
}

#[derive(Subcommand)]
enum AdminCommand {
    /// Cancel any caller's task, or all the unfinished tasks of a caller, a skill or an agent
    Cancel(CancelFlags),
    /// Say whether the configuration is in force, and how each source fares; exit 1 if the last reload failed
    Status(StatusFlags),
}

#[derive(Args)]
#[command(group(ArgGroup::new("tasks").required(true).multiple(true)))]
struct CancelFlags {
    /// The task's id
    #[arg(group = "tasks", conflicts_with_all = ["caller", "skill", "agent"])]
    task: Option<String>,
    /// Only this caller's tasks
    #[arg(long, group = "tasks", value_name = "NAME", value_parser = caller_name)]
    caller: Option<String>,
    /// Only the tasks of this skill
    #[arg(long, group = "tasks", value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    skill: Option<String>,
    /// Only this agent's tasks
    #[arg(long, group = "tasks", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    agent: Option<String>,
}

pub(crate) async fn run(AdminFlags { command, listener }: AdminFlags) -> Result<(), CommandError> {
    let client = listener.client()?;
    match command {
        AdminCommand::Status(flags) => status::run(&client, flags).await,
        AdminCommand::Cancel(CancelFlags { task: Some(task), .. }) if short_id(&task).is_some() => {
            Err("that is only the end of an id; the task's page in the console has all of it"
                .into())
        }
        AdminCommand::Cancel(CancelFlags { task: Some(task), .. }) => {
            client.call(&["tasks", &task, "cancel"], Some(json!({}))).await?;
            say(format_args!("Canceled {task}."));
            Ok(())
        }
        AdminCommand::Cancel(CancelFlags { caller, skill, agent, .. }) => {
            let (skill, agent) = (skill.map(Into::into), agent.map(Into::into));
            cancel_matching(client, CancelFilter { caller, agent, skill }).await
        }
    }
}

async fn cancel_matching(client: AdminClient, filter: CancelFilter) -> Result<(), CommandError> {
    let client = client.with_timeout(CANCEL_ALL_TIMEOUT);
    let reply = client.call(&["tasks", "cancel"], Some(json!(filter))).await?;
    let CancelReport { canceled, not_canceled } =
        serde_json::from_str(&reply).map_err(|error| error.to_string())?;
    match canceled {
        0 if not_canceled.is_empty() => {
            return Err("no unfinished task matches; names must be exact, capitals too".into());
        }
        1 => say("Canceled 1 task."),
        _ => say(format_args!("Canceled {canceled} tasks.")),
    }
    for UncanceledTask { task_id, reason } in &not_canceled {
        note(format_args!("{task_id}: {reason}"));
    }
    match not_canceled.len() {
        0 => Ok(()),
        count => Err(format!("{count} could not be canceled").into()),
    }
}
