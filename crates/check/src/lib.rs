//! Judges an ordinary A2A agent from outside, by its card and its raw replies.
//!
//! Each check is declared once, in [`catalog`]. `tour` says in which order the agent is asked what,
//! `probe` reads every reply strictly, and the modules under `steps` draw the conclusions.

#[macro_use]
mod verdict;

mod card;
pub mod catalog;
mod guest;
mod notebook;
mod probe;
mod reach;
mod report;
mod sample;
mod shape;
mod steps;
mod tour;

pub use guest::{Audience, Options};
pub use report::{Finding, Outcome, Report, Shortfall, Status};
pub use tour::run;
