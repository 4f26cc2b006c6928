//! A task's log: its events, and the pure rules for which may follow which.

mod account;
mod digest;
mod event;
mod ledger;
mod notes;
mod readable;
#[cfg(test)]
mod tests;

pub(crate) use account::Account;
pub(crate) use digest::{Identity, stated_skill};
pub(crate) use event::{Event, Events};
pub(crate) use ledger::{End, JOB_LOST, Ledger, Opening, TooLarge, fold};
pub(crate) use notes::{Frozen, Notes, Run};
pub use readable::is_readable;
