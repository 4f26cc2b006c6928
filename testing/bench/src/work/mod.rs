//! What can be measured. Each work prints its tables, and puts its figures on the scorecard.

mod audit;
mod cancel;
mod commands;
mod console;
mod durable;
mod features;
mod gateway;
mod growth;
mod isolation;
mod latency;
mod overload;
mod partners;
mod scale;
mod search;
mod sends;
mod soak;
mod streams;

use clap::ValueEnum;

use crate::{Bench, Settings};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Work {
    /// Blocking sends on a full store, by JSON-RPC and HTTP+JSON, with effects and with sign-in
    Sends,
    /// The same by gRPC
    Grpc,
    /// Sends whose events are streamed
    Streamed,
    /// Beside a2a-protocol-server on SQLite
    Sqlite,
    /// Beside it on PostgreSQL
    Postgres,
    /// One connection
    Latency,
    /// Many chunks, many subscribers and idle streams
    Streams,
    /// Reading, starting and memory, as the store grows
    Scale,
    /// One caller or one API does its worst, beside a quiet caller
    Isolation,
    /// Four times the load that can be served
    Overload,
    /// Calls of an API, beside nginx
    Gateway,
    /// The same as MCP tools, beside FastMCP
    Tools,
    /// The same on the runtime of several threads
    Threads,
    /// The same through each binding, and with each feature
    Features,
    /// Exporting and verifying the audit trail, a backup, and `duta send`
    Commands,
    /// A thousand partners of Microsoft Graph, and the cost of shaping a result
    Partners,
    /// How well search finds a skill, beside FastMCP's, and how fast
    Search,
    /// Inputs of ten times the usual size
    Growth,
    /// What the audit trail costs
    Audit,
    /// A cancel through another replica
    Cancel,
    /// The console's lists
    Console,
    /// Half an hour of load, with purging
    Soak,
}

impl Work {
    pub(crate) fn chosen(settings: &Settings) -> Vec<Self> {
        match settings.work.as_slice() {
            [] if !settings.case.is_empty() => vec![Self::Isolation, Self::Overload],
            [] => Self::value_variants().iter().copied().filter(|it| *it != Self::Soak).collect(),
            named => named.to_vec(),
        }
    }

    pub(crate) fn measure(self, bench: &Bench) -> anyhow::Result<()> {
        match self {
            Self::Sends => sends::in_json(bench),
            Self::Grpc => sends::in_grpc(bench),
            Self::Streamed => sends::streamed(bench),
            Self::Sqlite => durable::on_sqlite(bench),
            Self::Postgres => durable::on_postgres(bench),
            Self::Latency => latency::measure(bench),
            Self::Streams => streams::measure(bench),
            Self::Scale => scale::measure(bench),
            Self::Isolation => isolation::measure(bench),
            Self::Overload => overload::measure(bench),
            Self::Gateway => gateway::beside_a_proxy(bench),
            Self::Tools => gateway::as_tools(bench),
            Self::Threads => gateway::on_two_cores(bench),
            Self::Features => features::measure(bench),
            Self::Commands => commands::measure(bench),
            Self::Partners => partners::measure(bench),
            Self::Search => search::measure(bench),
            Self::Growth => growth::measure(bench),
            Self::Audit => audit::measure(bench),
            Self::Cancel => cancel::measure(bench),
            Self::Console => console::measure(bench),
            Self::Soak => soak::measure(bench),
        }
    }
}

pub(crate) fn case_names() -> impl Iterator<Item = &'static str> {
    isolation::CASES.iter().chain(overload::CASES).map(|case| case.name)
}
