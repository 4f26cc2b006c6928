//! Measures Duta beside other servers, and judges it by its targets. Run it with `scripts/bench`.

mod chart;
mod document;
mod figures;
mod load;
mod mock;
mod peer;
mod postgres;
mod process;
mod race;
mod score;
mod server;
mod stock;
mod trial;
mod work;

use std::net::SocketAddr;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::Parser;
use clap::builder::PossibleValuesParser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use document::Document;
use mock::Mocks;
use mock::depot::ReplySize;
use peer::Peer;
use postgres::Postgres;
use score::Scorecard;
use stock::Stocks;
use trial::Baselines;
use work::Work;

/// The peers get the allocator that Duta has.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
enum Mode {
    /// Measure, and fail if a target is missed
    Compare(Box<Settings>),
    /// Be one of the servers that Duta is measured beside
    #[command(subcommand)]
    Peer(Peer),
    /// Be the command of a task that is to be canceled
    Job { watcher: SocketAddr },
}

#[derive(clap::Args)]
struct Settings {
    /// The duta binary
    duta: PathBuf,
    /// A directory on the disk that is to be measured
    scratch: PathBuf,
    /// The directory in which scripts/postgres has started a PostgreSQL, for the works that need one
    postgres: Option<PathBuf>,
    /// What to measure. By default, all but the soak
    #[arg(long, value_delimiter = ',')]
    work: Vec<Work>,
    /// Run only these cases of the works `isolation` and `overload`
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(work::case_names()))]
    case: Vec<String>,
    /// The sizes of the API's reply, for the works `gateway`, `tools` and `threads`
    #[arg(long, value_delimiter = ',', default_value = "row,page,large")]
    replies: Vec<ReplySize>,
    /// Time only the rows of the work `features` whose names have this text
    #[arg(long)]
    feature: Option<String>,
    /// Where to write the chart, as SVG
    #[arg(long)]
    chart: Option<PathBuf>,
    /// The core for the servers
    #[arg(long, default_value_t = 0)]
    core: usize,
    #[arg(long, default_value_t = 256)]
    connections: usize,
    /// How often the servers of a comparison take turns
    #[arg(long, default_value = "11")]
    rounds: NonZero<usize>,
    /// The length of each turn
    #[arg(long, default_value = "1")]
    seconds: NonZero<u64>,
    /// How many tasks a full store has
    #[arg(long, default_value = "1000000")]
    stored: NonZero<usize>,
    /// Sizes of pool for a2a-protocol-server, which gets the fastest in a trial of each
    #[arg(long, value_delimiter = ',', default_value = "4,8,16,32,64")]
    peer_pools: Vec<NonZero<u32>>,
    /// How many cancels to time
    #[arg(long, default_value = "200")]
    cancels: NonZero<usize>,
    /// The documents on which search is scored. The last three are held out from tuning
    #[arg(long, value_delimiter = ',', default_value = "gitea,github,stripe,jira,slack")]
    documents: Vec<Document>,
    /// The length of the soak
    #[arg(long, default_value = "30")]
    soak_minutes: NonZero<u32>,
}

/// What every measurement has at hand.
struct Bench {
    settings: Settings,
    postgres: Option<Postgres>,
    mocks: Mocks,
    stocks: Stocks,
    baselines: Baselines,
    scores: Scorecard,
}

impl Bench {
    fn postgres(&self) -> anyhow::Result<&Postgres> {
        self.postgres.as_ref().context("this work needs a PostgreSQL; run it with scripts/bench")
    }
}

impl Settings {
    fn turn(&self) -> Duration {
        Duration::from_secs(self.seconds.get())
    }
}

fn main() -> anyhow::Result<ExitCode> {
    match Mode::parse() {
        Mode::Compare(settings) => return compare(*settings),
        Mode::Peer(peer) => peer.serve()?,
        Mode::Job { watcher } => mock::job::run(watcher)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn compare(settings: Settings) -> anyhow::Result<ExitCode> {
    // The servers inherit it.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    let postgres = settings.postgres.as_deref().map(Postgres::find).transpose()?;
    if let Some(postgres) = &postgres {
        println!("{}", postgres.describe()?);
    }
    let bench = Bench {
        settings,
        postgres,
        mocks: Mocks::start()?,
        stocks: Stocks::default(),
        baselines: Baselines::default(),
        scores: Scorecard::default(),
    };

    for work in Work::chosen(&bench.settings) {
        work.measure(&bench)?;
    }
    bench.scores.print();
    if let Some(path) = &bench.settings.chart {
        std::fs::write(path, chart::draw(&bench.scores.pairs()))?;
    }
    Ok(if bench.scores.all_met() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
