//! Whether the configuration is in force, how each source fares, and the recent traffic by skill and
//! by caller.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::State;
use duta_engine::metrics::Traffic;
use duta_engine::overload::SourceLoad;
use duta_types::{TaskState, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{AdminResult, AdminState, json};
use crate::{ServiceExt, SourceStatus};

/// How many of the busiest skills, and of the busiest callers, the console is given.
const MAX_ROWS: usize = 100;
/// How long `/status/current` waits for a reload, and how often it looks.
const RELOAD_WAIT: Duration = Duration::from_secs(15);
const RELOAD_POLL: Duration = Duration::from_millis(25);

/// The answer of `/status`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServerReport {
    /// Whether messages are accepted.
    pub is_ready: bool,
    /// When a reload was last tried.
    pub reloaded: Option<Timestamp>,
    /// Whether a change to the file has been loading for some seconds, and is not in force yet.
    pub is_reloading: bool,
    /// What of the configuration is not in force, and why.
    pub reload_failure: Option<String>,
    /// The keys whose changes are not in force until a restart.
    pub awaiting_restart: Vec<String>,
    /// The seconds that each `recent` covers.
    pub recent_seconds: u64,
    /// The sources of all agents.
    pub sources: Vec<SourceReport>,
}

/// How one source fares.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SourceReport {
    /// Its agent.
    pub agent: Arc<str>,
    /// What tells it from that agent's other sources.
    pub name: Arc<str>,
    /// Where it is.
    pub address: String,
    /// Its health in a word.
    pub state: SourceState,
    /// Why it has not loaded, or why the form that is served may not be its latest.
    pub problem: Option<String>,
    /// The calls that it has now.
    pub running: usize,
    /// The tasks that are queued for it.
    pub queued: usize,
    /// Its latest turns.
    pub recent: RecentTurns,
    /// How many of its replies have had each HTTP status.
    pub responses: BTreeMap<u16, u64>,
}

/// A source's health in a word. The first that is true of it counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceState {
    /// It has no skills to offer yet.
    NotLoaded,
    /// The calls of some caller fail fast.
    Down,
    /// Most of its recent turns have failed.
    Failing,
    /// It is served in its last good form.
    Stale,
    /// It has had no turn lately.
    Idle,
    /// It answers.
    Healthy,
}

/// The turns of the last few minutes.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RecentTurns {
    /// How many have ended.
    pub turns: u64,
    /// How many of those failed.
    pub failed: u64,
    /// How many calls were refused, and so had no turn.
    pub refused: u64,
    /// The median of their times, in seconds.
    pub p50: Option<f64>,
    /// The 95th percentile.
    pub p95: Option<f64>,
    /// The id of the task that failed last, however long ago.
    pub last_failed: Option<String>,
}

#[derive(Serialize)]
struct TrafficRow {
    agent: Option<Arc<str>>,
    name: String,
    recent: RecentTurns,
}

/// The status, once the server has tried all that its files hold now.
pub(super) async fn current_status(admin: AdminState) -> AdminResult {
    let last_read = || admin.service.state().shared.config_status.read().read;
    let asked = Instant::now();
    while last_read().is_some_and(|read| read < asked) && asked.elapsed() < RELOAD_WAIT {
        tokio::time::sleep(RELOAD_POLL).await;
    }
    status(admin).await
}

pub(super) async fn status(State(admin): AdminState) -> AdminResult {
    let engine = admin.service.engine();
    let config = admin.service.state().shared.config_status.read().clone();
    let is_reloading = config.is_reloading();
    let (breakdown, mut loads) =
        (engine.metrics().breakdown(), BTreeMap::from_iter(engine.source_loads()));
    let (traffic, mut sources) = (BTreeMap::from_iter(breakdown.sources), config.sources);
    // A source that a Rust program has added, or that is gone but for its calls, is known by those.
    let unlisted = loads.keys().filter(|(agent, name)| {
        !sources.iter().any(|listed| (&listed.agent, &listed.name) == (agent, name))
    });
    sources.extend(Vec::from_iter(unlisted.cloned().map(|(agent, name)| SourceStatus {
        agent,
        name,
        address: String::new(),
        is_loaded: true,
        problem: None,
    })));
    let sources = sources.into_iter().map(|source| {
        let key = (source.agent.clone(), source.name.clone());
        let recent = traffic.get(&key).map(RecentTurns::of).unwrap_or_default();
        SourceReport::of(source, loads.remove(&key).unwrap_or_default(), recent)
    });
    json(ServerReport {
        is_ready: engine.is_ready(),
        reloaded: config.reloaded,
        is_reloading,
        reload_failure: config.failure,
        awaiting_restart: config.awaiting_restart,
        recent_seconds: breakdown.window.as_secs(),
        sources: sources.collect(),
    })
}

pub(super) async fn traffic(State(admin): AdminState) -> AdminResult {
    let engine = admin.service.engine();
    let breakdown = engine.metrics().breakdown();
    let row = |agent, name, traffic| TrafficRow { agent, name, recent: RecentTurns::of(&traffic) };
    let skills = breakdown.skills.into_iter();
    let skills = skills.map(|((agent, id), traffic)| row(Some(agent), id.to_string(), traffic));
    let callers = breakdown.callers.into_iter().map(|(name, traffic)| row(None, name, traffic));
    json(json!({
        "skills": busiest(skills),
        "callers": busiest(callers),
        "wrongTries": engine.wrong_tries(),
    }))
}

fn busiest(rows: impl Iterator<Item = TrafficRow>) -> Vec<TrafficRow> {
    let calls = |row: &TrafficRow| row.recent.turns + row.recent.refused;
    let mut rows = Vec::from_iter(rows.filter(|row| calls(row) > 0));
    rows.sort_by_cached_key(|row| (Reverse(calls(row)), row.agent.clone(), row.name.clone()));
    rows.truncate(MAX_ROWS);
    rows
}

impl SourceReport {
    fn of(status: SourceStatus, load: SourceLoad, recent: RecentTurns) -> Self {
        let SourceStatus { agent, name, address, is_loaded, problem } = status;
        let states = [
            (!is_loaded, SourceState::NotLoaded),
            (load.is_down, SourceState::Down),
            (recent.failed * 2 > recent.turns, SourceState::Failing),
            (problem.is_some(), SourceState::Stale),
            (recent.turns == 0, SourceState::Idle),
        ];
        let state =
            states.into_iter().find(|(holds, _)| *holds).map_or(SourceState::Healthy, |it| it.1);
        let (running, queued, responses) = (load.calls.used, load.calls.waiting, load.responses);
        Self { agent, name, address, state, problem, running, queued, recent, responses }
    }
}

impl RecentTurns {
    fn of(traffic: &Traffic) -> Self {
        let recent = traffic.recent();
        Self {
            turns: recent.turns(),
            failed: recent.ended(TaskState::Failed),
            refused: recent.refused,
            p50: recent.times.quantile(0.5),
            p95: recent.times.quantile(0.95),
            last_failed: traffic.last_failed.map(|id| id.to_string()),
        }
    }
}
