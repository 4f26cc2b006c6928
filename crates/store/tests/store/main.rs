//! What every store must do, and what is particular to SQLite.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod expiry;
mod fixture;
mod listing;
mod log;
mod sqlite;
mod webhooks;
