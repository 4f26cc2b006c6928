//! Calls that ask for little, of tasks that hold much.

use std::time::Duration;

use super::crowd;
use crate::load::{Request, new_task};
use crate::mock::reports::{self, ROWS_PER_MIB};
use crate::trial::{NOISY, Trial};

/// 16 connections list, without their artifacts, eight tasks that each have a result of 30 MiB.
pub(super) fn large_lists(trial: &mut Trial<'_>) -> anyhow::Result<()> {
    let fetch = reports::fetch(30 * ROWS_PER_MIB, Duration::ZERO).with([NOISY]);
    for _ in 0..8 {
        new_task(trial.server.address, &fetch)?;
    }
    crowd(trial, Request::list(reports::PATH, 1), 16, usize::MAX)
}

/// 1,000 follow-ups to one task.
pub(super) fn many_turns(trial: &mut Trial<'_>) -> anyhow::Result<()> {
    let task = new_task(trial.server.address, &Request::incomplete("").with([NOISY]))?;
    crowd(trial, Request::incomplete(&task).without_history(), 1, 1000)
}
