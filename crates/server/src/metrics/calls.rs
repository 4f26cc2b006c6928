//! Counts calls by agent, operation and skill.

use std::sync::Arc;

use duta_engine::metrics::{Histogram, OTHERS, SeriesMap};
use duta_types::{ErrorKind, Operation};
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::binding::CallReport;

const MAX_SERIES: usize = 1000;

pub(crate) struct CallMetrics(Mutex<AllCalls>);

struct AllCalls {
    series: SeriesMap<CallLabels, CallCounts>,
    total: CallCounts,
    refusals: HashMap<ErrorKind, u64>,
}

/// A label is empty or `None` if the call did not get far enough to reveal it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct CallLabels {
    pub(super) agent: Arc<str>,
    pub(super) operation: Option<Operation>,
    pub(super) skill: Arc<str>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct CallCounts {
    pub(super) times: Histogram,
    pub(super) refused: u64,
}

impl Default for CallMetrics {
    fn default() -> Self {
        Self(Mutex::new(AllCalls {
            series: SeriesMap::new(MAX_SERIES),
            total: CallCounts::default(),
            refusals: HashMap::default(),
        }))
    }
}

impl CallMetrics {
    pub(crate) fn count(&self, report: &CallReport) {
        // Health checks and reflection have no caller, and are not counted.
        if report.caller.is_none() && report.refusal.is_none() {
            return;
        }
        let labels = CallLabels {
            agent: report.agent.clone().unwrap_or_default(),
            operation: report.operation,
            skill: report.skill.get().cloned().unwrap_or_default(),
        };
        let now = Instant::now();
        let took = report.started_at.map(|start| now.into_std() - start).unwrap_or_default();
        let others = |labels| CallLabels { skill: OTHERS.into(), ..labels };
        let AllCalls { series, total, refusals } = &mut *self.0.lock();
        for counts in [series.get(labels, others, now), total] {
            counts.times.observe(took);
            counts.refused += u64::from(report.refusal.is_some());
        }
        report.refusal.inspect(|kind| *refusals.entry(*kind).or_default() += 1);
    }

    pub(super) fn series(&self) -> Vec<(CallLabels, CallCounts)> {
        self.0.lock().series.iter_mut().map(|(labels, counts)| (labels.clone(), *counts)).collect()
    }

    pub(super) fn total(&self) -> CallCounts {
        self.0.lock().total
    }

    pub(super) fn refusals(&self) -> HashMap<ErrorKind, u64> {
        self.0.lock().refusals.clone()
    }
}
