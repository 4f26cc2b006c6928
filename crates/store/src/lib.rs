//! The databases behind the engine's [`Store`](duta_engine::Store), and an operator's commands on them.
//!
//! [`Sqlite`] keeps one server's tasks in a file or in memory. With the feature `postgres`,
//! `Postgres` keeps the tasks of several replicas. Both decide a commit by the same pure functions,
//! which are in `rules`.

mod audit_chain;
mod batching;
mod change;
mod commands;
mod error;
mod maintenance;
#[cfg(feature = "postgres")]
mod postgres;
mod rows;
mod rules;
mod sqlite;
mod tallies;
mod usage;

pub use commands::{
    StoreLocation, amend, backup, document, documents, erase, erase_name, export_audit, restore,
    salvage, scrub,
};
#[cfg(feature = "postgres")]
pub use commands::{accept_loss, migrate};
pub use error::OpenError;
pub use maintenance::{AcceptedLoss, Amendment};
#[cfg(feature = "postgres")]
pub use postgres::{Database, DatabaseUrl, DatabaseUrlError, Postgres};
pub use sqlite::{SalvageReport, Sqlite, awaits_migration};

/// The version of the stored format, which is the same on every database.
pub const FORMAT: u32 = 2;
