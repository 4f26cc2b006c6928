//! Bodies, replies and reads that are each within their limit, and together fill the memory.

use std::thread::sleep;
use std::time::Duration;

use super::{TIME, crowd};
use crate::load::{Crowd, Request, ask, hold_open, new_task};
use crate::mock::reports::{self, ROWS_PER_MIB};
use crate::trial::{NOISY, Trial};

const ROWS: usize = 30 * ROWS_PER_MIB;

/// 40 replies of 30 MiB.
pub(super) fn large_replies(trial: &mut Trial<'_>) -> anyhow::Result<()> {
    crowd(trial, reports::fetch(ROWS, Duration::ZERO), 40, 1)
}

/// A kill while 100 such replies are awaited, so that the next start finds them all to do.
pub(super) fn large_recovery(trial: &mut Trial<'_>) -> anyhow::Result<()> {
    let delay = Duration::from_secs(1);
    let request = &reports::submit(ROWS, delay).with([NOISY]);
    let crowd = Crowd { request, connections: 100, calls_each: 1, time: delay / 2 };
    let accepted = crowd.run(trial.server.address).served.len();
    sleep(delay / 4);
    let called = trial.reports.api.calls.total();
    trial.note(format!("{accepted} tasks at the kill, of which {called} had called the API"));
    trial.kill_and_restart()?;
    trial.beside_quiet(|_| sleep(TIME))?;

    let filter = r#"{"status":"TASK_STATE_COMPLETED","pageSize":1}"#.to_owned();
    let list = Request::rpc(reports::PATH, "ListTasks", [filter]).with([NOISY]);
    let completed = ask(trial.server.address, &list)?["result"]["totalSize"].as_u64().unwrap_or(0);
    trial.note(format!("{completed} completed after it"));
    trial.expect_some("tasks that completed after the restart", completed as usize);
    Ok(())
}

/// 200 requests of 9 MiB.
pub(super) fn large_requests(trial: &mut Trial<'_>) -> anyhow::Result<()> {
    let part = format!(r#"{{"text":"{}"}}"#, "x".repeat(9 << 20));
    crowd(trial, Request::send("/echo", &part), 200, 1)
}

/// 200 connections ask for one result of 30 MiB, and never read it.
pub(super) fn unread_results(trial: &mut Trial<'_>) -> anyhow::Result<()> {
    let task = new_task(trial.server.address, &reports::fetch(ROWS, Duration::ZERO).with([NOISY]))?;
    let request = Request::get_task(reports::PATH, &task).with([NOISY]);
    let held = trial.beside_quiet(|server| hold_open(server, Some(&request), 200, TIME))?;
    trial.note(format!("{held} requests sent"));
    Ok(())
}
