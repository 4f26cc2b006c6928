//! What somebody with no key can do.

use std::path::Path;

use super::TIME;
use crate::figures::show;
use crate::load::{Request, flood, hold_open};
use crate::score::Target::AtMost;
use crate::trial::Trial;

pub(super) const PUBLIC: &str = "\
auth.public = true
limits.max_anonymous_stored = '8 MiB'
agents.private = { public = false, sources = [{ echo = true }] }
";
const MAX_STORED_MIB: f64 = 8.0;

/// 3,000 connections that send nothing.
pub(super) fn idle_connections(trial: &mut Trial<'_>) -> anyhow::Result<()> {
    let held = trial.beside_quiet(|server| hold_open(server, None, 3000, TIME))?;
    trial.note(format!("{held} connections made"));
    Ok(())
}

/// The 120 calls that one address may make in a minute, each as large as it may be, to a skill that
/// needs sign-in.
pub(super) fn anonymous_calls(trial: &mut Trial<'_>) -> anyhow::Result<()> {
    let part = format!(r#"{{"text":"@{}"}}"#, "x".repeat(250 << 10));
    let request = Request::tries("/private", [part]).expecting("TASK_STATE_AUTH_REQUIRED", 1);
    let tally = trial.beside_quiet(|server| flood(server, &request, 20.0, TIME))?;
    // A clean stop empties the write-ahead log.
    trial.server.drain(|| Ok(()))?;
    let stored = bytes_in(trial.server.directory.path())? as f64 / f64::from(1 << 20);
    trial.note(format!("{tally}; the store has {} MiB", show(stored)));
    trial.expect_some("anonymous calls that were served", tally.served.len());
    // The store also has its indexes, the audit trail and the quiet caller's tasks.
    trial.judge("the store's size ÷ `max_anonymous_stored`", stored / MAX_STORED_MIB, AtMost(1.5));
    Ok(())
}

fn bytes_in(path: &Path) -> std::io::Result<u64> {
    if path.is_dir() {
        path.read_dir()?.map(|entry| bytes_in(&entry?.path())).sum()
    } else {
        Ok(path.metadata()?.len())
    }
}
