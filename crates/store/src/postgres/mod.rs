//! The store that replicas share: one writer in each that commits in groups, a pool of readers, and
//! a lease. Nothing is kept in a session, so it works through a pooler in transaction mode.

mod admin_queries;
mod amend;
mod batch;
mod cluster;
mod columns;
mod copy;
mod database;
mod documents;
mod erase;
mod error;
mod expiry;
mod history;
mod hosts;
mod journal;
mod known_databases;
mod lease;
mod links;
mod logs;
mod loss;
mod pool;
mod primary;
mod read;
mod scopes;
mod sql;
mod store;
mod tls;
mod url;
mod usage;
mod writer;

pub use database::Database;
pub(crate) use database::accept_loss;
pub use store::Postgres;
pub use url::{DatabaseUrl, DatabaseUrlError};
