//! Measures Duta beside other Rust servers, and as replicas. Run it with `scripts/bench`.

mod audit;
mod cancel;
mod console;
mod figures;
mod grpc;
mod job;
mod json;
mod load;
mod peer;
mod postgres;
mod process;
mod rate;
mod server;
mod work;

use std::io::Write;
use std::net::SocketAddr;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::{Parser, ValueEnum};

use figures::Figures;
use postgres::Postgres;
use work::Work;

/// The peers get the allocator that Duta has.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
enum Mode {
    /// Measure, and fail if a target is missed
    Compare(Settings),
    /// Be the official SDK's server
    MemoryPeer { work: Work },
    /// Be a2a-protocol-server
    PostgresPeer {
        #[arg(long)]
        database: String,
        #[arg(long)]
        pool: u32,
    },
    /// Be the command of a task that is to be canceled
    Job { watcher: SocketAddr },
}

#[derive(clap::Args)]
struct Settings {
    /// The duta binary
    duta: PathBuf,
    /// A directory on the disk that is to be measured
    scratch: PathBuf,
    /// The directory in which scripts/postgres has started a PostgreSQL
    postgres: PathBuf,
    /// What to measure; all of it by default. rest, grpc and the streams have no target
    #[arg(long, value_delimiter = ',')]
    work: Vec<Work>,
    /// The core for the servers
    #[arg(long, default_value_t = 0)]
    core: usize,
    #[arg(long, default_value = "256")]
    connections: NonZero<usize>,
    /// Tasks in each round, on a server that was just started
    #[arg(long, default_value = "200000")]
    tasks: NonZero<usize>,
    /// The length of a round of postgres, in place of --tasks
    #[arg(long, default_value = "10")]
    seconds: NonZero<u64>,
    #[arg(long, default_value = "5")]
    rounds: NonZero<u8>,
    /// Sizes of pool for a2a-protocol-server, which gets the fastest in a trial of each
    #[arg(long, value_delimiter = ',', default_value = "4,8,16,32,64,128")]
    peer_pools: Vec<NonZero<u32>>,
    /// How many cancels to time
    #[arg(long, default_value = "300")]
    cancels: NonZero<usize>,
    /// How many tasks the console looks through
    #[arg(long, default_value = "1000000")]
    stored: NonZero<usize>,
}

fn main() -> anyhow::Result<ExitCode> {
    match Mode::parse() {
        Mode::Compare(settings) => return compare(&settings),
        Mode::MemoryPeer { work } => peer::memory::serve(work)?,
        Mode::PostgresPeer { database, pool } => peer::postgres::serve(&database, pool)?,
        Mode::Job { watcher } => job::run(watcher)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn compare(settings: &Settings) -> anyhow::Result<ExitCode> {
    let postgres = Postgres::find(&settings.postgres)?;
    println!(
        "One 4 KiB write and sync takes {:.0} µs on this disk.",
        sync_micros(&settings.scratch)?
    );
    println!("{}", postgres.describe()?);

    let chosen = if settings.work.is_empty() { Work::value_variants() } else { &settings.work };
    let rates: Vec<_> = chosen.iter().copied().filter(|work| work.has_peer()).collect();
    let mut all_met = true;
    if !rates.is_empty() {
        all_met &= rate::compare(settings, &postgres, &rates)?;
    }
    if chosen.contains(&Work::Audit) {
        all_met &= audit::measure(settings)?;
    }
    if chosen.contains(&Work::Cancel) {
        all_met &= cancel::measure(settings, &postgres)?;
    }
    if chosen.contains(&Work::Console) {
        all_met &= console::measure(settings, &postgres)?;
    }
    Ok(if all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn sync_micros(directory: &Path) -> anyhow::Result<f64> {
    let mut file = tempfile::tempfile_in(directory)?;
    let syncs = (0..200).map(|_| {
        let start = Instant::now();
        file.write_all(&[1; 4096])?;
        file.sync_all().map(|()| start.elapsed().as_secs_f64() * 1e6)
    });
    Ok(syncs.collect::<Result<Figures, _>>()?.median())
}
