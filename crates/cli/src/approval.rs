//! `duta approval`: deciding on the calls that wait for a person, through the admin listener.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};
use duta_engine::Approval;
use duta_net::{Connector, Egress, Request, UrlSource};
use duta_server::AdminAccess;
use duta_types::{Error, ErrorJson};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::config_file::read_keys;
use crate::error::CommandError;
use crate::output::say;
use crate::terminal::escape_as_json;

#[derive(Args)]
pub(crate) struct ApprovalFlags {
    #[command(subcommand)]
    command: ApprovalCommand,
    /// The server's configuration [default: ./duta.toml, if there is one]
    #[arg(long, global = true, value_name = "CONFIG")]
    config: Option<PathBuf>,
    /// Its data directory [default: the configuration's, or .duta]
    #[arg(long, global = true, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

#[derive(Subcommand)]
enum ApprovalCommand {
    /// Show the calls that wait, oldest first, each with its exact input
    List {
        /// The format
        #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t)]
        output: ApprovalFormat,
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

#[derive(Clone, Copy, Default, ValueEnum)]
enum ApprovalFormat {
    #[default]
    Text,
    Json,
}

pub(crate) async fn run(
    ApprovalFlags { command, config, data_dir }: ApprovalFlags,
) -> Result<(), CommandError> {
    let directory = match data_dir {
        Some(directory) => directory,
        None => read_keys(&["data_dir"], config.as_deref())?.data_dir().to_owned(),
    };
    let access = AdminAccess::read(&directory).map_err(|error| {
        format!(
            "cannot read admin.json in {}: {error}. Is the server running, with `admin` set? \
             If it is elsewhere, name its --config or --data-dir",
            directory.display()
        )
    })?;
    match command {
        ApprovalCommand::List { output } => {
            show(&call(&access, &["approvals"], None).await?, output)?
        }
        ApprovalCommand::Grant { task } => {
            call(&access, &["approvals", &task, "grant"], Some(json!({}))).await?;
            say(format_args!("Granted {task}."));
        }
        ApprovalCommand::Deny { task, reason } => {
            call(&access, &["approvals", &task, "deny"], Some(json!({ "reason": reason }))).await?;
            say(format_args!("Denied {task}."));
        }
    }
    Ok(())
}

async fn call(access: &AdminAccess, path: &[&str], body: Option<Value>) -> Result<String, String> {
    let damaged = || "admin.json is damaged; delete it, and restart the server".to_owned();
    let mut token =
        HeaderValue::try_from(format!("Bearer {}", access.token)).map_err(|_| damaged())?;
    token.set_sensitive(true);
    let mut answer = Err(damaged());
    for url in access.urls() {
        let mut url: url::Url = url.parse().map_err(|_| damaged())?;
        url.path_segments_mut().map_err(|()| damaged())?.extend(path);
        let request = match &body {
            Some(body) => Request::new(Method::POST, url).body(body.to_string()),
            None => Request::get(url),
        };
        let request = request
            .header(AUTHORIZATION, token.clone())
            .header(CONTENT_TYPE, HeaderValue::from_static("application/json"))
            .timeout(Duration::from_secs(10));
        let asking = async {
            let reply =
                Connector::new(Egress::default())?.send(request, UrlSource::Operator).await?;
            Ok::<_, duta_net::NetError>((reply.status(), reply.bytes(usize::MAX).await?))
        };
        answer = asking.await.map_err(|error| format!("{error}. Is the server running?"));
        if answer.is_ok() {
            break;
        }
    }
    let (status, body) = answer?;
    if status.is_success() {
        return Ok(String::from_utf8_lossy(&body).into_owned());
    }
    let refusal: Value = serde_json::from_slice(&body).unwrap_or_default();
    Err(Error::from_peer(&refusal["error"], status.as_u16()).to_string())
}

fn show(body: &str, output: ApprovalFormat) -> Result<(), String> {
    #[derive(Deserialize)]
    struct List {
        approvals: Vec<Approval>,
    }
    let List { approvals } = serde_json::from_str(body).map_err(|error| error.to_string())?;
    match output {
        ApprovalFormat::Json => say(visible(body)),
        ApprovalFormat::Text if approvals.is_empty() => say("No call is waiting for approval."),
        ApprovalFormat::Text => {
            approvals.iter().for_each(|approval| say(visible(&describe(approval))))
        }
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
