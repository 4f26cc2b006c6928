//! Measures Duta beside the official Rust SDK, in rounds that take turns. Run it with `scripts/bench`.

mod grpc;
mod json;
mod load;
mod peer;
mod server;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::{Parser, ValueEnum};

use load::Work;
use server::Server;

/// The peer gets the allocator that Duta has.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const MEMORY_TARGET_MIB: f64 = 100.0;

#[derive(Parser)]
enum Mode {
    /// Measure both servers
    Compare(Settings),
    /// Be the SDK's server
    Peer { work: Work },
}

#[derive(clap::Args)]
struct Settings {
    /// The duta binary
    duta: PathBuf,
    /// A directory on the disk that is to be measured
    scratch: PathBuf,
    /// What to measure; all of it by default. Only jsonrpc has targets
    #[arg(long, value_delimiter = ',')]
    work: Vec<Work>,
    /// The core for the servers
    #[arg(long, default_value_t = 0)]
    core: usize,
    #[arg(long, default_value_t = 256)]
    connections: usize,
    /// Tasks in each round, on a server that was just started
    #[arg(long, default_value_t = 200_000)]
    tasks: usize,
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
}

struct Round {
    rate: f64,
    cpu_micros: f64,
    p99_millis: f64,
    memory_mib: f64,
}

fn main() -> anyhow::Result<ExitCode> {
    match Mode::parse() {
        Mode::Peer { work } => peer::serve(work).map(|()| ExitCode::SUCCESS),
        Mode::Compare(settings) => compare(&settings),
    }
}

fn compare(settings: &Settings) -> anyhow::Result<ExitCode> {
    let Settings { connections, tasks, rounds, .. } = settings;
    println!("{rounds} rounds of {tasks} sends on {connections} connections");
    println!(
        "One 4 KiB write and sync takes {:.0} µs on this disk.\n",
        sync_micros(&settings.scratch)?
    );
    println!(
        "| Work | Server | Tasks/s, median (range) | CPU per task | 99th percentile | Peak memory |"
    );
    println!("| --- | --- | --- | --- | --- | --- |");
    let chosen = if settings.work.is_empty() { Work::value_variants() } else { &settings.work };
    let results: Vec<_> =
        chosen.iter().map(|work| measure(settings, *work)).collect::<Result<_, _>>()?;

    println!();
    let (verdict, mut all_met) = (|met| if met { "met" } else { "MISSED" }, true);
    for (work, (ratio, memory)) in chosen.iter().zip(results) {
        println!("{}: Duta's rate is {ratio:.2} times the SDK's.", work.name());
        if *work == Work::Jsonrpc {
            let (fast, small) = (ratio >= 1.0, memory < MEMORY_TARGET_MIB);
            println!(
                "  At least 1: {}. Memory under {MEMORY_TARGET_MIB} MiB: {}.",
                verdict(fast),
                verdict(small)
            );
            all_met &= fast && small;
        }
    }
    Ok(if all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Prints both servers' rows, and returns the ratio of their rates and Duta's peak of memory.
fn measure(settings: &Settings, work: Work) -> anyhow::Result<(f64, f64)> {
    let (mut duta, mut sdk) = (Vec::new(), Vec::new());
    for _ in 0..settings.rounds {
        duta.push(round(
            settings,
            work,
            &settings.duta,
            &["serve", "--echo", "--listen", "127.0.0.1:0"],
        )?);
        sdk.push(round(settings, work, &std::env::current_exe()?, &["peer", &work.name()])?);
    }
    let (rate, memory) = report(work, "Duta, synced to disk", &duta);
    Ok((rate / report(work, "`a2a-server-lf`, in memory", &sdk).0, memory))
}

fn round(
    settings: &Settings,
    work: Work,
    program: &Path,
    arguments: &[&str],
) -> anyhow::Result<Round> {
    let server = Server::start(settings.core, &settings.scratch, program, arguments)?;
    let (cpu, start) = (server.cpu_time()?, Instant::now());
    let mut latencies = load::run(server.address, work, settings.connections, settings.tasks)?;
    let (elapsed, tasks) = (start.elapsed(), latencies.len() as f64);
    latencies.sort_unstable();
    Ok(Round {
        rate: tasks / elapsed.as_secs_f64(),
        cpu_micros: (server.cpu_time()? - cpu).as_secs_f64() * 1e6 / tasks,
        p99_millis: latencies[latencies.len() * 99 / 100].as_secs_f64() * 1e3,
        memory_mib: server.peak_memory()?,
    })
}

/// Prints a server's row, and returns its median rate and its highest peak of memory.
fn report(work: Work, name: &str, rounds: &[Round]) -> (f64, f64) {
    let of = |figure: fn(&Round) -> f64| spread(rounds.iter().map(figure).collect());
    let ([slowest, rate, fastest], [.., memory]) =
        (of(|round| round.rate), of(|round| round.memory_mib));
    let (cpu, p99) = (of(|round| round.cpu_micros)[1], of(|round| round.p99_millis)[1]);
    println!(
        "| {} | {name} | {rate:.0} ({slowest:.0} to {fastest:.0}) | {cpu:.0} µs | {p99:.0} ms | {memory:.0} MiB |",
        work.name()
    );
    (rate, memory)
}

fn sync_micros(directory: &Path) -> anyhow::Result<f64> {
    let mut file = tempfile::tempfile_in(directory)?;
    let syncs = (0..200).map(|_| {
        let start = Instant::now();
        file.write_all(&[1; 4096])?;
        file.sync_all().map(|()| start.elapsed().as_secs_f64() * 1e6)
    });
    Ok(spread(syncs.collect::<Result<_, _>>()?)[1])
}

/// The least, the median and the greatest.
fn spread(mut figures: Vec<f64>) -> [f64; 3] {
    figures.sort_by(f64::total_cmp);
    [0, figures.len() / 2, figures.len() - 1].map(|index| figures[index])
}
