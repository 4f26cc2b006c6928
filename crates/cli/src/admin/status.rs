//! `duta admin status`.

use clap::Args;
use duta_server::{ServerReport, SourceReport, SourceState};

use crate::admin_client::AdminClient;
use crate::error::CommandError;
use crate::output::{Format, say};

#[derive(Args)]
pub(super) struct StatusFlags {
    /// The format
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t)]
    output: Format,
}

pub(super) async fn run(client: &AdminClient, flags: StatusFlags) -> Result<(), CommandError> {
    let reply = client.call(&["status", "current"], None).await?;
    let report: ServerReport = serde_json::from_str(&reply).map_err(|error| error.to_string())?;
    match flags.output {
        Format::Json => say(reply),
        Format::Text => describe(&report).into_iter().for_each(say),
    }
    match report.is_reloading || report.reload_failure.is_some() {
        true => Err("the configuration is not wholly in force".into()),
        false => Ok(()),
    }
}

fn describe(report: &ServerReport) -> Vec<String> {
    let ServerReport { is_ready, reloaded, reload_failure, awaiting_restart, sources, .. } = report;
    let when = reloaded.map_or_else(|| "at start".to_owned(), |time| format!("at {time}"));
    let mut lines = vec![match reload_failure {
        _ if report.is_reloading => "A change to the configuration is still loading.".to_owned(),
        Some(why) => format!("The configuration failed to load {when}: {why}"),
        None if awaiting_restart.is_empty() => {
            format!("The configuration is in force, as read {when}.")
        }
        None => format!("The configuration is in force, as read {when}, but for some keys."),
    }];
    if !awaiting_restart.is_empty() {
        lines.push(format!("These keys need a restart: {}.", awaiting_restart.join(", ")));
    }
    if !is_ready {
        lines.push(
            "The server takes no messages: it is stopping, or its store is failing.".to_owned(),
        );
    }
    let minutes = report.recent_seconds.div_ceil(60).max(1);
    lines.push(format!("\nSources, with their calls in the last {minutes} min:"));
    lines.extend(sources.iter().map(describe_source));
    lines
}

fn describe_source(source: &SourceReport) -> String {
    let SourceReport { agent, name, address, state, problem, running, queued, recent, .. } = source;
    let state = match state {
        SourceState::NotLoaded => "not loaded",
        SourceState::Down => "down",
        SourceState::Failing => "failing",
        SourceState::Stale => "stale",
        SourceState::Idle => "idle",
        SourceState::Healthy => "healthy",
    };
    let mut line = format!("  {state:<10}  {agent}/{name}  {address}").trim_end().to_owned();
    line += &format!(
        ": {} ended, {} failed, {running} running, {queued} queued",
        recent.turns, recent.failed
    );
    let last_failed = recent.last_failed.as_ref().filter(|_| recent.failed > 0);
    let notes = problem
        .clone()
        .into_iter()
        .chain(last_failed.map(|id| format!("The last task to fail is {id}.")));
    notes.fold(line, |line, note| format!("{line}\n{:14}{note}", ""))
}
