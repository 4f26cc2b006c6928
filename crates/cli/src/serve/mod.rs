//! `duta serve`.

mod admission;
mod assemble;
mod banner;
mod callers;
mod description;
mod doubts;
mod flags;
mod mcp;
mod process;
mod publication;
mod publish;
pub(crate) mod records;
pub(crate) mod registry;
mod reload;
mod secrets;
mod source;
mod trade;
mod upstream;

use duta::BoundServer;

use doubts::doubts;
pub(crate) use flags::{AGENT, Flags, SourceFlags};
use reload::{Reloader, Running};

use crate::config::Config;
use crate::problem::{Problem, note, say};
use crate::telemetry::Export;

pub(crate) async fn run(flags: Flags) -> Result<(), Problem> {
    let config = flags.apply(flags.read()?)?;
    if flags.dry_run {
        return dry_run(config).await;
    }
    let way_in = banner::way_in(&config);
    serve(config, Reloader::new(flags)?, |server| {
        let console = server.admin().map(|admin| format!("\n\nConsole: {}\n  {way_in}", admin.url));
        console.unwrap_or_default()
    })
    .await
}

/// Serves until a signal comes. `epilogue` adds to what is said at start.
pub(crate) async fn serve(
    config: Config,
    reloader: Option<Reloader>,
    epilogue: impl FnOnce(&BoundServer) -> String,
) -> Result<(), Problem> {
    process::prepare()?;
    let export = Export::start()?;
    let (server, reports, agents) = assemble::server(&config, false).await?;
    let server =
        server.bind(listen(&config)).await.map_err(|error| assemble::place(error, &config))?;
    let banner = banner::banner(&config, &server, &reports) + &epilogue(&server);
    if let Some(reloader) = reloader {
        tokio::spawn(reloader.follow(Running::new(server.service().clone(), agents, &config)));
    }
    // Whoever reads the URL may send a signal at once, so they are caught first.
    let serving = server.run()?;
    banner::warnings(&doubts(&config, &reports));
    reports.iter().for_each(|(_, report)| banner::omissions(report, false));
    say(banner);
    drop((config, reports));
    serving.await;
    export.flush().await;
    Ok(())
}

async fn dry_run(config: Config) -> Result<(), Problem> {
    // For the log, where a child says why it did not start.
    process::prepare()?;
    let (server, reports, _) = assemble::server(&config, true).await?;
    let cards = server.cards(listen(&config)).map_err(|error| assemble::place(error, &config))?;
    banner::warnings(&doubts(&config, &reports));
    for (name, report) in &reports {
        banner::omissions(report, true);
        let left_out = report.omitted.len() + report.withheld.len();
        note(format_args!("{name}: {} published, {left_out} left out", report.published.len()));
    }
    for (_, card) in cards {
        say(duta::types::Json::of(&card).map_err(|error| error.to_string())?.pretty());
    }
    Ok(())
}

fn listen(config: &Config) -> String {
    config.listen.as_ref().map(|listen| listen.0.clone()).unwrap_or_default().0
}
