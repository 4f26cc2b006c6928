//! Servers that take turns under the same load.

use std::fmt::Display;
use std::time::{Duration, Instant};

use crate::Bench;
use crate::figures::{Figures, heading, interleave, show};
use crate::load::{Call, Length, Load};
use crate::process::Process;
use crate::server::Server;

/// Lets a server open its connections and fill its caches, before it is first timed.
const WARM_UP: Duration = Duration::from_millis(500);

/// A server, and what it is to be asked.
pub(crate) struct Runner<'a> {
    name: String,
    server: &'a Server,
    call: Call,
    database: Option<Process>,
}

/// How a runner did, in all its turns.
pub(crate) struct Record(Vec<Turn>);

struct Turn {
    rate: f64,
    cpu_micros: f64,
    database_micros: f64,
    p99_millis: f64,
}

impl<'a> Runner<'a> {
    pub(crate) fn new(name: impl Display, server: &'a Server, call: Call) -> Self {
        Self { name: name.to_string(), server, call, database: None }
    }

    /// Counts the CPU of its database too.
    pub(crate) fn with_database(self, database: Process) -> Self {
        Self { database: Some(database), ..self }
    }

    fn turn(&self, connections: usize, time: Duration) -> anyhow::Result<Turn> {
        let cpu_times = || {
            let database = self.database.map(Process::cpu_time).transpose()?;
            anyhow::Ok([self.server.process().cpu_time()?, database.unwrap_or_default()])
        };
        let load = Load { call: &self.call, connections, length: Length::Time(time) };
        let (before, start) = (cpu_times()?, Instant::now());
        let latencies = load.run(self.server.address)?;
        let (elapsed, after, calls) = (start.elapsed(), cpu_times()?, latencies.len() as f64);
        let per_call = |at: usize| after[at].saturating_sub(before[at]).as_secs_f64() * 1e6 / calls;
        Ok(Turn {
            rate: calls / elapsed.as_secs_f64(),
            cpu_micros: per_call(0),
            database_micros: per_call(1),
            p99_millis: Figures::millis(&latencies).p99(),
        })
    }

    /// Its rate in one turn.
    pub(crate) fn trial(&self, connections: usize, time: Duration) -> anyhow::Result<f64> {
        self.turn(connections, WARM_UP).and_then(|_| Ok(self.turn(connections, time)?.rate))
    }

    fn print(&self, record: &Record) {
        let database = show(record.of(|turn| turn.database_micros).median());
        println!(
            "| {} | {} | {} µs{} | {} ms |",
            self.name,
            record.of(|turn| turn.rate),
            show(record.cpu_micros()),
            self.database.map(|_| format!(", and {database} µs in PostgreSQL")).unwrap_or_default(),
            show(record.of(|turn| turn.p99_millis).median()),
        );
    }
}

impl Record {
    pub(crate) fn rate(&self) -> f64 {
        self.of(|turn| turn.rate).median()
    }

    pub(crate) fn cpu_micros(&self) -> f64 {
        self.of(|turn| turn.cpu_micros).median()
    }

    fn of(&self, figure: fn(&Turn) -> f64) -> Figures {
        self.0.iter().map(figure).collect()
    }
}

/// Runs the rounds, and prints their table.
pub(crate) fn race<const N: usize>(
    Bench { settings, .. }: &Bench,
    title: &str,
    connections: usize,
    runners: [Runner<'_>; N],
) -> anyhow::Result<[Record; N]> {
    interleave(1, &runners, |runner| runner.turn(connections, WARM_UP))?;
    let turn = |runner: &Runner<'_>| runner.turn(connections, settings.turn());
    let mut turns = interleave(settings.rounds.get(), &runners, turn)?;
    let records = std::array::from_fn(|at| Record(std::mem::take(&mut turns[at])));
    heading(
        &format!("{title}, on {connections} connections"),
        &["Server", "Per second, median (range)", "CPU for each", "99th percentile"],
    );
    runners.iter().zip(&records).for_each(|(runner, record)| runner.print(record));
    Ok(records)
}
