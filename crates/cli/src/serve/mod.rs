//! `duta serve`.

mod banner;
mod callers;
mod flags;
mod load;
mod process;
pub(crate) mod records;
pub(crate) mod registry;
mod summary;

use std::path::PathBuf;

use duta::BoundServer;
use duta_config::file::Config;
use duta_config::{Assembly, ConfigDigest, Reloader, locate, warnings};
use duta_skills::publish::PublishReport;
use tokio::signal::unix::{SignalKind, signal};

use callers::Callers;
pub(crate) use flags::{AGENT, ServeFlags, SourceFlags};
use load::{Preview, load, preview};

use crate::error::CommandError;
use crate::output::{note, say};
use crate::telemetry::SpanExport;

pub(crate) async fn run(flags: ServeFlags) -> Result<(), CommandError> {
    let config = flags.apply(flags.read()?)?;
    if flags.dry_run {
        return dry_run(config, flags.explain.as_deref()).await;
    }
    let console_sign_in = banner::console_sign_in(&config);
    serve(config, Some(reloader(flags)?), |server| {
        let console =
            server.admin_url().map(|url| format!("\n\nConsole: {url}\n  {console_sign_in}"));
        console.unwrap_or_default()
    })
    .await
}

/// Serves until a signal comes. `epilogue` adds to what is said at start.
pub(crate) async fn serve(
    config: Config,
    reloader: Option<Reloader>,
    epilogue: impl FnOnce(&BoundServer) -> String,
) -> Result<(), CommandError> {
    let inherited = process::inherited_socket()?;
    process::prepare()?;
    let export = SpanExport::start()?;
    let Assembly { server, agents } = load(&config, false).await?;
    let server = match inherited {
        Some(socket) => server.inherit(socket).await,
        None => server.bind(config.listen_address()).await,
    };
    let server = server.map_err(|error| locate(error, &config))?;
    let reports = agents.reports();
    let banner = banner::banner(&config, &server, &reports) + &epilogue(&server);
    if let Some(reloader) = reloader {
        reloader.spawn(server.service(), agents, &config);
    }
    // Whoever reads the URL may send a signal at once, so they are caught first.
    let serving = server.run()?;
    warn(&config, &reports);
    reports.iter().for_each(|(_, report)| banner::omissions(report));
    say(banner);
    drop((config, reports));
    serving.await;
    export.flush().await;
    Ok(())
}

async fn dry_run(config: Config, explain: Option<&str>) -> Result<(), CommandError> {
    // For the log, where a child says why it did not start.
    process::prepare()?;
    let Preview { cards, reports, agents } = preview(&config).await?;
    let callers = Callers::of(&config);
    let explained = explain.map(|text| summary::explain(text, &reports, &callers)).transpose()?;
    // The cards come first, so that in a terminal the summary is what stays in view.
    for (_, card) in cards {
        say(duta::types::Json::of(&card)?.pretty());
    }
    match explained {
        Some(lines) => lines.into_iter().for_each(note),
        None => {
            reports.iter().for_each(|(name, report)| summarize(name, report, &callers));
            note(callers.summary());
            ConfigDigest::last_served(&config).inspect(|it| show_changes(&agents.digest(), it));
        }
    }
    banner::warnings(&agents.failures());
    warn(&config, &reports);
    Ok(())
}

fn show_changes(digest: &ConfigDigest, last_served: &ConfigDigest) {
    let changes = digest.changes_from(last_served);
    if changes.is_empty() {
        return note("Nothing differs from what was last served.");
    }
    note("Compared with what was last served:");
    changes.iter().for_each(|change| note(format_args!("  {change}")));
}

fn summarize(name: &str, report: &PublishReport, callers: &Callers) {
    let (published, left_out) = (report.published.len(), report.left_out());
    note(format_args!("{name}: {published} published, {left_out} left out"));
    summary::by_tag(report, callers).into_iter().for_each(note);
    banner::omissions(report);
    if report.withholds_new_skills {
        note(
            "Single skills are restricted, so a server withholds any that are new since it last ran. \
             A dry run opens no store, and counts those as published.",
        );
    }
}

fn warn(config: &Config, reports: &[(String, PublishReport)]) {
    reports.iter().for_each(|(_, report)| banner::warnings(&report.warnings));
    banner::warnings(&warnings(config, reports));
}

/// Catches `SIGHUP` from now on, if there is a file that can be read again.
fn reloader(flags: ServeFlags) -> Result<Reloader, CommandError> {
    let file = flags.file().filter(|file| file.is_file()).map(PathBuf::from);
    let hangup = file.as_ref().map(|_| signal(SignalKind::hangup())).transpose();
    let hangup = hangup.map_err(|error| format!("cannot catch SIGHUP: {error}"))?;
    let is_public = flags.public;
    let apply_flags = move |config| flags.apply(config).map_err(|error| error.text);
    let reloader = Reloader::new(file).with_overrides(is_public, apply_flags);
    Ok(hangup.into_iter().fold(reloader, Reloader::on_signal))
}
