//! A noisy caller's load on a small server, beside a quiet caller.
//!
//! In every case, Duta must stay up, and must serve the quiet caller without fail and nearly as fast
//! as a busy server does. A case that goes wrong misses its targets, and does not end the run.

mod baseline;
mod quiet;

use std::fmt::Display;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};

use crate::Bench;
use crate::figures::{Figures, heading, show};
use crate::load::{Request, Tally};
use crate::mock::reports::Reports;
use crate::score::Target::{self, AtLeast, AtMost};
use crate::server::{Caps, Server};
use baseline::Baseline;
pub(crate) use baseline::Baselines;
use quiet::Observed;

/// The header with which the noisy caller signs in.
pub(crate) const NOISY: &str = "x-api-key: noisy-0123456789abcdef";
const QUIET: &str = "x-api-key: quiet-0123456789abcdef";

const CONFIG: &str = "\
auth.api_keys = [
    { caller = 'noisy', key = 'noisy-0123456789abcdef' },
    { caller = 'quiet', key = 'quiet-0123456789abcdef' },
]
agents.cat.sources = [{ exec = ['cat'], read_only = true }]
";

/// Lets the quiet caller connect before the load begins.
const HEAD_START: Duration = Duration::from_millis(100);
/// The quiet caller goes on for this long at least, so that it has a 99th percentile.
const LEAST_TIME: Duration = Duration::from_secs(3);

pub(crate) struct Case {
    pub(crate) name: &'static str,
    load: fn(&mut Trial<'_>) -> anyhow::Result<()>,
    pub(crate) quiet: Skill,
    caps: Caps,
    config: &'static str,
}

/// A small call, which blocks.
#[derive(Clone, Copy)]
pub(crate) enum Skill {
    Api,
    Command,
}

/// One run of a case.
pub(crate) struct Trial<'a> {
    bench: &'a Bench,
    pub(crate) case: &'a Case,
    pub(crate) server: Server,
    pub(crate) reports: Reports,
    /// How many calls of the quiet caller's skill the server can serve in a second.
    pub(crate) peak_rate: f64,
    observed: Observed,
    notes: Vec<String>,
}

/// Runs those of the cases that were asked for, and prints their table.
pub(crate) fn run_cases(bench: &Bench, title: &str, cases: &[Case]) -> anyhow::Result<()> {
    let named = &bench.settings.case;
    let is_chosen = |case: &&Case| named.is_empty() || named.iter().any(|name| name == case.name);
    for (at, case) in cases.iter().filter(is_chosen).enumerate() {
        if at == 0 {
            let (quiet, p99) = ("The quiet calls", "Their 99th percentile (slowest)");
            heading(title, &["Case", "The load", quiet, p99, "Pings (slowest)", "Peak memory"]);
        }
        let baseline = Baseline::of(bench, case.quiet)?;
        match Trial::start(bench, case) {
            Ok(mut trial) => _ = trial.run(Some(baseline))?,
            Err(error) => {
                println!("| {} | **not run**: {error} | | | | |", case.name);
                bench.scores.judge(format!("{}: failures to start", case.name), 1.0, AtMost(0.0));
            }
        }
    }
    Ok(())
}

impl Case {
    pub(crate) const fn new(
        name: &'static str,
        load: fn(&mut Trial<'_>) -> anyhow::Result<()>,
    ) -> Self {
        Self { name, load, quiet: Skill::Api, caps: Caps::Small, config: "" }
    }

    pub(crate) const fn quietly_calling(self, quiet: Skill) -> Self {
        Self { quiet, ..self }
    }

    pub(crate) const fn uncapped(self) -> Self {
        Self { caps: Caps::None, ..self }
    }

    /// Adds these lines to the server's configuration.
    pub(crate) const fn configured(self, config: &'static str) -> Self {
        Self { config, ..self }
    }
}

impl Skill {
    pub(crate) fn request(self) -> Request {
        let text = r#"{"text":"hello @"}"#;
        match self {
            Self::Api => Request::api("track0"),
            Self::Command => Request::send("/cat", text).expecting(text, 2),
        }
    }
}

impl<'a> Trial<'a> {
    fn start(bench: &'a Bench, case: &'a Case) -> anyhow::Result<Self> {
        let reports = Reports::start()?;
        let config = [CONFIG, &bench.mocks.api_agent(), &reports.agent(), case.config].concat();
        Ok(Self {
            bench,
            case,
            server: bench.duta_under(case.caps, bench.directory()?, &config)?,
            reports,
            peak_rate: f64::NAN,
            observed: Observed::default(),
            notes: Vec::new(),
        })
    }

