//! Checks an A2A agent from outside, by its card and its raw replies.
//!
//! Each check is declared once, in [`catalog`]. `run` drives a whole run, `probe` makes calls and
//! reads their replies strictly, and the modules under `card` and `steps` record the findings.

#[macro_use]
mod result;

mod card;
pub mod catalog;
mod findings;
mod options;
mod probe;
mod reach;
mod report;
mod run;
mod sample;
mod session;
mod shape;
mod steps;

pub use options::{CheckObserver, CheckOptions};
pub use report::{CheckFinding, CheckOutcome, CheckReport, CheckStatus, IncompleteReason};
pub use run::run;
