//! One caller queues 500 commands with effects. Then the server is killed, and then drained.

use std::collections::HashSet;
use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::load::{Crowd, Request, Tally, ask};
use crate::trial::{NOISY, Trial};

/// The command notes its task, works for a second, and then waits for as long as `hold` exists.
pub(super) const AGENT: &str = "agents.slow.sources = [{ exec = ['sh', '-c', \
    'echo $DUTA_TASK_ID >> started; sleep 1; while [ -e hold ]; do sleep 0.5; done'] }]\n";
const PATH: &str = "/slow";

/// A little longer than a command that is not held.
const SETTLING: Duration = Duration::from_millis(1300);

pub(super) fn queue(trial: &mut Trial<'_>) -> anyhow::Result<()> {
    let tally = trial.beside_quiet(|server| submit(server, 500))?;
    trial.note(tally);
    // With every slot held, no task is between being marked as working and starting its command.
    fs::write(file(trial, "hold"), "")?;
    kill(trial)?;
    drain(trial)
}

fn kill(trial: &mut Trial<'_>) -> anyhow::Result<()> {
    let before: HashSet<String> = started_once_settled(trial)?.into_iter().collect();
    trial.kill_and_restart()?;
    let after = started_once_settled(trial)?;
    let unknown = told_outcome_unknown(trial.server.address)?;
    let misled = unknown.iter().filter(|task| !before.contains(*task)).count();
    let distinct = HashSet::<_>::from_iter(&after).len();
    let resumed = distinct - before.len();
    trial.note(format!(
        "after a kill, {resumed} started and {misled} were wrongly told \"unknown\""
    ));
    trial.expect_none("tasks that never started and are told \"outcome unknown\"", misled);
    trial.expect_some("queued tasks that started after the kill", resumed);
    trial.expect_none("commands that ran twice", after.len() - distinct);
    Ok(())
}

fn drain(trial: &mut Trial<'_>) -> anyhow::Result<()> {
    // There must be a queue, whatever the kill has left of the first one.
    submit(trial.server.address, 200);
    let (before, hold) = (started_once_settled(trial)?.len(), file(trial, "hold"));
    trial.server.drain(|| {
        // The slots become free only once the server has surely seen the signal.
        sleep(Duration::from_millis(200));
        Ok(fs::remove_file(hold)?)
    })?;
    let more = started(trial)?.len() - before;
    trial.note(format!("a drain started {more}"));
    trial.expect_none("commands that a drain started", more);
    Ok(())
}

fn submit(server: SocketAddr, tasks: usize) -> Tally {
    let request = &Request::submit(PATH, r#"{"text":"go"}"#).with([NOISY]);
    Crowd { request, connections: 20, calls_each: tasks / 20, time: SETTLING }.run(server)
}

fn started_once_settled(trial: &Trial<'_>) -> anyhow::Result<Vec<String>> {
    loop {
        let before = started(trial)?;
        sleep(SETTLING);
        if started(trial)? == before {
            return Ok(before);
        }
    }
}

/// The task of each command that has started.
fn started(trial: &Trial<'_>) -> anyhow::Result<Vec<String>> {
    Ok(fs::read_to_string(file(trial, "started"))?.lines().map(str::to_owned).collect())
}

fn told_outcome_unknown(server: SocketAddr) -> anyhow::Result<Vec<String>> {
    let (mut tasks, mut token) = (Vec::new(), String::new());
    loop {
        let params = json!({ "status": "TASK_STATE_FAILED", "pageSize": 100, "pageToken": token });
        let list = Request::rpc(PATH, "ListTasks", [params.to_string()]).with([NOISY]);
        let page = ask(server, &list.expecting(r#""result""#, 1))?["result"].take();
        let unknown = (page["tasks"].as_array().into_iter().flatten())
            .filter(|task| task["status"].to_string().contains("outcome is unknown"));
        tasks.extend(unknown.filter_map(|task| task["id"].as_str().map(str::to_owned)));
        match page["nextPageToken"].as_str() {
            None | Some("") => return Ok(tasks),
            Some(next) => next.clone_into(&mut token),
        }
    }
}

fn file(trial: &Trial<'_>, name: &str) -> PathBuf {
    trial.server.directory.path().join(name)
}
