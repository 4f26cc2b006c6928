//! The databases behind the engine's [`Store`](duta_engine::Store), copies between them, and erasure.

mod accept;
mod books;
mod chain;
mod change;
mod copy;
mod erase;
mod error;
mod postgres;
mod rows;
mod sqlite;
mod trail;

pub use accept::{Accepted, accept_loss};
pub use books::{Amendment, amend, entries, entry};
pub use copy::{Location, backup, migrate, restore, salvage};
pub use erase::{erase, erase_name, scrub};
pub use error::OpenError;
pub use postgres::{Database, DatabaseUrl, DatabaseUrlError, Postgres};
pub use sqlite::{Salvage, Sqlite, awaits_migration};
pub use trail::export_audit;

/// The version of the stored format, which is the same on every database.
pub const FORMAT: u32 = 2;
