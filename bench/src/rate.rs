//! Tasks per second: Duta and a peer take turns under the same load.

use std::num::NonZero;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Context;

use crate::Settings;
use crate::figures::{Figures, judge};
use crate::load::{Length, Load};
use crate::postgres::Postgres;
use crate::process::Process;
use crate::server::{ECHO, Server};
use crate::work::Work;

const MEMORY_TARGET_MIB: f64 = 100.0;

struct Round {
    rate: f64,
    cpu_micros: f64,
    postgres_cpu_micros: Option<f64>,
    p99_millis: f64,
    memory_mib: f64,
}

/// The rounds of one server.
struct Row {
    server: String,
    rounds: Vec<Round>,
}

/// Prints a table of the works, and returns whether they met their targets.
pub(crate) fn compare(
    settings: &Settings,
    postgres: &Postgres,
    works: &[Work],
) -> anyhow::Result<bool> {
    let Settings { connections, tasks, seconds, rounds, .. } = settings;
    println!(
        "\n{rounds} rounds on {connections} connections, of {tasks} sends, or of {seconds} s on PostgreSQL\n"
    );
    println!(
        "| Work | Server | Tasks/s, median (range) | CPU per task | PostgreSQL's CPU per task | 99th percentile | Peak memory |"
    );
    println!("| --- | --- | --- | --- | --- | --- | --- |");
    let mut results = Vec::new();
    for &work in works {
        let rows = match work {
            Work::Postgres => on_postgres(settings, postgres)?,
            _ => on_own_stores(settings, work)?,
        };
        rows.iter().for_each(|row| row.print(work));
        results.push((work, rows));
    }

    println!();
    let mut all_met = true;
    for (work, [duta, peer]) in results {
        let ratio = duta.rates().median() / peer.rates().median();
        println!("{}: Duta's rate is {ratio:.2} times the peer's.", work.name());
        all_met &= match work {
            Work::Jsonrpc => {
                let small = duta.memory_mib() < MEMORY_TARGET_MIB;
                judge("At least 1", ratio >= 1.0)
                    & judge(&format!("Memory under {MEMORY_TARGET_MIB} MiB"), small)
            }
            Work::Postgres => judge("At least 3", ratio >= 3.0),
            _ => true,
        };
    }
    Ok(all_met)
}

fn on_own_stores(settings: &Settings, work: Work) -> anyhow::Result<[Row; 2]> {
    let length = Length::Calls(settings.tasks.get());
    let load = Load { work, connections: settings.connections.get(), length, history: true };
    let (mut duta, mut peer) =
        (Row::new("Duta, synced to disk"), Row::new("`a2a-server-lf`, in memory"));
    let this = std::env::current_exe()?;
    for _ in 0..settings.rounds.get() {
        duta.rounds.push(round(settings, &load, None, &settings.duta, &ECHO)?);
        peer.rounds.push(round(settings, &load, None, &this, &["memory-peer", &work.name()])?);
    }
    Ok([duta, peer])
}

fn on_postgres(settings: &Settings, postgres: &Postgres) -> anyhow::Result<[Row; 2]> {
    let turn = |time, history, program: &Path, arguments: &[&str]| {
        let (connections, length) = (settings.connections.get(), Length::Time(time));
        let load = Load { work: Work::Postgres, connections, length, history };
        let database = postgres.empty_database()?;
        let arguments = [arguments, &["--database", &database]].concat();
        round(settings, &load, Some(postgres.process), program, &arguments)
    };
    let this = std::env::current_exe()?;
    // Asking this peer for the history would cost it one more query.
    let peer_turn = |time, pool: NonZero<u32>| {
        turn(time, false, &this, &["postgres-peer", "--pool", &pool.to_string()])
    };
    let time = Duration::from_secs(settings.seconds.get());
    let pool = fastest(&settings.peer_pools, |pool| peer_turn(time / 2, pool))?;

    let mut duta = Row::new("Duta");
    let mut peer = Row::new(&format!("`a2a-protocol-server`, with a pool of {pool}"));
    for _ in 0..settings.rounds.get() {
        duta.rounds.push(turn(time, true, &settings.duta, &ECHO)?);
        peer.rounds.push(peer_turn(time, pool)?);
    }
    Ok([duta, peer])
}

/// The best size of pool depends on what a sync costs, so it is found by a trial on this machine.
fn fastest(
    pools: &[NonZero<u32>],
    trial: impl Fn(NonZero<u32>) -> anyhow::Result<Round>,
) -> anyhow::Result<NonZero<u32>> {
    let trials = pools.iter().map(|&pool| Ok((pool, trial(pool)?.rate)));
    let trials: Vec<_> = trials.collect::<anyhow::Result<_>>()?;
    Ok(trials.iter().max_by(|a, b| a.1.total_cmp(&b.1)).context("no pool to try")?.0)
}

fn round(
    settings: &Settings,
    load: &Load,
    postgres: Option<Process>,
    program: &Path,
    arguments: &[&str],
) -> anyhow::Result<Round> {
    let server = Server::start(settings.core, &settings.scratch, program, arguments)?;
    let postgres_cpu_time = || postgres.map(Process::cpu_time).transpose();
    let (cpu, postgres_cpu) = (server.process().cpu_time()?, postgres_cpu_time()?);
    let start = Instant::now();
    let latencies = load.run(server.address)?;
    let (elapsed, tasks) = (start.elapsed(), latencies.len() as f64);
    let per_task = |(after, before): (Duration, Duration)| {
        after.saturating_sub(before).as_secs_f64() * 1e6 / tasks
    };
    Ok(Round {
        rate: tasks / elapsed.as_secs_f64(),
        cpu_micros: per_task((server.process().cpu_time()?, cpu)),
        postgres_cpu_micros: postgres_cpu_time()?.zip(postgres_cpu).map(per_task),
        p99_millis: Figures::from_iter(latencies.iter().map(Duration::as_secs_f64)).p99() * 1e3,
        memory_mib: server.process().peak_memory()?,
    })
}

impl Row {
    fn new(server: &str) -> Self {
        Self { server: server.to_owned(), rounds: Vec::new() }
    }

    fn print(&self, work: Work) {
        let rates = self.rates();
        let postgres: Option<Figures> =
            self.rounds.iter().map(|round| round.postgres_cpu_micros).collect();
        println!(
            "| {} | {} | {:.0} ({:.0} to {:.0}) | {:.0} µs | {} | {:.0} ms | {:.0} MiB |",
            work.name(),
            self.server,
            rates.median(),
            rates.least(),
            rates.greatest(),
            self.of(|round| round.cpu_micros).median(),
            postgres.map(|cpu| format!("{:.0} µs", cpu.median())).unwrap_or_default(),
            self.of(|round| round.p99_millis).median(),
            self.memory_mib(),
        );
    }

    fn rates(&self) -> Figures {
        self.of(|round| round.rate)
    }

    fn memory_mib(&self) -> f64 {
        self.of(|round| round.memory_mib).greatest()
    }

    fn of(&self, figure: fn(&Round) -> f64) -> Figures {
        self.rounds.iter().map(figure).collect()
    }
}
