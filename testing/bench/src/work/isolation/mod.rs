//! One caller or one API does its worst, within every limit, and another caller must not notice.

mod commands;
mod memory;
mod reads;
mod sources;
mod strangers;

use std::time::Duration;

use crate::Bench;
use crate::load::{Crowd, Request};
use crate::server::ECHO;
use crate::trial::{Case, NOISY, Skill, Trial, run_cases};

/// For how long a load goes on, unless it is done sooner.
const TIME: Duration = Duration::from_secs(6);

pub(super) const CASES: &[Case] = &[
    Case::new("large-replies", memory::large_replies),
    Case::new("large-recovery", memory::large_recovery),
    Case::new("large-requests", memory::large_requests).configured(ECHO),
    Case::new("unread-results", memory::unread_results),
    Case::new("hung-api", sources::hung_api),
    Case::new("slow-api", sources::slow_api),
    Case::new("busy-api", sources::busy_api),
    Case::new("queued-commands", commands::queue)
        .configured(commands::AGENT)
        .quietly_calling(Skill::Command),
    Case::new("idle-connections", strangers::idle_connections),
    Case::new("anonymous-calls", strangers::anonymous_calls).configured(strangers::PUBLIC),
    Case::new("large-lists", reads::large_lists),
    Case::new("many-turns", reads::many_turns),
];

pub(super) fn measure(bench: &Bench) -> anyhow::Result<()> {
    run_cases(bench, "A noisy caller beside a quiet one, in 1 GiB and 1,024 descriptors", CASES)
}

/// Has the noisy caller make these calls beside the quiet one. Refusing them all does not pass.
fn crowd(
    trial: &mut Trial<'_>,
    request: Request,
    connections: usize,
    calls_each: usize,
) -> anyhow::Result<()> {
    let crowd = Crowd { request: &request.with([NOISY]), connections, calls_each, time: TIME };
    let tally = trial.beside_quiet(|server| crowd.run(server))?;
    trial.expect_some("the noisy caller's calls that were served", tally.served.len());
    trial.note(tally);
    Ok(())
}
