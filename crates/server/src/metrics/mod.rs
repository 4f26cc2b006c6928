//! What the server counts: for Prometheus, and for the console's charts.

mod calls;
mod history;
mod scrape;
mod writer;

pub(crate) use calls::CallMetrics;
pub(crate) use history::{MetricsHistory, STEP};
pub(crate) use scrape::{MEDIA_TYPE, scrape};
