//! Calls that come four times as fast as they can be served, and do not slow down when refused.
//! The quiet caller calls the same skill.

use std::time::Duration;

use crate::Bench;
use crate::figures::{Figures, show};
use crate::load::{Tally, flood};
use crate::score::Target::{AtLeast, AtMost};
use crate::trial::{Case, NOISY, Skill, Trial, run_cases};

const TIMES: f64 = 4.0;
const TIME: Duration = Duration::from_secs(8);

pub(super) const CASES: &[Case] = &[
    Case::new("api-flood", once),
    Case::new("api-flood-uncapped", twice).uncapped(),
    Case::new("command-flood", once).quietly_calling(Skill::Command),
    Case::new("command-flood-uncapped", twice).quietly_calling(Skill::Command).uncapped(),
];

pub(super) fn measure(bench: &Bench) -> anyhow::Result<()> {
    run_cases(bench, "Four times the load that can be served", CASES)
}

fn once(trial: &mut Trial<'_>) -> anyhow::Result<()> {
    let tally = overload(trial)?;
    judge(trial, &tally);
    Ok(())
}

/// With descriptors for all the flood's connections. A second flood must take no more memory.
fn twice(trial: &mut Trial<'_>) -> anyhow::Result<()> {
    overload(trial)?;
    let first = trial.server.process().peak_memory()?;
    let tally = overload(trial)?;
    judge(trial, &tally);
    let growth = trial.server.process().peak_memory()? / first;
    trial.judge("memory ÷ that of a first flood", growth, AtMost(1.25));
    Ok(())
}

fn overload(trial: &mut Trial<'_>) -> anyhow::Result<Tally> {
    let (request, rate) = (trial.case.quiet.request().with([NOISY]), TIMES * trial.peak_rate);
    trial.beside_quiet(|server| flood(server, &request, rate, TIME))
}

fn judge(trial: &mut Trial<'_>, tally: &Tally) {
    let served = per_second(tally.served.len()) + trial.quiet_rate();
    let wait = match tally.refused.as_slice() {
        [] => f64::INFINITY,
        refused => Figures::millis(refused).median(),
    };
    trial.note(tally);
    trial.note(format!("{}/s of a peak of {}/s", show(served), show(trial.peak_rate)));
    trial.note(format!("the median refusal took {} ms", show(wait)));
    trial.judge("served ÷ peak", served / trial.peak_rate, AtLeast(0.8));
    trial.judge("median ms to a refusal", wait, AtMost(50.0));
    trial.expect_none("calls that were taken and failed", tally.failed);
}

fn per_second(calls: usize) -> f64 {
    calls as f64 / TIME.as_secs_f64()
}
