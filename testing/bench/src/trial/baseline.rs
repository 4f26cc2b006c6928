//! What a server can serve, and what the quiet caller sees when it is busy and not overloaded.

use std::cell::OnceCell;
use std::time::Duration;

use super::{Case, NOISY, Skill, Trial};
use crate::Bench;
use crate::figures::show;
use crate::load::{Crowd, flood};
use crate::score::Target::AtLeast;

const SHARE_OF_PEAK: f64 = 0.8;
const PEAK_TIME: Duration = Duration::from_secs(3);
const STEADY_TIME: Duration = Duration::from_secs(6);
/// Lets the calls end that were under way at the peak.
const REST: Duration = Duration::from_millis(500);

/// One for each skill, measured when it is first needed.
#[derive(Default)]
pub(crate) struct Baselines([OnceCell<Baseline>; 2]);

/// A figure is not a number if the server failed before it was measured, and then meets no target.
#[derive(Clone, Copy)]
pub(super) struct Baseline {
    pub(super) peak_rate: f64,
    pub(super) p99_millis: f64,
}

impl Baseline {
    pub(super) fn of(bench: &Bench, skill: Skill) -> anyhow::Result<Self> {
        let cell = &bench.baselines.0[skill as usize];
        if let Some(baseline) = cell.get() {
            return Ok(*baseline);
        }
        let name = match skill {
            Skill::Api => "An API at 80% of its peak",
            Skill::Command => "A command at 80% of its peak",
        };
        let case = Case::new(name, steady_load).quietly_calling(skill);
        let mut trial = Trial::start(bench, &case)?;
        let p99_millis = trial.run(None)?;
        Ok(*cell.get_or_init(|| Self { peak_rate: trial.peak_rate, p99_millis }))
    }
}

fn steady_load(trial: &mut Trial<'_>) -> anyhow::Result<()> {
    let request = &trial.case.quiet.request().with([NOISY]);
    let connections = trial.bench.settings.connections;
    let crowd = Crowd { request, connections, calls_each: usize::MAX, time: PEAK_TIME };
    let peak = crowd.run(trial.server.address).served.len() as f64 / PEAK_TIME.as_secs_f64();
    trial.peak_rate = peak;
    trial.note(format!("The peak is {}/s", show(peak)));
    std::thread::sleep(REST);
    let tally = trial.beside_quiet(|at| flood(at, request, SHARE_OF_PEAK * peak, STEADY_TIME))?;
    // A server that falls behind here would set a standard that is too easy to meet.
    let due = SHARE_OF_PEAK * peak * STEADY_TIME.as_secs_f64();
    trial.judge("served ÷ due", tally.served.len() as f64 / due, AtLeast(0.98));
    trial.note(tally);
    Ok(())
}