    /// Prints a row, judges it, and returns the quiet caller's 99th percentile in milliseconds.
    fn run(&mut self, baseline: Option<Baseline>) -> anyhow::Result<f64> {
        self.peak_rate = baseline.map_or(f64::NAN, |it| it.peak_rate);
        let ended = (self.case.load)(self);
        let death = self.server.exit_status()?.filter(|status| !status.success());
        match (death, ended) {
            (Some(status), _) => self.note(format!("**Duta died**, with {status}")),
            (None, Err(error)) => {
                self.note(format!("**cut short**: {:.200}", error.to_string()));
                self.expect_none("steps that could not be taken", 1);
            }
            (None, Ok(())) => {}
        }

        let Observed { calls, pings, peak_memory, .. } = &self.observed;
        let p99 = millis(calls, Figures::p99);
        let [slowest, ping] = [calls, pings].map(|it| show(millis(it, Figures::greatest)));
        println!(
            "| {} | {} | {calls} | {} ms ({slowest}) | {pings} ({ping} ms) | {} MiB |",
            self.case.name,
            self.notes.join("; "),
            show(p99),
            show(*peak_memory),
        );
        self.expect_none("deaths", usize::from(death.is_some()));
        self.expect_none("the quiet caller's failures", calls.unserved() + pings.unserved());
        if let Some(baseline) = baseline {
            let what = "the quiet caller's 99th percentile ÷ that at 80% load";
            self.judge(what, p99 / baseline.p99_millis, AtMost(3.0));
        }
        Ok(p99)
    }

    /// Runs `load` while the quiet caller makes its calls. It is an error if Duta has died by then.
    pub(crate) fn beside_quiet<T: Send>(
        &mut self,
        load: impl FnOnce(SocketAddr) -> T + Send,
    ) -> anyhow::Result<T> {
        let (address, is_over, start) =
            (self.server.address, AtomicBool::new(false), Instant::now());
        let result = std::thread::scope(|scope| {
            let (observed, process) = (&mut self.observed, self.server.process());
            let (skill, is_over) = (self.case.quiet, &is_over);
            scope.spawn(move || observed.watch(address, process, skill, is_over));
            std::thread::sleep(HEAD_START);
            let result = scope.spawn(move || load(address)).join();
            std::thread::sleep(LEAST_TIME.saturating_sub(start.elapsed()));
            is_over.store(true, Ordering::Relaxed);
            result.map_err(|_| anyhow!("the load panicked"))
        });
        self.observed.time += start.elapsed();
        ensure!(self.server.exit_status()?.is_none(), "Duta died");
        result
    }

    /// How many of the quiet caller's calls were served in a second.
    pub(crate) fn quiet_rate(&self) -> f64 {
        self.observed.calls.served.len() as f64 / self.observed.time.as_secs_f64()
    }

    pub(crate) fn kill_and_restart(&mut self) -> anyhow::Result<()> {
        self.bench.kill_and_restart(&mut self.server, self.case.caps)
    }

    /// Adds to what the row says of the load.
    pub(crate) fn note(&mut self, what: impl Display) {
        self.notes.push(what.to_string());
    }

    pub(crate) fn judge(&self, what: &str, measured: f64, target: Target) {
        self.bench.scores.judge(format!("{}: {what}", self.case.name), measured, target);
    }

    pub(crate) fn expect_none(&self, what: &str, count: usize) {
        self.judge(what, count as f64, AtMost(0.0));
    }

    pub(crate) fn expect_some(&self, what: &str, count: usize) {
        self.judge(what, count as f64, AtLeast(1.0));
    }
}

/// A figure of the calls that were served, which is not a number if none was.
fn millis(tally: &Tally, figure: fn(&Figures) -> f64) -> f64 {
    if tally.served.is_empty() { f64::NAN } else { figure(&Figures::millis(&tally.served)) }
}
