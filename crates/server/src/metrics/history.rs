//! The metrics of the last few minutes, so that a console which has just opened has something to
//! draw.

use std::collections::VecDeque;
use std::time::Duration;

use duta_engine::metrics::Histogram;
use duta_types::{TaskState, Timestamp};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use super::calls::CallCounts;
use crate::{Service, ServiceExt};

pub(crate) const STEP: Duration = Duration::from_secs(5);
const POINTS: usize = 180;

#[derive(Default)]
pub(crate) struct MetricsHistory(Mutex<VecDeque<HistoryPoint>>);

/// What happened in the step that ends at `time`.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct HistoryPoint {
    time: i64,
    calls: u64,
    refused: u64,
    /// How many tasks failed.
    failed: u64,
    p50: Option<f64>,
    p95: Option<f64>,
}

#[derive(Clone, Copy)]
struct Totals {
    times: Histogram,
    refused: u64,
    failed: u64,
}

impl MetricsHistory {
    /// Adds a point at each step, and never returns.
    pub(crate) async fn sample(&self, service: &Service) {
        let mut steps = interval_at(Instant::now() + STEP, STEP);
        steps.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut before = Totals::of(service);
        loop {
            steps.tick().await;
            let now = Totals::of(service);
            let times = now.times.since(before.times);
            let mut points = self.0.lock();
            if points.len() == POINTS {
                points.pop_front();
            }
            points.push_back(HistoryPoint {
                time: Timestamp::now().millis(),
                calls: times.count(),
                refused: now.refused - before.refused,
                failed: now.failed - before.failed,
                p50: times.quantile(0.5),
                p95: times.quantile(0.95),
            });
            before = now;
        }
    }

    pub(crate) fn points(&self) -> Vec<HistoryPoint> {
        self.0.lock().iter().copied().collect()
    }
}

impl Totals {
    fn of(service: &Service) -> Self {
        let CallCounts { times, refused } = service.state().shared.calls.total();
        Self { times, refused, failed: service.engine().metrics().turns_ended(TaskState::Failed) }
    }
}
