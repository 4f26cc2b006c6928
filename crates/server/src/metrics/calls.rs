//! Counts calls by agent and operation. Each series has a fixed slot, so no caller can add a
//! series, and counting a call neither allocates nor hashes.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use duta_engine::metrics::{Histogram, HistogramSnapshot};
use duta_types::{ErrorKind, Operation};

use crate::binding::CallReport;

/// One slot for each operation, after a first slot for MCP's own methods and for calls whose
/// operation was never known.
const OPERATIONS: usize = 2 + Operation::GetExtendedAgentCard as usize;
const REASONS: usize = 1 + ErrorKind::Unavailable as usize;

pub(crate) struct CallMetrics {
    /// The agents, sorted by name. The first has an empty name, and counts the calls that reached
    /// no agent.
    agents: Vec<(Arc<str>, [OnceLock<CallSeries>; OPERATIONS])>,
    refusals: [OnceLock<(ErrorKind, AtomicU64)>; REASONS],
}

struct CallSeries {
    operation: &'static str,
    times: Histogram,
    refused: AtomicU64,
}

/// The values of one series at one moment.
pub(super) struct CallSeriesSnapshot {
    pub(super) agent: Arc<str>,
    pub(super) operation: &'static str,
    pub(super) times: HistogramSnapshot,
    pub(super) refused: u64,
}

impl CallMetrics {
    pub(crate) fn new(agents: impl Iterator<Item = Arc<str>>) -> Self {
        let mut names: Vec<_> = agents.chain(["".into()]).collect();
        names.sort();
        let agents = names.into_iter().map(|name| (name, Default::default())).collect();
        Self { agents, refusals: Default::default() }
    }

    pub(crate) fn count(&self, report: &CallReport) {
        // Health checks and reflection have no caller, and are not counted.
        if report.caller.is_none() && report.refusal.is_none() {
            return;
        }
        let agent = report.agent.as_deref().unwrap_or_default();
        let agent = self.agents.binary_search_by(|(name, _)| (**name).cmp(agent)).unwrap_or(0);
        let slot = report.operation.map_or(0, |operation| 1 + operation as usize);
        let Some(series) = self.agents[agent].1.get(slot) else { return };
        let series = series.get_or_init(|| CallSeries {
            operation: report.operation.map_or("other", Operation::name),
            times: Histogram::default(),
            refused: AtomicU64::new(0),
        });
        series.times.observe(report.started_at.map(|start| start.elapsed()).unwrap_or_default());
        if let Some(kind) = report.refusal
            && let Some(slot) = self.refusals.get(kind as usize)
        {
            series.refused.fetch_add(1, Relaxed);
            slot.get_or_init(|| (kind, AtomicU64::new(0))).1.fetch_add(1, Relaxed);
        }
    }

    pub(super) fn read(&self) -> Vec<CallSeriesSnapshot> {
        let all = self.agents.iter().flat_map(|(agent, operations)| {
            operations.iter().filter_map(OnceLock::get).map(|series| CallSeriesSnapshot {
                agent: agent.clone(),
                operation: series.operation,
                refused: series.refused.load(Relaxed),
                times: series.times.snapshot(),
            })
        });
        all.collect()
    }

    pub(super) fn refusals(&self) -> impl Iterator<Item = (ErrorKind, u64)> {
        let seen = self.refusals.iter().filter_map(OnceLock::get);
        seen.map(|(kind, count)| (*kind, count.load(Relaxed)))
    }
}
