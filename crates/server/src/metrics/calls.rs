//! Calls, by agent and operation. Each series has a fixed place, so no caller can add one, and
//! counting a call neither allocates nor hashes.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use duta_engine::oversight::{Histogram, Spread};
use duta_types::{ErrorKind, Operation};

use crate::binding::Report;

/// A place for each operation, after one for calls that got no further or are MCP's own.
const OPERATIONS: usize = 2 + Operation::GetExtendedAgentCard as usize;
const REASONS: usize = 1 + ErrorKind::Unavailable as usize;

pub(crate) struct Calls {
    /// By name. The first has none, and takes the calls that reached no agent.
    agents: Vec<(Arc<str>, [OnceLock<Series>; OPERATIONS])>,
    refusals: [OnceLock<(ErrorKind, AtomicU64)>; REASONS],
}

struct Series {
    operation: &'static str,
    times: Histogram,
    refused: AtomicU64,
}

/// One series, as it stands.
pub(super) struct Reading {
    pub(super) agent: Arc<str>,
    pub(super) operation: &'static str,
    pub(super) times: Spread,
    pub(super) refused: u64,
}

impl Calls {
    pub(crate) fn new(agents: impl Iterator<Item = Arc<str>>) -> Self {
        let mut names: Vec<_> = agents.chain(["".into()]).collect();
        names.sort();
        let agents = names.into_iter().map(|name| (name, Default::default())).collect();
        Self { agents, refusals: Default::default() }
    }

    pub(crate) fn count(&self, report: &Report) {
        // Health checks and reflection have no caller, and are no calls.
        if report.caller.is_none() && report.refusal.is_none() {
            return;
        }
        let agent = report.agent.as_deref().unwrap_or_default();
        let agent = self.agents.binary_search_by(|(name, _)| (**name).cmp(agent)).unwrap_or(0);
        let place = report.operation.map_or(0, |operation| 1 + operation as usize);
        let Some(series) = self.agents[agent].1.get(place) else { return };
        let series = series.get_or_init(|| Series {
            operation: report.operation.map_or("other", Operation::name),
            times: Histogram::default(),
            refused: AtomicU64::new(0),
        });
        series.times.observe(report.began.map(|began| began.elapsed()).unwrap_or_default());
        if let Some(kind) = report.refusal
            && let Some(place) = self.refusals.get(kind as usize)
        {
            series.refused.fetch_add(1, Relaxed);
            place.get_or_init(|| (kind, AtomicU64::new(0))).1.fetch_add(1, Relaxed);
        }
    }

    pub(super) fn read(&self) -> Vec<Reading> {
        let all = self.agents.iter().flat_map(|(agent, operations)| {
            operations.iter().filter_map(OnceLock::get).map(|series| Reading {
                agent: agent.clone(),
                operation: series.operation,
                refused: series.refused.load(Relaxed),
                times: series.times.read(),
            })
        });
        all.collect()
    }

    pub(super) fn refusals(&self) -> impl Iterator<Item = (ErrorKind, u64)> {
        let seen = self.refusals.iter().filter_map(OnceLock::get);
        seen.map(|(kind, count)| (*kind, count.load(Relaxed)))
    }
}
