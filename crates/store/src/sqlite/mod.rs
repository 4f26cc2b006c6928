//! The embedded store: one writer thread that commits in groups, and a few readers beside it.

mod admin_queries;
mod amend;
mod batch;
mod checkpoint;
mod compression;
mod copy;
mod diagnose;
mod documents;
mod expiry;
mod file_watch;
mod idempotency_keys;
mod large_writes;
mod last_commit;
mod links;
mod list;
mod objects;
mod open;
mod prune;
mod read;
mod readers;
mod salvage;
mod scan;
mod scopes;
mod segments;
mod spending;
mod start;
mod store;
mod tasks;
mod usage;
mod webhooks;
mod writer;

pub(crate) use amend::{amend, erase, erase_name, scrub};
pub(crate) use copy::{PartialFile, Snapshot, restore};
pub use open::awaits_migration;
#[cfg(feature = "postgres")]
pub(crate) use open::{mark_migrated, was_migrated};
pub use salvage::SalvageReport;
pub(crate) use salvage::salvage;
pub use store::Sqlite;
