//! A task's log: its events, and the pure rules for which may follow which.

mod digest;
mod event;
mod ledger;
#[cfg(test)]
mod tests;

pub(crate) use digest::digest;
pub(crate) use event::{Event, Events, Notes, Run};
pub(crate) use ledger::{End, Ledger, Opening, TooLarge, fold};
