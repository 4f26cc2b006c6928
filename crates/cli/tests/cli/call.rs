//! The client commands, against scripted agents on loopback.

mod certificates;
mod chat;
mod download;
mod errors;
mod found;
#[path = "../../../client/tests/client/mock.rs"]
pub(crate) mod mock;
mod output;
mod requests;
mod restarts;
mod resuming;
mod served;
mod settings;
pub(crate) mod shell;
mod slips;
