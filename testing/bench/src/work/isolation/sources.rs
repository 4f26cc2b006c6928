//! An API that hangs, is slow, or asks for a pause. The quiet caller uses a healthy one.

use std::time::Duration;

use super::{TIME, crowd};
use crate::load::{Crowd, flood};
use crate::mock::reports;
use crate::score::Target::AtMost;
use crate::trial::{NOISY, Skill, Trial};

/// The default of a source's `max_calls`.
const MAX_CALLS: f64 = 256.0;

/// The noisy caller tries 3,000 times, and must then still be served by a healthy agent.
pub(super) fn hung_api(trial: &mut Trial<'_>) -> anyhow::Result<()> {
    let hung = reports::submit(1, Duration::from_secs(3600)).with([NOISY]);
    let request = &Skill::Api.request().with([NOISY]);
    let healthy = Crowd { request, connections: 1, calls_each: 100, time: Duration::from_secs(3) };
    let (tries, healthy) =
        trial.beside_quiet(|server| (flood(server, &hung, 500.0, TIME), healthy.run(server)))?;
    trial.note(format!("{tries}; then on a healthy agent {healthy}"));
    trial.expect_none("the noisy caller's failures on a healthy agent", healthy.unserved());
    judge_calls_at_once(trial);
    Ok(())
}

/// 1,800 calls at once, each of which takes the API a second.
pub(super) fn slow_api(trial: &mut Trial<'_>) -> anyhow::Result<()> {
    crowd(trial, reports::fetch(1, Duration::from_secs(1)), 1800, 1)?;
    judge_calls_at_once(trial);
    Ok(())
}

/// The API answers with a 429 and `Retry-After` for the first half of the time.
pub(super) fn busy_api(trial: &mut Trial<'_>) -> anyhow::Result<()> {
    let request = reports::busy().with([NOISY]);
    let tally = trial.beside_quiet(|server| flood(server, &request, 100.0, TIME))?;
    let early = trial.reports.api.early_calls();
    trial.note(format!("{tally}; {early} reached the API too early"));
    trial.expect_none("calls that ignored `Retry-After`", early);
    trial.expect_some("calls that were served after it", tally.served.len());
    Ok(())
}

fn judge_calls_at_once(trial: &mut Trial<'_>) {
    let api = &trial.reports.api;
    let (calls, connections) = (api.calls.most_at_once(), api.connections.most_at_once());
    trial.note(format!("the API had {calls} calls and {connections} connections at once"));
    trial.judge("calls at once at the API", calls as f64, AtMost(MAX_CALLS));
    // A pool may dial while a connection is on its way back to it.
    trial.judge(
        "connections to the API ÷ `max_calls`",
        connections as f64 / MAX_CALLS,
        AtMost(1.1),
    );
}
