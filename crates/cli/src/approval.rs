//! `duta approval`: deciding on the calls that wait for a person, through the admin listener.

use clap::{Args, Subcommand};
use duta_engine::Approval;
use serde::Deserialize;
use serde_json::json;

use crate::admin_client::AdminListenerFlags;
use crate::error::CommandError;
use crate::output::{Format, say};
use crate::terminal::escape_as_json;

#[derive(Args)]
pub(crate) struct ApprovalFlags {
    #[command(subcommand)]
    command: ApprovalCommand,
    #[command(flatten)]
    listener: AdminListenerFlags,
}

#[derive(Subcommand)]
enum ApprovalCommand {
    /// Show the calls that wait, oldest first, each with its exact input
    List {
        /// The format
        #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t)]
        output: Format,
    },
    /// Let a call run, once
    Grant {
        /// Its task's id
        task: String,
    },
    /// Reject a call
    Deny {
        /// Its task's id
        task: String,
        /// What to tell its caller
        #[arg(long, default_value = "")]
        reason: String,
    },
}

pub(crate) async fn run(
    ApprovalFlags { command, listener }: ApprovalFlags,
) -> Result<(), CommandError> {
    let client = listener.client()?;
    match command {
        ApprovalCommand::List { output } => {
            show(&client.call(&["approvals"], None).await?, output)?
        }
        ApprovalCommand::Grant { task } => {
            client.call(&["approvals", &task, "grant"], Some(json!({}))).await?;
            say(format_args!("Granted {task}."));
        }
        ApprovalCommand::Deny { task, reason } => {
            client.call(&["approvals", &task, "deny"], Some(json!({ "reason": reason }))).await?;
            say(format_args!("Denied {task}."));
        }
    }
    Ok(())
}

fn show(body: &str, output: Format) -> Result<(), String> {
    #[derive(Deserialize)]
    struct List {
        approvals: Vec<Approval>,
    }
    let List { approvals } = serde_json::from_str(body).map_err(|error| error.to_string())?;
    match output {
        Format::Json => say(visible(body)),
        Format::Text if approvals.is_empty() => say("No call is waiting for approval."),
        Format::Text => approvals.iter().for_each(|approval| say(visible(&describe(approval)))),
    }
    Ok(())
}

fn describe(approval: &Approval) -> String {
    let Approval { task_id, agent, skill, caller, actors, time, input, sent_with } = approval;
    let input =
        sent_with.iter().fold(input.to_string(), |it, with| format!("{it}\n  sent with {with}"));
    let through =
        if actors.is_empty() { String::new() } else { format!(" through {}", json!(actors)) };
    let skill = skill.as_ref().map(|skill| format!("/{skill}")).unwrap_or_default();
    format!("{task_id}\n  {agent}{skill}, for {}{through}, since {time}\n  {input}", json!(caller))
}

/// Escapes, as JSON would, whatever could hide or reorder the text that an approver reads.
fn visible(text: &str) -> String {
    escape_as_json(text, |c| c != '\n' && !c.is_ascii_graphic() && c.escape_debug().len() > 2)
}
