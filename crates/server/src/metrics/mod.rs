//! What the server counts: for Prometheus, and for the console's charts.

mod calls;
mod history;
mod scrape;

pub(crate) use calls::Calls;
pub(crate) use history::{History, STEP};
pub(crate) use scrape::{MEDIA_TYPE, scrape};
