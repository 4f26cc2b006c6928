//! The databases behind the engine's [`Store`](duta_engine::Store), and copies between them.

mod change;
mod copy;
mod error;
mod postgres;
mod rows;
mod sqlite;

pub use copy::{Location, backup, migrate, restore};
pub use error::OpenError;
pub use postgres::{Database, DatabaseUrl, DatabaseUrlError, Postgres};
pub use sqlite::Sqlite;

/// The version of the stored format, which is the same on every database.
const FORMAT: u32 = 1;
