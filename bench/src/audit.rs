//! What the audit trail costs: the CPU per task of a server that has one, and of one that does not.

use crate::Settings;
use crate::figures::{Figures, judge};
use crate::load::{Length, Load};
use crate::server::Server;
use crate::work::Work;

const TARGET_PERCENT: f64 = 15.0;
/// A machine's speed drifts by more than the cost that is sought. So within a round the two servers
/// take this many turns each, and both feel the same drift.
const TURNS: usize = 20;

/// Prints the cost, and returns whether it met the target.
pub(crate) fn measure(settings: &Settings) -> anyhow::Result<bool> {
    let rounds = (0..settings.rounds.get()).map(|_| round(settings));
    let rounds: Vec<[f64; 2]> = rounds.collect::<anyhow::Result<_>>()?;
    let [with, without] = [0, 1].map(|at| Figures::from_iter(rounds.iter().map(|it| it[at])));
    let added =
        Figures::from_iter(rounds.iter().map(|[with, without]| (with / without - 1.0) * 100.0));
    println!(
        "\nA task takes {:.1} µs of CPU with the audit trail and {:.1} µs without: it adds {:.1}% ({:.1} to {:.1}).",
        with.median(),
        without.median(),
        added.median(),
        added.least(),
        added.greatest(),
    );
    Ok(judge(&format!("At most {TARGET_PERCENT}%"), added.median() <= TARGET_PERCENT))
}

/// The CPU per task in microseconds, with the trail and without it.
fn round(settings: &Settings) -> anyhow::Result<[f64; 2]> {
    let start = |is_audited: bool| {
        // The data directory goes beside the file.
        let directory = tempfile::tempdir_in(&settings.scratch)?;
        let config = std::path::absolute(directory.path().join("duta.toml"))?;
        let agent = "agents.agent.sources = [{ echo = true }]";
        std::fs::write(&config, format!("audit = {is_audited}\n{agent}"))?;
        let arguments = ["serve", &config.to_string_lossy(), "--listen", "127.0.0.1:0"];
        let server = Server::start(settings.core, &settings.scratch, &settings.duta, &arguments)?;
        anyhow::Ok((server.process().cpu_time()?, server, directory))
    };
    let servers = [start(true)?, start(false)?];
    let (connections, calls) = (settings.connections.get(), settings.tasks.get().div_ceil(TURNS));
    let load = Load { work: Work::Audit, connections, length: Length::Calls(calls), history: true };
    for (_, server, _) in servers.iter().cycle().take(2 * TURNS) {
        load.run(server.address)?;
    }
    let [with, without] = servers.map(|(before, server, _directory)| {
        let spent = server.process().cpu_time()?.saturating_sub(before);
        anyhow::Ok(spent.as_secs_f64() * 1e6 / (calls * TURNS) as f64)
    });
    Ok([with?, without?])
}
